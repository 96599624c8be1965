"""One pass of the scheduler: replacements, growth, the queue, evictions, and then deadlocks."""

from dataclasses import dataclass

from sim.campaign.changes import PendingChanges
from sim.campaign.failures.stragglers import Stragglers
from sim.campaign.job_state import CampaignJob
from sim.campaign.replica_groups import ReplicaGroups
from sim.campaign.scheduler.allocator import Allocator
from sim.campaign.scheduler.policies import StartJobs
from sim.campaign.scheduler.queue import JobQueue
from sim.campaign.scheduler.watchdog import Watchdog


@dataclass
class Dispatcher:
    """Applies the rules that hold under every policy, a user's own included."""

    queue: JobQueue
    allocator: Allocator
    groups: ReplicaGroups
    stragglers: Stragglers
    watchdog: Watchdog
    changes: PendingChanges
    start_jobs: StartJobs

    def dispatch(self) -> None:
        """Hand out chips. Ending a job frees more and asks for another pass, so this one stops."""
        changes, queue = self.changes, self.queue
        changes.needs_scheduling = False
        if changes.needs_fit_check:
            changes.needs_fit_check = False
            self.watchdog.fail_if_too_large(list(queue.queued))
        self._serve_running_jobs()
        if (queued := len(queue.queued)) and not changes.needs_scheduling:
            self.start_jobs()
            if len(queue.queued) < queued and (queue.growing or queue.replacing):
                changes.reschedule()  # it may be their turn now
        if not changes.needs_scheduling:
            self.stragglers.look_again()
            self.watchdog.break_deadlock()

    def _serve_running_jobs(self) -> None:
        """Crashed jobs take free chips before any other job can."""
        queue = self.queue
        for job in list(queue.replacing):
            if job.starved:
                self.watchdog.fail_if_hopeless(job)
            self._replace(job)
            if job.starved:
                self.watchdog.fail_if_irreplaceable(job)
            if job.activity != "waiting" and not (job.groups and job.groups.waiting):
                del queue.replacing[job]  # it restarts, has failed, or was preempted
        for job in list(queue.growing):
            self.allocator.top_up(job)

    def _replace(self, job: CampaignJob) -> None:
        if job.activity == "waiting":
            self.allocator.replace(job)
        elif job.groups and job.groups.waiting and job.at_work:
            self.groups.replace(job, self.allocator.room(job))
