"""What one rank of a pipeline stage computes, exchanges and holds when it serves a model."""

from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from sim.spec.chip import VALUE_BYTES
from sim.spec.cluster import Cluster
from sim.spec.errors import ScenarioError
from sim.spec.inference import InferenceJob
from sim.spec.software import Software
from sim.workloads.layout import Circle, Layout
from sim.workloads.models.kernels import Device, device
from sim.workloads.models.shapes import Cut, Layer, Matrix, Part, stack
from sim.workloads.serving.batching import Batch


class Exchange(NamedTuple):
    """A collective of every iteration."""

    circle: Circle
    op: str
    token_bytes: float
    """Its size for each token of the batch."""
    purpose: str


def serving_profile(software: Software, generation: str | None) -> Software:
    """The profile as it is in inference on one generation of chip."""
    keys: dict[str, object] = {}
    trained, served = (x.generations.get(generation or "") for x in (software, software.serving))
    for layer in (trained, software.serving, served):
        keys |= {key: x for key, x in layer or () if x is not None and hasattr(software, key)}
    return software.model_copy(update=keys | {"generations": {}})


def _device(job: InferenceJob, cluster: Cluster) -> Device:
    profile = serving_profile(job.software or cluster.software, cluster.chip.generation)
    try:
        rank = device(cluster, profile, job.weight_precision)
    except ScenarioError as error:
        raise ScenarioError(error.message, ("weight_precision",)) from None
    if job.weight_precision == "int8":
        return replace(rank, linear_rate=rank.wide_rate, sparse_rate=rank.wide_rate)
    return rank


def stages(job: InferenceJob, cluster: Cluster, layout: Layout) -> list["Stage"]:
    rank = _device(job, cluster)
    whole = stack(job.model, Cut(layout.tp, layout.ep, layout.expert_tp, sequence_parallel=False))
    bounds = pairwise(accumulate(_split(job, len(whole.blocks)), initial=0))
    chunks = [whole.blocks[start:end] for start, end in bounds]
    chunks[0] = whole.entry + chunks[0]
    chunks[-1] += (whole.head,)
    tied = whole.tied if layout.pp == 1 else 0
    return [Stage(job, layout, rank, Counter(chunk), tied) for chunk in chunks]


def _split(job: InferenceJob, layers: int) -> tuple[int, ...]:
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


class Stage:
    """Replicas that share experts run in step, so their batch counts as one, spread over them."""

    def __init__(
        self, job: InferenceJob, layout: Layout, rank: Device, layers: Counter[Layer], tied: int
    ) -> None:
        self._model, self._layout, self._rank = job.model, layout, rank
        self._replicas = layout.unit_replicas
        self._head = [part for layer in layers if layer.name == "head" for part in layer.parts]
        text = {
            layer: n for layer, n in layers.items() if layer.name != "head" and not layer.tokens
        }
        self._parts = [(part, n) for layer, n in text.items() for part in layer.parts]
        """What every token passes through. Prompts are text, so a vision tower only takes room."""
        self._scores = next(part.scores for part, _ in self._parts if part.scores)
        self._layers = sum(n for part, n in self._parts if part.scores)
        serving = rank.software.serving
        self._overhead = self._layers * (serving.layer_overhead + rank.software.kernel_launch)
        self._overhead += serving.iteration_overhead * bool(self._head)

        cached = VALUE_BYTES[job.cache_precision] if job.cache_precision else rank.value_bytes
        self.cache_bytes = self._layers * self._scores.cached_values * cached
        """For one token."""
        self.weight_bytes = sum(
            self._weight_bytes(part) * n for layer, n in layers.items() for part in layer.parts
        )
        self.weight_bytes -= tied * rank.value_bytes
        widest = max(part.kept + 2 * job.model.hidden for part, _ in self._parts)
        self.activation_bytes = widest * rank.value_bytes
        """For one token."""
        self.stream_bytes = job.model.hidden * rank.value_bytes / layout.tp
        """What a rank passes to the next stage, for one token."""
        self.exchanges: Counter[Exchange] = Counter()
        for part, n in self._parts:
            for exchange in self._exchanges(part):
                if exchange.token_bytes and layout.sizes[exchange.circle] > 1:
                    self.exchanges[exchange] += n

        flops = self._scores.flops(1, 1)
        if job.model.latent:  # decoding attends to the latents themselves
            flops = 2 * self._scores.heads * (self._scores.cached_values + job.model.latent.kv_rank)
        reading, weighing = self.cache_bytes / rank.bandwidth, flops / rank.attention_rate
        self.key_s = max(reading, self._layers * weighing) / self._replicas
        """The seconds that a decode spends on one cached token."""
        self._products = cache(self._new_products)
        self._sampling = cache(self._new_sampling)
        self._prompt = cache(self._new_prompt)

    def fullest(self, batch: Batch) -> int:
        """The tokens on the replica that has most. A prompt cannot be spread."""
        if self._replicas == 1:
            return batch.tokens
        longest = max((end - start for start, end in batch.chunks), default=0)
        return max(-(-batch.tokens // self._replicas), batch.decodes // self._replicas + longest)

    def first_s(self, batch: Batch) -> float:
        """The compute of a batch's first iteration. Each later one adds `key_s` × its growth."""
        seconds = self._products(self.fullest(batch), batch.tokens) + self.key_s * batch.context
        if batch.sampled:
            seconds += self._sampling(-(-batch.sampled // self._replicas))
        if batch.chunks:
            each = [self._chunk_s(start, end) for start, end in batch.chunks]
            seconds += max(sum(each) / self._replicas, *each)
        return seconds

    def _chunk_s(self, start: int, end: int) -> float:
        if not start:
            return self._prompt(end)
        reading = start * self.cache_bytes / self._rank.bandwidth
        return max(self._prompt(end) - self._prompt(start), reading)

    def _new_prompt(self, tokens: int) -> float:
        seconds = self._rank.attention(self._scores, tokens, tokens, flash=True)
        return self._layers * (seconds - self._rank.software.kernel_launch)

    def _new_products(self, fullest: int, total: int) -> float:
        return self._overhead + sum(
            n * self._part_s(part, total / self._replicas if part.visits else fullest, total)
            for part, n in self._parts
        )

    def _new_sampling(self, requests: int) -> float:
        return sum(self._part_s(part, requests, requests) for part in self._head)

    def _part_s(self, part: Part, tokens: float, total: int) -> float:
        matrices = [self._visited(m, total) if part.visits else m for m in part.matrices]
        products = sum(self._rank.product(matrix, matrix.rows * tokens) for matrix in matrices)
        return products + self._rank.elementwise(part.moved * tokens, part.kernels)

    def _visited(self, matrix: Matrix, tokens: int) -> Matrix:
        """Only experts that some token chose are read, and the rank that is waited for has one."""
        missed = (1 - (self._model.top_k or 1) / self._model.experts) ** tokens
        copies = max(round(matrix.copies * (1 - missed)), 1)
        return matrix._replace(rows=matrix.rows * matrix.copies / copies, copies=copies)

    def _weight_bytes(self, part: Part) -> float:
        narrow = sum(m.inputs * m.outputs * m.copies for m in part.matrices if m.narrow)
        rank = self._rank
        return narrow * rank.linear_bytes + (part.parameters - narrow) * rank.value_bytes

    def _exchanges(self, part: Part) -> list[Exchange]:
        layout, width = self._layout, part.reduces * self._rank.value_bytes
        if part.name == "shared_experts" and layout.ep == 1:
            return []  # summed together with the routed experts
        if not part.visits or layout.ep == 1:
            return [Exchange("tp", "all_reduce", width, "activations")]
        own = width * part.visits / layout.tp
        return [
            Exchange("ep", "all_to_all", own, "dispatch"),
            Exchange("expert_tp", "all_gather", own * layout.expert_tp, "expert_activations"),
            Exchange("expert_tp", "reduce_scatter", own * layout.expert_tp, "expert_activations"),
            Exchange("ep", "all_to_all", own, "combine"),
            Exchange("tp", "all_gather", width, "activations"),
        ]
