"""What a job of a campaign asks for."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sim.campaign.islands_template import IslandsTemplate, Template
from sim.campaign.siting import Siting, Sitings
from sim.fabric.fleet import Area
from sim.fabric.fleet_chips import FleetChips
from sim.spec.errors import Location
from sim.spec.jobs import FixedJob
from sim.spec.service import ServiceJob
from sim.spec.training import TrainingJob


@dataclass(slots=True)
class Quota:
    """The chips that all of a user's jobs may hold, and how many they do, dead ones included."""

    chips: int
    number: int
    """Quotas are counted from 1."""
    held: int = 0


@dataclass(slots=True)
class Submission:
    """What a job asks for. Until it starts, its `siting` and `submit_s` may change."""

    name: str
    user: str | None
    priority: int
    submit_s: float
    chips: int
    length: float
    """Steps, or for a fixed job seconds. Infinite if it runs to the campaign's end."""
    limit_s: float | None
    job: FixedJob | TrainingJob | ServiceJob
    """Gives the placement, spares, checkpoints and recovery. Many submissions may share it."""
    siting: Siting
    """Where it runs. It keeps the hardware that it first starts on, and its islands their sites."""
    at: Location
    """Where the scenario has it, for error messages."""
    index: int = -1
    """Its row in the `jobs` table. The chip pool and the cost model know it by this number."""
    splits_experts: bool = False
    """Whether too few domains survive to keep each of its expert groups in one."""
    after: tuple[int, ...] = ()
    """The indices of the jobs that it follows."""
    think_s: float = 0.0
    """How long after the last of those it is submitted."""
    quota: Quota | None = None
    timeout_s: float = math.inf
    """Its `limit`, if that is enforced."""
    choices: Sitings | None = None
    """If it has yet to start, and could do so in several ways."""
    notes: Sequence[str] = ()
    """On hardware that it cannot use."""

    @property
    def template(self) -> Template | None:
        """Only for a training job that fits somewhere."""
        return self.siting.template

    @property
    def areas(self) -> list[Area]:
        return list(dict.fromkeys(share.area for share in self.siting.shares))

    @property
    def quota_room(self) -> int:
        """How many more chips its user may hold."""
        return self.quota.chips - self.quota.held if self.quota else sys.maxsize

    @property
    def within_quota(self) -> bool:
        """Whether its user's quota would let it start now."""
        return not self.quota or self.least_held <= self.quota_room

    def charge(self, chips: int) -> None:
        """It has gained so many chips, or if negative has given them up."""
        if self.quota:
            self.quota.held += chips

    @property
    def elastic(self) -> bool:
        return self.job.recovery.policy == "elastic"

    @property
    def in_groups(self) -> bool:
        """Whether its replicas form groups that stop and rejoin one by one."""
        return self.job.recovery.policy == "replica"

    @property
    def flexible(self) -> bool:
        """Whether it can run on a part of its chips, and keeps its work when it loses some."""
        return self.job.recovery.policy != "restart"

    @property
    def replicas(self) -> int:
        """How many copies of its state it has. In a fixed job, each chip counts as one."""
        return self.template.replicas if self.template else self.chips

    @property
    def replica_sets(self) -> tuple[int, int]:
        """How many replica sets it has, and how many chips in a row belong to one set.

        In a campaign a "replica set" is whatever part a job can do without and still run. Only in
        an elastic training job is that a set of data-parallel replicas. In an elastic fixed job
        each chip is one, under `replica` each group, and under `restart` the whole job. Islands
        are made whole each in its own area, so they have sets even under `restart`, and need all.
        """
        template = self.template
        if not (self.flexible or isinstance(template, IslandsTemplate)):
            return 1, self.chips
        sets, chips = (
            (template.replica_sets, template.consecutive_chips) if template else (self.chips, 1)
        )
        groups = self.job.recovery.groups if self.in_groups else None
        return (groups, chips * sets // groups) if groups else (sets, chips)

    @property
    def set_chips(self) -> int:
        """The chips of one replica set."""
        return self.chips // self.replica_sets[0]

    @property
    def fewest_sets(self) -> int:
        """The fewest replica sets that it starts or restarts on."""
        if not self.flexible:
            return self.replica_sets[0]
        fewest = self.template.fewest_sets if self.template and self.elastic else 1
        return max(fewest, -(-(self.job.min_chips or 0) // self.set_chips))

    @property
    def starts_small(self) -> bool:
        return self.job.min_chips is not None and self.flexible

    @property
    def least_chips(self) -> int:
        """The fewest chips that it leaves the queue with."""
        return self.fewest_sets * self.set_chips if self.starts_small else self.chips

    @property
    def least_held(self) -> int:
        """The same with the spares that it asks to start with."""
        return self.least_chips if self.starts_small else self.chips + self.job.spares

    @property
    def bundle(self) -> int:
        """How many chips it needs together in one domain. No bundle spans two replica sets."""
        if (template := self.template) is None:
            return 1
        whole = self.job.placement == "packed" and self.siting.keeps_experts
        wanted = template.expert_bundle if whole and not self.splits_experts else template.bundle
        return math.gcd(wanted, self.replica_sets[1])

    def room_on(self, free: FleetChips) -> int:
        """How many of these chips it could run on. Without islands, if it were large enough."""
        shares, listed = self.siting.shares, self.siting.listed
        if listed:
            return self.chips * all(free.mask[chips].all() for chips in listed)
        if len(shares) == 1:
            return self._room_in(free, shares[0].area)
        return sum(self.sets_on(free, self.chips)) * self.set_chips

    def sets_on(self, free: FleetChips, most: int) -> list[int]:
        """The replica sets that each island could have of these chips, with `most` chips in all."""
        assert self.template
        size, found = self.set_chips, list[int]()
        room = {area: self._room_in(free, area) for area in self.areas}
        for (area, chips), island in zip(self.siting.shares, self.template.islands, strict=True):
            sets = min(chips, room[area], most - size * sum(found)) // size
            found.append(0 if self.elastic and sets < island.fewest_sets else sets)
            room[area] -= size * found[-1]
        return found

    def _room_in(self, free: FleetChips, area: Area) -> int:
        among = free.within(area)
        return among.usable(self.bundle) if self.job.placement == "packed" else among.count

    def fitting(self, free: FleetChips, spares: int = 0) -> "Submission | None":
        """The job, sited so that it can start on these chips with so many spares, if it can."""
        if self.choices is None:
            return self if self._fits_as_sited(free, spares) else None
        options = (replace(self, siting=x) for x in self.choices.on(free))
        return next((x for x in options if x._fits_as_sited(free, spares)), None)

    def fits(self, free: FleetChips, spares: int = 0) -> bool:
        return self.fitting(free, spares) is not None

    def _fits_as_sited(self, free: FleetChips, spares: int) -> bool:
        if (chips := self.least_chips) + spares > free.count or chips > self.room_on(free):
            return False
        return not spares or chips + spares <= sum(free.within(x).count for x in self.areas)

    def settle(self, siting: Siting) -> None:
        """It starts there. Other hardware may have more ranks, and so a step with more tokens."""
        if self.template and siting.template and getattr(self.job, "tokens", None):
            self.length = -(-self.length * self.template.tokens // siting.template.tokens)
        self.siting, self.choices = siting, None
