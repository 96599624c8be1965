"""Which ranks move together: the only thing that the method changes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sim.engine.folding import budget
from sim.engine.folding.banding import band
from sim.engine.folding.colours import fold
from sim.engine.folding.link_classes import CohortMap, LinkClasses
from sim.engine.routing.link_table import LinkTable
from sim.engine.routing.placed_job import PlacedJob
from sim.engine.routing.router import GroupRouter
from sim.fabric.arrays import Ints
from sim.spec.errors import ScenarioError
from sim.spec.scenario import Method
from sim.tables.approximations import Approximation
from sim.workloads.program import ProcessGroups


@dataclass(frozen=True)
class Partition:
    method: Method
    cohorts: list[CohortMap]
    """By job."""
    classes: LinkClasses
    coalescing: dict[ProcessGroups, int] = field(default_factory=dict)
    """For groups that crowd each other, how many calls in a row are played as one."""
    approximations: tuple[Approximation, ...] = ()


def partition(
    jobs: Sequence[PlacedJob], table: LinkTable, router: GroupRouter, method: Method, bands: int
) -> Partition:
    """Gather ranks into cohorts. `auto` folds while that is cheap, and bands otherwise."""
    if method == "banded" or any(placed.sampled for placed in jobs):
        return _banded(jobs, table, router, bands, may_drop=method == "auto")
    cohorts: list[Ints] | None
    if method == "unfolded":
        workloads = (placed.workload for placed in jobs)
        cohorts = [x.role if x.lockstep else np.arange(len(x.role)) for x in workloads]
    else:
        cheap = min(max(budget.CHEAP, budget.of_bands(jobs, bands)), budget.MOST)
        cohorts = fold(jobs, table, cheap if method == "auto" else budget.MOST)
    if cohorts is not None:
        exact = [CohortMap(part, np.ones(len(part), np.bool_)) for part in cohorts]
        classes = LinkClasses(jobs, table, exact)
        crowds = budget.crowds(jobs, classes)
        if method != "auto":
            budget.check(sum(crowd.phases for crowd in crowds), method)
        if method != "auto" or sum(crowd.effort() for crowd in crowds) <= budget.CROWDED:
            return Partition("folded" if method == "auto" else method, exact, classes)
    if method == "folded":
        raise ScenarioError(
            "faults, variation or placement leave too little symmetry to fold: the exact replay "
            f"would take more than {budget.MOST / budget.PER_SECOND / 60:.0f} minutes. Use "
            "`method: auto` or `method: banded`.",
            ("method",),
        )
    return _banded(jobs, table, router, bands, may_drop=True)


def _banded(
    jobs: Sequence[PlacedJob], table: LinkTable, router: GroupRouter, bands: int, may_drop: bool
) -> Partition:
    """Where a layer's calls crowd shared links, they are merged, and `auto` also drops bands."""
    asked = bands
    while True:
        cohorts = [band(placed, table, router, bands) for placed in jobs]
        total = sum(budget.of_cohorts(x.workload, y.of) for x, y in zip(jobs, cohorts, strict=True))
        classes = LinkClasses(jobs, table, cohorts)
        crowds = budget.crowds(jobs, classes)
        powers = (1 << power for power in range(17))
        coalesced = next(
            (x for x in powers if sum(c.effort(x) for c in crowds) <= budget.CHEAP), 1 << 16
        )
        crowding = sum(crowd.effort(coalesced) for crowd in crowds)
        if bands == 1 or not may_drop or (crowding <= budget.CHEAP and total <= budget.MOST):
            break
        # Fewer bands make fewer activities, and each one cheaper to share out.
        excess = max((crowding / budget.CHEAP) ** 0.6, total / budget.MOST, 2.0)
        bands = max(int(bands / excess), 1)
    budget.check(total + crowding, "banded")
    detail = (
        f"This result is an estimate: replicas move in up to {bands} band{'s' * (bands > 1)}, each "
        "at the pace of its slowest."
    )
    found = [Approximation("banding", None, detail)]
    if bands < asked:
        detail = f"To keep the replay short, it has fewer bands than the {asked} asked for."
        found.append(Approximation("fewer_bands", None, detail))
    if coalesced > 1:
        detail = (
            f"Calls inside a layer contend for links, so up to {coalesced:,} in a row are played "
            "as one. The timeline shows them so."
        )
        found.append(Approximation("coalesced_calls", None, detail))
    for placed in jobs:
        if placed.sampled:
            detail = "Placement is irregular: process groups that lie roughly alike share a route."
            found.append(Approximation("sampled_routes", placed.job.name, detail))
    coalescing = {crowd.groups: coalesced for crowd in crowds}
    return Partition("banded", cohorts, classes, coalescing, tuple(found))
