"""A cluster's wiring: which node, domain and tier group each chip is in, and the links there."""

from functools import cached_property

import numpy as np

from sim.fabric.arrays import NO_INTS, Ints
from sim.fabric.domain import Domain
from sim.fabric.links import LinkFamily, Links
from sim.fabric.numbering import site_spans
from sim.fabric.parts import PartNames
from sim.fabric.site_graph import SiteGraph
from sim.fabric.tiers import TierGroups, tier_groups, tier_names
from sim.spec.cluster import Cluster
from sim.spec.faults import Component
from sim.spec.site_keys import Tier


class Fabric:
    """The sites of one kind of hardware; `Fleet` has them all. Most clusters have only the first.

    Chips, nodes and links are array indices, so nothing here grows with the cluster. An endpoint is
    a rank's place in the cluster: `chip * ranks_per_chip + core`.
    """

    def __init__(self, whole: Cluster, hardware: int = 0, *, joins_sites: bool = False) -> None:
        """`joins_sites` is for a cluster whose last tier stands in for site links."""
        self.whole, self._all_spans = whole, site_spans(whole)
        self.hardware = hardware
        self.spans = spans = [x for x in self._all_spans if x.hardware == hardware]
        site = spans[0].cluster
        self.ranks_per_chip, self.node_chips = site.ranks_per_chip, site.node_chips
        self.chips, self.nodes = spans[-1].stop, spans[-1].first_node + spans[-1].cluster.nodes
        """How far the indices go. Where there are `sites`, some below that may name nothing."""
        self.node_nics = site.nic.count if site.nic else 0
        self.domain = Domain(site.dimensions, self.chips)
        domains = sum(-(-x.cluster.chips // self.domain.chips) for x in spans)
        self.links = links = Links(self.domain, domains, hardware)
        self.ports: LinkFamily | None = None
        """The links between the ranks of a chip."""
        self.nics: LinkFamily | None = None
        if (port := site.chip.on_chip) and (ranks := self.ranks_per_chip) > 1:
            count, rate = (
                2 * ranks * sum(x.cluster.chips for x in spans),
                port.bandwidth_among(ranks),
            )
            self.ports = links.add(
                "on_chip", "on_chip", self.chips * ranks, rate, port.latency, count
            )
        if nic := site.nic:
            count = 2 * nic.count * sum(x.cluster.nodes for x in spans)
            self.nics = links.add(
                "nic", "nic", self.nodes * nic.count, nic.bandwidth, nic.latency, count
            )
        joined = len(self._all_spans) > 1
        self.joins_sites = joined or joins_sites
        """Whether the groups of its last tier are sites."""
        names = tier_names(spans, joined)
        self.tiers = [tier_groups(spans, names[index:]) for index in range(len(names))]
        self.tier_starts = [groups.starts for groups in self.tiers]
        """For each tier, the first node of each group."""
        self.trunks = list(map(self._add_trunks, names, self.tiers))
        self.site_graph = SiteGraph(whole, self._all_spans, links) if joined else None
        self.cluster = self._as_one_site(site) if joined else site
        """Its hardware, as a cluster with no `sites`. Its sites are the groups of a last tier."""

    def _add_trunks(self, name: str, groups: TierGroups) -> LinkFamily:
        owners, hidden = len(groups.starts), groups.hidden if groups.hidden.any() else None
        return self.links.add(
            "trunk", name, owners, groups.capacity, groups.latency, 2 * owners, hidden=hidden
        )

    def _as_one_site(self, site: Cluster) -> Cluster:
        tiers = tuple(
            Tier.model_construct(
                name=trunks.name,
                nodes=tuple(np.diff(groups.starts[1:], prepend=0, append=self.nodes).tolist()),
                uplink=float(groups.capacity.min()),
                latency=trunks.latency,
            )
            for trunks, groups in zip(self.trunks, self.tiers, strict=True)
        )
        wiring = {"scale_up": site.dimensions, "sliced": False, "tiers": tiers}
        return site.model_copy(update=wiring | {"chips": self.chips})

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
            case _:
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

    @cached_property
    def parts(self) -> PartNames:
        return PartNames(self.whole, self._all_spans, self.hardware, self.links, self.tiers)

    def chips_of(self, component: Component) -> Ints:
        return self.parts.chips_of(component)

    def links_of(self, component: Component) -> Ints:
        if component.site_link:
            for name in component.site_link:
                self.whole.site_index(name, ("site_link",))
            if self.site_graph:
                return self.site_graph.between(component.site_link)
        return self.parts.links_of(component)

    def describe(self, link: int) -> tuple[str, str]:
        """A link as a fault would name it, and its kind."""
        index, owner, port = (int(x[0]) for x in self.links.locate(np.array([link])))
        if (kind := self.links.families[index].kind) == "site_link" and self.site_graph:
            return self.site_graph.label(owner), kind
        return self.parts.label(index, owner, port), kind
