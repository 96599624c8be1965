"""Noticing the slow nodes that a job with `evict_below` would rather replace."""

import numpy as np
from simpy.events import ProcessGenerator

from sim.campaign.clock import FAILURES, CampaignClock
from sim.campaign.failures.incidents import taken_out
from sim.campaign.failures.outages import Outages
from sim.campaign.interrupts import StragglerFound
from sim.campaign.job_state import CampaignJob
from sim.campaign.pool import ChipPool, Slowdown
from sim.fabric.arrays import Ints


class Stragglers:
    """Interrupts a job `detect` after it meets a straggler, if it could run without that node."""

    def __init__(self, clock: CampaignClock, pool: ChipPool, outages: Outages) -> None:
        self._clock, self._pool, self._outages = clock, pool, outages
        self._detecting: set[tuple[CampaignJob, Slowdown]] = set()

    def watch(self, job: CampaignJob) -> None:
        """Begin to detect a job's stragglers. Called at each new pace and each checkpoint."""
        if not (job.recovery.evict_below and job.holds_chips):
            return
        for slowdown in job.allocation.slowdowns:
            straggles = slowdown.factor < job.recovery.evict_below and not slowdown.part.uplink
            if straggles and (job, slowdown) not in self._detecting:
                self._detecting.add((job, slowdown))
                self._clock.process(self._detect(job, slowdown))

    def send_for_repair(self, job: CampaignJob, slowdown: Slowdown) -> None:
        """Take a job's chips on the slow nodes out of service until the slowdown ends."""
        chips = self._on_slow_nodes(job, slowdown)
        self._outages.take_out(chips, slowdown.end, slowdown.part.label, slowdown.cause)

    def _detect(self, job: CampaignJob, slowdown: Slowdown) -> ProcessGenerator:
        yield self._clock.at(self._clock.now + job.recovery.detect, FAILURES)
        self._detecting.remove((job, slowdown))
        if job.activity == "running" and slowdown in job.allocation.slowdowns:
            chips = job.allocation.at_work_among(self._on_slow_nodes(job, slowdown))
            # Only an elastic job has several replica sets. It gives up at most half of its chips.
            can_shrink = (
                job.allocation.replica_sets > 1 and 2 * len(chips) <= job.allocation.at_work
            )
            if can_shrink or job.allocation.can_replace(chips):
                job.interrupt(StragglerFound(slowdown))

    def _on_slow_nodes(self, job: CampaignJob, slowdown: Slowdown) -> Ints:
        """The job's chips, spares included, on the nodes that a slowdown touches."""
        chips = taken_out(self._pool.fabric, slowdown.chips, "node")
        return np.compress(self._pool.owner[chips] == job.submission.index, chips)
