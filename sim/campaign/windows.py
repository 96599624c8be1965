"""The calendar of maintenance: which chips will be out of service, and when."""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from sim.campaign.parts import taken_out, touched
from sim.fabric.arrays import NO_INTS, Floats, Ints
from sim.fabric.fleet import Fleet
from sim.spec.campaign import Campaign
from sim.spec.errors import ScenarioError
from sim.spec.faults import Maintenance

_ONCE_S = 1e100
"""The period of what does not recur. Unlike infinity, it can be multiplied by 0."""


class MaintenanceWindows:
    """A window is one time for which the component of one entry of `maintenance` is out."""

    def __init__(self, campaign: Campaign, fleet: Fleet) -> None:
        chips_of: dict[str, Ints] = {}  # many entries may name one large part
        for index, entry in enumerate(campaign.maintenance):
            if entry.label not in chips_of:
                try:
                    fleet.chips_of(entry), fleet.links_of(entry)
                except ScenarioError as error:
                    raise error.under("campaign", "maintenance", index) from None
                chips_of[entry.label] = taken_out(fleet, touched(fleet, entry), campaign.takes_out)
        self.entries = entries = [x for x in campaign.maintenance if not x.site_link]
        """Those that take chips out."""
        self.chips = [chips_of[x.label] for x in entries]
        """For each of `entries`, in order."""
        self._firsts = np.array([x.start for x in entries])
        self._durations = np.array([x.duration for x in entries])
        self._periods = np.array([x.every or _ONCE_S for x in entries])
        self._until = campaign.duration or _ONCE_S
        self._union = lru_cache(32)(self._new_union)

    def starts_of(self, entry: Maintenance) -> Iterator[float]:
        windows = 0
        while (start := entry.start + windows * (entry.every or _ONCE_S)) < self._until:
            yield start
            windows += 1

    def during(self, begin: float, end: float) -> Ints:
        """The chips that are out at `begin`, or at any time before `end`."""
        starts = self._next_starts(begin, self._durations)
        return self._union(((starts <= begin) | (starts < end * (1 - 1e-12))).tobytes())

    def coming(self, after: float, before: float) -> Iterator[tuple[float, Ints]]:
        """The start and the chips of each entry's next window between these times, in order."""
        starts = self._next_starts(after, 0.0)
        for index in sorted(np.flatnonzero(starts < before).tolist(), key=starts.item):
            yield starts.item(index), self.chips[index]

    def ends(self, after: float, before: float) -> Iterator[float]:
        """The times between these at which windows end.

        It looks no further than two of the longest periods beyond the last first window.
        """
        longest = max((x.every or 0.0 for x in self.entries), default=0.0)
        last = max(after, float((self._firsts + self._durations).max())) + 2 * longest
        while (after := self._next_end(after)) < before and after <= last:
            yield after

    def _new_union(self, which: bytes) -> Ints:
        some = [chips for chips, chosen in zip(self.chips, which, strict=True) if chosen]
        return np.unique(np.concatenate([NO_INTS, *some]))

    def _next_end(self, after: float) -> float:
        return float((self._next_starts(after, self._durations) + self._durations).min())

    def _next_starts(self, time: float, lasting: Floats | float) -> Floats:
        """For each entry, the first start for which start + `lasting` is after `time`."""
        passed = np.maximum((time - self._firsts - lasting) // self._periods, 0.0)
        for _ in range(2):  # the division may be out by one either way
            passed += self._firsts + passed * self._periods + lasting <= time
        starts = self._firsts + passed * self._periods
        return np.where(starts < self._until, starts, math.inf)
