"""Keeps each service's chips in step with its demand."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from simpy.events import ProcessGenerator

from sim.campaign.changes import PendingChanges
from sim.campaign.clock import CampaignClock
from sim.campaign.history import EventLog
from sim.campaign.job_state import CampaignJob
from sim.campaign.limits import EventBudget
from sim.campaign.pool import ChipPool
from sim.campaign.scheduler.preemption import Preemptor
from sim.campaign.scheduler.queue import JobQueue
from sim.campaign.service import ServiceState
from sim.fabric.arrays import Ints


@dataclass
class Services:
    """A service takes free chips ahead of the queue, and then those of lower priorities."""

    clock: CampaignClock
    pool: ChipPool
    queue: JobQueue
    preemptor: Preemptor
    changes: PendingChanges
    log: EventLog
    budget: EventBudget
    on_preempt: Callable[[CampaignJob], None]
    started: dict[ServiceState, int] = field(default_factory=dict)
    """Those that have started, and how many chips the `events` last gave each."""

    @property
    def all(self) -> list[ServiceState]:
        return self.preemptor.services

    def submit(self, service: ServiceState) -> None:
        self.queue.join(service)
        self.all.append(service)
        self.all.sort(key=self._rank)
        self.clock.process(self._follow_demand(service))

    def serve(self, *, before_queue: bool) -> None:
        """Give services what they are short of. A new one waits for queued jobs that outrank it."""
        for service in self.all:
            if before_queue and service not in self.started:
                rank = self._rank(service)
                if any(self._rank(head) < rank for head in self.queue.heads()):
                    continue
            if (short := service.short) > (free := service.free_chips):
                for job in self.preemptor.free_for(service, short - free):
                    self.on_preempt(job)
                if service.free_chips > free:
                    self.changes.reschedule()
            service.take_free_chips()
            if service not in self.started and (len(service.chips) or not service.asked):
                service.start_s, service.status = self.clock.now, "running"
                service.domains = self.pool.count_domains(service.chips) if service.asked else 0
                self.started[service] = len(service.chips)
                self.log.add("start", service, chips=len(service.chips))

    def log_changes(self) -> None:
        for service, before in self.started.items():
            if (held := len(service.chips)) != before:
                self.log.add("grow" if held > before else "shrink", service, chips=held)
                self.started[service] = held

    def falls(self) -> Iterator[tuple[float, Ints]]:
        """When services will give chips back within a period, and which. Rises are left out."""
        for service in self.all:
            held = len(service.chips)
            changes = service.demand_from(self.clock.now)
            for time, asked in islice(changes, 1, len(service.spec.demand)):
                if asked < held:
                    yield time, service.chips[asked:held]
                    held = asked

    def _follow_demand(self, service: ServiceState) -> ProcessGenerator:
        for time, asked in service.demand_from(self.clock.now):
            if time > self.clock.now:
                yield self.clock.at(time)
            self.budget.spend()
            service.update_ledger()
            service.asked = asked
            service.give_back(len(service.chips) - asked)
            self.changes.reschedule()

    def _rank(self, job: CampaignJob) -> tuple[int, int]:
        return -job.submission.priority, self.queue.turn[job]
