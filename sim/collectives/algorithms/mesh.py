"""Everyone sends to everyone at once: directly, or through a switch that sums and copies."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import permutations

import numpy as np

from sim.collectives.group import Group
from sim.collectives.phase import Move, Phase, Unsupported, slice_bounds


def mesh(op: str, group: Group) -> list[Phase] | None:
    """One step, in which each member sends every other its slice."""
    n = group.size
    if op == "all_to_all":
        return [Phase(share=1 / n, moves=lambda _: blocks_between(permutations(range(n), 2), n))]
    if op not in ("reduce_scatter", "all_gather"):
        return None
    adds = op == "reduce_scatter"

    def moves(_: int) -> Iterator[Move]:
        for source, target in permutations(range(n), 2):
            yield source, target, *slice_bounds(target if adds else source, n)

    return [Phase(share=1 / n, adds=adds, moves=moves)]


def in_switch(op: str, group: Group) -> list[Phase] | None:
    """A mesh whose switch sums what goes to one member, and copies what comes from one."""
    places = group.coordinates(np.arange(group.size))
    varying = np.flatnonzero(np.ptp(places, axis=0))
    dimensions = group.fabric.domain.dimensions
    if (
        len(varying) != 1
        or group.spanned != (varying[0] + 1,)
        or not dimensions[varying[0]].reduces
    ):
        raise Unsupported("the ranks are not one to a chip on one switch that has `reduces: true`")
    (scatter,), (gather,) = (mesh(half, group) or [] for half in ("reduce_scatter", "all_gather"))
    sums, copies = replace(scatter, in_switch="sums"), replace(gather, in_switch="copies")
    both = [sums, replace(copies, joins=True)]
    return {"reduce_scatter": [sums], "all_gather": [copies], "all_reduce": both}.get(op)


def blocks_between(pairs: Iterable[tuple[int, int]], n: int) -> Iterator[Move]:
    """The moves that take an all-to-all's blocks straight to their destinations."""
    for source, target in pairs:
        yield source, target, *slice_bounds(source * n + target, n * n)
