"""`sim.compare`: several scenarios or results as one table, with the inputs that differ."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from sim.api import Result, load_result
from sim.inputs.scenarios.loading import Overrides, ScenarioSource, load
from sim.spec.base import Progress
from sim.spec.errors import ScenarioError
from sim.spec.names import quote
from sim.spec.scenario import Scenario
from sim.studies.compare.differences import differences
from sim.studies.sweep.notes import gathered
from sim.studies.sweep.runner import PointRunner, point_result, point_table
from sim.studies.sweep.store import StudyFolder
from sim.tables.storage import MANIFEST
from sim.tables.studies import StudyRecord

Compared = ScenarioSource | Result


def compare(
    cases: Mapping[str, Compared] | Sequence[Compared],
    overrides: Overrides | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    executor: Any = None,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Return a sweep's table for some scenarios or results, with each one's name as `case`.

    After `case` comes a column for each input that differs. A `Result`, or the folder of one, is
    not run again. `overrides` apply to every scenario, and the other keywords are as in `sweep`.
    """
    runner = PointRunner(workers, scheduler, executor)
    return comparison(cases, overrides, runner, out, progress).table


def comparison(
    cases: Mapping[str, Compared] | Sequence[Compared],
    overrides: Overrides | None,
    runner: PointRunner,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> StudyRecord:
    """`compare`, with all that a report of it needs."""
    opened = _named(cases, overrides)
    store = None if out is None else StudyFolder(out, "sweep")
    loaders = [partial(load, x) for x in opened.values() if isinstance(x, Scenario)]
    ran = iter(runner.run(loaders, store, progress, "cases"))
    answers = [next(ran) if isinstance(x, Scenario) else point_result(x) for x in opened.values()]
    scenarios = [x if isinstance(x, Scenario) else x.scenario for x in opened.values()]
    names, differing = list(opened), differences(scenarios)
    labels = [
        {"case": name} | {path: values[index] for path, values in differing.items()}
        for index, name in enumerate(names)
    ]
    notes = gathered(answers, lambda runs: f"For {', '.join(names[x] for x in runs)}")
    table = point_table(labels, answers)
    if store:
        store.finish({"sweep": table, "intervals": None}, scenarios, notes)
    return StudyRecord(table, scenarios, *notes)


def _named(cases: Any, overrides: Overrides | None) -> dict[str, Scenario | Result]:
    listed = isinstance(cases, list | tuple)
    if (
        not (listed or isinstance(cases, Mapping))
        or not cases
        or (not listed and "cluster" in cases)
    ):
        raise ScenarioError(
            "compare takes scenarios or results by name, like {'trn2': 'a.yaml', 'gb200': result}."
        )
    if not listed:
        opened = {
            str(name): _opened(x, overrides, f"case {quote(name)}: ") for name, x in cases.items()
        }
        if len(opened) < len(cases):
            raise ScenarioError("two cases have one name when it is written out. Rename one.")
        return opened
    found = [_opened(x, overrides, "") for x in cases]
    names = [_name(given, x) for given, x in zip(cases, found, strict=True)]
    # Files of one name in different folders go by their paths, and anything else by its place.
    names = [
        os.fspath(x) if names.count(name) > 1 and isinstance(x, str | os.PathLike) else name
        for name, x in zip(names, cases, strict=True)
    ]
    names = [f"{x} ({n + 1})" if names.count(x) > 1 else x for n, x in enumerate(names)]
    return dict(zip(names, found, strict=True))


def _name(given: Any, opened: Scenario | Result) -> str:
    if isinstance(opened, Scenario):
        return opened.name
    return opened.scenario.name if given is opened else Path(given).resolve().name


def _opened(case: Any, overrides: Overrides | None, whose: str) -> Scenario | Result:
    try:
        if isinstance(case, str | os.PathLike) and os.path.isfile(
            Path(case, MANIFEST).expanduser()
        ):
            case = load_result(case)
        if not isinstance(case, Result):
            return load(case, overrides)
        if overrides:
            raise ScenarioError(
                f"{quote(case.scenario.name)} is a result, which overrides cannot change. Give its "
                "scenario instead; in a saved result, that is scenario.json."
            )
    except ScenarioError as error:
        raise ScenarioError(f"{whose}{error}", placed=True) from None
    return case
