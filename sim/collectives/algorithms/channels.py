"""Parallel rings (NCCL's channels) through a group's chips in one domain, to load all links evenly.

Those chips usually form a grid. Take one cycle through the grid as a base ring: its copies, shifted
to start at every chip and run both ways, load all links of a dimension equally. With one base ring
for each dimension, suitably weighted, the dimensions are loaded in proportion to their bandwidth.

A full mesh or a graph has more links than one cycle along that dimension uses. So the rings are
repeated with the chips relabelled, in the order of each of several cycles that cover those links.
"""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache

import networkx as nx
import numpy as np

from sim.fabric.arrays import Floats, Ints, summed
from sim.spec.site_keys import Dimension

_MOST_HOPS = 1 << 20
"""Chips × relabellings is kept below this, so very large meshes and graphs get fewer rings."""
_MOST_GRAPH_CYCLES = 16
_SEARCH_STEPS = 20_000
"""The search for one Hamiltonian cycle gives up after about this many steps."""

RingHops = tuple[Ints, Ints, Floats]
"""Sources, targets, and the share of the buffer whose rings make each hop."""


@dataclass(frozen=True, eq=False)
class DomainRings:
    """The rings of one domain: every shift of every base ring, under every relabelling.

    Chips are numbered from 0 in rising order.
    """

    shape: tuple[int, ...]
    """The grid, outermost dimension first."""
    base_rings: Ints
    """Grid coordinates, indexed by base ring, position along it and axis."""
    weights: Floats
    """Each base ring's share of the buffer."""
    labels: Ints
    """The relabellings. Each row gives the chip at every point of the grid."""
    limited: bool = False
    """Whether `_MOST_HOPS` left some relabellings out."""

    @cached_property
    def points(self) -> Ints:
        return np.indices(self.shape).reshape(len(self.shape), -1).T

    def _flat(self, points: Ints) -> Ints:
        axes = tuple(np.moveaxis(points, -1, 0))
        return np.asarray(np.ravel_multi_index(axes, self.shape, mode="wrap"))

    @cached_property
    def closed_hops(self) -> RingHops:
        """The hops of all rings."""
        return self._hops(closed=True)

    @cached_property
    def open_hops(self) -> RingHops:
        """The same, without the one from the last chip back to the first."""
        return self._hops(closed=False)

    def _hops(self, closed: bool) -> RingHops:
        n = len(self.points)
        ahead = self._flat(np.roll(self.base_rings, -1, axis=1) - self.base_rings)[
            :, : n - (not closed)
        ]
        offsets, weight = summed([(ahead, self.weights[:, None] / self.labels.size)])
        targets = self.labels[:, self._flat(self.points[offsets, None] + self.points)]
        pairs, weight = summed([(self.labels[:, None] * n + targets, weight[:, None])])
        return pairs // n, pairs % n, weight

    @cached_property
    def bounds(self) -> Floats:
        """Where each ring's part of the buffer ends, by shift, relabelling and base ring."""
        bounds: Floats = np.cumsum(np.tile(self.weights, self.labels.size))
        return bounds / float(bounds[-1])

    def chips_at(self, places: Floats, which: slice) -> Ints:
        """For each of these `places` in the buffer, the chips at positions `which` of its ring."""
        rest, base = np.divmod(np.searchsorted(self.bounds, places), len(self.base_rings))
        shift, label = np.divmod(rest, len(self.labels))
        points = self.base_rings[:, which][base] + self.points[shift, None]
        found: Ints = self.labels[label[:, None], self._flat(points)]
        return found


def rings_in_domain(dimensions: tuple[Dimension, ...], coordinates: Ints) -> DomainRings:
    """The rings through the chips at these coordinates, which are in rising order."""
    used = [tuple(sorted(set(column))) for column in coordinates.T.tolist()]
    if len(coordinates) == 1 or math.prod(map(len, used)) != len(coordinates):
        return _both_ways(len(coordinates))
    axes = [(x, places) for x, places in zip(dimensions, used, strict=True) if len(places) > 1]
    return _grid(tuple(reversed(axes)))


@lru_cache(maxsize=256)
def _both_ways(n: int) -> DomainRings:
    """One ring in chip order and its reverse, for chips that form no grid."""
    chips = np.arange(n)
    return DomainRings((n,), np.array([chips, -chips])[..., None], np.full(2, 0.5), chips[None])


@lru_cache(maxsize=64)
def _grid(axes: tuple[tuple[Dimension, tuple[int, ...]], ...]) -> DomainRings:
    """The rings of a grid. Each axis is a dimension, with the coordinates that are used on it."""
    shape = tuple(len(places) for _, places in axes)
    most = max(1, _MOST_HOPS // math.prod(shape))
    # One cycle more than can be used shows whether the limit leaves any out.
    cycles, capacity = zip(*(_cycles(x, places, most + 1) for x, places in axes), strict=True)
    relabellings = math.lcm(*map(len, cycles))
    by_speed = sorted(range(len(axes)), key=lambda axis: -capacity[axis])
    base_rings = np.array(
        [_grid_cycle(shape, [a, *(b for b in by_speed if b != a)]) for a in by_speed]
    )
    usage = (np.roll(base_rings, -1, axis=1) != base_rings).mean(axis=1)
    weights = np.linalg.lstsq(usage.T, np.array(capacity) / sum(capacity))[0]
    base_rings, weights = base_rings[weights > 1e-12], weights[weights > 1e-12]
    if any(x.wiring != "switch" and len(places) > 2 for x, places in axes):
        base_rings, weights = np.concatenate([base_rings, -base_rings]), np.tile(weights, 2)
    labels = [
        np.arange(math.prod(shape)).reshape(shape)[np.ix_(*(c[i % len(c)] for c in cycles))].ravel()
        for i in range(min(most, relabellings))
    ]
    return DomainRings(
        shape, base_rings, weights / weights.sum(), np.array(labels), relabellings > most
    )


def _grid_cycle(shape: tuple[int, ...], axes: list[int]) -> Ints:
    """A cycle through every grid point in unit steps, most of them along the first of `axes`."""
    cycle = np.zeros((1, len(shape)), np.int64)
    for axis in axes:
        stride, rows = np.eye(len(shape), dtype=np.int64)[axis], range(shape[axis])
        # An odd number of rows ends on the far side, so the first column is kept for the way back.
        back = int(len(cycle) > 1 and shape[axis] % 2)
        sweeps = [cycle[back:][:: -1 if row % 2 else 1] + row * stride for row in rows]
        home = [cycle[:back] + row * stride for row in reversed(rows[1:])]
        cycle = np.concatenate([cycle[:back], *sweeps, *home])
    return cycle


def _cycles(dimension: Dimension, places: tuple[int, ...], most: int) -> tuple[list[Ints], float]:
    """Cycles that cover the links among `places`, and the bandwidth that a chip has on them."""
    n = len(places)
    if n > 2 and dimension.wiring == "full_mesh":
        # Walecki's construction: the rotations of a zigzag through all chips but one, each closed
        # through that one, use every link twice.
        zigzag = (np.arange(1, n) // 2) * (-1) ** np.arange(1, n)
        turns = range(min(n - 1, most))
        cycles = [np.append((zigzag + t) % (n - 1), n - 1) for t in turns]
        return cycles, (n - 1) * dimension.bandwidth
    if n > 2 and dimension.edges:
        index = {place: i for i, place in enumerate(places)}
        graph: nx.Graph[int] = nx.empty_graph(n)
        graph.add_edges_from(
            (index[u], index[v]) for u, v in dimension.edges if {u, v} <= index.keys()
        )
        degree = max(1.0, 2 * graph.number_of_edges() / n)
        cycles = _graph_cycles(graph, min(most, _MOST_GRAPH_CYCLES, 2 * math.ceil(degree)))
        return cycles, degree * dimension.bandwidth
    if dimension.wiring != "ring" or dimension.size == 2:
        return [np.arange(n)], dimension.bandwidth
    # On a ring, members that are g chips apart are assumed to share links with g - 1 other groups.
    gaps = np.diff(places, append=places[0] + dimension.size)
    return [np.arange(n)], (1 + (gaps.min() == gaps.max())) * dimension.bandwidth / int(gaps.min())


def _graph_cycles(graph: "nx.Graph[int]", count: int) -> list[Ints]:
    """Hamiltonian cycles that share few edges or, if none is found, a depth-first order."""
    used: Counter[frozenset[int]] = Counter()
    cycles: list[Ints] = []
    best, lightest = 0, math.inf
    while len(cycles) < count and (cycle := _hamiltonian(graph, len(cycles) % len(graph), used)):
        cycles.append(np.array(cycle))
        used.update(map(frozenset, nx.utils.pairwise(cycle, cyclic=True)))
        if (load := max(used.values()) / len(cycles)) < lightest:
            best, lightest = len(cycles), load
    return cycles[:best] or [np.array(list(nx.dfs_preorder_nodes(graph)))]


def _hamiltonian(graph: "nx.Graph[int]", start: int, used: Counter[frozenset[int]]) -> list[int]:
    """A Hamiltonian cycle, or [] if a bounded backtracking search finds none.

    It tries the least used edges first, and then the chips with the fewest unvisited neighbours.
    """
    path = {start: None}

    def onward(here: int) -> list[int]:
        def rank(there: int) -> tuple[int, int]:
            return used[frozenset((here, there))], sum(v not in path for v in graph[there])

        closable = any(v not in path for v in graph[start])
        return sorted(
            (v for v in graph[here] if closable and v not in path), key=rank, reverse=True
        )

    choices = [onward(start)]
    for _ in range(_SEARCH_STEPS + len(graph)):
        if not choices:
            break
        if not choices[-1]:
            choices.pop()
            path.popitem()
            continue
        here = choices[-1].pop()
        path[here] = None
        if len(path) == len(graph) and graph.has_edge(here, start):
            return list(path)
        choices.append(onward(here))
    return []
