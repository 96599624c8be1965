"""Jobs that do one thing: a collective, a transfer, or work of a fixed length."""

import numpy as np

from sim.collectives.ops import bus_factor
from sim.spec.cluster import Cluster
from sim.spec.jobs import CollectiveJob, FixedJob, TransferJob
from sim.workloads.program import (
    Collective,
    Communicate,
    Compute,
    Findings,
    ProcessGroups,
    Program,
    Receive,
    Send,
    Workload,
)


def collective(job: CollectiveJob, cluster: Cluster, chips: int) -> Workload:
    """Each repeat is a step."""
    ranks = chips * cluster.ranks_per_chip
    everyone = ProcessGroups(np.arange(ranks, dtype=np.int64)[None, :], "dp", "dp")
    call = Collective(everyone, job.op, job.size, "collective", algorithm=job.algorithm)
    alike = np.zeros(ranks, dtype=np.int64)
    on_the_bus = job.size * bus_factor(job.op, ranks)
    program = Program.repeating([Communicate(call)], job.repeat)
    return Workload((program,), alike, alike, lambda s: _timed(on_the_bus, s), steps=job.repeat)


def transfer(job: TransferJob, cluster: Cluster, chips: int) -> Workload:
    """Rank 0 is on the source and rank 1 on the target."""
    pair = ProcessGroups(np.array([[0, 1]], dtype=np.int64), "pp", "pp_forward")
    send = Collective(pair, "send", job.size, "transfer")
    return Workload(
        (Program.repeating([Send(send)], 1), Program.repeating([Receive(send)], 1)),
        np.arange(2, dtype=np.int64),
        np.zeros(2, dtype=np.int64),
        lambda seconds: _timed(job.size, seconds),
    )


def fixed(job: FixedJob, cluster: Cluster, chips: int) -> Workload:
    alike = np.zeros(chips * cluster.ranks_per_chip, dtype=np.int64)
    program = Program.repeating([Compute(job.runtime, "work")], 1)
    return Workload((program,), alike, alike, lambda _: Findings(), lockstep=True)


def _timed(on_the_bus: float, seconds: float | None) -> Findings:
    if seconds is None:
        return Findings()
    rate = on_the_bus / seconds if seconds else 0.0
    return Findings({"time_s": seconds, "bus_bandwidth_bytes_per_s": rate})
