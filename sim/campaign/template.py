"""What a campaign needs to know of a job, apart from its name, its length and its place."""

import math
from bisect import bisect_left
from functools import cached_property

from sim.fabric.arrays import Ints
from sim.spec.cluster import Cluster
from sim.spec.errors import ScenarioError
from sim.spec.training import TrainingJob
from sim.workloads.training.memory import check_fit, memory
from sim.workloads.training.sizing import checkpoint_bytes
from sim.workloads.training.step import settle


class Template:
    """A training job's layout on its chips. Jobs that make the same step share one.

    A unit is what an elastic job gains or loses at a time: a replica, or the few that share their
    experts or their chips. In rank order, units take turns, `unit_run` chips at a time.
    """

    def __init__(self, job: TrainingJob, cluster: Cluster, chips: int) -> None:
        self.job: TrainingJob = job.model_copy(
            update={"steps": 1, "tokens": None, "start": 0.0, "chips": chips, "placement": "packed"}
        )
        self.cluster, self.chips = cluster, chips
        self.step = settle(self.job, cluster, chips)
        if job.check_memory:
            check_fit(self.step, memory(self.step))
        self.state_bytes = checkpoint_bytes(self.job, cluster)
        layout, per_chip = self.step.layout, cluster.ranks_per_chip
        self._strides = {
            axis: math.prod(getattr(layout, inner) for inner in layout.order[:index])
            for index, axis in enumerate(layout.order)
        }
        run = math.lcm(self._strides["dp"] * layout.replicas_per_set, per_chip)
        units, uneven = divmod(self._strides["dp"] * layout.dp, run)
        self.units: int = 1 if uneven else units
        self.unit_run: int = chips if uneven else run // per_chip
        reach = self._strides["tp"] * layout.tp if layout.tp > 1 else 1
        self.grain = math.gcd(math.lcm(reach, per_chip) // per_chip, cluster.domain_chips, chips)
        """The chips of a tensor-parallel group, or as many of them as one domain can keep."""
        if cluster.nic is None and chips <= cluster.domain_chips:
            self.grain = chips  # nothing leaves a domain

    def unit_of(self, places: Ints) -> Ints:
        """The unit of the chips at these places in rank order."""
        return places // self.unit_run % self.units

    def stage_of(self, places: Ints) -> Ints:
        """The pipeline stage of the chips at these places in rank order."""
        ranks = places * self.cluster.ranks_per_chip
        return ranks // self._strides["pp"] % self.step.layout.pp

    def resized(self, units: int) -> TrainingJob:
        """One step on this many units. The batch stays, and the fullest replica sets the pace."""
        if units == self.units:
            return self.job
        expert_tp = self.step.layout.expert_tp if self.job.model.routed else None
        changes = {
            "chips": self.chips // self.units * units,
            "parallel": self.job.parallel.model_copy(update={"dp": None, "expert_tp": expert_tp}),
            "global_batch": None,
            "micro_batches": -(-self.step.micro_batches * self.units // units),
        }
        return self.job.model_copy(update=changes)

    @cached_property
    def fewest_units(self) -> int:
        """The fewest that the job can run on: sharded state grows as it shrinks."""
        return 1 + bisect_left(range(1, self.units), True, key=self._runs_on)

    def _runs_on(self, units: int) -> bool:
        try:
            step = settle(self.resized(units), self.cluster, self.chips // self.units * units)
            if self.job.check_memory:
                check_fit(step, memory(step))
        except ScenarioError:
            return False
        return True
