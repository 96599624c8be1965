"""What a rank computes and exchanges in one microbatch's passes through a layer or a chunk."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from sim.workloads.layout import Circle
from sim.workloads.models.kernels import device
from sim.workloads.models.shapes import Layer, Part
from sim.workloads.training.memory import pressure
from sim.workloads.training.schedules import Pass
from sim.workloads.training.step import Step

MAX_BUCKETS = 1024
"""A stage's gradients go in at most this many buckets, however small `bucket_size` is."""


class Work(NamedTuple):
    seconds: float
    name: str


class Call(NamedTuple):
    """A collective that the rank waits for, once it has done the work `beside` it."""

    circle: Circle
    op: str
    size_bytes: float
    purpose: str
    beside: Work | None = None


Item = Work | Call


class _Kernels(NamedTuple):
    """The seconds that a part's kernels take in one direction."""

    products: float
    attention: float
    rest: float


class _Times(NamedTuple):
    forward: _Kernels
    weights: float
    """The products that give the weights' gradients."""
    last_product: float


_GRADIENT_OF = {
    "all_gather": "reduce_scatter",
    "reduce_scatter": "all_gather",
    "all_to_all": "all_to_all",
}
_RETURN_OF = {"dispatch": "combine", "combine": "dispatch"}


class Passes:
    """The items of a step's passes. Layers that are alike are costed once."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.device = device(step.cluster, step.software, step.job.precision, step.job.sparsity)
        self.kinds: tuple[Pass, ...] = ("forward", "backward")
        if step.job.parallel.schedule == "zero_bubble":
            self.kinds += ("weights",)
        # The mean of the largest of n normal draws is near sqrt(2 ln n) deviations.
        self._pace = 1 + step.software.jitter * math.sqrt(2 * math.log(step.layout.ranks))
        if step.software.thrashing:
            self._pace *= 1 + step.software.thrashing * pressure(step)
        self._host_s = step.software.host_time_per_layer
        per_chip = step.cluster.ranks_per_chip
        if not step.layout.fits(step.cluster.domain_chips * per_chip, "tp", "pp"):
            peers = min(step.layout.tp, step.cluster.node_chips * per_chip) - 1
            self._host_s += step.software.host_time_per_peer * peers
        self._layers: dict[Layer, dict[Pass, tuple[Item, ...]]] = {}

    def layer(self, layer: Layer, kind: Pass) -> tuple[Item, ...]:
        """A pass through one layer, without what ZeRO adds."""
        if layer not in self._layers:
            self._layers[layer] = self._cost(layer)
        return self._layers[layer][kind]

    def chunk(self, index: int, kind: Pass) -> list[tuple[Layer, tuple[Item, ...]]]:
        """A pass through a chunk, layer by layer."""
        around = _neighbours(self.step.chunks[index], kind)
        items = {three: self._sharded(*three, kind) for three in set(around)}
        return [(three[1], items[three]) for three in around]

    def tally(self, index: int, kind: Pass) -> list[tuple[tuple[Item, ...], int]]:
        """The same layers, with how often each occurs in place of their order."""
        if self.step.job.parallel.zero < 2:
            return [(self.layer(one, kind), n) for one, n in self.step.chunk_counts[index].items()]
        around = Counter(_neighbours(self.step.chunks[index], kind))
        return [(self._sharded(*three, kind), n) for three, n in around.items()]

    def _sharded(
        self, last: Layer | None, layer: Layer, following: Layer | None, kind: Pass
    ) -> tuple[Item, ...]:
        """Under ZeRO 2 and 3 the next layer's weights arrive, and the last one's gradients leave,
        beside a layer's work."""
        step, zero = self.step, self.step.job.parallel.zero
        gathers, scatters = zero == 3 and kind != "weights", zero >= 2 and kind == self.kinds[-1]
        before, beside, after = (list[Call]() for _ in range(3))
        if gathers and not (step.prefetch and last):
            before = self._per_layer(layer, "all_gather")
        if gathers and step.prefetch and following:
            beside = self._per_layer(following, "all_gather")
        if scatters and step.overlap_gradients and last:
            beside += self._per_layer(last, "reduce_scatter")
        if scatters and not (step.overlap_gradients and following):
            after = self._per_layer(layer, "reduce_scatter")
        return (*before, *_hidden(beside, self.layer(layer, kind), kind), *after)

    def buckets(self, stage: int, op: str) -> dict[Circle, tuple[Call, int]]:
        """The equal calls that move all of a stage's gradients or weights, and their number."""
        step, software = self.step, self.step.software
        found = {}
        for circle, count in step.stage_parameters[stage].items():
            if count and (ranks := step.layout.sizes[circle]) > 1:
                usual = max(software.bucket_size, software.bucket_size_per_rank * ranks)
                limit = step.job.bucket_size or usual
                number = math.ceil(min(count * step.gradient_bytes / limit, MAX_BUCKETS))
                found[circle] = self._synchronising(circle, op, count / number), number
        return found

    def gradient_buckets(self, stage: int) -> dict[Circle, tuple[Call, int]]:
        """What is left to synchronise once a step, which under ZeRO 2 and 3 is nothing."""
        zero = self.step.job.parallel.zero
        return self.buckets(stage, "reduce_scatter" if zero else "all_reduce") if zero < 2 else {}

    def weight_buckets(self, stage: int) -> dict[Circle, tuple[Call, int]]:
        """The gathers that follow the optimiser under ZeRO 1 and 2."""
        return self.buckets(stage, "all_gather") if self.step.job.parallel.zero in (1, 2) else {}

    def optimiser(self, stage: int) -> Work:
        """Clipping and Adam read the gradient, rewrite the state and the weight, and clear it."""
        step = self.step
        state = step.job.optimiser_bytes
        moved = step.share(stage, 1) * (2 * step.gradient_bytes + 2 * state + step.job.value_bytes)
        moved += step.share(stage, 2) * step.gradient_bytes
        return Work(self.device.streaming(moved) + step.software.step_overhead, "optimiser")

    def _synchronising(self, circle: Circle, op: str, parameters: float) -> Call:
        if op == "all_gather":
            return Call(circle, op, parameters * self.step.job.value_bytes, "weights")
        return Call(circle, op, parameters * self.step.gradient_bytes, "gradients")

    def _per_layer(self, layer: Layer, op: str) -> list[Call]:
        return [
            self._synchronising(circle, op, count)
            for circle, count in self.step.held(layer).items()
            if count and self.step.layout.sizes[circle] > 1
        ]

    def _cost(self, layer: Layer) -> dict[Pass, tuple[Item, ...]]:
        job, software, tokens = self.step.job, self.step.software, self.step.rank_tokens(layer)
        parts = [(part, self._times(part, tokens)) for part in layer.parts]
        split = "weights" in self.kinds
        attention_back = software.attention_backward if job.flash_attention else 2.0
        attention_back += job.recompute == "selective"
        forward: list[Item] = []
        backward: list[Item] = []
        for part, times in parts:
            forward += self._items(part, tokens, "forward", times.forward)
            products, attention, rest = times.forward
            products += 0.0 if split else times.weights
            back = _Kernels(products, attention_back * attention, 2 * rest)
            backward[:0] = self._items(part, tokens, "backward", back)
        weights = sum(times.weights for _, times in parts) * self._pace
        if layer.checkpoint:
            third = self._host_s / 3
            forward = _at_least(third, forward)
            backward = _at_least(third if split else 2 * third, backward)
            weights = max(third, weights)
            if job.recompute == "full":
                backward[:0] = _at_least(third, self._recomputed(parts, tokens))
        return {
            "forward": tuple(forward),
            "backward": tuple(backward),
            "weights": (Work(weights, "weights backward"),),
        }

    def _recomputed(self, parts: list[tuple[Part, _Times]], tokens: float) -> list[Item]:
        items: list[Item] = []
        for part, times in parts:
            # Routed experts' outputs are needed, for the gradient of the router's weights.
            if part is parts[-1][0] and not (self.step.software.recomputes_output or part.visits):
                work = times.forward._replace(products=times.forward.products - times.last_product)
                items += self._items(replace(part, reduces=0), tokens, "recompute", work)
            else:
                items += self._items(part, tokens, "recompute", times.forward)
        return items

    def _times(self, part: Part, tokens: float) -> _Times:
        step, job, rank = self.step, self.step.job, self.device
        products = weights = attention = seconds = 0.0
        for matrix in part.matrices:
            rows = matrix.rows * (job.micro_batch if matrix.per_sequence else tokens)
            seconds = rank.product(matrix, rows)
            products += seconds
            weights += rank.product(matrix, rows, sparse=False) if job.sparsity else seconds
        if not step.software.fuses_accumulation:
            moved = part.parameters * (job.value_bytes + 2 * step.gradient_bytes)
            weights += rank.streaming(moved, len(part.matrices))
        if part.scores:
            keys = part.scores.span or job.seq_len
            attention = rank.attention(part.scores, tokens, keys, flash=job.flash_attention)
        rest = rank.elementwise(part.moved * tokens, part.kernels)
        return _Times(_Kernels(products, attention, rest), weights, seconds)

    def _items(self, part: Part, tokens: float, kind: str, kernels: _Kernels) -> list[Item]:
        """A part's work in one direction, between its collectives."""
        step, name = self.step, f"{part.name} {kind}"
        products, attention, rest = kernels
        before, after = self._exchanges(part, tokens * step.job.value_bytes, kind)
        tensor = sum(call.circle == "tp" for call in before + after)
        hiding = products * step.software.tp_overlap if tensor else 0.0
        if hiding:
            beside = Work(hiding / tensor * self._pace, name)
            before, after = (
                [call._replace(beside=beside) if call.circle == "tp" else call for call in calls]
                for calls in (before, after)
            )
        if part.scores and part.scores.span is None and (cp := step.layout.cp) > 1:
            # Keys and values go round a ring while all but one block of scores is computed.
            size = part.scores.kv_values * tokens * cp * step.job.value_bytes
            ops = ["all_gather", "reduce_scatter"] if kind == "backward" else ["all_gather"]
            beside = Work(attention * (1 - 1 / cp) / len(ops) * self._pace, name)
            before += [Call("cp", op, size, "keys_and_values", beside) for op in ops]
            attention /= cp
        return [*before, Work((products - hiding + attention + rest) * self._pace, name), *after]

    def _exchanges(self, part: Part, unit: float, kind: str) -> tuple[list[Call], list[Call]]:
        """The collectives before and after a part's work. `unit` is a width of 1 in bytes."""
        layout = self.step.layout
        if part.visits:
            own = part.gathers * unit / layout.tp * (part.visits if layout.ep > 1 else 1)
            before = [
                Call("ep", "all_to_all", own, "dispatch"),
                Call("expert_tp", "all_gather", own * layout.expert_tp, "expert_activations"),
            ]
            after = [_gradient(call) for call in reversed(before)]
            if not self.step.cut.sequence_parallel:
                after.append(Call("tp", "all_gather", part.reduces * unit, "activations"))
        elif self.step.cut.sequence_parallel:
            before = [Call("tp", "all_gather", part.gathers * unit, "activations")]
            after = [Call("tp", "reduce_scatter", part.reduces * unit, "activations")]
            if kind == "backward":
                before, after = [_gradient(after[0])], [_gradient(before[0])]
        else:
            width = part.gathers if kind == "backward" else part.reduces
            before, after = [], [Call("tp", "all_reduce", width * unit, "activations")]

        def real(calls: list[Call]) -> list[Call]:
            return [call for call in calls if call.size_bytes and layout.sizes[call.circle] > 1]

        return real(before), real(after)


def _neighbours(
    chunk: tuple[Layer, ...], kind: Pass
) -> list[tuple[Layer | None, Layer, Layer | None]]:
    """Each layer in the order of a pass, between the one before it and the one after."""
    layers = chunk if kind == "forward" else chunk[::-1]
    return list(zip((None, *layers), layers, (*layers[1:], None), strict=False))


def _gradient(call: Call) -> Call:
    """The call that undoes `call`, and that carries its gradient back."""
    return call._replace(
        op=_GRADIENT_OF[call.op], purpose=_RETURN_OF.get(call.purpose, call.purpose)
    )


def _work_seconds(items: Iterable[Item]) -> float:
    works = (item if isinstance(item, Work) else item.beside for item in items)
    return sum(work.seconds for work in works if work)


def _at_least(floor: float, items: list[Item]) -> list[Item]:
    """Stretch `items` to the time that the host needs to issue them. Collectives count to it."""
    slack = floor - _work_seconds(items)
    if slack <= 0:
        return items
    size = sum(item.size_bytes for item in items if isinstance(item, Call))
    if not size:
        return [*items, Work(slack, "host")]
    return [
        item._replace(beside=Work(_work_seconds([item]) + slack * item.size_bytes / size, "host"))
        if isinstance(item, Call)
        else item
        for item in items
    ]


def _hidden(calls: Sequence[Call], items: Sequence[Item], kind: Pass) -> Sequence[Item]:
    """`items`, with their plain work shared out beside `calls` in proportion to their sizes."""
    if not calls:
        return items
    seconds = sum(item.seconds for item in items if isinstance(item, Work))
    size = sum(call.size_bytes for call in calls)
    name = "weights backward" if kind == "weights" else f"layer {kind}"
    return [
        *(call._replace(beside=Work(seconds * call.size_bytes / size, name)) for call in calls),
        *(item for item in items if isinstance(item, Call)),
    ]
