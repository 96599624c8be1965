"""Recursive halving and doubling: log2(n) rounds, the largest with the nearest member.

Members swap halves in pairs for as long as their number is even. What is left, an odd number,
passes slices on by 1, 2, 4, ... places, as in Bruck's algorithm. So any group takes ceil(log2(n))
rounds, and each member sends (n - 1)/n of the buffer.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from sim.collectives.group import Group
from sim.collectives.phase import Move, Phase, slice_bounds
from sim.fabric.arrays import Ints


def halving_doubling(op: str, group: Group) -> list[Phase] | None:
    n = group.size
    if op == "all_to_all":
        return [_bruck_round(n, 1 << k) for k in range((n - 1).bit_length())]
    if op not in ("reduce_scatter", "all_gather"):
        return None
    halvings, doublings = group.cached(_rounds)
    return halvings if op == "reduce_scatter" else doublings


def _rounds(group: Group) -> tuple[list[Phase], list[Phase]]:
    """The phases of the reduce-scatter, and of the all-gather, which is the same backwards."""
    member = _cube_order(group)
    pairs = [_round(member, 1 << k) for k in range((group.size - 1).bit_length())]
    return [there for there, _ in pairs], [back for _, back in reversed(pairs)]


def _round(member: Ints, distance: int) -> tuple[Phase, Phase]:
    """A round of halving, and the round of doubling that reverses it.

    `member` gives the member at each corner of the hypercube.
    """
    n = len(member)
    paired = n % (2 * distance) == 0
    partner = member[np.arange(n) ^ distance] if paired else np.roll(member, -distance)

    def moves(sources: Ints, targets: Ints, _: int) -> Iterator[Move]:
        for i in range(n):
            first = (i ^ distance) % (2 * distance) if paired else i + distance
            for corner in range(first, n if paired else i + n, 2 * distance):
                yield sources[i], targets[i], *slice_bounds(member[corner % n], n)

    share = len(range(distance, n, 2 * distance)) / n
    # A swap is its own reverse. Listing it the same way lets both phases share one cached route.
    sources, targets = (member, partner) if paired else (partner, member)
    return (
        Phase(member, partner, share, adds=True, moves=partial(moves, member, partner)),
        Phase(sources, targets, share, moves=partial(moves, partner, member)),
    )


def _cube_order(group: Group) -> Ints:
    """The member at each corner of the hypercube.

    On a ring of four chips the last two swap (a Gray code), so that partners are always neighbours.
    """
    member = np.arange(group.size)
    for d, dimension in enumerate(group.fabric.domain.dimensions):
        if (dimension.wiring, dimension.size) != ("ring", 4):
            continue
        for bit in (1 << k for k in range(group.size.bit_length()) if group.size % (4 << k) == 0):
            line = np.arange(4) * bit
            in_line = np.diff(group.chips[line]) == group.fabric.domain.strides[d]
            if in_line.all() and group.coordinates(line)[0, d] == 0 == np.ptp(group.domains[line]):
                member ^= (member >> 1) & bit
    return member


def _bruck_round(n: int, distance: int) -> Phase:
    """A round of Bruck's all-to-all: forward each block whose offset has the `distance` bit set."""
    here = np.arange(n)
    offsets = here[here & distance > 0]

    def moves(_: int) -> Iterator[Move]:
        for origin in range(n):
            for offset in offsets:
                at = (origin + offset % distance) % n
                yield (
                    at,
                    (at + distance) % n,
                    *slice_bounds(origin * n + (origin + offset) % n, n * n),
                )

    return Phase(here, (here + distance) % n, len(offsets) / n, moves=moves)
