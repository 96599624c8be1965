"""Stopping jobs: at once, after silent corruption, and by failures of their own software."""

from collections.abc import Sequence
from dataclasses import dataclass

from simpy.events import ProcessGenerator

from sim.campaign.allocation import Allocation
from sim.campaign.clock import FAILURES, CampaignClock
from sim.campaign.failures.hazards import Hazard
from sim.campaign.failures.incidents import Incident
from sim.campaign.history import EventLog
from sim.campaign.interrupts import Crashed
from sim.campaign.job_state import CampaignJob
from sim.campaign.limits import EventBudget
from sim.campaign.scheduler.replica_groups import ReplicaGroups
from sim.fabric.arrays import Ints


@dataclass
class Crashes:
    """What a failure does to a job: which part of it stops, and which of its state is lost."""

    clock: CampaignClock
    groups: ReplicaGroups
    log: EventLog

    def hit(self, job: CampaignJob, chips: Ints, incident: Incident) -> None:
        """A failure takes out these chips, on some of which the job is at work."""
        cause, component = incident.cause, incident.part.label
        job.checkpoints.lose(chips)
        if job.submission.flexible and not job.reloads:
            mine = job.allocation.at_work_among(chips)
            job.reloads = job.allocation.wipe(mine, lasting=incident.end > self.clock.now)
            job.kept_by_peers |= not job.reloads
            if job.groups and not job.reloads:
                self.stop_groups(job, job.groups.groups_on(mine), cause, component)
                return
        self.stop(job, cause, component)

    def stop(self, job: CampaignJob, cause: str, component: str, extra_s: float = 0.0) -> None:
        """Interrupt a job, unless it is down or holds no chips. `extra_s` adds to `detect`."""
        if job.holds_chips and not job.is_down:
            job.interrupt(Crashed(cause, component, job.recovery.detect + extra_s))
        elif job.reloads:  # it may have lost the checkpoint that it went back to
            job.roll_back()

    def stop_groups(
        self, job: CampaignJob, hit: list[int], cause: str, component: str, extra_s: float = 0.0
    ) -> None:
        if self.groups.stop(job, hit, job.recovery.detect + extra_s):
            job.count_setback()
            self.log.interruption(job, component, cause)

    def corrupt(
        self,
        jobs: Sequence[CampaignJob],
        found_after: float,
        cause: str,
        component: str,
        extra_s: float = 0.0,
    ) -> ProcessGenerator:
        """Let jobs run on for `found_after`, then crash them back to a checkpoint they have now."""
        good = [tuple(job.checkpoints.newest) for job in jobs]
        for job in jobs:
            job.corruptions += 1
            self.log.add("corruption", job, component, cause=cause)
        yield self.clock.at(self.clock.now + found_after, FAILURES)
        for job, checkpoints in zip(jobs, good, strict=True):
            if job.activity != "ended":
                job.corruptions -= 1
                job.checkpoints.discard_since(checkpoints)
                job.reloads = True
                self.stop(job, cause, component, extra_s)
        yield self.clock.timeout(0)  # the jobs handle their interrupts before anything follows


@dataclass
class SoftwareFailures:
    """Failures that strike each running job at the same rate, and harm no hardware."""

    clock: CampaignClock
    hazards: Sequence[Hazard]
    crashes: Crashes
    log: EventLog
    budget: EventBudget

    def expose(self, job: CampaignJob) -> None:
        """A job has started. It suffers these failures for as long as it keeps its allocation."""
        for hazard in self.hazards:
            self.clock.process(self._arrive(job, job.allocation, hazard))

    def _arrive(self, job: CampaignJob, allocation: Allocation, hazard: Hazard) -> ProcessGenerator:
        while True:
            yield self.clock.at(self.clock.now + hazard.draw_gap(), FAILURES)
            if not job.holds_chips or job.allocation is not allocation:
                return
            self.budget.spend()
            if not job.is_down:
                self.clock.process(self._strike(job, hazard, hazard.draw_repair()))

    def _strike(self, job: CampaignJob, hazard: Hazard, repair_s: float) -> ProcessGenerator:
        cause = hazard.failure.cause
        if delay := hazard.failure.found_after:
            yield from self.crashes.corrupt([job], delay, cause, "software", repair_s)
        elif job.groups and job.at_work:
            group = hazard.draw_one_of(job.groups.full_sets)
            self.crashes.stop_groups(job, [group], cause, "software", repair_s)
        else:
            self.crashes.stop(job, cause, "software", repair_s)
        self.log.add("failure", job, "software", 0.0, cause)
