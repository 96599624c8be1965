"""A collective as stages: one algorithm on each level, scattering outwards and gathering back.

After a reduce-scatter, the members of a cell hold stretches that tile the buffer. The next level
runs its algorithm once for each stretch, among the members of neighbouring cells that hold it.
Cells of unequal size tile the buffer differently, so a stretch ends wherever any of theirs does.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sim.collectives.algorithms import phases
from sim.collectives.group import Group
from sim.collectives.schedule import Move, Phase, Unfit
from sim.fabric.arrays import Floats, Ints, kinds_of_run, members

Level = tuple[int, str]
"""The cut that a level reaches up to, and its algorithm."""
Tiling = tuple[Floats, Floats]
"""The start and the width of each stretch."""

_WHOLE: Tiling = (np.zeros(1), np.ones(1))
_SLIVER = 1e-13
_MOST_SHAPES = 64
"""With more, the ranks are scattered, and cells of one size all run the schedule of the first."""


@dataclass(frozen=True, eq=False)
class Batch:
    """Subgroups of one shape. `members[cell, i]` works on stretch i in that cell."""

    members: Ints
    starts: Floats
    widths: Floats

    @cached_property
    def fingerprint(self) -> Hashable:
        return self.members.shape, hash(self.members.tobytes()), hash(self.widths.tobytes())


@dataclass(frozen=True, eq=False)
class Stage:
    """One op on one level. Its batches run side by side, each with its phases."""

    algorithm: str
    op: str
    work: list[tuple[Batch, list[Phase]]]


@dataclass(frozen=True, eq=False)
class _Holdings:
    """Who holds what at a cut. Cell c has `tilings[kind[c]]`, held by `holders[offset[c]:]`."""

    batches: list[Batch]
    tilings: list[Tiling]
    kind: Ints
    offset: Ints
    holders: Ints
    even: bool


class Hierarchy:
    """The stages of a group's collectives."""

    def __init__(self, group: Group) -> None:
        self.group = group
        n = group.size
        alone = _Holdings([], [_WHOLE], np.zeros(n, np.int64), np.arange(n), group.order, True)
        self._holdings: dict[tuple[int, ...], _Holdings] = {(): alone}

    def stages(self, op: str, levels: Sequence[Level]) -> list[Stage]:
        """All stages, in the order that they run."""
        cuts = tuple(cut for cut, _ in levels)
        parts = [self.level(op, cuts[: i + 1], name) for i, (_, name) in enumerate(levels)]
        outward = [stage for stages, _ in parts for stage in stages]
        return outward + [stage for _, stages in reversed(parts) for stage in stages]

    def level(
        self, op: str, cuts: tuple[int, ...], name: str, sample: bool = False
    ) -> tuple[list[Stage], list[Stage]]:
        """The stages of the level that reaches the last of `cuts`: on the way out, and back.

        With `sample`, one cell stands for all that are like it and have links of their own.
        """
        group = self.group
        last = cuts[-1] > group.spanned[-1]
        if last and len(cuts) == 1:
            return [self._stage(name, op, [self._whole()])], []
        held = self._held(cuts)
        batches = held.batches
        if sample and cuts[-1] <= group.nic_level:
            batches = [replace(batch, members=batch.members[:1]) for batch in batches]
        if op == "send_recv":
            raise Unfit("a send_recv has no levels")
        if op == "all_to_all":
            if not held.even:
                raise Unfit("an all_to_all by levels needs as many ranks in each part as the next")
            whole = [Batch(x.members, 0 * x.starts, np.ones(len(x.widths))) for x in batches]
            return [self._stage(name, op, whole)], []
        if not last:
            scatters, gathers = op in ("all_reduce", "reduce_scatter"), op != "reduce_scatter"
            outward = [self._stage(name, "reduce_scatter", batches)] if scatters else []
            return outward, [self._stage(name, "all_gather", batches)] if gathers else []
        stages = [self._stage(name, op, batches)]
        if op == "broadcast":
            (top,) = batches
            targets = top.members[0, :, 0]
            stages.insert(0, self._handover(name, 0 * targets, targets, top.starts, top.widths))
        elif op != "all_reduce" and not held.even:
            stages.insert(op == "reduce_scatter", self._evening_out(name, op, held))
        return stages, []

    def owners(self, levels: Sequence[Level]) -> Ints:
        """The member that each slice belongs to. Levels interleave them, as libraries do."""
        if len(levels) > 1 and (held := self._held(tuple(cut for cut, _ in levels))).even:
            return held.holders
        return np.arange(self.group.size)

    def _whole(self) -> Batch:
        return Batch(np.arange(self.group.size)[None, None], *_WHOLE)

    def _stage(self, name: str, op: str, batches: list[Batch]) -> Stage:
        def subgroup(batch: Batch) -> Group:
            if batch.members.shape[2] == self.group.size and np.all(np.diff(batch.members) == 1):
                return self.group
            return Group(self.group.fabric, self.group.endpoints[batch.members[0, 0]])

        return Stage(name, op, [(batch, phases(name, op, subgroup(batch))) for batch in batches])

    def _handover(
        self, name: str, sources: Ints, targets: Ints, starts: Floats, widths: Floats
    ) -> Stage:
        """One step in which stretches go straight from one member to another."""
        moving = sources != targets
        sources, targets, starts, widths = (x[moving] for x in (sources, targets, starts, widths))

        def moves(_: int) -> Iterator[Move]:
            return zip(sources, targets, starts, starts + widths, strict=True)

        sends = [Phase(sources, targets, widths, moves=moves)] if moving.any() else []
        return Stage(name, "handover", [(self._whole(), sends)])

    def _evening_out(self, name: str, op: str, held: _Holdings) -> Stage:
        """Unequal cells hold unequal shares, but every rank owns one n-th of the buffer."""
        n = self.group.size
        (tiling,) = held.tilings
        starts, widths = _refined([tiling, (np.arange(n) / n, np.full(n, 1 / n))])
        middles = starts + widths / 2
        holders = held.holders[np.searchsorted(tiling[0], middles) - 1]
        owners = (middles * n).astype(np.int64)
        ends = (holders, owners) if op == "reduce_scatter" else (owners, holders)
        return self._handover(name, *ends, starts, widths)

    def _held(self, cuts: tuple[int, ...]) -> _Holdings:
        if cuts not in self._holdings:
            low = cuts[-2] if len(cuts) > 1 else 0
            self._holdings[cuts] = self._joined(self._held(cuts[:-1]), low, cuts[-1])
        return self._holdings[cuts]

    def _joined(self, below: _Holdings, low: int, high: int) -> _Holdings:
        """What a reduce-scatter among the cells at cut `low` leaves in each cell at cut `high`."""
        group = self.group
        first = np.searchsorted(group.cells[low], group.cells[high])
        count = np.diff(first, append=len(below.kind))
        kind = kinds_of_run(below.kind, first)
        if low < group.nic_level:  # algorithms may look at where the members lie in a domain
            inside = group.endpoints[group.order[group.cells[low]]]
            inside = inside % group.strides[min(high, group.nic_level)] // group.strides[low]
            placed = kinds_of_run(inside * len(below.tilings) + below.kind, first)
            kind = placed if placed.max() < _MOST_SHAPES else kind
        batches, tilings, holders = [], [], []
        offset, filled = np.empty(len(first), np.int64), 0
        for _, cells in members(kind):
            n = int(count[cells[0]])
            children = first[cells, None] + np.arange(n)
            distinct, which = np.unique(below.kind[children[0]], return_inverse=True)
            starts, widths = _refined([below.tilings[k] for k in distinct])
            middles = starts + widths / 2
            place = np.array([np.searchsorted(below.tilings[k][0], middles) - 1 for k in distinct])
            rows = below.holders[below.offset[children][:, None, :] + place[which].T]
            if n > 1:
                batches.append(Batch(rows, starts, widths))
            cut_up = starts[:, None] + widths[:, None] * np.arange(n) / n
            tilings.append((cut_up.ravel(), np.repeat(widths / n, n)))
            offset[cells] = filled + np.arange(len(cells)) * rows[0].size
            filled += rows.size
            holders.append(rows.ravel())
        even = below.even and bool(np.all(count == count[0]))
        return _Holdings(batches, tilings, kind, offset, np.concatenate(holders), even)


def _refined(tilings: list[Tiling]) -> Tiling:
    """The stretches that lie whole inside one of each tiling's."""
    starts = np.sort(np.concatenate([starts for starts, _ in tilings]))
    starts = starts[np.diff(starts, prepend=-1.0) > _SLIVER]
    finest = max(tilings, key=lambda tiling: len(tiling[0]))
    return finest if len(finest[0]) == len(starts) else (starts, np.diff(starts, append=1.0))
