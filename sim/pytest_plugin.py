"""Runs `*.scenario.yaml` files as tests: one for each case and each point of `sweep`.

Pytest loads this in every project, so the simulator is imported only once such a file is found.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from sim.spec.scenario import Scenario

_SUFFIXES = (".scenario.yaml", ".scenario.yml")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("ultrasim").addoption(
        "--ultrasim-draws",
        type=int,
        default=200,
        metavar="N",
        help="how many draws a scenario gets if an `expect` has a `chance` (default: 200)",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "scenario: an ultrasim scenario, from *.scenario.yaml")


# Pytest refuses to start if a hook names an argument that it lacks, and `file_path` came in 7.0.
if hasattr(pytest, "version_tuple"):

    def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        if file_path.name.endswith(_SUFFIXES):
            return ScenarioFile.from_parent(parent, path=file_path)
        return None

else:

    def pytest_collect_file(path: Any) -> None:  # type: ignore[misc]
        if path.basename.endswith(_SUFFIXES):
            warnings.warn(f"{path} is not run: scenarios need pytest 7 or later.", stacklevel=1)


class ScenarioFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        from sim.inputs.scenarios.loading import load
        from sim.spec.errors import ScenarioError
        from sim.studies.sweep.points import points

        here = Path.cwd()
        path = self.path.relative_to(here) if self.path.is_relative_to(here) else self.path
        try:
            scenario = load(path)
            tests = [(point.name, partial(point.load, scenario)) for point in points(scenario)]
        except ScenarioError as error:  # a failing test, so that the other files still run
            tests = [("", partial(_refuse, error))]
        for point, loader in tests:
            name = self.path.name.rsplit(".", 2)[0] + (f"[{point}]" if point else "")
            name = name if name.isprintable() else ascii(name)[1:-1]
            yield ScenarioItem.from_parent(self, name=name, loader=loader)


class ScenarioItem(pytest.Item):
    """Passes if every expectation is met, and no job fails unless its `status` is expected.

    An expectation with a `chance` is held to that share of a forecast's draws, and not to the run.
    """

    def __init__(self, *, loader: Callable[[], Scenario], **arguments: Any) -> None:
        super().__init__(**arguments)
        self.loader = loader
        self.add_marker("scenario")

    def runtest(self) -> None:
        from sim.spec.errors import ScenarioError

        try:
            scenario = self.loader()
            problems = self._of_run(scenario) + self._of_forecast(scenario)
        except ScenarioError as error:
            problems = [str(error)]
        if problems:
            pytest.fail("\n".join(problems), pytrace=False)

    def _of_run(self, scenario: Scenario) -> list[str]:
        from sim.api import run
        from sim.views.text.summary import failures

        by_chance = [path for path, bound in scenario.expect.items() if bound.chance]
        if by_chance and len(by_chance) == len(scenario.expect):
            return []
        result = run(scenario)
        self.add_report_section("call", "summary", str(result))
        result.checks.loc[result.checks["path"].isin(by_chance), "passed"] = True
        return failures(result, unless_expected=True)

    def _of_forecast(self, scenario: Scenario) -> list[str]:
        if not any(bound.chance for bound in scenario.expect.values()):
            return []
        from sim.studies.forecast import forecast
        from sim.views.outlook import misses

        found = forecast(scenario, draws=self.config.getoption("ultrasim_draws"), workers=1)
        self.add_report_section("call", "forecast", str(found))
        return misses(found)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def _refuse(error: Exception) -> Scenario:
    raise error
