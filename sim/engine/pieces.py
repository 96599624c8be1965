"""Programs, cut into the pieces that can be played at once."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat
from typing import NamedTuple
from weakref import WeakKeyDictionary

from sim.engine.clock import ONE, ticks
from sim.workloads.program import (
    Block,
    Collective,
    Communicate,
    Compute,
    EndStep,
    Launch,
    Op,
    ProcessGroups,
    Receive,
    Repeat,
    Send,
    Sleep,
    Wait,
)


@dataclass(frozen=True, eq=False)
class Step:
    """A call, or computes, or both at once."""

    call: Collective | None
    computes: tuple[Compute, ...] = ()
    before: Collective | None = None
    """The call that comes next, for which a fast rank waits."""
    calls: int = 1
    """How many such calls it stands for."""

    @cached_property
    def work(self) -> int:
        return sum(ticks(compute.seconds) for compute in self.computes) * ONE


@dataclass(frozen=True, eq=False)
class Piece:
    """Steps that the same cohorts take together. The first has a call."""

    first: Collective
    steps: tuple[Step, ...]

    @cached_property
    def plain(self) -> bool:
        """Whether it is one call and nothing else."""
        return len(self.steps) == 1 and not self.steps[0].computes


class Loop(NamedTuple):
    """A piece, several times over."""

    piece: Piece
    times: int


Item = Step | Piece | Loop | Launch | Wait | Send | Receive | Sleep | EndStep
"""A bare `Step` has only computes, and a chip takes it by itself."""


class Shelf:
    """Keeps one copy of each step and piece of a job, so that peers can tell that they agree."""

    def __init__(self) -> None:
        self._steps: dict[Hashable, Step] = {}
        self._pieces: dict[Hashable, Piece] = {}

    def step(
        self,
        call: Collective | None,
        computes: tuple[Compute, ...],
        before: Collective | None = None,
        calls: int = 1,
    ) -> Step:
        key = (call, computes, before, calls)
        return self._steps.get(key) or self._steps.setdefault(key, Step(*key))

    def piece(self, first: Collective, steps: tuple[Step, ...]) -> Piece:
        return self._pieces.get(steps) or self._pieces.setdefault(steps, Piece(first, steps))

    def single(self, call: Collective, beside: Compute | None = None) -> Piece:
        piece = self._pieces.get((call, beside))
        if piece is None:
            steps = (self.step(call, (beside,) if beside else ()),)
            piece = self._pieces[call, beside] = self.piece(call, steps)
        return piece


class Cutter:
    """Cuts the blocks of one role.

    Calls join a piece while their groups have the same `crew`: a number for the cohorts that
    meet, or None if those run different programs. A call that might queue behind a launched one
    starts a new piece.
    """

    def __init__(
        self,
        shelf: Shelf,
        crew: Mapping[ProcessGroups, int | None],
        launched: Iterable[ProcessGroups],
        grain: Mapping[ProcessGroups, int],
    ) -> None:
        self._shelf, self._crew, self._grain = shelf, crew, grain
        self._busy_streams = {groups.stream for groups in launched}
        self._cut: WeakKeyDictionary[Block, tuple[Item, ...]] = WeakKeyDictionary()

    def items(self, ops: Iterable[Op]) -> Iterator[Item]:
        for op in ops:
            match op:
                case Block():
                    yield from self._items(op)
                case Repeat():
                    yield from self._repeated(op)
                case Compute():
                    yield Step(None, (op,))
                case Communicate():
                    yield self._shelf.single(op.collective, op.beside)
                case _:
                    yield op

    def _items(self, block: Block) -> tuple[Item, ...]:
        if (items := self._cut.get(block)) is None:
            items = self._cut[block] = tuple(self._pieces(block))
        return items

    def _repeated(self, op: Repeat) -> Iterable[Item]:
        items = self._items(op.block)
        if not (op.times and len(items) == 1 and isinstance(piece := items[0], Piece)):
            return chain.from_iterable(repeat(items, op.times))
        if not self._grain:
            return (Loop(piece, op.times),)
        grain = min(self._grain_of(piece.steps), op.times)
        rounds, rest = divmod(op.times, grain)
        return [Loop(self._scaled(piece, n), k) for n, k in ((grain, rounds), (rest, 1)) if n]

    def _grain_of(self, steps: Iterable[Step]) -> int:
        return max(self._grain.get(step.call.groups, 1) for step in steps if step.call)

    def _scaled(self, piece: Piece, times: int) -> Piece:
        """Repeats of a piece, merged step by step."""
        if times == 1:
            return piece
        shelf = self._shelf
        steps = (
            shelf.step(x.call, x.computes * times, x.before, x.calls * times) for x in piece.steps
        )
        return shelf.piece(piece.first, tuple(steps))

    def _pieces(self, block: Block) -> Iterator[Item]:
        shelf = self._shelf
        steps: list[Step] = []
        computes: list[Compute] = []
        first: Collective | None = None
        for op in (*_flat(block), None):
            if isinstance(op, Compute):
                computes.append(op)
                continue
            if (
                first
                and isinstance(op, Communicate)
                and self._joins(first.groups, op.collective.groups)
            ):
                if computes:
                    steps.append(shelf.step(None, tuple(computes), op.collective))
            else:
                if first:
                    yield shelf.piece(first, tuple(self._merged(steps)))
                if computes:
                    yield shelf.step(None, tuple(computes))
                first, steps = op.collective if isinstance(op, Communicate) else None, []
            computes = []
            if isinstance(op, Communicate):
                steps.append(shelf.step(op.collective, (op.beside,) if op.beside else ()))
            elif isinstance(op, Repeat):
                yield from self._repeated(op)
            elif op is not None:
                yield op

    def _merged(self, steps: list[Step]) -> Iterator[Step]:
        """With a grain, the like calls of each stretch become one, and so do its computes."""
        grain = self._grain_of(steps)
        size = grain * len(set(steps)) if grain > 1 else 1
        for start in range(0, len(steps), size):
            stretch = steps[start : start + size]
            if len(stretch) == 1:
                yield stretch[0]
                continue
            for step, count in Counter(x for x in stretch if x.call).items():
                yield self._shelf.step(step.call, step.computes * count, None, count)
            if alone := [step for step in stretch if not step.call]:
                computes = tuple(chain.from_iterable(step.computes for step in alone))
                yield self._shelf.step(None, computes, alone[-1].before)

    def _joins(self, first: ProcessGroups, other: ProcessGroups) -> bool:
        crew = self._crew.get(first)
        free = other.stream == first.stream or other.stream not in self._busy_streams
        return free and crew is not None and crew == self._crew.get(other)


def _flat(
    block: Block,
) -> Iterator[Compute | Communicate | Launch | Wait | Send | Receive | Sleep | EndStep | Repeat]:
    for op in block.ops:
        if isinstance(op, Block):
            yield from _flat(op)
        else:
            yield op
