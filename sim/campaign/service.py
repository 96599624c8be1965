"""What is known of a service at any instant: its demand, its chips, and how well it was served."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import count

import numpy as np
from simpy import Environment

from sim.campaign.checkpoints import CheckpointPlan
from sim.campaign.job_state import CampaignJob
from sim.campaign.ledger import WorkStretch
from sim.campaign.pool import ChipPool
from sim.campaign.submissions import Submission
from sim.fabric.arrays import NO_INTS, Floats, Ints
from sim.spec.service import ServiceJob


class ServiceState(CampaignJob):
    """It has no ranks, and so no `Allocation`: nothing crashes it, and it lets dead chips go."""

    def __init__(
        self, env: Environment, submission: Submission, plan: CheckpointPlan, pool: ChipPool
    ) -> None:
        super().__init__(env, submission, plan)
        assert isinstance(submission.job, ServiceJob)
        self.spec, self._pool = submission.job, pool
        self.chips: Ints = NO_INTS
        """In the order in which it took them. It gives the last back first."""
        self.asked = 0
        self.asked_chip_s = 0.0
        self.areas = pool.fleet.areas(self.spec.sites)
        """Each of its replicas is small, so it may use several kinds of hardware at once."""
        self._at_site = np.zeros(len(pool.fleet.spans), np.int64)

    @property
    def short(self) -> int:
        """How many more chips it would take."""
        return min(self.asked - len(self.chips), self.submission.quota_room)

    def demand_from(self, time: float) -> Iterator[tuple[float, int]]:
        """Each time and demand, from the one that holds at this time. It never ends."""
        demand, period = self.spec.demand, self.spec.period
        periods = int(time // period)
        starts = [periods * period + change.at for change in demand]
        for index in count(periods * len(demand) + bisect_right(starts, time) - 1):
            periods, place = divmod(index, len(demand))
            yield periods * period + demand[place].at, demand[place].chips

    @property
    def free_chips(self) -> int:
        """How many it could take."""
        return sum(self._pool.free.within(area).count for area in self.areas)

    def take_free_chips(self) -> None:
        """As many as it is short of."""
        for area in self.areas:
            free = self._pool.free.within(area)
            if wanted := min(self.short, free.count):
                self.update_ledger()
                chips = free.packed(wanted, near=self.chips[-1:])
                self._pool.claim(chips, self.submission.index)
                self._pool.last_job[chips] = self.submission.index
                self._book(chips, 1)
                self.chips = np.append(self.chips, chips)

    def give_back(self, chips: int) -> None:
        if chips > 0:
            self.lose(self.chips[-chips:])

    def lose(self, chips: Ints) -> None:
        self.update_ledger()
        self._pool.release(chips)
        self._book(chips, -1)
        self.chips = self.chips[self._pool.owner[self.chips] == self.submission.index]

    def _book(self, chips: Ints, change: int) -> None:
        self.ledger.add_move(chips, change)
        self._at_site += change * self._pool.fleet.count_by_site(chips)
        self.submission.charge(change * len(chips))

    def update_ledger(self) -> None:
        start, now, held = self._updated_s, self._env.now, len(self.chips)
        self._updated_s = now
        self.asked_chip_s += (now - start) * self.asked
        if held and now > start:
            self.ledger.chip_s["compute"] += (now - start) * held
            sites = tuple(self._at_site.tolist())
            self.ledger.add_stretch(WorkStretch(start, now, held, 0.0, 0.0, 1.0, sites))

    def close_ledger(self, compute_s: Floats) -> None:
        self.give_back(len(self.chips))
        for stretch in self.ledger.stretches:
            stretch.compute_s = stretch.active_s = (stretch.end_s - stretch.start_s) * stretch.chips
        self.ledger.credit_chips(compute_s)
