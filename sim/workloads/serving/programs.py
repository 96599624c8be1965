"""An inference job as one program for each stage of each server."""

from collections import Counter
from functools import partial

import numpy as np

from sim.spec.cluster import Cluster
from sim.spec.errors import ScenarioError
from sim.spec.inference import InferenceJob
from sim.workloads.program import Program, Tally, Workload
from sim.workloads.serving.batching import Batch
from sim.workloads.serving.calls import Ladder
from sim.workloads.serving.deployment import Deployment, deploy
from sim.workloads.serving.report import findings
from sim.workloads.serving.server import Server, standing_by

MAX_BATCHES = 5_000_000
"""Roughly the most batches, counted once in each stage, that a job may need."""


def inference(job: InferenceJob, cluster: Cluster, chips: int, seed: int) -> Workload:
    """Servers get different requests, so each that gets any has roles of its own."""
    deployment = deploy(job, cluster, chips, seed)
    layout, ladder = deployment.layout, Ladder(deployment)
    busy = min(deployment.servers, job.requests.count)
    totals = _totals(deployment, ladder, busy)
    servers = [
        Server(deployment, ladder, deployment.demand.share(index, deployment.servers))
        for index in range(busy)
    ]
    programs = [
        Program(partial(server.ops, stage), total)
        for server in servers
        for stage, total in enumerate(totals)
    ]
    if busy < deployment.servers:
        programs += [Program(lambda _: standing_by(deployment), Tally())] * layout.pp
    server_of = np.minimum(layout.index("dp") // layout.unit_replicas, busy)
    return Workload(
        tuple(programs),
        role=server_of * layout.pp + layout.index("pp"),
        replica_set=np.zeros(layout.ranks, dtype=np.int64),
        findings=lambda seconds: findings(deployment, [x.shift for x in servers], seconds),
        micro_batches=totals[0].breaks,
        coupled=True,
    )


def _totals(deployment: Deployment, ladder: Ladder, busy: int) -> list[Tally]:
    """An estimate of what each stage of a server does in the whole job."""
    demand, limits, stages = deployment.demand, deployment.limits, deployment.stages
    count, prompt = len(demand.prompt) / busy, round(float(demand.prompt.mean()))
    decodes = float(demand.output.sum()) / busy - count
    context = deployment.footprint.of(float(demand.final.mean()))
    most = max(min(limits.requests / deployment.lanes, limits.cache / context, count), 1)
    alone_s = sum(stage.first_s(Batch(1, context, 0, [], 1, 1)) for stage in stages)
    span_s = float(demand.arrival_s[-1] - demand.arrival_s[0])
    iterations = min(max(decodes / most, span_s / alone_s * deployment.lanes), decodes)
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
        weights = Counter(dict.fromkeys(ladder.sizes, 0))
        for batch, times in ((decode, round(iterations)), (prefill, round(count))):
            total.compute_s += stage.first_s(batch) * times
            weights[ladder.nearest(index, stage.fullest(batch)).tokens] += times
        for tokens, times in weights.items():
            rung = ladder.nearest(index, tokens)
            for call, calls in rung.block.tally.calls.items():
                total.calls[call] = calls * rung.repeats * times
            if rung.send:
                total.calls[rung.send] = times
                total.launched.add(rung.send.groups)
        totals.append(total)
    return totals
