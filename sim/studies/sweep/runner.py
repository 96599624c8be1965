"""Runs a sweep's points, and gathers their results into one table."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import pandas as pd
from loky import cpu_count

from sim.api import run
from sim.inputs.scenarios.loading import ScenarioSource, load
from sim.spec.base import Progress
from sim.spec.errors import ScenarioError
from sim.spec.names import quote
from sim.spec.scenario import Scenario
from sim.studies.sweep import workers as sweep_workers
from sim.studies.sweep.intervals import intervals
from sim.studies.sweep.points import Grid, SweepPoint, points
from sim.studies.sweep.store import SweepFolder, key_of
from sim.tables.columns import COLUMNS, frame
from sim.tables.storage import plain_data

MAX_WORKERS = 1024

PointResult = dict[str, Any]
"""A point's `jobs` (by column), `summary`, `missed` and `error`, as JSON would hold them."""

_SUMMARY = (
    "name version chips simulated_s wall_s method exact agents utilisation allocation "
    "cost_usd energy_j peak_power_w"
)


class _PointTask(NamedTuple):
    number: int
    scenario: Scenario


def sweep(
    source: ScenarioSource,
    vary: Grid | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    executor: Any = None,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Run every point of a grid, and return one row for each point and job.

    `vary` maps dotted paths to lists of values. It is laid over the scenario's own `sweep`, and
    crossed with its `cases`. The columns are `case`, the varied paths, those of `jobs`, the summary
    as `summary.KEY`, `missed` (expectations not met) and `error` (why a point was refused).

    Points run on `workers` local processes (by default, one for each core), on the Dask
    `scheduler` at an address, or on an `executor` of your own. With `out`, each is kept in that
    folder as it ends, and is never run again.
    """
    _check_workers(workers, scheduler, executor)
    scenario = load(source)
    grid = points(scenario, vary)
    _check_paths(scenario, grid)
    answers: dict[int, PointResult] = {}

    def record(number: int, answer: PointResult) -> None:
        answers[number] = answer
        if progress:
            progress(f"{len(answers):,} of {len(grid):,} points", len(answers) / len(grid))

    def tasks() -> Iterator[_PointTask]:
        for number, point in enumerate(grid):
            try:
                task = _PointTask(number, point.load(scenario))
            except ScenarioError as error:
                record(number, _error_result(str(error)))
                continue
            if store and (kept := store.get(key_of(task.scenario))):
                record(number, kept)
            else:
                yield task

    with ExitStack() as stack:
        if scheduler is not None:
            executor = stack.enter_context(sweep_workers.dask_client(scheduler))
        store = None if out is None else SweepFolder(out)
        finished = _run_tasks(tasks(), min(int(workers or cpu_count()), len(grid)), executor)
        for task, answer in stack.enter_context(closing(finished)):
            if store and answer:
                store.put(key_of(task.scenario), answer)
            died = "its worker died each time it was tried, perhaps for want of memory."
            record(task.number, answer or _error_result(died))
    table = _table(grid, answers)
    if store:
        store.write("sweep", table)
        store.write("intervals", intervals(table) if "seed" in table else None)
    return table


def _run_tasks(tasks: Iterator[_PointTask], workers: int, executor: Any) -> Any:
    """A generator of each task with its result, in the order in which they end."""
    if executor is not None:
        return sweep_workers.on_executor(_run_point, tasks, executor)
    if workers == 1:
        return ((task, _run_point(task)) for task in tasks)
    return sweep_workers.in_processes(_run_point, tasks, workers)


def _run_point(task: _PointTask) -> PointResult:
    try:
        result = run(task.scenario)
    except ScenarioError as error:
        return _error_result(str(error))
    return {
        "jobs": plain_data(result.jobs.to_dict("list")),
        "summary": result.summary,
        "missed": " | ".join(result.checks["message"][~result.checks["passed"]]),
        "error": "",
    }


def _error_result(why: str) -> PointResult:
    return {"jobs": {}, "summary": {}, "missed": "", "error": why}


def _table(grid: list[SweepPoint], answers: dict[int, PointResult]) -> pd.DataFrame:
    before: list[dict[str, Any]] = []
    after: list[PointResult] = []
    jobs: dict[str, list[Any]] = {column: [] for column in COLUMNS["jobs"]}
    for number, point in enumerate(grid):
        answer = answers[number]
        rows = len(answer["jobs"].get("name", ())) or 1
        before += [point.labels] * rows
        after += [answer] * rows
        for column, values in jobs.items():
            values += answer["jobs"].get(column) or [None] * rows
    # A refused point has no job, and an int64 column cannot hold its missing values.
    gaps = {c: v for c, v in jobs.items() if COLUMNS["jobs"][c] == "int64" and None in v}
    whole = frame("jobs", jobs | {column: [0] * len(after) for column in gaps})
    summary = pd.DataFrame([answer["summary"] for answer in after], index=whole.index)
    summary = summary.reindex(columns=list(dict.fromkeys([*_SUMMARY.split(), *summary])))
    parts = [
        pd.DataFrame(before, index=whole.index),
        whole.assign(**{column: pd.Series(v, dtype="float64") for column, v in gaps.items()}),
        summary.add_prefix("summary."),
        pd.DataFrame(after, columns=["missed", "error"], dtype=object),
    ]
    return pd.concat(parts, axis="columns")


def _check_paths(scenario: Scenario, grid: list[SweepPoint]) -> None:
    """Raise the error if every point has the same one: then a path is wrong, not a value."""
    errors: dict[str, ScenarioError] = {}
    for point in grid if len(grid) > 1 else ():
        try:
            point.load(scenario)
            return
        except ScenarioError as error:
            errors[str(error)] = error
        if len(errors) > 1:
            return
    if errors:
        raise errors.popitem()[1]


def _check_workers(workers: object, scheduler: object, executor: object) -> None:
    if sum(given is not None for given in (workers, scheduler, executor)) > 1:
        raise ScenarioError("give only one of workers, scheduler and executor.")
    if workers is not None and workers not in range(1, MAX_WORKERS + 1):
        raise ScenarioError(f"workers must be from 1 to {MAX_WORKERS:,}, not {quote(workers)}.")
