"""Where a job's cliques lie as its chips come and go: the outline of each, and its trunks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np

from sim.campaign.step_cost.cliques import CliqueKind, JobCliques
from sim.campaign.step_cost.faults import FaultLocator, LinkFaults
from sim.campaign.step_cost.outline_routes import CliqueLoads, OutlineRouter
from sim.campaign.step_cost.outlines import Outline, Outlines
from sim.fabric.arrays import Floats, Ints, mixed
from sim.fabric.topology import Fabric


class Routing:
    """What all jobs on one fabric share: the outlines, their routes, and the trunks that matter."""

    def __init__(self, fabric: Fabric, tiers: Sequence[int]) -> None:
        self.fabric, self.tiers = fabric, tiers
        self.outlines = Outlines(fabric, tiers)
        self.router, self.faults = OutlineRouter(self.outlines), FaultLocator(self.outlines)
        capacities = [np.asarray(fabric.trunks[tier].capacity) for tier in tiers]
        self.trunk_capacity = np.concatenate([np.empty(0), *capacities])
        """Of the trunk of each group of those tiers, one tier after another."""
        bounds = np.cumsum([0, *map(len, capacities)]).tolist()
        self.trunks_of = [slice(*pair) for pair in pairwise(bounds)]
        self.typical, self.with_pattern = cache(self._typical), cache(_with_pattern)

    def trunk_health(self, faults: LinkFaults) -> Floats:
        health = np.ones(len(self.trunk_capacity))
        for (tier, group), factor in faults.trunks.items():
            health[self.trunks_of[tier]][group] = factor
        return health

    def _typical(self, kind: CliqueKind, outline: int) -> CliqueLoads:
        return self.router.loads(self.outlines.all[outline], kind, kind.typical)


def _with_pattern(outline: Outline, pattern: tuple[tuple[int, ...], ...]) -> Outline:
    """The outline with these slots in every enclosure."""
    counts = ((len(pattern),) * len(outline.counts[0]), *outline.counts[1:])
    return replace(outline, pattern=np.array(pattern), counts=counts)


class PlacedCliques:
    """After a move it looks again only at the cliques that were touched."""

    def __init__(self, routing: Routing, cliques: JobCliques, chips: int) -> None:
        self.routing, self.cliques, self._fabric = routing, cliques, routing.fabric
        self._chips = np.full(chips, -1)
        self.first = np.full(chips * self._fabric.ranks_per_chip // cliques.slot_ranks, -1)
        """Each slot's first endpoint, or -1 while it has no chips."""
        self._shape = np.zeros(len(self.first), np.uint64)
        self.outline = np.full(len(cliques.owner), -1)
        """Each clique's, or -1 while it has no chips."""
        self.outlines = [Counter({-1: count}) for count in np.diff(cliques.first_clique).tolist()]
        """For each owner, how many of its cliques have each outline."""
        self.trunk = np.zeros((len(routing.tiers), len(cliques.slot)), np.int64)
        self.share = np.zeros(self.trunk.shape)
        """For each tier: each member's trunk, and its part of the load there, as a share of the
        load on its clique's busiest trunk."""
        self.moved_owners = set(range(len(cliques.kinds)))
        """Those with a clique that has moved. Whoever reads this empties it."""

    def move(self, positions: Ints, chips: Ints) -> Ints:
        """These positions in rank order now have these chips, or -1. Returns their slots."""
        cliques, self._chips[positions] = self.cliques, chips
        moved = np.zeros(len(self.first), np.bool_)
        moved[self.slots_of(positions)] = True
        slots = moved.nonzero()[0]
        endpoints = self.endpoints(slots, self._fabric.ranks_per_chip)
        self.first[slots] = np.maximum(endpoints[:, 0], -1)
        places = np.arange(endpoints.shape[1]) << 32
        hashes = mixed(endpoints - endpoints[:, :1] + places, cliques.slot_ranks)
        self._shape[slots] = hashes.sum(axis=1) | 1
        hit = np.zeros(len(cliques.owner), np.bool_)
        hit[cliques.clique[moved.take(cliques.slot)]] = True
        touched, members = hit.nonzero()[0], hit.take(cliques.clique).nonzero()[0]
        before = self.outline[touched].tolist()
        self.outline[touched], self.share[:, members] = -1, 0.0
        if (members := members[self.first[cliques.slot[members]] >= 0]).size:
            self._place(members)
        owners = cliques.owner[touched].tolist()
        self.moved_owners.update(owners)
        for owner, old, new in zip(owners, before, self.outline[touched].tolist(), strict=True):
            self.outlines[owner][old] -= 1
            self.outlines[owner][new] += 1
        return slots

    def slots_of(self, positions: Ints) -> Ints:
        """A row for each of the job's chips at these positions, with the slots that it is in."""
        per_chip, size = self._fabric.ranks_per_chip, self.cliques.slot_ranks
        return (positions[:, None] * per_chip + np.arange(0, per_chip, size)) // size

    def chips_of(self, slots: Ints) -> Ints:
        """A row for each slot."""
        return self._fabric.chip_of(self.endpoints(slots, self._fabric.ranks_per_chip))

    def endpoints(self, slots: Ints, stride: int = 1) -> Ints:
        """A row for each slot, with the endpoint of every rank, or of one in every `stride`."""
        size, per_chip = self.cliques.slot_ranks, self._fabric.ranks_per_chip
        position, core = np.divmod(slots[:, None] * size + np.arange(0, size, stride), per_chip)
        endpoints: Ints = self._chips[position] * per_chip + core
        return endpoints

    def _place(self, members: Ints) -> None:
        """Find the outlines of these members' cliques, and how each loads the trunks."""
        routing, cliques = self.routing, self.cliques
        slots, clique = cliques.slot[members], cliques.clique[members]
        starts = np.append(True, clique[1:] != clique[:-1])
        local, first = starts.cumsum() - 1, self.first[slots]
        found, together = routing.outlines.of(
            local, first, self._shape[slots], lambda entries: self.endpoints(slots[entries])
        )
        self.outline[clique[starts]] = found
        if not routing.tiers:
            return
        numbers: dict[tuple[CliqueKind, int], int] = {}
        kinds = map(cliques.kinds.__getitem__, cliques.owner[clique[starts]].tolist())
        keys = zip(kinds, found.tolist(), strict=True)
        number = np.array([numbers.setdefault(key, len(numbers)) for key in keys])[local]
        share = np.zeros(together.shape)
        for key, index in numbers.items():
            loads, mine = routing.typical(*key), number == index
            for level in np.flatnonzero(loads.trunk_bytes).tolist():
                share[level, mine] = np.interp(together[level, mine], *loads.shares[level + 1])
        self.share[:, members] = share / together
        for level, tier in enumerate(routing.tiers):
            groups = self._fabric.group_of(tier, self._fabric.chip_of(first))
            self.trunk[level, members] = routing.trunks_of[level].start + groups
