"""Cache keys for step costs, which are the same wherever a job of one shape has landed."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sim.campaign.allocation import Allocation
from sim.campaign.pool import Slowdown
from sim.campaign.template import JobTemplate
from sim.fabric.arrays import NO_INTS, Floats, Ints, firsts
from sim.fabric.topology import Fabric

_RESOLUTION = 0.002
"""Speeds that are this close count as one."""


class JobOnChips(NamedTuple):
    """A training job on its chips."""

    template: JobTemplate
    allocation: Allocation


class FeltSlowdown(NamedTuple):
    """A fault as one job feels it."""

    slowdown: Slowdown
    chips: Ints
    """Those at work that it touches."""
    positions: Ints
    """Theirs, in the job's full rank order."""

    @property
    def slows_chips(self) -> bool:
        return self.slowdown.part.kind in ("chip", "node", "group")

    @property
    def slows_network(self) -> bool:
        return self.slowdown.part.kind != "chip"


def felt_slowdowns(allocation: Allocation) -> list[FeltSlowdown]:
    touched = ((x, allocation.at_work_among(x.chips)) for x in allocation.slowdowns)
    return [FeltSlowdown(x, chips, allocation.positions(chips)) for x, chips in touched]


def chip_factors(felt: Iterable[FeltSlowdown]) -> tuple[Ints, Ints, Floats]:
    """Each slowed chip, its position, and the product of its faults."""
    some = [x for x in felt if x.slows_chips]
    if not some:
        return NO_INTS, NO_INTS, np.empty(0)
    chips, first, which = np.unique(
        np.concatenate([x.chips for x in some]), return_index=True, return_inverse=True
    )
    factors = np.ones(len(chips))
    each = np.repeat([x.slowdown.factor for x in some], [len(x.chips) for x in some])
    np.multiply.at(factors, which, each)
    return chips, np.concatenate([x.positions for x in some])[first], factors


def stage_speeds(template: JobTemplate, positions: Ints, speeds: Floats, rest: float) -> Floats:
    """The slowest chip of each stage, in a row for each replica set at these positions."""
    sets, row = np.unique(template.replica_set_of(positions), return_inverse=True)
    slowest = np.full((len(sets), template.step.layout.pp), rest)
    np.minimum.at(slowest, (row, template.stage_of(positions)), speeds)
    return slowest


def exact_shape(fabric: Fabric, chips: Ints) -> Hashable:
    """Which of the chips share a node, a domain and a group, and where each is inside them."""
    levels = [fabric.node_of(chips), fabric.domain_of(chips)]
    levels += [fabric.group_of(tier, chips) for tier in range(len(fabric.trunks))]
    inside = chips % math.lcm(fabric.node_chips, fabric.domain.chips)
    thinness = [
        np.asarray(trunks.capacity)[groups]
        for trunks, groups in zip(fabric.trunks, levels[2:], strict=True)
    ]
    return b"".join(x.tobytes() for x in (inside, *map(_in_order_met, levels), *thinness))


def rough_shape(fabric: Fabric, tiers: Iterable[int], chips: Ints) -> Hashable:
    """How many domains and groups the chips are in, to the nearest power of two or so."""
    domains = len(np.unique(fabric.domain_of(chips)))
    scattered = math.ceil(math.log2(domains / -(-len(chips) // fabric.domain.chips)))
    groups = (len(np.unique(fabric.group_of(tier, chips))) for tier in tiers)
    return scattered, *(math.ceil(math.log2(count)) for count in groups)


def tidied(fabric: Fabric, chips: Ints) -> Ints:
    """As many chips in whole domains, nearby. A large ragged placement is slow to simulate."""
    size, domains = fabric.domain.chips, np.unique(fabric.domain_of(chips))
    kept = domains[np.linspace(0, len(domains) - 1, -(-len(chips) // size)).round().astype(int)]
    whole: Ints = (kept[:, None] * size + np.arange(size)).ravel()[: len(chips)]
    return whole if whole[-1] < fabric.chips else chips


def cache_key(fabric: Fabric, jobs: Sequence[JobOnChips], speeds: Floats | None) -> Hashable:
    """The jobs' placement shapes and rounded slowdowns."""
    placements = [job.allocation.chips_at_work() for job in jobs]
    healths = [
        _health(fabric, job, chips, speeds) for job, chips in zip(jobs, placements, strict=True)
    ]
    return exact_shape(fabric, np.concatenate(placements)), *healths


def _health(fabric: Fabric, job: JobOnChips, chips: Ints, speeds: Floats | None) -> Hashable:
    template, felt = job.template, felt_slowdowns(job.allocation)
    order = job.allocation.positions(chips)
    left = np.ones(len(chips)) if speeds is None else speeds[chips]
    _, positions, factors = chip_factors(felt)
    left[np.searchsorted(order, positions)] *= factors
    stages = _rounded(stage_speeds(template, order, left, math.inf))
    # Replica sets are alike, so it matters neither which are slow in some way, nor how many.
    compute = frozenset(map(bytes, stages))
    network = sorted(_on_network(fabric, template, x) for x in felt if x.slows_network)
    nodes = _in_order_met(np.array([fault[-1] for fault in network], np.int64))
    return (
        template,
        job.allocation.replica_sets,
        compute,
        tuple(x[:-1] for x in network),
        nodes.tobytes(),
    )


def _on_network(fabric: Fabric, template: JobTemplate, felt: FeltSlowdown) -> tuple[str | int, ...]:
    """A network fault: what it is, which roles it touches, and last its node."""
    part, span = felt.slowdown.part, math.lcm(fabric.node_chips, fabric.domain.chips)
    where = [chip % span for chip in part.link or felt.chips[:1].tolist()]
    if part.nic is not None:
        where.append(part.nic % fabric.node_nics)
    if trunk := part.uplink or part.group:
        where += [int(felt.positions.min()), [x.name for x in fabric.trunks].index(trunk[0])]
    stages = template.stage_of(felt.positions)
    factor = int(_rounded(np.array(felt.slowdown.factor)))
    node = int(felt.chips[0]) // fabric.node_chips
    return part.kind, factor, int(stages.min()), int(stages.max()), *where, node


def _rounded(speeds: Floats) -> Ints:
    return np.round(np.log(np.maximum(speeds, 1e-300)) / _RESOLUTION).astype(np.int64)


def _in_order_met(labels: Ints) -> Ints:
    """Each label replaced by the position at which it first appears."""
    which = np.unique(labels, return_inverse=True)[1]
    return firsts(which)[which]
