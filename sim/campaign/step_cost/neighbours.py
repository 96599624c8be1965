"""Which jobs are in each other's way on the fabric."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sim.campaign.step_cost.estimates import StepSample
from sim.fabric.arrays import Floats, Ints
from sim.fabric.topology import Fabric


class TrunkUse(NamedTuple):
    """What a job puts on the trunks of one tier."""

    groups: Ints
    busy_s: Floats
    """How long it would keep each busy in a step, alone."""


def thin_tiers(fabric: Fabric, faulty: Iterable[str]) -> list[int]:
    """The tiers whose trunks can hold a job up, and so where it matters which groups it has."""
    nic, named = fabric.cluster.nic, set(faulty)
    return [
        index
        for index, tier in enumerate(fabric.cluster.tiers)
        if nic and (tier.uplink or tier.oversubscription > 1 or tier.latency or tier.name in named)
    ]


def traffic(fabric: Fabric, tier: int, sample: StepSample, chips: Ints) -> TrunkUse:
    """A group's traffic is that of the sample's groups that hold as many of the job's chips."""
    known, filled = np.unique(fabric.group_of(tier, sample.chips), return_counts=True)
    sent = [
        sample.cost.trunks.get((fabric.trunks[tier].name, group), 0.0) for group in known.tolist()
    ]
    sizes, which = np.unique(filled, return_inverse=True)
    means = np.bincount(which, sent) / np.bincount(which)
    groups, counts = np.unique(fabric.group_of(tier, chips), return_counts=True)
    step_bytes = np.interp(counts, [0, *sizes], [0.0, *means])
    return TrunkUse(groups, step_bytes / np.asarray(fabric.trunks[tier].capacity)[groups])


def crowding(loads: Sequence[TrunkUse], step_s: Sequence[float]) -> list[Floats]:
    """For each job and each of its trunks, how many times slower its neighbours make that trunk.

    Flows share a trunk equally. A neighbour with the same step time is in lockstep, as in a replay,
    and is there for all of the job's burst that its own covers. Any other is there as often as it
    is sending at all.
    """
    groups = np.unique(np.concatenate([load.groups for load in loads]))
    busy_s = np.zeros((len(loads), len(groups)))
    columns = [groups.searchsorted(load.groups) for load in loads]
    for row, load, mine in zip(busy_s, loads, columns, strict=True):
        row[mine] = load.busy_s
    seconds, found = np.array(step_s), []
    for index, mine in enumerate(columns):
        in_lockstep = np.abs(seconds / seconds[index] - 1) < 1e-6
        spans = np.where(in_lockstep[:, None], busy_s[index, mine], seconds[:, None])
        present = np.minimum(busy_s[:, mine], spans) / np.maximum(spans, 1e-300)
        found.append(np.maximum(present.sum(axis=0), 1.0))
    return found


class Neighbours:
    """Jobs at work, by index, joined by seams: the trunks, nodes and domains that they share."""

    def __init__(self, fabric: Fabric, tiers: Sequence[int], *, closely: bool) -> None:
        self._fabric, self._tiers, self._closely = fabric, tiers, closely
        self._users: dict[Hashable, dict[int, None]] = defaultdict(dict)
        self._seams: dict[int, list[Hashable]] = {}

    def seams(self, chips: Ints) -> list[Hashable]:
        fabric, found = self._fabric, []
        for tier in self._tiers:
            if len(groups := np.unique(fabric.group_of(tier, chips)).tolist()) > 1:
                found += [(tier, group) for group in groups]
        parts: list[Hashable] = []
        if self._closely and len(chips) > 1:
            if fabric.node_nics % fabric.node_chips:
                parts += _part_used("node", chips, fabric.node_chips)
            if any(x.wiring in ("ring", "graph") for x in fabric.domain.dimensions):
                parts += _part_used("domain", chips, fabric.domain.chips)
        return [*found, *parts]

    def move(self, job: int, seams: list[Hashable]) -> list[int]:
        """Give a job these seams in place of its old ones. Returns the neighbours that it had."""
        old = self._seams.get(job, [])
        if seams is old:
            return []
        for seam in old:
            del self._users[seam][job]
        had = [other for seam in old for other in self._users[seam]]
        for seam in seams:
            self._users[seam][job] = None
        self._seams[job] = seams
        if not seams:
            del self._seams[job]
        return had

    def circles(self, jobs: Iterable[int]) -> Iterator[list[int]]:
        """These jobs with their neighbours, and theirs, in sets that do not touch each other."""
        seen: set[Hashable] = set()
        for first in jobs:
            if first in seen:
                continue
            seen.add(first)
            circle = [first]
            for job in circle:
                for seam in self._seams.get(job, ()):
                    if seam not in seen:
                        circle += [other for other in self._users[seam] if other not in seen]
                        seen.update(self._users[seam], [seam])
            yield sorted(circle)


def _part_used(level: str, chips: Ints, size: int) -> list[Hashable]:
    parts, counts = np.unique(chips // size, return_counts=True)
    return [(level, part) for part in parts[counts < size].tolist()]
