"""Jobs in which most ranks of a domain are alike, so that one can stand for the others.

That is the usual layout of a large job. Each of its process groups is either a whole domain, as a
tensor-parallel group is, or runs along a rail: it has the rank at the same place in several
domains. Every rail that no fault touches does the same, on NICs of its own and on the same trunks.
So only the first of those is kept, with the rails that are touched. Routing, folding and the
counters see only the kept ranks.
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
    fabric: Fabric, workload: Workload, endpoints: Ints, calls: Iterable[Collective]
) -> int:
    """The ranks of a domain, if this job's are all alike on a healthy fabric. Otherwise 1."""
    width = fabric.domain.chips * fabric.ranks_per_chip
    if not (fabric.has_even_rails and _are_whole_domains(endpoints[:, None], width)):
        return 1
    for label in (workload.role, workload.replica_set):
        if (label.reshape(-1, width) != label[::width, None]).any():
            return 1
    for groups, op in {call.groups: call.op for call in calls}.items():
        whole = _fills_domains(groups, width)
        columns = groups.ranks.reshape(-1, 1) if whole else groups.ranks
        if (whole and op == "send") or not _are_whole_domains(columns, width):
            return 1
    return width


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
    touched[0] |= fabric.links.are(faulty, "trunk").any()
    return Rails(factorize(np.where(touched.repeat(fabric.ranks_on_nic), np.arange(width), -1)))


class KeptGroups(NamedTuple):
    """The groups of a `ProcessGroups` that have a kept rank. Arrays have a row for each."""

    groups: ProcessGroups
    rails: Rails
    """Those of their job."""
    are_domains: bool
    """Whether each is a whole domain of a job on rails."""
    endpoints: Ints
    """Of all their ranks."""
    members: Ints
    """Where their kept ranks are among the job's."""

    @staticmethod
    def of(groups: ProcessGroups, endpoints: Ints, rails: Rails) -> "KeptGroups":
        """`endpoints` has that of each rank of the job."""
        if rails.width > 1 and _fills_domains(groups, rails.width):
            members = rails.place(groups.ranks[:, :1]) + np.arange(len(rails.kept))
            return KeptGroups(groups, rails, True, endpoints.take(groups.ranks), members)
        ranks = np.ascontiguousarray(rails.pick(groups.ranks))
        return KeptGroups(groups, rails, False, endpoints[ranks], rails.place(ranks))

    @property
    def anchors(self) -> slice:
        """The columns of `endpoints` that tell where a group lies."""
        return slice(1 if self.are_domains else None)

    @property
    def copies(self) -> Ints:
        """For how many groups each stands."""
        rows = len(self.members)
        return np.ones(rows, np.int64) if self.are_domains else self.rails.weights(rows)

    @property
    def member_copies(self) -> Ints:
        """For how many ranks of its group each column of `members` stands."""
        return self.rails.copies if self.are_domains else np.ones(self.members.shape[1], np.int64)

    @property
    def first_rail(self) -> tuple[Ints, int]:
        """The `anchors` of the groups on the first rail, and how many groups lie as each does."""
        if self.are_domains:
            return self.endpoints[:, :1], 1
        return self.endpoints[:: len(self.rails.kept)], self.rails.width

    def shapes(self, fabric: Fabric, network: object) -> Hashes:
        """What `shapes` gives, worked out on a few rows. `network` is the fabric's key."""
        first, _ = self.first_rail

        def of_first_rail() -> Hashes:
            if not self.are_domains:
                return shapes(fabric, first)
            kinds = factorize(shapes(fabric, first))  # only their trunks can tell domains apart
            return shapes(fabric, self.endpoints[firsts(kinds)])[kinds]

        key = "shapes", network, self.are_domains, digest(first)
        found = CACHE.get(key, of_first_rail, lambda x: x.nbytes)
        return found.repeat(len(self.members) // len(first))


def _fills_domains(groups: ProcessGroups, width: int) -> bool:
    """Of a job with so many rails: whether these groups are domains, rather than along rails."""
    ranks = groups.ranks
    return ranks.shape[1] == width and int(ranks[0, -1] - ranks[0, 0]) == width - 1


def _are_whole_domains(columns: Ints, width: int) -> bool:
    """Whether each column is made of runs that count up `width` times from a multiple of that."""
    if not len(columns) or len(columns) % width:
        return False
    runs = columns.reshape(-1, width, columns.shape[1])
    # Whole numbers that rise, and by this much in all, rise by one at a time.
    spans = not (runs[:, 0] % width).any() and (runs[:, -1] - runs[:, 0] == width - 1).all()
    return bool(spans and (runs[:, 1:] > runs[:, :-1]).all())
