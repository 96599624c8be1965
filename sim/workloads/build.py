"""Builds the workload of a job of any kind."""

from collections.abc import Callable
from typing import Any

from sim.spec.cluster import Cluster
from sim.spec.jobs import Job
from sim.workloads import simple
from sim.workloads.program import Workload
from sim.workloads.serving.programs import inference
from sim.workloads.trace.programs import trace
from sim.workloads.training.programs import training

BUILDERS: dict[str, Callable[[Any, Cluster, int], Workload]] = {
    "training": training,
    "collective": simple.collective,
    "transfer": simple.transfer,
    "fixed": simple.fixed,
    "trace": trace,
}


def workload(job: Job, cluster: Cluster, chips: int, seed: int = 0) -> Workload:
    """The programs of `job` on this many chips. Errors are located relative to the job."""
    if job.kind == "inference":  # the one kind that draws at random
        return inference(job, cluster, chips, seed)
    return BUILDERS[job.kind](job, cluster, chips)
