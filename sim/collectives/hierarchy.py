"""Hierarchical collectives: one algorithm on each level, scattering outwards and gathering back.

After a reduce-scatter within a cell (see `group.py`), each member holds one shard of the buffer.
The next level runs its algorithm once for each shard, among the members of neighbouring cells that
hold it. Cells of unequal size shard the buffer differently, so there a shard ends wherever any
cell's does.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from sim.collectives.algorithms import phases
from sim.collectives.algorithms.multi_ring import is_limited
from sim.collectives.group import Group
from sim.collectives.phase import Move, Phase, Unsupported
from sim.fabric.arrays import Floats, Ints, kinds_of_run, members, modulo

LevelChoice = tuple[int, str]
"""One level of a hierarchical collective: the cut that it reaches up to, and its algorithm."""
Shards = tuple[Floats, Floats]
"""A partition of the buffer: the start and the width of each shard."""

_WHOLE: Shards = (np.zeros(1), np.ones(1))
_ROUNDING = 1e-13
_MOST_SHAPES = 64
"""The most arrangements of a level's cells that each get phases of their own.

Scattered ranks can have thousands. Beyond this, cells of equal size all use the first one's phases.
"""
_IGNORE_POSITIONS = ("ring", "mesh", "tree")
"""The algorithms whose phases depend only on a group's size."""
_SHORTCUTS = {
    "shared_phases": f"A group's chips lie in their domains in more than {_MOST_SHAPES} ways, so "
    "domains that hold equally many all use the rings or pairs that suit the first.",
    "fewer_rings": "A domain is too large for all the parallel rings that would fill its links, so "
    "collectives in it come out too slow.",
}


@dataclass(frozen=True, eq=False)
class Subgroups:
    """Subgroups that run the same phases. `members[cell, i]` is the one for shard i in a cell."""

    members: Ints
    starts: Floats
    widths: Floats
    mixed: bool = False
    """Whether cells of different arrangements are among them, because of `_MOST_SHAPES`."""

    @staticmethod
    def unsharded(rows: Ints) -> "Subgroups":
        """A subgroup for each row of members, each on the whole buffer."""
        return Subgroups(rows[:, None], *_WHOLE)

    @cached_property
    def fingerprint(self) -> Hashable:
        return self.members.shape, hash(self.members.tobytes()), hash(self.widths.tobytes())


@dataclass(frozen=True, eq=False)
class LevelOp:
    """One collective on one level. Its sets of subgroups run at once, each with its own phases."""

    algorithm: str
    op: str
    work: list[tuple[Subgroups, list[Phase]]]
    approximations: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class _ShardHolders:
    """Which member holds which shard at a cut, after the reduce-scatters below it.

    Cell c has the shards `shardings[kind[c]]`, and their holders start at `holders[offset[c]]`.
    """

    subgroup_sets: list[Subgroups]
    """The subgroups of the level just below the cut."""
    shardings: list[Shards]
    kind: Ints
    offset: Ints
    holders: Ints
    even: bool
    """Whether the cells on every level so far are of equal size."""


class Hierarchy:
    """Splits a group's collectives into one op after another on its levels."""

    def __init__(self, group: Group) -> None:
        self.group = group
        n = group.size
        alone = _ShardHolders([], [_WHOLE], np.zeros(n, np.int64), np.arange(n), group.order, True)
        self._holders_by_cuts: dict[tuple[int, ...], _ShardHolders] = {(): alone}

    def level_ops(self, op: str, levels: Sequence[LevelChoice]) -> list[LevelOp]:
        """The ops of all levels, in the order in which they run."""
        cuts = tuple(cut for cut, _ in levels)
        parts = [self.level(op, cuts[: i + 1], name) for i, (_, name) in enumerate(levels)]
        outward = [level_op for level_ops, _ in parts for level_op in level_ops]
        return outward + [level_op for _, level_ops in reversed(parts) for level_op in level_ops]

    def level(
        self, op: str, cuts: tuple[int, ...], name: str, sample: bool = False
    ) -> tuple[list[LevelOp], list[LevelOp]]:
        """The ops of the level that reaches the last of `cuts`: those going out, and coming back.

        `sample` keeps one cell of each set inside a domain. Those share no links, so one gives the
        time of all.
        """
        group = self.group
        last = cuts[-1] > group.spanned[-1]
        if last and len(cuts) == 1:
            return [self._level_op(name, op, [self._whole()])], []
        held = self._shard_holders(cuts)
        subgroup_sets = held.subgroup_sets
        if sample and cuts[-1] <= group.nic_level:
            subgroup_sets = [replace(x, members=x.members[:1]) for x in subgroup_sets]
        if op == "send_recv":
            raise Unsupported("a send_recv has no levels")
        if op == "all_to_all":
            if not held.even:
                raise Unsupported(
                    "an all_to_all by levels needs as many ranks in each part as the next"
                )
            whole = [
                replace(x, starts=0 * x.starts, widths=np.ones(len(x.widths)))
                for x in subgroup_sets
            ]
            return [self._level_op(name, op, whole)], []
        if not last:
            scatters, gathers = op in ("all_reduce", "reduce_scatter"), op != "reduce_scatter"
            outward = [self._level_op(name, "reduce_scatter", subgroup_sets)] if scatters else []
            return outward, [self._level_op(name, "all_gather", subgroup_sets)] if gathers else []
        level_ops = [self._level_op(name, op, subgroup_sets)]
        if op == "broadcast":
            (top,) = subgroup_sets
            targets = top.members[0, :, 0]
            level_ops.insert(
                0, self._direct_sends(name, 0 * targets, targets, top.starts, top.widths)
            )
        elif op != "all_reduce" and not held.even:
            level_ops.insert(op == "reduce_scatter", self._rebalance(name, op, held))
        return level_ops, []

    def owners(self, levels: Sequence[LevelChoice]) -> Ints:
        """The member that owns each slice. Levels interleave the slices, as libraries do."""
        if len(levels) > 1 and (held := self._shard_holders(tuple(cut for cut, _ in levels))).even:
            return held.holders
        return np.arange(self.group.size)

    def _whole(self) -> Subgroups:
        return Subgroups.unsharded(np.arange(self.group.size)[None])

    def _level_op(self, name: str, op: str, subgroup_sets: list[Subgroups]) -> LevelOp:
        groups = [self.group.part(x.members[0, 0]) for x in subgroup_sets]
        work = [(x, phases(name, op, y)) for x, y in zip(subgroup_sets, groups, strict=True)]
        taken = {
            "shared_phases": name not in _IGNORE_POSITIONS and any(x.mixed for x in subgroup_sets),
            "fewer_rings": name in ("multi_ring", "kangaring")
            and any(group.cached(is_limited) for group in groups),
        }
        return LevelOp(name, op, work, {key: _SHORTCUTS[key] for key in taken if taken[key]})

    def _direct_sends(
        self, name: str, sources: Ints, targets: Ints, starts: Floats, widths: Floats
    ) -> LevelOp:
        """One phase in which shards go straight from one member to another."""
        moving = sources != targets
        sources, targets, starts, widths = (x[moving] for x in (sources, targets, starts, widths))

        def moves(_: int) -> Iterator[Move]:
            return zip(sources, targets, starts, starts + widths, strict=True)

        sends = [Phase(sources, targets, widths, moves=moves)] if moving.any() else []
        return LevelOp(name, "handover", [(self._whole(), sends)])

    def _rebalance(self, name: str, op: str, held: _ShardHolders) -> LevelOp:
        """Sends between the shards that unequal cells hold and the n-th that each rank owns."""
        n = self.group.size
        (shards,) = held.shardings
        starts, widths = _common_refinement([shards, (np.arange(n) / n, np.full(n, 1 / n))])
        middles = starts + widths / 2
        holders = held.holders[np.searchsorted(shards[0], middles) - 1]
        owners = (middles * n).astype(np.int64)
        ends = (holders, owners) if op == "reduce_scatter" else (owners, holders)
        return self._direct_sends(name, *ends, starts, widths)

    def _shard_holders(self, cuts: tuple[int, ...]) -> _ShardHolders:
        if cuts not in self._holders_by_cuts:
            low = cuts[-2] if len(cuts) > 1 else 0
            self._holders_by_cuts[cuts] = self._after_reduce_scatter(
                self._shard_holders(cuts[:-1]), low, cuts[-1]
            )
        return self._holders_by_cuts[cuts]

    def _after_reduce_scatter(self, below: _ShardHolders, low: int, high: int) -> _ShardHolders:
        """The holders at cut `high`, after a reduce-scatter among the cells at cut `low`."""
        group = self.group
        first = np.searchsorted(group.cells[low], group.cells[high])
        count = np.diff(first, append=len(below.kind))
        kind = placed = kinds_of_run(below.kind, first)
        if low < group.nic_level:  # an algorithm may depend on where in a domain its members lie
            inside = group.endpoints[group.order[group.cells[low]]]
            inside = modulo(inside, group.strides[min(high, group.nic_level)]) // group.strides[low]
            placed = kinds_of_run(inside * len(below.shardings) + below.kind, first)
            kind = placed if placed.max() < _MOST_SHAPES else kind
        subgroup_sets, shardings, holders = [], [], []
        offset, filled = np.empty(len(first), np.int64), 0
        for _, cells in members(kind):
            n = int(count[cells[0]])
            children = first[cells, None] + np.arange(n)
            distinct, which = np.unique(below.kind[children[0]], return_inverse=True)
            starts, widths = _common_refinement([below.shardings[k] for k in distinct])
            middles = starts + widths / 2
            place = np.array(
                [np.searchsorted(below.shardings[k][0], middles) - 1 for k in distinct]
            )
            rows = below.holders[below.offset[children][:, None, :] + place[which].T]
            if n > 1:
                mixed = bool(np.ptp(placed[cells]))
                subgroup_sets.append(Subgroups(rows, starts, widths, mixed))
            split = starts[:, None] + widths[:, None] * np.arange(n) / n
            shardings.append((split.ravel(), np.repeat(widths / n, n)))
            offset[cells] = filled + np.arange(len(cells)) * rows[0].size
            filled += rows.size
            holders.append(rows.ravel())
        even = below.even and bool(np.all(count == count[0]))
        return _ShardHolders(subgroup_sets, shardings, kind, offset, np.concatenate(holders), even)


def _common_refinement(shardings: list[Shards]) -> Shards:
    """The shards that result from cutting the buffer at every sharding's boundaries."""
    starts = np.sort(np.concatenate([starts for starts, _ in shardings]))
    starts = starts[np.diff(starts, prepend=-1.0) > _ROUNDING]
    finest = max(shardings, key=lambda shards: len(shards[0]))
    return finest if len(finest[0]) == len(starts) else (starts, np.diff(starts, append=1.0))
