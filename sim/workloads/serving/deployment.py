"""An inference job with its defaults filled in: its layout, its requests and its KV cache."""

import math
from dataclasses import dataclass

from sim.spec.cluster import Cluster
from sim.spec.errors import ScenarioError
from sim.spec.inference import InferenceJob
from sim.spec.software import Serving
from sim.workloads.layout import Layout, lay_out
from sim.workloads.memory import gib
from sim.workloads.serving.batching import BatchLimits, CacheFootprint
from sim.workloads.serving.costs import StageCost, cache_footprint, stages
from sim.workloads.serving.demand import Demand, draw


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
    cache_capacity: float
    """The capacity of one replica's KV cache, in the unit of `CacheFootprint`."""
    concurrent_batches: int
    """How many batches a server has in flight at once: up to one for each pipeline stage."""
    limits: BatchLimits
    """A server's limits. `cache` is already divided among its concurrent batches."""

    @property
    def servers(self) -> int:
        return self.layout.dp // self.layout.replicas_per_set

    @property
    def cache_tokens(self) -> int | None:
        """How many tokens of requests like the job's fill a replica's cache. None if unlimited.

        With a sliding window that is more than `cache_capacity`: some layers drop old tokens.
        """
        if self.cache_capacity == math.inf:
            return None
        lengths = self.demand.final.tolist()
        tokens = self.cache_capacity * (sum(lengths) / sum(map(self.footprint.of, lengths)))
        return math.floor(tokens + 1e-6)

    def memory(self, stage: StageCost, cached_tokens: float) -> dict[str, float]:
        """The bytes of each part on one rank of a stage."""
        return _memory(stage, self.working_tokens, cached_tokens)


def deploy(job: InferenceJob, cluster: Cluster, chips: int, seed: int) -> Deployment:
    """Fill in a job's defaults for this many chips. Refuses one that does not fit in memory."""
    model, serving = job.model, (job.software or cluster.software).serving
    layout = lay_out(job.parallel, model, chips * cluster.ranks_per_chip, job.name)
    costs, demand = stages(job, cluster, layout), draw(job, seed)
    footprint = cache_footprint(model, 0, model.layers)._replace(padded=serving.pads_cache)
    budget = job.max_batch_tokens or max(serving.max_batch_tokens, job.max_batch)
    if budget < job.max_batch:
        raise ScenarioError(
            f"max_batch_tokens {budget:,} leaves no token for some of the max_batch "
            f"{job.max_batch:,} requests. Raise it, or lower max_batch.",
            ("max_batch_tokens",),
        )
    longest = int(demand.final.max())
    working = min(budget, max(int(demand.prompt.max()), min(job.max_batch, job.requests.count)))
    cache = min(
        _cache_capacity(job, cluster, stage, working, footprint, longest) for stage in costs
    )
    concurrent_batches = int(min(layout.pp, job.max_batch, cache / footprint.of(longest)))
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


def _cache_capacity(
    job: InferenceJob,
    cluster: Cluster,
    stage: StageCost,
    working: int,
    footprint: CacheFootprint,
    longest: int,
) -> float:
    """The capacity of a stage's KV cache. Refuses the job if its longest request does not fit."""
    asked = job.cache_size / stage.cache_bytes if job.cache_size else None
    needed = footprint.of(longest)
    if asked is not None and asked < needed * (1 - 1e-12):
        raise ScenarioError(
            f"a KV cache of {gib(asked * stage.cache_bytes)} holds "
            f"{int(footprint.longest_in(asked)):,} tokens, but the longest request needs "
            f"{longest:,}, or {gib(needed * stage.cache_bytes)}. Raise `cache_size`, or shorten "
            "the requests.",
            ("cache_size",),
        )
    room = cluster.rank_memory
    parts = _memory(stage, working, asked or needed)
    if job.check_memory and sum(parts.values()) > room:
        breakdown = ", ".join(f"{part} {gib(size)}" for part, size in parts.items())
        breakdown += "" if asked else f" for one request of {longest:,} tokens"
        smaller = "`cache_size`" if asked else "`cache_precision`"
        raise ScenarioError(
            f'job "{job.name}" does not fit in memory: a rank needs {gib(sum(parts.values()))} and '
            f"has {gib(room)} ({breakdown}). Try a larger tp or pp, or a smaller "
            f"`weight_precision` or {smaller}; `check_memory: false` runs it as it is.",
            ("parallel",),
        )
    if asked or not job.check_memory:
        return max(asked, needed) if asked else math.inf
    return needed + (room - sum(parts.values())) / stage.cache_bytes
