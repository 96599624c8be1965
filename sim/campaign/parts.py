"""The chips that depend on a part of the cluster, and those that go out of service with it."""

from bisect import bisect_right
from collections.abc import Callable

import numpy as np

from sim.fabric.arrays import Ints
from sim.fabric.topology import Fabric
from sim.spec.failures import TakesOut
from sim.spec.faults import Component
from sim.spec.names import choose

PartOf = Callable[[int], int]
"""Gives the number of the node, domain, tier group or site that a chip is in."""


def part_finder(fabric: Fabric, kind: str) -> PartOf:
    """For `node`, `domain`, a tier's name or `site`. Raises ValueError for anything else."""
    starts = {
        tier.name: (nodes * fabric.node_chips).tolist()
        for tier, nodes in zip(fabric.cluster.tiers, fabric.tier_starts, strict=True)
    }
    starts.setdefault("site", [0])
    kind = choose(kind, dict.fromkeys(["node", "domain", *starts]), "part to survive")
    if kind in starts:
        return lambda chip: bisect_right(starts[kind], chip)
    return outage_chips(fabric, "node" if kind == "node" else "domain").__rfloordiv__


def touched(fabric: Fabric, part: Component) -> Ints:
    """The chips that depend on a component."""
    if part.link:
        return np.array(sorted(part.link))
    if part.nic is not None:
        first = part.nic * fabric.node_chips // fabric.node_nics
        last = -(-(part.nic + 1) * fabric.node_chips // fabric.node_nics)
        return np.arange(first, min(last, fabric.chips))
    return fabric.chips_of(Component(group=part.uplink) if part.uplink else part)


def outage_chips(fabric: Fabric, takes_out: TakesOut) -> int:
    """How many chips go out of service together."""
    sizes = {"node": fabric.node_chips, "domain": max(fabric.node_chips, fabric.domain.chips)}
    return sizes.get(takes_out, 1)


def taken_out(fabric: Fabric, chips: Ints, takes_out: TakesOut) -> Ints:
    """The chips that go out of service with these, which must be in order."""
    size = outage_chips(fabric, takes_out)
    if len(chips) == 1:
        first = chips.item() // size * size
        return np.arange(first, min(first + size, fabric.chips))
    found = (np.unique(chips // size)[:, None] * size + np.arange(size)).ravel()
    return found[found < fabric.chips]
