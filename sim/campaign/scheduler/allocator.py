"""Carries out the scheduler's decisions: gives jobs chips, and takes them back."""

from collections.abc import Callable

import numpy as np
from simpy import Environment, Event

from sim.campaign.allocation import Allocation
from sim.campaign.changes import PendingChanges
from sim.campaign.group_allocation import GroupAllocation
from sim.campaign.history import EventLog
from sim.campaign.interrupts import Cancelled, Preempted
from sim.campaign.job_state import CampaignJob
from sim.campaign.pool import ChipPool
from sim.campaign.scheduler.queue import JobQueue
from sim.campaign.step_cost.model import StepCostModel
from sim.fabric.arrays import NO_INTS, Ints


class Allocator:
    """The only way in which a job starts, gets replacements, is preempted or ends.

    Chips change hands at once, so a policy can preempt one job and start another on its chips. The
    job's process hears afterwards: through `granted` if it gains, by an interrupt if it loses.
    Interrupts come first, so a job never acts on a grant that has been taken back.
    """

    def __init__(
        self,
        env: Environment,
        pool: ChipPool,
        queue: JobQueue,
        cost_model: StepCostModel,
        changes: PendingChanges,
        log: EventLog,
        *,
        seed: int,
        on_start: Callable[[CampaignJob], None],
    ) -> None:
        self._env, self._pool, self._queue, self._cost_model = env, pool, queue, cost_model
        self._changes, self._log, self._seed, self._on_start = changes, log, seed, on_start
        self.unsubmitted = self.unfinished = len(queue.by_turn)
        self.all_ended = env.event()
        self.compute_s = np.zeros(pool.fabric.chips)
        """Each chip's compute time, in the jobs that have ended."""

    def submit(self, job: CampaignJob) -> None:
        self.unsubmitted -= 1
        self._enqueue(job)
        self._changes.reschedule()

    def reject(self, job: CampaignJob, reason: str) -> None:
        """End a job that could never fit, without submitting it."""
        self.unsubmitted -= 1
        self._end(job, "rejected", reason)

    def spares(self, job: CampaignJob) -> int:
        """The spares that a job starts with: fewer than it asks if the rest are out of service."""
        if not job.submission.job.spares or job.submission.starts_small:
            return 0
        most = self._pool.fabric.chips - self._pool.down - job.submission.chips
        return max(min(job.submission.job.spares, most), 0)

    def start(self, job: CampaignJob, allowed: Callable[[Ints], bool] | None = None) -> bool:
        """Start a queued job, if it fits and the chips that it would get are `allowed`."""
        pool, submission, count = self._pool, job.submission, self.spares(job)
        if not submission.fits(pool.free, count):
            return False
        size = submission.chips
        if submission.starts_small:
            size = min(size, submission.room_on(pool.free))
            size -= size % submission.set_chips
        chips = submission.choose(pool.free, self._seed, size)
        spares = self._choose_spares(chips, count, submission.bundle) if count else NO_INTS
        if allowed and not allowed(np.concatenate([chips, spares]) if count else chips):
            return False
        self._queue.remove(job)
        job.enter("restart" if job.preemptions else "running")
        job.status = "running"
        kind = GroupAllocation if submission.in_groups else Allocation
        job.hold(kind(pool, submission, chips, spares, job.ledger))
        healthy = self._cost_model.place(submission, job.allocation)
        if job.preemptions:
            job.granted.succeed()
        else:
            job.start_s, job.healthy = self._env.now, healthy
            job.domains = pool.count_domains(chips)
            self._changes.update_pace(job)  # which wakes it
        self._log.add("start", job, chips=len(chips))
        self._queue.add_running(job)
        if size + count < submission.chips + submission.job.spares:
            self._queue.growing[job] = None
            if job.groups and job.groups.waiting:
                self._queue.replacing[job] = None
            self._changes.reschedule()
        self._on_start(job)
        return True

    def request_replacements(self, job: CampaignJob) -> Event:
        """A crashed job asks for chips. The event succeeds when it has enough to restart."""
        job.granted = self._env.event()
        self._queue.replacing[job] = None
        self._changes.reschedule()
        return job.granted

    def replace(self, job: CampaignJob) -> None:
        """Fill a crashed job's gaps as far as possible. If that is enough, it restarts."""
        job.update_ledger()
        if job.allocation.fill(job.submission.fewest_sets, self.room(job)):
            job.enter("restart")
            self._queue.update_end(job)
            job.granted.succeed()

    def room(self, job: CampaignJob) -> int:
        """How many more chips a running job may have now. It waits its turn for them."""
        short = job.submission.chips + job.submission.job.spares - job.allocation.owned
        return short if short and self._queue.goes_first(job) else 0

    def look_again(self, job: CampaignJob) -> None:
        """A job runs again. Chips that it is short of may have come free meanwhile."""
        if job in self._queue.replacing or (job in self._queue.growing and self._wants_chips(job)):
            self._changes.reschedule()

    def top_up(self, job: CampaignJob) -> None:
        """Let a job grow, if it does not wait for a checkpoint to, and refill its spares."""
        allocation = job.allocation
        if not self._wants_chips(job):
            if not job.is_down:  # it has yet to use its spares, or to shrink
                del self._queue.growing[job]
        elif job.at_work:
            if self._grows_at_once(job) and self._grow(job):
                self._changes.update_pace(job)
            whole = allocation.at_work == job.submission.chips
            if whole and allocation.missing_spares and self._queue.goes_first(job):
                job.update_ledger()
                allocation.refill_spares(self.room(job))

    def grow_at_checkpoint(self, job: CampaignJob) -> bool:
        """Give an elastic job back any replica sets that it can form. Returns whether it grew."""
        if job.allocation.at_work < job.submission.chips:
            self._changes.reschedule()
        return self._grow(job)

    def _wants_chips(self, job: CampaignJob) -> bool:
        shrunken = job.allocation.at_work < job.submission.chips
        return bool(job.submission.job.spares and (shrunken or job.allocation.missing_spares)) or (
            shrunken and self._grows_at_once(job)
        )

    def _grows_at_once(self, job: CampaignJob) -> bool:
        submission = job.submission
        if not submission.elastic:
            return False
        return (
            submission.starts_small or job.allocation.owned < submission.chips or not job.plan.saves
        )

    def _grow(self, job: CampaignJob) -> bool:
        allocation = job.allocation
        before = allocation.replica_sets
        if before == allocation.full_sets:
            return False
        job.update_ledger()
        allocation.fill(1, self.room(job))
        if grown := allocation.replica_sets > before:
            allocation.share_state()
            self._queue.update_end(job)
            self._log.add("grow", job, chips=allocation.at_work)
        return grown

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

    def fail(self, job: CampaignJob, reason: str) -> None:
        """End a job that could never finish. Only what it has saved counts as done."""
        job.update_ledger()
        job.checkpoints.lose()
        job.progress, job.end_s = job.checkpoints.progress, self._env.now
        self._log.add("fail", job)
        self._end(job, "failed", reason)
        job.interrupt(Cancelled())

    def cut_off(self, job: CampaignJob, reason: str) -> None:
        """The campaign has ended before this job, which keeps its status."""
        self._end(job, job.status, reason)

    def _enqueue(self, job: CampaignJob) -> None:
        job.granted = self._env.event()
        self._queue.add_queued(job)

    def _end(self, job: CampaignJob, status: str, reason: str = "") -> None:
        self._queue.remove(job)
        if job.holds_chips:
            self._release(job)
        job.status, job.reason, job.activity = status, reason, "ended"
        job.close_ledger(self.compute_s)
        self._changes.reschedule()
        self.unfinished -= 1
        if not self.unfinished:
            self.all_ended.succeed()

    def _release(self, job: CampaignJob) -> None:
        job.enter("queued")
        job.release_chips()
        job.stalled_until = 0.0
        self._cost_model.remove(job.submission)
        if job.submission.template:  # its neighbours may speed up
            self._changes.update_pace(job)

    def _choose_spares(self, chips: Ints, count: int, bundle: int) -> Ints:
        """Free chips close to the job's `chips`, in whole bundles if possible."""
        free = self._pool.free
        free.remove(chips)
        whole = count % bundle == 0 and count <= free.usable(bundle)
        spares = free.packed(count, bundle if whole else 1, near=chips[::bundle])
        free.add(chips)
        return spares
