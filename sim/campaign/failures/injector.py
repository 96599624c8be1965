"""What a hardware fault does when it arrives: it crashes the jobs that it hits, or slows them."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from simpy.events import ProcessGenerator

from sim.campaign.changes import PendingChanges
from sim.campaign.clock import FAILURES, CampaignClock
from sim.campaign.failures.crashes import Crashes
from sim.campaign.failures.incidents import Incident
from sim.campaign.failures.outages import Outages
from sim.campaign.history import EventLog
from sim.campaign.job_state import CampaignJob
from sim.campaign.limits import EventBudget
from sim.campaign.parts import taken_out, touched
from sim.campaign.pool import ChipPool, Slowdown
from sim.fabric.arrays import Ints
from sim.spec.faults import Component


@dataclass
class FaultInjector:
    """Applies incidents to the cluster, whether they are scripted, logged or random."""

    clock: CampaignClock
    pool: ChipPool
    jobs: Sequence[CampaignJob]
    crashes: Crashes
    outages: Outages
    changes: PendingChanges
    log: EventLog
    budget: EventBudget
    on_fault: Callable[[], None]

    def inject(self, incidents: Iterable[Incident]) -> ProcessGenerator:
        """The process that applies each of these incidents, which are in order of time."""
        for incident in incidents:
            yield self.clock.at(incident.start, FAILURES)
            self.budget.spend()
            chips = touched(self.pool.fleet, incident.part)
            if incident.random and len(chips) and self.pool.all_down(chips):
                continue
            if incident.found_after:
                self.clock.process(self._fail_silently(incident, chips))
            else:
                self._apply(incident, chips)

    def _apply(self, incident: Incident, chips: Ints) -> None:
        if incident.crashes:
            self._fail(incident, chips)
        else:
            self._slow_down(incident, chips)

    def _fail(self, incident: Incident, chips: Ints) -> None:
        """Crash the jobs on the part's chip, node or domain, and take that out of service."""
        if not len(chips := self.pool.delivered(chips)):
            return
        chips = self.pool.delivered(taken_out(self.pool.fleet, chips, incident.takes_out))
        jobs = self._jobs_on(chips)
        self._record(incident, jobs)
        for job in jobs:
            self.crashes.hit(job, chips, incident)
        if incident.end > self.clock.now:
            self.outages.take_out(chips, incident.end, incident.part.label, incident.cause)

    def _fail_silently(self, incident: Incident, chips: Ints) -> ProcessGenerator:
        """Corrupt the jobs that are on the part now. When that is found, the part fails openly.

        `corrupt` crashes those jobs, wherever they are by then. The open failure reaches whichever
        jobs are on the part by then, and does not crash again one that is already down.
        """
        jobs, label = self._jobs_on(chips), incident.part.label
        yield from self.crashes.corrupt(jobs, incident.found_after, incident.cause, label)
        self._apply(replace(incident, start=incident.start + incident.found_after), chips)

    def _slow_down(self, incident: Incident, chips: Ints) -> None:
        jobs = self._jobs_using(incident.part, chips)
        self._record(incident, jobs)
        if incident.factor < 1 and incident.end > incident.start:
            slowdown = Slowdown(incident.part, incident.factor, incident.end, incident.cause, chips)
            self.pool.add_slowdown(slowdown)
            for job in jobs:
                if not job.groups or job.groups.feels(slowdown):
                    job.allocation.slowdowns[slowdown] = None
                    self.changes.update_pace(job)
            if incident.end < math.inf:
                self.clock.process(self._end_slowdown(incident, slowdown))

    def _end_slowdown(self, incident: Incident, slowdown: Slowdown) -> ProcessGenerator:
        yield self.clock.at(incident.end)
        self.pool.remove_slowdown(slowdown)
        for job in self._jobs_using(slowdown.part, slowdown.chips):
            job.allocation.slowdowns.pop(slowdown, None)
            self.changes.update_pace(job)
        self.log.add("repair", None, incident.part.label, 1.0, incident.cause)
        if incident.flaps > 1:  # it stays up for as long as it was down
            start, length = 2 * incident.end - incident.start, incident.end - incident.start
            again = replace(incident, start=start, end=start + length, flaps=incident.flaps - 1)
            yield from self.inject([again])

    def _record(self, incident: Incident, jobs: Sequence[CampaignJob]) -> None:
        first = jobs[0] if jobs else None
        self.log.add(incident.kind, first, incident.part.label, incident.factor, incident.cause)
        self.on_fault()

    def _jobs_on(self, chips: Ints) -> list[CampaignJob]:
        return [self.jobs[index] for index in self.pool.jobs_at_work(chips)]

    def _jobs_using(self, part: Component, chips: Ints) -> list[CampaignJob]:
        if part.site_link:
            return [job for job in self.outages.queue.running if job.allocation.may_cross_sites]
        return self._jobs_on(chips)
