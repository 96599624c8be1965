"""Jobs on their chips, with the links that each of their groups would use."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sim.engine.layouts import Layout
from sim.fabric.arrays import Floats, Ints
from sim.spec.jobs import Job
from sim.workloads.program import Collective, ProcessGroups, Workload


@dataclass(frozen=True, eq=False)
class Bundle:
    """The rows of a `ProcessGroups` that have one shape."""

    rows: Ints
    layout: Layout
    links: Ints
    """For each row, where the layout's links are in `Traffic.links`."""


@dataclass(frozen=True, eq=False)
class Traffic:
    """A `ProcessGroups`, routed."""

    groups: ProcessGroups
    endpoints: Ints
    calls: dict[Collective, int]
    """How often a rank makes each call in a step."""
    pattern: dict[Collective, int]
    """Calls with one pattern differ only in their size."""
    bundles: list[Bundle]
    links: Ints

    @cached_property
    def sends(self) -> bool:
        return any(call.op == "send" for call in self.calls)

    def bytes_a_step(self) -> Floats:
        """On each of its links."""
        sizes: dict[int, float] = defaultdict(float)
        for call, count in self.calls.items():
            sizes[self.pattern[call]] += call.size_bytes * count
        total = np.zeros(len(self.links))
        for bundle in self.bundles:
            load = np.zeros(len(bundle.layout.links))
            for pattern, size in sizes.items():
                for phase in bundle.layout.plans[pattern].phases:
                    load[phase.columns] += size * phase.payload
            np.add.at(total, bundle.links.ravel(), np.tile(load, len(bundle.rows)))
        return total

    @property
    def callers(self) -> Ints:
        """The ranks of each row that make the calls: of a send, only its source."""
        return self.groups.ranks[:, :1] if self.sends else self.groups.ranks


@dataclass(frozen=True, eq=False)
class Tenant:
    """A job with its place and its programs."""

    job: Job
    chips: Ints
    """Those that it holds, in rank order."""
    endpoints: Ints
    """The place of each rank."""
    workload: Workload
    traffic: list[Traffic]
    sampled: bool
    """Whether some rows carry the loads of a row that lies only roughly as they do."""

    @cached_property
    def inside_units(self) -> set[Traffic]:
        """The traffic whose rows each keep to one unit."""
        units = ((x, self.workload.replica_set[x.groups.ranks]) for x in self.traffic)
        return {traffic for traffic, unit in units if (unit == unit[:, :1]).all()}
