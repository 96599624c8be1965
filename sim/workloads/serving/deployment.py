"""An inference job with its defaults filled in: its layout, its requests and its KV cache."""

import math
from dataclasses import dataclass

from sim.spec.cluster import Cluster
from sim.spec.errors import ScenarioError
from sim.spec.inference import InferenceJob
from sim.spec.software import Serving
from sim.workloads.layout import Layout, lay_out
from sim.workloads.serving.batching import BatchLimits, CacheFootprint
from sim.workloads.serving.costs import StageCost, stages
from sim.workloads.serving.demand import Demand, draw
from sim.workloads.training.memory import gib


@dataclass(frozen=True, eq=False)
class Deployment:
    """An inference job on a given number of chips. Each replica set is one server."""

    job: InferenceJob
    cluster: Cluster
    serving: Serving
    layout: Layout
    stages: list[StageCost]
    demand: Demand
    footprint: CacheFootprint
    working_tokens: int
    """How many tokens' activations a rank has room for."""
    cache_tokens: float
    """The capacity of one replica's KV cache, in the unit of `CacheFootprint`."""
    concurrent_batches: int
    """How many batches a server has in flight at once: up to one for each pipeline stage."""
    limits: BatchLimits
    """A server's limits. `cache` is already divided among its concurrent batches."""

    @property
    def servers(self) -> int:
        return self.layout.dp // self.layout.replicas_per_set

    def memory(self, stage: StageCost, cached_tokens: float) -> dict[str, float]:
        """The bytes of each part on one rank of a stage."""
        return _memory(stage, self.working_tokens, cached_tokens)


def deploy(job: InferenceJob, cluster: Cluster, chips: int, seed: int) -> Deployment:
    """Fill in a job's defaults for this many chips. Refuses one that does not fit in memory."""
    model, serving = job.model, (job.software or cluster.software).serving
    layout = lay_out(job.parallel, model, chips * cluster.ranks_per_chip, job.name)
    costs, demand = stages(job, cluster, layout), draw(job, seed)
    full_share = 1 / model.full_attention_every if model.full_attention_every else 0.0
    footprint = CacheFootprint(serving.pads_cache, model.window or math.inf, full_share)
    budget = job.max_batch_tokens or max(serving.max_batch_tokens, job.max_batch)
    if budget < job.max_batch:
        raise ScenarioError(
            f"max_batch_tokens {budget:,} leaves no token for some of the max_batch "
            f"{job.max_batch:,} requests. Raise it, or lower max_batch.",
            ("max_batch_tokens",),
        )
    longest = footprint.of(int(demand.final.max()))
    working = min(budget, max(int(demand.prompt.max()), min(job.max_batch, job.requests.count)))
    cache = min(_cache_tokens(job, cluster, stage, working, longest) for stage in costs)
    concurrent_batches = int(min(layout.pp, job.max_batch, cache / longest))
    replicas = layout.replicas_per_set
    limits = BatchLimits(
        job.max_batch * replicas, budget * replicas, cache * replicas / concurrent_batches
    )
    return Deployment(
        job,
        cluster,
        serving,
        layout,
        costs,
        demand,
        footprint,
        working,
        cache,
        concurrent_batches,
        limits,
    )


def _memory(stage: StageCost, working_tokens: int, cached_tokens: float) -> dict[str, float]:
    return {
        "weights": stage.weight_bytes,
        "activations": stage.activation_bytes * working_tokens,
        "kv_cache": stage.cache_bytes * cached_tokens,
    }


def _cache_tokens(
    job: InferenceJob, cluster: Cluster, stage: StageCost, working: int, longest: float
) -> float:
    """How many tokens a stage can cache. Refuses the job if its longest request does not fit."""
    asked = job.cache_size / stage.cache_bytes if job.cache_size else None
    if asked is not None and asked < longest:
        raise ScenarioError(
            f"a KV cache of {gib(asked * stage.cache_bytes)} holds {int(asked):,} tokens, but the "
            f"longest request needs {longest:,.0f}, or {gib(longest * stage.cache_bytes)}. Raise "
            "`cache_size`, or shorten the requests.",
            ("cache_size",),
        )
    room = cluster.chip.memory / cluster.ranks_per_chip
    parts = _memory(stage, working, asked or longest)
    if job.check_memory and sum(parts.values()) > room:
        breakdown = ", ".join(f"{part} {gib(size)}" for part, size in parts.items())
        breakdown += "" if asked else f" for one request of {longest:,.0f} tokens"
        smaller = "`cache_size`" if asked else "`cache_precision`"
        raise ScenarioError(
            f'job "{job.name}" does not fit in memory: a rank needs {gib(sum(parts.values()))} and '
            f"has {gib(room)} ({breakdown}). Try a larger tp or pp, or a smaller "
            f"`weight_precision` or {smaller}; `check_memory: false` runs it as it is.",
            ("parallel",),
        )
    if asked or not job.check_memory:
        return asked or math.inf
    return longest + (room - sum(parts.values())) / stage.cache_bytes
