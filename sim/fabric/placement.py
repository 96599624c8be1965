"""Which chips a job gets."""

import numpy as np

from sim.fabric.arrays import NO_INTS, Bools, Ints
from sim.fabric.network import Fabric


def pick(fabric: Fabric, policy: str, count: int, free: Bools, rng: np.random.Generator) -> Ints:
    """`count` of the free chips, in rank order. There must be enough of them."""
    return FreeChips(fabric, free).pick(policy, count, rng)


class FreeChips:
    """A set of chips, counted by cell so that choosing among them need not look at each.

    A cell is a scale-up domain; without one it is a node, and without any structure, everything.
    A `grain` is a number of chips that are of use only together, inside one domain.
    """

    def __init__(self, fabric: Fabric, free: Bools) -> None:
        self._fabric = fabric
        self._cell = fabric.domain.chips if fabric.domain.chips > 1 else fabric.node_chips
        if self._cell == 1 and not fabric.tier_starts:
            self._cell = fabric.chips
        firsts = np.arange(0, fabric.chips, self._cell)
        self._sizes = np.minimum(fabric.chips - firsts, self._cell)
        self.mask: Bools = np.zeros(len(firsts) * self._cell, np.bool_)
        """Whether each chip is free, padded to whole cells."""
        self.mask[: fabric.chips] = free[: fabric.chips]
        self._counts: Ints = self.mask.reshape(-1, self._cell).sum(axis=1)
        self.count = int(self._counts.sum())
        levels = [fabric.node_of(firsts)] if fabric.node_chips > self._cell else []
        levels += [fabric.group_of(tier, firsts) for tier in range(len(fabric.tier_starts))]
        self._levels = [np.flatnonzero(np.diff(groups, prepend=-1)) for groups in levels]
        """For each level above the cells, innermost first, the first cell of each group."""

    def add(self, chips: Ints) -> None:
        self._mark(chips, 1)

    def remove(self, chips: Ints) -> None:
        self._mark(chips, -1)

    def _mark(self, chips: Ints, change: int) -> None:
        self.mask[chips] = change > 0
        np.add.at(self._counts, chips // self._cell, change)
        self.count += change * len(chips)

    def usable(self, grain: int) -> int:
        """How many of the chips come in whole grains."""
        return self.count if grain == 1 else int((self._counts // grain).sum()) * grain

    @property
    def fragmentation(self) -> float:
        """The share of the chips whose domain is not wholly free."""
        if not self.count or self._fabric.domain.chips == 1:
            return 0.0
        whole = np.count_nonzero(self._counts == self._sizes) * self._cell
        if self._counts[-1] == self._sizes[-1]:
            whole -= self._cell - self._sizes[-1]
        return float(1 - whole / self.count)

    def pick(self, policy: str, count: int, rng: np.random.Generator, grain: int = 1) -> Ints:
        """`count` chips in rank order. They stay free. Only `packed` keeps to the grain."""
        if policy == "packed":
            return self.packed(count, grain)
        chips = np.flatnonzero(self.mask)
        if policy == "random":
            return rng.choice(chips, count, replace=False)
        return chips[np.arange(count) * len(chips) // count]

    def packed(self, count: int, grain: int = 1, near: Ints = NO_INTS) -> Ints:
        """Chips in the fewest cells, then in the fewest groups of each level.

        Between equal choices it prefers groups that have one of the `near` chips, then those that
        are most in use, which keeps others whole for large jobs, then low numbers.
        """
        if not count or (self.count == self._fabric.chips and self._cell % grain == 0):
            return np.arange(count)
        room = self._counts if grain == 1 else self._counts // grain * grain
        least, fuller = int(room.max()), NO_INTS
        if np.count_nonzero(room == least) * least < count:
            ranked = -np.sort(-room[room > 0])
            least = int(ranked[np.searchsorted(np.cumsum(ranked), count)])
            fuller = np.flatnonzero(room > least)
        left = count - int(room[fuller].sum())
        cells = -(-left // least)
        rest = left - (cells - 1) * least
        pull = self._sizes - self._counts
        full = room == least
        partial = (room >= rest) & (room < least) & (pull > 0)
        pull[np.concatenate([fuller, near // self._cell])] += self._fabric.chips
        search = _Search(self._levels, full, partial, pull)
        chosen = search.gather(cells, 0, len(room), len(self._levels))
        whole = np.sort(np.concatenate([fuller, chosen[:-1]]))
        taken = self.mask.reshape(-1, self._cell)[whole]
        if grain > 1:
            taken &= np.cumsum(taken, axis=1) <= room[whole, None]
        rows = np.flatnonzero(taken)
        shifts = (whole - np.arange(len(whole))) * self._cell
        return np.concatenate(
            [rows + np.repeat(shifts, room[whole]), self._inside(int(chosen[-1]), rest)]
        )

    def _inside(self, cell: int, count: int) -> Ints:
        """Chips of one cell, on the fewest nodes."""
        first, node_chips = cell * self._cell, self._fabric.node_chips
        free = self.mask[first : first + self._cell]
        if not 1 < node_chips < self._cell:
            start, width = int(free.argmax()), 4 * count
            while len(chips := np.flatnonzero(free[start : start + width])) < count:
                width *= 4
            return first + start + chips[:count]
        chips = first + np.flatnonzero(free)
        nodes = chips // node_chips - first // node_chips
        beside = np.bincount(nodes)[nodes]
        # One node if any is enough, and then the tightest; otherwise the emptiest nodes first.
        rank = np.where(beside >= count, beside - node_chips - self._cell, -beside)
        return chips[np.argsort(rank, kind="stable")[:count]]


class _Search:
    """Chooses cells in the fewest groups. All must be `full`, bar the last: it may be `partial`."""

    def __init__(self, levels: list[Ints], full: Bools, partial: Bools, pull: Ints) -> None:
        self.levels, self.full, self.partial, self.pull = levels, full, partial, pull

    def gather(self, need: int, low: int, high: int, depth: int) -> Ints:
        """`need` cells from `low` up to `high`, minding the innermost `depth` levels."""
        full, partial, pull = (x[low:high] for x in (self.full, self.partial, self.pull))
        if not depth:
            cells = np.flatnonzero(full)[:need]
            if partial.any():
                cells = np.append(cells[: need - 1], np.where(partial, pull, -1).argmax())
            return low + cells
        for level, firsts in enumerate(self.levels[:depth]):
            inner = firsts[firsts.searchsorted(low, "right") : firsts.searchsorted(high)]
            bounds = np.concatenate([[0], inner - low, [high - low]])
            fulls = np.add.reduceat(full, bounds[:-1], dtype=np.int64)
            fits = fulls + np.logical_or.reduceat(partial, bounds[:-1]) >= need
            if fits.any():
                best = np.where(fits, np.add.reduceat(pull, bounds[:-1]), -1).argmax()
                return self.gather(need, low + bounds[best], low + bounds[best + 1], level)
        # No group is enough: use up the largest, and look again for what is left.
        order = np.argsort(-fulls, kind="stable")
        used_up = np.zeros(len(order), np.bool_)
        used_up[order[: np.searchsorted(np.cumsum(fulls[order]), need)]] = True
        cells = np.flatnonzero(full & np.repeat(used_up, np.diff(bounds)))
        full[cells] = False
        pull[cells] = pull.max() + 1
        return np.concatenate([low + cells, self.gather(need - len(cells), low, high, depth)])
