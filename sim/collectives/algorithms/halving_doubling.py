"""Recursive halving and doubling: log2(n) rounds, the largest with the nearest member.

Members swap halves in pairs for as long as their number is even. What is left, an odd number,
passes slices on by 1, 2, 4, ... places, as in Bruck's algorithm. So any group takes ceil(log2(n))
rounds, and each member sends (n - 1)/n of the buffer.
"""

from collections.abc import Callable, Iterator

import numpy as np

from sim.collectives.group import Group
from sim.collectives.schedule import Move, Phase, stretch
from sim.fabric.arrays import Ints


def halving_doubling(op: str, group: Group) -> list[Phase] | None:
    n = group.size
    distances = [1 << k for k in range((n - 1).bit_length())]
    if op == "all_to_all":
        return [_bruck_round(n, distance) for distance in distances]
    if op not in ("reduce_scatter", "all_gather"):
        return None
    member = _cube_order(group)
    rounds = [_round(member, distance, op == "reduce_scatter") for distance in distances]
    return rounds if op == "reduce_scatter" else rounds[::-1]


def _round(member: Ints, distance: int, halves: bool) -> Phase:
    """A round of the reduce-scatter, or the same backwards. `member` is by corner of the cube."""
    n = len(member)
    corner = np.arange(n)
    paired = n % (2 * distance) == 0
    partner = corner ^ distance if paired else (corner + distance) % n
    slices: Callable[[int], Ints]
    if paired:
        slices = lambda i: np.arange(partner[i] % (2 * distance), n, 2 * distance)  # noqa: E731
    else:
        slices = lambda i: np.arange(i + distance, i + n, 2 * distance) % n  # noqa: E731
    sources, targets = member, member[partner]
    if not halves:
        sources, targets = targets, sources

    def moves(_: int) -> Iterator[Move]:
        for i in range(n):
            for index in member[slices(i)]:
                yield sources[i], targets[i], *stretch(index, n)

    share = len(range(distance, n, 2 * distance)) / n
    if paired:  # the sends are the same both ways, and are routed once if they look it
        return Phase(member, member[partner], share, adds=halves, moves=moves)
    return Phase(sources, targets, share, adds=halves, moves=moves)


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
