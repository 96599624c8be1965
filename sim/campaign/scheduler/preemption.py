"""Takes chips from jobs of a lower priority: for a queued job, for replacements, for a service."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from sim.campaign.job_state import CampaignJob
from sim.campaign.pool import ChipPool
from sim.campaign.scheduler.allocator import Allocator
from sim.campaign.scheduler.growth import Growth
from sim.campaign.scheduler.queue import JobQueue
from sim.campaign.scheduler.reservation import Reservation
from sim.campaign.service import ServiceState
from sim.fabric.arrays import Ints


class Preemptor:
    """The lowest priority goes first, and of those the latest to start. None goes in vain."""

    def __init__(
        self, pool: ChipPool, queue: JobQueue, allocator: Allocator, growth: Growth
    ) -> None:
        self._pool, self._allocator, self._growth = pool, allocator, growth
        self._running: dict[int, dict[CampaignJob, None]] = defaultdict(dict)
        self.services: list[ServiceState] = []
        """Those that have been submitted, the highest priority first."""
        queue.listeners.append(self._track)

    def start(self, head: CampaignJob) -> bool:
        """Start a queued job on the chips of lower ones, if those are enough."""
        if self._any_below(head):
            reservation = Reservation.to_start(self._pool, head, self._allocator.spares(head))
            self._clear(head, reservation, lambda: self._allocator.start(head))
        return head.holds_chips

    def replace(self, job: CampaignJob, fill: Callable[[], object]) -> None:
        """Have a crashed job `fill` its gaps, after freeing what it needs of lower jobs' chips."""
        allocation = job.allocation
        if not (self._any_below(job) and allocation.replacements_wanted()):
            fill()
            return
        leftovers = allocation.leftovers()

        def reserve(bundles: int) -> Reservation:
            needed = bundles * allocation.bundle
            found = Reservation(self._pool, needed, lambda x: allocation.usable(x) >= bundles)
            found.add(leftovers)
            return found

        everything = reserve(0)
        for other in self._below(job):
            everything.add(_chips_of(other))
        self._clear(job, reserve(allocation.replacements_wanted(everything.chips)), fill)

    def free_for(self, service: ServiceState, count: int) -> list[CampaignJob]:
        """Free so many chips, or all that lower jobs have. Returns the jobs that it preempted.

        At each priority, jobs that can shrink do so before any is preempted.
        """
        taken: dict[CampaignJob, int] = {}
        can_spare = cache(partial(self._can_spare, service))
        surplus = -count
        for job, chips in self._offers(service):
            if surplus >= 0:
                break
            surplus += chips - taken.get(job, 0)
            taken[job] = chips
        for job in reversed(taken):  # spare those that need not be preempted after all
            if 0 < (beyond := taken[job] - can_spare(job)) <= surplus:
                taken[job] -= beyond
                surplus -= beyond
        preempted = [job for job, chips in taken.items() if chips > can_spare(job)]
        for job in preempted:
            self._allocator.preempt(job)
            del taken[job]
        for job, chips in reversed(taken.items()):
            kept = min(chips, max(surplus, 0))
            surplus -= kept
            if chips > kept and isinstance(job, ServiceState):
                job.lose(self._within(service, job.chips)[kept - chips :])
            elif chips > kept:
                self._growth.shrink(job, chips - kept, service.areas)
        return preempted

    def _offers(self, service: ServiceState) -> Iterator[tuple[CampaignJob, int]]:
        """Lower jobs and how many chips each would give in all, in the order of asking."""
        for level in self._levels_below(service):
            jobs = list(self._at(level))
            yield from ((job, n) for job in jobs if (n := self._can_spare(service, job)))
            whole = (job for job in jobs if job.holds_chips)
            for job in sorted(whole, key=lambda job: job.submission.flexible):
                if service.spec.sites:
                    held = len(self._within(service, _chips_of(job)))
                else:
                    held = job.allocation.held
                if held:
                    yield job, held

    def _can_spare(self, service: ServiceState, job: CampaignJob) -> int:
        if isinstance(job, ServiceState):
            return len(self._within(service, job.chips))
        return self._growth.can_spare(job, service.areas)

    def _within(self, service: ServiceState, chips: Ints) -> Ints:
        """Those of the chips that the service may use."""
        sites = [site for area in service.areas for site in area.sites]
        return (
            chips[np.isin(self._pool.fleet.site_of(chips), sites)] if service.spec.sites else chips
        )

    def _clear(self, job: CampaignJob, reservation: Reservation, use: Callable[[], object]) -> None:
        """If lower jobs can make a reservation enough, take their chips and `use` them.

        A service gives up all of its chips, and then takes back as many as are left.
        """
        chosen = []
        for other in self._below(job):
            if reservation.enough:
                break
            reservation.add(_chips_of(other))
            chosen.append(other)
        if not reservation.enough:
            return
        services = []
        for other in [x for x in reversed(chosen) if not reservation.give_up(_chips_of(x))]:
            if isinstance(other, ServiceState):
                services.append(other)
                other.give_back(len(other.chips))
            else:
                self._allocator.preempt(other)
        use()
        for service in services:
            service.take_free_chips()

    def _any_below(self, job: CampaignJob) -> bool:
        return next(self._below(job), None) is not None

    def _below(self, job: CampaignJob) -> Iterator[CampaignJob]:
        return (other for level in self._levels_below(job) for other in self._at(level))

    def _levels_below(self, job: CampaignJob) -> list[int]:
        levels = {*self._running, *(service.submission.priority for service in self.services)}
        return sorted(level for level in levels if level < job.submission.priority)

    def _at(self, level: int) -> Iterator[CampaignJob]:
        """Services come first, since they lose no work."""
        yield from (
            x for x in reversed(self.services) if x.submission.priority == level and len(x.chips)
        )
        yield from reversed(self._running.get(level, {}))

    def _track(self, job: CampaignJob, change: int) -> None:
        level = job.submission.priority
        if change > 0:
            self._running[level][job] = None
        else:
            del self._running[level][job]
            if not self._running[level]:
                del self._running[level]


def _chips_of(job: CampaignJob) -> Ints:
    return job.chips if isinstance(job, ServiceState) else job.allocation.chips_held()
