"""Routing for long lists of sends, which mostly repeat themselves from domain to domain.

Sends inside domains are routed for one domain of each pattern, and copied to the others. Sends
between domains load the NICs by their totals for each chip, and the trunks by their totals for each
pair of domains. The result is what `sends.route` gives.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from sim.fabric.arrays import (
    NO_LOADS,
    Bools,
    Floats,
    Ints,
    Loads,
    kinds_of_run,
    members,
    mixed,
    rounded,
    summed,
)
from sim.fabric.links import Down
from sim.fabric.routing.sends import Route, nic_loads, route
from sim.fabric.topology import Fabric

FEW_SENDS = 20_000
"""Up to so many, looking for repeats costs more than it saves."""
_MOST_PATTERNS = 16

_Key = TypeVar("_Key", bound=Hashable)


@dataclass(frozen=True, eq=False)
class LoadBlock:
    """Loads on sorted links, which several phases may share at different scales."""

    links: Ints
    load: Floats


LoadBlocks = dict[LoadBlock, float]
"""A sum of blocks, each with its scale."""


@dataclass(frozen=True)
class Routed:
    blocks: LoadBlocks
    mean_latency_s: float
    longest_latency_s: float

    @staticmethod
    def of(found: Route) -> "Routed":
        blocks = {LoadBlock(found.links, found.load): 1.0}
        return Routed(blocks, found.mean_latency_s, found.longest_latency_s)


def totals(tallies: Iterable[Mapping[_Key, float]]) -> dict[_Key, float]:
    total: dict[_Key, float] = defaultdict(float)
    for tally in tallies:
        for key, amount in tally.items():
            total[key] += amount
    return dict(total)


def added_up(blocks: LoadBlocks) -> Loads:
    """The sum of the blocks. Only those whose links interleave need sorting out together."""
    runs: list[list[Loads]] = []
    used, reach = (block for block in blocks if block.links.size), -1
    for block in sorted(used, key=lambda x: (int(x.links[0]), len(x.links))):
        load = block.load * blocks[block]
        if block.links[0] > reach:
            runs.append([])
        elif np.array_equal(runs[-1][-1][0], block.links):
            load += runs[-1].pop()[1]
        runs[-1].append((block.links, load))
        reach = max(reach, int(block.links[-1]))
    parts = [run[0] if len(run) == 1 else summed(run) for run in runs] or [NO_LOADS]
    if len(parts) == 1:
        return parts[0]
    return np.concatenate([x for x, _ in parts]), np.concatenate([x for _, x in parts])


class Repeats:
    """Routes lists of sends on a fabric with some links down."""

    def __init__(self, fabric: Fabric, down: Down) -> None:
        self.fabric, self.down = fabric, down
        self.dead = np.array(sorted(down), np.int64)
        self.stride = fabric.domain.chips * fabric.ranks_per_chip
        self._blocks: dict[Hashable, LoadBlock] = {}
        domain = fabric.domain
        self.sites_down = fabric.site_graph.down(down) if fabric.site_graph else frozenset()
        self.broken = fabric.domains_with(self.dead)
        firsts = (int(np.gcd.reduce(starts)) * fabric.node_chips for starts in fabric.tier_starts)
        self.pod = (math.gcd(*firsts) or domain.count * domain.chips) * fabric.ranks_per_chip
        """So many endpoints in a row share a group of every tier."""

    def route(self, sources: Ints, targets: Ints, share: Floats, apart: Bools) -> Routed:
        """`apart` marks the sends that leave their domain."""
        if len(sources) <= FEW_SENDS or not share.any():
            return Routed.of(route(self.fabric, sources, targets, share, self.down))
        parts: list[tuple[Routed, float]] = []
        for rows, way in ((~apart, self._inside), (apart, self._between)):
            if rows.any():
                some = slice(None) if rows.all() else rows
                parts += way(sources[some], targets[some], share[some])
        return Routed(
            totals(part.blocks for part, _ in parts),
            sum(part.mean_latency_s * weight for part, weight in parts) / float(share.sum()),
            max(part.longest_latency_s for part, _ in parts),
        )

    def _inside(self, sources: Ints, targets: Ints, share: Floats) -> list[tuple[Routed, float]]:
        domains = sources // self.stride
        starts = np.flatnonzero(np.diff(domains, prepend=-1))
        ends = np.append(starts[1:], len(sources))
        base = domains * self.stride
        pattern = (sources - base) * self.stride + (targets - base)
        if share.min() < share.max():
            pattern ^= mixed(share).view(np.int64)
        kinds = kinds_of_run(pattern, starts)
        kinds[np.isin(domains[starts], self.broken)] = -1
        commonest = np.argsort(-np.bincount(kinds + 1)[1:])[:_MOST_PATTERNS]
        kinds[~np.isin(kinds, commonest)] = -1
        parts = []
        for kind, runs in members(kinds):
            rows: slice | Bools = slice(starts[runs[0]], ends[runs[0]])
            if kind < 0:
                rows = np.repeat(kinds < 0, ends - starts)
            routed = Routed.of(
                route(self.fabric, sources[rows], targets[rows], share[rows], self.down)
            )
            shifts = domains[starts[runs if kind >= 0 else runs[:1]]] - domains[starts[runs[0]]]
            routed = replace(routed, blocks=self.copied(routed.blocks, shifts))
            parts.append((routed, float(share[rows].sum()) * len(shifts)))
        return parts

    def copied(self, blocks: LoadBlocks, shifts: Ints) -> LoadBlocks:
        """Loads inside one domain, copied to the domains that are so many further on."""
        shifts, times = np.unique(shifts, return_counts=True)
        links, load = added_up(blocks)
        copies = {}
        for index, rows in self.fabric.links.by_family(links):
            family = self.fabric.links.families[index]
            scale = float(load[rows].max())
            unit = rounded(load[rows] / scale)
            key = tuple(hash(x.tobytes()) for x in (shifts, times, links[rows], unit))
            if key not in self._blocks:
                owners = self.fabric.owners(family, shifts * self.stride)
                moved = family.shifted(links[rows], owners[:, None])
                self._blocks[key] = LoadBlock(moved.ravel(), (times[:, None] * unit).ravel())
            copies[self._blocks[key]] = scale
        return copies

    def period(self, cells: Ints) -> tuple[int, Ints] | None:
        """If every domain has the same cells of endpoints: how many, and the domains' shifts."""
        domains = cells[:, 0] // self.stride
        each = int(np.count_nonzero(domains == domains[0]))
        if len(cells) % each or each == len(cells) or np.isin(domains, self.broken).any():
            return None
        local = cells.reshape(len(cells) // each, -1) - domains[::each, None] * self.stride
        alike = np.all(local == local[0]) and 0 <= local[0].min() <= local[0].max() < self.stride
        return (each, domains[::each] - domains[0]) if alike else None

    def railed(self, rails: Ints) -> bool:
        """Whether the endpoints of each row are in one place, and the rows in different domains."""
        places = rails // math.gcd(self.pod, self.stride)
        distinct = len(np.unique(rails[:, 0] // self.stride)) == len(rails)
        return distinct and bool(np.all(places == places[:, :1]))

    def along_rails(
        self, rails: Ints, widths: Floats, key: Hashable, first: Route, ends_at: Sequence[Any]
    ) -> Routed:
        """Sends between rows of `rails`, made on every column at once in proportion to `widths`.

        `first` is their route if all were on the first column. `ends_at` has each row's totals.
        """

        def by_chip(total: Floats) -> Loads:
            rows = np.flatnonzero(total)
            return summed([(self.fabric.chip_of(rails[rows]), total[rows, None] * widths)])

        return self._across(first, ends_at, key, by_chip)

    def _between(self, sources: Ints, targets: Ints, share: Floats) -> list[tuple[Routed, float]]:
        here, there = sources // self.pod, targets // self.pod
        starts = np.flatnonzero(np.diff(here, prepend=-1) | np.diff(there, prepend=-1))
        totals = np.add.reduceat(share, starts)
        runs = route(self.fabric, sources[starts], targets[starts], totals, self.sites_down)
        ends_at = [np.bincount(self.fabric.chip_of(ends), share) for ends in (sources, targets)]
        routed = self._across(runs, ends_at, None, lambda x: (np.flatnonzero(x), x[x > 0]))
        return [(routed, float(share.sum()))]

    def _across(
        self,
        found: Route,
        ends_at: Sequence[Any],
        key: Hashable,
        by_chip: Callable[[Floats], Loads],
    ) -> Routed:
        """The NICs' loads from the totals that leave and enter, and the rest from `found`."""
        fabric = self.fabric
        trunks = fabric.links.are(found.links, "trunk", "site_link")
        scale = float(ends_at[0].max()) or 1.0
        leaving, entering = (rounded(total / scale) for total in ends_at)
        key = key, hash(leaving.tobytes()), hash(entering.tobytes())
        if key not in self._blocks:
            loads = nic_loads(fabric, by_chip(leaving), by_chip(entering), self.dead)
            self._blocks[key] = LoadBlock(*loads)
        blocks = {self._blocks[key]: scale, LoadBlock(found.links[trunks], found.load[trunks]): 1.0}
        return Routed(blocks, found.mean_latency_s, found.longest_latency_s)
