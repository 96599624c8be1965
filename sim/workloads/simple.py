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
    """All ranks make one call, `repeat` times. Each repeat is a step."""
    ranks = chips * cluster.ranks_per_chip
    everyone = ProcessGroups(np.arange(ranks, dtype=np.int64)[None, :], "dp", "dp")
    call = Collective(everyone, job.op, job.size, "collective", algorithm=job.algorithm)
    zeros = np.zeros(ranks, dtype=np.int64)
    bus_bytes = job.size * bus_factor(job.op, ranks)
    program = Program.repeating([Communicate(call)], job.repeat)
    return Workload(
        (program,), zeros, zeros, lambda s: _bandwidth_findings(bus_bytes, s), steps=job.repeat
    )


def transfer(job: TransferJob, cluster: Cluster, chips: int) -> Workload:
    """One send, from rank 0 on the source chip to rank 1 on the target chip."""
    pair = ProcessGroups(np.array([[0, 1]], dtype=np.int64), "pp", "pp_forward")
    send = Collective(pair, "send", job.size, "transfer")
    return Workload(
        (Program.repeating([Send(send)], 1), Program.repeating([Receive(send)], 1)),
        np.arange(2, dtype=np.int64),
        np.zeros(2, dtype=np.int64),
        lambda seconds: _bandwidth_findings(job.size, seconds),
    )


def fixed(job: FixedJob, cluster: Cluster, chips: int) -> Workload:
    """Every rank computes for the job's `runtime`."""
    zeros = np.zeros(chips * cluster.ranks_per_chip, dtype=np.int64)
    program = Program.repeating([Compute(job.runtime, "work")], 1)
    return Workload((program,), zeros, zeros, lambda _: Findings(), lockstep=True)


def _bandwidth_findings(bus_bytes: float, seconds: float | None) -> Findings:
    if seconds is None:
        return Findings()
    rate = bus_bytes / seconds if seconds else 0.0
    return Findings({"time_s": seconds, "bus_bandwidth_bytes_per_s": rate})
