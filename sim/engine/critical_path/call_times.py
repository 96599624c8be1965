"""How long each call of a job takes on its real routes, when some links are slow."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import chain

import numpy as np

from sim.collectives.costs import phase_time
from sim.engine.cache import CACHE, digest
from sim.engine.routing.link_table import LinkTable
from sim.engine.routing.placed_job import PlacedJob, RoutedGroups
from sim.fabric.arrays import NO_INTS, Bools, Floats, Ints
from sim.workloads.program import Collective

STOPPED = 1e-9
"""Stands for a health of 0, so that what is down is very slow, and can still be ranked."""
DETOUR = 0.5
"""The share of its speed that traffic is assumed to keep on its way round a dead link."""

_BySize = Callable[[float], Floats]
"""Takes a call's size in bytes, and gives seconds."""


class CallTimer:
    """Times a job's calls. All groups of a `ProcessGroups` call at once, with no other traffic.

    `factors` is the share of its capacity that each link of the table has left. It is read only
    for the links that `may_be_slow`.
    """

    def __init__(self, placed: PlacedJob, table: LinkTable, may_be_slow: Bools) -> None:
        def build() -> list[list[_PatternTimer]]:
            return [
                [_PatternTimer(x, i, table, may_be_slow) for i in range(x.patterns)]
                for x in placed.routed
            ]

        key = "call times", table.key, placed.key, digest(np.flatnonzero(may_be_slow))
        timers = CACHE.get(key, build, lambda found: sum(x.nbytes for x in chain(*found)))
        self._placed, self._patterns = placed, dict(zip(placed.routed, timers, strict=True))

    def by_group(
        self, routed: RoutedGroups, factors: Floats | None = None
    ) -> Iterator[tuple[Collective, Floats]]:
        """Each call, with its seconds in each kept group. Without `factors` all is healthy."""
        timers = [x.by_group(factors) for x in self._patterns[routed]]
        return ((call, timers[x](call.size_bytes)) for call, x in routed.pattern.items())

    def healthy(self) -> dict[Collective, float]:
        """Each call's seconds in its slowest process group."""
        return {call: float(s.max()) for x in self._patterns for call, s in self.by_group(x)}

    def by_replica_set(self, factors: Floats | None = None) -> dict[Collective, Floats]:
        """Each call's seconds in the slowest group of each set. Calls between sets count as 0."""
        replica_set, sets = self._placed.kept.replica_set, self._placed.kept.sets
        times = {call: np.zeros(sets) for routed in self._patterns for call in routed.calls}
        for routed in self._placed.inside_replica_sets:
            owner = replica_set[routed.kept.members[:, 0]]
            for call, seconds in self.by_group(routed, factors):
                np.maximum.at(times[call], owner, seconds)
        return times

    def by_slow_link(self, factors: Floats) -> Iterator[tuple[Collective, Ints, Floats]]:
        """Each call, the slow links that it crosses, and its seconds if only that one is slow."""
        for routed, patterns in self._patterns.items():
            timers = [x.by_slow_link(factors) for x in patterns]
            for call, pattern in routed.pattern.items():
                links, seconds = timers[pattern]
                if links.size:
                    yield call, links, seconds(call.size_bytes)


class _PatternTimer:
    """The calls on one `ProcessGroups` that differ only in size. Arrays have a row for each phase.

    A crossing is a process group and a link on its route that may be slow.
    """

    def __init__(
        self, routed: RoutedGroups, pattern: int, table: LinkTable, may_be_slow: Bools
    ) -> None:
        places = table.places[routed]
        capacity = np.where(table.non_blocking[places], np.inf, table.capacity[places])
        plans = [shape.route.calls[pattern].phases for shape in routed.shapes]
        size = max(map(len, plans)), len(routed.kept.members)
        self._latency, self._overlapped = np.zeros(size), np.zeros(size, np.bool_)
        self._per_byte = np.zeros(size)
        """Of each group: the seconds for each byte of a call on its busiest link, when healthy."""
        need = np.zeros((size[0], len(places)))
        crossed = []
        for shape, phases in zip(routed.shapes, plans, strict=True):
            for index, phase in enumerate(phases):
                links = shape.links[:, phase.columns]
                np.add.at(need[index], links.ravel(), np.tile(phase.busy, len(links)))
                self._latency[index, shape.rows] = phase.flow.latency_s
                self._overlapped[index, shape.rows] = phase.flow.overlapped
                crossed.append((index, shape.rows, links))
        need /= capacity
        watched = may_be_slow[places]
        keys, phase_of = [NO_INTS], [NO_INTS]
        for index, rows, links in crossed:
            self._per_byte[index, rows] = need[index][links].max(axis=1, initial=0.0)
            row, column = np.divmod(np.flatnonzero(watched[links]), links.shape[1] or 1)
            keys.append(links[row, column].astype(np.int64) * size[1] + rows[row])
            phase_of.append(np.full(len(row), index))
        crossings, which = np.unique(np.concatenate(keys), return_inverse=True)
        link, self._rows = np.divmod(crossings, size[1])
        self._links = places[link]
        """Of each crossing, in order: its link's place in the table. `_rows` has its group."""
        self._need = np.zeros((size[0], len(crossings)))
        """Of each crossing: the seconds for each byte of a call on its link, when healthy."""
        phase_index = np.concatenate(phase_of)
        self._need[phase_index, which] = need[phase_index, link[which]]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in vars(self).values())

    def by_group(self, factors: Floats | None) -> _BySize:
        """A call's seconds in each process group."""
        per_byte = self._per_byte.copy()
        if factors is not None:
            for phase, slowed in zip(per_byte, self._need / factors[self._links], strict=True):
                np.maximum.at(phase, self._rows, slowed)
        return cache(partial(_seconds, self._latency, self._overlapped, per_byte))

    def by_slow_link(self, factors: Floats) -> tuple[Ints, _BySize]:
        """The slow links that are crossed, and a call's seconds in the slowest group on each."""
        slow = np.flatnonzero(factors[self._links] < 1)
        links, rows = self._links[slow], self._rows[slow]
        per_byte = np.maximum(self._per_byte[:, rows], self._need[:, slow] / factors[links])
        terms = self._latency[:, rows], self._overlapped[:, rows], per_byte
        starts = np.flatnonzero(np.diff(links, prepend=-1))
        return links[starts], cache(lambda x: np.maximum.reduceat(_seconds(*terms, x), starts))


def _seconds(latency: Floats, overlapped: Bools, per_byte: Floats, size_bytes: float) -> Floats:
    phases = phase_time(latency, size_bytes * per_byte, overlapped, np.maximum)
    return np.asarray(phases.sum(axis=0))
