"""Banding: a job's replica sets, ranked by slowness, move in a few bands. It is approximate."""

import numpy as np

from sim.engine.critical_path.call_times import DETOUR, STOPPED, CallTimer
from sim.engine.critical_path.walk import CriticalPath
from sim.engine.folding.link_classes import CohortMap
from sim.engine.routing.link_table import LinkTable
from sim.engine.routing.placed_job import PlacedJob
from sim.engine.routing.router import GroupRouter
from sim.fabric.arrays import NO_INTS, Bools, Floats, Ints, distinct, rounded

_MAX_WINDOWS = 16
"""If faults come and go, the sets are timed in each step, or in this many runs of steps."""
_SLICES = 12
"""A healthy run is cut into at least this many slices, in each of which health is averaged."""


def band(placed: PlacedJob, table: LinkTable, router: GroupRouter, bands: int) -> CohortMap:
    """Gather a job's ranks into cohorts: one for each role in each band."""
    workload = placed.workload
    sets, roles = placed.kept.sets, len(workload.programs)
    band_of, pacing = np.arange(sets)[:, None], np.ones((sets, roles), np.bool_)
    ignored, lagging = NO_INTS, NO_INTS
    if sets > bands or (sets > 1 and table.label.any()):
        times = _ReplicaSetTimes(placed, table, router)
        ignored, lagging = _slowest_groups(times)
        if sets > bands:
            band_of, pacing = (_by_links if workload.coupled else _by_slowness)(times, bands)
    cell = placed.kept.replica_set, placed.kept.role
    cohort = 2 * (band_of * roles + np.arange(roles))[cell]
    if workload.coupled and bands > 1:  # the slowest group delays every layer, so keep it apart
        cohort[lagging] += 1
    return CohortMap(distinct(cohort)[1], np.broadcast_to(pacing, (sets, roles))[cell], ignored)


class _ReplicaSetTimes:
    """The critical path of each replica set by itself, with its own chips and links.

    Times count from the job's start. Between two times, a chip or a link has its mean health.
    """

    def __init__(self, placed: PlacedJob, table: LinkTable, router: GroupRouter) -> None:
        self.placed, self.table = placed, table
        self.timer, self._path = (
            CallTimer(placed, table, table.label > 0),
            CriticalPath(placed.workload),
        )
        workload, health = placed.workload, table.health
        self._shape = len(workload.programs), placed.kept.sets
        self.cell: Ints = placed.kept.role * self._shape[1] + placed.kept.replica_set
        """Each kept rank's index into a flattened array of roles by sets."""
        chips = placed.kept.chips
        self._speeds, self.chip_labels = health.speeds(chips), health.chips.of(chips)
        self._faulty = np.flatnonzero(table.label)
        self._when_down = DETOUR * _has_way_round(placed, table, router)[self._faulty]
        self.windows: list[Floats] = []
        """Each set's step time in each window of the run. There is one if health never changes."""
        self.length = 0.0
        """Roughly how long the run takes."""
        if all(x.steady(placed.job.start).all() for x in (health.chips, health.links)):
            self.windows.append(self._step_s(0.0, 1.0))
            self.length = workload.steps * float(self.windows[0].max())
            return
        count = min(workload.steps, _MAX_WINDOWS)
        steps = workload.steps / count
        own = self._path.walk(self.timer.by_replica_set(), self._slowest(self._speeds)).max()
        whole = self._path.step_s(self.timer.healthy(), self._slowest(self._speeds))
        for _ in range(count):
            times, length = self._window(steps, max(steps * own, STOPPED), max(_SLICES // count, 2))
            self.windows.append(times)
            self.length += length + steps * (whole - own)

    def _window(self, steps: float, healthy_s: float, slices: int) -> tuple[Floats, float]:
        """Each set's step time in the next window, and the window's length.

        It goes slice by slice, since faults that strike one set in turn add up, and those that
        come after its work is done cost it nothing.
        """
        left, taken = np.full(self._shape[1], steps), np.zeros(self._shape[1])
        elapsed = 0.0
        for _ in range(2 * slices + 8):
            length = healthy_s / slices if elapsed < 2 * healthy_s else elapsed
            begin, elapsed = self.length + elapsed, elapsed + length
            step = self._step_s(begin, begin + length)
            taken += np.minimum(left * step, length)
            left = np.maximum(left - length / np.maximum(step, STOPPED), 0.0)
            if not left.any():
                break
        return (taken + left * step) / steps, float(taken.max())

    def _step_s(self, begin: float, end: float) -> Floats:
        calls = self.timer.by_replica_set(self.link_factors(begin, end))
        return self._path.walk(calls, self.speeds(begin, end))

    def speeds(self, begin: float, end: float) -> Floats:
        """The speed of the slowest chip of each role (a row) in each set (a column)."""
        mean, _ = self.table.health.chips.shares(*self._on_clock(begin, end))
        return self._slowest(self._speeds * mean[self.chip_labels])

    def link_factors(self, begin: float, end: float) -> Floats:
        """The share of its capacity that each link of the table has."""
        labels, factors = self.table.label[self._faulty], np.ones(len(self.table.ids))
        mean, down = self.table.health.links.shares(*self._on_clock(begin, end))
        factors[self._faulty] = np.maximum(mean[labels] + down[labels] * self._when_down, STOPPED)
        return factors

    def _slowest(self, rank_speeds: Floats) -> Floats:
        slowest = np.full(self._shape, np.inf)
        np.minimum.at(slowest.ravel(), self.cell, rank_speeds)
        return slowest.clip(min=STOPPED)

    def _on_clock(self, begin: float, end: float) -> tuple[float, float]:
        start = self.placed.job.start
        return start + begin, max(start + end, float(np.nextafter(start + begin, np.inf)))


def _by_slowness(times: _ReplicaSetTimes, bands: int) -> tuple[Ints, Bools]:
    """Each set's band, and whether it sets that band's pace.

    The slowest sets have a band each. The others share the rest, each paced by its slowest set.
    """
    whole = np.sum(times.windows, axis=0)
    sets, lead = len(whole), np.zeros(len(whole))
    for step_s in times.windows:  # each step waits for whichever set is slowest then
        lead[step_s.argmax()] += step_s.max() - np.median(step_s)
    place = np.argsort(np.lexsort((-whole, -lead)))
    alone = min(max(3 * bands // 4, int(np.count_nonzero(lead))), bands - 1)
    shared = np.arange(sets - alone) * (bands - alone) // (sets - alone)
    by_place = np.concatenate([np.arange(alone), alone + shared])
    return by_place[place, None], (np.diff(by_place, prepend=-1) > 0)[place, None]


def _by_links(times: _ReplicaSetTimes, bands: int) -> tuple[Ints, Bools]:
    """The same for each set and role, where sets wait for each other in every layer.

    Each role is then banded by itself. Sets with healthy links share a band, whose pace is exactly
    that of its slowest chip. Of the others, the busiest have a band each and the rest share the
    last, whose pace is also set by every fault that comes and goes in it.
    """
    placed, table, start = times.placed, times.table, times.placed.job.start
    call_s = times.timer.by_replica_set(times.link_factors(0, times.length))
    speeds, totals = times.speeds(0, times.length), [x.step for x in placed.workload.programs]
    in_calls = np.zeros_like(speeds)
    for role, total in enumerate(totals):
        in_calls[role] = sum(count * call_s[call] for call, count in total.calls.items())
    busy = in_calls + np.array([[total.compute_s] for total in totals]) / speeds
    slowed = in_calls > in_calls.min(axis=1, keepdims=True) + 1e-9 * busy.min(axis=1, keepdims=True)
    place = np.argsort(np.argsort(-busy * slowed, kind="stable"))
    passing = np.zeros(busy.size, np.bool_)
    passing[times.cell[~table.health.chips.steady(start)[times.chip_labels]]] = True
    unsteady = ~table.health.links.steady(start)[table.label]
    for routed in placed.inside_replica_sets if unsteady.any() else ():
        for shape in routed.shapes:
            rows = shape.rows[unsteady[table.places[routed]][shape.links].any(axis=1)]
            passing[times.cell[routed.kept.members[rows, 0]]] = True
    pacing = ~slowed | (place < max(bands - 1, 1)) | passing.reshape(busy.shape)
    return np.where(slowed, np.minimum(place + 1, bands - 1), 0).T, pacing.T


def _slowest_groups(times: _ReplicaSetTimes) -> tuple[Ints, Ints]:
    """The steadily slow links that calls between sets ignore, and the kept ranks that lag.

    Process groups in lockstep would be as slow as the worst of them in each phase, so only the
    slowest group's slow links count. If it has any, its ranks lag.
    """
    placed, table = times.placed, times.table
    slow = (table.label > 0) & table.health.links.steady(placed.job.start)[table.label]
    if not slow.any():
        return NO_INTS, NO_INTS
    factors, ignored, lagging = times.link_factors(0, times.length), slow.copy(), [NO_INTS]
    for routed in (x for x in placed.routed if x not in placed.inside_replica_sets):
        calls = times.timer.by_group(routed, factors)
        row = rounded(np.sum([routed.calls[call] * s for call, s in calls], axis=0)).argmax()
        shape = next(x for x in routed.shapes if row in x.rows)
        links = table.places[routed][shape.links[shape.rows == row]]
        ignored[links] = False
        if slow[links].any():
            lagging.append(routed.kept.members[row])
    return np.flatnonzero(ignored), np.unique(np.concatenate(lagging))


def _has_way_round(placed: PlacedJob, table: LinkTable, router: GroupRouter) -> Bools:
    """The links that may go down, but that the traffic inside replica sets can do without."""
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
                    routed.kept.endpoints[shape.rows[row]],
                    frozenset(table.ids[near].tolist()),
                )
                flows = router.planner.flows(shape.route.calls[0].choice, group, down)
                if any(flow.blocked for flow in flows):
                    passable[near] = False
    return passable
