"""Runs the examples in the README and the docs, in order, in one empty folder for each page.

Every `python` block and every `$ ` line of a `console` block is run. A block whose first line is
`# NAME.yaml` (or `.csv`, `.py`, ...) is written to that file instead. A command must end with
status 0, or with N if it ends in the comment `# exit N`. Other blocks are left alone.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE = re.compile(r"# ([\w./-]+\.\w+)\n")


def script(page):
    """The page as one Python program, so that its blocks share their variables."""
    text = page.read_text(encoding="utf-8")
    steps = []
    for block in BLOCK.finditer(text):
        language, body = block.groups()
        before = "\n" * text.count("\n", 0, block.start(2))
        if named := FILE.match(body):
            keeps_comment = language in ("yaml", "python")
            steps.append(
                f"_write({named[1]!r}, {body if keeps_comment else body[named.end() :]!r})"
            )
        elif language == "python":
            steps.append(f"exec(compile({before + body!r}, {str(page)!r}, 'exec'))")
        elif language == "console":
            lines = body.replace("\\\n", " ").splitlines()
            steps += [f"_shell({line[2:]!r})" for line in lines if line.startswith("$ ")]
    return "\n".join([PRELUDE, *steps])


PRELUDE = """
def _write(name, text):
    from pathlib import Path
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")

def _shell(command):
    import re, subprocess
    wanted = re.search(r"# exit (\\d+)$", command)
    status = subprocess.run(["bash", "-o", "pipefail", "-c", command]).returncode
    assert status == int(wanted[1] if wanted else 0), f"status {status}: {command}"
"""


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run(page, tmp_path):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST")}
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    ran = subprocess.run(
        [sys.executable, "-c", script(page)],
        cwd=tmp_path,
        env=environment | {"MPLBACKEND": "Agg"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert ran.returncode == 0, ran.stdout[-2000:] + ran.stderr[-4000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
            slugs = {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}
            assert anchor in slugs, f"{target}#{anchor}"


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))
