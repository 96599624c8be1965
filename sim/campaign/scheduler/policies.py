"""The built-in policies, which decide which queued job starts next."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

from sim.campaign.deliveries import DeliveryCalendar
from sim.campaign.job_state import CampaignJob
from sim.campaign.pool import ChipPool
from sim.campaign.scheduler.allocator import Allocator
from sim.campaign.scheduler.backfill import Backfill
from sim.campaign.scheduler.preemption import Preemptor
from sim.campaign.scheduler.queue import JobQueue
from sim.campaign.scheduler.services import Services
from sim.campaign.windows import MaintenanceWindows
from sim.spec.campaign import Scheduler

StartJobs = Callable[[], None]
"""Called at the end of each instant at which jobs wait and chips or jobs have come or gone."""


class PolicyTools(NamedTuple):
    """What a policy reads, and acts through."""

    spec: Scheduler
    queue: JobQueue
    pool: ChipPool
    allocator: Allocator
    preemptor: Preemptor
    services: Services
    windows: MaintenanceWindows
    deliveries: DeliveryCalendar


def fifo(tools: PolicyTools) -> StartJobs:
    """In order of submission. A job that does not fit holds up all behind it."""

    def start_jobs() -> None:
        while (head := tools.queue.head()) and tools.allocator.start(head):
            pass

    return start_jobs


def backfill(tools: PolicyTools) -> StartJobs:
    return Backfill(
        tools.queue, tools.pool, tools.allocator, tools.services, tools.windows, tools.deliveries
    )


def priority(tools: PolicyTools) -> StartJobs:
    """The highest priority first. It preempts lower ones, but only if it then fits."""

    def start_jobs() -> None:
        while head := tools.queue.head():
            if not (tools.allocator.start(head) or tools.preemptor.start(head)):
                return

    return start_jobs


@dataclass
class _DecayedUsage:
    """A user's chip time, of which each second counts half after a half-life."""

    half_life: float
    chips: int = 0
    chip_s: float = 0.0
    as_of: float = 0.0

    def at(self, now: float) -> float:
        lifetime = self.half_life / math.log(2)
        decay = math.expm1((self.as_of - now) / lifetime)
        self.chip_s -= (self.chips * lifetime - self.chip_s) * decay
        self.as_of = now
        return self.chip_s


def fair_share(tools: PolicyTools) -> StartJobs:
    """The oldest job of the user who has had the least chip time for their share."""
    queue, spec = tools.queue, tools.spec
    usages: dict[str | None, _DecayedUsage] = defaultdict(lambda: _DecayedUsage(spec.half_life))

    def track(job: CampaignJob, change: int) -> None:
        usage = usages[job.submission.user]
        usage.at(queue.now)
        usage.chips += change * (job.submission.chips + job.submission.job.spares)

    def standing(job: CampaignJob) -> tuple[float, float, int]:
        usage, share = usages[job.submission.user], spec.shares.get(job.submission.user or "", 1.0)
        return usage.at(queue.now) / share, usage.chips / share, queue.turn[job]

    def start_jobs() -> None:
        while (heads := queue.heads()) and tools.allocator.start(min(heads, key=standing)):
            pass

    queue.listeners.append(track)
    return start_jobs


class SchedulingPolicy(NamedTuple):
    set_up: Callable[[PolicyTools], StartJobs]
    subqueue: Callable[[CampaignJob], Hashable] = lambda job: None
    """Jobs with the same key wait in order of submission. `JobQueue.heads` has each first one."""
    ranked: bool = False
    """Whether priorities count for more than the order of submission."""


POLICIES = {
    "fifo": SchedulingPolicy(fifo),
    "backfill": SchedulingPolicy(backfill),
    "priority": SchedulingPolicy(priority, lambda job: job.submission.priority, ranked=True),
    "fair_share": SchedulingPolicy(fair_share, lambda job: job.submission.user),
}
