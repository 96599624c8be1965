"""What a job holds in one area beside its chips at work, and what it lacks there."""

from collections.abc import Callable
from itertools import chain

import numpy as np

from sim.campaign.pool import NOBODY, ChipPool
from sim.campaign.spares import SpareChips
from sim.campaign.submissions import Submission
from sim.fabric.arrays import NO_INTS, Ints
from sim.fabric.fleet import Area
from sim.fabric.fleet_chips import FleetChips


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

    def bundles_among(self, chips: FleetChips) -> int:
        """How many whole bundles those of these chips make that are in its area."""
        return chips.within(self.area).usable(self.spares.bundle) // self.spares.bundle

    def swap_in(
        self, area: Area, bundles: int, room: int, multiple: int, near: Callable[["Zone"], Ints]
    ) -> int:
        """Get up to so many free bundles of an area, for as many dead chips and leftovers.

        It may take `room` more chips than it gives up, to reach a `multiple` of bundles in all.
        Returns the room that is left. `near` gives chips that it would rather be close to.
        """
        pool, bundle, owner = self._pool, self.spares.bundle, self._submission.index
        if bundles <= 0 or (useless := self.useless) + room < bundle:
            return room
        if not (free := pool.free.within(area)).count:
            return room
        # Some leftovers count as free while it chooses, since free chips complete their bundles.
        if len(lent := self.spares.completed_by(free)):
            pool.release(lent)
            free = pool.free.within(area)
        bundles = min(bundles, (useless + room) // bundle, free.usable(bundle) // bundle)
        if bundles > useless // bundle:
            bundles = max(bundles - (self.bundles + bundles) % multiple, useless // bundle)
        chosen = free.packed(bundles * bundle, bundle, near(self)) if bundles else NO_INTS
        if len(lent):
            pool.claim(lent, owner)
        if not bundles:
            return room
        new = chosen[pool.owner[chosen] == NOBODY]
        pool.claim(new, owner)
        self.spares.add(new)
        self._submission.charge(len(new))
        if len(new) > room:
            self._give_up(len(new) - room)
        return max(room - len(new), 0)

    def _give_up(self, count: int) -> None:
        """The lowest, so that those that it keeps lie together and make bundles after a repair."""
        useless = chain(self.spares.first_leftovers(count), self.dead)
        chips = np.sort(np.fromiter(useless, np.int64))[:count]
        self.spares.remove(self._pool.in_service(chips))
        self.dead.difference_update(chips.tolist())
        self._pool.release(chips)
        self._submission.charge(-len(chips))
