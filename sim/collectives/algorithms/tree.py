"""The double binary tree: one tree for each half of the buffer.

The leaves of one tree are the inner nodes of the other, which evens out the members' load.
"""

from collections.abc import Iterator

import numpy as np

from sim.collectives.group import Group
from sim.collectives.phase import Move, Phase
from sim.fabric.arrays import Ints, members


def tree(op: str, group: Group) -> list[Phase] | None:
    """Sums stream up both trees and copies stream down them, all as one flow."""
    if op not in ("all_reduce", "broadcast"):
        return None
    n = group.size
    parent, depth = _in_order_tree(n)
    second = (np.arange(n) + 1) % n if n % 2 else np.arange(n)[::-1]
    children = np.concatenate([np.arange(n), second])
    parents = np.concatenate([parent, second[parent]])
    depths, half = np.tile(depth, 2), np.repeat([0.0, 0.5], n)
    if op == "broadcast":  # member 0 first sends the second half to the second tree's root
        parents[n] = 0
        depths = np.where(children == 0, 0, depths + (half > 0))
    layers = [edges for level, edges in members(depths) if level > 0]
    up = [(children[e], parents[e], half[e], True) for e in reversed(layers)]
    down = [(parents[e], children[e], half[e], False) for e in layers]

    def phase(index: int, sources: Ints, targets: Ints, starts: Ints, adds: bool) -> Phase:
        def moves(_: int) -> Iterator[Move]:
            return zip(sources, targets, starts, starts + 0.5, strict=True)

        return Phase(sources, targets, 0.5, adds=adds, joins=index > 0, moves=moves)

    return [phase(i, *layer) for i, layer in enumerate(down if op == "broadcast" else up + down)]


def _in_order_tree(n: int) -> tuple[Ints, Ints]:
    """Each member's parent and depth. Member 0 is the root, and the odd members are leaves."""
    member = np.arange(n)
    bit = member & -member
    parent = (member ^ bit) | (bit << 1)
    parent = np.where(parent < n, parent, member ^ bit)
    depth = np.zeros(n, np.int64)
    for k in reversed(range((n - 1).bit_length())):
        layer = member[1 << k :: 2 << k]
        depth[layer] = depth[parent[layer]] + 1
    return parent, depth
