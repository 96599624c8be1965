"""Taking chips out of service, and putting them back when they are repaired."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sim.campaign.changes import PendingChanges
from sim.campaign.clock import CampaignClock
from sim.campaign.history import EventLog
from sim.campaign.job_state import CampaignJob
from sim.campaign.pool import NOBODY, ChipPool
from sim.campaign.scheduler.queue import JobQueue
from sim.fabric.arrays import Ints, members


@dataclass
class Outages:
    """Keeps the pool and the jobs' allocations in step as chips go down and come back."""

    clock: CampaignClock
    pool: ChipPool
    jobs: Sequence[CampaignJob]
    queue: JobQueue
    changes: PendingChanges
    log: EventLog

    def take_out(self, chips: Ints, until: float, component: str, cause: str) -> None:
        for job, lost in self._by_owner(self.pool.take_out(chips, until)):
            job.lose(lost)
            if job.holds_chips:  # a service has let them go
                self.queue.growing[job] = None
        self.changes.reschedule(check_fit=until == math.inf)
        if until < math.inf:
            self.clock.at(until).callbacks.append(lambda _: self._repair(chips, component, cause))

    def _repair(self, chips: Ints, component: str, cause: str) -> None:
        for job, repaired in self._by_owner(self.pool.put_back(chips)):
            job.update_ledger()
            job.allocation.regain(repaired)
        self.log.add("repair", None, component, 1.0, cause)
        self.changes.reschedule()

    def _by_owner(self, chips: Ints) -> list[tuple[CampaignJob, Ints]]:
        owners = self.pool.owner[chips]
        if len(found := set(owners.tolist())) == 1:  # the usual case, and far quicker
            return [(self.jobs[owner], chips) for owner in found if owner != NOBODY]
        groups = members(owners.astype(np.int64))
        return [(self.jobs[owner], chips[rows]) for owner, rows in groups if owner != NOBODY]
