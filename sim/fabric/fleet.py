"""All of a cluster's sites, with one fabric for each kind of hardware."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sim.fabric.arrays import NO_INTS, Bools, Ints, members
from sim.fabric.links import LinkIndex
from sim.fabric.numbering import Numbering, site_spans
from sim.fabric.topology import Fabric
from sim.spec.cluster import Cluster
from sim.spec.faults import Component


class Area(NamedTuple):
    """Some sites of one kind of hardware, by their indices."""

    hardware: int
    sites: tuple[int, ...]


class Fleet:
    """Its fabrics share one range of chip indices, and one of link ids."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.spans = cluster, site_spans(cluster)
        self._hardware = np.array([span.hardware for span in self.spans])
        self._starts = np.array([span.start for span in self.spans])
        self._start_list = self._starts.tolist()
        self.fabrics = [Fabric(cluster, kind) for kind in range(self._hardware.max() + 1)]
        self.size = self.spans[-1].stop
        """How far the chips' indices go."""
        counts = [span.cluster.chips for span in self.spans]
        self.chips = Numbering(counts, dict(enumerate(self._start_list)))
        self.site_graph = graph = self.fabrics[0].site_graph
        self._owners = [
            (family, fabric)
            for fabric in self.fabrics
            for family in fabric.links.families
            if family.kind != "site_link"
        ]
        self._owners += [(graph.family, self.fabrics[0])] if graph else []
        self.links = LinkIndex([family for family, _ in self._owners])

    def site_of(self, chips: Ints) -> Ints:
        return self._starts.searchsorted(chips, side="right") - 1

    def site_at(self, chip: int) -> int:
        return bisect_right(self._start_list, chip) - 1

    def count_by_site(self, chips: Ints) -> Ints:
        if len(self.spans) == 1:
            return np.array([len(chips)])
        return np.bincount(self.site_of(chips), minlength=len(self.spans))

    def sites_of(self, chips: Ints) -> tuple[int, ...]:
        """Those that have any of these chips, in order."""
        return tuple(self.count_by_site(chips).nonzero()[0].tolist())

    def areas(self, names: Sequence[str] = ()) -> list[Area]:
        """For each kind of hardware at the sites with these names, or at any, those sites."""
        sites: dict[int, list[int]] = {}
        for site, span in enumerate(self.spans):
            if not names or span.name in names:
                sites.setdefault(span.hardware, []).append(site)
        return [Area(kind, tuple(sites[kind])) for kind in sorted(sites)]

    def area_of(self, site: int) -> Area:
        return Area(self.spans[site].hardware, (site,))

    def chips_in(self, area: Area) -> int:
        return sum(self.spans[site].cluster.chips for site in area.sites)

    def site_names(self, chips: Ints) -> str | None:
        """Those at which these chips are, if the cluster has several."""
        sites = self.sites_of(chips) if len(self.spans) > 1 else ()
        return ", ".join(self.spans[site].name for site in sites) or None

    def fabric_of(self, chip: int) -> Fabric:
        return self.fabrics[self.spans[self.site_at(chip)].hardware]

    def by_fabric(self, chips: Ints) -> Iterator[tuple[Fabric, Ints]]:
        """Each fabric that has some of these chips, with those."""
        kinds = self._hardware[self.site_of(chips)]
        return ((self.fabrics[kind], chips[rows]) for kind, rows in members(kinds))

    def mask(self, sites: Sequence[str] = (), fabric: Fabric | None = None) -> Bools:
        """Whether each index is a chip of one of these sites, or of any, and of this hardware."""
        found = np.zeros(self.size, np.bool_)
        for span in fabric.spans if fabric else self.spans:
            found[span.start : span.stop] = not sites or span.name in sites
        return found

    def chips_of(self, component: Component) -> Ints:
        """The chips that a component covers. One that does not exist is refused."""
        return np.concatenate([fabric.chips_of(component) for fabric in self.fabrics])

    def links_of(self, component: Component) -> Ints:
        """The links that a component covers, both ways. One that does not exist is refused."""
        fabrics = self.fabrics[:1] if component.site_link else self.fabrics
        return np.concatenate([fabric.links_of(component) for fabric in fabrics])

    def around(self, chips: Ints) -> Ints:
        """Every scale-up link into or out of these chips."""
        return np.concatenate([NO_INTS, *(x.links.around(y) for x, y in self.by_fabric(chips))])

    def describe(self, link: int) -> tuple[str, str]:
        """A link as a fault would name it, and its kind."""
        return self._owners[int(self.links.family(np.array(link)))][1].describe(link)
