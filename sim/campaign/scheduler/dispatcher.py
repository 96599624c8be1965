"""One pass of the scheduler: replacements for crashed jobs, then the queue, then deadlocks."""

from dataclasses import dataclass

from sim.campaign.changes import PendingChanges
from sim.campaign.scheduler.allocator import Allocator
from sim.campaign.scheduler.policies import StartJobs
from sim.campaign.scheduler.queue import JobQueue
from sim.campaign.scheduler.watchdog import Watchdog


@dataclass
class Dispatcher:
    """Applies the rules that hold under every policy, a user's own included."""

    queue: JobQueue
    allocator: Allocator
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
        self._replace_dead_chips()
        if queue.queued and not changes.needs_scheduling:
            self.start_jobs()
        if not changes.needs_scheduling:
            self.watchdog.break_deadlock()

    def _replace_dead_chips(self) -> None:
        """Crashed jobs take free chips before any queued job can."""
        for job in list(self.queue.replacing):
            if job.activity == "waiting":
                self.watchdog.fail_if_hopeless(job)
            if job.activity == "waiting" and not self.allocator.replace(job):
                self.watchdog.fail_if_irreplaceable(job)
            if job.activity != "waiting":  # it restarts, has failed, or was preempted
                del self.queue.replacing[job]
