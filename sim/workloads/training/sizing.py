"""What planners and campaigns ask of a training job without replaying it."""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from sim.collectives.planner import Planner
from sim.spec.cluster import Cluster
from sim.spec.training import TrainingJob
from sim.workloads.layout import AXIS, GroupKind
from sim.workloads.models.shapes import parameters
from sim.workloads.training.passes import Passes, PlannedCall, PlannedCompute, PlannedOp
from sim.workloads.training.step import Step

Price = Callable[[int, GroupKind, str, float], float]
"""The least seconds that a collective takes, from its stage, group, op and size."""


def checkpoint_bytes(job: TrainingJob, cluster: Cluster) -> float:
    """One copy of the weights and of the optimiser's state."""
    return parameters(job.model) * (job.value_bytes + job.optimiser_bytes)


def solo_price(step: Step, planner: Planner, chips: NDArray[np.int64] | None = None) -> Price:
    """Prices collectives as if each stage's first group had the fabric to itself.

    `chips` are the job's, in rank order; by default the first of the cluster.
    """
    layout, per_chip = step.layout, step.cluster.ranks_per_chip

    @cache
    def endpoints(stage: int, group: GroupKind) -> NDArray[np.int64]:
        ranks = layout.groups(group, stage, first=True).ravel()
        return ranks if chips is None else chips[ranks // per_chip] * per_chip + ranks % per_chip

    @cache
    def price(stage: int, group: GroupKind, op: str, size_bytes: float) -> float:
        ends = endpoints(stage, group)
        algorithm = step.job.algorithms.get(AXIS[group], "auto")
        flows = planner.flows(planner.choose(op, size_bytes, algorithm, ends), ends)
        return float(planner.terms(flows, size_bytes).time_s)

    return price


def least_step_time(step: Step, price: Price = lambda *_: 0.0) -> float:
    """A time that no replay on healthy chips beats. By default, collectives are free.

    A stage cannot start before a microbatch has reached it, then has all its own work to do, and
    then its last gradient must travel back to the first stage.
    """
    passes, pp = Passes(step), step.layout.pp
    split = len(passes.kinds) == 3

    @cache
    def seconds(stage: int, items: Iterable[PlannedOp]) -> float:
        total = 0.0
        for item in items:
            if isinstance(item, PlannedCompute):
                total += item.seconds
            else:
                flight, beside = price(stage, *item[:3]), item.beside.seconds if item.beside else 0
                total += max(flight, beside + step.software.interference * flight)
        return total

    def moving(stage: int, buckets: dict[GroupKind, tuple[PlannedCall, int]]) -> float:
        return sum(count * price(stage, *call[:3]) for call, count in buckets.values())

    times = [
        [
            sum(seconds(index % pp, items) * n for items, n in passes.tally(index, kind))
            for kind in passes.kinds
        ]
        for index in range(len(step.chunks))
    ]

    def closing(stage: int) -> float:
        gradients = moving(stage, passes.gradient_buckets(stage))
        if step.overlap_gradients:
            gradients = max(gradients - times[stage][-1], 0.0) * (step.virtual_stages == 1)
        weights = 0.0 if step.prefetch else moving(stage, passes.weight_buckets(stage))
        return gradients + passes.optimiser(stage).seconds + weights

    least = filling = draining = 0.0
    for stage in range(pp):
        busy = step.micro_batches * sum(map(sum, times[stage::pp]))
        draining = max(closing(stage), 0.0 if split else draining)
        least = max(least, filling + busy + draining)
        filling += times[stage][0]
        draining += times[stage][1]
    return least
