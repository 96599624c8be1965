"""The links that the jobs of one replay use, with the capacity and the faults of each."""

from collections.abc import Iterator, Sequence

import numpy as np

from sim.engine.cache import digest, network_key
from sim.engine.routing.placed_job import PlacedJob, RoutedGroups
from sim.fabric.arrays import NO_INTS, Bools, Hashes, Ints, among, mixed, union
from sim.fabric.health import Health
from sim.fabric.routing.sends import nics_of
from sim.fabric.topology import Fabric


class LinkTable:
    """Arrays with an entry for each link in `ids`."""

    def __init__(self, health: Health, jobs: Sequence[PlacedJob]) -> None:
        self.health, self.fleet, fleet = health, health.fleet, health.fleet
        all_routed = [routed for job in jobs for routed in job.routed]
        used = [routed.links for routed in all_routed]
        may_stop = health.links.may_stop
        self.key = (
            network_key(fleet.cluster),
            digest(health.links.ids, health.links.labels, may_stop),
            *(job.key for job in jobs),
        )
        """Equal for tables that are the same, with the same ranks on the same links."""
        met = [may_stop[among(may_stop, links)] for links in used if may_stop.size]
        met_all = np.concatenate([NO_INTS, *met])
        areas = [x for fabric in fleet.fabrics for x in self._detour_areas(fabric, met_all)]
        site_links = [fleet.site_graph.ids] if fleet.site_graph else []
        self.ids, parts = union(used + areas + site_links)
        self.site_links = parts.pop() if site_links else NO_INTS
        """Where the site links are in `ids`. Each is a class of its own: any may be a detour."""
        self.places: dict[RoutedGroups, Ints] = dict(zip(all_routed, parts, strict=False))
        """Where the links of each `RoutedGroups` are in `ids`."""
        self.detour_area = np.full(len(self.ids), -1, np.int32)
        """Numbers the domains and nodes in which traffic may go round a dead link; else -1."""
        for area, part in enumerate(parts[len(used) :]):
            self.detour_area[part] = area
        self.capacity = fleet.links.capacity(self.ids)
        self.label = health.links.of(self.ids)
        """Of its history of faults; 0 if it has none."""
        self.bypassable: Bools = self.detour_area >= 0
        """Whether it may go down in a place where there could be a way round it."""
        self.bypassable[self.bypassable] = np.isin(self.ids[self.bypassable], may_stop)
        self.non_blocking = np.zeros(len(self.ids), np.bool_)
        """Whether it is a trunk that never holds a flow back, as its group's NICs fill up first."""
        for fabric in fleet.fabrics:
            self._mark_non_blocking(fabric, all_routed)

    def colours(self) -> Hashes:
        """Equal for links that only their loads can tell apart."""
        colours = np.empty(len(self.ids), np.uint64)
        for index, part in self.fleet.links.by_family(self.ids):
            even = isinstance(self.fleet.links.families[index].capacity, float)
            colours[part] = mixed(self.capacity[part][: 1 if even else None], index)
        colours += self.non_blocking
        faulty, apart = np.flatnonzero(self.label), np.flatnonzero(self.detour_area >= 0)
        colours[faulty] += mixed(self.label[faulty], -1)
        colours[apart] += mixed(apart, -2)
        colours[self.site_links] += mixed(self.site_links, -3)
        return colours

    def _detour_areas(self, fabric: Fabric, may_stop: Ints) -> Iterator[Ints]:
        """The links of each domain, or the NICs of each node, of which some may go down."""
        size, nics = fabric.domain.chips, np.arange(fabric.node_nics)
        domains = fabric.domains_with(may_stop) if fabric.domain.has_detours else NO_INTS
        areas = [fabric.links.around(index * size + np.arange(size)) for index in domains]
        for node in fabric.nodes_with(may_stop).tolist():
            areas.append(nics_of(fabric).of(node * len(nics) + nics).ravel())
        return (links for links in areas if np.ptp(self.health.links.of(links)))

    def _mark_non_blocking(self, fabric: Fabric, all_routed: list[RoutedGroups]) -> None:
        if not (fabric.nics and fabric.trunks):
            return
        routes = {shape.route for routed in all_routed for shape in routed.shapes}
        flows = (flow for route in routes for call in route.calls for flow in call.flows)
        stretch = max((x.efficiency_on("nic") / x.efficiency_on("trunk") for x in flows), default=1)
        for trunks, groups in zip(fabric.trunks, fabric.tiers, strict=True):
            mine = trunks.within(self.ids)
            nodes = groups.nodes[trunks.owner(self.ids[mine])]
            most = nodes * fabric.node_nics * fabric.nics.capacity * stretch
            wide = self.capacity[mine] >= most * (1 - 1e-12)
            self.non_blocking[mine] = wide & (self.label[mine] == 0)
