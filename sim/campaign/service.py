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
        self._compute_s = np.zeros(pool.fabric.chips)
        """For each chip: the times at which it was given back, less those at which it was taken."""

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

    def take_free_chips(self) -> None:
        """As many as it is short of."""
        if wanted := min(self.short, self._pool.free.count):
            self.update_ledger()
            chips = self._pool.free.packed(wanted, near=self.chips[-1:])
            self._pool.claim(chips, self.submission.index)
            self._pool.last_job[chips] = self.submission.index
            self._compute_s[chips] -= self._env.now
            self.submission.charge(wanted)
            self.chips = np.append(self.chips, chips)

    def give_back(self, chips: int) -> None:
        if chips > 0:
            self.lose(self.chips[-chips:])

    def lose(self, chips: Ints) -> None:
        self.update_ledger()
        self._pool.release(chips)
        self._compute_s[chips] += self._env.now
        self.submission.charge(-len(chips))
        self.chips = self.chips[self._pool.owner[self.chips] == self.submission.index]

    def update_ledger(self) -> None:
        start, now, held = self._updated_s, self._env.now, len(self.chips)
        self._updated_s, stretches = now, self.ledger.stretches
        self.asked_chip_s += (now - start) * self.asked
        if held and now > start:
            self.ledger.chip_s["compute"] += (now - start) * held
            if stretches and (stretches[-1].end_s, stretches[-1].chips) == (start, held):
                stretches[-1].end_s = now
            else:
                stretches.append(WorkStretch(start, now, held, 0.0, 0.0, 1.0))

    def close_ledger(self, compute_s: Floats) -> None:
        self.give_back(len(self.chips))
        compute_s += self._compute_s
