"""The operations of a few ranks, for the `timeline` table."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sim.engine.clock import seconds
from sim.engine.cohorts import Span
from sim.engine.simulation import Simulation
from sim.fabric.arrays import firsts
from sim.spec.errors import ScenarioError
from sim.workloads.program import Collective

MAX_RANKS = 16
MAX_SPANS = 20_000


class Timeline:
    """Follows the given ranks of each job, or else one rank of each role."""

    def __init__(self, simulation: Simulation, ranks: Sequence[int] | None) -> None:
        self._followed: list[tuple[str, int, list[Span]]] = []
        most = max(len(job.tenant.endpoints) for job in simulation.jobs)
        if ranks and max(ranks) >= most:
            message = f"no job has a rank {max(ranks)}: the largest has ranks 0 to {most - 1}."
            raise ScenarioError(message, ("timeline_ranks",))
        for job, (cohorts, *_) in zip(simulation.jobs, simulation.partition.cohorts, strict=True):
            leads = firsts(job.tenant.workload.role)
            leads = leads[np.unique(np.linspace(0, len(leads) - 1, MAX_RANKS).round().astype(int))]
            for rank in dict.fromkeys(leads.tolist() if ranks is None else ranks):
                if rank < len(cohorts):
                    cohort = job.chips[cohorts[rank]].cohort
                    cohort.room = MAX_SPANS
                    self._followed.append((job.tenant.job.name, rank, cohort.spans))

    def notes(self) -> list[str]:
        if any(len(spans) >= MAX_SPANS for *_, spans in self._followed):
            return [
                f"The timeline shows only the first {MAX_SPANS:,} or so operations of each rank."
            ]
        return []

    def columns(self) -> dict[str, Sequence[Any]]:
        rows = [
            (job, rank, *row)
            for job, rank, spans in self._followed
            for row in sorted(
                (row for span in spans for row in _rows(span)), key=lambda row: row[2]
            )
        ]
        names = ("job", "rank", "stream", "name", "start_s", "end_s")
        return dict(zip(names, zip(*rows, strict=True), strict=False))


def _rows(span: Span) -> Iterator[tuple[str, str, float, float]]:
    start, end, what = seconds(span[0]), seconds(span[1]), span[2]
    if isinstance(what, Collective):
        yield what.groups.stream, f"{what.op} {what.purpose}", start, end
        return
    scale = (end - start) / (sum(compute.seconds for compute in what) or 1.0)
    for compute in what[:-1]:
        until = min(start + compute.seconds * scale, end)
        yield "compute", compute.name, start, until
        start = until
    yield "compute", what[-1].name, start, end
