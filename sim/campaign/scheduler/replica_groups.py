"""How the groups of a `replica` job stop and rejoin, while the job's own process runs on."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from simpy import Environment

from sim.campaign.changes import PendingChanges
from sim.campaign.group_allocation import GroupAllocation
from sim.campaign.history import EventLog
from sim.campaign.interrupts import Halted
from sim.campaign.job_state import CampaignJob
from sim.campaign.scheduler.queue import JobQueue


@dataclass
class ReplicaGroups:
    """Takes a stopped group through detection, the wait for chips and its restart.

    Each of those ends by a timer or by the scheduler. A process for each would cost twice as much.
    """

    env: Environment
    queue: JobQueue
    changes: PendingChanges
    log: EventLog

    def stop(self, job: CampaignJob, hit: Iterable[int], detect_s: float) -> bool:
        """Stop these groups. Returns False if all were down already, and only lose more chips."""
        groups = job.groups
        assert groups
        hit = [x for x in hit if groups.stopped.get(x, "restart") == "restart"]
        job.update_ledger()
        running = groups.running
        for group in hit:
            groups.enter(group, "detection")
            self._after(detect_s, job, groups, group, self._ask_for_chips)
        if groups.running < running:
            self.reconfigure(job)
        return bool(hit)

    def reconfigure(self, job: CampaignJob) -> None:
        """Some running groups have left, which stalls the others."""
        self.changes.update_pace(job)
        if job.allocation.running:
            job.stalled_until = self.env.now + job.recovery.reconfigure
        else:
            job.stalled_until = 0.0
            job.interrupt(Halted())

    def replace(self, job: CampaignJob, room: int) -> None:
        """Restart the waiting groups that can be made whole, with up to `room` more chips."""
        groups = job.groups
        assert groups
        job.update_ledger()
        for group in groups.fill_waiting(room):
            groups.enter(group, "restart")
            self._after(job.plan.rejoin_s, job, groups, group, self._rejoin)

    def _after(
        self,
        seconds: float,
        job: CampaignJob,
        groups: GroupAllocation,
        group: int,
        then: Callable[[CampaignJob, GroupAllocation, int], None],
    ) -> None:
        def wake(timer: object) -> None:
            if groups.timers.get(group) is timer:
                job.update_ledger()
                then(job, groups, group)

        groups.timers[group] = timer = self.env.timeout(seconds)
        timer.callbacks.append(wake)

    def _ask_for_chips(self, job: CampaignJob, groups: GroupAllocation, group: int) -> None:
        groups.enter(group, "waiting")
        self.queue.replacing[job] = None
        self.changes.reschedule()

    def _rejoin(self, job: CampaignJob, groups: GroupAllocation, group: int) -> None:
        kind = "grow" if group in groups.absent else "resume"
        groups.rejoin(group)
        self.log.add(kind, job, chips=groups.running)
        self.queue.update_end(job)
        self.changes.update_pace(job)
