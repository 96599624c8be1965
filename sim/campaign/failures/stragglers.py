"""Noticing the slow nodes that a job with `evict_below` would rather replace."""

import numpy as np
from simpy.events import ProcessGenerator

from sim.campaign.clock import FAILURES, CampaignClock
from sim.campaign.failures.outages import Outages
from sim.campaign.history import EventLog
from sim.campaign.interrupts import StragglerFound
from sim.campaign.job_state import CampaignJob
from sim.campaign.parts import taken_out
from sim.campaign.pool import ChipPool, Slowdown
from sim.campaign.scheduler.replica_groups import ReplicaGroups
from sim.fabric.arrays import Ints


class Stragglers:
    """A job notices a straggler after `detect`, and evicts it once it can run without that node."""

    def __init__(
        self,
        clock: CampaignClock,
        pool: ChipPool,
        outages: Outages,
        groups: ReplicaGroups,
        log: EventLog,
    ) -> None:
        self._clock, self._pool, self._outages = clock, pool, outages
        self._groups, self._log = groups, log
        self._detecting: set[tuple[CampaignJob, Slowdown]] = set()
        self._noticed: dict[tuple[CampaignJob, Slowdown], None] = {}
        """Those that could not be evicted when they were found."""

    def watch(self, job: CampaignJob) -> None:
        """Look for a job's stragglers. Called at each new pace, and after each pause."""
        if job.recovery.evict_below and job.holds_chips:
            for slowdown in job.allocation.slowdowns:
                on_nodes = not (slowdown.part.uplink or slowdown.part.site_link)
                if slowdown.factor < job.recovery.evict_below and on_nodes:
                    self._look(job, slowdown)

    def look_again(self) -> None:
        """Chips may have come free."""
        for job, slowdown in list(self._noticed):
            if not (job.holds_chips and slowdown in job.allocation.slowdowns):
                del self._noticed[job, slowdown]
            elif job.activity == "running" and self.can_evict(job, slowdown):
                self._look(job, slowdown)

    def can_evict(self, job: CampaignJob, slowdown: Slowdown) -> bool:
        """Whether the job has a replacement, or can go on with at least half of its chips."""
        allocation = job.allocation
        if slowdown not in allocation.slowdowns:
            return False
        chips = allocation.running_among(self._on_slow_nodes(job, slowdown))
        lost, least = len(chips), job.submission.least_chips * job.submission.starts_small
        if job.groups:
            lost = len(job.groups.groups_on(chips)) * job.submission.set_chips
        can_shrink = job.submission.flexible and allocation.replica_sets > 1
        can_shrink &= allocation.running - lost >= max(lost, least)
        return can_shrink or allocation.can_replace(chips)

    def send_for_repair(self, job: CampaignJob, slowdown: Slowdown) -> None:
        """Take a job's chips on the slow nodes out of service until the slowdown ends."""
        chips, label = self._on_slow_nodes(job, slowdown), slowdown.part.label
        self._log.add("evict", job, label, slowdown.factor, slowdown.cause)
        self._log.interruption(job, label, slowdown.cause)
        self._outages.take_out(chips, slowdown.end, label, slowdown.cause)

    def _look(self, job: CampaignJob, slowdown: Slowdown) -> None:
        if (job, slowdown) not in self._detecting:
            self._detecting.add((job, slowdown))
            delay = 0.0 if (job, slowdown) in self._noticed else job.recovery.detect
            self._clock.process(self._detect(job, slowdown, delay))

    def _detect(self, job: CampaignJob, slowdown: Slowdown, delay: float) -> ProcessGenerator:
        yield self._clock.at(self._clock.now + delay, FAILURES)
        self._detecting.remove((job, slowdown))
        if not (job.at_work and slowdown in job.allocation.slowdowns):
            return
        self._noticed[job, slowdown] = None
        if job.activity != "running" or not self.can_evict(job, slowdown):
            return
        if groups := job.groups:
            chips = groups.at_work_among(self._on_slow_nodes(job, slowdown))
            self._groups.stop(job, groups.groups_on(chips), 0.0)
            self.send_for_repair(job, slowdown)
        else:
            job.interrupt(StragglerFound(slowdown))

    def _on_slow_nodes(self, job: CampaignJob, slowdown: Slowdown) -> Ints:
        """The job's chips, spares included, on the nodes that a slowdown touches."""
        chips = taken_out(self._pool.fleet, slowdown.chips, "node")
        return np.compress(self._pool.owner[chips] == job.submission.index, chips)
