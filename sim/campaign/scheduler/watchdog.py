"""Finds jobs that can never finish and ends them, so that every campaign comes to an end."""

import math
from collections.abc import Callable, Iterable, Sequence

from sim.campaign import reasons
from sim.campaign.changes import PendingChanges
from sim.campaign.job_state import CampaignJob
from sim.campaign.limits import hopeless
from sim.campaign.pool import ChipPool
from sim.campaign.scheduler.allocator import Allocator
from sim.campaign.scheduler.queue import JobQueue
from sim.campaign.service import ServiceState


class Watchdog:
    """Fails a job that needs what is down for ever, or that failures never let make progress."""

    def __init__(
        self,
        pool: ChipPool,
        queue: JobQueue,
        allocator: Allocator,
        changes: PendingChanges,
        *,
        open_ended: bool,
        services: Sequence[ServiceState],
        submissions_due: Callable[[], int],
    ) -> None:
        """`open_ended` means that the campaign has no `duration` to stop a hopeless job."""
        self._services, self._submissions_due = services, submissions_due
        self._stuck_since: float | None = None
        self._pool, self._queue, self._allocator = pool, queue, allocator
        self._changes, self._open_ended = changes, open_ended
        self._stalled: dict[CampaignJob, None] = {}
        """Jobs that a permanent fault stalls, but that may yet evict the dead part."""

    def fail_if_too_large(self, queued: Iterable[CampaignJob]) -> None:
        """Fail those of these jobs that would not fit on all the chips that survive.

        A job splits its expert groups before it fails, here and in `fail_if_irreplaceable`.
        """
        pool = self._pool
        if pool.surviving.count < pool.total:
            for job in queued:
                job.submission.splits_experts |= not job.submission.fits(pool.surviving)
                if not job.submission.fits(pool.surviving):
                    needed = job.submission.least_chips
                    self._allocator.fail(job, reasons.too_few_chips(needed, pool))

    def fail_if_irreplaceable(self, job: CampaignJob) -> None:
        """Fail a crashed job if too few chips survive for it ever to restart."""
        pool = self._pool
        if pool.surviving.count < pool.total:
            needed = job.submission.set_chips * (1 if job.at_work else job.submission.fewest_sets)
            if needed <= job.allocation.could_run_on(pool.surviving):
                return
            job.submission.splits_experts = True
            if job.submission.bundle < job.allocation.bundle:
                job.allocation.split_bundles(job.submission.bundle)
                self._changes.reschedule()
            else:
                self._allocator.fail(job, reasons.too_few_chips(needed, pool))

    def fail_if_hopeless(self, job: CampaignJob) -> None:
        if self._open_ended and hopeless(job):
            reason = reasons.stalled if job in self._stalled else reasons.no_progress
            crowded_out = self._services and math.isnan(job.start_s)
            self._allocator.fail(job, reasons.CROWDED_OUT if crowded_out else reason(job))

    def count_preemption(self, job: CampaignJob) -> None:
        """A service has preempted a job, as it may do for ever."""
        job.count_setback()
        self.fail_if_hopeless(job)

    def check_pace(self, job: CampaignJob, pace: float) -> None:
        """Fail a job whose new pace shows it stalled for ever, unless it evicts stragglers."""
        self._stalled.pop(job, None)
        if pace == math.inf and all(
            x.end == math.inf for x in job.allocation.slowdowns if not x.factor
        ):
            if job.recovery.evict_below:
                self._stalled[job] = None
            else:
                self._allocator.fail(job, reasons.stalled(job))

    def count_fault(self) -> None:
        """Count a fault anywhere as a setback for each job that cannot run.

        Such a job is never interrupted, so nothing else would ever show that it is hopeless.
        """
        if self._pool.undelivered:  # it may only be waiting for those
            return
        starved = [job for job in self._queue.replacing if job.starved]
        for job in (*starved, *self._stalled, *self._blocked_heads()):
            job.setbacks += 1
            if self._open_ended and hopeless(job):
                self._changes.reschedule()

    def break_deadlock(self) -> None:
        """Preempt or fail a job that waits for what nothing will bring, so that others go on."""
        queue, since, self._stuck_since = self._queue, self._stuck_since, None
        if queue.running and not queue.replacing and not self._stalled:
            return
        self._stalled = {job: None for job in self._stalled if job.at_work}
        for job in (*self._stalled, *self._blocked_heads()):
            self.fail_if_hopeless(job)
        if not self._stuck():
            return
        if self._services:  # they may yet give enough back, which one period will show
            self._stuck_since = queue.now if since is None else since
            if queue.now <= self._stuck_since + max(x.spec.period for x in self._services):
                return
        if len(queue.running) > 1:
            self._allocator.preempt(max(queue.running, key=queue.turn.__getitem__))
            self._changes.reschedule(check_fit=True)
        elif not self._services:
            reason = reasons.DEADLOCKED if queue.running else reasons.PASSED_OVER
            for job in list(queue.running or queue.queued):
                self._allocator.fail(job, reason)
        elif self._open_ended:
            first = next(iter(queue.running), None) or min(self._blocked_heads(), key=queue.rank)
            self._allocator.fail(first, reasons.CROWDED_OUT)
            self._stuck_since = None

    def fail_all(self) -> None:
        """No event is left, so the jobs that have not ended never will."""
        for job in [*self._queue.running, *self._queue.queued]:
            self._allocator.fail(job, reasons.stalled(job))

    def _stuck(self) -> bool:
        """Whether jobs wait, none runs, and no repair, submission or window will change that."""
        queue = self._queue
        if self._pool.repairs_due:
            return False
        if queue.running:
            return all(job.starved for job in queue.running)
        return bool(queue.queued) and not (self._submissions_due() or queue.waits_for_maintenance)

    def _blocked_heads(self) -> list[CampaignJob]:
        """The heads of the queue, if they wait though no job runs. A service may fill a quota."""
        queue = self._queue
        if queue.running or not queue.queued:
            return []
        return queue.heads() or [next(iter(queue.queued))]
