"""The ops that a training program is made of. Each is built once, so the engine fuses it once."""

from collections.abc import Sequence
from functools import cache

from sim.collectives.deduplication import TokenRouting
from sim.spec.library import Algorithm
from sim.workloads.layout import AXIS, STREAM, GroupKind, Layout
from sim.workloads.models.shapes import Layer
from sim.workloads.program import (
    Block,
    Collective,
    Communicate,
    Compute,
    Launch,
    Op,
    ProcessGroups,
    Wait,
)
from sim.workloads.training.dispatch import token_routing
from sim.workloads.training.passes import LayersPass, Passes
from sim.workloads.training.planned import PlannedCall, PlannedCompute, PlannedOp
from sim.workloads.training.schedules import Pass
from sim.workloads.training.step import Step


class StageGroups:
    """Lists the ranks of a layout's process groups. Nothing else in a program names a rank."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    def within(self, kind: GroupKind, stage: int) -> ProcessGroups:
        return ProcessGroups(self.layout.groups(kind, stage), AXIS[kind], STREAM[kind])

    def between(self, source: int, target: int, stream: str) -> ProcessGroups:
        """Each rank of one stage, paired with its counterpart in another."""
        return ProcessGroups(self.layout.pairs(source, target), "pp", stream)

    def stand_in(self, stage: int) -> int:
        """The stage whose groups this one uses. In a replay, that is itself."""
        return stage


class StageOps:
    """Turns planned computes and calls into ops on one stage's groups."""

    def __init__(self, passes: Passes, groups: StageGroups, stage: int) -> None:
        self._passes, self._source, self._stage = passes, groups, stage
        self._groups: dict[GroupKind, ProcessGroups] = {}
        self._collectives: dict[tuple[object, ...], Collective] = {}
        self._ops: dict[PlannedOp, Op] = {}
        self._layers: dict[tuple[PlannedOp, ...], Block] = {}
        self._chunks: dict[LayersPass, Block] = {}
        self._pairs: dict[tuple[LayersPass, LayersPass], Block] = {}

    def chunk(self, layers: tuple[Layer, ...], kind: Pass) -> Block:
        """A pass through some layers: a block for each, in the order of the pass."""
        if (layers, kind) not in self._chunks:
            planned = self._passes.chunk(layers, kind)
            blocks = {id(x): self.layer(x) for x in {id(x): x for x in planned}.values()}
            self._chunks[layers, kind] = Block(tuple(blocks[id(x)] for x in planned))
        return self._chunks[layers, kind]

    def pair(self, forward: LayersPass, backward: LayersPass) -> Block:
        """One microbatch's forward pass with another's backward pass."""
        if (key := (forward, backward)) not in self._pairs:
            overlaps = self._passes.step.pipeline.paired
            ops = self._overlapping(*key) if overlaps else [self.chunk(*x) for x in key]
            self._pairs[key] = Block(tuple(ops))
        return self._pairs[key]

    def _overlapping(self, forward: LayersPass, backward: LayersPass) -> list[Op]:
        """The computes are taken by the all-to-alls, so ZeRO's calls run behind both."""
        before, beside, after = self._passes.zero_calls(forward, backward)
        return [
            *map(self.op, before),
            *(Launch(self.collective(call), "layers") for call in beside),
            *self.stall(beside),
            self.layer(self._passes.pair(forward, backward)),
            *[Wait("layers")] * bool(beside),
            *map(self.op, after),
        ]

    def layer(self, planned: tuple[PlannedOp, ...]) -> Block:
        if (block := self._layers.get(planned)) is None:
            ops = (self.op(x) for x in planned if isinstance(x, PlannedCall) or x.seconds)
            block = self._layers[planned] = Block(tuple(ops))
        return block

    def op(self, planned: PlannedOp) -> Op:
        if planned not in self._ops:
            if isinstance(planned, PlannedCompute):
                self._ops[planned] = Compute(planned.seconds, planned.name)
            else:
                beside = planned.beside
                compute = None
                if beside and beside.seconds:
                    compute = Compute(beside.seconds + self._stall_s(planned), beside.name)
                self._ops[planned] = Communicate(self.collective(planned), compute)
        return self._ops[planned]

    def stall(self, calls: Sequence[PlannedCall]) -> list[Op]:
        """What calls in the background cost the kernels with which they share the DMA engines."""
        seconds = sum(map(self._stall_s, calls))
        return [self.op(PlannedCompute(seconds, "DMA stall"))] if seconds else []

    def _stall_s(self, call: PlannedCall) -> float:
        ranks = self._passes.step.layout.sizes[call.group]
        return self._passes.layer.device.dma_stall(call.op, call.size_bytes, ranks)

    def collective(self, call: PlannedCall) -> Collective:
        kind, op, size, purpose = key = call[:4]
        if kind not in self._groups:
            self._groups[kind] = self._source.within(kind, self._stage)
        if key not in self._collectives:
            self._collectives[key] = Collective(
                self._groups[kind], op, size, purpose, self._stage, self._algorithm(call)
            )
        return self._collectives[key]

    def _algorithm(self, call: PlannedCall) -> Algorithm | TokenRouting:
        job = self._passes.step.job
        if call.group == "ep" and job.dispatch.deduplicate:
            return token_routing(job, call.purpose)
        # An algorithm that is named for the gradients need not have an all-to-all.
        return "auto" if call.purpose == "updates" else job.algorithms.get(AXIS[call.group], "auto")


class PipelineSends:
    """The sends between stages. The sender's and the receiver's programs need the same objects."""

    def __init__(self, step: Step, groups: StageGroups) -> None:
        self.step = step
        self._pairs = cache(groups.between)
        self._sends: dict[tuple[ProcessGroups, str], Collective] = {}
        job = step.job
        values = job.micro_batch * job.seq_len / step.layout.cp * job.model.hidden * step.cut.stream
        self._activation_bytes = values * job.value_bytes

    def activations(self, source: int, target: int) -> Collective | None:
        """The send between two adjacent chunks. None within a stage, or past either end."""
        here, there = map(self.step.pipeline.stage_of, (source, target))
        if here == there or not 0 <= min(source, target) < len(self.step.chunks) - 1:
            return None
        # In a V, activations and gradients both go each way, and those of one way share a stream.
        in_a_v = self.step.pipeline.schedule == "dualpipe_v"
        kind: Pass = "forward" if (here < there if in_a_v else source < target) else "backward"
        purpose = "activations" if source < target else "activation_gradients"
        return self._send(here, there, kind, self._activation_bytes, purpose)

    def embedding(self, source: int, target: int) -> Collective:
        """One direction of the exchange that sums a shared embedding's gradient over both ends."""
        step = self.step
        size = step.tied * step.gradient_bytes
        size /= step.layout.sizes["dp"] if step.job.parallel.zero >= 2 else 1
        kind: Pass = "forward" if source < target else "backward"
        return self._send(source, target, kind, size, "tied_embedding")

    def _send(self, source: int, target: int, kind: Pass, size: float, purpose: str) -> Collective:
        groups = self._pairs(source, target, f"pp_{kind}")
        if (groups, purpose) not in self._sends:
            self._sends[groups, purpose] = Collective(groups, "send", size, purpose, source)
        return self._sends[groups, purpose]
