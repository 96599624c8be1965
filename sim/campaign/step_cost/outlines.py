"""How a clique lies on the fabric, rounded so that most failures lead to an outline seen before.

An enclosure is the smallest part of the cluster that has whole nodes and whole domains.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from sim.fabric.arrays import Floats, Ints
from sim.fabric.topology import Fabric

Pattern = tuple[tuple[int, bytes], ...]
"""Some slots of one enclosure, in order: the `chip` and `shape` of each one's `SlotPlace`."""


class SlotPlace(NamedTuple):
    """Where a slot's ranks are."""

    chip: int
    """Its first, counted from the start of its enclosure."""
    shape: bytes
    """Its endpoints, counted from the first of that chip."""
    parts: tuple[int, ...]
    """Its enclosure, and then its trunk in each tier."""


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
        bounds = list(accumulate((len(fabric.tier_starts[x]) for x in tiers), initial=0))
        self.trunks_of = [slice(*pair) for pair in pairwise(bounds)]
        """The trunks of those tiers are numbered one tier after another."""
        starts = np.arange(0, fabric.chips, self.enclosure_chips)
        trunks = [fabric.group_of(x, starts) + n for x, n in zip(tiers, bounds, strict=False)]
        self._parts = list(zip(range(len(starts)), *(x.tolist() for x in trunks), strict=True))
        self._shapes: dict[bytes, bytes] = {}
        self.all: list[Outline] = []
        self.number = cache(self._number)

    def places(self, endpoints: Ints) -> list[SlotPlace | None]:
        """Of each row of endpoints. None if they are negative."""
        per_chip, size, shapes = self.fabric.ranks_per_chip, self.enclosure_chips, self._shapes
        found: list[SlotPlace | None] = []
        for row, first in zip(endpoints, endpoints[:, 0].tolist(), strict=True):
            if (chip := first // per_chip) < 0:
                found.append(None)
            else:
                shape = (row - chip * per_chip).tobytes()
                parts = self._parts[chip // size]
                found.append(SlotPlace(chip % size, shapes.setdefault(shape, shape), parts))
        return found

    def endpoints(self, pattern: Pattern) -> Ints:
        """A row for each slot."""
        per_chip = self.fabric.ranks_per_chip
        return np.array([np.frombuffer(x, np.int64) + chip * per_chip for chip, x in pattern])

    def _number(self, pattern: Pattern, figures: tuple[int, ...], shuffled: float) -> int:
        """That of the outline with this fullest enclosure, and these figures, already rounded.

        They are the enclosures, the slots of the emptiest, and the slots that would fill them all.
        Then come each tier's groups, and the most and the least parts that one of them has.
        """
        (enclosures, least, missing, *tiers), most = figures, len(pattern)
        least = max(least, most - missing)  # each was rounded by itself
        counts = [_spread(max(enclosures * most - missing, enclosures), enclosures, most, least)]
        for parts, most, least in zip(tiers[::3], tiers[1::3], tiers[2::3], strict=True):
            counts.append(_spread(len(counts[-1]), min(parts, len(counts[-1])), most, least))
        endpoints, per_chip = self.endpoints(pattern), self.fabric.ranks_per_chip
        endpoints -= endpoints.min() // per_chip * per_chip
        self.all.append(Outline(endpoints, tuple(counts), shuffled))
        return len(self.all) - 1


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
