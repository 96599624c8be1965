"""Banding: a job's units, ranked by slowness, move in a few bands. It is an estimate."""

from itertools import pairwise

import numpy as np

from sim.engine.estimate import DETOUR, STOPPED, Estimate
from sim.engine.traffic import Router, Tenant
from sim.engine.wires import Wires
from sim.fabric.arrays import Bools, Floats, Ints, distinct

_MAX_WINDOWS = 16


def band(tenant: Tenant, wires: Wires, router: Router, bands: int) -> tuple[Ints, Bools]:
    """Each rank's cohort, and whether it is in the unit that sets its band's pace.

    A cohort is one role of one band. The slowest units have a band each; the others share the rest.
    """
    workload = tenant.workload
    units = 1 if workload.coupled else int(workload.unit.max()) + 1
    band_of, pacing = np.arange(units), np.ones(units, np.bool_)
    if units > bands:
        order, worst = _ranked(Estimate(tenant, wires, wires.label > 0), router)
        alone = min(max(bands // 2, worst), bands - 1)
        shared = np.arange(units - alone) * (bands - alone) // (units - alone)
        by_rank = np.concatenate([np.arange(alone), alone + shared])
        band_of[order], pacing[order] = by_rank, np.diff(by_rank, prepend=-1) > 0
    unit = workload.unit % units
    return distinct(band_of[unit] * len(workload.programs) + workload.role)[1], pacing[unit]


def _ranked(estimate: Estimate, router: Router) -> tuple[Ints, int]:
    """The units from the slowest down, and how many are the slowest in some step."""
    tenant, wires = estimate.tenant, estimate.wires
    health, steps, start = wires.health, tenant.workload.steps, tenant.job.start
    chips = wires.fabric.chip_of(tenant.endpoints)
    speeds, labels = health.speeds(chips), health.chips.of(chips)
    floor = np.where(_has_way_round(tenant, wires, router), DETOUR, 0.0)

    def step_times(begin: float, end: float) -> tuple[Floats, float]:
        end = max(end, float(np.nextafter(begin, np.inf)))
        mean, down = health.links.shares(begin, end)
        factors = np.maximum(mean[wires.label] + down[wires.label] * floor, STOPPED)
        stages, between = estimate.stages(
            speeds * health.chips.shares(begin, end)[0][labels], factors
        )
        return estimate.pipeline(stages), between

    # Faults that come and go count for the share of the run that they cover, so find its length.
    stages, between = estimate.stages(speeds, np.ones(len(wires.ids)))
    length = steps * (float(estimate.pipeline(stages).max()) + between)
    for _ in range(8):
        whole, between = step_times(start, start + length)
        previous, length = length, min(steps * (float(whole.max()) + between), 4 * length)
        if abs(length - previous) <= 0.01 * length:
            break
        length = (length + previous) / 2
    if steps == 1:
        return np.argsort(-whole, kind="stable"), 1
    edges = np.linspace(start, start + length, min(steps, _MAX_WINDOWS) + 1)
    times = np.array([step_times(a, b)[0] for a, b in pairwise(edges)])
    lead = np.zeros(len(whole))
    np.add.at(lead, times.argmax(axis=1), times.max(axis=1) - np.median(times, axis=1))
    return np.lexsort((-whole, -lead)), int(np.count_nonzero(lead))


def _has_way_round(tenant: Tenant, wires: Wires, router: Router) -> Bools:
    """The links that may go down, but that the traffic inside units can do without."""
    passable = wires.avoidable.copy()
    down = frozenset(wires.ids[passable].tolist())
    for traffic in tenant.traffic if down else ():
        places = wires.places[traffic]
        for bundle in traffic.bundles if traffic in tenant.inside_units else ():
            for row in bundle.rows[wires.avoidable[places][bundle.links].any(axis=1)]:
                choice = bundle.layout.plans[0].choice
                for flow in router.planner.flows(choice, traffic.endpoints[row], down):
                    if flow.blocked:
                        passable[np.isin(wires.ids, flow.links)] = False
    return passable
