"""Who has each chip, and which are out of service."""

import numpy as np

from sim.fabric.arrays import Ints
from sim.fabric.placement import FreeChips
from sim.fabric.topology import Fabric

NOBODY = -1


class Pool:
    """All of the cluster's chips. A dead chip keeps its owner, who gets it back when repaired."""

    def __init__(self, fabric: Fabric) -> None:
        self.fabric = fabric
        everything = np.ones(fabric.chips, np.bool_)
        self.free = FreeChips(fabric, everything)
        """Those that work and have no owner."""
        self.lasting = FreeChips(fabric, everything)
        """Those that have not gone for ever."""
        self.owner = np.full(fabric.chips, NOBODY, np.int32)
        self.place = np.full(fabric.chips, NOBODY, np.int32)
        """Where each stands in its owner's rank order, if it is in use."""
        self.outages = np.zeros(fabric.chips, np.int32)
        """How many faults keep each out of service."""
        self.down = 0
        self.slowdowns = np.zeros(fabric.chips, np.int32)
        """How many faults slow each, or its links."""

    def claim(self, chips: Ints, owner: int) -> None:
        self.free.remove(chips)
        self.owner[chips] = owner

    def release(self, chips: Ints) -> None:
        self.owner[chips] = self.place[chips] = NOBODY
        self.free.add(self.working(chips))

    def domains(self, chips: Ints) -> int:
        """How many scale-up domains these chips are in."""
        if len(chips) == 1 or self.fabric.domain.chips == 1:
            return len(chips)
        domains = self.fabric.domain_of(chips)
        return len(set(domains[1:][domains[1:] != domains[:-1]].tolist()) | {int(domains[0])})

    def working(self, chips: Ints) -> Ints:
        """Those of the chips that are in service."""
        return chips[self.outages[chips] == 0] if self.down else chips

    def take_out(self, chips: Ints, *, for_ever: bool) -> Ints:
        """Begin an outage. Returns the chips that were in service until now."""
        lost = self.working(chips)
        self.outages[chips] += 1
        self.down += len(lost)
        self.free.remove(lost[self.owner[lost] == NOBODY])
        if for_ever:
            self.lasting.remove(chips[self.lasting.mask[chips]])
        return lost

    def put_back(self, chips: Ints) -> Ints:
        """End an outage. Returns the chips that no other one keeps out."""
        self.outages[chips] -= 1
        mended = self.working(chips)
        self.down -= len(mended)
        self.free.add(mended[self.owner[mended] == NOBODY])
        return mended
