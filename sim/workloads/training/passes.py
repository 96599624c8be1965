"""The computes and collectives of a stage: its passes through chunks, and its gradients' sync."""

import math
from copy import copy
from typing import NamedTuple

from sim.workloads.layout import ACROSS, GroupKind
from sim.workloads.models.shapes import Layer
from sim.workloads.training.layers import LayerPlanner
from sim.workloads.training.optimiser import optimiser_ops
from sim.workloads.training.planned import PlannedCall, PlannedOp, interleaved, overlapped
from sim.workloads.training.schedules import Pass
from sim.workloads.training.step import Step

MAX_BUCKETS = 1024
"""A stage's gradients go in at most this many buckets, however small `bucket_size` is."""

Buckets = dict[GroupKind, tuple[PlannedCall, int]]
"""By the kind of parameters, as `Step.held` has it: the call for one bucket, and how many."""
LayersPass = tuple[tuple[Layer, ...], Pass]
"""One microbatch's pass through some layers."""
_Neighbours = tuple[Layer | None, Layer, Layer | None]
"""A layer, between those that a pass meets before and after it."""


class ZeroCalls(NamedTuple):
    """The per-layer collectives of ZeRO 2 and 3, by where they run."""

    before: list[PlannedCall]
    beside: list[PlannedCall]
    after: list[PlannedCall]


class Passes:
    """Plans the passes of a step. Identical layers are planned once."""

    def __init__(self, step: Step) -> None:
        self.step, self.layer = step, LayerPlanner(step)
        self._pairs: dict[tuple[LayersPass, LayersPass], tuple[PlannedOp, ...]] = {}

    def of(self, step: Step) -> "Passes":
        """The passes of another step whose layers cost the same. It reuses this one's plans."""
        other = copy(self)
        other.step = step
        return other

    def chunk(self, layers: tuple[Layer, ...], kind: Pass) -> list[tuple[PlannedOp, ...]]:
        """A pass through a chunk of layers: each one's ops, in the order of the pass."""
        if self.step.job.parallel.zero < 2:
            return [self.layer(layer, kind) for layer in in_pass_order(layers, kind)]
        triples = _with_neighbours(layers, kind)
        planned = {triple: self._with_zero_calls(triple, kind) for triple in set(triples)}
        return [planned[triple] for triple in triples]

    def pair(self, forward: LayersPass, backward: LayersPass) -> tuple[PlannedOp, ...]:
        """Two passes, each computing beside the other's all-to-alls, without ZeRO's calls."""
        if (key := (forward, backward)) not in self._pairs:
            ahead, back = (
                [op for x in in_pass_order(layers, kind) for op in self.layer(x, kind)]
                for layers, kind in key
            )
            self._pairs[key] = tuple(interleaved(ahead, back))
        return self._pairs[key]

    def zero_calls(self, *passes: LayersPass) -> ZeroCalls:
        """Those of all layers in these passes."""
        found = ZeroCalls([], [], [])
        for layers, kind in passes:
            for triple in _with_neighbours(layers, kind):
                for calls, more in zip(found, self._zero_calls(triple, kind), strict=True):
                    calls.extend(more)
        return found

    def _with_zero_calls(self, triple: _Neighbours, kind: Pass) -> tuple[PlannedOp, ...]:
        before, beside, after = self._zero_calls(triple, kind)
        name = {"forward": "layer forward", "weights": "weights backward"}.get(kind)
        planned = overlapped(beside, self.layer(triple[1], kind), name or "layer backward")
        return (*before, *planned, *after)

    def _zero_calls(self, triple: _Neighbours, kind: Pass) -> ZeroCalls:
        """Where overlap is on, a layer's compute hides the all-gather of the following layer's
        weights and the reduce-scatter of the previous layer's gradients."""
        step, zero, (previous, layer, following) = self.step, self.step.job.parallel.zero, triple
        gathers = zero == 3 and kind != "weights"
        scatters = zero >= 2 and kind in ("backward", "weights")
        before, beside, after = (list[PlannedCall]() for _ in range(3))
        if gathers and not (step.prefetch and previous):
            before = self._per_layer(layer, "all_gather")
        if gathers and step.prefetch and following:
            beside = self._per_layer(following, "all_gather")
        if scatters and step.overlap_gradients and previous:
            beside += self._per_layer(previous, "reduce_scatter")
        if scatters and not (step.overlap_gradients and following):
            after = self._per_layer(layer, "reduce_scatter")
        return ZeroCalls(before, beside, after)

    def gradient_buckets(self, stage: int) -> Buckets:
        """The gradient calls made once a step. ZeRO 2 and 3 have none: they reduce by layer."""
        zero = self.step.job.parallel.zero
        return self._buckets(stage, "reduce_scatter" if zero else "all_reduce") if zero < 2 else {}

    def shard_buckets(self, stage: int) -> Buckets:
        """The all-reduces of a rank's shard of the gradients, between the shard groups."""
        return self._buckets(stage, "all_reduce", across=True)

    def weight_buckets(self, stage: int) -> Buckets:
        """The all-gathers of updated weights that follow the optimiser under ZeRO 1 and 2."""
        return self._buckets(stage, "all_gather") if self.step.job.parallel.zero in (1, 2) else {}

    def optimiser(self, stage: int) -> list[PlannedOp]:
        return optimiser_ops(self.step, self.layer.device, stage)

    def approximations(self) -> dict[str, str]:
        """The shortcuts that these passes take, for `Findings`."""
        step = self.step
        bucketed = (False, True) if step.job.parallel.zero < 3 else (True,)
        wanted = (self._wanted_buckets(s, x) for s in range(step.layout.pp) for x in bucketed)
        most = max((n for each in wanted for *_, n in each.values()), default=0)
        if most <= MAX_BUCKETS:
            return {}
        return {
            "bucket_limit": f'Job "{step.job.name}" would have {most:,.0f} buckets on a stage and '
            f"is replayed with {MAX_BUCKETS:,} larger ones, so it pays for fewer calls' latency."
        }

    def _buckets(self, stage: int, op: str, *, across: bool = False) -> Buckets:
        found = {}
        for held, (group, parameters, wanted) in self._wanted_buckets(stage, across).items():
            number = math.ceil(min(wanted, MAX_BUCKETS))
            found[held] = self._data_parallel_call(group, op, parameters / number), number
        return found

    def _wanted_buckets(
        self, stage: int, across: bool
    ) -> dict[GroupKind, tuple[GroupKind, float, float]]:
        """By kind of parameters: the group that sums them, inside the shard groups or `across`
        them; how many it sums; and the size of their gradients over the size of a bucket."""
        step, software, sizes = self.step, self.step.software, self.step.layout.sizes
        found = {}
        for held, total in step.stage_parameters[stage].items():
            group, count = (ACROSS[held], total / sizes[held]) if across else (held, total)
            if count and (ranks := sizes[group]) > 1:
                usual = max(software.bucket_size, software.bucket_size_per_rank * ranks)
                wanted = count * step.gradient_bytes / (step.job.bucket_size or usual)
                found[held] = group, count, wanted
        return found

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


def in_pass_order(layers: tuple[Layer, ...], kind: Pass) -> tuple[Layer, ...]:
    return layers if kind == "forward" else layers[::-1]


def _with_neighbours(layers: tuple[Layer, ...], kind: Pass) -> list[_Neighbours]:
    ordered = in_pass_order(layers, kind)
    return list(zip((None, *ordered), ordered, (*ordered[1:], None), strict=False))
