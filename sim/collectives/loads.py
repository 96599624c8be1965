"""Stages routed onto the fabric: the load on each link, and the hops that are waited for."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sim.collectives.group import Group
from sim.collectives.hierarchy import Batch, Stage
from sim.collectives.schedule import Phase
from sim.fabric.arrays import Floats, Ints, members, summed
from sim.fabric.links import IN, OUT, Down
from sim.fabric.routing import repeats
from sim.fabric.routing.all_pairs import route_all_pairs
from sim.fabric.routing.repeats import LoadBlock, LoadBlocks, Repeats, Routed, totals
from sim.fabric.routing.sends import route
from sim.fabric.topology import Fabric
from sim.spec.library import HOPS

HUGE = 1 << 16
"""From so many ranks up, a group is worth some effort to keep its arrays few."""


@dataclass(frozen=True, eq=False)
class Traffic:
    """One activity, per byte of the collective's size and before any library's overheads."""

    blocks: LoadBlocks
    leads: Mapping[Hashable, float]
    """For each distinct set of sends, the bytes of its largest."""
    waits: Floats
    """The wires' latency, then the number of steps over each kind of hop in `HOPS`."""
    ring_waits: Floats
    """The same for phases of many steps, whose latency a library may hide."""
    laps: int
    """How many phases of many steps it has."""
    messages: float
    """How many messages a rank of a ring or a mesh sends through its NIC, one after another."""
    algorithms: frozenset[tuple[str, str]]
    """Each kind of link that it uses, with the algorithm that does."""


def merged(parts: Sequence[Traffic]) -> Traffic:
    """The parts as one activity, with their loads and latencies summed."""
    if len(parts) == 1:
        return parts[0]
    return Traffic(
        totals(part.blocks for part in parts),
        totals(part.leads for part in parts),
        np.sum([part.waits for part in parts], axis=0),
        np.sum([part.ring_waits for part in parts], axis=0),
        sum(part.laps for part in parts),
        sum(part.messages for part in parts),
        frozenset().union(*(part.algorithms for part in parts)),
    )


def busiest(fabric: Fabric, links: Ints, load: Floats) -> dict[int, float]:
    """For each family, the seconds that its busiest link needs for this load."""
    found = {}
    for index, part in fabric.links.by_family(links):
        capacity = fabric.links.families[index].capacity
        if isinstance(capacity, np.ndarray):
            capacity = fabric.links.capacity(links[part])
        found[index] = float(np.max(load[part] / capacity))
    return found


class _Layout(NamedTuple):
    endpoints: Ints
    """A batch's, by cell, member and stretch: sends between two domains then lie together."""
    shifts: Ints | None
    """If these are only the first domain's cells, how much further on each domain lies."""
    railed: bool
    """Whether all sends cross the network, and the stretches only differ in their NICs."""


class Router:
    """Routes one group's stages, and each set of sends only once."""

    def __init__(self, group: Group, down: Down = frozenset()) -> None:
        self.group, self.fabric, self.down = group, group.fabric, down
        self.forget()

    def forget(self) -> None:
        """Let go of all that has been routed."""
        self._repeats = Repeats(self.fabric, self.down)
        self._routed: dict[Hashable, Traffic] = {}
        self._busy: dict[LoadBlock, dict[int, float]] = {}
        self._layouts: dict[Hashable, _Layout] = {}

    def activities(self, stage: Stage, streamed: bool) -> list[Traffic]:
        """A stage's activities, in order. The n-th phases of all of its batches run together."""
        found: list[list[Traffic]] = []
        for index in range(max((len(phases) for _, phases in stage.work), default=0)):
            now = [(batch, phases[index]) for batch, phases in stage.work if index < len(phases)]
            traffic = _side_by_side([self._phase(stage.algorithm, *each) for each in now])
            joins = streamed or any(phase.joins for _, phase in now)
            if found and (joins or self._adds_up(found[-1][-1], traffic)):
                found[-1].append(traffic)
            else:
                found.append([traffic])
        return [merged(parts) for parts in found]

    def _adds_up(self, before: Traffic, after: Traffic) -> bool:
        """Whether two phases in a row may be one activity, which takes as long as both.

        They may if they make the same sends. In a huge group it is enough that the same links bind
        them: each activity costs the engine an array over all of the group's links.
        """
        if before.leads.keys() == after.leads.keys():
            return True
        return self.group.size >= HUGE and self._binding(before) is self._binding(after)

    def _binding(self, traffic: Traffic) -> object:
        """The block that alone holds the busiest link; if none does, something unlike any other."""
        busy = {block: self._busiest(block) for block in traffic.blocks}
        times = [(s * traffic.blocks[x], x, family) for x in busy for family, s in busy[x].items()]
        if not times:
            return object()
        longest, block, family = max(times, key=lambda time: time[0])
        rest = totals({other: s} for s, x, other in times if (x, other) != (block, family))
        return (
            block if family not in rest and max(rest.values(), default=0) <= longest else object()
        )

    def _busiest(self, block: LoadBlock) -> dict[int, float]:
        if block not in self._busy:
            self._busy[block] = busiest(self.fabric, block.links, block.load)
        return self._busy[block]

    def _phase(self, algorithm: str, batch: Batch, phase: Phase) -> Traffic:
        key = (batch.fingerprint, phase.fingerprint)
        if key not in self._routed:
            meshed = phase.sources is None
            routed, hops = self._step(batch, phase)
            once, ringed = np.zeros((2, 1 + len(HOPS)))
            if phase.steps > 1:
                ringed += phase.steps * np.array([routed.mean_latency_s, *hops / (hops.sum() or 1)])
            else:
                farthest = np.arange(len(HOPS)) == np.flatnonzero(hops).max(initial=-1)
                once += [routed.longest_latency_s, *farthest]
            messages = float(phase.steps > 1 and hops[-1] > 0) * phase.steps
            largest = float(np.asarray(phase.share, np.float64).max(initial=0.0))
            self._routed[key] = Traffic(
                {block: scale * phase.steps for block, scale in routed.blocks.items()},
                {key: largest * float(batch.widths.max()) * phase.steps},
                once,
                ringed,
                int(phase.steps > 1),
                float(hops[-1]) / batch.members.shape[2] if meshed else messages,
                frozenset(),
            )
        traffic = self._routed[key]
        used = (i for block in traffic.blocks for i, _ in self.fabric.links.by_family(block.links))
        kinds = {self.fabric.links.families[i].kind for i in used}
        return replace(traffic, algorithms=frozenset((kind, algorithm) for kind in kinds))

    def _step(self, batch: Batch, phase: Phase) -> tuple[Routed, Floats]:
        """The route of a step, and how much of it goes over each kind of hop."""
        if batch.fingerprint not in self._layouts:
            self._layouts[batch.fingerprint] = self._laid_out(batch)
        endpoints, shifts, railed = self._layouts[batch.fingerprint]
        if railed:
            routed = self._along_rails(endpoints, batch, phase)
            hops = np.array([0.0, 0.0, endpoints.shape[1] * (endpoints.shape[1] - 1)])
        elif phase.sources is None:
            routed, hops = self._all_pairs(endpoints, batch.widths, phase)
        else:
            routed, hops = self._listed(endpoints, batch.widths, phase)
        if shifts is not None:
            routed = replace(routed, blocks=self._repeats.copied(routed.blocks, shifts))
        return routed, hops

    def _laid_out(self, batch: Batch) -> _Layout:
        endpoints = self.group.endpoints[batch.members].transpose(0, 2, 1).copy()
        cells, n, stretches = endpoints.shape
        if endpoints.size <= repeats.FEW_SENDS:
            return _Layout(endpoints, None, False)
        if period := self._repeats.period(endpoints.reshape(cells, -1)):
            return _Layout(endpoints[: period[0]].copy(), period[1], False)
        railed = stretches > 1 and self._repeats.railed(endpoints.reshape(cells * n, -1))
        return _Layout(endpoints, None, railed)

    def _along_rails(self, endpoints: Ints, batch: Batch, phase: Phase) -> Routed:
        cells, n, _ = endpoints.shape
        rails, whole = endpoints.reshape(cells * n, -1), float(batch.widths.sum())
        share = np.asarray(phase.share, np.float64)
        if phase.sources is None:
            first = route_all_pairs(self.fabric, endpoints[..., 0], float(share) * whole)
            ends_at = [np.full(cells * n, share * (n - 1))] * 2
        else:
            ends = [np.asarray(x, np.int64) for x in (phase.sources, phase.targets)]
            share = np.tile(np.broadcast_to(share, ends[0].shape), cells)
            ends = [(np.arange(cells)[:, None] * n + x).ravel() for x in ends]
            first = route(self.fabric, rails[ends[0], 0], rails[ends[1], 0], share * whole)
            ends_at = [np.bincount(x, share, cells * n) for x in ends]
        return self._repeats.along_rails(rails, batch.widths, batch.fingerprint, first, ends_at)

    def _listed(self, endpoints: Ints, widths: Floats, phase: Phase) -> tuple[Routed, Floats]:
        sources = endpoints[:, np.asarray(phase.sources, np.int64)]
        targets = endpoints[:, np.asarray(phase.targets, np.int64)].ravel()
        share = np.asarray(phase.share, np.float64)[..., None] * widths
        share, sources = np.broadcast_to(share, sources.shape).ravel(), sources.ravel()
        chip, domain = self.group.strides[1], self.group.strides[-1]
        apart = sources // domain != targets // domain
        on_chip = sources // chip == targets // chip if chip > 1 else sources == targets
        weight = share if share.any() else np.ones(len(share))
        hops = np.array([weight.sum(where=x) for x in (on_chip, ~(on_chip | apart), apart)])
        return self._repeats.route(sources, targets, share, apart), hops

    def _all_pairs(self, endpoints: Ints, widths: Floats, phase: Phase) -> tuple[Routed, Floats]:
        fabric, endpoints = self.fabric, endpoints.transpose(0, 2, 1)
        n, share = endpoints.shape[2], float(np.asarray(phase.share))
        alike = np.unique(widths.round(15), return_inverse=True)[1]
        routes = [
            route_all_pairs(
                fabric, endpoints[:, rows].reshape(-1, n), share * widths[rows[0]], self.down
            )
            for _, rows in members(alike)
        ]
        links, load = routes[0].links, routes[0].load
        if len(routes) > 1:
            links, load = summed((x.links, x.load) for x in routes)
        if phase.in_switch:
            ports = fabric.links.locate(links)[2]
            load = np.where(
                ports == (IN if phase.in_switch == "sums" else OUT), load / (n - 1), load
            )
        chips = fabric.chip_of(endpoints[0, 0])
        sharing = (np.unique(x, return_counts=True)[1] for x in (chips, fabric.domain_of(chips)))
        pairs = [n, *(float(np.square(counts).sum()) for counts in sharing), float(n) ** 2]
        mean = max(x.mean_latency_s for x in routes)
        longest = max(x.longest_latency_s for x in routes)
        return Routed({LoadBlock(links, load): 1.0}, mean, longest), np.diff(pairs)


def _side_by_side(parts: list[Traffic]) -> Traffic:
    """Phases of different subgroups as one activity, which waits as long as the slowest."""
    if len(parts) == 1:
        return parts[0]
    slowest = max(parts, key=lambda part: tuple(part.waits + part.ring_waits))
    whole = merged(parts)
    return replace(
        whole,
        leads={tuple(whole.leads): max(whole.leads.values())},
        waits=slowest.waits,
        ring_waits=slowest.ring_waits,
        laps=max(part.laps for part in parts),
        messages=max(part.messages for part in parts),
    )
