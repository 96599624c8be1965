"""The whole fabric: chips and links as array indices, and the routes between them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sim.fabric.arrays import NO_INTS, Floats, Ints, Loads, among, distinct, members, rising, summed
from sim.fabric.domain import Domain
from sim.fabric.routing import all_pairs
from sim.fabric.routing.paths import route_inside
from sim.spec.cluster import Cluster
from sim.spec.errors import ScenarioError
from sim.spec.faults import Component

Down = frozenset[int]
"""The links that are down."""


@dataclass(frozen=True)
class Family:
    """The links of one dimension or tier, or all NICs, or all on-chip ports."""

    kind: str
    """`scale_up`, `on_chip`, `nic` or `trunk`."""
    name: str
    start: int
    """Its first link's id. Ports, NICs and trunks have two links each: out, then in."""
    count: int
    capacity: float | Floats
    """Of every link; for a tier, of each group's."""
    latency: float
    """What a path that crosses it pays."""


@dataclass(frozen=True)
class Route:
    """What some sends put on the fabric."""

    links: Ints
    """Sorted, each once."""
    load: Floats
    """On each link, in the unit of the sends' shares."""
    mean_latency_s: float
    """Weighted by the sends' shares."""
    longest_latency_s: float
    blocked: bool
    """Whether a send has no way round a link that is down. That link is then among `links`."""


class Fabric:
    """A cluster's wiring. An endpoint is a rank's place: `chip * ranks_per_chip + core`."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.chips, self.nodes = cluster.chips, cluster.nodes
        self.ranks_per_chip, self.node_chips = cluster.ranks_per_chip, cluster.node_chips
        self.domain = Domain(cluster.dimensions, cluster.chips)
        self.node_nics = cluster.nic.count if cluster.nic else 0
        self.families = tuple(
            Family(
                "scale_up",
                x.name,
                self.domain.starts[d],
                self.domain.links_in(d),
                x.bandwidth,
                x.latency,
            )
            for d, x in enumerate(self.domain.dimensions)
        )
        self.size = self.domain.starts[-1]
        """One more than the last link's id."""
        self.ports = self.nics = None
        if (port := cluster.chip.on_chip) and self.ranks_per_chip > 1:
            ranks = self.chips * self.ranks_per_chip
            self.ports = self._add("on_chip", "on_chip", ranks, port.bandwidth, port.latency)
        self.first_outer_link = self.size
        """Links before this one lie inside a domain."""
        self.trunks: list[Family] = []
        self.tier_starts: list[Ints] = []
        """For each tier, the first node of each group."""
        if nic := cluster.nic:
            self.nics = self._add("nic", "nic", self.nodes * nic.count, nic.bandwidth, nic.latency)
            for tier in cluster.tiers:
                even = not isinstance(tier.nodes, tuple)
                sizes = np.array(
                    [tier.nodes] * -(-self.nodes // int(np.max(tier.nodes)))
                    if even
                    else tier.nodes,
                    np.float64,
                )
                starts = np.cumsum(sizes) - sizes
                sizes = sizes[starts < self.nodes]
                self.tier_starts.append(starts[: len(sizes)].astype(np.int64))
                capacity = sizes * (nic.count * nic.bandwidth / tier.oversubscription)
                if tier.uplink:
                    capacity[:] = tier.uplink
                self.trunks.append(
                    self._add("trunk", tier.name, len(sizes), capacity, tier.latency)
                )
        self._starts = np.array([family.start for family in self.families], np.int64)

    def _add(
        self, kind: str, name: str, owners: int, capacity: float | Floats, latency: float
    ) -> Family:
        family = Family(kind, name, self.size, 2 * owners, capacity, latency)
        self.families += (family,)
        self.size += family.count
        return family

    def chip_of(self, endpoints: Ints) -> Ints:
        return endpoints // self.ranks_per_chip

    def node_of(self, chips: Ints) -> Ints:
        return chips // self.node_chips

    def domain_of(self, chips: Ints) -> Ints:
        return chips // self.domain.chips

    def group_of(self, tier: int, chips: Ints) -> Ints:
        """The group of the tier with this index that each chip is in."""
        nodes = self.cluster.tiers[tier].nodes
        if isinstance(nodes, int):
            return self.node_of(chips) // min(nodes, self.nodes)
        return np.searchsorted(self.tier_starts[tier], self.node_of(chips), side="right") - 1

    def nic_of(self, chips: Ints) -> Ints:
        """The first NIC that each chip uses."""
        return chips * self.node_nics // self.node_chips

    def endpoints(self, chips: Ints) -> Ints:
        """The places of the ranks on these chips, in order."""
        return (chips[:, None] * self.ranks_per_chip + np.arange(self.ranks_per_chip)).ravel()

    def family(self, links: Ints) -> Ints:
        """Each link's index into `families`."""
        return np.searchsorted(self._starts, links, side="right") - 1

    def capacity(self, links: Ints) -> Floats:
        """Each link's healthy rate, in bytes a second."""
        if not rising(links):
            ordered, places = distinct(links)
            return self.capacity(ordered)[places]
        capacity = np.empty(len(links))
        for index, part in self.runs(links):
            family, rates = self.families[index], self.families[index].capacity
            capacity[part] = (
                rates if isinstance(rates, float) else rates[(links[part] - family.start) // 2]
            )
        return capacity

    def runs(self, links: Ints) -> Iterator[tuple[int, slice]]:
        """For sorted links, the index of each family that they have, and where its links are."""
        bounds = [*links.searchsorted(self._starts).tolist(), len(links)]
        return ((i, slice(a, b)) for i, (a, b) in enumerate(pairwise(bounds)) if a < b)

    def route(
        self, sources: Ints, targets: Ints, share: Floats | float = 1.0, down: Down = frozenset()
    ) -> Route:
        """Route sends between endpoints; send i carries `share[i]`."""
        amount = np.broadcast_to(np.asarray(share, np.float64), sources.shape)
        dead = np.array(sorted(down), np.int64)
        here, there = self.chip_of(sources), self.chip_of(targets)
        latency = np.zeros(len(sources))
        parts: list[Loads] = []

        def cross(family: Family, rows: Ints, leaving: Ints, entering: Ints) -> None:
            parts.append((family.start + 2 * leaving, amount[rows]))
            parts.append((family.start + 2 * entering + 1, amount[rows]))
            latency[rows] += family.latency

        if self.ports:
            rows = np.flatnonzero((here == there) & (sources != targets))
            cross(self.ports, rows, sources[rows], targets[rows])
        apart = self.domain_of(here) != self.domain_of(there)
        if (rows := np.flatnonzero(~apart & (here != there))).size:
            inner = dead[dead < self.domain.starts[-1]]
            loads, latency[rows] = route_inside(
                self.domain, here[rows], there[rows], amount[rows], inner
            )
            parts.append(loads)
        if (rows := np.flatnonzero(apart)).size:
            parts.append(
                self.nic_loads((here[rows], amount[rows]), (there[rows], amount[rows]), dead)
            )
            latency[rows] = self.nics.latency if self.nics else 0.0
            for tier, trunks in enumerate(self.trunks):
                leaving, entering = (
                    self.group_of(tier, here[rows]),
                    self.group_of(tier, there[rows]),
                )
                out = leaving != entering
                cross(trunks, rows[out], leaving[out], entering[out])
        links, load = summed(parts)
        weights = amount if amount.any() else None
        mean = float(np.average(latency, weights=weights)) if latency.size else 0.0
        return Route(
            links, load, mean, float(latency.max(initial=0)), bool(among(dead, links).any())
        )

    def route_all_pairs(self, groups: Ints, share: float = 1.0, down: Down = frozenset()) -> Route:
        """Route a send of `share` from every endpoint of each row to every other, by counting."""
        dead = np.array(sorted(down), np.int64)
        (links, load), longest = all_pairs.all_pairs(self, groups, dead)
        # A path crosses two links of a switch, port, NIC or trunk for one latency.
        direct = {x.name for x in self.domain.dimensions if x.wiring != "switch"}
        delay = np.array([x.latency if x.name in direct else x.latency / 2 for x in self.families])
        sends = groups.size * (groups.shape[1] - 1)
        mean = float(load @ delay[self.family(links)]) / sends if links.size else 0.0
        return Route(links, load * share, mean, longest, bool(among(dead, links).any()))

    def nic_loads(self, leaving: Loads, entering: Loads, dead: Ints) -> Loads:
        """The load on NICs, from what leaves and enters each chip through them."""
        if self.nics is None:
            raise ScenarioError(
                f"chips in different scale-up domains (of {self.domain.chips:,} each) must talk, "
                "but this cluster has no NICs. Add `nic` to the cluster, or keep the job in one "
                "domain."
            )
        # Laid end to end, each chip is `width` long and each NIC `length`: they share by overlap.
        width, length = self.node_nics, self.node_chips
        reach = np.arange(-(-(width + length - math.gcd(width, length)) // length))
        parts = []
        for way, ends in enumerate((leaving, entering)):
            chips, amount = ends
            nics, share = self.nic_of(chips)[:, None] + reach, np.array(1.0)
            if len(reach) > 1:
                start = chips[:, None] * width
                overlap = np.minimum((nics + 1) * length, start + width) - np.maximum(
                    nics * length, start
                )
                share = overlap.clip(0) / width
            parts.append((2 * nics + (self.nics.start + way), amount[:, None] * share))
        links, load = summed(parts)
        if not (lost := links.searchsorted(dead[among(dead, links)])).size:
            return links, load
        node, place = np.divmod(links[lost] - self.nics.start, 2 * width)
        parts = [(links, load)]
        for key, rows in members(2 * node + place % 2):
            others = self.nics.start + 2 * width * (key // 2) + key % 2 + 2 * np.arange(width)
            if (alive := np.setdiff1d(others, dead)).size:
                parts.append((alive, np.full(len(alive), load[lost[rows]].sum() / len(alive))))
                load[lost[rows]] = 0.0
        return summed(parts)

    def homes(self, links: Ints) -> tuple[Ints, Ints]:
        """The domains of the scale-up links among these, and the nodes of the NICs."""
        chips = self.domain.locate(links[links < self.domain.starts[-1]])[1]
        nodes = NO_INTS
        if self.nics:
            places = links - self.nics.start
            nodes = places[(places >= 0) & (places < self.nics.count)] // (2 * self.node_nics)
        return np.unique(self.domain_of(chips)), np.unique(nodes)

    def describe(self, link: int) -> tuple[str, str]:
        """A link as a fault would name it, and its kind."""
        family = self.families[self.family(np.array([link]))[0]]
        owner = (link - family.start) // 2
        if family.kind == "scale_up":
            d, chip, port = (int(x[0]) for x in self.domain.locate(np.array([link])))
            if self.domain.dimensions[d].wiring == "switch":
                return f"port of chip {chip}", family.kind
            low, high = sorted([chip, *self.domain.far_ends(d, chip, port)])
            return f"link {low}-{high}", family.kind
        names = {"nic": f"nic {owner}", "trunk": f"uplink {family.name} {owner}"}
        return names.get(family.kind, f"port in chip {owner // self.ranks_per_chip}"), family.kind

    def chips_of(self, component: Component) -> Ints:
        """The chips that a component covers. One that does not exist is refused."""
        if component.chip is not None:
            return np.array([_checked("chip", component.chip, self.chips)])
        nodes = self._nodes_of(component)
        return np.arange(
            nodes.start * self.node_chips, min(nodes.stop * self.node_chips, self.chips)
        )

    def links_of(self, component: Component) -> Ints:
        """The links that a component covers, both ways. One that does not exist is refused."""
        if component.link:
            one, other = (_checked("chip", chip, self.chips, "link") for chip in component.link)
            if not (links := self.domain.links_between(one, other)).size:
                near = [
                    n for d in range(len(self.domain.sizes)) for n in self.domain.neighbours(one, d)
                ]
                listed = ", ".join(map(str, sorted(near)[:12])) or "none"
                message = f"no scale-up link joins chips {one} and {other}."
                raise ScenarioError(
                    f"{message} The neighbours of chip {one} are: {listed}.", ("link",)
                )
            return links
        if component.uplink:
            tier, group = self._group(*component.uplink, "uplink")
            return self.trunks[tier].start + 2 * group + np.arange(2)
        nodes = self._nodes_of(component)
        nics = range(nodes.start * self.node_nics, nodes.stop * self.node_nics)
        if component.nic is not None:
            nics = range(
                _checked("nic", component.nic, self.nodes * self.node_nics), component.nic + 1
            )
        return self.nics.start + np.arange(2 * nics.start, 2 * nics.stop) if self.nics else NO_INTS

    def _nodes_of(self, component: Component) -> range:
        if component.node is not None:
            return range(_checked("node", component.node, self.nodes), component.node + 1)
        if component.group:
            tier, group = self._group(*component.group, "group")
            bounds = [*self.tier_starts[tier].tolist(), self.nodes]
            return range(bounds[group], bounds[group + 1])
        return range(0)

    def _group(self, name: str, group: int, key: str) -> tuple[int, int]:
        names = [tier.name for tier in self.cluster.tiers]
        if name not in names:
            known = f"Its tiers are: {', '.join(names)}." if names else "It has no tiers."
            raise ScenarioError(f'the cluster has no tier "{name}". {known}', (key,))
        tier = names.index(name)
        return tier, _checked(name, group, len(self.tier_starts[tier]), key)


def _checked(noun: str, index: int, count: int, key: str = "") -> int:
    if index >= count:
        known = f"they are numbered 0 to {count - 1}" if count else "the cluster has none"
        raise ScenarioError(f"there is no {noun} {index}: {known}.", (key or noun,))
    return index
