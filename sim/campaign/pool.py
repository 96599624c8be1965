"""The state of every chip: which job holds it, whether it is in service, and what slows it."""

import math
from dataclasses import dataclass

import numpy as np
from simpy import Environment

from sim.fabric.arrays import Ints
from sim.fabric.fleet import Area, Fleet
from sim.fabric.fleet_chips import FleetChips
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
    """The chips that depend on the part. A site link has none, and slows all that cross sites."""


class ChipPool:
    """All of the cluster's chips. A dead chip keeps its owner, who gets it back when repaired."""

    def __init__(self, env: Environment, fleet: Fleet, jobs: int) -> None:
        self._env, self.fleet, self.total = env, fleet, fleet.chips.total
        everything = fleet.mask()
        self.free = FleetChips(fleet, everything)
        """The chips that are in service and have no owner."""
        self.surviving = FleetChips(fleet, everything)
        """The chips that are not down for ever, whoever holds them."""
        self.owner = np.full(fleet.size, NOBODY, np.int32)
        """The index of the job that holds each chip."""
        self.position = np.full(fleet.size, NOBODY, np.int32)
        """Where each chip at work stands in its owner's rank order."""
        self.last_job = np.full(fleet.size, NOBODY, np.int32)
        """The last job that each chip worked for."""
        self.outages = np.zeros(fleet.size, np.int32)
        """How many faults keep each chip out of service."""
        self.down = 0
        """How many chips are out of service, those `undelivered` included."""
        self.undelivered = 0
        self._awaited = np.zeros(fleet.size, np.bool_)
        self._down_at = [0] * len(fleet.spans)
        self.down_changes: list[list[tuple[float, int]]] = [[] for _ in fleet.spans]
        """For each site: when chips that had been delivered went down, or if negative came back."""
        self.held_s = np.zeros((jobs + 1, len(fleet.spans)))
        """With several sites, each job's chip time at each, once it has given all chips back."""
        self.repairs_due = 0
        self.last_repair_s = 0.0
        """By when all chips that are now in repair will be back."""
        self.slowdowns: dict[Slowdown, None] = {}
        """The slowdowns in force, oldest first."""
        self._slowdown_counts = np.zeros(fleet.size, np.int32)

    def claim(self, chips: Ints, owner: int) -> None:
        self.free.remove(chips)
        self.owner[chips] = owner
        self._count_held(chips, 1)

    def release(self, chips: Ints) -> None:
        """They have one owner."""
        working = self.in_service(chips)
        self._count_held(working, -1)
        self.owner[chips] = self.position[chips] = NOBODY
        self.free.add(working)

    def _count_held(self, chips: Ints, change: int) -> None:
        if self.fleet.site_graph and len(chips):
            seconds = change * self._env.now
            self.held_s[self.owner[chips[0]]] -= seconds * self.fleet.count_by_site(chips)

    def _count_down(self, chips: Ints, change: int) -> None:
        """They are at one site."""
        if len(chips):
            site, now = self.fleet.site_at(chips.item(0)), self._env.now
            self.down += change * len(chips)
            self._down_at[site] += change * len(chips)
            self.down_changes[site].append((now, change * len(chips)))
            if self.fleet.site_graph:
                np.add.at(self.held_s[:, site], self.owner[chips], change * now)

    def count_in_service(self, area: Area) -> int:
        return self.fleet.chips_in(area) - sum(self._down_at[site] for site in area.sites)

    def hold_back(self, chips: Ints, until: float) -> None:
        """These chips of one site have yet to be delivered. That is an outage, but not a fault."""
        self.take_out(chips, until)
        self._count_undelivered(chips, 1)

    def deliver(self, chips: Ints) -> None:
        self._count_undelivered(chips, -1)
        self.put_back(chips)

    def _count_undelivered(self, chips: Ints, change: int) -> None:
        self._awaited[chips] = change > 0
        self.undelivered += change * len(chips)
        changes = self.down_changes[self.fleet.site_at(chips.item(0))]
        changes.append((self._env.now, -change * len(chips)))

    def delivered(self, chips: Ints) -> Ints:
        return chips[~self._awaited[chips]] if self.undelivered else chips

    def in_service(self, chips: Ints) -> Ints:
        """Those of the chips that no fault keeps out of service."""
        return chips[self.outages[chips] == 0] if self.down else chips

    def all_down(self, chips: Ints) -> bool:
        return int(np.count_nonzero(self.outages[chips])) == len(chips)

    def jobs_at_work(self, chips: Ints) -> list[int]:
        """The indices of the jobs that run ranks on any of these chips, in order."""
        return sorted(set(self.owner.take(chips[self.position.take(chips) != NOBODY]).tolist()))

    def count_domains(self, chips: Ints) -> int:
        """How many scale-up domains these chips are in."""
        fleet, count = self.fleet, 0
        parts = fleet.by_fabric(chips) if fleet.fabrics[1:] else [(fleet.fabrics[0], chips)]
        for fabric, some in parts:
            if len(some) == 1 or fabric.domain.chips == 1:
                count += len(some)
            else:
                domains = fabric.domain_of(some)
                count += len({domains.item(0), *domains[1:][domains[1:] != domains[:-1]].tolist()})
        return count

    def take_out(self, chips: Ints, until: float) -> Ints:
        """Begin an outage at one site. Returns the chips that were in service until now."""
        outages = self.outages[chips]
        self.outages[chips] = outages + 1
        lost = chips[outages == 0] if np.count_nonzero(outages) else chips
        self._count_down(lost, 1)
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
        self._count_down(repaired, -1)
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
