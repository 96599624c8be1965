"""A process group, and how its members are spread over the levels of the fabric.

Level 0 joins the ranks of a chip. Then come the scale-up dimensions, the NICs, and the tiers: the
level named after a tier joins that tier's groups.

Cut k is the boundary below level k. A cell at cut k is a set of members that can reach each other
over the levels below it. So the cells at cut 0 are single ranks, those at cut 1 are chips, and
those at cut `nic_level` are scale-up domains.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from sim.fabric.arrays import Ints, rising
from sim.fabric.topology import Fabric

Derived = TypeVar("Derived")


class Group:
    """The members of a collective, numbered from 0 in rank order."""

    def __init__(self, fabric: Fabric, endpoints: Ints) -> None:
        self.fabric = fabric
        self.endpoints = endpoints
        self.size = len(endpoints)
        """How many members it has."""
        self._derived: dict[Callable[..., Any], Any] = {}
        self._parts: dict[bytes, Group] = {}
        self.nic_level = 1 + len(fabric.domain.sizes)

    @cached_property
    def chips(self) -> Ints:
        """Each member's chip."""
        return self.fabric.chip_of(self.endpoints)

    @cached_property
    def domains(self) -> Ints:
        """Each member's scale-up domain."""
        return self.fabric.domain_of(self.chips)

    @cached_property
    def level_names(self) -> tuple[str, ...]:
        dimensions = (dimension.name for dimension in self.fabric.domain.dimensions)
        return ("on_chip", *dimensions, "nic", *(trunk.name for trunk in self.fabric.trunks))

    @cached_property
    def strides(self) -> tuple[int, ...]:
        """For each cut up to the domain, how many endpoints a full cell has."""
        domain = self.fabric.domain
        return (1, *(n * self.fabric.ranks_per_chip for n in (*domain.strides, domain.chips)))

    @cached_property
    def _outer_labels(self) -> list[Ints]:
        """Each member's domain, then its domain's group in each tier."""
        if not self.fabric.trunks:
            return [self.domains]
        first = self.chips[_first_with_same(self.domains)]
        tiers = range(len(self.fabric.trunks))
        return [self.domains, *(self.fabric.group_of(tier, first) for tier in tiers)]

    @cached_property
    def order(self) -> Ints:
        """The members, sorted so that every cell is contiguous.

        Domains and tier groups come in the order of their lowest rank.
        """
        if np.all(self.endpoints[1:] > self.endpoints[:-1]):
            return np.arange(self.size)
        return np.lexsort([self.endpoints, *map(_first_with_same, self._outer_labels)])

    @cached_property
    def cells(self) -> tuple[Ints, ...]:
        """For each cut, where its cells start in `order`."""
        placed = self.endpoints[self.order]
        labels = [placed // stride for stride in self.strides[:-1]]
        labels += [outer[self.order] for outer in self._outer_labels]
        starts = np.arange(self.size) == 0
        found = [np.flatnonzero(starts)]
        for label in reversed(labels):
            starts[1:] |= label[1:] != label[:-1]
            found.append(np.flatnonzero(starts))
        return tuple(reversed(found))

    @cached_property
    def spanned(self) -> tuple[int, ...]:
        """The levels that the group has to communicate over."""
        counts = [len(starts) for starts in self.cells]
        return tuple(k for k in range(len(counts) - 1) if counts[k] > counts[k + 1])

    @cached_property
    def nic_bandwidth(self) -> float:
        """The NIC bandwidth of its chips in the domain that has most of them; 0 without NICs."""
        nic, chips = self.fabric.cluster.nic, self.cells[1]
        most = np.diff(chips.searchsorted(self.cells[self.nic_level]), append=len(chips)).max()
        return float(most * nic.count * nic.bandwidth / self.fabric.node_chips) if nic else 0.0

    def cached(self, derive: Callable[["Group"], Derived]) -> Derived:
        """`derive(self)`, computed once for this group."""
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        found: Derived = self._derived[derive]
        return found

    def part(self, members: Ints) -> "Group":
        """The group of these members. It is made once, and so keeps all that it has cached."""
        if len(members) == self.size and rising(members):
            return self
        if (key := members.tobytes()) not in self._parts:
            self._parts[key] = Group(self.fabric, self.endpoints[members])
        return self._parts[key]

    def coordinates(self, members: Ints) -> Ints:
        """Where these members lie in their domains: a row each, a column for each dimension."""
        domain = self.fabric.domain
        found: Ints = self.chips[members, None] // np.array(domain.strides, np.int64)
        return found % np.array(domain.sizes, np.int64)


def _first_with_same(labels: Ints) -> Ints:
    """For each label, the position at which it first occurs."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return first[inverse]
