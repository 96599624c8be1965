"""Carries out the scheduler's decisions: gives jobs chips, and takes them back."""

import math
import sys
from collections.abc import Callable

import numpy as np
from simpy import Event

from sim.campaign.allocation import Allocation
from sim.campaign.changes import PendingChanges
from sim.campaign.checkpoints import CheckpointPlanner
from sim.campaign.clock import CAMPAIGN_END, CampaignClock
from sim.campaign.grants import grant
from sim.campaign.group_allocation import GroupAllocation
from sim.campaign.history import EventLog
from sim.campaign.interrupts import Cancelled, Preempted
from sim.campaign.job_state import CampaignJob
from sim.campaign.pool import ChipPool
from sim.campaign.reasons import timed_out
from sim.campaign.scheduler.queue import JobQueue
from sim.campaign.step_cost.model import StepCostModel
from sim.fabric.arrays import Ints


class Allocator:
    """The only way in which a job starts, gets replacements, is preempted or ends.

    Chips change hands at once, so a policy can preempt one job and start another on its chips. The
    job's process hears afterwards: through `granted` if it gains, by an interrupt if it loses.
    Interrupts come first, so a job never acts on a grant that has been taken back.
    """

    def __init__(
        self,
        env: CampaignClock,
        pool: ChipPool,
        queue: JobQueue,
        cost_model: StepCostModel,
        planner: CheckpointPlanner,
        changes: PendingChanges,
        log: EventLog,
        *,
        seed: int,
        jobs: int,
        on_start: Callable[[CampaignJob], None],
    ) -> None:
        """`jobs` is how many must end for the campaign to. Services do not count."""
        self._env, self._pool, self._queue, self._cost_model = env, pool, queue, cost_model
        self._changes, self._log, self._seed, self._on_start = changes, log, seed, on_start
        self._planner, self.unfinished = planner, jobs
        self.on_end: Callable[[CampaignJob], None] = lambda job: None
        """Called when a job ends by itself, or is ended by the scheduler."""
        self.all_ended = env.event()
        self.compute_s = np.zeros(pool.fleet.size)
        """Each chip's compute time, in the jobs that have ended."""

    def submit(self, job: CampaignJob) -> None:
        self._queue.join(job)
        self._enqueue(job)
        self._changes.reschedule()

    def reject(self, job: CampaignJob, reason: str) -> None:
        """End a job that could never start, without submitting it."""
        self._end(job, "rejected", reason)

    def spares(self, job: CampaignJob) -> int:
        """The spares that a job starts with: fewer than it asks if the rest are out of service."""
        if not job.submission.job.spares or job.submission.starts_small:
            return 0
        submission, pool = job.submission, self._pool
        sitings = (
            submission.choices.on(pool.surviving) if submission.choices else [submission.siting]
        )
        areas = ({share.area for share in siting.shares} for siting in sitings)
        most = max(sum(map(pool.count_in_service, some)) for some in areas) - submission.chips
        return max(min(job.submission.job.spares, most), 0)

    def start(
        self,
        job: CampaignJob,
        allowed: Callable[[Ints], bool] | None = None,
        most: int = sys.maxsize,
    ) -> bool:
        """Start a queued job, if it fits and the chips that it would get are `allowed`.

        One with `min_chips` takes as many as it can, up to `most`.
        """
        pool, submission, count = self._pool, job.submission, self.spares(job)
        sited = submission.fitting(pool.free, count)
        if not (sited and sited.within_quota):
            return False
        size = sited.chips
        if sited.starts_small:
            size = min(
                size, sited.room_on(pool.free), sited.quota_room, max(most, sited.least_chips)
            )
            size -= size % sited.set_chips
        given = grant(sited, pool.free, self._seed, size, count)
        chips = np.concatenate(given.islands) if given.islands[1:] else given.islands[0]
        if len(chips) < sited.least_chips:  # islands that it leaves too small to run
            return False
        if allowed and not allowed(np.concatenate([chips, given.spares]) if count else chips):
            return False
        if sited is not submission:
            submission.settle(sited.siting)
            job.follow(self._planner.plan(submission))
        self._queue.remove(job)
        job.enter("restart" if job.preemptions else "running")
        job.status = "running"
        kind = GroupAllocation if submission.in_groups else Allocation
        job.hold(kind(pool, submission, given, job.ledger))
        healthy = self._cost_model.place(submission, job.allocation)
        if job.preemptions:
            job.granted.succeed()
        else:
            job.start_s, job.healthy = self._env.now, healthy
            job.domains = pool.count_domains(chips)
            self._changes.update_pace(job)  # which wakes it
        self._log.add("start", job, chips=len(chips))
        self._queue.add_running(job)
        if job.allocation.held < submission.chips + submission.job.spares:
            self._queue.growing[job] = None
            if job.groups and job.groups.waiting:
                self._queue.replacing[job] = None
        if submission.timeout_s < math.inf:
            self._end_at(job, job.allocation, self._env.now + submission.timeout_s)
        self._on_start(job)
        return True

    def request_replacements(self, job: CampaignJob) -> Event:
        """A crashed job asks for chips. The event succeeds when it has enough to restart."""
        job.granted = self._env.event()
        self._queue.replacing[job] = None
        self._changes.reschedule()
        return job.granted

    def replace(self, job: CampaignJob, room: int) -> None:
        """Fill a crashed job's gaps as far as possible. If that is enough, it restarts."""
        job.update_ledger()
        if job.allocation.fill(job.submission.fewest_sets, room):
            job.enter("restart")
            self._queue.update_end(job)
            job.granted.succeed()

    def preempt(self, job: CampaignJob) -> None:
        """Send a running job back to its last checkpoint, and to its old place in the queue."""
        self._queue.remove(job)
        self._release(job)
        job.checkpoints.lose()
        job.roll_back()
        job.status = "queued"
        job.preemptions += 1
        self._log.add("preempt", job)
        self._enqueue(job)
        job.interrupt(Preempted())

    def finish(self, job: CampaignJob) -> None:
        """A job has done all of its work."""
        job.end_s = self._env.now
        self._log.add("finish", job)
        self._end(job, "finished")
        del job.process, job.granted  # among 100,000 jobs, they would slow the garbage collector

    def fail(self, job: CampaignJob, reason: str, status: str = "failed") -> None:
        """End a job that could never finish. Only what it has in storage counts as done."""
        job.update_ledger()
        job.checkpoints.lose()
        job.progress, job.end_s = job.checkpoints.progress, self._env.now
        self._log.add("fail" if status == "failed" else status, job)
        self._end(job, status, reason)
        job.interrupt(Cancelled())

    def cut_off(self, job: CampaignJob, reason: str) -> None:
        """The campaign has ended before this job, which keeps its status."""
        self._close(job, job.status, reason)

    def _end_at(self, job: CampaignJob, allocation: Allocation, time: float) -> None:
        """Enforce the limit of this run of a job. Work that ends at that instant has finished."""

        def time_out(_: Event) -> None:
            if job.holds_chips and job.allocation is allocation:
                job.update_ledger()
                left_s = (job.submission.length - job.progress) * job.pace
                if job.activity == "running" and left_s <= 1e-12 * time:  # a rounding error
                    self._end_at(job, allocation, self._env.now * (1 + 2e-12))
                else:
                    self.fail(job, timed_out(job), "timeout")

        self._env.at(time, CAMPAIGN_END).callbacks.append(time_out)

    def _enqueue(self, job: CampaignJob) -> None:
        job.granted = self._env.event()
        self._queue.add_queued(job)

    def _end(self, job: CampaignJob, status: str, reason: str = "") -> None:
        self._close(job, status, reason)
        self._changes.reschedule()
        if job.submission.job.kind != "service":
            self.unfinished -= 1
            if not self.unfinished:
                self.all_ended.succeed()
        self.on_end(job)

    def _close(self, job: CampaignJob, status: str, reason: str) -> None:
        self._queue.remove(job)
        if job.holds_chips:
            self._release(job)
        job.status, job.reason, job.activity = status, reason, "ended"
        job.close_ledger(self.compute_s)

    def _release(self, job: CampaignJob) -> None:
        job.enter("queued")
        job.release_chips()
        job.stalled_until = 0.0
        self._cost_model.remove(job.submission)
        if job.submission.template:  # its neighbours may speed up
            self._changes.update_pace(job)
