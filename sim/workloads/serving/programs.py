"""An inference job as one program for each stage of each server."""

from collections import Counter
from functools import partial

import numpy as np

from sim.spec.cluster import Cluster
from sim.spec.errors import ScenarioError
from sim.spec.inference import InferenceJob
from sim.workloads.program import Program, Tally, Workload, tally
from sim.workloads.serving.batching import Batch
from sim.workloads.serving.calls import CallTable
from sim.workloads.serving.deployment import Deployment, deploy
from sim.workloads.serving.report import findings
from sim.workloads.serving.server import Server, idle_ops

MAX_BATCHES = 5_000_000
"""A job is refused if it needs more batches than this, summed over servers and stages."""


def inference(job: InferenceJob, cluster: Cluster, chips: int, seed: int) -> Workload:
    """The workload of an inference job.

    Servers get different requests, so each stage of each is a role. Servers that get none share
    roles.
    """
    deployment = deploy(job, cluster, chips, seed)
    layout, call_table = deployment.layout, CallTable(deployment)
    busy = min(deployment.servers, job.requests.count)
    totals = _totals(deployment, call_table, busy)
    servers = [
        Server(deployment, call_table, deployment.demand.share(index, deployment.servers))
        for index in range(busy)
    ]
    programs = [
        Program(partial(server.ops, stage), total)
        for server in servers
        for stage, total in enumerate(totals)
    ]
    if busy < deployment.servers:
        programs += [Program(lambda _: idle_ops(deployment), Tally())] * layout.pp
    server_of = np.minimum(layout.index("dp") // layout.replicas_per_set, busy)
    return Workload(
        tuple(programs),
        role=server_of * layout.pp + layout.index("pp"),
        replica_set=np.zeros(layout.ranks, dtype=np.int64),
        findings=lambda seconds: findings(deployment, [x.state for x in servers], seconds),
        coupled=True,
        may_run_ahead=True,
    )


def _totals(deployment: Deployment, call_table: CallTable, busy: int) -> list[Tally]:
    """An estimate of each stage's compute and calls over the whole job, for `Program.step`.

    Every call that might be made is listed, if only with a count of 0, so that the engine routes
    it.
    """
    demand, limits, stages = deployment.demand, deployment.limits, deployment.stages
    count, prompt = len(demand.prompt) / busy, round(float(demand.prompt.mean()))
    decodes = float(demand.output.sum()) / busy - count
    context = deployment.footprint.of(float(demand.final.mean()))
    most = max(
        min(limits.requests / deployment.concurrent_batches, limits.cache / context, count), 1
    )
    alone_s = sum(stage.first_s(Batch(1, context, 0, [], 1, 1)) for stage in stages)
    span_s = float(demand.arrival_s[-1] - demand.arrival_s[0])
    iterations = min(max(decodes / most, span_s / alone_s * deployment.concurrent_batches), decodes)
    size = max(round(decodes / max(iterations, 1)), 1)
    decode = Batch(size, size * context, 0, [], size, size)
    prefill = Batch(0, 0, 0, [(0, prompt)], prompt, 1)

    chunks = float(demand.prompt.sum()) / busy / limits.tokens
    batches = chunks + (count + iterations if len(stages) > 1 else min(3 * count, count + decodes))
    if batches * busy * len(stages) > MAX_BATCHES:
        raise ScenarioError(
            f"serving these requests takes about {batches * busy * len(stages):,.0f} batches, and "
            f"{MAX_BATCHES:,} can be replayed. Lower `count`: percentiles settle long before.",
            ("requests", "count"),
        )
    totals = []
    for index, stage in enumerate(stages):
        total = Tally(breaks=int(batches * (2 if len(stages) == 1 else 4)) + 1)
        weights = Counter(dict.fromkeys(call_table.sizes, 0))
        for batch, times in ((decode, round(iterations)), (prefill, round(count))):
            total.compute_s += stage.first_s(batch) * times
            weights[call_table.nearest(index, stage.replica_tokens(batch)).tokens] += times
        for tokens, times in weights.items():
            calls = call_table.nearest(index, tokens)
            for call, each in tally(filter(None, [calls.collectives])).calls.items():
                total.calls[call] = each * times
            if calls.send:
                total.calls[calls.send.collective] = times
                total.launched.add(calls.send.collective.groups)
        totals.append(total)
    return totals
