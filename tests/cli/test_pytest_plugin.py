import inspect
import runpy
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


@pytest.fixture
def suite(pytester):
    paper.write(pytester.path / "ring.yaml", paper.ring())

    def run(**files):
        pytester.makefile(".scenario.yaml", **files)
        # In this process, pytester would unload the C extensions that the run imports first.
        return pytester.runpytest_subprocess("-v", "--strict-markers", "-m", "scenario")

    return run


def test_each_case_and_point_is_a_test_and_a_miss_shows_value_bound_and_line(suite):
    ran = suite(sizes=SUITE)
    ran.assert_outcomes(passed=3, failed=1)
    ran.stdout.fnmatch_lines(
        [
            "sizes.scenario.yaml::sizes[[]eight,jobs.sum.size=2 GB] FAILED*",
            "sizes.scenario.yaml:8: *time_s is 0.035 (35 ms); expected * and at most 20 ms",
        ]
    )


def test_a_bad_file_or_point_fails_and_the_others_run(suite):
    ran = suite(bad="extends: ring.yaml\nsed: 1", some="extends: ring.yaml\nsweep:\n  seed: [0, x]")
    ran.assert_outcomes(passed=1, failed=2)
    ran.stdout.fnmatch_lines(
        ["bad.scenario.yaml:2: *unknown key*", "some.scenario.yaml:3: seed: *"]
    )
    ran.stdout.no_fnmatch_line("*Traceback*")


def test_a_failed_job_fails_the_test_unless_it_is_expected(suite):
    dead = "extends: ring.yaml\nfaults: [{chip: 0}]\n"
    ran = suite(dead=dead, meant=dead + "expect: {jobs.sum.status: {value: failed}}")
    ran.assert_outcomes(passed=1, failed=1)
    ran.stdout.fnmatch_lines(["dead.scenario.yaml::* FAILED*", 'job "sum" failed: *'])


def test_under_pytest_6_the_hook_takes_only_arguments_that_it_has(monkeypatch):
    monkeypatch.delattr(pytest, "version_tuple")
    hook = runpy.run_path(pytest_plugin.__file__)["pytest_collect_file"]
    assert set(inspect.signature(hook).parameters) <= {"path", "parent"}
    with pytest.warns(UserWarning, match="need pytest 7"):
        hook(SimpleNamespace(basename="a.scenario.yaml"))
