"""Stopping jobs: at once, after silent corruption, and by failures of their own software."""

from collections.abc import Sequence
from dataclasses import dataclass

from simpy.events import ProcessGenerator

from sim.campaign.allocation import Allocation
from sim.campaign.clock import FAILURES, CampaignClock
from sim.campaign.failures.hazards import Hazard
from sim.campaign.history import EventLog
from sim.campaign.interrupts import Crashed
from sim.campaign.job_state import CampaignJob
from sim.campaign.limits import EventBudget
from sim.spec.failures import Failure


def crash(job: CampaignJob, cause: str, component: str, extra_s: float = 0.0) -> None:
    """Interrupt a job, unless it is already down or holds no chips. `extra_s` adds to `detect`."""
    if job.holds_chips and not job.is_down:
        job.interrupt(Crashed(cause, component, job.recovery.detect + extra_s))


def corrupt(
    clock: CampaignClock,
    log: EventLog,
    jobs: Sequence[CampaignJob],
    found_after: float,
    cause: str,
    component: str,
    extra_s: float = 0.0,
) -> ProcessGenerator:
    """Let jobs run on for `found_after`, then crash them back to the checkpoint they have now."""
    last_good = [job.saved for job in jobs]
    for job in jobs:
        log.add("corruption", job, component, cause=cause)
    yield clock.at(clock.now + found_after, FAILURES)
    for job in jobs:
        crash(job, cause, component, extra_s)
    yield clock.timeout(0)  # the jobs handle their interrupts first
    for job, progress in zip(jobs, last_good, strict=True):
        if job.activity != "ended":
            job.roll_back(progress)


@dataclass
class SoftwareFailures:
    """Failures that strike each running job at the same rate, and harm no hardware."""

    clock: CampaignClock
    hazards: Sequence[Hazard]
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
                self.clock.process(self._strike(job, hazard.failure, hazard.draw_repair()))

    def _strike(self, job: CampaignJob, failure: Failure, repair_s: float) -> ProcessGenerator:
        cause = failure.cause
        if delay := failure.found_after:
            yield from corrupt(self.clock, self.log, [job], delay, cause, "software", repair_s)
        else:
            crash(job, cause, "software", repair_s)
        self.log.add("failure", job, "software", 0.0, cause)
