"""Which ranks move together: the only thing that the method changes."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sim.engine.folding import budget
from sim.engine.folding.banding import band
from sim.engine.folding.colours import fold
from sim.engine.folding.link_classes import CohortMap, LinkClasses
from sim.engine.routing.link_table import LinkTable
from sim.engine.routing.placed_job import PlacedJob
from sim.engine.routing.router import Routers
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
    """For groups whose calls share links, how many calls in a row are played as one."""
    approximations: tuple[Approximation, ...] = ()
    bands: int | None = None
    """If it is banded, the most bands that a job has."""
    batched: bool = False
    """Whether the arbiter may solve the sharing of links only after a batch of changes."""


def partition(
    jobs: Sequence[PlacedJob],
    table: LinkTable,
    routers: Routers,
    method: Method,
    bands: int,
    share: float = 1.0,
) -> Partition:
    """Gather ranks into cohorts. `auto` folds if that is within the limit, and bands otherwise.

    `share` is the part of the limit that this replay may use.
    """
    limit = share * budget.LIMIT
    if method == "banded" or any(placed.sampled for placed in jobs):
        return _banded(jobs, table, routers, bands, limit, may_drop=method == "auto")
    most_ops: float = budget.MAX_OPS
    if method == "auto":
        most_ops = min(budget.band_ops(jobs, bands) + limit, most_ops)
    cohorts: list[Ints] | None
    if method == "unfolded":
        workloads = (placed.workload for placed in jobs)
        cohorts = [x.role if x.lockstep else np.arange(len(x.role)) for x in workloads]
    else:
        cohorts = fold(jobs, table, most_ops)
    if cohorts is not None:
        exact = [CohortMap(part, np.ones(len(part), np.bool_)) for part in cohorts]
        classes = LinkClasses(jobs, table, exact)
        ops, shared = _cohort_ops(jobs, exact), budget.shared_calls(jobs, classes)
        if method != "auto":
            # An exact answer was asked for, so it is refused only if it is too large at best:
            # when all that share a link are in lockstep, and their rates are solved together.
            budget.check(ops + sum(x.phases for x in shared), method)
            return Partition(method, exact, classes)
        if ops + budget.shared_ops(shared) <= most_ops:
            return Partition("folded", exact, classes)
    if method == "folded":
        raise ScenarioError(
            "faults, variation or placement leave too little symmetry to fold: the replay would "
            f"play more than {budget.MAX_OPS:,} ops one by one. Use `method: auto` or `banded`.",
            ("method",),
        )
    return _banded(jobs, table, routers, bands, limit, may_drop=True)


def _cohort_ops(jobs: Sequence[PlacedJob], cohorts: Sequence[CohortMap]) -> float:
    return sum(budget.cohort_ops(x, y.of) for x, y in zip(jobs, cohorts, strict=True))


def _banded(
    jobs: Sequence[PlacedJob],
    table: LinkTable,
    routers: Routers,
    bands: int,
    limit: float,
    may_drop: bool,
) -> Partition:
    """Keeps calls that share links within the limit: by coalescing, and then with fewer bands.

    If one band is still beyond it, the sharing of links is solved in batches.
    """
    asked = bands
    while True:
        cohorts = [band(placed, table, routers[placed.fabric], bands) for placed in jobs]
        classes = LinkClasses(jobs, table, cohorts)
        shared = budget.shared_calls(jobs, classes)
        coalesced = _coalescing(shared, limit)
        shared_ops = budget.shared_ops(shared, coalesced)
        ops = _cohort_ops(jobs, cohorts) + shared_ops
        # Shared ops are calls times other communicators, so they grow with the square of the bands.
        excess = max(math.sqrt(shared_ops / limit), ops / budget.MAX_OPS)
        if excess <= 1 or bands == 1 or not may_drop:
            break
        bands = max(int(bands / excess), 1)
    budget.check(ops, "banded")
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
    coalescing = {x.groups: coalesced for x in shared}
    batched = may_drop and shared_ops > limit
    return Partition("banded", cohorts, classes, coalescing, tuple(found), bands, batched)


def _coalescing(shared: Sequence[budget.SharedCalls], limit: float) -> int:
    """How many calls in a row to play as one: doubled until that meets the limit or cannot help."""
    coalesced, enough = 1, max(limit, budget.shared_ops(shared, sys.maxsize))
    while budget.shared_ops(shared, coalesced) > enough:
        coalesced *= 2
    return coalesced
