"""Routes phases onto the fabric: the load on each link, and the hops that add latency."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from sim.collectives.group import Group
from sim.collectives.hierarchy import LevelOp, Subgroups
from sim.collectives.phase import Phase
from sim.fabric.arrays import Floats, Ints, members, summed
from sim.fabric.links import IN, OUT, Down
from sim.fabric.routing import repeats
from sim.fabric.routing.all_pairs import route_all_pairs
from sim.fabric.routing.repeats import LoadBlock, LoadBlocks, Repeats, Routed, totals
from sim.fabric.routing.sends import route
from sim.fabric.topology import Fabric
from sim.spec.library import HOPS


@dataclass(frozen=True, eq=False)
class RawFlow:
    """A flow before the library's overheads. Loads are for each byte of the collective's size."""

    blocks: LoadBlocks
    """Its load, as a weighted sum of blocks that other flows may share."""
    largest_sends: Mapping[Hashable, float]
    """For each distinct set of sends in it, the bytes of the largest send."""
    latency_terms: Floats
    """For its one-step phases: the links' latency, then the steps over each of `HOPS`."""
    ring_latency_terms: Floats
    """The same for its phases of many steps, such as rings, whose latency a library may hide."""
    laps: int
    """How many phases of many steps it has. A ring all-reduce has two."""
    messages: float
    """How many messages a rank of a ring or a mesh sends through its NIC, one after another."""
    algorithms: frozenset[tuple[str, str]]
    """(kind of link, algorithm) for each kind of link that it uses."""
    approximations: Mapping[str, str] = field(default_factory=dict)


def merged(parts: Sequence[RawFlow]) -> RawFlow:
    """Consecutive flows as one, with their loads and latencies summed."""
    if len(parts) == 1:
        return parts[0]
    return RawFlow(
        totals(part.blocks for part in parts),
        totals(part.largest_sends for part in parts),
        np.sum([part.latency_terms for part in parts], axis=0),
        np.sum([part.ring_latency_terms for part in parts], axis=0),
        sum(part.laps for part in parts),
        sum(part.messages for part in parts),
        frozenset().union(*(part.algorithms for part in parts)),
        {name: detail for part in parts for name, detail in part.approximations.items()},
    )


def busiest(fabric: Fabric, links: Ints, load: Floats) -> dict[int, float]:
    """For each link family, by index, the seconds that its busiest link needs for this load."""
    found = {}
    for index, part in fabric.links.by_family(links):
        capacity = fabric.links.families[index].capacity
        if isinstance(capacity, np.ndarray):
            capacity = fabric.links.capacity(links[part])
        found[index] = float(np.max(load[part] / capacity))
    return found


class _Endpoints(NamedTuple):
    """The endpoints of a `Subgroups`, and the symmetry that makes them quicker to route."""

    endpoints: Ints
    """By cell, member and shard. That order keeps the sends between two domains together."""
    shifts: Ints | None
    """If all domains are alike, each one's offset from the first, which alone is listed."""
    railed: bool
    """Whether all sends cross the network, and the shards' routes differ only in their NICs."""


class PhaseRouter:
    """Routes one group's phases round the links that are `down`, and caches the routes."""

    def __init__(self, group: Group, down: Down = frozenset()) -> None:
        self.group, self.fabric, self.down = group, group.fabric, down
        self.clear()

    def clear(self) -> None:
        """Empty the caches."""
        self._repeats = Repeats(self.fabric, self.down)
        self._routed: dict[Hashable, RawFlow] = {}
        self._endpoints: dict[Hashable, _Endpoints] = {}

    def raw_flows(self, level_op: LevelOp, streamed: bool) -> list[RawFlow]:
        """A level op's flows, in order. The n-th phases of all its subgroups run at once.

        Consecutive phases are one flow if they make the same sends, if one `joins` the other, or if
        the library is `streamed`.
        """
        found: list[list[RawFlow]] = []
        for index in range(max((len(phases) for _, phases in level_op.work), default=0)):
            now = [(x, phases[index]) for x, phases in level_op.work if index < len(phases)]
            raw = _concurrent([self._phase(level_op.algorithm, *each) for each in now])
            joins = streamed or any(phase.joins for _, phase in now)
            if level_op.approximations:
                raw = replace(raw, approximations=level_op.approximations)
            before = found[-1][-1] if found else None
            if before and (joins or before.largest_sends.keys() == raw.largest_sends.keys()):
                found[-1].append(raw)
            else:
                found.append([raw])
        return [merged(parts) for parts in found]

    def _phase(self, algorithm: str, subgroups: Subgroups, phase: Phase) -> RawFlow:
        key = (subgroups.fingerprint, phase.fingerprint)
        if key not in self._routed:
            all_pairs = phase.sources is None
            routed, hops = self._step(subgroups, phase)
            single, repeated = np.zeros((2, 1 + len(HOPS)))
            if phase.steps > 1:
                repeated += phase.steps * np.array(
                    [routed.mean_latency_s, *hops / (hops.sum() or 1)]
                )
            else:
                farthest = np.arange(len(HOPS)) == np.flatnonzero(hops).max(initial=-1)
                single += [routed.longest_latency_s, *farthest]
            messages = float(phase.steps > 1 and hops[-1] > 0) * phase.steps
            largest = float(np.asarray(phase.share, np.float64).max(initial=0.0))
            self._routed[key] = RawFlow(
                {block: scale * phase.steps for block, scale in routed.blocks.items()},
                {key: largest * float(subgroups.widths.max()) * phase.steps},
                single,
                repeated,
                int(phase.steps > 1),
                float(hops[-1]) / subgroups.members.shape[2] if all_pairs else messages,
                frozenset(),
            )
        raw = self._routed[key]
        used = (i for block in raw.blocks for i, _ in self.fabric.links.by_family(block.links))
        kinds = {self.fabric.links.families[i].kind for i in used}
        return replace(raw, algorithms=frozenset((kind, algorithm) for kind in kinds))

    def _step(self, subgroups: Subgroups, phase: Phase) -> tuple[Routed, Floats]:
        """The route of one step, and the weight of its sends over each kind of hop in `HOPS`."""
        if subgroups.fingerprint not in self._endpoints:
            self._endpoints[subgroups.fingerprint] = self._endpoints_of(subgroups)
        endpoints, shifts, railed = self._endpoints[subgroups.fingerprint]
        if railed:
            routed = self._along_rails(endpoints, subgroups, phase)
            hops = np.array([0.0, 0.0, endpoints.shape[1] * (endpoints.shape[1] - 1)])
        elif phase.sources is None:
            routed, hops = self._all_pairs(endpoints, subgroups.widths, phase)
        else:
            routed, hops = self._listed_sends(endpoints, subgroups.widths, phase)
        if shifts is not None:
            routed = replace(routed, blocks=self._repeats.copied(routed.blocks, shifts))
        return routed, hops

    def _endpoints_of(self, subgroups: Subgroups) -> _Endpoints:
        endpoints = self.group.endpoints[subgroups.members].transpose(0, 2, 1).copy()
        cells, n, shards = endpoints.shape
        if endpoints.size <= repeats.FEW_SENDS:
            return _Endpoints(endpoints, None, False)
        if period := self._repeats.period(endpoints.reshape(cells, -1)):
            return _Endpoints(endpoints[: period[0]].copy(), period[1], False)
        railed = shards > 1 and self._repeats.railed(endpoints.reshape(cells * n, -1))
        return _Endpoints(endpoints, None, railed)

    def _along_rails(self, endpoints: Ints, subgroups: Subgroups, phase: Phase) -> Routed:
        """Route the first shard's sends, and derive the other shards' from them."""
        cells, n, _ = endpoints.shape
        rails, whole = endpoints.reshape(cells * n, -1), float(subgroups.widths.sum())
        share, down = np.asarray(phase.share, np.float64), self._repeats.sites_down
        if phase.sources is None:
            first = route_all_pairs(self.fabric, endpoints[..., 0], float(share) * whole, down)
            ends_at = [np.full(cells * n, share * (n - 1))] * 2
        else:
            ends = [np.asarray(x, np.int64) for x in (phase.sources, phase.targets)]
            share = np.tile(np.broadcast_to(share, ends[0].shape), cells)
            ends = [(np.arange(cells)[:, None] * n + x).ravel() for x in ends]
            first = route(self.fabric, rails[ends[0], 0], rails[ends[1], 0], share * whole, down)
            ends_at = [np.bincount(x, share, cells * n) for x in ends]
        return self._repeats.along_rails(
            rails, subgroups.widths, subgroups.fingerprint, first, ends_at
        )

    def _listed_sends(self, endpoints: Ints, widths: Floats, phase: Phase) -> tuple[Routed, Floats]:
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


def _concurrent(parts: list[RawFlow]) -> RawFlow:
    """Phases that different subgroups run at once, as one flow with the slowest's latency."""
    if len(parts) == 1:
        return parts[0]
    slowest = max(parts, key=lambda part: tuple(part.latency_terms + part.ring_latency_terms))
    whole = merged(parts)
    return replace(
        whole,
        largest_sends={tuple(whole.largest_sends): max(whole.largest_sends.values())},
        latency_terms=slowest.latency_terms,
        ring_latency_terms=slowest.ring_latency_terms,
        laps=max(part.laps for part in parts),
        messages=max(part.messages for part in parts),
    )
