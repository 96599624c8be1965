"""A training job's parallel layout, and the smaller sizes that it can shrink to."""

import math
from bisect import bisect_left
from collections.abc import Sequence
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
            update={"steps": 1, "tokens": None, "start": 0.0, "chips": chips}
            | {"placement": "packed", "sites": ()}
        )
        self.cluster, self.chips = cluster, chips
        self.step = settle(self.job, cluster, chips)
        if job.check_memory:
            check_fit(self.step, memory(self.step))
        self.state_bytes = checkpoint_bytes(self.job)
        layout, per_chip = self.step.layout, cluster.ranks_per_chip
        self.replicas, self.tokens = layout.dp, self.step.tokens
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
        self.expert_bundle = max(self.bundle, experts)
        """The same with whole expert groups."""

    @property
    def islands(self) -> Sequence["JobTemplate"]:
        """A job without islands is one."""
        return [self]

    def set_by_set(self, chips: Ints) -> Ints:
        """Chips of some replica sets in rank order, with each set's brought together."""
        turns = self.chips // self.replica_sets // self.consecutive_chips
        return chips.reshape(turns, -1, self.consecutive_chips).swapaxes(0, 1).ravel()

    def in_rank_order(self, places: Ints) -> Ints:
        """The positions in rank order of the chips at these places in the order of `set_by_set`."""
        replica_set, within = np.divmod(places, self.chips // self.replica_sets)
        turn, offset = np.divmod(within, self.consecutive_chips)
        positions: Ints = (turn * self.replica_sets + replica_set) * self.consecutive_chips + offset
        return positions

    def replicas_on(self, positions: Ints) -> Ints:
        """The data-parallel replicas that have ranks on the chips at these positions."""
        stride, per_chip = self._strides["dp"], self.cluster.ranks_per_chip
        if stride % per_chip:
            ranks = positions[:, None] * per_chip + np.arange(per_chip)
            return ranks.ravel() // stride % self.step.layout.dp
        return positions // (stride // per_chip) % self.step.layout.dp

    def part(self, sets: int, micro_batches: int) -> TrainingJob:
        """One step on this many replica sets, whether or not it fits in their memory."""
        if (sets, micro_batches) == (self.replica_sets, self.step.micro_batches):
            return self.job
        expert_tp = self.step.layout.expert_tp if self.job.model.routed else None
        changes = {
            "chips": self.chips // self.replica_sets * sets,
            "parallel": self.job.parallel.model_copy(update={"dp": None, "expert_tp": expert_tp}),
            "global_batch": None,
            "micro_batches": micro_batches,
            "check_memory": False,
        }
        return self.job.model_copy(update=changes)

    @cached_property
    def fewest_sets(self) -> int:
        """The fewest replica sets that it fits on: each chip's shard grows as the job shrinks."""
        return 1 + bisect_left(range(1, self.replica_sets), True, key=self._runs_on)

    def _runs_on(self, sets: int) -> bool:
        """The global batch stays, so each does more of it."""
        try:
            job = self.part(sets, -(-self.step.micro_batches * self.replica_sets // sets))
            step = settle(job, self.cluster, self.chips // self.replica_sets * sets)
            if self.job.check_memory:
                check_fit(step, memory(step))
        except ScenarioError:
            return False
        return True
