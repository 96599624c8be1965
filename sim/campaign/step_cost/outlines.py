"""How a clique lies on the fabric, rounded so that most failures lead to an outline seen before.

An enclosure is the smallest part of the cluster that has whole nodes and whole domains.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from sim.fabric.arrays import Bools, Floats, Hashes, Ints, mixed
from sim.fabric.topology import Fabric

_EXACT_ENCLOSURES = 64
"""A clique's enclosures are counted exactly up to this, and to three binary digits beyond."""
_SHUFFLES, _SHUFFLED_FROM = (0.0, 0.25, 1.0), np.array([0.15, 0.7])
"""The shares of a clique that may be out of order, and from what measured share each is taken."""


@dataclass(frozen=True, eq=False)
class Outline:
    """A placement made up from a clique's rounded counts. It stands for all that have those."""

    pattern: Ints
    """The endpoints in its fullest enclosure, counted from the first: a row for each slot."""
    counts: tuple[tuple[int, ...], ...]
    """The slots in each enclosure; then, for each tier, the members of each of its groups."""
    shuffled: float
    """The share of its slots that are out of the fabric's order, which matters to a plain ring."""


class Outlines:
    """Numbers the outlines that have been seen. `tiers` are those in which placement matters."""

    def __init__(self, fabric: Fabric, tiers: Sequence[int]) -> None:
        self.fabric, self.tiers = fabric, tiers
        self.enclosure_chips = math.lcm(fabric.node_chips, fabric.domain.chips)
        self.enclosure_ranks = self.enclosure_chips * fabric.ranks_per_chip
        self.all: list[Outline] = []
        self._numbers: dict[tuple[int, ...], int] = {}
        starts = np.arange(0, fabric.chips, self.enclosure_chips)
        self._tier_groups = [fabric.group_of(tier, starts) for tier in tiers]

    def of(
        self, clique: Ints, first: Ints, shapes: Hashes, endpoints: Callable[[Ints], Ints]
    ) -> tuple[Ints, Ints]:
        """Each clique's outline; and by tier, how many of its clique are in each member's group.

        There is an entry for each member, in rank order: its clique, counted from 0; its first
        endpoint; and a hash of how its other ranks lie from there. `endpoints` gives all the
        endpoints of some entries.
        """
        order = np.argsort(clique << 32 | first)
        start = first[order]
        enclosure = start // self.enclosure_ranks
        new_clique = _changes(clique)
        members = _lengths(new_clique.nonzero()[0], len(clique))

        # Level by level: where each part starts, and each clique's parts, its fullest and emptiest.
        starts, counts, parts, most, least = _level(enclosure, new_clique, np.arange(len(clique)))
        fullest = (counts == most.repeat(parts)).nonzero()[0]
        fullest = fullest[_changes(clique[starts[fullest]])]
        leads, per_chip = starts[fullest], self.fabric.ranks_per_chip
        relative = start - (start[starts] // per_chip * per_chip).repeat(counts)
        pattern = np.add.reduceat(mixed(relative) * shapes[order], starts)
        exact, rough = [_enclosures(parts), most], [least, parts * most - members]
        together = np.empty((len(self.tiers), len(clique)), np.int64)
        in_rank_order = first // self.enclosure_ranks
        for row, groups in zip(together, self._tier_groups, strict=True):
            starts, _, *figures = _level(groups[enclosure], new_clique, starts)
            sizes = _lengths(starts, len(clique))
            row[order], parts = sizes.repeat(sizes), figures[0]
            rough += figures

        # How often rank order returns to an outermost part that it had left.
        labels = self._tier_groups[-1][in_rank_order] if self.tiers else in_rank_order
        returns = np.bincount(clique[_changes(labels) | new_clique]) - parts
        disorder = _SHUFFLED_FROM.searchsorted(
            returns / np.maximum(members - members / parts - parts, 1)
        )

        table = np.array(
            [*exact, *_rounded(np.array(rough)), disorder, pattern[fullest].view(np.int64)]
        ).T
        keys = list(map(tuple, table.tolist()))
        for key, lead in zip(keys, leads.tolist(), strict=True):
            if key not in self._numbers:
                self._numbers[key] = len(self.all)
                self.all.append(self._outline(endpoints(order[lead : lead + key[1]]), key[:-1]))
        return np.array([self._numbers[key] for key in keys]), together

    def _outline(self, pattern: Ints, figures: Sequence[int]) -> Outline:
        enclosures, most, least, missing, *tiers, disorder = figures
        counts = [_spread(max(enclosures * most - missing, enclosures), enclosures, most, least)]
        for parts, most, least in zip(tiers[::3], tiers[1::3], tiers[2::3], strict=True):
            counts.append(_spread(len(counts[-1]), min(parts, len(counts[-1])), most, least))
        ranks_per_chip = self.fabric.ranks_per_chip
        pattern = pattern - pattern.min() // ranks_per_chip * ranks_per_chip
        return Outline(pattern, tuple(counts), _SHUFFLES[disorder])


def members_by_group(outline: Outline, level: int) -> Floats:
    """How many slots each part has at a level: 0 for enclosures, 1 for the first tier."""
    slots = np.array(outline.counts[0], np.float64)
    for counts in outline.counts[1 : level + 1]:
        slots = np.add.reduceat(slots, np.cumsum(counts) - counts)
    return slots


@cache
def _spread(total: int, parts: int, most: int, least: int) -> tuple[int, ...]:
    """Deal `total` out as a packed job lies: a part-filled first part, full ones, and the least."""
    least = min(least, total // parts)
    most = max(most, -(-(total - least) // max(parts - 1, 1)))
    counts, left = [least] * parts, total - least * parts
    for index in (*reversed(range(parts - 1)), parts - 1):
        counts[index] += (more := min(left, most - least) if index < parts - 1 else left)
        left -= more
    return tuple(counts)


def _level(labels: Ints, new_clique: Bools, below: Ints) -> tuple[Ints, Ints, Ints, Ints, Ints]:
    """Join the parts that start at `below` where their labels are equal.

    Returns where each new part starts and how many it joins; then, for each clique, its parts, and
    the most and the least that one of them joins.
    """
    edges = (_changes(labels[below]) | new_clique[below]).nonzero()[0]
    counts, starts = _lengths(edges, len(below)), below[edges]
    edges = new_clique[starts].nonzero()[0]
    most, least = np.maximum.reduceat(counts, edges), np.minimum.reduceat(counts, edges)
    return starts, counts, _lengths(edges, len(starts)), most, least


def _changes(values: Ints) -> Bools:
    """Whether each value differs from the one before. The first does."""
    changes = np.empty(len(values), np.bool_)
    changes[0] = True
    np.not_equal(values[1:], values[:-1], out=changes[1:])
    return changes


def _lengths(edges: Ints, total: int) -> Ints:
    lengths = np.empty_like(edges)
    lengths[:-1], lengths[-1] = edges[1:], total
    return lengths - edges


def _rounded(counts: Ints) -> Ints:
    """Down to three binary digits: 8, 10, 12, 14, 16, 20 and so on."""
    dropped = np.maximum(np.frexp(counts)[1] - 3, 0)
    rounded: Ints = counts >> dropped << dropped
    return rounded


def _enclosures(counts: Ints) -> Ints:
    """Rounded, but to a power of two only from one: halving and doubling is faster there."""
    rounded = _rounded(counts)
    return np.where(counts <= _EXACT_ENCLOSURES, counts, rounded + (rounded != counts))
