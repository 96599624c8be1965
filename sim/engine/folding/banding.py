"""Banding: a job's replica sets, ranked by slowness, move in a few bands. It is an estimate."""

import numpy as np

from sim.engine.folding.estimate import DETOUR, STOPPED, Estimate
from sim.engine.folding.link_classes import CohortMap
from sim.engine.routing.link_table import LinkTable
from sim.engine.routing.placed_job import PlacedJob
from sim.engine.routing.router import GroupRouter
from sim.fabric.arrays import NO_INTS, Bools, Floats, Ints, distinct

_MAX_WINDOWS = 16
_SLICES = 12


def band(placed: PlacedJob, table: LinkTable, router: GroupRouter, bands: int) -> CohortMap:
    """A cohort is one role of one band."""
    workload = placed.workload
    sets, roles = int(workload.replica_set.max()) + 1, len(workload.programs)
    band_of, pacing = np.arange(sets)[:, None], np.ones((sets, roles), np.bool_)
    ignored, lagging = NO_INTS, NO_INTS
    if sets > bands or table.label.any():
        forecast = _Forecast(placed, table, router)
        ignored, lagging = _slowest_rows(forecast)
        if sets > bands:
            band_of, pacing = (_by_links if workload.coupled else _by_slowness)(forecast, bands)
    cell = workload.replica_set, workload.role
    cohort = 2 * (band_of * roles + np.arange(roles))[cell]
    if workload.coupled and bands > 1:  # a lagging row matters in every layer, so let it lag
        cohort[lagging] += 1
    return CohortMap(distinct(cohort)[1], np.broadcast_to(pacing, (sets, roles))[cell], ignored)


class _Forecast:
    """The estimate, with each fault counted for the share of a time that it covers."""

    def __init__(self, placed: PlacedJob, table: LinkTable, router: GroupRouter) -> None:
        self.estimate = estimate = Estimate(placed, table, table.label > 0)
        self.start, self._table = placed.job.start, table
        chips = table.fabric.chip_of(placed.endpoints)
        self._speeds, self.labels = table.health.speeds(chips), table.health.chips.of(chips)
        self._faulty = np.flatnonzero(table.label)
        self._floor = DETOUR * _has_way_round(placed, table, router)[self._faulty]
        self.factors = np.ones(len(table.ids))
        self.length = 0.0
        self.windows: list[Floats] = []
        """Each set's step time in each stretch of the run: one stretch if nothing changes."""
        steady = all(x.steady(self.start).all() for x in (table.health.chips, table.health.links))
        count = 1 if steady else min(placed.workload.steps, _MAX_WINDOWS)
        stages, between = estimate.stages(self._speeds, self.factors)
        steps = placed.workload.steps / count
        healthy = max(steps * float(estimate.pipeline(stages).max()), STOPPED)
        for _ in range(count):
            if steady:
                times, length = estimate.pipeline(self.stages(0, healthy)[0]), healthy
            else:
                times, length = self._follow(steps, healthy, max(_SLICES // count, 2))
            self.windows.append(times)
            self.length += length + steps * between
        self.whole, _ = self.stages(0, self.length)
        """The time of each set and role over the whole run."""

    def _follow(self, steps: float, healthy: float, slices: int) -> tuple[Floats, float]:
        """Each set's step time in the next window, and the window's length.

        It goes slice by slice, since faults that strike one set in turn add up, and those that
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
        health, begin = self._table.health, self.start + begin
        end = max(self.start + end, float(np.nextafter(begin, np.inf)))
        mean, down = (x[self._table.label[self._faulty]] for x in health.links.shares(begin, end))
        self.factors[self._faulty] = np.maximum(mean + down * self._floor, STOPPED)
        speeds = self._speeds * health.chips.shares(begin, end)[0][self.labels]
        return self.estimate.stages(np.ones(len(speeds)) if links_only else speeds, self.factors)


def _by_slowness(forecast: _Forecast, bands: int) -> tuple[Ints, Bools]:
    """The slowest sets have a band each; the others share the rest, paced by their slowest."""
    whole = np.sum(forecast.windows, axis=0)
    sets, lead = len(whole), np.zeros(len(whole))
    for times in forecast.windows:  # each step waits for whichever set is slowest then
        lead[times.argmax()] += times.max() - np.median(times)
    place = np.argsort(np.lexsort((-whole, -lead)))
    alone = min(max(3 * bands // 4, int(np.count_nonzero(lead))), bands - 1)
    shared = np.arange(sets - alone) * (bands - alone) // (sets - alone)
    by_place = np.concatenate([np.arange(alone), alone + shared])
    return by_place[place, None], (np.diff(by_place, prepend=-1) > 0)[place, None]


def _by_links(forecast: _Forecast, bands: int) -> tuple[Ints, Bools]:
    """Bands for sets that wait for each other in every layer, so each role is banded by itself.

    Those with healthy links share a band, which its slowest chip paces exactly. Of the others the
    slowest have a band each. In the last, faults that come and go count wherever they are.
    """
    estimate = forecast.estimate
    placed, table = estimate.placed, estimate.table
    links, _ = forecast.stages(0, forecast.length, links_only=True)
    troubled = links > links.min(axis=0) * (1 + 1e-9)
    place = np.argsort(np.argsort(-forecast.whole * troubled, axis=0, kind="stable"), axis=0)
    passing = np.zeros(links.size, np.bool_)
    passing[estimate.cell[~table.health.chips.steady(forecast.start)[forecast.labels]]] = True
    unsteady = ~table.health.links.steady(forecast.start)[table.label]
    for routed in placed.inside_replica_sets if unsteady.any() else ():
        for shape in routed.shapes:
            rows = shape.rows[unsteady[table.places[routed]][shape.links].any(axis=1)]
            passing[estimate.cell[routed.groups.ranks[rows, 0]]] = True
    pacing = ~troubled | (place < max(bands - 1, 1)) | passing.reshape(links.shape)
    return np.where(troubled, np.minimum(place + 1, bands - 1), 0), pacing


def _slowest_rows(forecast: _Forecast) -> tuple[Ints, Ints]:
    """The steadily slow links that traffic between sets may ignore, and the ranks that lag.

    Rows that move as one would be as slow as the worst of them in each phase, so only the slowest
    row's links count. Its ranks lag if it has a slow one.
    """
    estimate = forecast.estimate
    placed, table = estimate.placed, estimate.table
    forecast.stages(0, forecast.length)
    slow = (table.label > 0) & table.health.links.steady(forecast.start)[table.label]
    ignored, lagging = slow.copy(), [NO_INTS]
    for routed in (x for x in placed.routed if x not in placed.inside_replica_sets):
        row = estimate.rows(routed, forecast.factors).argmax()
        shape = next(x for x in routed.shapes if row in x.rows)
        links = table.places[routed][shape.links[shape.rows == row]]
        ignored[links] = False
        if slow[links].any():
            lagging.append(routed.groups.ranks[row])
    return np.flatnonzero(ignored), np.unique(np.concatenate(lagging))


def _has_way_round(placed: PlacedJob, table: LinkTable, router: GroupRouter) -> Bools:
    """The links that may go down, but that the traffic inside sets can do without."""
    passable, bypassable = table.bypassable.copy(), np.flatnonzero(table.bypassable)
    struck = np.zeros_like(passable)
    struck[bypassable] = np.isin(table.ids[bypassable], table.health.struck_links)
    for routed in placed.inside_replica_sets if struck.any() else ():
        places = table.places[routed]
        for shape in routed.shapes:
            for row in np.flatnonzero(struck[places][shape.links].any(axis=1)):
                links = places[shape.links[row]]
                near = bypassable[
                    np.isin(table.detour_area[bypassable], table.detour_area[links[struck[links]]])
                ]
                group, down = (
                    routed.endpoints[shape.rows[row]],
                    frozenset(table.ids[near].tolist()),
                )
                flows = router.planner.flows(shape.route.calls[0].choice, group, down)
                if any(flow.blocked for flow in flows):
                    passable[near] = False
    return passable
