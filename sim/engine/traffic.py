"""Jobs on their chips, with the links that each of their groups would use."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from sim.collectives.planner import Choice, Flow, Planner
from sim.fabric.arrays import Floats, Hashes, Ints, members, mixed, union
from sim.fabric.network import Down, Fabric
from sim.fabric.symmetry import translate
from sim.spec.jobs import Job
from sim.workloads.program import Collective, Groups, Workload


def classes(hashes: Hashes) -> Ints:
    """Number equal hashes alike, in the order in which they first appear."""
    return pd.factorize(hashes)[0].astype(np.int64, copy=False)


def rounded(values: Floats) -> Floats:
    """Drop the last bits, in which loads that are equal on paper can differ."""
    bits = values.view(np.int64) + 64
    bits &= ~127
    return bits.view(np.float64)


@dataclass(frozen=True, eq=False)
class Phase:
    """One flow, laid over a list of links. Amounts are for each byte of the call's size."""

    flow: Flow
    columns: Ints
    """Where its links are in the list."""
    payload: Floats
    busy: Floats
    """The capacity that the payload takes."""
    seconds_per_byte: float
    """On healthy links with no other traffic."""

    def amounts(self, columns: Ints) -> Floats:
        """The payload, and then the capacity that it takes, on these links of the list."""
        if not self.columns.size:
            return np.zeros((2, len(columns)))
        at = self.columns.searchsorted(columns).clip(max=len(self.columns) - 1)
        return np.where(self.columns[at] == columns, [self.payload[at], self.busy[at]], 0.0)


@dataclass(frozen=True, eq=False)
class Plan:
    """How groups of one shape make some calls."""

    choice: Choice
    flows: tuple[Flow, ...]
    phases: tuple[Phase, ...]


@dataclass(frozen=True, eq=False)
class Layout:
    """The plans of one shape, by pattern, over all the links that any of them uses."""

    model: Ints
    """The group that was routed."""
    links: Ints
    plans: tuple[Plan, ...]

    @cached_property
    def link_colours(self) -> Hashes:
        """Equal for links that carry the same in every phase. Always odd."""
        colours = np.zeros(len(self.links), np.uint64)
        for pattern, plan in enumerate(self.plans):
            for index, phase in enumerate(plan.phases):
                colours[phase.columns] += mixed(phase.payload, pattern << 20 | index)
        return mixed(colours) | np.uint64(1)

    @cached_property
    def colour(self) -> int:
        """Equal for layouts that differ in nothing but their links."""
        terms = [
            (pattern, x.lead, x.latency_s, x.overlapped, *sorted(x.efficiency.values()))
            for pattern, plan in enumerate(self.plans)
            for x in plan.flows
        ]
        values = rounded(np.array([value for term in terms for value in term], np.float64))
        return int(mixed(mixed(values) + np.arange(len(values), dtype=np.uint64)).sum())


@dataclass(frozen=True, eq=False)
class Bundle:
    """The rows of a `Groups` that have one shape."""

    rows: Ints
    layout: Layout
    links: Ints
    """For each row, where the layout's links are in `Traffic.links`."""


@dataclass(frozen=True, eq=False)
class Traffic:
    """A `Groups`, routed."""

    groups: Groups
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
        units = ((x, self.workload.unit[x.groups.ranks]) for x in self.traffic)
        return {traffic for traffic, unit in units if (unit == unit[:, :1]).all()}


class Router:
    """Plans each shape of group once."""

    def __init__(self, fabric: Fabric) -> None:
        self.fabric, self.planner = fabric, Planner(fabric)
        self._models: dict[int, Ints] = {}
        self._choices: dict[Hashable, Choice] = {}
        self._layouts: dict[Hashable, Layout] = {}
        self._bounds: dict[tuple[str, Layout], float] = {}

    def wire_bound(self, call: Collective, layout: Layout) -> float:
        """The seconds that no algorithm could beat for a call by a group with this layout."""
        if (call.op, layout) not in self._bounds:
            self._bounds[call.op, layout] = self.planner.wire_bound(call.op, 1.0, layout.model)
        return call.size_bytes * self._bounds[call.op, layout]

    def route(
        self, groups: Groups, endpoints: Ints, calls: dict[Collective, int], hashes: Hashes
    ) -> Traffic:
        """Route the rows of `endpoints`, which have the shapes in `hashes`."""
        alike = [(int(hashes[rows[0]]), rows) for _, rows in members(classes(hashes))]
        for shape, rows in alike:
            self._models.setdefault(shape, endpoints[rows[0]])
        patterns: dict[tuple[Choice, ...], int] = {}
        crowd = self.planner.crowd(endpoints)
        pattern = {
            call: patterns.setdefault(
                tuple(self._choice(call, x, crowd) for x, _ in alike), len(patterns)
            )
            for call in calls
        }
        layouts = [
            self._layout(shape, tuple(choices[index] for choices in patterns))
            for index, (shape, _) in enumerate(alike)
        ]
        moved = [
            translate(self.fabric, layout.links, layout.model, endpoints[rows])
            for layout, (_, rows) in zip(layouts, alike, strict=True)
        ]
        links, parts = union(moved)
        bundles = [
            Bundle(rows, layout, part)
            for (_, rows), layout, part in zip(alike, layouts, parts, strict=True)
        ]
        return Traffic(groups, endpoints, calls, pattern, bundles, links)

    def _choice(self, call: Collective, shape: int, crowd: tuple[int, ...]) -> Choice:
        key = (shape, call.op, call.size_bytes, str(call.algorithm), crowd)
        if key not in self._choices:
            model = self._models[shape]
            self._choices[key] = self.planner.choose(
                call.op, call.size_bytes, call.algorithm, model, crowd
            )
        return self._choices[key]

    def _layout(self, shape: int, choices: tuple[Choice, ...]) -> Layout:
        if (shape, choices) not in self._layouts:
            self._layouts[shape, choices] = self.layout(self._models[shape], choices)
        return self._layouts[shape, choices]

    def layout(self, group: Ints, choices: tuple[Choice, ...], down: Down = frozenset()) -> Layout:
        """Route one group."""
        routed = [self.planner.flows(choice, group, down) for choice in choices]
        links, places = union([flow.links for flows in routed for flow in flows])
        columns = iter(places)

        def phase(flow: Flow) -> Phase:
            at, payload = next(columns), rounded(np.asarray(flow.load, np.float64))
            busy = payload.copy()
            for index, part in self.fabric.runs(flow.links):
                busy[part] /= flow.efficiency.get(self.fabric.families[index].kind, 1.0)
            return Phase(
                flow,
                at,
                payload,
                busy,
                float((busy / self.fabric.capacity(flow.links)).max(initial=0.0)),
            )

        plans = (
            Plan(c, flows, tuple(map(phase, flows)))
            for c, flows in zip(choices, routed, strict=True)
        )
        return Layout(group, links, tuple(plans))
