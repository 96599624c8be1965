"""What a job of a campaign asks for."""

import math
import sys
from dataclasses import dataclass

import numpy as np

from sim.campaign.template import JobTemplate
from sim.fabric.arrays import Ints
from sim.fabric.placement import FreeChips
from sim.spec.errors import Location
from sim.spec.jobs import FixedJob
from sim.spec.service import ServiceJob
from sim.spec.streams import stream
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
    """What a job asks for. `splits_experts` may change, and `after` may put `submit_s` off."""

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
    template: JobTemplate | None
    """Only for a training job that is no larger than the cluster."""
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
        return self.template.step.layout.dp if self.template else self.chips

    @property
    def replica_sets(self) -> tuple[int, int]:
        """How many replica sets it has, and how many chips in a row belong to one set.

        In a campaign a "replica set" is whatever part a job can do without and still run. Only in
        an elastic training job is that a set of data-parallel replicas. In an elastic fixed job
        each chip is one, under `replica` each group, and under `restart` the whole job.
        """
        if not self.flexible:
            return 1, self.chips
        template = self.template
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
        if self.template is None:
            return 1
        whole = self.job.placement == "packed" and not self.splits_experts
        wanted = self.template.expert_bundle if whole else self.template.bundle
        return math.gcd(wanted, self.replica_sets[1])

    def room_on(self, free: FreeChips) -> int:
        """How many of these chips it could run on, if it were large enough."""
        placement = self.job.placement
        if isinstance(placement, tuple):
            return self.chips if free.mask[list(placement)].all() else 0
        return free.usable(self.bundle) if placement == "packed" else free.count

    def fits(self, free: FreeChips, spares: int = 0) -> bool:
        """Whether it can start on these chips, with so many spares."""
        chips = self.least_chips
        return chips + spares <= free.count and chips <= self.room_on(free)

    def choose(self, free: FreeChips, seed: int, count: int) -> Ints:
        """The `count` chips that it would get of these. A replay draws the same."""
        placement = self.job.placement
        if isinstance(placement, tuple):
            return np.array(placement)
        if placement == "packed":
            return free.packed(count, self.bundle)
        return free.pick(placement, count, stream(seed, f"placement {self.name}"))
