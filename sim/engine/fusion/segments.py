"""Cuts a program into segments: runs of computes and calls that the same cohorts make together."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat

from sim.engine.clock import ONE, ticks
from sim.workloads.program import (
    Block,
    Clock,
    Collective,
    Communicate,
    Compute,
    EndStep,
    Launch,
    ProcessGroups,
    Program,
    Receive,
    Repeat,
    Send,
    Sleep,
    Wait,
)


def work_of(computes: Iterable[Compute]) -> int:
    return sum(ticks(compute.seconds) for compute in computes) * ONE


@dataclass(frozen=True, eq=False)
class SegmentOp:
    """A call, or some computes in a row, or a call with computes beside it."""

    call: Collective | None
    computes: tuple[Compute, ...] = ()
    next_call: Collective | None = None
    """After computes alone, the call for which a faster rank then waits."""
    count: int = 1
    """How many such calls are coalesced in it."""

    @cached_property
    def work(self) -> int:
        return work_of(self.computes)


@dataclass(frozen=True, eq=False)
class Segment:
    """Ops that the same cohorts play together. The first has a call, at which they meet."""

    first: Collective
    ops: tuple[SegmentOp, ...]
    lone_call: bool = False
    """Whether it is one call, made once. A collective engine plays that; chips play the rest."""


@dataclass(slots=True)
class Play:
    """Play a segment, so many times in a row."""

    segment: Segment
    times: int = 1


@dataclass(slots=True)
class ComputeRun:
    """Computes in a row, for which a chip needs no peer."""

    computes: tuple[Compute, ...]
    amount: int


@dataclass(slots=True)
class Skip:
    """Let the time of steps pass that are repeated, and not played."""

    length: int


Instruction = ComputeRun | Play | Skip | Launch | Wait | Send | Receive | Sleep | EndStep
"""What a chip agent executes."""


class SegmentTable:
    """Keeps one copy of each segment of a job, so that peers can tell by identity if they agree."""

    def __init__(self) -> None:
        self._ops: dict[Hashable, SegmentOp] = {}
        self._segments: dict[Hashable, Segment] = {}

    def op(
        self,
        call: Collective | None,
        computes: tuple[Compute, ...],
        next_call: Collective | None = None,
        count: int = 1,
    ) -> SegmentOp:
        key = (call, computes, next_call, count)
        return self._ops.get(key) or self._ops.setdefault(key, SegmentOp(*key))

    def segment(
        self, first: Collective, ops: tuple[SegmentOp, ...], *, repeats: bool = False
    ) -> Segment:
        lone_call = not repeats and len(ops) == 1 and not ops[0].computes
        if (segment := self._segments.get((ops, lone_call))) is None:
            segment = self._segments[ops, lone_call] = Segment(first, ops, lone_call)
        return segment

    def single(self, call: Collective, beside: Compute | None = None) -> Segment:
        if (segment := self._segments.get((call, beside))) is None:
            ops = (self.op(call, (beside,) if beside else ()),)
            segment = self._segments[call, beside] = self.segment(call, ops)
        return segment


class Fuser:
    """Turns the ops of one program into instructions. Each block is cut only once.

    `peers` numbers the process groups so that those which join the same cohorts are equal, and has
    None where those cohorts run different programs. A segment lasts while its calls have the same
    peers, and ends before a call that might queue behind a launched one.

    `coalescing` says how many calls in a row on some groups may be played as one larger call.
    """

    def __init__(
        self,
        table: SegmentTable,
        peers: Mapping[ProcessGroups, int | None],
        launched: Iterable[ProcessGroups],
        coalescing: Mapping[ProcessGroups, int],
    ) -> None:
        self._table, self._peers, self._coalescing = table, peers, coalescing
        self._busy_streams = {groups.stream for groups in launched}
        self._blocks: dict[Block, tuple[Instruction, ...]] = {}
        self._repeats: dict[tuple[Block, int], list[Play]] = {}

    def instructions(self, program: Program, clock: Clock) -> Iterator[Instruction]:
        """The program is not asked for any op until its chip starts."""
        for op in program.ops(clock):
            match op:
                case Compute():
                    yield ComputeRun((op,), ticks(op.seconds) * ONE)
                case Repeat():
                    yield from self._of_repeat(op)
                case Block():
                    yield from self._of_block(op)
                case Communicate():
                    yield Play(self._table.single(op.collective, op.beside))
                case _:
                    yield op

    def _of_block(self, block: Block) -> tuple[Instruction, ...]:
        if (found := self._blocks.get(block)) is None:
            found = self._blocks[block] = tuple(self._cut(block))
        return found

    def _of_repeat(self, op: Repeat) -> Iterable[Instruction]:
        if found := self._repeats.get((op.block, op.times)):
            return found
        body = self._of_block(op.block)
        if not (op.times and len(body) == 1 and isinstance(play := body[0], Play)):
            return chain.from_iterable(repeat(body, op.times))
        segment, times = play.segment, op.times * play.times
        if segment.lone_call and times > 1:
            segment = self._table.segment(segment.first, segment.ops, repeats=True)
        size = min(self._most_coalesced(segment.ops), times) if self._coalescing else 1
        rounds, rest = divmod(times, size)
        found = [Play(self._scaled(segment, n), k) for n, k in ((size, rounds), (rest, 1)) if n]
        self._repeats[op.block, op.times] = found
        return found

    def _cut(self, block: Block) -> Iterator[Instruction]:
        table = self._table
        ops: list[SegmentOp] = []
        computes: list[Compute] = []
        first: Collective | None = None
        for op in (*_flat(block), None):
            if isinstance(op, Compute):
                computes.append(op)
                continue
            if first and isinstance(op, Communicate) and self._joins(first, op.collective):
                if computes:
                    ops.append(table.op(None, tuple(computes), op.collective))
            else:
                if first:
                    yield Play(table.segment(first, tuple(self._coalesced(ops))))
                if computes:
                    yield ComputeRun(tuple(computes), work_of(computes))
                first, ops = op.collective if isinstance(op, Communicate) else None, []
            computes = []
            if isinstance(op, Communicate):
                ops.append(table.op(op.collective, (op.beside,) if op.beside else ()))
            elif isinstance(op, Repeat):
                yield from self._of_repeat(op)
            elif op is not None:
                yield op

    def _joins(self, first: Collective, call: Collective) -> bool:
        """Whether a call can be in the segment that starts with `first`."""
        peers, stream = self._peers.get(first.groups), call.groups.stream
        free = stream == first.groups.stream or stream not in self._busy_streams
        return free and peers is not None and peers == self._peers.get(call.groups)

    def _most_coalesced(self, ops: Iterable[SegmentOp]) -> int:
        return max(self._coalescing.get(op.call.groups, 1) for op in ops if op.call)

    def _scaled(self, segment: Segment, times: int) -> Segment:
        """Repeats of a segment, coalesced op by op."""
        if times == 1:
            return segment
        table = self._table
        ops = (
            table.op(x.call, x.computes * times, x.next_call, x.count * times) for x in segment.ops
        )
        return table.segment(segment.first, tuple(ops), repeats=True)

    def _coalesced(self, ops: list[SegmentOp]) -> Iterator[SegmentOp]:
        """Over a few layers at a time, like calls become one call, and all computes one op."""
        most = self._most_coalesced(ops)
        size = most * len(set(ops)) if most > 1 else 1
        for start in range(0, len(ops), size):
            some = ops[start : start + size]
            if len(some) == 1:
                yield some[0]
                continue
            for op, count in Counter(x for x in some if x.call).items():
                yield self._table.op(op.call, op.computes * count, None, count)
            if alone := [op for op in some if not op.call]:
                computes = tuple(chain.from_iterable(op.computes for op in alone))
                yield self._table.op(None, computes, alone[-1].next_call)


def _flat(
    block: Block,
) -> Iterator[Compute | Communicate | Launch | Wait | Send | Receive | Sleep | EndStep | Repeat]:
    for op in block.ops:
        if isinstance(op, Block):
            yield from _flat(op)
        else:
            yield op
