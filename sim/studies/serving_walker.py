"""An inference job's token times if its calls take no time, for fits.

The programs are those of a replay. They choose their batches by the clock, so unlike a training
step's they cannot be made into a graph first, and are followed as they run.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from sim.spec.cluster import Cluster
from sim.spec.inference import InferenceJob
from sim.spec.software import Software
from sim.workloads.program import Compute, Receive, Send, Sleep
from sim.workloads.serving.calls import CallTable
from sim.workloads.serving.costs import stages
from sim.workloads.serving.deployment import deploy
from sim.workloads.serving.report import request_columns
from sim.workloads.serving.server import Server


class ServingWalker:
    """For a job whose servers all get the same requests, so that the first stands for them."""

    def __init__(self, job: InferenceJob, cluster: Cluster) -> None:
        self._deployment = deployment = deploy(job, cluster, cluster.chips, 0)
        self._calls, self._demand = (
            CallTable(deployment),
            deployment.demand.share(0, deployment.servers),
        )

    def token_times(self, software: Software) -> tuple[float, float]:
        """`ttft_s` and `tpot_s` with this profile, which may differ only in what compute costs."""
        old = self._deployment
        job = old.job.model_copy(update={"software": software})
        deployment = replace(old, stages=stages(job, old.cluster, old.layout))
        server = Server(deployment, self._calls, self._demand)
        _walk(server, old.layout.pp, job.start)
        requests = request_columns(deployment, [server.state] * old.servers)
        return median(requests["ttft_s"].tolist()), median(requests["tpot_s"].tolist())


def _walk(server: Server, pp: int, start_s: float) -> None:
    """Follow each stage in turn, for as long as its receives allow."""
    clocks, sent = [start_s] * pp, [deque[float]() for _ in range(pp)]

    def follow(stage: int) -> Iterator[bool]:
        program = server.ops(stage, lambda: clocks[stage])
        yield True  # all stages must start before any clock moves
        for op in program:
            match op:
                case Compute():
                    clocks[stage] += op.seconds
                case Send():
                    sent[stage].append(clocks[stage])
                case Receive():
                    while not sent[stage - 1]:
                        yield True
                    clocks[stage] = max(clocks[stage], sent[stage - 1].popleft())
                case Sleep():
                    clocks[stage] = max(clocks[stage], op.until_s)

    running = [follow(stage) for stage in range(pp)]
    while running:
        running = [stage for stage in running if next(stage, False)]
