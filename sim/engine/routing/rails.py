"""Jobs in which most ranks of a domain are alike, so that one can stand for the others.

That is the usual layout of a large job. Each of its process groups is either whole domains, as a
tensor-parallel or an expert group is, or runs along a rail: it has the rank at the same place in
several domains. Every rail that no fault touches does the same, on NICs of its own and on the same
trunks. So only the first of those is kept, with the rails that are touched. Routing, folding and
the counters see only the kept ranks.

A tensor-parallel group may be smaller than a domain. The rails then run through slabs, which are
the domain's first few dimensions, and each has its own links in the others.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from sim.engine.cache import CACHE, digest
from sim.fabric.arrays import Hashes, Ints, factorize, firsts
from sim.fabric.health import Health
from sim.fabric.routing.symmetry import shapes
from sim.fabric.topology import Fabric
from sim.workloads.program import Collective, ProcessGroups, Workload

_Item = TypeVar("_Item", bound=np.generic)


@dataclass(frozen=True, eq=False)
class Rails:
    """Which of a job's rails are kept. A job that does not lie on rails counts as having one.

    The methods take arrays that run through the rails over and over: by rank, or by row of the
    groups along rails.
    """

    stand_in: Ints
    """For each rail, the kept one that stands for it. Those are counted from 0, in order."""

    @staticmethod
    def every(width: int) -> "Rails":
        return Rails(np.arange(width))

    @staticmethod
    def first(width: int) -> "Rails":
        return Rails(np.zeros(width, np.int64))

    @property
    def width(self) -> int:
        return len(self.stand_in)

    @cached_property
    def kept(self) -> Ints:
        return firsts(self.stand_in)

    @cached_property
    def copies(self) -> Ints:
        """For how many rails each kept one stands."""
        return np.bincount(self.stand_in)

    def pick(self, values: NDArray[_Item]) -> NDArray[_Item]:
        """The entries of the kept rails."""
        if len(self.kept) == self.width:
            return values
        rounds = np.arange(0, len(values), self.width)[:, None]
        picked: NDArray[_Item] = values[(rounds + self.kept).ravel()]
        return picked

    def spread(self, values: NDArray[_Item]) -> NDArray[_Item]:
        """The reverse of `pick`: each rail gets the entries of its stand-in."""
        return values.reshape(-1, len(self.kept)).take(self.stand_in, axis=1).ravel()

    def place(self, ranks: Ints) -> Ints:
        """Where these ranks' stand-ins are among the kept ranks."""
        if len(self.kept) == self.width:
            return ranks
        domain, rail = np.divmod(ranks, self.width)
        places: Ints = domain * len(self.kept) + self.stand_in[rail]
        return places

    def weights(self, count: int) -> Ints:
        """For how many each of so many kept entries stands."""
        return np.tile(self.copies, count // len(self.kept))


def count_rails(
    fabric: Fabric, workload: Workload, endpoints: Ints, calls: Iterable[Collective], slabs: bool
) -> int:
    """The ranks of a domain, if this job's are all alike on a healthy fabric. Otherwise 1.

    With `slabs` it may be the ranks of a slab. That holds only if no fault and no other job's
    traffic is in its domains, and if the groups that cross the rails load them evenly.
    """
    domain = fabric.domain
    widths = [chips * fabric.ranks_per_chip for chips in (domain.chips, *domain.strides[::-1])]
    if not (fabric.has_even_rails and _are_whole_runs(endpoints[:, None], widths[0])):
        return 1
    op_of = {call.groups: call.op for call in calls}

    def lies_on(width: int) -> bool:
        for label in (workload.role, workload.replica_set):
            if (label.reshape(-1, width) != label[::width, None]).any():
                return False
        for groups, op in op_of.items():
            if not _are_across(groups, width):
                if not _are_whole_runs(groups.ranks, width):
                    return False
                continue
            size = groups.ranks.shape[1]
            tiles = widths[0] % size == 0 and not any(size % x and x % size for x in widths)
            tiles |= size % widths[0] == 0
            if op == "send" or not (tiles and _are_whole_runs(groups.ranks.reshape(-1, 1), size)):
                return False
        return True

    tried = widths if slabs and domain.regular else widths[:1]
    return next((x for x in tried if x > 1 and x % fabric.ranks_on_nic == 0 and lies_on(x)), 1)


def kept_rails(fabric: Fabric, health: Health, endpoints: Ints, width: int, visited: Ints) -> Rails:
    """The rails to keep of a job that has so many. Other traffic uses the `visited` chips' NICs."""
    if width == 1 or health.varies or fabric.nics is None:
        return Rails.every(width)
    faulty = health.links.ids
    nics = fabric.nics.owner(faulty[fabric.nics.within(faulty)])
    # The other NICs of a node take over from one that is down.
    nodes = fabric.nodes_with(health.links.may_stop)
    in_nodes = nodes[:, None] * fabric.node_chips + np.arange(fabric.node_chips)
    chips = [health.chips.ids, visited, nics * fabric.node_chips // fabric.node_nics, *in_nodes]
    domains, rails = np.divmod(np.concatenate(chips) * fabric.ranks_per_chip, width)
    touched = np.zeros(width // fabric.ranks_on_nic, np.bool_)  # rails on one NIC go together
    touched[rails[np.isin(domains, endpoints[::width] // width)] // fabric.ranks_on_nic] = True
    # A slow trunk touches all rails alike, but banding may set the first of its groups apart.
    touched[0] |= health.fleet.links.are(faulty, "trunk", "site_link").any()
    return Rails(factorize(np.where(touched.repeat(fabric.ranks_on_nic), np.arange(width), -1)))


class KeptGroups(NamedTuple):
    """The groups of a `ProcessGroups` that have a kept rank. Arrays have a row for each."""

    groups: ProcessGroups
    rails: Rails
    """Those of their job."""
    cross_rails: bool
    """Whether each crosses the rails of its job: it is whole domains, or whole slabs of one."""
    endpoints: Ints
    """Of all their ranks."""
    members: Ints
    """Where their kept ranks are among the job's."""

    @staticmethod
    def of(groups: ProcessGroups, endpoints: Ints, rails: Rails) -> "KeptGroups":
        """`endpoints` has that of each rank of the job."""
        if rails.width > 1 and _are_across(groups, rails.width):
            slabs = rails.place(groups.ranks[:, :: rails.width, None])
            members = (slabs + np.arange(len(rails.kept))).reshape(len(slabs), -1)
            return KeptGroups(groups, rails, True, endpoints.take(groups.ranks), members)
        ranks = np.ascontiguousarray(rails.pick(groups.ranks))
        return KeptGroups(groups, rails, False, endpoints[ranks], rails.place(ranks))

    @property
    def anchors(self) -> slice:
        """The columns of `endpoints` that tell where a group lies."""
        return slice(None, None, self.rails.width if self.cross_rails else 1)

    def slab_chips(self, fabric: Fabric) -> int:
        """The chips of a slab. In a job with no rails, a slab is a domain."""
        width = self.rails.width
        return width // fabric.ranks_per_chip if width > 1 else fabric.domain.chips

    @property
    def copies(self) -> Ints:
        """For how many groups each stands."""
        rows = len(self.members)
        return np.ones(rows, np.int64) if self.cross_rails else self.rails.weights(rows)

    @property
    def member_copies(self) -> Ints:
        """For how many ranks of its group each column of `members` stands."""
        columns = self.members.shape[1]
        return self.rails.weights(columns) if self.cross_rails else np.ones(columns, np.int64)

    @property
    def first_rail(self) -> tuple[Ints, int]:
        """The `anchors` of the groups on the first rail, and how many groups lie as each does."""
        if self.cross_rails:
            return self.endpoints[:, self.anchors], 1
        return self.endpoints[:: len(self.rails.kept)], self.rails.width

    def shapes(self, fabric: Fabric, network: object) -> Hashes:
        """What `shapes` gives, worked out on a few rows. `network` is the fabric's key."""
        first, _ = self.first_rail

        def of_first_rail() -> Hashes:
            if not self.cross_rails:
                return shapes(fabric, first)
            kinds = factorize(shapes(fabric, first))  # only their trunks can tell them apart
            return shapes(fabric, self.endpoints[firsts(kinds)])[kinds]

        key = "shapes", network, self.cross_rails, self.endpoints.shape[1], digest(first)
        found = CACHE.get(key, of_first_rail, lambda x: x.nbytes)
        return found.repeat(len(self.members) // len(first))


def _are_across(groups: ProcessGroups, width: int) -> bool:
    """Of a job with so many rails: whether these groups cross them, rather than run along one."""
    ranks = groups.ranks
    size = len(ranks[0])
    return size % width == 0 and int(ranks[0, -1] - ranks[0, 0]) == size - 1


def _are_whole_runs(columns: Ints, width: int) -> bool:
    """Whether each column is made of runs that count up `width` times from a multiple of that."""
    if not len(columns) or len(columns) % width:
        return False
    runs = columns.reshape(-1, width, columns.shape[1])
    # Whole numbers that rise, and by this much in all, rise by one at a time.
    spans = not (runs[:, 0] % width).any() and (runs[:, -1] - runs[:, 0] == width - 1).all()
    return bool(spans and (runs[:, 1:] > runs[:, :-1]).all())
