"""Which chips a job gets."""

from collections.abc import Iterable, Sequence
from copy import copy

import numpy as np

from sim.fabric.arrays import NO_INTS, Bools, Ints
from sim.fabric.topology import Fabric


class FreeChips:
    """A set of chips, counted by cell so that choosing among them need not look at each.

    A cell is a scale-up domain; without one it is a node, and without any structure, everything.
    A `bundle` is a number of chips that a job needs together, inside one domain.
    """

    def __init__(self, fabric: Fabric, free: Bools) -> None:
        self._fabric = fabric
        self._cell = fabric.domain.chips if fabric.domain.chips > 1 else fabric.node_chips
        if self._cell == 1 and not fabric.tier_starts:
            self._cell = fabric.chips
        firsts = np.arange(0, fabric.chips, self._cell)
        self._sizes = np.minimum(fabric.chips - firsts, self._cell).astype(np.int32)
        self.mask: Bools = np.zeros(len(firsts) * self._cell, np.bool_)
        """Whether each chip is free, padded to whole cells."""
        self.mask[: fabric.chips] = free[: fabric.chips]
        self._counts = self.mask.reshape(-1, self._cell).sum(axis=1, dtype=np.int32)
        self.count = int(self._counts.sum())
        levels = [fabric.node_of(firsts)] if fabric.node_chips > self._cell else []
        levels += [fabric.group_of(tier, firsts) for tier in range(len(fabric.tier_starts))]
        self._levels = [np.flatnonzero(np.diff(x, prepend=-1, append=-1)) for x in levels]
        """For each level above the cells, innermost first, the bounds of its groups, in cells."""

    def add(self, chips: Ints) -> None:
        self.mark(chips, 1)

    def remove(self, chips: Ints) -> None:
        self.mark(chips, -1)

    def mark(self, chips: Ints, change: int) -> None:
        """Add them (1) or remove them (-1)."""
        self.mask[chips] = change > 0
        if len(self._counts) == 1:
            self._counts += change * len(chips)
        elif len(chips) < 4096:
            np.add.at(self._counts, chips // self._cell, np.int32(change))
        else:  # the same, but quicker for a large job: one addition for each run in one cell
            cells = chips // self._cell
            ends = np.concatenate([[-1], (cells[1:] != cells[:-1]).nonzero()[0], [len(cells) - 1]])
            changes = (change * (ends[1:] - ends[:-1])).astype(np.int32)
            np.add.at(self._counts, cells[ends[1:]], changes)
        self.count += change * len(chips)

    def within(self, ranges: Iterable[tuple[int, int]]) -> "FreeChips":
        """Those in these ranges of whole cells. It is only to be read, until the next change."""
        part = copy(self)
        part._counts = np.zeros_like(self._counts)
        for start, stop in ranges:
            cells = slice(start // self._cell, -(-stop // self._cell))
            part._counts[cells] = self._counts[cells]
        part.count = int(part._counts.sum())
        return part

    def count_in(self, domains: Ints) -> Ints:
        """How many each of these has, if a domain has several chips."""
        return np.asarray(self._counts[domains], np.int64)

    def usable(self, bundle: int) -> int:
        """How many of the chips come in whole bundles."""
        return self.count if bundle == 1 else int((self._counts // bundle).sum()) * bundle

    @property
    def fragmentation(self) -> float:
        """The share of the chips whose domain is not wholly free."""
        if not self.count or self._fabric.domain.chips == 1:
            return 0.0
        whole = int(np.count_nonzero(self._counts == self._cell)) * self._cell
        if (last := self._fabric.chips % self._cell) and self._counts[-1] == last:
            whole += last
        return 1 - whole / self.count

    def pick(self, policy: str, count: int, rng: np.random.Generator | None) -> Ints:
        """`count` chips in rank order. There must be enough, and they stay free. `random` draws."""
        if policy == "packed":
            return self.packed(count)
        chips = np.flatnonzero(self.mask & (self._counts > 0).repeat(self._cell))
        if policy == "random":
            assert rng
            return rng.choice(chips, count, replace=False)
        return chips[np.arange(count) * len(chips) // count]

    def packed(self, count: int, bundle: int = 1, near: Ints = NO_INTS) -> Ints:
        """Chips in the fewest cells, then in the fewest groups of each level.

        Between equal choices it prefers groups that have one of the `near` chips, then those that
        are most in use, which keeps others whole for large jobs, then low numbers.
        """
        if not count or (self.count == self._fabric.chips and self._cell % bundle == 0):
            return np.arange(count)
        usable = self._counts if bundle == 1 else self._counts // bundle * bundle
        if count <= self._cell and not len(near):  # the usual small job: the tightest cell
            best = int((usable - count).view(np.uint32).argmin())  # unsigned: too few is huge
            in_use = self._counts[best] < self._sizes[best]
            if usable[best] >= count and (
                in_use or (not self._levels and usable[best] == self._cell)
            ):
                return self._inside(best, count)
        # The emptiest cells are taken first, and `least` is what the last one taken has usable.
        # Every cell with more is certain; the choice is among those with exactly that many.
        least, certain = int(usable.max()), NO_INTS
        candidates = (usable == least).nonzero()[0]
        if len(candidates) * least < count:
            ranked = -np.sort(-usable[usable > 0])
            least = int(ranked[ranked.cumsum().searchsorted(count)])
            candidates, certain = (usable == least).nonzero()[0], (usable > least).nonzero()[0]
        left = count - int(usable[certain].sum()) if len(certain) else count
        cells = -(-left // least)
        rest = left - (cells - 1) * least
        # The last cell gives only the `rest`, so one that is partly in use can serve for it.
        used, partial = self._sizes - self._counts, NO_INTS
        if rest < least:
            partial = ((usable >= rest) & (usable < least) & (used > 0)).nonzero()[0]
        beside = np.concatenate([certain, near // self._cell])
        chosen = _gather(self._levels, candidates, partial, used, np.sort(beside), cells)
        whole = np.sort(np.concatenate([certain, chosen[:-1]]))
        chips = whole[:, None] * self._cell + np.arange(self._cell)
        if least < self._cell:
            taken = self.mask.reshape(-1, self._cell)[whole]
            chips = chips[taken & (taken.cumsum(axis=1) <= usable[whole, None])]
        return np.concatenate([chips.ravel(), self._inside(int(chosen[-1]), rest)])

    def _inside(self, cell: int, count: int) -> Ints:
        """Chips of one cell, on the fewest nodes."""
        first, node_chips = cell * self._cell, self._fabric.node_chips
        free = self.mask[first : first + self._cell]
        if not 1 < node_chips < self._cell:
            start, width = int(free.argmax()), 4 * count + 1024
            while len(chips := free[start : start + width].nonzero()[0]) < count:
                width *= 4
            return chips[:count] + (first + start)
        chips = first + free.nonzero()[0]
        if len(chips) in (count, self._cell):
            return chips[:count]
        nodes = chips // node_chips - first // node_chips
        beside = np.bincount(nodes)[nodes]
        # One node if any is enough, and then the tightest; otherwise the emptiest nodes first.
        rank = np.where(beside >= count, beside - node_chips - self._cell, -beside)
        return chips[np.argsort(rank, kind="stable")[:count]]


def share_out(count: int, room: Sequence[int], units: Sequence[int]) -> list[int]:
    """Up to `count` in all, in whole units of each part, and in proportion to the parts' room."""
    share = min(count / (sum(room) or 1), 1.0)
    taken = [int(x * share) // unit * unit for x, unit in zip(room, units, strict=True)]
    while open_parts := [
        part
        for part, unit in enumerate(units)
        if unit <= min(room[part] - taken[part], count - sum(taken))
    ]:
        part = min(open_parts, key=lambda x: (taken[x] + units[x]) / room[x])
        taken[part] += units[part]
    return taken


def _gather(
    levels: list[Ints], candidates: Ints, partial: Ints, used: Ints, near: Ints, need: int
) -> Ints:
    """`need` of the `candidates`, in the fewest groups. The last may be from `partial` instead.

    `candidates`, `partial` and `near` list cells in order. `used` has each cell's chips in use.
    """
    if not levels:
        if not len(partial):
            return candidates[:need]
        return np.append(candidates[: need - 1], partial[used[partial].argmax()])
    for depth, bounds in enumerate(levels):
        at_candidate, at_partial = candidates.searchsorted(bounds), partial.searchsorted(bounds)
        counts = at_candidate[1:] - at_candidate[:-1]
        fits = (counts + (at_partial[1:] > at_partial[:-1]) >= need).nonzero()[0]
        if not len(fits):
            continue
        if len(near):
            close = near.searchsorted(bounds[fits + 1]) > near.searchsorted(bounds[fits])
            fits = fits[close] if close.any() else fits
        best = fits[0]
        if len(fits) > 1:
            starts = bounds[best : fits[-1] + 1]
            in_use = np.add.reduceat(used[: bounds[fits[-1] + 1]], starts, dtype=used.dtype)
            best = fits[in_use[fits - best].argmax()]
        candidates = candidates[at_candidate[best] : at_candidate[best + 1]]
        partial = partial[at_partial[best] : at_partial[best + 1]]
        return _gather(levels[:depth], candidates, partial, used, near, need)
    # No group is enough: use up the largest, and look again for what is left.
    order = (-counts).argsort(kind="stable")
    used_up = np.zeros(len(order), np.bool_)
    used_up[order[: counts[order].cumsum().searchsorted(need)]] = True
    taken = used_up.repeat(counts)
    cells = candidates[taken]
    return np.concatenate(
        [cells, _gather(levels, candidates[~taken], partial, used, cells, need - len(cells))]
    )
