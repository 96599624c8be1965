"""The computes and collectives of one microbatch's passes through a layer or a chunk of layers.

They are plain values that name no ranks, so equal ones compare equal. `ops.py` turns them into ops.
"""

import math
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

from sim.workloads.layout import GroupKind
from sim.workloads.models.kernels import device
from sim.workloads.models.shapes import Layer, Part
from sim.workloads.training.memory import pressure
from sim.workloads.training.schedules import Pass
from sim.workloads.training.step import Step

MAX_BUCKETS = 1024
"""A stage's gradients go in at most this many buckets, however small `bucket_size` is."""


class PlannedCompute(NamedTuple):
    """A `Compute`, as a value."""

    seconds: float
    name: str


class PlannedCall(NamedTuple):
    """A blocking collective on every group of one kind. `beside` is computed while it runs."""

    group: GroupKind
    op: str
    size_bytes: float
    purpose: str
    beside: PlannedCompute | None = None


PlannedOp = PlannedCompute | PlannedCall


class _KernelTimes(NamedTuple):
    """The seconds that one part of a layer takes in one direction, by kind of kernel."""

    products: float
    attention: float
    elementwise: float


class _PartTimes(NamedTuple):
    """The seconds of one part of a layer, such as its attention or its MLP."""

    forward: _KernelTimes
    weights: float
    """The matrix products that give the weights' gradients."""
    last_product: float
    """The last matrix product of the forward pass, which recomputation may skip."""


_GRADIENT_OF = {
    "all_gather": "reduce_scatter",
    "reduce_scatter": "all_gather",
    "all_to_all": "all_to_all",
}
_RETURN_OF = {"dispatch": "combine", "combine": "dispatch"}


class Passes:
    """Plans the passes of a step. Identical layers are planned once."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.device = device(step.cluster, step.software, step.job.precision, step.job.sparsity)
        self.kinds: tuple[Pass, ...] = ("forward", "backward")
        if step.job.parallel.schedule == "zero_bubble":
            self.kinds += ("weights",)
        # Ranks wait for the slowest, and the largest of n normal draws is near sqrt(2 ln n) sigma.
        self._slowdown = 1 + step.software.jitter * math.sqrt(2 * math.log(step.layout.ranks))
        if step.software.thrashing:
            self._slowdown *= 1 + step.software.thrashing * pressure(step)
        self._host_s = step.software.host_time_per_layer
        per_chip = step.cluster.ranks_per_chip
        if not step.layout.fits(step.cluster.domain_chips * per_chip, "tp", "pp"):
            peers = min(step.layout.tp, step.cluster.node_chips * per_chip) - 1
            self._host_s += step.software.host_time_per_peer * peers
        self._layers: dict[Layer, dict[Pass, tuple[PlannedOp, ...]]] = {}

    def of(self, step: Step) -> "Passes":
        """The passes of another step whose layers cost the same. It reuses this one's plans."""
        other = copy(self)
        other.step = step
        return other

    def layer(self, layer: Layer, kind: Pass) -> tuple[PlannedOp, ...]:
        """A pass through one layer, without ZeRO's collectives."""
        if layer not in self._layers:
            self._layers[layer] = self._plan_layer(layer)
        return self._layers[layer][kind]

    def chunk(self, layers: tuple[Layer, ...], kind: Pass) -> list[tuple[PlannedOp, ...]]:
        """A pass through a chunk of layers: each one's ops, in the order of the pass."""
        if self.step.job.parallel.zero < 2:
            return [self.layer(layer, kind) for layer in in_pass_order(layers, kind)]
        ordered = in_pass_order(layers, kind)
        triples = list(zip((None, *ordered), ordered, (*ordered[1:], None), strict=False))
        planned = {triple: self._with_zero_calls(*triple, kind) for triple in set(triples)}
        return [planned[triple] for triple in triples]

    def _with_zero_calls(
        self, previous: Layer | None, layer: Layer, following: Layer | None, kind: Pass
    ) -> tuple[PlannedOp, ...]:
        """A pass through a layer, with the per-layer collectives of ZeRO 2 and 3.

        Where overlap is on, the layer's compute hides the all-gather of the following layer's
        weights and the reduce-scatter of the previous layer's gradients.
        """
        step, zero = self.step, self.step.job.parallel.zero
        gathers, scatters = zero == 3 and kind != "weights", zero >= 2 and kind == self.kinds[-1]
        before, beside, after = (list[PlannedCall]() for _ in range(3))
        if gathers and not (step.prefetch and previous):
            before = self._per_layer(layer, "all_gather")
        if gathers and step.prefetch and following:
            beside = self._per_layer(following, "all_gather")
        if scatters and step.overlap_gradients and previous:
            beside += self._per_layer(previous, "reduce_scatter")
        if scatters and not (step.overlap_gradients and following):
            after = self._per_layer(layer, "reduce_scatter")
        return (*before, *_overlapped(beside, self.layer(layer, kind), kind), *after)

    def buckets(self, stage: int, op: str) -> dict[GroupKind, tuple[PlannedCall, int]]:
        """By kind of group: the call for one bucket of a stage's parameters, and how many."""
        parameters, found = self.step.stage_parameters[stage], {}
        for group, wanted in self._wanted_buckets(stage).items():
            number = math.ceil(min(wanted, MAX_BUCKETS))
            found[group] = self._data_parallel_call(group, op, parameters[group] / number), number
        return found

    def approximations(self) -> dict[str, str]:
        """The shortcuts that these passes take, for `Findings`."""
        step = self.step
        stages = range(step.layout.pp) if step.job.parallel.zero < 3 else ()
        most = max((n for stage in stages for n in self._wanted_buckets(stage).values()), default=0)
        if most <= MAX_BUCKETS:
            return {}
        return {
            "bucket_limit": f'Job "{step.job.name}" would have {most:,.0f} buckets on a stage and '
            f"is replayed with {MAX_BUCKETS:,} larger ones, so it pays for fewer calls' latency."
        }

    def _wanted_buckets(self, stage: int) -> dict[GroupKind, float]:
        """By kind of group, the size of a stage's gradients over the size of a bucket."""
        step, software = self.step, self.step.software
        found = {}
        for group, count in step.stage_parameters[stage].items():
            if count and (ranks := step.layout.sizes[group]) > 1:
                usual = max(software.bucket_size, software.bucket_size_per_rank * ranks)
                found[group] = count * step.gradient_bytes / (step.job.bucket_size or usual)
        return found

    def gradient_buckets(self, stage: int) -> dict[GroupKind, tuple[PlannedCall, int]]:
        """The gradient calls made once a step. ZeRO 2 and 3 have none: they reduce by layer."""
        zero = self.step.job.parallel.zero
        return self.buckets(stage, "reduce_scatter" if zero else "all_reduce") if zero < 2 else {}

    def weight_buckets(self, stage: int) -> dict[GroupKind, tuple[PlannedCall, int]]:
        """The all-gathers of updated weights that follow the optimiser under ZeRO 1 and 2."""
        return self.buckets(stage, "all_gather") if self.step.job.parallel.zero in (1, 2) else {}

    def optimiser(self, stage: int) -> PlannedCompute:
        """The optimiser's update, which is bound by memory bandwidth.

        Clipping and Adam each read the gradients. Adam rewrites its state and the weights, and the
        gradients are then zeroed.
        """
        step = self.step
        state = step.job.optimiser_bytes
        moved = step.share(stage, 1) * (2 * step.gradient_bytes + 2 * state + step.job.value_bytes)
        moved += step.share(stage, 2) * step.gradient_bytes
        return PlannedCompute(
            self.device.streaming(moved) + step.software.step_overhead, "optimiser"
        )

    def _data_parallel_call(self, group: GroupKind, op: str, parameters: float) -> PlannedCall:
        if op == "all_gather":
            return PlannedCall(group, op, parameters * self.step.job.value_bytes, "weights")
        return PlannedCall(group, op, parameters * self.step.gradient_bytes, "gradients")

    def _per_layer(self, layer: Layer, op: str) -> list[PlannedCall]:
        return [
            self._data_parallel_call(group, op, count)
            for group, count in self.step.held(layer).items()
            if count and self.step.layout.sizes[group] > 1
        ]

    def _plan_layer(self, layer: Layer) -> dict[Pass, tuple[PlannedOp, ...]]:
        job, software, tokens = self.step.job, self.step.software, self.step.rank_tokens(layer)
        parts = [(part, self._times(part, tokens)) for part in layer.parts]
        split = "weights" in self.kinds
        attention_back = software.attention_backward if job.flash_attention else 2.0
        attention_back += job.recompute == "selective"
        forward: list[PlannedOp] = []
        backward: list[PlannedOp] = []
        for part, times in parts:
            forward += self._part_ops(part, tokens, "forward", times.forward)
            products, attention, elementwise = times.forward
            products += 0.0 if split else times.weights
            back = _KernelTimes(products, attention_back * attention, 2 * elementwise)
            backward[:0] = self._part_ops(part, tokens, "backward", back)
        weights = sum(times.weights for _, times in parts) * self._slowdown
        if layer.checkpoint:  # a transformer block, not the embedding or the head
            # The host's time is split evenly over forward, input gradients and weight gradients.
            third = self._host_s / 3
            forward = _host_bound(third, forward)
            backward = _host_bound(third if split else 2 * third, backward)
            weights = max(third, weights)
            if job.recompute == "full":
                backward[:0] = _host_bound(third, self._recomputed(parts, tokens))
        return {
            "forward": tuple(forward),
            "backward": tuple(backward),
            "weights": (PlannedCompute(weights, "weights backward"),),
        }

    def _recomputed(self, parts: list[tuple[Part, _PartTimes]], tokens: float) -> list[PlannedOp]:
        """The forward pass that full recomputation repeats before a layer's backward pass."""
        planned: list[PlannedOp] = []
        for part, times in parts:
            # Routed experts' outputs are needed, for the gradient of the router's weights.
            if part is parts[-1][0] and not (self.step.software.recomputes_output or part.visits):
                compute = times.forward._replace(
                    products=times.forward.products - times.last_product
                )
                planned += self._part_ops(replace(part, reduces=0), tokens, "recompute", compute)
            else:
                planned += self._part_ops(part, tokens, "recompute", times.forward)
        return planned

    def _times(self, part: Part, tokens: float) -> _PartTimes:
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
        elementwise = rank.elementwise(part.moved * tokens, part.kernels)
        return _PartTimes(_KernelTimes(products, attention, elementwise), weights, seconds)

    def _part_ops(
        self, part: Part, tokens: float, kind: str, kernels: _KernelTimes
    ) -> list[PlannedOp]:
        """A part's compute in one direction, between its collectives."""
        step, name = self.step, f"{part.name} {kind}"
        products, attention, elementwise = kernels
        before, after = self._part_calls(part, tokens * step.job.value_bytes, kind)
        tp_calls = sum(call.group == "tp" for call in before + after)
        overlapped = products * step.software.tp_overlap if tp_calls else 0.0
        if overlapped:
            beside = PlannedCompute(overlapped / tp_calls * self._slowdown, name)
            before, after = (
                [call._replace(beside=beside) if call.group == "tp" else call for call in calls]
                for calls in (before, after)
            )
        if part.scores and part.scores.span is None and (cp := step.layout.cp) > 1:
            # Ring attention: keys and values circulate while all but one block of scores computes.
            size = part.scores.kv_values * tokens * cp * step.job.value_bytes
            ops = ["all_gather", "reduce_scatter"] if kind == "backward" else ["all_gather"]
            beside = PlannedCompute(attention * (1 - 1 / cp) / len(ops) * self._slowdown, name)
            before += [PlannedCall("cp", op, size, "keys_and_values", beside) for op in ops]
            attention /= cp
        return [
            *before,
            PlannedCompute(
                (products - overlapped + attention + elementwise) * self._slowdown, name
            ),
            *after,
        ]

    def _part_calls(
        self, part: Part, column_bytes: float, kind: str
    ) -> tuple[list[PlannedCall], list[PlannedCall]]:
        """The collectives before and after a part's compute.

        `column_bytes` is the size of an activation that has one value for each token.
        """
        layout = self.step.layout
        if part.visits:
            own = part.gathers * column_bytes / layout.tp * (part.visits if layout.ep > 1 else 1)
            before = [
                PlannedCall("ep", "all_to_all", own, "dispatch"),
                PlannedCall(
                    "expert_tp", "all_gather", own * layout.expert_tp, "expert_activations"
                ),
            ]
            after = [_gradient(call) for call in reversed(before)]
            if not self.step.cut.sequence_parallel:
                after.append(
                    PlannedCall("tp", "all_gather", part.reduces * column_bytes, "activations")
                )
        elif self.step.cut.sequence_parallel:
            before = [PlannedCall("tp", "all_gather", part.gathers * column_bytes, "activations")]
            after = [
                PlannedCall("tp", "reduce_scatter", part.reduces * column_bytes, "activations")
            ]
            if kind == "backward":
                before, after = [_gradient(after[0])], [_gradient(before[0])]
        else:
            width = part.gathers if kind == "backward" else part.reduces
            before, after = (
                [],
                [PlannedCall("tp", "all_reduce", width * column_bytes, "activations")],
            )

        def needed(calls: list[PlannedCall]) -> list[PlannedCall]:
            return [call for call in calls if call.size_bytes and layout.sizes[call.group] > 1]

        return needed(before), needed(after)


def in_pass_order(layers: tuple[Layer, ...], kind: Pass) -> tuple[Layer, ...]:
    return layers if kind == "forward" else layers[::-1]


def _gradient(call: PlannedCall) -> PlannedCall:
    """The transpose of `call`: the collective that carries its gradient back."""
    return call._replace(
        op=_GRADIENT_OF[call.op], purpose=_RETURN_OF.get(call.purpose, call.purpose)
    )


def _compute_seconds(planned: Iterable[PlannedOp]) -> float:
    computes = (op if isinstance(op, PlannedCompute) else op.beside for op in planned)
    return sum(compute.seconds for compute in computes if compute)


def _host_bound(floor: float, planned: list[PlannedOp]) -> list[PlannedOp]:
    """Pad `planned` to last at least `floor`, the time that the host needs to issue it.

    The padding runs beside the collectives, if there are any, since the host works on during them.
    """
    slack = floor - _compute_seconds(planned)
    if slack <= 0:
        return planned
    size = sum(op.size_bytes for op in planned if isinstance(op, PlannedCall))
    if not size:
        return [*planned, PlannedCompute(slack, "host")]
    return [
        op._replace(
            beside=PlannedCompute(_compute_seconds([op]) + slack * op.size_bytes / size, "host")
        )
        if isinstance(op, PlannedCall)
        else op
        for op in planned
    ]


def _overlapped(
    calls: Sequence[PlannedCall], planned: Sequence[PlannedOp], kind: Pass
) -> Sequence[PlannedOp]:
    """Overlap the computes of `planned` with `calls`, split in proportion to the calls' sizes."""
    if not calls:
        return planned
    seconds = sum(op.seconds for op in planned if isinstance(op, PlannedCompute))
    size = sum(call.size_bytes for call in calls)
    name = "weights backward" if kind == "weights" else f"layer {kind}"
    return [
        *(
            call._replace(beside=PlannedCompute(seconds * call.size_bytes / size, name))
            for call in calls
        ),
        *(op for op in planned if isinstance(op, PlannedCall)),
    ]
