"""Banding: a job's units, ranked by slowness, move in a few bands. It is an estimate."""

import numpy as np

from sim.engine.estimate import DETOUR, STOPPED, Estimate
from sim.engine.quotient import Cohorts
from sim.engine.routing import Router
from sim.engine.traffic import Tenant
from sim.engine.wires import Wires
from sim.fabric.arrays import NO_INTS, Bools, Floats, Ints, distinct

_MAX_WINDOWS = 16
_SLICES = 12


def band(tenant: Tenant, wires: Wires, router: Router, bands: int) -> Cohorts:
    """A cohort is one role of one band."""
    workload = tenant.workload
    units, roles = int(workload.replica_set.max()) + 1, len(workload.programs)
    band_of, pacing = np.arange(units)[:, None], np.ones((units, roles), np.bool_)
    excused, lagging = NO_INTS, NO_INTS
    if units > bands or wires.label.any():
        forecast = _Forecast(tenant, wires, router)
        excused, lagging = _slowest_rows(forecast)
        if units > bands:
            band_of, pacing = (_by_links if workload.coupled else _by_slowness)(forecast, bands)
    cell = workload.replica_set, workload.role
    cohort = 2 * (band_of * roles + np.arange(roles))[cell]
    if workload.coupled and bands > 1:  # a lagging row matters in every layer, so let it lag
        cohort[lagging] += 1
    return Cohorts(distinct(cohort)[1], np.broadcast_to(pacing, (units, roles))[cell], excused)


class _Forecast:
    """The estimate, with each fault counted for the share of a time that it covers."""

    def __init__(self, tenant: Tenant, wires: Wires, router: Router) -> None:
        self.estimate = estimate = Estimate(tenant, wires, wires.label > 0)
        self.start, self._wires = tenant.job.start, wires
        chips = wires.fabric.chip_of(tenant.endpoints)
        self._speeds, self.labels = wires.health.speeds(chips), wires.health.chips.of(chips)
        self._faulty = np.flatnonzero(wires.label)
        self._floor = DETOUR * _has_way_round(tenant, wires, router)[self._faulty]
        self.factors = np.ones(len(wires.ids))
        self.length = 0.0
        self.windows: list[Floats] = []
        """Each unit's step time in each stretch of the run: one stretch if nothing changes."""
        steady = all(x.steady(self.start).all() for x in (wires.health.chips, wires.health.links))
        count = 1 if steady else min(tenant.workload.steps, _MAX_WINDOWS)
        stages, between = estimate.stages(self._speeds, self.factors)
        steps = tenant.workload.steps / count
        healthy = max(steps * float(estimate.pipeline(stages).max()), STOPPED)
        for _ in range(count):
            if steady:
                times, length = estimate.pipeline(self.stages(0, healthy)[0]), healthy
            else:
                times, length = self._follow(steps, healthy, max(_SLICES // count, 2))
            self.windows.append(times)
            self.length += length + steps * between
        self.whole, _ = self.stages(0, self.length)
        """The time of each unit and role over the whole run."""

    def _follow(self, steps: float, healthy: float, slices: int) -> tuple[Floats, float]:
        """Each unit's step time in the next window, and the window's length.

        It goes slice by slice, since faults that strike one unit in turn add up, and those that
        come after its work is done cost it nothing.
        """
        left, taken = np.full(self.estimate.units, steps), np.zeros(self.estimate.units)
        elapsed = 0.0
        for _ in range(2 * slices + 8):
            length = healthy / slices if elapsed < 2 * healthy else elapsed
            begin, elapsed = self.length + elapsed, elapsed + length
            step = self.estimate.pipeline(self.stages(begin, begin + length)[0])
            taken += np.minimum(left * step, length)
            left = np.maximum(left - length / np.maximum(step, STOPPED), 0.0)
            if not left.any():
                break
        return (taken + left * step) / steps, float(taken.max())

    def stages(self, begin: float, end: float, links_only: bool = False) -> tuple[Floats, float]:
        """Between two times from the job's start."""
        health, begin = self._wires.health, self.start + begin
        end = max(self.start + end, float(np.nextafter(begin, np.inf)))
        mean, down = (x[self._wires.label[self._faulty]] for x in health.links.shares(begin, end))
        self.factors[self._faulty] = np.maximum(mean + down * self._floor, STOPPED)
        speeds = self._speeds * health.chips.shares(begin, end)[0][self.labels]
        return self.estimate.stages(np.ones(len(speeds)) if links_only else speeds, self.factors)


def _by_slowness(forecast: _Forecast, bands: int) -> tuple[Ints, Bools]:
    """The slowest units have a band each; the others share the rest, paced by their slowest."""
    whole = np.sum(forecast.windows, axis=0)
    units, lead = len(whole), np.zeros(len(whole))
    for times in forecast.windows:  # each step waits for whichever unit is slowest then
        lead[times.argmax()] += times.max() - np.median(times)
    place = np.argsort(np.lexsort((-whole, -lead)))
    alone = min(max(3 * bands // 4, int(np.count_nonzero(lead))), bands - 1)
    shared = np.arange(units - alone) * (bands - alone) // (units - alone)
    by_place = np.concatenate([np.arange(alone), alone + shared])
    return by_place[place, None], (np.diff(by_place, prepend=-1) > 0)[place, None]


def _by_links(forecast: _Forecast, bands: int) -> tuple[Ints, Bools]:
    """Bands for units that wait for each other in every layer, so each role is banded by itself.

    Those with healthy links share a band, which its slowest chip paces exactly. Of the others the
    slowest have a band each. In the last, faults that come and go count wherever they are.
    """
    estimate = forecast.estimate
    tenant, wires = estimate.tenant, estimate.wires
    links, _ = forecast.stages(0, forecast.length, links_only=True)
    troubled = links > links.min(axis=0) * (1 + 1e-9)
    place = np.argsort(np.argsort(-forecast.whole * troubled, axis=0, kind="stable"), axis=0)
    passing = np.zeros(links.size, np.bool_)
    passing[estimate.cell[~wires.health.chips.steady(forecast.start)[forecast.labels]]] = True
    unsteady = ~wires.health.links.steady(forecast.start)[wires.label]
    for traffic in tenant.inside_units if unsteady.any() else ():
        for bundle in traffic.bundles:
            rows = bundle.rows[unsteady[wires.places[traffic]][bundle.links].any(axis=1)]
            passing[estimate.cell[traffic.groups.ranks[rows, 0]]] = True
    pacing = ~troubled | (place < max(bands - 1, 1)) | passing.reshape(links.shape)
    return np.where(troubled, np.minimum(place + 1, bands - 1), 0), pacing


def _slowest_rows(forecast: _Forecast) -> tuple[Ints, Ints]:
    """The steadily slow links that traffic between units may ignore, and the ranks that lag.

    Rows that move as one would be as slow as the worst of them in each phase, so only the slowest
    row's links count. Its ranks lag if it has a slow one.
    """
    estimate = forecast.estimate
    tenant, wires = estimate.tenant, estimate.wires
    forecast.stages(0, forecast.length)
    slow = (wires.label > 0) & wires.health.links.steady(forecast.start)[wires.label]
    excused, lagging = slow.copy(), [NO_INTS]
    for traffic in (x for x in tenant.traffic if x not in tenant.inside_units):
        row = estimate.rows(traffic, forecast.factors).argmax()
        bundle = next(x for x in traffic.bundles if row in x.rows)
        links = wires.places[traffic][bundle.links[bundle.rows == row]]
        excused[links] = False
        if slow[links].any():
            lagging.append(traffic.groups.ranks[row])
    return np.flatnonzero(excused), np.unique(np.concatenate(lagging))


def _has_way_round(tenant: Tenant, wires: Wires, router: Router) -> Bools:
    """The links that may go down, but that the traffic inside units can do without."""
    passable, avoidable = wires.avoidable.copy(), np.flatnonzero(wires.avoidable)
    struck = np.zeros_like(passable)
    struck[avoidable] = np.isin(wires.ids[avoidable], wires.health.struck_links)
    for traffic in tenant.inside_units if struck.any() else ():
        places = wires.places[traffic]
        for bundle in traffic.bundles:
            for row in np.flatnonzero(struck[places][bundle.links].any(axis=1)):
                links = places[bundle.links[row]]
                near = avoidable[np.isin(wires.zone[avoidable], wires.zone[links[struck[links]]])]
                group, down = (
                    traffic.endpoints[bundle.rows[row]],
                    frozenset(wires.ids[near].tolist()),
                )
                flows = router.planner.flows(bundle.layout.plans[0].choice, group, down)
                if any(flow.blocked for flow in flows):
                    passable[near] = False
    return passable
