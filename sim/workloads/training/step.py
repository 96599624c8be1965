"""A training job with its defaults filled in: its layout, its batch and each stage's layers."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate, chain, compress, pairwise

from sim.spec.chip import VALUE_BYTES
from sim.spec.cluster import Cluster
from sim.spec.errors import ScenarioError
from sim.spec.software import Software
from sim.spec.training import TrainingJob
from sim.workloads.layout import GroupKind, Layout, check_heads, lay_out
from sim.workloads.models.shapes import Cut, Layer, Stack, stack
from sim.workloads.training.dispatch import check_dispatch
from sim.workloads.training.schedules import Pipeline

MAX_PASSES = 1_000_000
"""The limit on microbatches × chunks in one step. A job beyond it is refused."""
END_CHUNKS = 2
"""The embedding and the head may each have a chunk alone, so chunks may outnumber the layers."""


@dataclass(frozen=True, eq=False)
class Step:
    """All that is needed to cost one training step of a job on a given number of chips."""

    job: TrainingJob
    cluster: Cluster
    software: Software
    layout: Layout
    cut: Cut
    """How each layer is sharded over the ranks."""
    micro_batches: int
    """How many microbatches one replica runs in a step."""
    chunks: tuple[tuple[Layer, ...], ...]
    """The model's layers in order, in chunks. `pipeline` says which stage holds each."""
    tied: int
    """A rank's parameters of a shared embedding, which the first and last chunk both hold."""

    @cached_property
    def pipeline(self) -> Pipeline:
        parallel, paired = self.job.parallel, self.job.dispatch.overlap and self.layout.ep > 1
        return Pipeline(
            parallel.schedule, parallel.pp, parallel.stage_chunks, self.micro_batches, paired
        )

    @cached_property
    def head_stage(self) -> int:
        return self.pipeline.stage_of(len(self.chunks) - 1)

    def stage_chunks(self, stage: int) -> tuple[tuple[Layer, ...], ...]:
        own = self.pipeline.chunks_of(stage)
        return self.chunks[own.start : own.stop : own.step]

    @property
    def global_batch(self) -> int:
        return self.micro_batches * self.job.micro_batch * self.layout.dp

    @property
    def tokens(self) -> int:
        return self.global_batch * self.job.seq_len

    @property
    def steps(self) -> int | None:
        """How many steps the job asks for, if it says."""
        return self.job.steps_asked(self.tokens)

    @property
    def gradient_bytes(self) -> float:
        """The size of one gradient value. A profile's default is never narrower than a weight."""
        job, default = self.job, self.software.gradient_precision
        if job.gradient_precision:
            return VALUE_BYTES[job.gradient_precision]
        return max(VALUE_BYTES[default], job.value_bytes) if default else job.value_bytes

    @property
    def overlap_gradients(self) -> bool:
        asked = self.job.overlap_gradients
        return self.software.overlap_gradients if asked is None else asked

    @property
    def prefetch(self) -> bool:
        asked = self.job.prefetch
        return (self.job.parallel.zero == 3 or self.software.prefetch) if asked is None else asked

    def rank_tokens(self, layer: Layer) -> float:
        """The tokens of a microbatch that one tensor-parallel group passes through `layer`."""
        return self.job.micro_batch * (layer.tokens or self.job.seq_len) / self.layout.cp

    def held(self, layer: Layer) -> dict[GroupKind, int]:
        """A rank's parameters in `layer`, by the kind of group that sums their gradients."""
        shared = self.tied if layer.name == "head" and self.head_stage == 0 else 0
        experts = layer.expert_parameters
        counts: dict[GroupKind, int] = {"dp": layer.parameters - shared - experts}
        return counts | {"expert_dp": experts} if experts else counts

    @cached_property
    def chunk_counts(self) -> tuple[Counter[Layer], ...]:
        """For each chunk, how often each distinct layer occurs in it."""
        counts = {chunk: Counter(chunk) for chunk in set(self.chunks)}
        return tuple(counts[chunk] for chunk in self.chunks)

    @cached_property
    def stage_parameters(self) -> tuple[Counter[GroupKind], ...]:
        """For each stage, the sum of `held` over its layers."""

        @cache
        def total(chunks: tuple[tuple[Layer, ...], ...]) -> Counter[GroupKind]:
            found = Counter[GroupKind]()
            for layer, times in Counter(chain.from_iterable(chunks)).items():
                for group, count in self.held(layer).items():
                    found[group] += count * times
            return found

        return tuple(total(self.stage_chunks(stage)) for stage in range(self.layout.pp))

    def sharers(self, group: GroupKind, zero_level: int) -> int:
        """How many ranks of such a group share what ZeRO shards from `zero_level` up."""
        return self.layout.sizes[group] if self.job.parallel.zero >= zero_level else 1

    def share(self, stage: int, zero_level: int) -> float:
        """For how many parameters a rank keeps the state that ZeRO shards from `zero_level` up.

        Level 1 is the optimiser's state, 2 the gradients and 3 the weights.
        """
        counts = self.stage_parameters[stage].items()
        return sum(n / self.sharers(group, zero_level) for group, n in counts)


def settle(
    job: TrainingJob, cluster: Cluster, chips: int, stacks: dict[Cut, Stack] | None = None
) -> Step:
    """Fill in a job's defaults for this many chips. Checks everything except memory.

    Steps of one model that are given the same `stacks` share their `Layer` objects.
    """
    parallel, model = job.parallel, job.model
    check_heads(model, parallel.tp)
    layout = lay_out(parallel, model, chips * cluster.ranks_per_chip, job.name)
    _check_sequence(job)
    check_dispatch(job, cluster, layout)
    software = job.software or cluster.software
    imbalance = _imbalance(job, software, layout.ep)
    cut = Cut(layout.tp, layout.ep, layout.expert_tp, parallel.sequence_parallel, imbalance)
    stacks = {} if stacks is None else stacks
    layers = stacks[cut] = stacks.get(cut) or stack(model, cut)
    sizes = _chunk_sizes(job, software, layers)
    chunks = [layers.blocks[a:b] for a, b in pairwise(accumulate(sizes, initial=0))]
    chunks[0] = layers.entry + chunks[0]
    chunks[-1] += (*layers.predictors, layers.head)
    count = micro_batches(job, layout.dp)
    _check_micro_batches(job, layout, count)
    if count * len(chunks) > MAX_PASSES:
        raise ScenarioError(
            f"a step of {count:,} microbatches through {len(chunks):,} chunks of layers is "
            f"more than the {MAX_PASSES:,} passes that can be replayed. Use a smaller batch or a "
            "larger micro_batch.",
            ("global_batch" if job.global_batch else "micro_batches",),
        )
    return Step(job, cluster, software, layout, cut, count, tuple(chunks), layers.tied)


def _imbalance(job: TrainingJob, software: Software, ep: int) -> float:
    """The tokens that the busiest rank's experts get, over the mean."""
    if ep == 1:
        return 1.0
    # The largest of n normal draws is near sqrt(2 ln n) sigma.
    spread = software.router_spread if job.routing == "learned" else 0.0
    return job.routing_imbalance * (1 + spread * math.sqrt(2 * math.log(ep)))


def micro_batches(job: TrainingJob, dp: int) -> int:
    """Of each of so many replicas, in a step."""
    if job.global_batch is None:
        return job.micro_batches or 1
    together = dp * job.micro_batch
    count, left = divmod(job.global_batch, together)
    if left:
        near = " or ".join(f"{n * together:,}" for n in (count, count + 1) if n)
        raise ScenarioError(
            f"global_batch {job.global_batch:,} is not a multiple of dp {dp:,} × micro_batch "
            f"{job.micro_batch} = {together:,}. Use {near}, or give `micro_batches` instead.",
            ("global_batch",),
        )
    return count


def _check_micro_batches(job: TrainingJob, layout: Layout, count: int) -> None:
    """Refuse too few for the schedule, or for any two to be paired."""
    if job.parallel.schedule == "dualpipe_v":
        what, fewest = f"`dualpipe_v` on pp {layout.pp}", 2 * layout.pp
    else:
        what, fewest = "`dispatch.overlap`", 1 + (job.dispatch.overlap and layout.ep > 1)
    if count < fewest:
        key = "global_batch" if job.global_batch else "micro_batches"
        enough = fewest * layout.dp * job.micro_batch if job.global_batch else fewest
        raise ScenarioError(
            f"{what} needs at least {fewest:,} microbatches in a step, but a replica has "
            f"{count:,}. Use {key} {enough:,} or more.",
            (key,),
        )


def _check_sequence(job: TrainingJob) -> None:
    model, parallel = job.model, job.parallel
    if parallel.cp > job.seq_len:
        raise ScenarioError(
            f"cp {parallel.cp} cannot split a sequence of {job.seq_len} tokens. Lower it.",
            ("parallel", "cp"),
        )
    uneven = {"routing_imbalance": job.routing_imbalance > 1, "routing": job.routing == "learned"}
    for key in compress(uneven, uneven.values()) if not model.routed else ():
        raise ScenarioError(
            f"`{key}` needs a mixture of experts, but the model is dense. Leave it out.", (key,)
        )
    vision = model.vision
    if vision and (tokens := vision.images * vision.patches // vision.merge) > job.seq_len:
        raise ScenarioError(
            f"the images of a sequence make {tokens:,} tokens, but seq_len is {job.seq_len:,} and "
            "includes them. Raise it, or lower the model's vision.images or vision.patches.",
            ("seq_len",),
        )


def _chunk_sizes(job: TrainingJob, software: Software, layers: Stack) -> Iterable[int]:
    """How many of the model's layers each chunk gets."""
    parallel, total = job.parallel, len(layers.blocks)
    count = parallel.pp * parallel.stage_chunks
    chunks = f"pp {parallel.pp}"
    if parallel.schedule == "dualpipe_v":
        chunks += " × the 2 chunks of `dualpipe_v`"
    elif parallel.virtual_stages > 1:
        chunks += f" × virtual_stages {parallel.virtual_stages}"
    split = software.split if parallel.split is None else parallel.split
    if isinstance(split, tuple):
        if len(split) != count or sum(split) != total:
            raise ScenarioError(
                f"`split` has {len(split)} numbers that sum to {sum(split)}, but {chunks} and the "
                f"model need {count} that sum to {total}.",
                ("parallel", "split"),
            )
        return split
    in_turn = parallel.pp * parallel.virtual_stages
    if count > (most := total + END_CHUNKS):
        raise ScenarioError(
            f"{chunks} needs at least {count - END_CHUNKS} layers besides the embedding and the "
            f"head, but the model has {total}. Use at most {most} chunks.",
            ("parallel", "virtual_stages" if parallel.pp <= most < in_turn else "pp"),
        )
    if split == "balanced" and count <= total:
        return _balanced(layers, count, job.seq_len)
    # Layers of multi-token prediction count towards the last chunk's share, as far as that goes.
    ahead = job.model.mtp_layers
    *others, last = _even(total + ahead, count)
    return [*others, last - ahead] if last >= ahead or not others else [*_even(total, count - 1), 0]


def _even(total: int, count: int) -> list[int]:
    size, extra = divmod(total, count)
    first = 1 if extra < count - 1 else 0  # the embedding and the head already load the ends
    return [size + (first <= index < first + extra) for index in range(count)]


def _balanced(layers: Stack, count: int, seq_len: int) -> list[int]:
    """Chunk sizes that even out the FLOPs of matrix products, embedding and head included.

    The model's FLOPs are cut into `count` equal shares, and a layer goes to the share where it
    starts.
    """
    flops = {layer: layer.product_flops(seq_len) for layer in dict.fromkeys(layers.layers)}
    whole = sum(flops[layer] for layer in layers.layers)
    before = sum(flops[layer] for layer in layers.entry)
    sizes = [0] * count
    for layer in layers.blocks:
        sizes[max(math.ceil(before * count / whole - 1e-9) - 1, 0)] += 1
        before += flops[layer]
    return sizes
