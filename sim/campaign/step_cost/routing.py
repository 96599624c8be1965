"""What all jobs on one fabric share: the outlines, their routes, and the trunks that matter."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from sim.campaign.step_cost.clique_counts import CliqueCounts
from sim.campaign.step_cost.cliques import CliqueKind
from sim.campaign.step_cost.faults import FaultLocator
from sim.campaign.step_cost.outline_routes import CliqueLoads, OutlineRouter
from sim.campaign.step_cost.outlines import Outline, Outlines, Pattern, SlotPlace
from sim.fabric.topology import Fabric

LOAD_UNITS = 1 << 24
"""Loads on trunks are whole numbers, so that adding and removing them leaves no trace. This many
stand for one byte on a trunk for each byte of a call."""

SmallClique = tuple[int, tuple[int, ...]]
"""Its outline; and its load on each member's trunk, for each tier in which their trunks differ."""


class Routing:
    def __init__(self, fabric: Fabric, tiers: Sequence[int]) -> None:
        self.fabric, self.tiers = fabric, tiers
        self.outlines = Outlines(fabric, tiers)
        self.router, self.faults = OutlineRouter(self.outlines), FaultLocator(self.outlines)
        capacities = [np.asarray(fabric.trunks[tier].capacity) for tier in tiers]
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
