"""How links are numbered. No other module does arithmetic on a link's id.

Links come in families: one for each scale-up dimension, then the on-chip ports, the NICs, the
trunks of each tier, and the site links. Every link belongs to an owner (a chip, an endpoint, a NIC,
a tier group or a pair of sites) and is one of that owner's ports. Ids run family by family, and
owner by owner inside a family, so sorted ids are grouped by both. Each kind of hardware has a range
of ids of its own, and the site links, which all share, come after those.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from sim.fabric.arrays import NO_INTS, Bools, Floats, Ints, distinct, rising
from sim.fabric.domain import Domain

LinkKind = Literal["scale_up", "on_chip", "nic", "trunk", "site_link"]
Down = frozenset[int]
"""The ids of the links that are down."""

OUT, IN = 0, 1
"""The two ports of whatever hangs on a switch: towards the switch, and back from it."""
_IDS_OF_HARDWARE = 1 << 50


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
    """The seconds that a path pays for crossing it; if its owners' differ, the most."""
    _start: int
    _stop: int
    latencies: Floats | None = None
    """Of each owner, if they differ."""
    hidden: Bools | None = None
    """Of a tier that some sites lack: the groups that only stand in for it there. Their trunks
    hold nothing back, and results leave them out."""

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

    def latency_at(self, owners: Ints) -> Floats | float:
        return self.latency if self.latencies is None else self.latencies[owners]


class LinkIndex:
    """Some families, in the order of their ids."""

    def __init__(self, families: Sequence[LinkFamily] = ()) -> None:
        self.families = tuple(families)
        ends = [x._start for x in families] + [x._stop for x in families[-1:]]
        self._bounds = np.array(ends, np.int64)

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

    def hidden(self, links: Ints) -> Bools:
        """Whether each is the trunk of a hidden group."""
        found, (family, owner, _) = np.zeros(len(links), np.bool_), self.locate(links)
        for index, hidden in enumerate(x.hidden for x in self.families):
            if hidden is not None:
                found[family == index] = hidden[owner[family == index]]
        return found

    def locate(self, links: Ints) -> tuple[Ints, Ints, Ints]:
        """The family, the owner and the port of each link. A scale-up family is its dimension."""
        family = self.family(links)
        ports = np.array([x.ports for x in self.families], np.int64)[family]
        owner, port = np.divmod(links - self._bounds[family], ports)
        return family, owner, port


class Links(LinkIndex):
    """The links of one kind of hardware. The scale-up families come first, by dimension."""

    def __init__(self, domain: Domain, domains: int, hardware: int = 0) -> None:
        """So many `domains` have chips."""
        super().__init__()
        self.domain = domain
        self._next = self._first = hardware * _IDS_OF_HARDWARE
        for d, x in enumerate(domain.dimensions):
            chips, count = domain.count * domain.chips, domains * domain.links_in(d)
            self.add("scale_up", x.name, chips, x.bandwidth, x.latency, count, domain.ports[d])
        self.scale_up: tuple[LinkFamily, ...] = self.families
        self._scale_up_end = self._next

    def add(
        self,
        kind: LinkKind,
        name: str,
        owners: int,
        capacity: float | Floats,
        latency: float | Floats,
        count: int,
        ports: int = 2,
        hidden: Bools | None = None,
    ) -> LinkFamily:
        """Number one more family. By default each owner has the two ports `OUT` and `IN`."""
        start, self._next = self._next, self._next + owners * ports
        most, each = float(np.max(latency)), np.asarray(latency) if np.ptp(latency) else None
        ids = start, self._next
        family = LinkFamily(kind, name, ports, count, capacity, most, *ids, each, hidden)
        super().__init__((*self.families, family))
        return family

    def skip_hardware(self, kinds: int) -> None:
        """Go on after the ids of so many kinds of hardware."""
        self._next = kinds * _IDS_OF_HARDWARE if kinds > 1 else self._next

    def inside_domains(self, links: Ints) -> Ints:
        """The scale-up links among these."""
        return links[(links >= self._first) & (links < self._scale_up_end)]

    def hops(self, d: int, sources: Ints, targets: Ints) -> list[Ints]:
        """The links between neighbouring chips in dimension d: one array, or two on a switch."""
        family = self.scale_up[d]
        if self.domain.dimensions[d].wiring == "switch":
            return [family.ids(sources, OUT), family.ids(targets, IN)]
        return [family.ids(sources, self.domain.port_towards(d, sources, targets))]

    def between(self, one: int, other: int) -> Ints:
        """The scale-up links that join two chips, both ways; none if they are not neighbours."""
        pair = np.array([one, other])
        for d in range(len(self.scale_up)):
            if other in self.domain.neighbours(one, d):
                return np.concatenate(self.hops(d, pair, pair[::-1]))
        return NO_INTS

    def around(self, chips: Ints) -> Ints:
        """Every scale-up link into or out of these chips."""
        domain, found = self.domain, [NO_INTS]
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
