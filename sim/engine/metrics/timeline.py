"""The operations of a few ranks, for the `timeline` table."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sim.engine.clock import seconds
from sim.engine.cohort import Cohort, TimedOp, TimedSegment
from sim.engine.job import ReplayedJob
from sim.engine.simulation import Simulation
from sim.fabric.arrays import Floats, firsts, members
from sim.spec.errors import ScenarioError
from sim.workloads.program import Collective

MAX_RANKS = 16
MAX_OPS = 20_000


class TimelineRecorder:
    """Follows the given ranks of each job, or else one rank of each role.

    Ranks are numbered on from island to island.
    """

    def __init__(self, simulation: Simulation, ranks: Sequence[int] | None) -> None:
        self._followed: list[tuple[str, int, Cohort]] = []
        most = max(sum(len(x.placed.endpoints) for x in parts) for parts in simulation.by_job)
        if ranks and max(ranks) >= most:
            message = f"no job has a rank {max(ranks)}: the largest has ranks 0 to {most - 1}."
            raise ScenarioError(message, ("timeline_ranks",))
        for parts in simulation.by_job:
            first = 0
            for job in parts:
                own = None if ranks is None else [rank - first for rank in ranks]
                self._follow(job, own, first, max(MAX_RANKS // len(parts), 1))
                first += len(job.placed.endpoints)

    def _follow(self, job: ReplayedJob, ranks: Sequence[int] | None, first: int, most: int) -> None:
        placed, rails = job.placed, job.placed.rails
        leads = firsts(placed.kept.role) // len(rails.kept) * rails.width
        leads = leads[np.unique(np.linspace(0, len(leads) - 1, most).round().astype(int))]
        for rank in dict.fromkeys(leads.tolist() if ranks is None else ranks):
            if 0 <= rank < len(placed.endpoints):
                cohort = job.agents[job.cohorts.of[rails.place(np.array(rank))]].cohort
                cohort.timeline_room = MAX_OPS
                self._followed.append((placed.job.name, first + rank, cohort))

    def notes(self) -> list[str]:
        if all(cohort.timeline_room for *_, cohort in self._followed):
            return []
        return [f"The timeline shows only the first {MAX_OPS:,} or so operations of each rank."]

    def columns(self) -> Callable[[], dict[str, NDArray[Any]]]:
        """A function that gives the table's columns. It does not keep the agents alive."""
        followed = [(job, rank, x.timed_ops, x.timed_segments) for job, rank, x in self._followed]
        return partial(_columns, followed)


def _columns(
    followed: Sequence[tuple[str, int, list[TimedOp], list[tuple[int, TimedSegment]]]],
) -> dict[str, NDArray[Any]]:
    tabulated = cache(lambda segment: _table(segment.ops))
    ranks = []
    for job, rank, ops, segments in followed:
        parts = [(0.0, _table(ops)), *((seconds(at), tabulated(x)) for at, x in segments)]
        times = np.concatenate([origin + times for origin, (_, times) in parts])
        order = np.argsort(times[:, 0], kind="stable")
        stream, name = np.concatenate([words for _, (words, _) in parts])[order].T
        start, end = times[order].T
        for _, rows in members(pd.factorize(stream)[0]):  # rounding must not make them overlap
            end[rows[:-1]] = np.minimum(end[rows[:-1]], start[rows[1:]])
        whose = np.full(len(order), job, object), np.full(len(order), rank)
        ranks.append((*whose, stream, name, start, end))
    names = ("job", "rank", "stream", "name", "start_s", "end_s")
    return dict(zip(names, map(np.concatenate, zip(*ranks, strict=True)), strict=False))


def _table(ops: Sequence[TimedOp]) -> tuple[NDArray[np.object_], Floats]:
    """The stream and the name of each operation, and its start and its end."""
    rows = np.array([row for op in ops for row in _rows(op)], object).reshape(-1, 4)
    return rows[:, :2], rows[:, 2:].astype(np.float64)


def _rows(op: TimedOp) -> Iterator[tuple[str, str, float, float]]:
    start, end, what = seconds(op[0]), seconds(op[1]), op[2]
    if isinstance(what, Collective):
        yield what.groups.stream, f"{what.op} {what.purpose}", start, end
        return
    scale = (end - start) / (sum(compute.seconds for compute in what) or 1.0)
    for compute in what[:-1]:
        until = min(start + compute.seconds * scale, end)
        yield "compute", compute.name, start, until
        start = until
    yield "compute", what[-1].name, start, end
