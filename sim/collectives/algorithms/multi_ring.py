"""Parallel rings over all the links of each domain, and out through each of its NICs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sim.collectives.algorithms.channels import DomainRings, RingHops, rings_in_domain
from sim.collectives.algorithms.ring import RingChannel, Rings, ring_phases
from sim.collectives.group import Group
from sim.collectives.phase import Move, Phase, slice_bounds
from sim.fabric.arrays import Floats, Ints, kinds_of_run, members, summed


def multi_ring(op: str, group: Group) -> list[Phase] | None:
    if op not in ("reduce_scatter", "all_gather", "broadcast"):
        return None
    return ring_phases(op, group.cached(parallel_rings))


def kangaring(op: str, group: Group) -> list[Phase] | None:
    """Parallel rings that skip one rank of each pair on a chip, and so take half the steps.

    Each rank of a pair is on the rings for half of the buffer, and hands its partner the other
    half. Without pairs, this is `multi_ring`.
    """
    n = group.size
    if op not in ("reduce_scatter", "all_gather") or n < 4 or n % 2 or (group.cells[1] % 2).any():
        return multi_ring(op, group)
    first, second = group.order[::2], group.order[1::2]
    partner = np.empty(n, np.int64)
    partner[first], partner[second] = second, first
    half = group.part(first).cached(parallel_rings)

    def channels() -> Iterator[RingChannel]:
        for start, stop, order in half.channels():
            yield start / 2, stop / 2, first[order]
            yield (1 + start) / 2, (1 + stop) / 2, second[order]

    sources, targets = (np.concatenate([first[x], second[x]]) for x in (half.sources, half.targets))
    rings = Rings(sources, targets, np.tile(half.weight / 2, 2), n // 2, channels)
    adds = op == "reduce_scatter"

    def in_pairs(whole: bool) -> Phase:
        """An exchange within each pair: of a whole half of the buffer, or one slice of it."""

        def moves(_: int) -> Iterator[Move]:
            for start, on_rings in ((0.0, first), (0.5, second)):
                for member, other in zip(on_rings, partner[on_rings], strict=True):
                    source, target = (other, member) if whole == adds else (member, other)
                    for index in range(n) if whole else (other,):
                        yield source, target, *slice_bounds(index, n, start, start + 0.5)

        share = 0.5 if whole else 0.5 / n
        return Phase(np.arange(n), partner, share, adds=adds and whole, moves=moves)

    later = [*(ring_phases(op, rings, partner) or ()), in_pairs(whole=not adds)]
    return [in_pairs(whole=adds), *(replace(phase, joins=True) for phase in later)]


def is_limited(group: Group) -> bool:
    """Whether some domain of the group is too large to get all the rings that would fill it."""
    *_, domain_rings = group.cached(_rings_by_domain)
    return any(rings.limited for rings in domain_rings)


def parallel_rings(group: Group) -> Rings:
    """Rings that visit each domain in turn, and all the ranks of each chip on the way."""
    order, chip_starts = group.order, group.cells[1]
    chip_ends = np.append(chip_starts[1:], group.size)
    # A ring enters a chip at its head rank and leaves at its tail.
    heads, tails = order[chip_starts], order[chip_ends - 1]
    bases, kinds, domain_rings = group.cached(_rings_by_domain)

    hops: list[RingHops] = []

    def add_hops(pattern: RingHops, here: Ints, there: Ints) -> None:
        sources, targets = tails[here[:, None] + pattern[0]], heads[there[:, None] + pattern[1]]
        hops.append((sources.ravel(), targets.ravel(), np.tile(pattern[2], len(here))))

    if len(bases) == 1:
        add_hops(domain_rings[0].closed_hops, bases, bases)
    else:
        for kind, domains in members(kinds):
            add_hops(domain_rings[kind].open_hops, bases[domains], bases[domains])
        for pair, domains in members(kinds * len(domain_rings) + np.roll(kinds, -1)):
            leaving, entering = divmod(pair, len(domain_rings))
            between = _between_domains(domain_rings[leaving], domain_rings[entering])
            add_hops(between, bases[domains], bases[(domains + 1) % len(bases)])
    inside = np.flatnonzero(group.chips[order[1:]] == group.chips[order[:-1]])
    hops.append((order[inside], order[inside + 1], np.ones(len(inside))))

    def channels() -> Iterator[RingChannel]:
        bounds = _channel_bounds(domain_rings)
        chips_at = [
            rings.chips_at((bounds[:-1] + bounds[1:]) / 2, slice(None)) for rings in domain_rings
        ]
        chips = np.hstack([base + chips_at[kind] for base, kind in zip(bases, kinds, strict=True)])
        for start, stop, row in zip(bounds[:-1], bounds[1:], chips, strict=True):
            yield start, stop, np.concatenate([order[chip_starts[c] : chip_ends[c]] for c in row])

    sources, targets, weight = map(np.concatenate, zip(*hops, strict=True))
    return Rings(sources, targets, weight, group.size, channels)


def _rings_by_domain(group: Group) -> tuple[Ints, Ints, list[DomainRings]]:
    """For each domain, its first chip and an index into the distinct `DomainRings`; and those."""
    domain, heads = group.fabric.domain, group.order[group.cells[1]]
    bases = np.searchsorted(group.cells[1], group.cells[group.nic_level])
    patterns = kinds_of_run(group.chips[heads] % domain.chips, bases)
    ends = np.append(bases[1:], len(heads))
    found: dict[DomainRings, int] = {}
    kinds = np.empty(len(bases), np.int64)
    for _, alike in members(patterns):
        places = group.coordinates(heads[bases[alike[0]] : ends[alike[0]]])
        kinds[alike] = found.setdefault(rings_in_domain(domain.dimensions, places), len(found))
    return bases, kinds, list(found)


def _channel_bounds(domain_rings: list[DomainRings]) -> Floats:
    """Every point in the buffer at which a channel of any of these begins or ends."""
    bounds = np.sort(np.concatenate([[0.0], *(rings.bounds for rings in domain_rings)]))
    kept: Floats = bounds[np.diff(bounds, prepend=-1.0) > 1e-13]
    return kept


def _between_domains(leaving: DomainRings, entering: DomainRings) -> RingHops:
    """The hops from where each ring leaves one domain to where it enters the next."""
    bounds = _channel_bounds([leaving, entering])
    middles, n = (bounds[:-1] + bounds[1:]) / 2, len(entering.points)
    ends = leaving.chips_at(middles, slice(-1, None)) * n + entering.chips_at(middles, slice(1))
    pairs, weight = summed([(ends.ravel(), np.diff(bounds))])
    return pairs // n, pairs % n, weight
