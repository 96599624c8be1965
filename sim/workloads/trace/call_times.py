"""Estimates of how long a trace's calls take, for the dry run that orders its nodes."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from sim.collectives.planner import Planner
from sim.collectives.solo import SoloTimer
from sim.fabric.topology import Fabric
from sim.spec.cluster import Cluster
from sim.spec.library import Algorithm
from sim.workloads.trace.matching import TraceCall


def solo_times(
    calls: Sequence[TraceCall], cluster: Cluster, algorithm: Algorithm
) -> dict[TraceCall, float]:
    """Each call's time alone on healthy links, with the job packed on the cluster's first chips."""
    timer = SoloTimer(Planner(Fabric(cluster)))
    shape_of = cache(lambda ranks: timer.shape(np.array(ranks, np.int64)))
    return {
        call: timer.call(shape_of(call.ranks), call.op, call.size_bytes, algorithm).terms.time_s
        for call in calls
    }
