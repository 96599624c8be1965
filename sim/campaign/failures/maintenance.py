"""Takes components out of service as planned, and drains the jobs that are on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from simpy.events import ProcessGenerator

from sim.campaign.clock import FAILURES, CampaignClock
from sim.campaign.failures.outages import Outages
from sim.campaign.history import EventLog
from sim.campaign.interrupts import Drained
from sim.campaign.job_state import CampaignJob
from sim.campaign.limits import EventBudget
from sim.campaign.pool import ChipPool
from sim.campaign.scheduler.replica_groups import ReplicaGroups
from sim.campaign.windows import MaintenanceWindows
from sim.fabric.arrays import Ints


@dataclass
class MaintenanceCrew:
    """A job with checkpoints has stopped to save by then: see `Checkpointer.next_due`."""

    clock: CampaignClock
    pool: ChipPool
    jobs: Sequence[CampaignJob]
    windows: MaintenanceWindows
    groups: ReplicaGroups
    outages: Outages
    log: EventLog
    budget: EventBudget
    on_window: Callable[[], None]

    def maintain(self, index: int) -> ProcessGenerator:
        """The process for one entry of `maintenance`."""
        entry, chips = self.windows.entries[index], self.windows.chips[index]
        for start in self.windows.starts_of(entry):
            yield self.clock.at(start, FAILURES)
            self.budget.spend()
            self.log.add("maintenance", None, entry.label, 0.0, "maintenance")
            for job in self.pool.jobs_at_work(chips):
                self._drain(self.jobs[job], chips, entry.label)
            self.outages.take_out(chips, start + entry.duration, entry.label, "maintenance")
            self.on_window()

    def _drain(self, job: CampaignJob, chips: Ints, label: str) -> None:
        job.update_ledger()
        mine, groups = job.allocation.at_work_among(chips), job.groups
        if job.submission.flexible and not job.reloads:
            lost = job.allocation.wipe(mine, lasting=True)
        else:
            lost = True
        if (
            job.plan.levels
            and not job.reloads
            and (lost or job.allocation.running_among(mine).size)
        ):
            self._complete_save(job, job.plan.level_before(chips))
        job.reloads = lost
        if groups and not lost:
            if not self.groups.stop(job, groups.groups_on(mine), 0.0):
                return
        elif job.is_down:
            if lost:
                job.roll_back()
            return
        else:
            job.interrupt(Drained())
        job.drains += 1
        self.log.add("drain", job, label, cause="maintenance")

    def _complete_save(self, job: CampaignJob, level: int) -> None:
        newest, survives = job.checkpoints.newest[level], job.plan.levels[level].spec.survives
        if job.progress > (newest.progress if newest else 0.0):
            job.keep(level, job.state)
            job.checkpoints.begun_s[level] = job.running_s
            self.log.add("checkpoint", job, survives, cause="maintenance")
