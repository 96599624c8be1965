"""Which ranks move together: the only thing that the method changes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sim.engine import effort
from sim.engine.banding import band
from sim.engine.folding import fold
from sim.engine.traffic import Router, Tenant
from sim.engine.wires import Wires
from sim.fabric.arrays import Bools, Ints
from sim.spec.errors import ScenarioError
from sim.spec.scenario import Method


@dataclass(frozen=True)
class Partition:
    method: Method
    cohorts: list[Ints]
    """For each job, each rank's cohort, counted from 0."""
    pacing: list[Bools]
    """For each job, the ranks whose chips and links set their cohort's pace."""


def partition(
    tenants: Sequence[Tenant], wires: Wires, router: Router, method: Method, bands: int
) -> Partition:
    """Gather ranks into cohorts. `auto` folds while that is cheap, and bands otherwise."""
    everyone = [np.ones(len(tenant.endpoints), np.bool_) for tenant in tenants]
    if method == "unfolded":
        return Partition(method, [np.arange(len(x.endpoints)) for x in tenants], everyone)
    if method != "banded" and not any(tenant.sampled for tenant in tenants):
        budget = (
            effort.MOST if method == "folded" else max(effort.CHEAP, _banded_effort(tenants, bands))
        )
        if (cohorts := fold(tenants, wires, min(budget, effort.MOST))) is not None:
            return Partition("folded", cohorts, everyone)
        if method == "folded":
            raise ScenarioError(
                "faults, variation or placement leave too little symmetry to fold: the exact replay "
                f"would take more than {effort.MOST / effort.PER_SECOND / 60:.0f} minutes. Use "
                "`method: auto` or `method: banded`.",
                ("method",),
            )
    cohorts, pacing = map(list, zip(*(band(x, wires, router, bands) for x in tenants), strict=True))
    total = sum(
        effort.of_cohorts(x.workload, part) for x, part in zip(tenants, cohorts, strict=True)
    )
    effort.check(total, "banded")
    return Partition("banded", cohorts, pacing)


def _banded_effort(tenants: Sequence[Tenant], bands: int) -> float:
    return sum(
        float(effort.role_efforts(x, x.coupled).sum()) * min(bands, int(x.unit.max()) + 1)
        for x in (tenant.workload for tenant in tenants)
    )
