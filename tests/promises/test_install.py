"""Installed as users install it, the command runs Rainier and a forecast in another folder.

Nothing is downloaded: the dependencies are this environment's.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def python(*arguments, **options):
    ran = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def wheel_from_the_sdist(folder):
    python("-m", "build", "--no-isolation", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel_from_the_sdist, git_url])
def test_installed(source, tmp_path):
    site = tmp_path / "site"
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    python("-m", "pip", "install", *offline, "--no-compile", "--target", site, source(tmp_path))
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}

    found = python(
        "-c", "import sim.inputs.scenarios.catalog as c; print(c.shipped(''))", **elsewhere
    )
    data = Path(found.strip())
    assert data.is_relative_to(site)
    assert (data / "analysis" / "measurements" / "training.csv").exists()
    assert (site / "sim" / "views" / "templates" / "report.html").exists()
    answer = json.loads(python(site / "bin" / "ultrasim", "run", "rainier", "--json", **elsewhere))
    assert answer["summary"]["chips"] > 490_000
    assert answer["jobs"][0]["status"] == "finished"
    forecast = ["forecast", "llama-8b", "--draws", "2", "--workers", "1", "--out", "odds"]
    python(site / "bin" / "ultrasim", *forecast, **elsewhere)
    assert (tmp_path / "odds" / "quantiles.csv").exists()
