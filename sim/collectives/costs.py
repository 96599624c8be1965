"""A collective library's overheads: its launch time, step latencies and protocol efficiencies."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from sim.collectives.loads import RawFlow, busiest
from sim.fabric.arrays import NO_LOADS, Floats, Ints, Loads
from sim.fabric.links import Down, LinkKind
from sim.fabric.routing.repeats import added_up
from sim.fabric.topology import Fabric
from sim.spec.library import HOPS, Library, Protocol

_PARALLEL_RINGS = ("multi_ring", "kangaring")
_POINT_TO_POINT = ("all_to_all", "send_recv", "send")


@dataclass(frozen=True, eq=False)
class Flow:
    """A phase of a call, routed: its load on each link, and its latency.

    Phases that stream into each other are one flow. Alone, its transfer lasts as long as its
    busiest link needs.
    """

    links: Ints
    """The ids of the links that it loads, sorted and distinct."""
    load: Floats
    """The bytes on each link for each byte of the collective's size."""
    lead: float
    """The same for its largest send, whose rate is the one that max-min sharing sets."""
    latency_s: float
    efficiency: Mapping[str, float] = field(default_factory=dict)
    """By kind of link. Read it with `efficiency_on`."""
    overlapped: bool = False
    """Whether it lasts the longer of its latency and its transfer, rather than their sum."""
    blocked: bool = False
    """Whether some send has no path."""
    approximations: Mapping[str, str] = field(default_factory=dict)
    """The `detail` of each shortcut that was taken in planning it, by `name`."""

    def efficiency_on(self, kind: LinkKind) -> float:
        """The share of such a link's capacity that payload gets."""
        return self.efficiency.get(kind, 1.0)

    def busy(self, fabric: Fabric, payload: Floats | None = None) -> Floats:
        """The capacity that its load, or this payload in its place, takes on each of its links."""
        busy = (self.load if payload is None else payload).copy()
        for index, part in fabric.links.by_family(self.links):
            busy[part] /= self.efficiency_on(fabric.links.families[index].kind)
        return busy


def phase_time(
    latency_s: Any, transfer_s: Any, overlapped: Any, maximum: Callable[..., Any] = max
) -> Any:
    """The longer of the two if they overlap, and else their sum. For arrays, pass `np.maximum`."""
    return maximum(latency_s, transfer_s + latency_s * (1 - overlapped))


class BusyTimes(NamedTuple):
    """A `RawFlow` reduced to what sets its time when it runs alone. Other fields are as there."""

    busy: dict[str, float]
    """For each kind of link, the seconds that the busiest one needs for each byte of size."""
    latency_terms: tuple[float, ...]
    ring_latency_terms: tuple[float, ...]
    laps: int
    messages: float
    algorithms: frozenset[tuple[str, str]]


class LinearCost(NamedTuple):
    """A flow alone lasts `latency_s + max(hidden_s, size × seconds_per_byte)`."""

    latency_s: float
    hidden_s: float
    seconds_per_byte: float


def time_alone(costs: Iterable[LinearCost], size: Any, maximum: Callable[..., Any] = max) -> Any:
    """The time of flows that run one after another. For arrays, pass `np.maximum`."""
    return sum(latency + maximum(hidden, size * rate) for latency, hidden, rate in costs)


def busy_times(fabric: Fabric, raw: RawFlow, crowd: tuple[int, ...] = ()) -> BusyTimes:
    """`crowd` has, for each tier, how many groups like this one share a trunk."""
    busy: dict[str, float] = {}
    sharing = {trunk.name: groups for trunk, groups in zip(fabric.trunks, crowd, strict=False)}
    for index, seconds in busiest(fabric, *added_up(raw.blocks)).items():
        family = fabric.links.families[index]
        busy[family.kind] = max(busy.get(family.kind, 0.0), seconds * sharing.get(family.name, 1))
    latency_terms, ring_latency_terms = (
        tuple(raw.latency_terms.tolist()),
        tuple(raw.ring_latency_terms.tolist()),
    )
    return BusyTimes(
        busy, latency_terms, ring_latency_terms, raw.laps, raw.messages, raw.algorithms
    )


def pipelined(levels: Sequence[BusyTimes], shared: Iterable[bool]) -> BusyTimes:
    """Levels that run at once, as one flow.

    Those that `shared` marks load the same links, so their times add. Of the others the longest
    counts.
    """
    busy: dict[str, float] = {}
    for level, adds in zip(levels, shared, strict=True):
        for kind, seconds in level.busy.items():
            before = busy.get(kind, 0.0)
            busy[kind] = before + seconds if adds else max(before, seconds)
    latency_terms = tuple(map(sum, zip(*(level.latency_terms for level in levels), strict=True)))
    ring_latency_terms = tuple(
        map(sum, zip(*(level.ring_latency_terms for level in levels), strict=True))
    )
    algorithms = frozenset().union(*(level.algorithms for level in levels))
    laps, messages = sum(x.laps for x in levels), sum(x.messages for x in levels)
    return BusyTimes(busy, latency_terms, ring_latency_terms, laps, messages, algorithms)


def _has_parallel_channels(algorithm: str, algorithms: frozenset[tuple[str, str]]) -> bool:
    """Whether it runs several rings in this flow. Inside one chip there is only one to run."""
    return algorithm in _PARALLEL_RINGS and any(
        (hop, algorithm) in algorithms for hop in ("scale_up", "nic")
    )


class CostModel:
    """A library's overheads for one op under one of its protocols.

    It uses `np.maximum`, not `max`, so that a fit can pass arrays of constants and try them all at
    once. `nic_bandwidth` is the calling group's: see `Group.nic_bandwidth`.
    """

    def __init__(
        self, library: Library, protocol: str, op: str, nic_bandwidth: float = 0.0
    ) -> None:
        self.library = library
        known = library.protocols.get(protocol) or Protocol()
        self._gap, self._tree_step = known.gap, known.tree_step
        self._steps = (1.0, *(known.step.get(x, 0.0) + known.gap * (x == "nic") for x in HOPS))
        self._of_protocol = known.efficiency
        self._of_op = library.efficiency.get("send_recv" if op == "send" else op, {})
        self._nic_bandwidth = 0.0 if op in _POINT_TO_POINT else nic_bandwidth

    def _ceiling(self, kind: str, algorithm: str, algorithms: frozenset[tuple[str, str]]) -> float:
        """The most of a kind of link that the algorithm's channels can fill."""
        library = self.library
        if kind == "nic" and library.max_egress is not None and self._nic_bandwidth:
            return library.max_egress / self._nic_bandwidth
        if kind != "on_chip" or _has_parallel_channels(algorithm, algorithms):
            return 1.0
        if algorithm == "ring" and library.ring_share is not None:
            return library.ring_share
        return 1.0 if library.channel_share is None else library.channel_share

    def efficiency(self, algorithms: frozenset[tuple[str, str]]) -> dict[str, float]:
        """By kind of link. Protocol losses arise at the endpoints, so trunks have none."""
        found: dict[str, float] = {}
        for kind, algorithm in algorithms:
            if kind in HOPS:
                factors = self.library.efficiency.get(algorithm, {})
                share = self._of_protocol.get(kind, 1.0) * factors.get(kind, 1.0)
                share = np.minimum(share, self._ceiling(kind, algorithm, algorithms))
                share = share * self._of_op.get(kind, 1.0)
                found[kind] = np.minimum(found[kind], share) if kind in found else share
        return found

    def latencies(self, of: RawFlow | BusyTimes) -> tuple[float, float]:
        """The latency that comes before the transfer, and the latency that overlaps with it."""
        single = sum(n * cost for n, cost in zip(of.latency_terms, self._steps, strict=True) if n)
        if ("nic", "tree") in of.algorithms:
            single = single + of.latency_terms[-1] * self._tree_step
        ring = sum(
            n * cost for n, cost in zip(of.ring_latency_terms, self._steps, strict=True) if n
        )
        exposed = ring * (1 - self.library.overlap)
        floors = (of.laps * self.library.floor.get(name, 0.0) for _, name in of.algorithms)
        paced = reduce(np.maximum, floors, self._gap * (of.messages - of.latency_terms[-1]))
        return single + exposed, np.maximum(ring, paced) - exposed

    def _linear_cost(self, times: BusyTimes) -> LinearCost:
        shares = self.efficiency(times.algorithms)
        each = (seconds / shares.get(kind, 1.0) for kind, seconds in times.busy.items())
        return LinearCost(*self.latencies(times), reduce(np.maximum, each, 0.0))

    def launch(self, raw_flows: Sequence[RawFlow | BusyTimes]) -> float:
        """The fixed cost of a call: the library's launch, and each algorithm's startup."""
        used = sorted({name for raw in raw_flows for _, name in raw.algorithms})
        return self.library.launch + sum(self.library.startup.get(name, 0.0) for name in used)

    def linear_costs(self, flows: Sequence[BusyTimes]) -> list[LinearCost]:
        """The cost of a call's launch, and then of each of its flows."""
        return [LinearCost(self.launch(flows), 0.0, 0.0), *map(self._linear_cost, flows)]

    def flows(self, raw_flows: Sequence[RawFlow], down: Down = frozenset()) -> tuple[Flow, ...]:
        """Add the overheads. If all flows are overlapped, an empty first one has the launch."""
        found: list[Flow] = []
        loads: dict[int, Loads] = {}
        upfront = self.launch(raw_flows) if raw_flows else 0.0
        for raw in raw_flows:
            latency, hidden = map(float, self.latencies(raw))
            upfront += latency if hidden else 0.0
            if id(raw.blocks) not in loads:  # a reduce-scatter and its all-gather may share loads
                loads[id(raw.blocks)] = added_up(raw.blocks)
            links, load = loads[id(raw.blocks)]
            lead, shares = max(raw.largest_sends.values()), self.efficiency(raw.algorithms)
            blocked = bool(down) and bool(np.isin(list(down), links).any())
            flow = Flow(links, load, lead, hidden or latency, shares, hidden > 0, blocked)
            found.append(replace(flow, approximations=raw.approximations))
        # Latency that nothing hides, such as the launch, goes on the first flow without overlap.
        for index, flow in enumerate(found):
            if not flow.overlapped:
                found[index] = replace(flow, latency_s=flow.latency_s + upfront)
                return tuple(found)
        return (Flow(*NO_LOADS, 0.0, upfront), *found) if upfront else tuple(found)
