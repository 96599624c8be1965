"""The chips that depend on a part of the cluster, and those that go out of service with it."""

from bisect import bisect_right
from collections.abc import Callable, Hashable

import numpy as np

from sim.fabric.arrays import NO_INTS, Ints
from sim.fabric.fleet import Fleet
from sim.fabric.topology import Fabric
from sim.spec.errors import Location
from sim.spec.failures import TakesOut
from sim.spec.faults import Component
from sim.spec.names import choose

PartOf = Callable[[int], Hashable]
"""Gives the node, domain, tier group or site that a chip is in."""


def part_finder(fleet: Fleet, kind: str, at: Location) -> PartOf:
    """For `node`, `domain`, a tier's name or `site`. Anything else is refused."""
    tiers = (tier.name for span in fleet.spans for tier in span.cluster.tiers)
    kind = choose(kind, dict.fromkeys(["node", "domain", *tiers, "site"]), "part to survive", at)
    finders = [_finder(fabric, kind) for fabric in fleet.fabrics]
    if len(fleet.spans) == 1:
        return finders[0]

    def part_of(chip: int) -> Hashable:
        site = fleet.site_at(chip)
        return site, finders[fleet.spans[site].hardware](chip)

    return part_of


def _finder(fabric: Fabric, kind: str) -> PartOf:
    """Without such a tier, a site is one part."""
    if kind in ("node", "domain"):
        return outage_chips(fabric, "node" if kind == "node" else "domain").__rfloordiv__
    tiers = zip(fabric.cluster.tiers, fabric.tier_starts, strict=True)
    starts = next(((x * fabric.node_chips).tolist() for tier, x in tiers if tier.name == kind), [0])
    return lambda chip: bisect_right(starts, chip)


def touched(fleet: Fleet, part: Component) -> Ints:
    """The chips that depend on a component. They are at one site, and in order."""
    if part.chip is not None:
        return np.array([fleet.chips.find(part.chip)])
    if part.link:
        chips: Ints = fleet.chips.index(np.array(sorted(part.link)))
        return chips
    if part.nic is not None:
        found = ((x, x.parts.nics.find(part.nic)) for x in fleet.fabrics)
        fabric, nic = next((fabric, nic) for fabric, nic in found if nic is not None)
        first = nic * fabric.node_chips // fabric.node_nics
        last = -(-(nic + 1) * fabric.node_chips // fabric.node_nics)
        return np.arange(first, min(last, fleet.spans[fleet.site_at(first)].stop))
    if part.site_link:
        return NO_INTS
    return fleet.chips_of(Component(group=part.uplink) if part.uplink else part)


def outage_chips(fabric: Fabric, takes_out: TakesOut) -> int:
    """How many chips go out of service together."""
    sizes = {"node": fabric.node_chips, "domain": max(fabric.node_chips, fabric.domain.chips)}
    return sizes.get(takes_out, 1)


def taken_out(fleet: Fleet, chips: Ints, takes_out: TakesOut) -> Ints:
    """The chips that go out of service with these, which must be at one site, and in order."""
    if not len(chips):
        return chips
    span = fleet.spans[fleet.site_at(chips.item(0))]
    size = outage_chips(fleet.fabrics[span.hardware], takes_out)
    if len(chips) == 1:
        first = chips.item() // size * size
        return np.arange(first, min(first + size, span.stop))
    found = (np.unique(chips // size)[:, None] * size + np.arange(size)).ravel()
    return found[found < span.stop]
