"""The links that the jobs of one run use, and what sets each apart."""

from collections.abc import Iterator, Sequence

import numpy as np

from sim.engine.traffic import Tenant, Traffic
from sim.fabric.arrays import NO_INTS, Bools, Hashes, Ints, among, mixed, union
from sim.fabric.health import Health
from sim.fabric.topology import Fabric
from sim.spec.faults import Component


class Wires:
    """Arrays with an entry for each link in `ids`."""

    def __init__(self, fabric: Fabric, health: Health, tenants: Sequence[Tenant]) -> None:
        self.fabric, self.health = fabric, health
        routed = [traffic for tenant in tenants for traffic in tenant.traffic]
        used = [traffic.links for traffic in routed]
        stopping = health.links.may_stop
        met = [stopping[among(stopping, links)] for links in used if stopping.size]
        zones = list(self._zones(np.concatenate([NO_INTS, *met])))
        self.ids, parts = union(used + zones)
        self.places: dict[Traffic, Ints] = dict(zip(routed, parts, strict=False))
        """Where each traffic's links are in `ids`."""
        self.zone = np.full(len(self.ids), -1, np.int32)
        """The domain or node whose traffic may have to go round a dead link, or -1."""
        for zone, part in enumerate(parts[len(used) :]):
            self.zone[part] = zone
        self.capacity = fabric.links.capacity(self.ids)
        self.label = health.links.of(self.ids)
        self.avoidable: Bools = self.zone >= 0
        """Whether it may go down where there could be a way round it."""
        self.avoidable[self.avoidable] = np.isin(self.ids[self.avoidable], stopping)
        self.slack = self._slack(routed)
        """Whether it is a trunk that can never bind, since its group's NICs fill up first."""

    def colours(self) -> Hashes:
        """Equal for links that only their loads can tell apart."""
        colours = np.empty(len(self.ids), np.uint64)
        for index, part in self.fabric.links.by_family(self.ids):
            even = self.fabric.links.families[index].kind != "trunk"
            colours[part] = mixed(self.capacity[part][: 1 if even else None], index)
        colours += self.slack
        faulty, apart = np.flatnonzero(self.label), np.flatnonzero(self.zone >= 0)
        colours[faulty] += mixed(self.label[faulty], -1)
        colours[apart] += mixed(apart, -2)
        return colours

    def _zones(self, stopping: Ints) -> Iterator[Ints]:
        """The links of each domain or node in which some may go down and others not."""
        fabric, domain = self.fabric, self.fabric.domain
        domains, nodes = fabric.domains_with(stopping), fabric.nodes_with(stopping)
        zones = [
            fabric.links.around(index * domain.chips + np.arange(domain.chips))
            for index in (domains if domain.has_detours else ())
        ]
        zones += [fabric.links_of(Component(node=node)) for node in nodes.tolist()]
        return (links for links in zones if np.ptp(self.health.links.of(links)))

    def _slack(self, routed: list[Traffic]) -> Bools:
        fabric = self.fabric
        slack = np.zeros(len(self.ids), np.bool_)
        if not (fabric.nics and fabric.trunks):
            return slack
        layouts = {bundle.layout for traffic in routed for bundle in traffic.bundles}
        shares = [flow.efficiency for x in layouts for plan in x.plans for flow in plan.flows]
        stretch = max((x.get("nic", 1.0) / x.get("trunk", 1.0) for x in shares), default=1.0)
        for trunks, starts in zip(fabric.trunks, fabric.tier_starts, strict=True):
            mine = trunks.within(self.ids)
            nodes = np.diff(starts, append=fabric.nodes)[trunks.owner(self.ids[mine])]
            most = nodes * fabric.node_nics * fabric.nics.capacity * stretch
            slack[mine] = (self.capacity[mine] >= most * (1 - 1e-12)) & (self.label[mine] == 0)
        return slack
