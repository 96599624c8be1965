"""What all jobs on one fabric share: the outlines, their routes, and the trunks that matter."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from sim.campaign.step_cost.clique_counts import CliqueCounts
from sim.campaign.step_cost.cliques import CliqueKind
from sim.campaign.step_cost.crossing import Crossing, SiteFaults, crossing
from sim.campaign.step_cost.faults import FaultLocator
from sim.campaign.step_cost.outline_routes import CliqueLoads, OutlineRouter
from sim.campaign.step_cost.outlines import Outline, Outlines, Pattern, SlotPlace
from sim.fabric.fleet import Fleet
from sim.fabric.topology import Fabric
from sim.spec.cluster import SITE_LEVEL

LOAD_UNITS = 1 << 24
"""Loads on trunks are whole numbers, so that adding and removing them leaves no trace. This many
stand for one byte on a trunk for each byte of a call."""

SmallClique = tuple[int, tuple[int, ...]]
"""Its outline; and its load on each member's trunk, for each tier in which their trunks differ."""


class Routings:
    """One `Routing` for each kind of hardware, and each state of the site links that a job uses."""

    def __init__(self, fleet: Fleet, named: Collection[str]) -> None:
        """`named` are tiers that count even if they cannot slow a job."""
        self.fleet, self._named = fleet, named
        self._routing, self.across = cache(self._new_routing), cache(self._across)
        self.within = [self._routing(fabric, None) for fabric in fleet.fabrics]
        """For jobs at one site, by their hardware."""
        self.any_tiers = any(routing.tiers for routing in self.within)

    def _across(self, sites: tuple[int, ...], faults: SiteFaults) -> "Routing | None":
        """For a job at these like sites. None if the faults cut some off."""
        fabric = self.fleet.fabrics[self.fleet.spans[sites[0]].hardware]
        between = crossing(self.fleet, sites, faults)
        return self._routing(fabric, between) if between is None or between.bandwidth else None

    def _new_routing(self, fabric: Fabric, between: Crossing | None) -> "Routing":
        """With the tiers in which it matters where a job lies."""
        own = (tier for span in fabric.spans for tier in span.cluster.tiers)
        thin = {x.name for x in own if x.uplink or x.oversubscription > 1 or x.latency}
        thin |= {*self._named, *[SITE_LEVEL] * (len(fabric.spans) > 1)}
        tiers = [index for index, tier in enumerate(fabric.cluster.tiers) if tier.name in thin]
        return Routing(fabric, tiers, between)


class Routing:
    def __init__(self, fabric: Fabric, tiers: Sequence[int], between: Crossing | None) -> None:
        """`between` gives the last tier its figures, if that joins sites."""
        self.fabric, self.tiers = fabric, tiers
        self.outlines = Outlines(fabric, tiers)
        self.router = OutlineRouter(self.outlines, between)
        self.faults = FaultLocator(self.outlines)
        capacities = [np.asarray(fabric.trunks[tier].capacity) for tier in tiers]
        if between:
            capacities[-1] = np.full(len(capacities[-1]), between.bandwidth)
        self.trunk_capacity = np.concatenate([np.empty(0), *capacities])
        self.tier_of = [tier for tier, some in enumerate(capacities) for _ in some]
        """For each trunk, its tier's place in `tiers`."""
        self.typical, self.with_pattern = cache(self._typical), cache(self._with_pattern)
        self.trunk_load = cache(self._trunk_load)
        self._small: dict[tuple[object, ...], SmallClique] = {}

    def small(self, kind: CliqueKind, one: SlotPlace, other: SlotPlace | None) -> SmallClique:
        """A clique of one or two slots. Most are, and they lie in few ways."""
        key: tuple[object, ...] = kind, one.shape
        apart = 0
        if other:
            apart = sum(map(int.__ne__, one.parts, other.parts))
            key = kind, one.shape, other.shape, apart, 0 if apart else other.chip - one.chip
        if (found := self._small.get(key)) is None:
            counts = CliqueCounts(self.outlines, 2)
            counts.put(0, one)
            counts.put(1, other)
            outline = counts.outline()
            loads = tuple(self.trunk_load(kind, outline, tier, 1) for tier in range(apart - 1))
            found = self._small[key] = outline, loads
        return found

    def _typical(self, kind: CliqueKind, outline: int) -> CliqueLoads:
        return self.router.loads(self.outlines.all[outline], kind, kind.typical)

    def _trunk_load(self, kind: CliqueKind, outline: int, tier: int, slots: int) -> int:
        """Of a clique's typical call, on a trunk that has so many of its slots behind it."""
        if not slots:
            return 0
        loads = self.typical(kind, outline)
        share = float(np.interp(slots, *loads.shares[tier + 1]))
        return round(share * loads.trunk_bytes[tier] * LOAD_UNITS)

    def _with_pattern(self, outline: int, pattern: Pattern) -> Outline:
        """The outline with these slots in every enclosure."""
        known = self.outlines.all[outline]
        counts = ((len(pattern),) * len(known.counts[0]), *known.counts[1:])
        return replace(known, pattern=self.outlines.endpoints(pattern), counts=counts)
