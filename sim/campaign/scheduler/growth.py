"""How a running job gets more chips than it has, and how it gives some up to a service."""

from collections.abc import Sequence
from dataclasses import dataclass

from sim.campaign.changes import PendingChanges
from sim.campaign.history import EventLog
from sim.campaign.interrupts import Shrunk
from sim.campaign.job_state import CampaignJob
from sim.campaign.scheduler.queue import JobQueue
from sim.campaign.scheduler.replica_groups import ReplicaGroups
from sim.fabric.fleet import Area


@dataclass
class Growth:
    """Grows and shrinks flexible jobs, and refills spares."""

    queue: JobQueue
    groups: ReplicaGroups
    changes: PendingChanges
    log: EventLog

    def room(self, job: CampaignJob) -> int:
        """How many more chips a running job may have now. It waits its turn for them."""
        short = job.submission.chips + job.submission.job.spares - job.allocation.owned
        return min(short, job.submission.quota_room) if short and self.queue.goes_first(job) else 0

    def look_again(self, job: CampaignJob) -> None:
        """A job runs again. Chips that it is short of may have come free meanwhile."""
        if job in self.queue.replacing or (job in self.queue.growing and self._wants_chips(job)):
            self.changes.reschedule()

    def top_up(self, job: CampaignJob) -> None:
        """Let a job grow, if it does not wait for a checkpoint to, and refill its spares."""
        allocation = job.allocation
        if not self._wants_chips(job):
            if not job.is_down:  # it has yet to use its spares, or to shrink
                del self.queue.growing[job]
        elif job.at_work:
            if self._grows_at_once(job) and self._grow(job):
                self.changes.update_pace(job)
            whole = allocation.at_work == job.submission.chips
            if whole and allocation.missing_spares and self.queue.goes_first(job):
                job.update_ledger()
                allocation.refill_spares(self.room(job))

    def grow_at_checkpoint(self, job: CampaignJob) -> bool:
        """Give an elastic job back any replica sets that it can form. Returns whether it grew."""
        if job.allocation.at_work < job.submission.chips:
            self.changes.reschedule()
        return self._grow(job)

    def can_spare(self, job: CampaignJob, areas: Sequence[Area]) -> int:
        """How many chips of these areas a running job could give up and still run."""
        submission, allocation = job.submission, job.allocation
        if not submission.flexible:
            return 0
        least = submission.fewest_sets * submission.set_chips
        return max(min(allocation.held - least, allocation.held_within(areas)), 0)

    def shrink(self, job: CampaignJob, count: int, areas: Sequence[Area]) -> None:
        """Take chips that it `can_spare`. It is stopped as by a failure, but needs no `detect`."""
        allocation = job.allocation
        running = allocation.running
        job.update_ledger()
        allocation.shrink(count, areas)
        self.queue.growing[job] = None
        self.queue.update_end(job)
        if job.groups and job.groups.waiting:
            self.queue.replacing[job] = None
        if allocation.running == running:
            return
        self.log.add("shrink", job, chips=allocation.running)
        if job.at_work and job.groups:
            self.groups.reconfigure(job)
        elif job.at_work:
            job.enter("restart")
            job.drop_partial_step()
            self.changes.update_pace(job)
            job.interrupt(Shrunk())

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
            self.queue.update_end(job)
            self.log.add("grow", job, chips=allocation.at_work)
        return grown
