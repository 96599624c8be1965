"""One pass of the scheduler: replacements, services, growth, the queue, evictions, deadlocks."""

from dataclasses import dataclass
from functools import partial

from sim.campaign.changes import PendingChanges
from sim.campaign.failures.stragglers import Stragglers
from sim.campaign.job_state import CampaignJob
from sim.campaign.scheduler.growth import Growth
from sim.campaign.scheduler.policies import PolicyTools, StartJobs
from sim.campaign.scheduler.replica_groups import ReplicaGroups
from sim.campaign.scheduler.watchdog import Watchdog


@dataclass
class Dispatcher:
    """Applies the rules that hold under every policy, a user's own included."""

    tools: PolicyTools
    growth: Growth
    groups: ReplicaGroups
    stragglers: Stragglers
    watchdog: Watchdog
    changes: PendingChanges
    start_jobs: StartJobs

    def dispatch(self) -> None:
        """Hand out chips. Ending a job frees more and asks for another pass, so this one stops."""
        changes, queue, services = self.changes, self.tools.queue, self.tools.services
        changes.needs_scheduling = False
        if changes.needs_fit_check:
            changes.needs_fit_check = False
            self.watchdog.fail_if_too_large(list(queue.queued))
        if queue.replacing:
            self._replace_dead_chips()
        if services.all:
            services.serve(before_queue=True)
        if queue.growing:
            self._top_up()
        if queue.queued and not changes.needs_scheduling:
            self._serve_queue()
        if services.all and not changes.needs_scheduling:
            services.serve(before_queue=False)
            services.log_changes()
        if not changes.needs_scheduling:
            self.stragglers.look_again()
            self.watchdog.break_deadlock()

    def _serve_queue(self) -> None:
        """Once the head has started, it may be a running job's turn for more chips."""
        queue = self.tools.queue
        starts = queue.starts
        self.start_jobs()
        if queue.starts > starts and (queue.growing or queue.replacing):
            self._replace_dead_chips()
            self._top_up()

    def _top_up(self) -> None:
        for job in list(self.tools.queue.growing):
            self.growth.top_up(job)

    def _replace_dead_chips(self) -> None:
        """Crashed jobs take free chips first. Under `priority` they take lower jobs' too."""
        queue, preempts = self.tools.queue, self.tools.spec.policy == "priority"
        jobs = list(queue.replacing)
        if preempts:
            jobs.sort(key=lambda job: -job.submission.priority)
        for job in jobs:
            if job.starved:
                self.watchdog.fail_if_hopeless(job)
            if job.activity == "waiting" or (job.at_work and job.groups and job.groups.waiting):
                if preempts:
                    self.tools.preemptor.replace(job, partial(self._fill, job))
                else:
                    self._fill(job)
            if job.starved:
                self.watchdog.fail_if_irreplaceable(job)
            if job.activity != "waiting" and not (job.groups and job.groups.waiting):
                del queue.replacing[job]  # it restarts, has ended, or was preempted

    def _fill(self, job: CampaignJob) -> None:
        (self.groups if job.at_work else self.tools.allocator).replace(job, self.growth.room(job))
