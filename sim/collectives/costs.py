"""What traffic costs under a library: its launch, steps, protocols and efficiencies."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from sim.collectives.loads import Traffic, busiest
from sim.fabric.arrays import NO_LOADS, Floats, Ints, Loads
from sim.fabric.links import Down
from sim.fabric.routing.repeats import added_up
from sim.fabric.topology import Fabric
from sim.spec.library import HOPS, Library, Protocol


@dataclass(frozen=True, eq=False)
class Flow:
    """One activity of a collective. Alone, its transfer lasts as long as its busiest link takes."""

    links: Ints
    """Sorted, each once."""
    load: Floats
    """The bytes on each link for each byte of the collective's size."""
    lead: float
    """The same for its largest send."""
    latency_s: float
    efficiency: Mapping[str, float] = field(default_factory=dict)
    """The share of each kind of link's capacity that payload gets; 1 if it is missing."""
    overlapped: bool = False
    """Whether it lasts the longer of its latency and its transfer, rather than their sum."""
    blocked: bool = False
    """Whether some send has no path."""


class BusyTimes(NamedTuple):
    """Traffic without its links: enough to price it when it runs alone."""

    busy: dict[str, float]
    """For each kind of link, the seconds that its busiest needs per byte of size."""
    waits: tuple[float, ...]
    ring_waits: tuple[float, ...]
    laps: int
    messages: float
    algorithms: frozenset[tuple[str, str]]


class LinearCost(NamedTuple):
    """An activity alone lasts `latency_s + max(hidden_s, size × seconds_per_byte)`."""

    latency_s: float
    hidden_s: float
    seconds_per_byte: float


def busy_times(fabric: Fabric, traffic: Traffic, crowd: tuple[int, ...] = ()) -> BusyTimes:
    """`crowd` has, for each tier, how many groups like this one share a trunk."""
    busy: dict[str, float] = {}
    sharing = {trunk.name: groups for trunk, groups in zip(fabric.trunks, crowd, strict=False)}
    for index, seconds in busiest(fabric, *added_up(traffic.blocks)).items():
        family = fabric.links.families[index]
        busy[family.kind] = max(busy.get(family.kind, 0.0), seconds * sharing.get(family.name, 1))
    waits, ring_waits = tuple(traffic.waits.tolist()), tuple(traffic.ring_waits.tolist())
    return BusyTimes(busy, waits, ring_waits, traffic.laps, traffic.messages, traffic.algorithms)


def pipelined(levels: Sequence[BusyTimes], shared: Iterable[bool]) -> BusyTimes:
    """Levels as one activity. Those that `shared` marks load the same links, so their times add."""
    busy: dict[str, float] = {}
    for level, adds in zip(levels, shared, strict=True):
        for kind, seconds in level.busy.items():
            before = busy.get(kind, 0.0)
            busy[kind] = before + seconds if adds else max(before, seconds)
    waits = tuple(map(sum, zip(*(level.waits for level in levels), strict=True)))
    ring_waits = tuple(map(sum, zip(*(level.ring_waits for level in levels), strict=True)))
    algorithms = frozenset().union(*(level.algorithms for level in levels))
    laps, messages = sum(x.laps for x in levels), sum(x.messages for x in levels)
    return BusyTimes(busy, waits, ring_waits, laps, messages, algorithms)


class CostModel:
    """A library's overheads for one op under one of its protocols.

    Its prices take numpy's maximum, so that a fit can try arrays of constants at once.
    """

    def __init__(self, library: Library, protocol: str, op: str) -> None:
        self.library = library
        known = library.protocols.get(protocol) or Protocol()
        self._gap = known.gap
        self._steps = (1.0, *(known.step.get(x, 0.0) + known.gap * (x == "nic") for x in HOPS))
        of_op = library.efficiency.get("send_recv" if op == "send" else op, {})
        self._efficiency: dict[str, float] = {
            hop: of_op.get(hop, 1.0) * known.efficiency.get(hop, 1.0) for hop in HOPS
        }

    def efficiency(self, algorithms: frozenset[tuple[str, str]]) -> dict[str, float]:
        """By kind of link. The losses arise in the end points, so trunks keep their full rate."""
        found: dict[str, float] = {}
        for kind, algorithm in algorithms:
            if kind in HOPS:
                factors = self.library.efficiency.get(algorithm, {})
                share = self._efficiency[kind] * factors.get(kind, 1.0)
                found[kind] = np.minimum(found[kind], share) if kind in found else share
        return found

    def latencies(self, of: Traffic | BusyTimes) -> tuple[float, float]:
        """The latency that comes before the transfer, and that which hides behind it."""
        once = sum(n * cost for n, cost in zip(of.waits, self._steps, strict=True) if n)
        ringed = sum(n * cost for n, cost in zip(of.ring_waits, self._steps, strict=True) if n)
        shown = ringed * (1 - self.library.overlap)
        floors = (of.laps * self.library.floor.get(name, 0.0) for _, name in of.algorithms)
        paced = reduce(np.maximum, floors, self._gap * (of.messages - of.waits[-1]))
        return once + shown, np.maximum(ringed, paced) - shown

    def _price(self, demand: BusyTimes) -> LinearCost:
        shares = self.efficiency(demand.algorithms)
        each = (seconds / shares.get(kind, 1.0) for kind, seconds in demand.busy.items())
        return LinearCost(*self.latencies(demand), reduce(np.maximum, each, 0.0))

    def launch(self, activities: Sequence[Traffic | BusyTimes]) -> float:
        used = sorted({name for activity in activities for _, name in activity.algorithms})
        return self.library.launch + sum(self.library.startup.get(name, 0.0) for name in used)

    def prices(self, demands: Sequence[BusyTimes]) -> list[LinearCost]:
        return [LinearCost(self.launch(demands), 0.0, 0.0), *map(self._price, demands)]

    def flows(self, activities: Sequence[Traffic], down: Down = frozenset()) -> tuple[Flow, ...]:
        """A flow for each activity, and one more if only rings are there to carry the launch."""
        found: list[Flow] = []
        loads: dict[int, Loads] = {}
        unplaced = self.launch(activities) if activities else 0.0
        for traffic in activities:
            latency, hidden = map(float, self.latencies(traffic))
            unplaced += latency if hidden else 0.0
            if id(traffic.blocks) not in loads:  # a round and its mirror share their arrays
                loads[id(traffic.blocks)] = added_up(traffic.blocks)
            links, load = loads[id(traffic.blocks)]
            lead, shares = max(traffic.leads.values()), self.efficiency(traffic.algorithms)
            blocked = bool(down) and bool(np.isin(list(down), links).any())
            found.append(Flow(links, load, lead, hidden or latency, shares, hidden > 0, blocked))
        # Latency that cannot hide goes with the first flow that hides none.
        for index, flow in enumerate(found):
            if not flow.overlapped:
                found[index] = replace(flow, latency_s=flow.latency_s + unplaced)
                return tuple(found)
        return (Flow(*NO_LOADS, 0.0, unplaced), *found) if unplaced else tuple(found)
