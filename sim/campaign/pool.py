"""The state of every chip: which job holds it, whether it is in service, and what slows it."""

import math
from dataclasses import dataclass

import numpy as np

from sim.fabric.arrays import Ints
from sim.fabric.placement import FreeChips
from sim.fabric.topology import Fabric
from sim.spec.faults import Component

NOBODY = -1
"""The owner of a chip that no job holds, and the position of a chip that is not at work."""


@dataclass(eq=False, slots=True)
class Slowdown:
    """A fault in force that leaves its chips in service. At a factor of 0 it can stall a job."""

    part: Component
    factor: float
    end: float
    cause: str
    chips: Ints
    """The chips that depend on the part."""


class ChipPool:
    """All of the cluster's chips. A dead chip keeps its owner, who gets it back when repaired."""

    def __init__(self, fabric: Fabric) -> None:
        self.fabric = fabric
        everything = np.ones(fabric.chips, np.bool_)
        self.free = FreeChips(fabric, everything)
        """The chips that are in service and have no owner."""
        self.surviving = FreeChips(fabric, everything)
        """The chips that are not down for ever, whoever holds them."""
        self.owner = np.full(fabric.chips, NOBODY, np.int32)
        """The index of the job that holds each chip."""
        self.position = np.full(fabric.chips, NOBODY, np.int32)
        """Where each chip at work stands in its owner's rank order."""
        self.last_job = np.full(fabric.chips, NOBODY, np.int32)
        """The last job that each chip worked for."""
        self.outages = np.zeros(fabric.chips, np.int32)
        """How many faults keep each chip out of service."""
        self.down = 0
        """How many chips are out of service."""
        self.repairs_due = 0
        self.last_repair_s = 0.0
        """By when all chips that are now in repair will be back."""
        self.slowdowns: dict[Slowdown, None] = {}
        """The slowdowns in force, oldest first."""
        self._slowdown_counts = np.zeros(fabric.chips, np.int32)

    def claim(self, chips: Ints, owner: int) -> None:
        self.free.remove(chips)
        self.owner[chips] = owner

    def release(self, chips: Ints) -> None:
        self.owner[chips] = self.position[chips] = NOBODY
        self.free.add(self.in_service(chips))

    def in_service(self, chips: Ints) -> Ints:
        """Those of the chips that no fault keeps out of service."""
        return chips[self.outages[chips] == 0] if self.down else chips

    def all_down(self, chips: Ints) -> bool:
        return int(np.count_nonzero(self.outages[chips])) == len(chips)

    def jobs_at_work(self, chips: Ints) -> list[int]:
        """The indices of the jobs that run ranks on any of these chips, in order."""
        return sorted(set(self.owner[chips[self.position[chips] != NOBODY]].tolist()))

    def count_domains(self, chips: Ints) -> int:
        """How many scale-up domains these chips are in."""
        if len(chips) == 1 or self.fabric.domain.chips == 1:
            return len(chips)
        domains = self.fabric.domain_of(chips)
        return len(set(domains[1:][domains[1:] != domains[:-1]].tolist()) | {int(domains[0])})

    def take_out(self, chips: Ints, until: float) -> Ints:
        """Begin an outage. Returns the chips that were in service until now."""
        outages = self.outages[chips]
        self.outages[chips] = outages + 1
        lost = chips[outages == 0] if np.count_nonzero(outages) else chips
        self.down += len(lost)
        if NOBODY in self.owner[lost].tolist():
            self.free.remove(lost[self.owner[lost] == NOBODY])
        if until == math.inf:
            self.surviving.remove(chips[self.surviving.mask[chips]])
        else:
            self.repairs_due += 1
            self.last_repair_s = max(self.last_repair_s, until)
        return lost

    def put_back(self, chips: Ints) -> Ints:
        """End an outage. Returns the chips that no other outage keeps out of service."""
        self.repairs_due -= 1
        self.outages[chips] = outages = self.outages[chips] - 1
        repaired = chips[outages == 0] if np.count_nonzero(outages) else chips
        self.down -= len(repaired)
        if NOBODY in self.owner[repaired].tolist():
            self.free.add(repaired[self.owner[repaired] == NOBODY])
        return repaired

    def add_slowdown(self, slowdown: Slowdown) -> None:
        self.slowdowns[slowdown] = None
        self._slowdown_counts[slowdown.chips] += 1

    def remove_slowdown(self, slowdown: Slowdown) -> None:
        del self.slowdowns[slowdown]
        self._slowdown_counts[slowdown.chips] -= 1

    def any_slowed(self, chips: Ints) -> bool:
        return bool(self.slowdowns and self._slowdown_counts[chips].any())
