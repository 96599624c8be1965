"""Which ranks move together: the only thing that the method changes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sim.engine import effort
from sim.engine.banding import band
from sim.engine.folding import fold
from sim.engine.quotient import Cohorts, Quotient
from sim.engine.routing import Router
from sim.engine.traffic import Tenant
from sim.engine.wires import Wires
from sim.fabric.arrays import Ints
from sim.spec.errors import ScenarioError
from sim.spec.scenario import Method
from sim.workloads.program import ProcessGroups


@dataclass(frozen=True)
class Partition:
    method: Method
    cohorts: list[Cohorts]
    """By job."""
    quotient: Quotient
    grain: dict[ProcessGroups, int] = field(default_factory=dict)
    """For groups that crowd each other, how many calls in a row are played as one."""
    notes: tuple[str, ...] = ()


def partition(
    tenants: Sequence[Tenant], wires: Wires, router: Router, method: Method, bands: int
) -> Partition:
    """Gather ranks into cohorts. `auto` folds while that is cheap, and bands otherwise."""
    if method == "banded" or any(tenant.sampled for tenant in tenants):
        return _banded(tenants, wires, router, bands, may_drop=method == "auto")
    cohorts: list[Ints] | None
    if method == "unfolded":
        workloads = (tenant.workload for tenant in tenants)
        cohorts = [x.role if x.lockstep else np.arange(len(x.role)) for x in workloads]
    else:
        cheap = min(max(effort.CHEAP, effort.of_bands(tenants, bands)), effort.MOST)
        cohorts = fold(tenants, wires, cheap if method == "auto" else effort.MOST)
    if cohorts is not None:
        exact = [Cohorts(part, np.ones(len(part), np.bool_)) for part in cohorts]
        quotient = Quotient(tenants, wires, exact)
        crowds = effort.crowds(tenants, quotient)
        if method != "auto":
            effort.check(sum(crowd.phases for crowd in crowds), method)
        if method != "auto" or sum(crowd.effort() for crowd in crowds) <= effort.CROWDED:
            return Partition("folded" if method == "auto" else method, exact, quotient)
    if method == "folded":
        raise ScenarioError(
            "faults, variation or placement leave too little symmetry to fold: the exact replay "
            f"would take more than {effort.MOST / effort.PER_SECOND / 60:.0f} minutes. Use "
            "`method: auto` or `method: banded`.",
            ("method",),
        )
    return _banded(tenants, wires, router, bands, may_drop=True)


def _banded(
    tenants: Sequence[Tenant], wires: Wires, router: Router, bands: int, may_drop: bool
) -> Partition:
    """Where a layer's calls crowd shared links, they are merged, and `auto` also drops bands."""
    notes: list[str] = []
    while True:
        cohorts = [band(tenant, wires, router, bands) for tenant in tenants]
        total = sum(
            effort.of_cohorts(x.workload, y.of) for x, y in zip(tenants, cohorts, strict=True)
        )
        quotient = Quotient(tenants, wires, cohorts)
        crowds = effort.crowds(tenants, quotient)
        grains = (1 << power for power in range(17))
        grain = next(
            (x for x in grains if sum(c.effort(x) for c in crowds) <= effort.CHEAP), 1 << 16
        )
        crowding = sum(crowd.effort(grain) for crowd in crowds)
        if bands == 1 or not may_drop or (crowding <= effort.CHEAP and total <= effort.MOST):
            break
        # Fewer bands make fewer activities, and each one cheaper to share out.
        excess = max((crowding / effort.CHEAP) ** 0.6, total / effort.MOST, 2.0)
        bands = max(int(bands / excess), 1)
        notes = [f"To keep the replay short, each job has at most {bands} band{'s' * (bands > 1)}."]
    effort.check(total + crowding, "banded")
    if grain > 1:
        notes.append(
            f"Calls inside a layer crowd shared links, so up to {grain:,} in a row are played "
            "as one. The timeline shows them so."
        )
    if any(tenant.sampled for tenant in tenants):
        notes.append("Groups lie in too many ways to route each, so alike ones share a route.")
    grains_of = {crowd.groups: grain for crowd in crowds}
    return Partition("banded", cohorts, quotient, grains_of, tuple(notes))
