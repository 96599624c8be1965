"""A cluster's wiring: which node, domain and tier group each chip is in, and the links there."""

import numpy as np

from sim.fabric.arrays import NO_INTS, Floats, Ints
from sim.fabric.domain import Domain
from sim.fabric.links import LinkFamily, Links
from sim.spec.cluster import Cluster, Tier
from sim.spec.errors import ScenarioError
from sim.spec.faults import Component


class Fabric:
    """Chips, nodes and links are array indices, so nothing here grows with the cluster.

    An endpoint is a rank's place in the cluster: `chip * ranks_per_chip + core`.
    """

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.chips, self.nodes = cluster.chips, cluster.nodes
        self.ranks_per_chip, self.node_chips = cluster.ranks_per_chip, cluster.node_chips
        self.node_nics = cluster.nic.count if cluster.nic else 0
        self.domain = Domain(cluster.dimensions, cluster.chips)
        self.links = links = Links(self.domain)
        self.ports: LinkFamily | None = None
        """The links between the ranks of a chip."""
        self.nics: LinkFamily | None = None
        self.trunks: list[LinkFamily] = []
        """By tier."""
        self.tier_starts: list[Ints] = []
        """For each tier, the first node of each group."""
        if (port := cluster.chip.on_chip) and self.ranks_per_chip > 1:
            ranks, rate = (
                self.chips * self.ranks_per_chip,
                port.bandwidth_among(self.ranks_per_chip),
            )
            self.ports = links.add("on_chip", "on_chip", ranks, rate, port.latency)
        if nic := cluster.nic:
            self.nics = links.add("nic", "nic", self.nodes * nic.count, nic.bandwidth, nic.latency)
            for tier in cluster.tiers:
                sizes = _group_sizes(tier, self.nodes)
                self.tier_starts.append((np.cumsum(sizes) - sizes).astype(np.int64))
                capacity = sizes * (nic.count * nic.bandwidth / tier.oversubscription)
                if tier.uplink:
                    capacity[:] = tier.uplink
                self.trunks.append(
                    links.add("trunk", tier.name, len(sizes), capacity, tier.latency)
                )

    @property
    def has_even_rails(self) -> bool:
        """Whether all ranks of a domain have an equal share of NICs, and use the same trunks."""
        nics, node, domain = self.node_nics, self.node_chips, self.domain.chips
        if not nics or domain % node or (nics % node and node % nics):
            return False
        return not any((starts * node % domain).any() for starts in self.tier_starts)

    @property
    def ranks_on_nic(self) -> int:
        """With even rails: how many ranks in a row use the same NICs."""
        return self.ranks_per_chip * max(self.node_chips // self.node_nics, 1)

    def chip_of(self, endpoints: Ints) -> Ints:
        return endpoints // self.ranks_per_chip

    def node_of(self, chips: Ints) -> Ints:
        return chips // self.node_chips

    def domain_of(self, chips: Ints) -> Ints:
        return chips // self.domain.chips

    def group_of(self, tier: int, chips: Ints) -> Ints:
        """Each chip's group in the tier with this index."""
        nodes = self.cluster.tiers[tier].nodes
        if isinstance(nodes, int):
            return chips // (self.node_chips * min(nodes, self.nodes))
        return np.searchsorted(self.tier_starts[tier], self.node_of(chips), side="right") - 1

    def nic_of(self, chips: Ints) -> Ints:
        """The first NIC that each chip uses."""
        return chips * self.node_nics // self.node_chips

    def endpoints(self, chips: Ints) -> Ints:
        """The endpoints of the ranks on these chips, in order."""
        return (chips[:, None] * self.ranks_per_chip + np.arange(self.ranks_per_chip)).ravel()

    def owners(self, family: LinkFamily, endpoints: Ints) -> Ints:
        """Whose links of this family each endpoint sends through."""
        match family.kind:
            case "on_chip":
                return endpoints
            case "scale_up":
                return self.chip_of(endpoints)
            case "nic":
                return self.nic_of(self.chip_of(endpoints))
            case "trunk":
                return self.group_of(self.trunks.index(family), self.chip_of(endpoints))

    def domains_with(self, links: Ints) -> Ints:
        """The domains that the scale-up links among these lie in."""
        _, chips, _ = self.links.locate(self.links.inside_domains(links))
        return np.unique(self.domain_of(chips))

    def nodes_with(self, links: Ints) -> Ints:
        """The nodes that the NICs among these links belong to."""
        if self.nics is None:
            return NO_INTS
        return np.unique(self.nics.owner(links[self.links.are(links, "nic")]) // self.node_nics)

    def describe(self, link: int) -> tuple[str, str]:
        """A link as a fault would name it, and its kind."""
        index, owner, port = (int(x[0]) for x in self.links.locate(np.array([link])))
        family = self.links.families[index]
        match family.kind:
            case "scale_up" if self.domain.dimensions[index].wiring == "switch":
                name = f"port of chip {owner}"
            case "scale_up":
                low, high = sorted([owner, *self.domain.far_ends(index, owner, port)])
                name = f"link {low}-{high}"
            case "on_chip":
                name = f"port in chip {owner // self.ranks_per_chip}"
            case "nic":
                name = f"nic {owner}"
            case "trunk":
                name = f"uplink {family.name} {owner}"
        return name, family.kind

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
            return self._cable(*(_checked("chip", x, self.chips, "link") for x in component.link))
        if component.uplink:
            tier, group = self._group(*component.uplink, "uplink")
            return self.trunks[tier].of(np.array([group])).ravel()
        nodes = self._nodes_of(component)
        nics = np.arange(nodes.start * self.node_nics, nodes.stop * self.node_nics)
        if component.nic is not None:
            nics = np.array([_checked("nic", component.nic, self.nodes * self.node_nics)])
        return self.nics.of(nics).ravel() if self.nics else NO_INTS

    def _cable(self, one: int, other: int) -> Ints:
        if (links := self.links.between(one, other)).size:
            return links
        dimensions = range(len(self.domain.sizes))
        near = sorted(chip for d in dimensions for chip in self.domain.neighbours(one, d))
        raise ScenarioError(
            f"no scale-up link joins chips {one} and {other}. The neighbours of chip {one} are: "
            f"{', '.join(map(str, near[:12])) or 'none'}.",
            ("link",),
        )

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


def _group_sizes(tier: Tier, nodes: int) -> Floats:
    """The nodes that each group of a tier is built for. The last may hold fewer."""
    listed = tier.nodes if isinstance(tier.nodes, tuple) else [tier.nodes] * -(-nodes // tier.nodes)
    sizes = np.array(listed, np.float64)
    return np.compress(np.cumsum(sizes) - sizes < nodes, sizes)


def _checked(noun: str, index: int, count: int, key: str = "") -> int:
    if index >= count:
        known = f"they are numbered 0 to {count - 1}" if count else "the cluster has none"
        raise ScenarioError(f"there is no {noun} {index}: {known}.", (key or noun,))
    return index
