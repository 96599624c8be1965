"""Recursive halving and doubling: log2(n) rounds, the largest with the nearest member.

Members swap halves in pairs for as long as their number is even. What is left, an odd number,
passes slices on by 1, 2, 4, ... places, as in Bruck's algorithm. So any group takes ceil(log2(n))
rounds, and each member sends (n - 1)/n of the buffer.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from sim.collectives.group import Group
from sim.collectives.schedule import Move, Phase, stretch
from sim.fabric.arrays import Ints


def halving_doubling(op: str, group: Group) -> list[Phase] | None:
    n = group.size
    if op == "all_to_all":
        return [_bruck_round(n, 1 << k) for k in range((n - 1).bit_length())]
    if op not in ("reduce_scatter", "all_gather"):
        return None
    halvings, doublings = group.remembered(_rounds)
    return halvings if op == "reduce_scatter" else doublings


def _rounds(group: Group) -> tuple[list[Phase], list[Phase]]:
    """The phases of the reduce-scatter, and of the all-gather, which is the same backwards."""
    member = _cube_order(group)
    pairs = [_round(member, 1 << k) for k in range((group.size - 1).bit_length())]
    return [there for there, _ in pairs], [back for _, back in reversed(pairs)]


def _round(member: Ints, distance: int) -> tuple[Phase, Phase]:
    """A round of halving, and its mirror. `member` is by corner of the cube."""
    n = len(member)
    paired = n % (2 * distance) == 0
    partner = member[np.arange(n) ^ distance] if paired else np.roll(member, -distance)

    def moves(sources: Ints, targets: Ints, _: int) -> Iterator[Move]:
        for i in range(n):
            first = (i ^ distance) % (2 * distance) if paired else i + distance
            for corner in range(first, n if paired else i + n, 2 * distance):
                yield sources[i], targets[i], *stretch(member[corner % n], n)

    share = len(range(distance, n, 2 * distance)) / n
    sources, targets = (
        (member, partner) if paired else (partner, member)
    )  # a swap is routed only once
    return (
        Phase(member, partner, share, adds=True, moves=partial(moves, member, partner)),
        Phase(sources, targets, share, moves=partial(moves, partner, member)),
    )


def _cube_order(group: Group) -> Ints:
    """The member at each corner. A ring of four is a square once its last two chips swap."""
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
    """Pass on every block whose way to go has this bit set."""
    here = np.arange(n)
    ways = here[here & distance > 0]

    def moves(_: int) -> Iterator[Move]:
        for origin in range(n):
            for way in ways:
                at = (origin + way % distance) % n
                yield at, (at + distance) % n, *stretch(origin * n + (origin + way) % n, n * n)

    return Phase(here, (here + distance) % n, len(ways) / n, moves=moves)
