"""Banding: a job's units, ranked by slowness, move in a few bands. It is an estimate."""

from itertools import pairwise

import numpy as np

from sim.engine.estimate import DETOUR, STOPPED, Estimate
from sim.engine.traffic import Router, Tenant
from sim.engine.wires import Wires
from sim.fabric.arrays import Bools, Floats, Ints, distinct

_MAX_WINDOWS = 16


def band(tenant: Tenant, wires: Wires, router: Router, bands: int) -> tuple[Ints, Bools]:
    """Each rank's cohort, which is one role of one band, and whether the rank sets its pace."""
    workload = tenant.workload
    units, roles = int(workload.unit.max()) + 1, len(workload.programs)
    band_of, pacing = np.arange(units)[:, None], np.ones(units, np.bool_)
    if units > bands:
        forecast = _Forecast(tenant, wires, router)
        if workload.coupled:
            band_of = _by_links(forecast, bands)
        else:
            band_of[:, 0], pacing = _by_slowness(forecast, bands)
    cohort = (band_of * roles + np.arange(roles))[workload.unit, workload.role]
    return distinct(cohort)[1], pacing[workload.unit]


class _Forecast:
    """The estimate, with each fault counted for the share of a window that it covers."""

    def __init__(self, tenant: Tenant, wires: Wires, router: Router) -> None:
        self.estimate = estimate = Estimate(tenant, wires, wires.label > 0)
        self.steps, self.start, self._wires = tenant.workload.steps, tenant.job.start, wires
        chips = wires.fabric.chip_of(tenant.endpoints)
        self._speeds, self._labels = wires.health.speeds(chips), wires.health.chips.of(chips)
        self._faulty = np.flatnonzero(wires.label)
        self._floor = DETOUR * _has_way_round(tenant, wires, router)[self._faulty]
        self._factors = np.ones(len(wires.ids))
        stages, between = estimate.stages(self._speeds, self._factors)
        self.length = self.steps * (float(estimate.pipeline(stages).max()) + between)
        for _ in range(8):
            stages, between = self.stages(0, self.length)
            length = self.steps * (float(estimate.pipeline(stages).max()) + between)
            if abs(length - self.length) <= 0.01 * length:
                break
            self.length = (self.length + min(length, 4 * self.length)) / 2
        self.whole = stages
        """The time of each unit and role over the whole run."""

    def stages(self, begin: float, end: float, links_only: bool = False) -> tuple[Floats, float]:
        """Between two times from the job's start."""
        health, begin = self._wires.health, self.start + begin
        end = max(self.start + end, float(np.nextafter(begin, np.inf)))
        mean, down = (x[self._wires.label[self._faulty]] for x in health.links.shares(begin, end))
        self._factors[self._faulty] = np.maximum(mean + down * self._floor, STOPPED)
        speeds = self._speeds * health.chips.shares(begin, end)[0][self._labels]
        return self.estimate.stages(np.ones(len(speeds)) if links_only else speeds, self._factors)


def _by_slowness(forecast: _Forecast, bands: int) -> tuple[Ints, Bools]:
    """The slowest units have a band each, and the others share the rest. A band's slowest paces it."""
    whole = forecast.estimate.pipeline(forecast.whole)
    units, lead = len(whole), np.zeros(len(whole))
    if forecast.steps > 1:  # each step waits for whichever unit is slowest then
        edges = np.linspace(0, forecast.length, min(forecast.steps, _MAX_WINDOWS) + 1)
        times = np.array(
            [forecast.estimate.pipeline(forecast.stages(*x)[0]) for x in pairwise(edges)]
        )
        np.add.at(lead, times.argmax(axis=1), times.max(axis=1) - np.median(times, axis=1))
    place = np.argsort(np.lexsort((-whole, -lead)))
    alone = min(max(3 * bands // 4, np.count_nonzero(lead)), bands - 1)
    shared = np.arange(units - alone) * (bands - alone) // (units - alone)
    by_place = np.concatenate([np.arange(alone), alone + shared])
    return by_place[place], (np.diff(by_place, prepend=-1) > 0)[place]


def _by_links(forecast: _Forecast, bands: int) -> Ints:
    """The band of each unit and role, for units that wait for each other in every layer.

    Every chip and link then paces its band. That errs only by adding one unit's slow chip to
    another's slow link, so the units with slow links are kept apart.
    """
    links, _ = forecast.stages(0, forecast.length, links_only=True)
    extra = links - links.min(axis=0)
    troubled = extra > 1e-9 * links
    place = np.argsort(
        np.argsort(-extra - troubled * forecast.whole, axis=0, kind="stable"), axis=0
    )
    band_of: Ints = np.where(troubled, np.minimum(place + 1, bands - 1), 0)
    return band_of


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
