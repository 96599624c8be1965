"""Runs the points of a sweep, a comparison or a forecast, and gathers them into one table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
from loky import cpu_count

from sim.api import long_replays, run_loaded
from sim.spec.base import Progress
from sim.spec.errors import ScenarioError
from sim.spec.names import quote
from sim.spec.scenario import Scenario
from sim.studies.sweep import workers as sweep_workers
from sim.studies.sweep.store import PointResult, StudyFolder, key_of
from sim.tables.columns import COLUMNS, frame
from sim.tables.record import Record
from sim.tables.step_errors import StepErrors
from sim.tables.storage import plain_data
from sim.views.caveats import largest_doubt

MAX_WORKERS = 1024

_SUMMARY = (
    "name version chips simulated_s wall_s method exact agents utilisation allocation "
    "cost_usd energy_j peak_power_w"
)
_DIED = "its worker died each time it was tried, perhaps for want of memory."


class _PointTask(NamedTuple):
    number: int
    scenario: Scenario
    step_errors: StepErrors

    @property
    def key(self) -> str:
        return key_of(self.scenario, self.step_errors)


@dataclass(frozen=True)
class PointRunner:
    """Where points run: at most one of the three is given."""

    workers: int | None = None
    scheduler: str | None = None
    executor: Any = None

    def __post_init__(self) -> None:
        if sum(x is not None for x in (self.workers, self.scheduler, self.executor)) > 1:
            raise ScenarioError("give only one of workers, scheduler and executor.")
        if self.workers is not None and self.workers not in range(1, MAX_WORKERS + 1):
            raise ScenarioError(
                f"workers must be from 1 to {MAX_WORKERS:,}, not {quote(self.workers)}."
            )

    def run(
        self,
        loaders: Sequence[Callable[[], Scenario]],
        store: StudyFolder | None,
        progress: Progress | None,
        noun: str,
        step_errors: Sequence[StepErrors] = (),
    ) -> list[PointResult]:
        """Each point's result, from the `store` if it is there. `noun` names them for progress."""
        answers: dict[int, PointResult] = {}

        def record(number: int, answer: PointResult) -> None:
            answers[number] = answer
            if progress:
                done, total = len(answers), len(loaders)
                progress(f"{done:,} of {total:,} {noun}", done / total)

        def tasks() -> Iterator[_PointTask]:
            for number, loader in enumerate(loaders):
                try:
                    task = _PointTask(number, loader(), step_errors[number] if step_errors else {})
                except ScenarioError as error:
                    record(number, _error_result(str(error)))
                    continue
                if store and (kept := store.get(task.key)):
                    record(number, kept)
                    continue
                if progress:
                    for notice in long_replays(task.scenario):
                        progress(notice, len(answers) / len(loaders))
                yield task

        with ExitStack() as stack:
            executor = self.executor
            if self.scheduler is not None:
                executor = stack.enter_context(sweep_workers.dask_client(self.scheduler))
            workers = min(int(self.workers or cpu_count()), len(loaders))
            for task, answer in stack.enter_context(closing(_run(tasks(), workers, executor))):
                if store and answer:
                    store.put(task.key, answer)
                record(task.number, answer or _error_result(_DIED))
        return [answers[number] for number in range(len(loaders))]


def _run(tasks: Iterator[_PointTask], workers: int, executor: Any) -> Any:
    """A generator of each task with its result, in the order in which they end."""
    if executor is not None:
        return sweep_workers.on_executor(_run_point, tasks, executor)
    if workers <= 1:
        return ((task, _run_point(task)) for task in tasks)
    return sweep_workers.in_processes(_run_point, tasks, workers)


def _run_point(task: _PointTask) -> PointResult:
    try:
        return point_result(run_loaded(task.scenario, task.step_errors))
    except ScenarioError as error:
        return _error_result(str(error))


def point_result(result: Record) -> PointResult:
    missed = result.checks[~result.checks["passed"]]
    return {
        "jobs": plain_data(result.jobs.to_dict("list")),
        "summary": result.summary,
        "misses": dict(zip(missed["path"], missed["message"], strict=True)),
        "notes": result.notes,
        "doubts": largest_doubt(result.scenario),
        "error": "",
    }


def _error_result(why: str) -> PointResult:
    return {"jobs": {}, "summary": {}, "misses": {}, "notes": [], "doubts": [], "error": why}


def point_table(
    labels: Sequence[Mapping[str, Any]], answers: Sequence[PointResult]
) -> pd.DataFrame:
    """A row for each point and job: the point's labels, the job, the summary and the verdict."""
    before: list[Mapping[str, Any]] = []
    after: list[PointResult] = []
    jobs: dict[str, list[Any]] = {column: [] for column in COLUMNS["jobs"]}
    for point, answer in zip(labels, answers, strict=True):
        rows = len(answer["jobs"].get("name", ())) or 1
        before += [point] * rows
        after += [answer] * rows
        for column, values in jobs.items():
            values += answer["jobs"].get(column) or [None] * rows
    # A refused point has no job, and an int64 column cannot hold its missing values.
    gaps = {c: v for c, v in jobs.items() if COLUMNS["jobs"][c] == "int64" and None in v}
    whole = frame("jobs", jobs | {column: [0] * len(after) for column in gaps})
    summary = pd.DataFrame([answer["summary"] for answer in after], index=whole.index)
    summary = summary.reindex(columns=list(dict.fromkeys([*_SUMMARY.split(), *summary])))
    verdicts = [(" | ".join(answer["misses"].values()), answer["error"]) for answer in after]
    parts = [
        pd.DataFrame(before, index=whole.index),
        whole.assign(**{column: pd.Series(v, dtype="float64") for column, v in gaps.items()}),
        summary.add_prefix("summary."),
        pd.DataFrame(verdicts, columns=["missed", "error"], dtype=object),
    ]
    return pd.concat(parts, axis="columns")
