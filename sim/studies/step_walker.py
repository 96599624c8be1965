"""Lower bounds on a training step's time, from its critical path, for plans and fits.

They follow the first rank of each stage, and give each call healthy links to itself. A program then
needs only the shape of each process group, not its ranks, so it is cheap at any size.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from sim.collectives.solo import SoloTimer
from sim.engine.critical_path.graph import BlockSums
from sim.engine.critical_path.walk import CriticalPath, duration_s
from sim.fabric.arrays import Ints
from sim.workloads.layout import AXIS, STREAM, GroupKind, Layout
from sim.workloads.models.shapes import Layer
from sim.workloads.program import (
    Collective,
    Communicate,
    Findings,
    Op,
    ProcessGroups,
    Program,
    Receive,
    Send,
    Tally,
    Workload,
)
from sim.workloads.training.ops import StageGroups, StageOps
from sim.workloads.training.passes import Passes
from sim.workloads.training.programs import last_ops, step_ops
from sim.workloads.training.schedules import ChunkPass, Pass, after_last_backward
from sim.workloads.training.step import Step

_ONE_RANK = np.zeros((1, 1), np.int64)


class FreeGroups(StageGroups):
    """Groups whose calls take no time."""

    def within(self, kind: GroupKind, stage: int) -> ProcessGroups:
        return ProcessGroups(_ONE_RANK, AXIS[kind], STREAM[kind])

    def stand_ins(self, *, across_replicas: bool) -> list[int]:
        """For each stage, the first whose groups lie on the fabric as its own do.

        The groups that sum gradients are the largest, so they are compared only if asked.
        """
        return [0] * self.layout.pp

    def time_s(self, call: Collective) -> float:
        return 0.0


class FirstGroups(FreeGroups):
    """Stands for a stage's groups by the first, for a job whose ranks are at these `endpoints`."""

    def __init__(self, layout: Layout, timer: SoloTimer, endpoints: Ints) -> None:
        super().__init__(layout)
        self._timer, self._endpoints = timer, endpoints
        stride = layout.groups("tp", 1, first=True) - layout.groups("tp", 0, first=True)
        self._first_ranks: Ints = np.arange(layout.pp) * stride[0, 0]
        self.first_endpoints: Ints = endpoints[self._first_ranks]
        """Of each stage."""
        self._shape_of: dict[ProcessGroups, int] = {}
        self._of_shape = cache(self._new_groups)
        self._shapes = cache(self._shapes_by_stage)
        self._stand_ins = cache(self._new_stand_ins)

    def within(self, kind: GroupKind, stage: int) -> ProcessGroups:
        return self._of_shape(self._shapes(kind)[stage], AXIS[kind], STREAM[kind])

    def between(self, source: int, target: int, stream: str) -> ProcessGroups:
        return self._of_shape(self._pair_shapes[source, target], "pp", stream)

    def stand_in(self, stage: int) -> int:
        return self._stand_ins(True)[stage]

    def stand_ins(self, *, across_replicas: bool) -> list[int]:
        return self._stand_ins(across_replicas)

    def time_s(self, call: Collective) -> float:
        shape = self._shape_of[call.groups]
        return self._timer.call(shape, call.op, call.size_bytes, call.algorithm).terms.time_s

    def stage_shapes(self, *, across_replicas: bool) -> list[tuple[int, ...]]:
        """For each stage, the shapes of its groups."""
        layout = self.layout
        dense = layout.ep == 1 and layout.expert_tp == layout.tp  # experts then add no new groups
        kinds: Iterable[GroupKind] = ("tp", "cp", "dp", "dp_across") if dense else AXIS
        each = [self._shapes(x) for x in kinds if across_replicas or AXIS[x] != "dp"]
        return list(zip(*each, strict=True))

    def _new_stand_ins(self, across_replicas: bool) -> list[int]:
        shapes = self.stage_shapes(across_replicas=across_replicas)
        return [shapes.index(own) for own in shapes]

    @cached_property
    def _pair_shapes(self) -> dict[tuple[int, int], int]:
        """Of the sends between neighbouring stages, and between the last and the first."""
        pp = self.layout.pp
        pairs = [(stage, (stage + way) % pp) for stage in range(pp) for way in (1, -1)]
        ends = self.first_endpoints[np.array(pairs)]
        return dict(zip(pairs, self._timer.shapes(ends), strict=True))

    def _shapes_by_stage(self, kind: GroupKind) -> list[int]:
        ranks = self.layout.groups(kind, 0, first=True) + self._first_ranks[:, None]
        return self._timer.shapes(self._endpoints[ranks])

    def _new_groups(self, shape: int, axis: str, stream: str) -> ProcessGroups:
        groups = ProcessGroups(_ONE_RANK, axis, stream)
        self._shape_of[groups] = shape
        return groups


class _Counted(NamedTuple):
    """What counts towards the time of a pass."""

    computes: bool = True
    hidden: tuple[str, ...] = ()
    """The axes whose calls do not."""


_EVERYTHING = _Counted()
_IN_PAIRS = _Counted(hidden=("ep", "dp")), _Counted(computes=False, hidden=("dp",))
"""A pair hides its all-to-alls behind its computes or the reverse, and ZeRO's calls behind both."""


class StepWalker:
    """Walks a step, or parts of it. `speeds` has one figure, or one for each stage."""

    def __init__(self, step: Step, groups: FreeGroups, speeds: Sequence[float] = (1.0,)) -> None:
        self.step, self._passes, self._groups = step, Passes(step), groups
        self._speeds, self._sums = speeds, BlockSums()
        self._stand_ins = groups.stand_ins(across_replicas=step.job.parallel.zero >= 2)
        self._made: dict[int, StageOps] = {}
        self._chunks: dict[tuple[int, tuple[Layer, ...], Pass, _Counted], list[float]] = {}
        self._through: dict[tuple[int, tuple[Layer, ...], _Counted], list[float]] = {}
        self._ways = step.pipeline.ways
        self._counted = _IN_PAIRS if step.pipeline.paired else (_EVERYTHING,)

    def whole_s(self) -> float:
        """The critical path of the whole step."""
        return self._walk_s(step_ops(self._passes, self._groups))

    def microbatch_s(self) -> float:
        """One microbatch's passes through all layers, on the stage that would be the fastest."""
        layers, stages = Counter(sum(self.step.chunks, ())), set(self._stand_ins)

        def least_s(layer: Layer, counted: _Counted) -> float:
            return min(min(self._passes_s(stage, (layer,), counted)) for stage in stages)

        return max(
            sum(times * least_s(layer, counted) for layer, times in layers.items())
            for counted in self._counted
        )

    def relaxed_s(self, step: Step, *, closing: bool = True) -> float:
        """The critical path if a stage waits only for its first activations and last gradients.

        Sends are free. With `closing`, the first stage then syncs its gradients and updates its
        weights. `step` is this walker's, or one that differs only in `virtual_stages` or in ZeRO 0
        for 1. The cost does not grow with the microbatches.
        """
        pp, times = step.layout.pp, list[float]()
        known: dict[Hashable, list[float]] = {}  # most stages are alike
        for stage in range(pp):
            chunks, column = step.stage_chunks(stage), stage % len(self._speeds)
            deferred = after_last_backward(step.pipeline, stage)
            if (key := (self._stand_ins[stage], column, chunks, deferred)) not in known:
                known[key] = self._parts_s(*key)
            times += known[key]
        if closing:
            passes = self._passes if step is self.step else self._passes.of(step)
            times[3] += self._walk_s([last_ops(passes, self._groups, self._ops_of(0))])
            times[3] -= self._chunk_s(0, step.chunks[0], self._ways[-1][-1])[0]  # counted twice
        path, parts, sends = _relaxed_pipeline(pp)
        return path.step_s(dict(zip(parts, times, strict=True)) | dict.fromkeys(sends, 0.0))

    def _ops_of(self, stage: int) -> StageOps:
        if stage not in self._made:
            self._made[stage] = StageOps(self._passes, self._groups, stage)
        return self._made[stage]

    def _parts_s(
        self,
        stage: int,
        column: int,
        chunks: tuple[tuple[Layer, ...], ...],
        deferred: tuple[ChunkPass, ...],
    ) -> list[float]:
        """The times of a stage's four parts in `_relaxed_pipeline`."""

        def pass_s(kind: Pass, chunk: int) -> float:
            return self._chunk_s(stage, chunks[chunk], kind, self._counted[0])[column]

        work = max(
            sum(self._passes_s(stage, layers, counted)[column] for layers in chunks)
            for counted in self._counted
        )
        first, last = (pass_s(kind, 0) for kind in self._ways[-1][:2])
        after = sum(pass_s(*chunk_pass) for chunk_pass in deferred)
        return [first, self.step.micro_batches * work - first - last - after, last, after]

    def _passes_s(self, stage: int, layers: tuple[Layer, ...], counted: _Counted) -> list[float]:
        """A microbatch's passes through some layers in the fastest way, at each of the speeds."""
        if (found := self._through.get(key := (stage, layers, counted))) is None:
            ways = ([self._chunk_s(stage, layers, x, counted) for x in way] for way in self._ways)
            totals = [map(sum, zip(*way, strict=True)) for way in ways]
            found = self._through[key] = list(map(min, zip(*totals, strict=True)))
        return found

    def _chunk_s(
        self, stage: int, layers: tuple[Layer, ...], kind: Pass, counted: _Counted = _EVERYTHING
    ) -> list[float]:
        """A pass through some layers with this stage's groups, at each of the speeds."""
        if (found := self._chunks.get(key := (stage, layers, kind, counted))) is None:
            total = self._sums(self._ops_of(stage).chunk(layers, kind))
            assert total is not None  # a plain pass has only computes and blocking calls
            duration, taken = total.duration(), self.step.software.interference
            times = {
                call: 0.0 if call.groups.axis in counted.hidden else self._groups.time_s(call)
                for call, *_ in duration.calls
            }
            found = self._chunks[key] = [
                duration_s(duration, times, counted.computes / x, taken, max) for x in self._speeds
            ]
        return found

    def _walk_s(self, stages: Sequence[Sequence[Op]]) -> float:
        path = _critical_path(stages, self.step.software.interference)
        times = {call: self._groups.time_s(call) for call in path.calls}
        return path.step_s(times, [[speed] for speed in self._speeds])


def _critical_path(stages: Sequence[Sequence[Op]], interference: float = 0.0) -> CriticalPath:
    """Of one rank for each list of ops."""
    programs = tuple(Program(lambda _: (), Tally(), ops) for ops in stages)  # never replayed
    roles = np.arange(len(stages))
    built = Workload(programs, roles, 0 * roles, lambda _: Findings(), interference=interference)
    return CriticalPath(built, interference=False)


@cache
def _relaxed_pipeline(stages: int) -> tuple[CriticalPath, list[Collective], list[Collective]]:
    """A pipeline of one microbatch, its stages' parts, and its sends.

    Each stage has four parts: its first forward pass, the work between, its last backward pass and
    the work after. They are written as calls, whose times are a walk's inputs, so that one graph
    serves every layout with so many stages.
    """

    def call(op: str) -> Collective:
        return Collective(ProcessGroups(_ONE_RANK, "pp", op), op, 0.0, op)

    send, parts, programs = call("send"), [call("work") for _ in range(4 * stages)], []
    for stage in range(stages):
        first, between, last, after = map(Communicate, parts[4 * stage : 4 * stage + 4])
        fed, feeds = stage > 0, stage < stages - 1
        ops: list[Op] = [Receive(send, stage)] * fed
        ops += [first, *[Send(send, stage + 1)] * feeds, between]
        ops += [*[Receive(send, -stage - 1)] * feeds, last, *[Send(send, -stage)] * fed, after]
        programs.append(ops)
    return _critical_path(programs), parts, [send]
