"""The layouts of a training job's islands, seen as one job's."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from sim.campaign.template import JobTemplate
from sim.fabric.arrays import Ints
from sim.spec.errors import ScenarioError
from sim.spec.training import TrainingJob


class IslandsTemplate:
    """It has what a campaign reads of a `JobTemplate`.

    Each island has a rank order of its own. The job's positions go through the islands in turn,
    and within each through one whole replica set after another.
    """

    def __init__(self, job: TrainingJob, islands: Sequence[JobTemplate]) -> None:
        assert job.islands
        self.rounds, self.islands = job.islands, islands
        self.chips = sum(x.chips for x in islands)
        self.replica_sets = sum(x.replica_sets for x in islands)
        self.replicas = sum(x.replicas for x in islands)
        self.tokens = sum(x.tokens for x in islands)
        self.state_bytes = sum(x.state_bytes for x in islands)
        """Between two exchanges, no two islands have the same weights."""
        self.consecutive_chips = self.chips // self.replica_sets
        sizes = {(x.chips // x.replica_sets, x.replicas // x.replica_sets) for x in islands}
        if len(sizes) > 1:
            found = " and ".join(f"{chips:,}" for chips, _ in sorted(sizes))
            raise ScenarioError(
                "in a campaign, the smallest part that can train alone must be the same on every "
                f"island, but it has {found} chips. Give the job's sites one `ranks_per_chip`, and "
                "make `tp` a multiple of it.",
                ("islands",),
            )
        runs = math.gcd(*(x.consecutive_chips for x in islands))
        self.bundle = math.gcd(runs, *(x.bundle for x in islands))
        self.expert_bundle = math.gcd(runs, *(x.expert_bundle for x in islands))
        self.starts = list(accumulate((x.chips for x in islands), initial=0))
        """The position at which each island begins, and the last one's end."""

    @cached_property
    def fewest_sets(self) -> int:
        return min(x.fewest_sets for x in self.islands)

    def replicas_on(self, positions: Ints) -> Ints:
        """The data-parallel replicas that have ranks on the chips at these positions."""
        found, first = [], 0
        for island, (start, stop) in zip(self.islands, pairwise(self.starts), strict=True):
            if (own := positions[(start <= positions) & (positions < stop)]).size:
                found.append(first + island.replicas_on(island.in_rank_order(own - start)))
            first += island.replicas
        return np.concatenate([positions[:0], *found])

    def job_of(self, islands: Sequence[int]) -> TrainingJob:
        """One round of some of its islands."""
        rounds = self.rounds.model_copy(update={"count": self.rounds.count and len(islands)})
        chips = sum(self.islands[x].chips for x in islands)
        return self.islands[0].job.model_copy(update={"islands": rounds, "chips": chips})


Template = JobTemplate | IslandsTemplate
