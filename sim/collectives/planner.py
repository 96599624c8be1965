"""Plans a collective call: which algorithm it takes, and what load it puts on the fabric."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from sim.collectives import bounds
from sim.collectives.algorithms import ALGORITHMS
from sim.collectives.costs import CostModel, Flow, phase_time
from sim.collectives.deduplication import TokenRouting, deduplicated_flow, least_share
from sim.collectives.group import Group
from sim.collectives.hierarchy import LevelOp, Subgroups
from sim.collectives.island_exchange import IslandExchange, exchange_flow
from sim.collectives.loads import PhaseRouter, RawFlow, busiest, merged
from sim.collectives.phase import Phase
from sim.collectives.selection import (
    LARGE_GROUP,
    AlgorithmPlan,
    Selector,
    TrunkSharing,
    algorithm_named,
)
from sim.fabric.arrays import Ints
from sim.fabric.links import Down
from sim.fabric.routing.sends import route
from sim.fabric.topology import Fabric
from sim.spec.errors import ScenarioError
from sim.spec.library import OPS, Algorithm
from sim.spec.names import choose

__all__ = ["CallAlgorithm", "Choice", "Flow", "Planner", "Terms"]

CallAlgorithm = Algorithm | TokenRouting | IslandExchange

_CACHED_RANKS = 1 << 21
"""The groups in the cache may have about this many ranks between them."""


@dataclass(frozen=True)
class Choice:
    """The algorithms and protocol picked for a call. Calls with equal choices have equal flows."""

    op: str
    levels: AlgorithmPlan
    protocol: str
    name: str
    """The algorithm; `hierarchical` if it has several levels beyond the chip."""
    detail: str = field(default="", compare=False)
    """Each level's algorithm if there are several, and the protocol if the library has several."""
    routing: TokenRouting | IslandExchange | None = None
    """If it is deduplicated or between islands, this takes the place of `levels`."""


class Terms(NamedTuple):
    """The time of a call that runs alone: latency plus transfer, less any overlap of the two."""

    latency_s: float
    transfer_s: float
    time_s: float
    binding_link: str | None
    """The dimension, the tier, `nic` or `on_chip` that sets most of the transfer time."""


class _KnownGroup(NamedTuple):
    group: Group
    selectors: dict[tuple[str, TrunkSharing], Selector]


class Planner:
    """Plans calls on one fabric, under its cluster's library."""

    def __init__(self, fabric: Fabric) -> None:
        self.fabric, self.library = fabric, fabric.cluster.library
        self._groups: OrderedDict[bytes, _KnownGroup] = OrderedDict()
        self._cached_ranks = 0
        self._check_library()

    def choose(
        self,
        op: str,
        size_bytes: float,
        algorithm: CallAlgorithm,
        endpoints: Ints,
        crowd: TrunkSharing = (),
    ) -> Choice:
        """Pick the algorithm and the protocol. A `send` has two endpoints: source, target."""
        if op == "send":
            return self._choose_direct(op, size_bytes, self._send(endpoints))
        if isinstance(algorithm, IslandExchange):
            choice = self._choose_direct(op, size_bytes, [exchange_flow(self.fabric, algorithm)])
            return replace(choice, name=algorithm.algorithm, routing=algorithm)
        if isinstance(algorithm, TokenRouting):
            group = Group(self.fabric, endpoints)
            if np.ptp(group.domains):
                choice = self._choose_direct(op, size_bytes, [deduplicated_flow(group, algorithm)])
                return replace(choice, name="deduplicated", routing=algorithm)
            algorithm = "auto"
        names = self._names_in(algorithm)
        if len(endpoints) < 2:
            plain = isinstance(algorithm, str) and names[0] != "auto"
            return Choice(op, (), "", names[0] if plain else "none")
        selector = self.selector(op, endpoints, crowd)
        levels, protocol = selector.fastest(selector.options(algorithm, size_bytes), size_bytes)
        details = [f"{label}: {name}" for label, name in selector.labelled(levels) if levels[1:]]
        details += [f"protocol: {protocol}"] * (len(self.library.protocols) > 1)
        return Choice(op, levels, protocol, selector.name(levels), ", ".join(details))

    def crowd(self, groups: Ints, copies: int = 1) -> TrunkSharing:
        """For each tier, the most of these groups that cross one trunk.

        Each is a row of endpoints, and stands for so many `copies` on the same trunks.
        """
        if len(groups) * copies < 2:
            return ()
        found, ends = [], np.column_stack([groups.min(axis=1), groups.max(axis=1)])
        for tier in range(len(self.fabric.trunks)):
            lowest, highest = self.fabric.group_of(tier, self.fabric.chip_of(ends)).T
            owners = self.fabric.group_of(tier, self.fabric.chip_of(groups[lowest < highest]))
            owners.sort(axis=1)
            each_once = np.append(owners[:, 0], owners[:, 1:][owners[:, 1:] > owners[:, :-1]])
            found.append(int((np.bincount(each_once) * copies).max(initial=1)))
        return tuple(found)

    def flows(self, choice: Choice, endpoints: Ints, down: Down = frozenset()) -> tuple[Flow, ...]:
        """The call's flows, which run one after another, routed round the links that are `down`."""
        if choice.routing:
            if isinstance(choice.routing, IslandExchange):
                raw = exchange_flow(self.fabric, choice.routing, down)
            else:
                raw = deduplicated_flow(Group(self.fabric, endpoints), choice.routing, down)
            return CostModel(self.library, choice.protocol, choice.op).flows([raw], down)
        if choice.op == "send":
            cost_model = CostModel(self.library, choice.protocol, "send")
            return cost_model.flows(self._send(endpoints, down), down)
        if not choice.levels:
            return ()
        selector = self.selector(choice.op, endpoints)
        router = PhaseRouter(selector.group, down) if down else selector.router
        level_ops = selector.hierarchy.level_ops(choice.op, choice.levels)
        raw_flows = [x for s in level_ops for x in router.raw_flows(s, self.library.streamed)]
        if len(endpoints) >= LARGE_GROUP:
            router.clear()
        if self.library.pipelined and len(choice.levels) > 1:
            raw_flows = [merged(raw_flows)]
        return selector.models[choice.protocol].flows(raw_flows, down)

    def terms(self, flows: Iterable[Flow], size_bytes: float) -> Terms:
        """The time of these flows alone on healthy links."""
        latency = time = 0.0
        bound_by: dict[str, float] = defaultdict(float)
        families = self.fabric.links.families
        for flow in flows:
            transfer, binding = 0.0, ""
            for index, seconds in busiest(self.fabric, flow.links, flow.load).items():
                seconds /= flow.efficiency_on(families[index].kind)
                if seconds > transfer * (1 + 1e-9):
                    transfer, binding = seconds, families[index].name
            if binding:
                bound_by[binding] += transfer
            transfer *= size_bytes
            latency += flow.latency_s
            time += phase_time(flow.latency_s, transfer, flow.overlapped)
        most = max(bound_by, key=bound_by.__getitem__, default=None)
        return Terms(latency, size_bytes * sum(bound_by.values()), time, most)

    def wire_bound(
        self, op: str, size_bytes: float, endpoints: Ints, routing: TokenRouting | None = None
    ) -> float:
        """The seconds that no algorithm can beat on these links, at full rate and no latency."""
        if op == "send":
            path = route(self.fabric, endpoints[:1], endpoints[1:])
            busy = busiest(self.fabric, path.links, path.load)
            return size_bytes * max(busy.values(), default=0.0)
        group = Group(self.fabric, endpoints)
        size_bytes *= least_share(group, routing) if routing else 1.0
        return size_bytes * bounds.seconds_per_byte(op, group)

    def selector(self, op: str, endpoints: Ints, crowd: TrunkSharing = ()) -> Selector:
        """The selector of a group of two or more. Recent ones are cached, with their routes."""
        if (key := endpoints.tobytes()) not in self._groups:
            while self._cached_ranks > _CACHED_RANKS:
                self._cached_ranks -= self._groups.popitem(last=False)[1].group.size + 256
            self._groups[key] = _KnownGroup(Group(self.fabric, endpoints), {})
            self._cached_ranks += len(endpoints) + 256
        group, selectors = self._groups[key]
        crowd = crowd if max(crowd, default=1) > 1 else ()
        if (op, crowd) not in selectors:
            selectors[op, crowd] = Selector(group, op, self.library, crowd)
        return selectors[op, crowd]

    def _send(self, endpoints: Ints, down: Down = frozenset()) -> list[RawFlow]:
        if endpoints[0] == endpoints[1]:
            return []
        pair = Subgroups.unsharded(np.arange(2)[None])
        level_op = LevelOp("direct", "send", [(pair, [Phase([0], [1])])])
        return PhaseRouter(Group(self.fabric, endpoints), down).raw_flows(level_op, streamed=False)

    def _choose_direct(self, op: str, size_bytes: float, raw: list[RawFlow]) -> Choice:
        """For sends that are given, so that only the protocol is open."""
        protocol = next(iter(self.library.protocols), "")
        if len(self.library.protocols) > 1:

            def time(name: str) -> float:
                flows = CostModel(self.library, name, op).flows(raw)
                return self.terms(flows, size_bytes).time_s

            protocol = min(self.library.protocols, key=time)
        detail = f"protocol: {protocol}" * (len(self.library.protocols) > 1)
        return Choice(op, (), protocol, "direct", detail)

    @staticmethod
    def _names_in(algorithm: Algorithm) -> list[str]:
        names = algorithm.values() if isinstance(algorithm, dict) else algorithm
        return [algorithm_named(name) for name in ([names] if isinstance(names, str) else names)]

    def _check_library(self) -> None:
        """Refuse a library that names an unknown op or algorithm."""
        at: tuple[str | int, ...] = ()
        try:
            for table, ops in (("efficiency", OPS), ("startup", ()), ("floor", ())):
                for key in getattr(self.library, table):
                    at = (table, key)
                    if (name := choose(key, (*ops, *ALGORITHMS), "name")) != key:
                        raise ScenarioError(f'write "{key}" as "{name}" here.')
            for index, rule in enumerate(self.library.rules):
                at = ("rules", index, "use")
                for algorithm in rule.use:
                    self._names_in(algorithm)
        except ScenarioError as error:
            raise ScenarioError(error.message, ("cluster", "library", *at)) from None
