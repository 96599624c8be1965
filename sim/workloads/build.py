"""A job of any kind, made ready to replay."""

from collections.abc import Callable
from typing import Any

from sim.spec.cluster import Cluster
from sim.spec.jobs import Job
from sim.workloads import simple
from sim.workloads.program import Workload
from sim.workloads.training import training

BUILDERS: dict[str, Callable[[Any, Cluster, int], Workload]] = {
    "training": training,
    "collective": simple.collective,
    "transfer": simple.transfer,
    "fixed": simple.fixed,
}


def workload(job: Job, cluster: Cluster, chips: int) -> Workload:
    """The programs of `job` on this many chips. Errors are located relative to the job."""
    return BUILDERS[job.kind](job, cluster, chips)
