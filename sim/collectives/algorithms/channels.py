"""Tours of the chips that a group has in one domain, which together load all of its links evenly.

Those chips usually form a grid. A snake through the grid, shifted to start at every chip and run
both ways, loads all links of a dimension alike. One snake for each dimension, suitably weighted,
then loads the dimensions in proportion to their bandwidth.
"""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache

import networkx as nx
import numpy as np

from sim.fabric.arrays import Floats, Ints, summed
from sim.spec.cluster import Dimension

_MOST_HOPS = 1 << 20
"""Large meshes and graphs get fewer cycles, so that their hops stay below this."""
_SEARCH_STEPS = 20_000

Hops = tuple[Ints, Ints, Floats]
"""Sources, targets, and the share of the tours that make each hop."""


@dataclass(frozen=True, eq=False)
class Tours:
    """Every shift of every snake, under every relabelling. Chips are numbered in rising order."""

    shape: tuple[int, ...]
    """The grid, outermost dimension first."""
    snakes: Ints
    """By snake, stop and axis."""
    weights: Floats
    labels: Ints
    """Each row gives the chip at every point of the grid."""

    @cached_property
    def points(self) -> Ints:
        return np.indices(self.shape).reshape(len(self.shape), -1).T

    def _flat(self, points: Ints) -> Ints:
        axes = tuple(np.moveaxis(points, -1, 0))
        return np.asarray(np.ravel_multi_index(axes, self.shape, mode="wrap"))

    def hops(self, closed: bool) -> Hops:
        """The hops of all tours, with or without the one from the last chip back to the first."""
        n = len(self.points)
        ahead = self._flat(np.roll(self.snakes, -1, axis=1) - self.snakes)[:, : n - (not closed)]
        offsets, weight = summed([(ahead, self.weights[:, None] / self.labels.size)])
        targets = self.labels[:, self._flat(self.points[offsets, None] + self.points)]
        pairs, weight = summed([(self.labels[:, None] * n + targets, weight[:, None])])
        return pairs // n, pairs % n, weight

    @cached_property
    def edges(self) -> Floats:
        """Where each tour's lane of the buffer ends. Tours go by shift, relabelling and snake."""
        edges: Floats = np.cumsum(np.tile(self.weights, self.labels.size))
        return edges / float(edges[-1])

    def stops(self, places: Floats, which: slice) -> Ints:
        """Some of the stops of the tours whose lanes hold these places, a row for each."""
        rest, snake = np.divmod(np.searchsorted(self.edges, places), len(self.snakes))
        shift, label = np.divmod(rest, len(self.labels))
        points = self.snakes[:, which][snake] + self.points[shift, None]
        found: Ints = self.labels[label[:, None], self._flat(points)]
        return found


def tours_of(dimensions: tuple[Dimension, ...], coordinates: Ints) -> Tours:
    """The tours of the chips at these coordinates, which are in rising order."""
    used = [tuple(sorted(set(column))) for column in coordinates.T.tolist()]
    if len(coordinates) == 1 or math.prod(map(len, used)) != len(coordinates):
        return _both_ways(len(coordinates))
    axes = [(x, places) for x, places in zip(dimensions, used, strict=True) if len(places) > 1]
    return _grid(tuple(reversed(axes)))


@lru_cache(maxsize=256)
def _both_ways(n: int) -> Tours:
    stops = np.arange(n)
    return Tours((n,), np.array([stops, -stops])[..., None], np.full(2, 0.5), stops[None])


@lru_cache(maxsize=64)
def _grid(axes: tuple[tuple[Dimension, tuple[int, ...]], ...]) -> Tours:
    shape = tuple(len(places) for _, places in axes)
    most = max(1, _MOST_HOPS // math.prod(shape))
    cycles, capacity = zip(*(_cycles(x, places, most) for x, places in axes), strict=True)
    by_speed = sorted(range(len(axes)), key=lambda axis: -capacity[axis])
    snakes = np.array([_snake(shape, [a, *(b for b in by_speed if b != a)]) for a in by_speed])
    usage = (np.roll(snakes, -1, axis=1) != snakes).mean(axis=1)
    weights = np.linalg.lstsq(usage.T, np.array(capacity) / sum(capacity))[0]
    snakes, weights = snakes[weights > 1e-12], weights[weights > 1e-12]
    if any(x.wiring != "switch" and len(places) > 2 for x, places in axes):
        snakes, weights = np.concatenate([snakes, -snakes]), np.tile(weights, 2)
    labels = [
        np.arange(math.prod(shape)).reshape(shape)[np.ix_(*(c[i % len(c)] for c in cycles))].ravel()
        for i in range(min(most, math.lcm(*map(len, cycles))))
    ]
    return Tours(shape, snakes, weights / weights.sum(), np.array(labels))


def _snake(shape: tuple[int, ...], axes: list[int]) -> Ints:
    """A cycle through every point that moves one step at a time, mostly along the first axis."""
    cycle = np.zeros((1, len(shape)), np.int64)
    for axis in axes:
        unit, rows = np.eye(len(shape), dtype=np.int64)[axis], range(shape[axis])
        # An odd number of rows ends on the far side, so the first column is kept for the way back.
        back = int(len(cycle) > 1 and shape[axis] % 2)
        sweeps = [cycle[back:][:: -1 if row % 2 else 1] + row * unit for row in rows]
        home = [cycle[:back] + row * unit for row in reversed(rows[1:])]
        cycle = np.concatenate([cycle[:back], *sweeps, *home])
    return cycle


def _cycles(dimension: Dimension, places: tuple[int, ...], most: int) -> tuple[list[Ints], float]:
    """Cycles that cover the links among `places`, and the bandwidth that a chip has on them."""
    n = len(places)
    if n > 2 and dimension.wiring == "full_mesh":
        # Walecki: a zigzag through all but one chip, turned to each start, takes every link twice.
        zigzag = (np.arange(1, n) // 2) * (-1) ** np.arange(1, n)
        turns = range(min(n - 1, most))
        return [np.append((zigzag + t) % (n - 1), n - 1) for t in turns], (
            n - 1
        ) * dimension.bandwidth
    if n > 2 and dimension.edges:
        index = {place: i for i, place in enumerate(places)}
        graph: nx.Graph[int] = nx.empty_graph(n)
        graph.add_edges_from(
            (index[u], index[v]) for u, v in dimension.edges if {u, v} <= index.keys()
        )
        degree = max(1.0, 2 * graph.number_of_edges() / n)
        return _graph_cycles(
            graph, min(most, 16, 2 * math.ceil(degree))
        ), degree * dimension.bandwidth
    if dimension.wiring != "ring" or dimension.size == 2:
        return [np.arange(n)], dimension.bandwidth
    # Chips that lie apart are taken to share the links between them with groups like their own.
    gaps = np.diff(places, append=places[0] + dimension.size)
    return [np.arange(n)], (1 + (gaps.min() == gaps.max())) * dimension.bandwidth / int(gaps.min())


def _graph_cycles(graph: "nx.Graph[int]", count: int) -> list[Ints]:
    """Hamiltonian cycles that keep off each other's edges; if none is found, a depth-first walk."""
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
    """A bounded search that tries the least used edges first, then the most hemmed-in chips."""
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
