"""The site at which each slot of a job belongs, so that its replacements come from there first."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import groupby

import numpy as np

from sim.fabric.arrays import Ints

NOWHERE = -1
"""The home of a slot that may be filled at any site."""


class HomeSites:
    """A replica set that starts at one site belongs wherever most of it is. In one that starts at
    several, each slot belongs where it started."""

    def __init__(self, slots: Ints, sites: Ints) -> None:
        """`slots` has a row for each replica set, and `sites` an entry for each slot."""
        self._slots, self._sites, self._home = slots, sites.copy(), sites.copy()
        self._set_of = np.empty(len(sites), np.int64)
        self._set_of[slots] = np.arange(len(slots))[:, None]
        self._whole = np.ptp(sites[slots], axis=1) == 0
        self._all_whole = bool(self._whole.all())
        self.of_set: list[int] = np.where(self._whole, sites[slots[:, 0]], NOWHERE).tolist()
        self._away: set[int] = set()
        self.borrowed = 0
        """How many times a slot has been filled at another site than its own."""

    def wanted(self, slots: Iterable[int]) -> Counter[int]:
        """How many of these slots belong at each site."""
        found = Counter(map(self._home.item, slots))
        del found[NOWHERE]
        return found

    def place(self, sets: Iterable[int], ready: Counter[int]) -> list[int]:
        """Those of these replica sets that can be made anew, unsplit, of the bundles `ready`.

        From now on they belong where those are.
        """
        placed, size = [], self._slots.shape[1]
        for one in sets:
            if ready.total() < size:
                break
            site, slots = max(ready, key=ready.__getitem__), self._slots[one]
            if self._whole[one] and ready[site] >= size:
                self._home[slots] = self.of_set[one] = site
            elif self._whole[one] and self._all_whole:
                break
            elif self._whole[one] or self.wanted(slots.tolist()) - ready:
                continue
            ready.subtract(self.wanted(slots.tolist()))
            placed.append(one)
        return placed

    def could_return(self, ready: Counter[int]) -> list[int]:
        """The slots that were filled at another site, and whose own has a bundle `ready`."""
        return sorted(slot for slot in self._away if ready[self._home.item(slot)])

    def forget(self, sets: Iterable[int]) -> None:
        """These replica sets have no chips left."""
        for one in sets:
            self._away.difference_update(self._slots[one].tolist())
            if self._whole[one]:
                self._sites[self._slots[one]] = self._home[self._slots[one]] = NOWHERE
                self.of_set[one] = NOWHERE

    def assign(self, slots: Iterable[int], ready: Counter[int]) -> dict[int, list[int]]:
        """The slots that each site fills, with the bundles that it has `ready`."""
        given, rest = defaultdict(list), []
        for slot in slots:
            self._away.discard(slot)
            if ready[site := self._home.item(slot)]:
                ready[site] -= 1
                self._sites[slot] = site
                given[site].append(slot)
            else:
                rest.append(slot)
        site = NOWHERE
        for one, some in groupby(sorted(rest, key=self._set_of.item), self._set_of.item):
            own = list(some)
            for index, slot in enumerate(own):
                if ready[site] < (1 if index else len(own)):
                    site = max(ready, key=ready.__getitem__)
                ready[site] -= 1
                self._sites[slot] = site
                given[site].append(slot)
            self._settle(one)
            self.borrowed += len(self._away.intersection(own))
        return given

    def _settle(self, one: int) -> None:
        slots = self._slots[one]
        now = self._sites[slots]
        if self._whole[one]:
            self._home[slots] = self.of_set[one] = int(np.bincount(now[now != NOWHERE]).argmax())
        self._away.difference_update(slots.tolist())
        self._away.update(slots[(now != self._home[slots]) & (now != NOWHERE)].tolist())
