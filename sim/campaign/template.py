"""A training job's parallel layout, and the smaller sizes that it can shrink to."""

import math
from bisect import bisect_left
from functools import cached_property

import numpy as np

from sim.fabric.arrays import Ints
from sim.spec.cluster import Cluster
from sim.spec.errors import ScenarioError
from sim.spec.training import TrainingJob
from sim.workloads.training.dispatch import expert_bundle
from sim.workloads.training.memory import check_fit, memory
from sim.workloads.training.optimiser import checkpoint_bytes
from sim.workloads.training.step import settle


class JobTemplate:
    """What is common to all jobs that make the same step, whatever their name, length or place.

    An elastic job gains or loses one replica set at a time: a data-parallel replica, or the few
    that share their experts, their shards or their chips. In rank order the sets take turns, each
    with `consecutive_chips` chips at a time.
    """

    def __init__(self, job: TrainingJob, cluster: Cluster, chips: int) -> None:
        self.job: TrainingJob = job.model_copy(
            update={"steps": 1, "tokens": None, "start": 0.0, "chips": chips, "placement": "packed"}
        )
        self.cluster, self.chips = cluster, chips
        self.step = settle(self.job, cluster, chips)
        if job.check_memory:
            check_fit(self.step, memory(self.step))
        self.state_bytes = checkpoint_bytes(self.job)
        layout, per_chip = self.step.layout, cluster.ranks_per_chip
        self._strides = {
            axis: math.prod(getattr(layout, inner) for inner in layout.order[:index])
            for index, axis in enumerate(layout.order)
        }
        consecutive_ranks = math.lcm(self._strides["dp"] * layout.replicas_per_set, per_chip)
        sets, uneven = divmod(self._strides["dp"] * layout.dp, consecutive_ranks)
        self.replica_sets: int = 1 if uneven else sets
        self.consecutive_chips: int = chips if uneven else consecutive_ranks // per_chip
        tp_span = self._strides["tp"] * layout.tp if layout.tp > 1 else 1
        self.bundle = math.gcd(math.lcm(tp_span, per_chip) // per_chip, cluster.domain_chips, chips)
        """The chips of a tensor-parallel group, or as many of them as one domain can keep."""
        experts = expert_bundle(layout, cluster)
        if cluster.nic is None and chips <= cluster.domain_chips:
            self.bundle = chips  # nothing leaves a domain
        self.expert_bundle = max(self.bundle, experts * _has_room(cluster, chips, experts))
        """The same with whole expert groups, if there is room to keep those in domains."""

    def replica_set_of(self, positions: Ints) -> Ints:
        """The replica set of the chips at these positions in rank order."""
        return positions // self.consecutive_chips % self.replica_sets

    def replicas_on(self, positions: Ints) -> Ints:
        """The data-parallel replicas that have ranks on the chips at these positions."""
        stride, per_chip = self._strides["dp"], self.cluster.ranks_per_chip
        if stride % per_chip:
            ranks = positions[:, None] * per_chip + np.arange(per_chip)
            return ranks.ravel() // stride % self.step.layout.dp
        return positions // (stride // per_chip) % self.step.layout.dp

    def stage_of(self, positions: Ints) -> Ints:
        """The pipeline stage of the chips at these positions in rank order."""
        ranks = positions * self.cluster.ranks_per_chip
        return ranks // self._strides["pp"] % self.step.layout.pp

    def resized(self, sets: int) -> TrainingJob:
        """One step on this many replica sets. The global batch stays, so each does more of it."""
        if sets == self.replica_sets:
            return self.job
        expert_tp = self.step.layout.expert_tp if self.job.model.routed else None
        changes = {
            "chips": self.chips // self.replica_sets * sets,
            "parallel": self.job.parallel.model_copy(update={"dp": None, "expert_tp": expert_tp}),
            "global_batch": None,
            "micro_batches": -(-self.step.micro_batches * self.replica_sets // sets),
        }
        return self.job.model_copy(update=changes)

    def part(self, sets: int) -> TrainingJob:
        """One step of this many replica sets, each of which keeps its own share of the batch."""
        changes = {"micro_batches": self.step.micro_batches, "check_memory": False}
        return self.resized(sets).model_copy(update=changes | {"global_batch": None})

    @cached_property
    def fewest_sets(self) -> int:
        """The fewest replica sets that it fits on: each chip's shard grows as the job shrinks."""
        return 1 + bisect_left(range(1, self.replica_sets), True, key=self._runs_on)

    def _runs_on(self, sets: int) -> bool:
        try:
            step = settle(self.resized(sets), self.cluster, self.chips // self.replica_sets * sets)
            if self.job.check_memory:
                check_fit(step, memory(step))
        except ScenarioError:
            return False
        return True


def _has_room(cluster: Cluster, chips: int, bundle: int) -> bool:
    """Whether a job fits in such bundles, and a broken one could be replaced.

    That takes one more bundle, or chips to spare beside those in each domain.
    """
    domains, rest = divmod(cluster.chips, cluster.domain_chips)
    each, beside = divmod(cluster.domain_chips, bundle)
    return domains * each + rest // bundle >= chips // bundle + (not beside)
