"""Stages routed onto the fabric: the load on each link, and the hops whose latency is waited for."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sim.collectives.group import Group
from sim.collectives.hierarchy import Batch, Stage
from sim.collectives.schedule import Phase
from sim.fabric.arrays import Floats, Ints, members, summed
from sim.fabric.network import Down, Fabric, Route
from sim.spec.library import HOPS


@dataclass(frozen=True, eq=False)
class Traffic:
    """One activity, per byte of the collective's size and before any library's overheads."""

    links: Ints
    load: Floats
    leads: dict[Hashable, float]
    """For each distinct set of sends, the bytes of its largest."""
    waits: Floats
    """The wires' latency, then the number of steps over each kind of hop in `HOPS`."""
    ring_waits: Floats
    """The same for phases of many steps, whose latency a library may hide."""
    messages: float
    """How many messages a rank of a ring or a mesh sends through its NIC, one after another."""
    algorithms: frozenset[tuple[str, str]]
    """Each kind of link that it uses, with the algorithm that does."""
    blocked: bool


def merged(parts: Sequence[Traffic]) -> Traffic:
    """The parts as one activity, with their loads and latencies summed."""
    if len(parts) == 1:
        return parts[0]
    leads: dict[Hashable, float] = defaultdict(float)
    for part in parts:
        for sends, lead in part.leads.items():
            leads[sends] += lead
    if all(part.links is parts[0].links for part in parts):
        links, load = parts[0].links, sum((part.load for part in parts[1:]), parts[0].load)
    else:
        links, load = summed((part.links, part.load) for part in parts)
    return Traffic(
        links,
        load,
        dict(leads),
        np.sum([part.waits for part in parts], axis=0),
        np.sum([part.ring_waits for part in parts], axis=0),
        sum(part.messages for part in parts),
        frozenset().union(*(part.algorithms for part in parts)),
        any(part.blocked for part in parts),
    )


def family_slices(fabric: Fabric, links: Ints) -> list[tuple[int, slice]]:
    """Each family that has some of these sorted links, and where they are."""
    bounds = np.searchsorted(links, [*(x.start for x in fabric.families), fabric.size]).tolist()
    spans = enumerate(zip(bounds, bounds[1:], strict=False))
    return [(index, slice(low, high)) for index, (low, high) in spans if high > low]


class Router:
    """Routes one group's stages, and each set of sends only once."""

    def __init__(self, group: Group, down: Down = frozenset()) -> None:
        self.group, self.fabric, self.down = group, group.fabric, down
        self._routed: dict[Hashable, Traffic] = {}

    def activities(self, stage: Stage, streamed: bool) -> list[Traffic]:
        """A stage's activities, in order. The n-th phases of all of its batches run together."""
        found: list[list[Traffic]] = []
        for index in range(max((len(phases) for _, phases in stage.work), default=0)):
            now = [(batch, phases[index]) for batch, phases in stage.work if index < len(phases)]
            traffic = _side_by_side([self._phase(stage.algorithm, *each) for each in now])
            repeats = found and found[-1][-1].leads.keys() == traffic.leads.keys()
            if found and (streamed or repeats or any(phase.joins for _, phase in now)):
                found[-1].append(traffic)
            else:
                found.append([traffic])
        return [merged(parts) for parts in found]

    def _phase(self, algorithm: str, batch: Batch, phase: Phase) -> Traffic:
        arrays = (np.asarray(x) for x in (phase.sources, phase.targets, phase.share) if x is not None)
        content = (hash(x.tobytes()) for x in (batch.members, batch.widths, *arrays))
        key = (batch.members.shape, phase.steps, phase.in_switch, *content)
        if key not in self._routed:
            route, hops = (self._all_pairs if phase.sources is None else self._listed)(batch, phase)
            if phase.steps > 1:
                waits = phase.steps * np.array([route.mean_latency_s, *hops / (hops.sum() or 1)])
            else:
                farthest = np.arange(len(HOPS)) == np.flatnonzero(hops).max(initial=-1)
                waits = np.array([route.longest_latency_s, *farthest])
            lead = float(np.max(phase.share, initial=0) * batch.widths.max()) * phase.steps
            once, ringed = (0 * waits, waits) if phase.steps > 1 else (waits, 0 * waits)
            load = route.load * phase.steps
            messages = phase.steps * (phase.steps > 1 and hops[-1] > 0)
            if phase.sources is None:
                messages = hops[-1] / batch.members.shape[2]
            self._routed[key] = Traffic(
                route.links, load, {key: lead}, once, ringed, float(messages), frozenset(), route.blocked
            )
        traffic = self._routed[key]
        kinds = {self.fabric.families[i].kind for i, _ in family_slices(self.fabric, traffic.links)}
        return replace(traffic, algorithms=frozenset((kind, algorithm) for kind in kinds))

    def _listed(self, batch: Batch, phase: Phase) -> tuple[Route, Floats]:
        """The route of a step, and how much of it goes over each kind of hop."""
        fabric, endpoints = self.fabric, self.group.endpoints[batch.members]
        sources = endpoints[..., np.asarray(phase.sources, np.int64)]
        targets = endpoints[..., np.asarray(phase.targets, np.int64)].ravel()
        share = batch.widths[:, None] * np.asarray(phase.share, np.float64)
        share, sources = np.broadcast_to(share, sources.shape).ravel(), sources.ravel()
        here, there = fabric.chip_of(sources), fabric.chip_of(targets)
        kind = (here != there).astype(np.int64) + (fabric.domain_of(here) != fabric.domain_of(there))
        hops = np.bincount(kind, share if share.any() else None, len(HOPS)).astype(np.float64)
        return fabric.route(sources, targets, share, self.down), hops

    def _all_pairs(self, batch: Batch, phase: Phase) -> tuple[Route, Floats]:
        fabric, endpoints = self.fabric, self.group.endpoints[batch.members]
        n, share = endpoints.shape[2], float(np.asarray(phase.share))
        alike = np.unique(batch.widths.round(15), return_inverse=True)[1]
        routes = [
            fabric.route_all_pairs(
                endpoints[:, rows].reshape(-1, n), share * batch.widths[rows[0]], self.down
            )
            for _, rows in members(alike)
        ]
        links, load = summed((route.links, route.load) for route in routes)
        if phase.in_switch:
            ports = fabric.domain.locate(links)[2]
            load = np.where(ports == (phase.in_switch == "sums"), load / (n - 1), load)
        chips = fabric.chip_of(endpoints[0, 0])
        sharing = (np.unique(x, return_counts=True)[1] for x in (chips, fabric.domain_of(chips)))
        pairs = [n, *(float(np.square(counts).sum()) for counts in sharing), float(n) ** 2]
        mean = max(route.mean_latency_s for route in routes)
        longest = max(route.longest_latency_s for route in routes)
        return Route(links, load, mean, longest, any(x.blocked for x in routes)), np.diff(pairs)


def _side_by_side(parts: list[Traffic]) -> Traffic:
    """Phases of different subgroups as one activity, which waits as long as the slowest."""
    if len(parts) == 1:
        return parts[0]
    slowest = max(parts, key=lambda part: tuple(part.waits + part.ring_waits))
    whole = merged(parts)
    leads: dict[Hashable, float] = {tuple(whole.leads): max(whole.leads.values())}
    return replace(
        whole,
        leads=leads,
        waits=slowest.waits,
        ring_waits=slowest.ring_waits,
        messages=max(part.messages for part in parts),
    )
