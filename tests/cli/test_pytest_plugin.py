import inspect
import re
import runpy
import subprocess
import sys
from types import SimpleNamespace

import paper
import pytest

from sim import pytest_plugin

SUITE = """\
extends: ring.yaml
sweep:
  jobs.sum.size: [1 GB, 2 GB]
cases:
  - {name: four, set: {cluster.chips: 4}}
  - name: eight
    expect:
      jobs.sum.time_s: {max: 20 ms}
expect:
  jobs.sum.time_s: {min: 10 ms}
"""
DEAD = "extends: ring.yaml\nfaults: [{chip: 0}]\n"
ODDS = """\
extends: ring.yaml
uncertain:
  jobs.sum.size: [1 MB, 1 GB]
expect:
  jobs.sum.time_s: {max: 1 ms, chance: 50%}
  summary.chips: {value: 8}
cases:
  - name: even
  - {name: likely, expect: {jobs.sum.time_s: {chance: 90%, max: 1 ms}}}
  - {name: plain, expect: {summary.chips: {value: 4}}}
"""
FILES = {
    "sizes": SUITE,
    "bad": "extends: ring.yaml\nsed: 1",
    "some": "extends: ring.yaml\nsweep:\n  seed: [0, x]",
    "dead": DEAD,
    "meant": DEAD + "expect: {jobs.sum.status: {value: failed}}",
    "odds": ODDS,
}


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    """What one run of pytest on all of the files prints."""
    folder = tmp_path_factory.mktemp("suite")
    paper.write(folder / "ring.yaml", paper.ring())
    for name, text in FILES.items():
        (folder / f"{name}.scenario.yaml").write_text(text, encoding="utf-8")
    flags = ["-v", "--strict-markers", "-m", "scenario", "--ultrasim-draws", "4"]
    command = [sys.executable, "-m", "pytest", *flags]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120).stdout


def outcomes(printed, name):
    return re.findall(rf"^{name}.scenario.yaml::.* (PASSED|FAILED)", printed, re.MULTILINE)


def has_lines(printed, *patterns):
    pytest.LineMatcher(printed.splitlines()).fnmatch_lines(patterns)


def test_each_case_and_point_is_a_test_and_a_miss_shows_value_bound_and_line(printed):
    assert outcomes(printed, "sizes") == ["PASSED"] * 3 + ["FAILED"]
    has_lines(
        printed,
        "sizes.scenario.yaml::sizes[[]eight,jobs.sum.size=2 GB] FAILED*",
        "sizes.scenario.yaml:8: *time_s is 0.035 (35 ms); expected * and at most 20 ms",
    )


def test_a_bad_file_or_point_fails_and_the_others_run(printed):
    assert outcomes(printed, "bad") + outcomes(printed, "some") == ["FAILED", "PASSED", "FAILED"]
    has_lines(printed, "bad.scenario.yaml:2: *unknown key*", "some.scenario.yaml:3: seed: *")
    assert "Traceback" not in printed


def test_a_failed_job_fails_the_test_unless_it_is_expected(printed):
    assert outcomes(printed, "dead") + outcomes(printed, "meant") == ["FAILED", "PASSED"]
    has_lines(printed, 'job "sum" failed: *')


def test_a_bound_with_a_chance_is_held_to_the_draws_and_any_other_to_the_run(printed):
    assert outcomes(printed, "odds") == ["PASSED", "FAILED", "FAILED"]
    has_lines(printed, "odds.scenario.yaml:9: * in 2 of 4 draws (50%); expected in 90%")


def test_under_pytest_6_the_hook_takes_only_arguments_that_it_has(monkeypatch):
    monkeypatch.delattr(pytest, "version_tuple")
    hook = runpy.run_path(pytest_plugin.__file__)["pytest_collect_file"]
    assert set(inspect.signature(hook).parameters) <= {"path", "parent"}
    with pytest.warns(UserWarning, match="need pytest 7"):
        hook(SimpleNamespace(basename="a.scenario.yaml"))
