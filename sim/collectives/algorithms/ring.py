"""Rings: each member passes a slice to the next, n - 1 times."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from sim.collectives.algorithms.mesh import blocks_between
from sim.collectives.group import Group
from sim.collectives.phase import Move, Phase, slice_bounds
from sim.fabric.arrays import Floats, Ints

RingChannel = tuple[float, float, Ints]
"""One of several parallel rings: the start and end of its part of every slice, and its members."""


@dataclass(frozen=True, eq=False)
class Rings:
    """Parallel rings, as weighted hops. A hop that several of them make is listed once."""

    sources: Ints
    targets: Ints
    weight: Floats
    """The share of the buffer whose rings make each hop."""
    length: int
    """How many members each ring has."""
    channels: Callable[[], Iterable[RingChannel]]
    """Lists the rings one by one, which only `execute` needs."""


def ring(op: str, group: Group) -> list[Phase] | None:
    """One ring, one way round, in rank order."""
    n = group.size
    here = np.arange(n)
    ahead = (here + 1) % n
    if op == "send_recv":
        return [Phase(here, ahead, moves=lambda _: ((i, (i + 1) % n, 0, 1) for i in range(n)))]
    if op == "all_to_all":

        def shifted(step: int) -> Iterator[Move]:
            return blocks_between(((i, (i + step + 1) % n) for i in range(n)), n)

        return [Phase(share=1 / n / (n - 1), steps=n - 1, moves=shifted)]
    return ring_phases(op, Rings(here, ahead, np.ones(n), n, lambda: [(0.0, 1.0, here)]))


def ring_phases(op: str, rings: Rings, partner: Ints | None = None) -> list[Phase] | None:
    """An op's phases on these rings. A member also carries the slice of its `partner`."""
    n = rings.length
    if op == "broadcast":
        return [_chain(rings)]
    if op not in ("reduce_scatter", "all_gather"):
        return None
    adds = op == "reduce_scatter"
    slices = n if partner is None else 2 * n

    def moves(step: int) -> Iterator[Move]:
        for start, stop, order in rings.channels():
            owners = np.roll(order, step + adds)
            for source, target, owner in zip(order, np.roll(order, -1), owners, strict=True):
                for index in (owner,) if partner is None else (owner, partner[owner]):
                    yield source, target, *slice_bounds(index, slices, start, stop)

    return [Phase(rings.sources, rings.targets, rings.weight / n, n - 1, adds, moves=moves)]


def _chain(rings: Rings) -> Phase:
    """A pipelined broadcast: each channel's part streams from the root round its ring."""
    steps = rings.length - 1
    used = rings.targets != 0

    def moves(step: int) -> Iterator[Move]:
        for start, stop, order in rings.channels():
            chain = np.roll(order, -int(np.argmin(order)))
            yield chain[step], chain[step + 1], start, stop

    share = rings.weight[used] / steps
    return Phase(rings.sources[used], rings.targets[used], share, steps, moves=moves)
