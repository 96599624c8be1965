"""The chips and links that a fault's words name, and the words that name a link."""

from collections.abc import Sequence

import numpy as np

from sim.fabric.arrays import NO_INTS, Ints
from sim.fabric.links import Links
from sim.fabric.numbering import Numbering, SiteSpan
from sim.fabric.tiers import TierGroups
from sim.spec.cluster import Cluster
from sim.spec.errors import ScenarioError
from sim.spec.faults import Component


class PartNames:
    """For one kind of hardware: another's component covers nothing. An unknown one is refused."""

    def __init__(
        self,
        whole: Cluster,
        spans: Sequence[SiteSpan],
        hardware: int,
        links: Links,
        tiers: Sequence[TierGroups],
    ) -> None:
        self._whole, self._links, self._domain = whole, links, links.domain
        self._own = own = {i: span for i, span in enumerate(spans) if span.hardware == hardware}
        self._site = next(iter(own.values())).cluster
        self._node_nics = self._site.nic.count if self._site.nic else 0
        self._stops = np.array([span.stop for span in own.values()])
        self._nics = next((x for x in links.families if x.kind == "nic"), None)
        trunks = (x for x in links.families if x.kind == "trunk")
        self._tiers = {x.name: (x, groups) for x, groups in zip(trunks, tiers, strict=True)}
        sites, nodes = [x.cluster for x in spans], {i: x.first_node for i, x in own.items()}
        self.chips = Numbering([x.chips for x in sites], {i: x.start for i, x in own.items()})
        self.nodes = Numbering([x.nodes for x in sites], nodes)
        self.nics = Numbering(
            [x.nodes * x.nic.count if x.nic else 0 for x in sites],
            {i: node * self._node_nics for i, node in nodes.items()},
        )
        self.groups: dict[str, Numbering] = {}
        for name in dict.fromkeys(tier.name for site in sites for tier in site.tiers):
            counts = [
                sum(len(x.group_sizes(site.nodes)) for x in site.tiers if x.name == name)
                for site in sites
            ]
            starts = self._tiers[name][1].starts if name in self._tiers else NO_INTS
            firsts = {i: int(starts.searchsorted(node)) for i, node in nodes.items()}
            self.groups[name] = Numbering(counts, firsts)

    def label(self, family: int, owner: int, port: int) -> str:
        kind, name = self._links.families[family].kind, self._links.families[family].name
        match kind:
            case "scale_up" if self._domain.dimensions[family].wiring == "switch":
                return f"port of chip {self.chips.number(owner)}"
            case "scale_up":
                ends = self.chips.number(
                    np.sort([owner, *self._domain.far_ends(family, owner, port)])
                )
                return f"link {ends[0]}-{ends[1]}"
            case "on_chip":
                return f"port in chip {self.chips.number(owner // self._site.ranks_per_chip)}"
            case "nic":
                return f"nic {self.nics.number(owner)}"
        return f"uplink {name} {self.groups[name].number(owner)}"

    def chips_of(self, component: Component) -> Ints:
        if component.chip is not None:
            return _indices("chip", component.chip, self.chips)
        if not (nodes := self._nodes_of(component)):
            return NO_INTS
        first, stop = (node * self._site.node_chips for node in (nodes.start, nodes.stop))
        return np.arange(first, min(stop, self._stops[self._stops.searchsorted(first, "right")]))

    def links_of(self, component: Component) -> Ints:
        """Both ways."""
        if component.site_link:
            raise ScenarioError("the cluster has no site links.", ("site_link",))
        if component.link:
            return self._cable(*component.link)
        if component.uplink:
            group = self._group(*component.uplink, "uplink")
            return self._tiers[component.uplink[0]][0].of(group).ravel() if group.size else NO_INTS
        nodes = self._nodes_of(component)
        nics = np.arange(nodes.start * self._node_nics, nodes.stop * self._node_nics)
        if component.nic is not None:
            nics = _indices("nic", component.nic, self.nics)
        return self._nics.of(nics).ravel() if self._nics else NO_INTS

    def _cable(self, *numbers: int) -> Ints:
        one, other = (_indices("chip", x, self.chips, "link").tolist() for x in numbers)
        if not one:
            return NO_INTS
        if other and (links := self._links.between(one[0], other[0])).size:
            return links
        dimensions = range(len(self._domain.sizes))
        near = sorted(chip for d in dimensions for chip in self._domain.neighbours(one[0], d))
        listed = ", ".join(str(self.chips.number(chip)) for chip in near[:12])
        raise ScenarioError(
            f"no scale-up link joins chips {numbers[0]} and {numbers[1]}. The neighbours of chip "
            f"{numbers[0]} are: {listed or 'none'}.",
            ("link",),
        )

    def _nodes_of(self, component: Component) -> range:
        """They are at one site."""
        if component.node is not None:
            for node in _indices("node", component.node, self.nodes).tolist():
                return range(node, node + 1)
        elif component.group:
            for group in self._group(*component.group, "group").tolist():
                groups = self._tiers[component.group[0]][1]
                return range(groups.starts[group], groups.starts[group] + groups.nodes[group])
        elif component.site and (
            span := self._own.get(self._whole.site_index(component.site, ("site",)))
        ):
            return range(span.first_node, span.first_node + span.cluster.nodes)
        return range(0)

    def _group(self, name: str, group: int, key: str) -> Ints:
        if name not in self.groups:
            names = ", ".join(self.groups)
            known = f"Its tiers are: {names}." if names else "It has no tiers."
            raise ScenarioError(f'the cluster has no tier "{name}". {known}', (key,))
        return _indices(name, group, self.groups[name], key)


def _indices(noun: str, number: int, numbering: Numbering, key: str = "") -> Ints:
    """Its index, or none if it is another kind of hardware's."""
    if number >= (count := numbering.total):
        known = f"they are numbered 0 to {count - 1}" if count else "the cluster has none"
        raise ScenarioError(f"there is no {noun} {number}: {known}.", (key or noun,))
    return NO_INTS if (index := numbering.find(number)) is None else np.array([index])
