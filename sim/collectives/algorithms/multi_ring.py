"""Parallel rings over all the links of each domain, and out through each of its NICs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sim.collectives.algorithms.channels import Hops, Tours, tours_of
from sim.collectives.algorithms.ring import Lane, Rings, round_rings
from sim.collectives.group import Group
from sim.collectives.schedule import Move, Phase, stretch
from sim.fabric.arrays import Floats, Ints, kinds_of_run, members, summed


def multi_ring(op: str, group: Group) -> list[Phase] | None:
    if op not in ("reduce_scatter", "all_gather", "broadcast"):
        return None
    return round_rings(op, group.remembered(parallel_rings))


def kangaring(op: str, group: Group) -> list[Phase] | None:
    """Parallel rings that hop over one rank of each pair on a chip, and so take half the steps.

    Each rank of a pair is on the rings for half of the buffer. Without pairs, this is `multi_ring`.
    """
    n = group.size
    if op not in ("reduce_scatter", "all_gather") or n < 4 or n % 2 or (group.cells[1] % 2).any():
        return multi_ring(op, group)
    first, second = group.order[::2], group.order[1::2]
    partner = np.empty(n, np.int64)
    partner[first], partner[second] = second, first
    half = parallel_rings(Group(group.fabric, group.endpoints[first]))

    def lanes() -> Iterator[Lane]:
        for start, stop, order in half.lanes():
            yield start / 2, stop / 2, first[order]
            yield (1 + start) / 2, (1 + stop) / 2, second[order]

    sources, targets = (np.concatenate([first[x], second[x]]) for x in (half.sources, half.targets))
    rings = Rings(sources, targets, np.tile(half.weight / 2, 2), n // 2, lanes)
    adds = op == "reduce_scatter"

    def in_pairs(whole: bool) -> Phase:
        """Pass the whole of a rider's half of the buffer, or only its partner's slice of it."""

        def moves(_: int) -> Iterator[Move]:
            for start, riders in ((0.0, first), (0.5, second)):
                for rider, other in zip(riders, partner[riders], strict=True):
                    source, target = (other, rider) if whole == adds else (rider, other)
                    for index in range(n) if whole else (other,):
                        yield source, target, *stretch(index, n, start, start + 0.5)

        share = 0.5 if whole else 0.5 / n
        return Phase(np.arange(n), partner, share, adds=adds and whole, moves=moves)

    later = [*(round_rings(op, rings, partner) or ()), in_pairs(whole=not adds)]
    return [in_pairs(whole=adds), *(replace(phase, joins=True) for phase in later)]


def parallel_rings(group: Group) -> Rings:
    """Rings that tour each domain in turn, and pass through all of a chip's ranks as they go."""
    order, chip_starts = group.order, group.cells[1]
    chip_ends = np.append(chip_starts[1:], group.size)
    heads, tails = order[chip_starts], order[chip_ends - 1]
    bases = np.searchsorted(chip_starts, group.cells[group.nic_level])
    kinds, tours = _tours(group, heads, bases)

    hops: list[Hops] = []

    def repeat(these: Hops, here: Ints, there: Ints) -> None:
        sources, targets = tails[here[:, None] + these[0]], heads[there[:, None] + these[1]]
        hops.append((sources.ravel(), targets.ravel(), np.tile(these[2], len(here))))

    if len(bases) == 1:
        repeat(tours[0].hops(closed=True), bases, bases)
    else:
        for kind, domains in members(kinds):
            repeat(tours[kind].hops(closed=False), bases[domains], bases[domains])
        for pair, domains in members(kinds * len(tours) + np.roll(kinds, -1)):
            leaving, entering = divmod(pair, len(tours))
            between = _between(tours[leaving], tours[entering])
            repeat(between, bases[domains], bases[(domains + 1) % len(bases)])
    inside = np.flatnonzero(group.chips[order[1:]] == group.chips[order[:-1]])
    hops.append((order[inside], order[inside + 1], np.ones(len(inside))))

    def lanes() -> Iterator[Lane]:
        edges = _common_edges(tours)
        stops = [tour.stops((edges[:-1] + edges[1:]) / 2, slice(None)) for tour in tours]
        chips = np.hstack([base + stops[kind] for base, kind in zip(bases, kinds, strict=True)])
        for start, stop, row in zip(edges[:-1], edges[1:], chips, strict=True):
            yield start, stop, np.concatenate([order[chip_starts[c] : chip_ends[c]] for c in row])

    sources, targets, weight = map(np.concatenate, zip(*hops, strict=True))
    return Rings(sources, targets, weight, group.size, lanes)


def _tours(group: Group, heads: Ints, bases: Ints) -> tuple[Ints, list[Tours]]:
    """The distinct tours, and the index of each domain's among them."""
    domain = group.fabric.domain
    patterns = kinds_of_run(group.chips[heads] % domain.chips, bases)
    ends = np.append(bases[1:], len(heads))
    found: dict[Tours, int] = {}
    kinds = np.empty(len(bases), np.int64)
    for _, alike in members(patterns):
        places = group.coordinates(heads[bases[alike[0]] : ends[alike[0]]])
        kinds[alike] = found.setdefault(tours_of(domain.dimensions, places), len(found))
    return kinds, list(found)


def _common_edges(tours: list[Tours]) -> Floats:
    edges = np.sort(np.concatenate([[0.0], *(tour.edges for tour in tours)]))
    kept: Floats = edges[np.diff(edges, prepend=-1.0) > 1e-13]
    return kept


def _between(leaving: Tours, entering: Tours) -> Hops:
    """The hops from where each ring leaves one domain to where it enters the next."""
    edges = _common_edges([leaving, entering])
    middles, n = (edges[:-1] + edges[1:]) / 2, len(entering.points)
    ends = leaving.stops(middles, slice(-1, None)) * n + entering.stops(middles, slice(1))
    pairs, weight = summed([(ends.ravel(), np.diff(edges))])
    return pairs // n, pairs % n, weight
