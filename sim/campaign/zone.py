"""What a job holds in one area beside its chips at work, and what it lacks there."""

import numpy as np

from sim.campaign.pool import NOBODY, ChipPool
from sim.campaign.spares import SpareChips
from sim.campaign.submissions import Submission
from sim.fabric.arrays import NO_INTS, Ints
from sim.fabric.fleet import Area


class Zone:
    """Its replica sets are made whole only with chips of its area. Only islands need several."""

    def __init__(
        self, pool: ChipPool, submission: Submission, area: Area, sets: list[int], bundle: int
    ) -> None:
        self._pool, self._submission, self.area, self.sets = pool, submission, area, sets
        self.gaps: dict[int, list[int]] = {}
        """The empty slots of each replica set that has not been dropped."""
        self.dropped: dict[int, None] = {}
        self.dead: set[int] = set()
        self.spares = SpareChips(bundle, pool.fleet.fabrics[area.hardware].domain.chips, pool.fleet)
        self.at_work = 0
        """How many of its chips are in slots."""

    @property
    def running_sets(self) -> int:
        return len(self.sets) - len(self.dropped)

    @property
    def bundles(self) -> int:
        """Those at work, and those among its spares."""
        return self.at_work // self.spares.bundle + self.spares.bundles

    @property
    def useless(self) -> int:
        """Its dead chips, and the spares that make no whole bundle."""
        return len(self.dead) + self.spares.count - self.spares.bundles * self.spares.bundle

    def swap_in(self, area: Area, bundles: int, room: int, multiple: int, near: Ints) -> int:
        """Get up to so many free bundles of an area, for as many dead chips and leftovers.

        It may take `room` more chips than it gives up, to reach a `multiple` of bundles in all.
        Returns the room that is left.
        """
        pool, bundle, owner = self._pool, self.spares.bundle, self._submission.index
        if bundles <= 0 or (useless := self.useless) + room < bundle:
            return room
        # Leftovers count as free while it chooses, since free chips may complete their bundles.
        leftovers = self.spares.leftovers() if bundle > 1 else NO_INTS
        pool.release(leftovers)
        free = pool.free.within(area)
        bundles = min(bundles, (useless + room) // bundle, free.usable(bundle) // bundle)
        if bundles > useless // bundle:
            bundles = max(bundles - (self.bundles + bundles) % multiple, useless // bundle)
        chosen = free.packed(bundles * bundle, bundle, near)
        pool.claim(leftovers, owner)
        if not bundles:
            return room
        new = chosen[pool.owner[chosen] == NOBODY]
        pool.claim(new, owner)
        self.spares.add(new)
        # Sorted, so that the chips that it keeps lie together and make bundles after a repair.
        dead = np.fromiter(self.dead, np.int64)
        given_up = np.sort(np.append(np.setdiff1d(leftovers, chosen), dead))[: len(new)]
        self.spares.remove(pool.in_service(given_up))
        self.dead.difference_update(given_up.tolist())
        pool.release(given_up)
        self._submission.charge(gained := len(new) - len(given_up))
        return room - gained
