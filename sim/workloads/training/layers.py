"""The computes and collectives of one microbatch's pass through one layer."""

import math
from dataclasses import replace
from typing import NamedTuple

from sim.workloads.models.kernels import device
from sim.workloads.models.shapes import Layer, Part
from sim.workloads.training.memory import pressure
from sim.workloads.training.planned import PlannedCall, PlannedCompute, PlannedOp, host_bound
from sim.workloads.training.recomputation import recomputation
from sim.workloads.training.schedules import Pass
from sim.workloads.training.step import Step


class _KernelTimes(NamedTuple):
    """The seconds that one part of a layer takes in one direction, by kind of kernel."""

    products: float
    attention: float
    elementwise: float
    deferrable: float = 0.0
    """Of `products`: see `PlannedCompute`."""


class _PartTimes(NamedTuple):
    """The seconds of one part of a layer, such as its attention or its MLP."""

    forward: _KernelTimes
    weights: float
    """The matrix products that give the weights' gradients."""
    last_product: float
    """The last matrix product of the forward pass, which recomputation may skip."""


class LayerPlanner:
    """Plans passes through layers, without ZeRO's collectives. Each is planned once."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.device = device(step.cluster, step.software, step.job.precision, step.job.sparsity)
        # Ranks wait for the slowest, and the largest of n normal draws is near sqrt(2 ln n) sigma.
        self._slowdown = 1 + step.software.jitter * math.sqrt(2 * math.log(step.layout.ranks))
        if step.software.thrashing:
            self._slowdown *= 1 + step.software.thrashing * pressure(step)
        self._host_s = step.software.host_time_per_layer
        per_chip = step.cluster.ranks_per_chip
        if not step.layout.fits(step.cluster.domain_chips * per_chip, "tp", "pp"):
            peers = min(step.layout.tp, step.cluster.node_chips * per_chip) - 1
            self._host_s += step.software.host_time_per_peer * peers
        self._plans: dict[tuple[Layer, Pass], tuple[PlannedOp, ...]] = {}
        self._part_times: dict[Layer, list[tuple[Part, _PartTimes]]] = {}

    def __call__(self, layer: Layer, kind: Pass) -> tuple[PlannedOp, ...]:
        if (layer, kind) not in self._plans:
            self._plans[layer, kind] = tuple(self._plan(layer, kind))
        return self._plans[layer, kind]

    def _plan(self, layer: Layer, kind: Pass) -> list[PlannedOp]:
        # The host's time is split evenly over forward, input gradients and weight gradients. Only
        # a transformer block has that floor, not the embedding or the head.
        routed_s = self.step.software.host_time_per_routed_layer if layer.expert_parameters else 0.0
        third = (self._host_s + routed_s) / 3 if layer.checkpoint else 0.0
        tokens, parts = self.step.rank_tokens(layer), self._parts(layer)
        if kind == "forward":
            each = (self._part_ops(part, tokens, kind, times.forward) for part, times in parts)
            return host_bound(third, [op for ops in each for op in ops])
        if kind == "weights":
            seconds = sum(times.weights for _, times in parts) * self._slowdown
            return [PlannedCompute(max(third, seconds), "weights backward")]
        whole = kind == "backward"
        backward = host_bound(2 * third if whole else third, self._backward(layer, whole))
        return self._recomputed(layer, third) + backward

    def _parts(self, layer: Layer) -> list[tuple[Part, _PartTimes]]:
        if layer not in self._part_times:
            tokens = self.step.rank_tokens(layer)
            self._part_times[layer] = [(part, self._times(part, tokens)) for part in layer.parts]
        return self._part_times[layer]

    def _backward(self, layer: Layer, with_weights: bool) -> list[PlannedOp]:
        job, tokens = self.step.job, self.step.rank_tokens(layer)
        again = recomputation(job, layer)
        attention_back = self.step.software.attention_backward if job.flash_attention else 2.0
        attention_back += again.scores and not again.whole
        planned: list[PlannedOp] = []
        for part, times in reversed(self._parts(layer)):
            products, attention, elementwise, _ = times.forward
            weights = times.weights if with_weights else 0.0
            back = _KernelTimes(
                products + weights,
                attention_back * attention,
                2 * elementwise,
                weights if part.visits else 0.0,
            )
            planned += self._part_ops(part, tokens, "backward", back)
        return planned

    def _recomputed(self, layer: Layer, host_s: float) -> list[PlannedOp]:
        """What is repeated of the forward pass, which needs `host_s`, before the backward pass."""
        again, tokens = recomputation(self.step.job, layer), self.step.rank_tokens(layer)
        planned: list[PlannedOp] = []
        for part, times in self._parts(layer):
            if part not in again.parts:
                continue
            kernels, ends = times.forward, part is again.parts[-1] or not again.whole
            if not again.whole:  # scores are computed again, if at all, in their backward pass
                part, kernels = replace(part, scores=None), kernels._replace(attention=0.0)
            # Routed experts' outputs are needed, for the gradient of the router's weights.
            if ends and part.reduces and not (self.step.software.recomputes_output or part.visits):
                kernels = kernels._replace(products=kernels.products - times.last_product)
                part = replace(part, reduces=0)
            planned += self._part_ops(part, tokens, "recompute", kernels)
        return host_bound(host_s * (len(again.parts) / len(layer.parts)), planned)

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
            weights += rank.arithmetic(moved, len(part.matrices))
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
        products, attention, elementwise, deferrable = kernels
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
        seconds = (products - overlapped + attention + elementwise) * self._slowdown
        deferrable = min(deferrable, products - overlapped) * self._slowdown
        return [*before, PlannedCompute(seconds, name, deferrable), *after]

    def _part_calls(
        self, part: Part, column_bytes: float, kind: str
    ) -> tuple[list[PlannedCall], list[PlannedCall]]:
        """The collectives before and after a part's compute.

        `column_bytes` is the size of an activation that has one value for each token.
        """
        job, layout = self.step.job, self.step.layout
        if part.visits:
            own = part.gathers * column_bytes / layout.tp * (part.visits if layout.ep > 1 else 1)
            sent = own * (job.dispatch_bytes / job.value_bytes)
            gathered = own * layout.expert_tp
            gather = PlannedCall("expert_tp", "all_gather", gathered, "expert_activations")
            before = [PlannedCall("ep", "all_to_all", sent, "dispatch"), gather]
            after = [_gradient(gather), PlannedCall("ep", "all_to_all", own, "combine")]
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


def _gradient(call: PlannedCall) -> PlannedCall:
    """The transpose of an all-gather or a reduce-scatter: the call that carries its gradient."""
    return call._replace(op="reduce_scatter" if call.op == "all_gather" else "all_gather")
