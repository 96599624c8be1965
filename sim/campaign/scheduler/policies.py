"""The built-in policies, which decide which queued job starts next."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

from sim.campaign.job_state import CampaignJob
from sim.campaign.pool import ChipPool
from sim.campaign.scheduler.allocator import Allocator
from sim.campaign.scheduler.queue import JobQueue, limit_s
from sim.campaign.scheduler.reservation import Reservation
from sim.spec.campaign import Scheduler

StartJobs = Callable[[], None]
"""Called at the end of each instant at which jobs wait and chips or jobs have come or gone."""


def fifo(queue: JobQueue, pool: ChipPool, allocator: Allocator, spec: Scheduler) -> StartJobs:
    """In order of submission. A job that does not fit holds up all behind it."""

    def start_jobs() -> None:
        while queue.queued and allocator.start(queue.heads()[0]):
            pass

    return start_jobs


def backfill(queue: JobQueue, pool: ChipPool, allocator: Allocator, spec: Scheduler) -> StartJobs:
    """EASY: as `fifo`, but a job jumps ahead if that cannot delay the head of the queue."""
    start_in_order = fifo(queue, pool, allocator, spec)

    def reserve(head: CampaignJob) -> tuple[float, Reservation]:
        """When the head of the queue will fit, and the chips that will be free then."""
        reservation, start_s = Reservation(pool, head, allocator.spares(head)), queue.now
        for end_s, job in queue.by_expected_end():
            if end_s > start_s * (1 + 1e-12) and reservation.enough:
                break
            reservation.add(job)
            start_s = end_s
        return (start_s if reservation.enough else max(start_s, pool.last_repair_s)), reservation

    def start_jobs() -> None:
        start_in_order()
        free, index = pool.free, queue.backfill_index
        if len(queue.queued) < 2 or not index.has(free.count):
            return
        head = queue.heads()[0]
        start_s, reservation = reserve(head)
        window_s, turn = start_s * (1 + 1e-12) - queue.now, queue.turn[head]
        while (found := index.first(turn, free.count, window_s, reservation.extra)) is not None:
            turn, job = found, queue.by_turn[found]
            allocator.start(job, None if limit_s(job) <= window_s else reservation.give_up)

    return start_jobs


def priority(queue: JobQueue, pool: ChipPool, allocator: Allocator, spec: Scheduler) -> StartJobs:
    """The highest priority first. It preempts lower ones, but only if it then fits."""
    running: dict[int, dict[CampaignJob, None]] = defaultdict(dict)

    def track(job: CampaignJob, change: int) -> None:
        peers = running[job.submission.priority]
        if change > 0:
            peers[job] = None
        else:
            del peers[job]

    def victims(head: CampaignJob) -> list[CampaignJob]:
        """The lowest priorities, and of those the latest to start, less any that is not needed."""
        levels = sorted(level for level in running if level < head.submission.priority)
        reservation, chosen = Reservation(pool, head, allocator.spares(head)), []
        for job in (job for level in levels for job in reversed(running[level])):
            reservation.add(job)
            chosen.append(job)
            if reservation.enough:
                return [
                    x for x in chosen[::-1] if not reservation.give_up(x.allocation.chips_held())
                ]
        return []

    def start_jobs() -> None:
        while queue.queued:
            head = max(queue.heads(), key=lambda job: job.submission.priority)
            if not allocator.start(head):
                for job in victims(head):
                    allocator.preempt(job)
                if not allocator.start(head):
                    return

    queue.on_change = track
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


def fair_share(queue: JobQueue, pool: ChipPool, allocator: Allocator, spec: Scheduler) -> StartJobs:
    """The oldest job of the user who has had the least chip time for their share."""
    usages: dict[str | None, _DecayedUsage] = defaultdict(lambda: _DecayedUsage(spec.half_life))

    def track(job: CampaignJob, change: int) -> None:
        usage = usages[job.submission.user]
        usage.at(queue.now)
        usage.chips += change * (job.submission.chips + job.submission.job.spares)

    def standing(job: CampaignJob) -> tuple[float, float, int]:
        usage, share = usages[job.submission.user], spec.shares.get(job.submission.user or "", 1.0)
        return usage.at(queue.now) / share, usage.chips / share, queue.turn[job]

    def start_jobs() -> None:
        while queue.queued and allocator.start(min(queue.heads(), key=standing)):
            pass

    queue.on_change = track
    return start_jobs


class SchedulingPolicy(NamedTuple):
    set_up: Callable[[JobQueue, ChipPool, Allocator, Scheduler], StartJobs]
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
