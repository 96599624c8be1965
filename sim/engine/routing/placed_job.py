"""A job on its chips, with the links that each of its process groups would use."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import ref

import numpy as np

from sim.engine.cache import digest
from sim.engine.routing.group_routes import GroupRoute
from sim.engine.routing.rails import KeptGroups, Rails
from sim.fabric.arrays import Floats, Ints
from sim.fabric.topology import Fabric
from sim.spec.jobs import Job
from sim.workloads.program import Collective, ProcessGroups, Workload


@dataclass(frozen=True, eq=False)
class SameShape:
    """Process groups that lie alike on the fabric, so that one route serves them all."""

    rows: Ints
    """Their rows in the `KeptGroups`."""
    route: GroupRoute
    links: Ints
    """For each of them, where its copy of the route's links is in `RoutedGroups.links`."""


@dataclass(frozen=True, eq=False)
class RoutedGroups:
    """A `ProcessGroups`, with the route of every kept group."""

    kept: KeptGroups
    calls: dict[Collective, int]
    """How often a rank makes each call in a step."""
    pattern: dict[Collective, int]
    """Each call's index into `GroupRoute.calls`. Calls that differ only in size share one."""
    shapes: list[SameShape]
    links: Ints
    """All that `shapes` use, sorted."""

    @property
    def groups(self) -> ProcessGroups:
        return self.kept.groups

    @property
    def patterns(self) -> int:
        return len(self.shapes[0].route.calls)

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


class KeptRanks(NamedTuple):
    """The ranks on a job's kept rails, in order: see `rails.py`."""

    chips: Ints
    role: Ints
    replica_set: Ints

    @property
    def sets(self) -> int:
        """How many replica sets the job has."""
        return int(self.replica_set.max()) + 1


@dataclass(frozen=True, eq=False)
class PlacedJob:
    """A job, or one of its islands, with its chips, its programs and its routes."""

    job: Job
    number: int
    """The job's place among those of the replay. Its islands share it."""
    fabric: Fabric
    chips: Ints
    """Those that it holds, in rank order."""
    endpoints: Ints
    """Of each rank."""
    workload: Workload
    routed: list[RoutedGroups]
    sampled: bool
    """Whether some groups borrow the route of a group that lies only roughly as they do."""
    rails: Rails
    kept: KeptRanks

    @cached_property
    def key(self) -> Hashable:
        """Equal for jobs whose ranks lie in the same places, and whose routes are the same."""
        routes = ((x.sends, *map(ref, x.shapes)) for x in self.routed)
        return digest(self.kept.chips, self.kept.replica_set, self.rails.stand_in), *routes

    @cached_property
    def inside_replica_sets(self) -> set[RoutedGroups]:
        """The process groups that never join two replica sets, such as the tensor-parallel ones."""
        sets = ((x, self.kept.replica_set[x.kept.members]) for x in self.routed)
        return {routed for routed, of in sets if (of == of[:, :1]).all()}
