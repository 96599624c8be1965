"""A job on its chips, with the links that each of its process groups would use."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from weakref import ref

import numpy as np

from sim.engine.cache import digest
from sim.engine.routing.group_routes import GroupRoute
from sim.engine.routing.rails import fills_domains
from sim.fabric.arrays import Floats, Ints
from sim.spec.jobs import Job
from sim.workloads.program import Collective, ProcessGroups, Workload


@dataclass(frozen=True, eq=False)
class SameShape:
    """Process groups that lie alike on the fabric, so that one route serves them all."""

    rows: Ints
    """Their rows in the `ProcessGroups`. In a job with `rails`, only those on the first rail."""
    route: GroupRoute
    links: Ints
    """For each of them, where its copy of the route's links is in `RoutedGroups.links`."""


@dataclass(frozen=True, eq=False)
class RoutedGroups:
    """A `ProcessGroups`, with the route of every group."""

    groups: ProcessGroups
    endpoints: Ints
    """A row for each group."""
    calls: dict[Collective, int]
    """How often a rank makes each call in a step."""
    pattern: dict[Collective, int]
    """Each call's index into `GroupRoute.calls`. Calls that differ only in size share one."""
    routes: list[tuple[Ints, GroupRoute]]
    """As they were planned: all rows of each shape, and the whole route of one of them."""
    shapes: list[SameShape]
    links: Ints
    """All that `shapes` use, sorted."""
    rails: int
    """Those of its job."""

    @cached_property
    def stride(self) -> int:
        """For how many rows each row in `shapes` stands."""
        return 1 if fills_domains(self.groups, self.rails) else self.rails

    @property
    def first_rail(self) -> Ints:
        """`groups.ranks`, without the ranks for which the first of their domain stands."""
        return self.groups.ranks[:: self.stride, :: self.rails // self.stride]

    @cached_property
    def sends(self) -> bool:
        return any(call.op == "send" for call in self.calls)

    def bytes_a_step(self) -> Floats:
        """On each of its links."""
        sizes: dict[int, float] = defaultdict(float)
        for call, count in self.calls.items():
            sizes[self.pattern[call]] += call.size_bytes * count
        total = np.zeros(len(self.links))
        for shape in self.shapes:
            load = np.zeros(len(shape.route.links))
            for pattern, size in sizes.items():
                for phase in shape.route.calls[pattern].phases:
                    load[phase.columns] += size * phase.payload
            np.add.at(total, shape.links.ravel(), np.tile(load, len(shape.rows)))
        return total


@dataclass(frozen=True, eq=False)
class PlacedJob:
    """A job with its chips, its programs and its routes."""

    job: Job
    chips: Ints
    """Those that it holds, in rank order."""
    endpoints: Ints
    """Of each rank."""
    workload: Workload
    routed: list[RoutedGroups]
    sampled: bool
    """Whether some groups borrow the route of a group that lies only roughly as they do."""
    rails: int = 1
    """How many ranks in a row are alike, so that the first stands for them all: see `rails.py`."""

    @cached_property
    def key(self) -> Hashable:
        """Equal for jobs whose ranks lie in the same places, and whose routes are the same."""
        ranks = (x[:: self.rails] for x in (self.endpoints, self.workload.replica_set))
        routes = ((x.sends, *map(ref, x.shapes)) for x in self.routed)
        return digest(*ranks), self.rails, *routes

    @cached_property
    def inside_replica_sets(self) -> set[RoutedGroups]:
        """The process groups that never join two replica sets, such as the tensor-parallel ones."""
        sets = ((x, self.workload.replica_set[x.first_rail]) for x in self.routed)
        return {routed for routed, of in sets if (of == of[:, :1]).all()}
