"""Estimates of how long a trace's calls take, for the dry run that orders its nodes."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from sim.collectives.planner import Choice, Flow, Planner
from sim.fabric.arrays import Ints
from sim.fabric.routing.symmetry import shapes
from sim.fabric.topology import Fabric
from sim.spec.cluster import Cluster
from sim.spec.library import Algorithm
from sim.workloads.trace.matching import TraceCall


def solo_times(
    calls: Sequence[TraceCall], cluster: Cluster, algorithm: Algorithm
) -> dict[TraceCall, float]:
    """Each call's time alone on healthy links, with the job packed on the cluster's first chips."""
    planner = Planner(Fabric(cluster))
    first_of_shape: dict[int, Ints] = {}  # groups that lie alike on the fabric are planned once

    @cache
    def shape_of(ranks: tuple[int, ...]) -> int:
        endpoints = np.array(ranks, np.int64)
        shape = int(shapes(planner.fabric, endpoints[None])[0])
        first_of_shape.setdefault(shape, endpoints)
        return shape

    @cache
    def flows(shape: int, choice: Choice) -> tuple[Flow, ...]:
        return planner.flows(choice, first_of_shape[shape])

    @cache
    def seconds(shape: int, op: str, size_bytes: float) -> float:
        choice = planner.choose(op, size_bytes, algorithm, first_of_shape[shape])
        return planner.terms(flows(shape, choice), size_bytes).time_s

    return {call: seconds(shape_of(call.ranks), call.op, call.size_bytes) for call in calls}
