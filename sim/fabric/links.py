"""How links are numbered. No other module does arithmetic on a link's id.

Links come in families: one for each scale-up dimension, then the on-chip ports, the NICs, and the
trunks of each tier. Every link belongs to an owner (a chip, an endpoint, a NIC or a tier group)
and is one of that owner's ports. Ids run family by family, and owner by owner inside a family, so
sorted ids are grouped by both. A further kind of link, such as those between sites, is one more
family at the end.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from sim.fabric.arrays import NO_INTS, Bools, Floats, Ints, distinct, rising
from sim.fabric.domain import Domain

LinkKind = Literal["scale_up", "on_chip", "nic", "trunk"]
Down = frozenset[int]
"""The ids of the links that are down."""

OUT, IN = 0, 1
"""The two ports of whatever hangs on a switch: towards the switch, and back from it."""


@dataclass(frozen=True, eq=False)
class LinkFamily:
    """The links of one scale-up dimension or tier, or all NICs, or all on-chip ports."""

    kind: LinkKind
    name: str
    ports: int
    """How many links each owner has."""
    count: int
    """How many links there are. Under `graph` wiring, some chips leave ports unused."""
    capacity: float | Floats
    """In bytes a second: one figure, or for a tier one for each group."""
    latency: float
    """The seconds that a path pays for crossing it."""
    _start: int
    _stop: int

    def ids(self, owners: Ints, port: Ints | int) -> Ints:
        """The link on this port of each owner."""
        return owners * self.ports + (self._start + port)

    def of(self, owners: Ints) -> Ints:
        """All links of these owners: a row for each."""
        return self.ids(owners[..., None], np.arange(self.ports))

    def owner(self, links: Ints) -> Ints:
        return (links - self._start) // self.ports

    def port(self, links: Ints) -> Ints:
        return (links - self._start) % self.ports

    def shifted(self, links: Ints, owners: Ints) -> Ints:
        """The same ports, so many owners further on. None moves past the last link."""
        moved: Ints = links + owners * self.ports
        np.minimum(moved, self._stop - 1, out=moved)
        return moved

    def within(self, links: Ints) -> slice:
        """Where this family's links are in a sorted array."""
        return slice(*links.searchsorted([self._start, self._stop]).tolist())

    def capacities(self, owners: Ints) -> Floats:
        """The capacity of each owner's links."""
        if isinstance(self.capacity, float):
            return np.full(owners.shape, self.capacity)
        return self.capacity[owners]


class Links:
    """Every link of a cluster, by id. The scale-up families come first, one for each dimension."""

    def __init__(self, domain: Domain) -> None:
        self._domain = domain
        self.families: tuple[LinkFamily, ...] = ()
        self._bounds = np.zeros(1, np.int64)
        for d, x in enumerate(domain.dimensions):
            chips, ports = domain.count * domain.chips, domain.ports[d]
            self.add("scale_up", x.name, chips, x.bandwidth, x.latency, ports, domain.links_in(d))
        self.scale_up: tuple[LinkFamily, ...] = self.families
        self._scale_up_end = int(self._bounds[-1])

    def add(
        self,
        kind: LinkKind,
        name: str,
        owners: int,
        capacity: float | Floats,
        latency: float,
        ports: int = 2,
        count: int | None = None,
    ) -> LinkFamily:
        """Number one more family. By default each owner has the two ports `OUT` and `IN`."""
        start = int(self._bounds[-1])
        stop = start + owners * ports
        count = stop - start if count is None else count
        self.families += (LinkFamily(kind, name, ports, count, capacity, latency, start, stop),)
        self._bounds = np.append(self._bounds, stop)
        return self.families[-1]

    def family(self, links: Ints) -> Ints:
        """Each link's index into `families`."""
        return self._bounds.searchsorted(links, side="right") - 1

    def by_family(self, links: Ints) -> Iterator[tuple[int, slice]]:
        """For sorted links: the index of each family among them, and where its links are."""
        bounds = links.searchsorted(self._bounds).tolist()
        return ((i, slice(a, b)) for i, (a, b) in enumerate(pairwise(bounds)) if a < b)

    def are(self, links: Ints, *kinds: LinkKind) -> Bools:
        """Whether each link is of one of these kinds."""
        return np.array([x.kind in kinds for x in self.families], np.bool_)[self.family(links)]

    def capacity(self, links: Ints) -> Floats:
        """Each link's healthy rate, in bytes a second."""
        if not rising(links):
            ordered, places = distinct(links)
            return self.capacity(ordered)[places]
        capacity = np.empty(len(links))
        for index, part in self.by_family(links):
            family, rates = self.families[index], self.families[index].capacity
            capacity[part] = rates if isinstance(rates, float) else rates[family.owner(links[part])]
        return capacity

    def locate(self, links: Ints) -> tuple[Ints, Ints, Ints]:
        """The family, the owner and the port of each link. A scale-up family is its dimension."""
        family = self.family(links)
        ports = np.array([x.ports for x in self.families], np.int64)[family]
        owner, port = np.divmod(links - self._bounds[family], ports)
        return family, owner, port

    def inside_domains(self, links: Ints) -> Ints:
        """The scale-up links among these."""
        return links[links < self._scale_up_end]

    def hops(self, d: int, sources: Ints, targets: Ints) -> list[Ints]:
        """The links between neighbouring chips in dimension d: one array, or two on a switch."""
        family = self.scale_up[d]
        if self._domain.dimensions[d].wiring == "switch":
            return [family.ids(sources, OUT), family.ids(targets, IN)]
        return [family.ids(sources, self._domain.port_towards(d, sources, targets))]

    def between(self, one: int, other: int) -> Ints:
        """The scale-up links that join two chips, both ways; none if they are not neighbours."""
        pair = np.array([one, other])
        for d in range(len(self.scale_up)):
            if other in self._domain.neighbours(one, d):
                return np.concatenate(self.hops(d, pair, pair[::-1]))
        return NO_INTS

    def around(self, chips: Ints) -> Ints:
        """Every scale-up link into or out of these chips."""
        domain, found = self._domain, [NO_INTS]
        for d, family in enumerate(self.scale_up):
            found.append(family.of(chips).ravel())
            if domain.dimensions[d].wiring != "switch":
                # Where a whole line of chips is given, the links into them are listed already.
                line = chips - domain.coordinate(chips, d) * domain.strides[d]
                _, which, filled = np.unique(line, return_inverse=True, return_counts=True)
                for chip in chips[filled[which] < domain.sizes[d]].tolist():
                    others = domain.neighbours(chip, d)
                    found += self.hops(d, others, np.full_like(others, chip))
        return np.unique(np.concatenate(found))
