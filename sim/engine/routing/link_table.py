"""The links that the jobs of one replay use, with the capacity and the faults of each."""

from collections.abc import Iterator, Sequence

import numpy as np

from sim.engine.cache import digest, network_key
from sim.engine.routing.placed_job import PlacedJob, RoutedGroups
from sim.fabric.arrays import NO_INTS, Bools, Hashes, Ints, among, mixed, union
from sim.fabric.health import Health
from sim.fabric.topology import Fabric
from sim.spec.faults import Component


class LinkTable:
    """Arrays with an entry for each link in `ids`."""

    def __init__(self, fabric: Fabric, health: Health, jobs: Sequence[PlacedJob]) -> None:
        self.fabric, self.health = fabric, health
        all_routed = [routed for job in jobs for routed in job.routed]
        used = [routed.links for routed in all_routed]
        may_stop = health.links.may_stop
        self.key = (
            network_key(fabric.cluster),
            digest(health.links.ids, health.links.labels, may_stop),
            *(job.key for job in jobs),
        )
        """Equal for tables that are the same, with the same ranks on the same links."""
        met = [may_stop[among(may_stop, links)] for links in used if may_stop.size]
        areas = list(self._detour_areas(np.concatenate([NO_INTS, *met])))
        self.ids, parts = union(used + areas)
        self.places: dict[RoutedGroups, Ints] = dict(zip(all_routed, parts, strict=False))
        """Where the links of each `RoutedGroups` are in `ids`."""
        self.detour_area = np.full(len(self.ids), -1, np.int32)
        """Numbers the domains and nodes in which traffic may go round a dead link; else -1."""
        for area, part in enumerate(parts[len(used) :]):
            self.detour_area[part] = area
        self.capacity = fabric.links.capacity(self.ids)
        self.label = health.links.of(self.ids)
        """Of its history of faults; 0 if it has none."""
        self.bypassable: Bools = self.detour_area >= 0
        """Whether it may go down in a place where there could be a way round it."""
        self.bypassable[self.bypassable] = np.isin(self.ids[self.bypassable], may_stop)
        self.non_blocking = self._non_blocking(all_routed)
        """Whether it is a trunk that never holds a flow back, as its group's NICs fill up first."""

    def colours(self) -> Hashes:
        """Equal for links that only their loads can tell apart."""
        colours = np.empty(len(self.ids), np.uint64)
        for index, part in self.fabric.links.by_family(self.ids):
            even = isinstance(self.fabric.links.families[index].capacity, float)
            colours[part] = mixed(self.capacity[part][: 1 if even else None], index)
        colours += self.non_blocking
        faulty, apart = np.flatnonzero(self.label), np.flatnonzero(self.detour_area >= 0)
        colours[faulty] += mixed(self.label[faulty], -1)
        colours[apart] += mixed(apart, -2)
        return colours

    def _detour_areas(self, may_stop: Ints) -> Iterator[Ints]:
        """The links of each domain, or the NICs of each node, of which some may go down."""
        fabric, size = self.fabric, self.fabric.domain.chips
        domains = fabric.domains_with(may_stop) if fabric.domain.has_detours else NO_INTS
        areas = [fabric.links.around(index * size + np.arange(size)) for index in domains]
        areas += [fabric.links_of(Component(node=x)) for x in fabric.nodes_with(may_stop).tolist()]
        return (links for links in areas if np.ptp(self.health.links.of(links)))

    def _non_blocking(self, all_routed: list[RoutedGroups]) -> Bools:
        fabric = self.fabric
        found = np.zeros(len(self.ids), np.bool_)
        if not (fabric.nics and fabric.trunks):
            return found
        routes = {shape.route for routed in all_routed for shape in routed.shapes}
        flows = (flow for route in routes for call in route.calls for flow in call.flows)
        stretch = max((x.efficiency_on("nic") / x.efficiency_on("trunk") for x in flows), default=1)
        for trunks, starts in zip(fabric.trunks, fabric.tier_starts, strict=True):
            mine = trunks.within(self.ids)
            nodes = np.diff(starts, append=fabric.nodes)[trunks.owner(self.ids[mine])]
            most = nodes * fabric.node_nics * fabric.nics.capacity * stretch
            found[mine] = (self.capacity[mine] >= most * (1 - 1e-12)) & (self.label[mine] == 0)
        return found
