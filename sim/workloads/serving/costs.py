"""The compute time, collectives and memory of one rank of a pipeline stage that serves a model."""

import math
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from sim.spec.chip import VALUE_BYTES
from sim.spec.cluster import Cluster
from sim.spec.errors import ScenarioError
from sim.spec.inference import InferenceJob
from sim.spec.model import Model
from sim.spec.software import Software
from sim.workloads.layout import GroupKind, Layout
from sim.workloads.models.kernels import Device, device
from sim.workloads.models.shapes import Cut, Layer, Matrix, Part, stack
from sim.workloads.serving.batching import Batch, CacheFootprint


class LayerCollective(NamedTuple):
    """A collective that a layer makes in every iteration."""

    group: GroupKind
    op: str
    token_bytes: float
    """Its size for each token of the batch."""
    purpose: str


def serving_profile(software: Software, generation: str | None) -> Software:
    """The profile with its `serving` constants applied, for one generation of chip."""
    keys: dict[str, object] = {}
    for layer in (software.serving, software.serving.generations.get(generation or "")):
        keys |= {key: x for key, x in layer or () if x is not None and hasattr(software, key)}
    return software.on(generation).model_copy(update=keys | {"generations": {}})


def _device(job: InferenceJob, cluster: Cluster) -> Device:
    profile = serving_profile(job.software or cluster.software, cluster.chip.generation)
    try:
        rank = device(cluster, profile, job.weight_precision)
    except ScenarioError as error:
        raise ScenarioError(error.message, ("weight_precision",)) from None
    if job.weight_precision == "int8":
        return replace(rank, linear_rate=rank.wide_rate, sparse_rate=rank.wide_rate)
    return rank


def stages(job: InferenceJob, cluster: Cluster, layout: Layout) -> list["StageCost"]:
    """The cost model of each pipeline stage."""
    rank = _device(job, cluster)
    whole = stack(job.model, Cut(layout.tp, layout.ep, layout.expert_tp, sequence_parallel=False))
    bounds = list(pairwise(accumulate(_split(job, len(whole.blocks)), initial=0)))
    chunks = [whole.blocks[start:end] for start, end in bounds]
    chunks[0] = whole.entry + chunks[0]
    chunks[-1] += (whole.head,)
    tied = whole.tied if layout.pp == 1 else 0
    return [
        StageCost(job, layout, rank, Counter(chunk), tied, cache_footprint(job.model, *span))
        for chunk, span in zip(chunks, bounds, strict=True)
    ]


def cache_footprint(model: Model, start: int, end: int) -> CacheFootprint:
    """The footprint of a request in the layers from `start` up to `end`.

    The last of every `full_attention_every` layers uses full attention, as in Gemma.
    """
    every = model.full_attention_every
    full_layers = end // every - start // every if every else 0
    return CacheFootprint(window=model.window or math.inf, full_share=full_layers / (end - start))


def _split(job: InferenceJob, layers: int) -> tuple[int, ...]:
    """How many layers each stage gets."""
    pp, split = job.parallel.pp, job.parallel.split
    if isinstance(split, tuple):
        if len(split) != pp or sum(split) != layers or not all(split):
            raise ScenarioError(
                f"`split` is {list(split)}, but pp {pp} and the model need {pp} numbers above 0 "
                f"that sum to {layers}.",
                ("parallel", "split"),
            )
        return split
    if pp > layers:
        raise ScenarioError(
            f"pp {pp} needs at least {pp} layers, but the model has {layers}. Use fewer stages.",
            ("parallel", "pp"),
        )
    return tuple(layers // pp + (stage < layers % pp) for stage in range(pp))


class StageCost:
    """The cost model of one rank of a stage.

    The replicas of a replica set share experts and so run in lockstep. They are given one batch,
    which is spread evenly over them.
    """

    def __init__(
        self,
        job: InferenceJob,
        layout: Layout,
        rank: Device,
        layers: Counter[Layer],
        tied: int,
        footprint: CacheFootprint,
    ) -> None:
        self._model, self._layout, self._rank = job.model, layout, rank
        self.footprint = footprint
        """That of a request in this stage's own layers."""
        self._replicas = layout.replicas_per_set
        self._head = [part for layer in layers if layer.name == "head" for part in layer.parts]
        text = {
            layer: n for layer, n in layers.items() if layer.name != "head" and not layer.tokens
        }
        self._parts = [(part, n) for layer, n in text.items() for part in layer.parts]
        """The parts of layers that every token passes through, each with its count.

        Prompts are text, so a vision tower only takes memory.
        """
        self._scores = next(part.scores for part, _ in self._parts if part.scores)
        self._layers = sum(n for part, n in self._parts if part.scores)
        serving = rank.software.serving
        self._overhead = self._layers * (serving.layer_overhead + rank.software.kernel_launch)
        self._overhead += serving.iteration_overhead * bool(self._head)

        cached = VALUE_BYTES[job.cache_precision] if job.cache_precision else rank.value_bytes
        self.cache_bytes = self._layers * self._scores.cached_values * cached
        """The KV cache of one token."""
        self.weight_bytes = sum(
            self._weight_bytes(part) * n for layer, n in layers.items() for part in layer.parts
        )
        self.weight_bytes -= tied * rank.value_bytes
        widest = max(part.kept + 2 * job.model.hidden for part, _ in self._parts)
        self.activation_bytes = widest * rank.value_bytes
        """The activations of one token in the widest part of a layer."""
        self.stream_bytes = job.model.hidden * rank.value_bytes / layout.tp
        """What a rank sends to the next stage for one token."""
        self.collectives: Counter[LayerCollective] = Counter()
        for part, n in self._parts:
            for collective in self._collectives(part):
                if collective.token_bytes and layout.sizes[collective.group] > 1:
                    self.collectives[collective] += n

        flops = self._scores.flops(1, 1)
        if job.model.latent:  # MLA decodes against the cached latents, without expanding them
            flops = 2 * self._scores.heads * (self._scores.cached_values + job.model.latent.kv_rank)
        reading, attending = self.cache_bytes / rank.bandwidth, flops / rank.attention_rate
        self.cached_token_s = max(reading, self._layers * attending) / self._replicas
        """The seconds that a decode spends on one cached token."""
        self._layers_s = cache(self._new_layers_s)
        self._sampling_s = cache(self._new_sampling_s)
        self._attention_s = cache(self._new_attention_s)

    def replica_tokens(self, batch: Batch) -> int:
        """The batch's tokens on its busiest replica. A prompt chunk stays on one replica."""
        if self._replicas == 1:
            return batch.tokens
        longest = max((end - start for start, end in batch.chunks), default=0)
        return max(-(-batch.tokens // self._replicas), batch.decodes // self._replicas + longest)

    def first_s(self, batch: Batch) -> float:
        """The compute time of a batch's first iteration.

        Each later one takes `cached_token_s * batch.growth` longer than the one before.
        """
        seconds = (
            self._layers_s(self.replica_tokens(batch), batch.tokens)
            + self.cached_token_s * batch.context
        )
        if batch.sampled:
            seconds += self._sampling_s(-(-batch.sampled // self._replicas))
        if batch.chunks:
            each = [self._chunk_s(start, end) for start, end in batch.chunks]
            seconds += max(sum(each) / self._replicas, *each)
        return seconds

    def _chunk_s(self, start: int, end: int) -> float:
        """The attention time of a prompt chunk, which must also read the cache before it."""
        if not start:
            return self._attention_s(end)
        reading = self.footprint.of(start) * self.cache_bytes / self._rank.bandwidth
        return max(self._attention_s(end) - self._attention_s(start), reading)

    def _new_attention_s(self, tokens: int) -> float:
        """The attention time of a whole prompt, without kernel launches."""
        seconds = self._rank.attention(self._scores, tokens, tokens, flash=True)
        return self._layers * (seconds - self._rank.software.kernel_launch)

    def _new_layers_s(self, replica_tokens: int, total: int) -> float:
        """The layers' time apart from attention, for `total` tokens over all replicas."""
        return self._overhead + sum(
            n * self._part_s(part, total / self._replicas if part.visits else replica_tokens, total)
            for part, n in self._parts
        )

    def _new_sampling_s(self, requests: int) -> float:
        return sum(self._part_s(part, requests, requests) for part in self._head)

    def _part_s(self, part: Part, tokens: float, total: int) -> float:
        matrices = [self._visited(m, total) if part.visits else m for m in part.matrices]
        products = sum(self._rank.product(matrix, matrix.rows * tokens) for matrix in matrices)
        return products + self._rank.elementwise(part.moved * tokens, part.kernels)

    def _visited(self, matrix: Matrix, tokens: int) -> Matrix:
        """An expert matrix cut down to the experts that `tokens` tokens are expected to visit.

        At least one is left, since the rank that everyone waits for has one.
        """
        missed = (1 - (self._model.top_k or 1) / self._model.experts) ** tokens
        copies = max(round(matrix.copies * (1 - missed)), 1)
        return matrix._replace(rows=matrix.rows * matrix.copies / copies, copies=copies)

    def _weight_bytes(self, part: Part) -> float:
        narrow = sum(m.inputs * m.outputs * m.copies for m in part.matrices if m.narrow)
        rank = self._rank
        return narrow * rank.linear_bytes + (part.parameters - narrow) * rank.value_bytes

    def _collectives(self, part: Part) -> list[LayerCollective]:
        layout, width = self._layout, part.reduces * self._rank.value_bytes
        if part.name == "shared_experts" and layout.ep == 1:
            return []  # their output shares the routed experts' all-reduce
        if not part.visits or layout.ep == 1:
            return [LayerCollective("tp", "all_reduce", width, "activations")]
        own = width * part.visits / layout.tp
        return [
            LayerCollective("ep", "all_to_all", own, "dispatch"),
            LayerCollective(
                "expert_tp", "all_gather", own * layout.expert_tp, "expert_activations"
            ),
            LayerCollective(
                "expert_tp", "reduce_scatter", own * layout.expert_tp, "expert_activations"
            ),
            LayerCollective("ep", "all_to_all", own, "combine"),
            LayerCollective("tp", "all_gather", width, "activations"),
        ]
