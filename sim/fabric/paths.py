"""Sends inside a scale-up domain, split evenly over their shortest paths.

A whole domain of rings, meshes and switches has its paths in closed form. One with `graph` wiring
or a dead link is searched on its networkx graph. Both give the same split.
"""

import itertools
import math
from collections import defaultdict
from functools import lru_cache

import networkx as nx
import numpy as np

from sim.fabric.arrays import NO_LOADS, Floats, Ints, Loads, members, summed
from sim.fabric.domain import Domain
from sim.spec.errors import ScenarioError

MAX_HOPS = 300_000_000
"""The most hops that one phase may list: about ten seconds' work."""
_CHUNK = 1 << 22


def route_inside(
    domain: Domain, sources: Ints, targets: Ints, share: Floats, dead: Ints
) -> tuple[Loads, Floats]:
    """The load on each link, and each send's latency, for pairs of chips that share a domain.

    Paths avoid the `dead` links. A send that cannot keeps its healthy paths, and waits on them.
    """
    latency = np.zeros(len(sources))
    broken = broken_domains(domain, dead)
    searched = np.isin(sources // domain.chips, list(broken)) | (not domain.regular)
    plain = np.flatnonzero(~searched)
    loads, latency[plain] = _closed_form(domain, sources[plain], targets[plain], share[plain])
    parts = [loads]
    found: dict[object, tuple[Loads, Floats]] = {}
    rest = np.flatnonzero(searched)
    for index, positions in members(sources[rest] // domain.chips):
        rows, base = rest[positions], index * domain.chips
        sends = sources[rows] - base, targets[rows] - base, share[rows]
        cut = broken.get(index, frozenset())
        key = (cut, *(array.tobytes() for array in sends))
        if key not in found:
            found[key] = _search(domain, *sends, cut)
        (links, load), latency[rows] = found[key]
        parts.append((links + base * np.array(domain.ports)[domain.locate(links)[0]], load))
    return summed(parts), latency


def broken_domains(domain: Domain, dead: Ints) -> dict[int, frozenset[tuple[int, int]]]:
    """The edges of `domain.graph` that are down, by domain."""
    if not dead.size or not domain.has_detours:
        return {}
    edges: dict[int, set[tuple[int, int]]] = defaultdict(set)
    for d, chip, port in zip(*(x.tolist() for x in domain.locate(dead)), strict=True):
        index, local = divmod(chip, domain.chips)
        edges[index].update((local, other) for other in domain.far_ends(d, local, port))
    return {index: frozenset(cut) for index, cut in edges.items()}


def too_much(hops: float) -> ScenarioError:
    return ScenarioError(
        f"routing this phase would list about {hops:,.0f} hops; the limit is {MAX_HOPS:,}. Use an "
        "algorithm that talks to neighbours, such as `hierarchical` or `ring`, or fewer ranks."
    )


def _closed_form(
    domain: Domain, sources: Ints, targets: Ints, share: Floats
) -> tuple[Loads, Floats]:
    latency = np.zeros(len(sources))
    if not sources.size:
        return NO_LOADS, latency
    key = np.zeros_like(sources)
    for d, dimension in enumerate(domain.dimensions):
        ahead = (domain.coordinate(targets, d) - domain.coordinate(sources, d)) % dimension.size
        key += (ahead if dimension.wiring == "ring" else ahead > 0) * domain.strides[d]
    batches = [(rows, _ways(domain, offset)) for offset, rows in members(key)]
    cost = sum(len(rows) * len(ways) * _hop_count(ways[0]) for rows, ways in batches)
    if cost > MAX_HOPS:
        raise too_much(cost)
    parts: list[Loads] = []
    for rows, ways in batches:
        latency[rows] = sum(
            abs(n) * x.latency for n, x in zip(ways[0], domain.dimensions, strict=True)
        )
        step = max(1, _CHUNK // _hop_count(ways[0]))
        for way, start in itertools.product(ways, range(0, len(rows), step)):
            some = rows[start : start + step]
            parts += _walk(domain, way, sources[some], targets[some], share[some] / len(ways))
            if sum(links.size for links, _ in parts[1:]) > _CHUNK or len(parts) > 256:
                parts = [summed(parts)]
    return summed(parts), latency


def _ways(domain: Domain, offset: int) -> list[tuple[int, ...]]:
    """The signed hops in each dimension. Half-way round a ring, both directions are as short."""
    choices = []
    for size, stride in zip(domain.sizes, domain.strides, strict=True):
        ahead = offset // stride % size
        tied = size > 2 and 2 * ahead == size
        choices.append((ahead, -ahead) if tied else (ahead if 2 * ahead <= size else ahead - size,))
    return list(itertools.product(*choices))


def _hop_count(way: tuple[int, ...]) -> int:
    points = math.prod(abs(n) + 1 for n in way)
    return sum(points // (abs(n) + 1) * abs(n) for n in way)


@lru_cache(maxsize=4096)
def _lattice(hops: tuple[int, ...]) -> tuple[Ints, Floats]:
    """Each point of a lattice, and the share of its monotone paths that leave it in each dimension."""
    points = np.indices([n + 1 for n in hops]).reshape(len(hops), -1).T
    log_factorial = np.concatenate([[0.0], np.cumsum(np.log(np.arange(1, sum(hops) + 1)))])

    def log_paths(steps: Ints) -> Floats:
        count: Floats = log_factorial[steps.sum(axis=1)] - log_factorial[steps].sum(axis=1)
        return count

    left = np.array(hops) - points
    through = np.exp(log_paths(points) + log_paths(left) - log_paths(left[:1]))
    return points, through[:, None] * left / np.maximum(left.sum(axis=1), 1)[:, None]


def _walk(
    domain: Domain, way: tuple[int, ...], sources: Ints, targets: Ints, share: Floats
) -> list[Loads]:
    moving = [d for d, n in enumerate(way) if n]
    points, leaving = _lattice(tuple(abs(way[d]) for d in moving))

    def moved(d: int, hops: Ints) -> Ints:
        """What so many hops in dimension d add to each source's number."""
        here = domain.coordinate(sources, d)[:, None]
        ring = domain.dimensions[d].wiring == "ring"
        step = np.sign(way[d]) if ring else domain.coordinate(targets, d)[:, None] - here
        change: Ints = ((here + hops * step) % domain.sizes[d] - here) * domain.strides[d]
        return change

    changes = [moved(d, np.arange(abs(way[d]) + 1)) for d in moving]
    chips = sources[:, None] + sum(change[:, points[:, i]] for i, change in enumerate(changes))
    parts: list[Loads] = []
    for i, d in enumerate(moving):
        used = np.flatnonzero(leaving[:, i])
        here = chips[:, used]
        there = here + np.diff(changes[i], axis=1)[:, points[used, i]]
        load = share[:, None] * leaving[used, i]
        parts += [(links, load) for links in domain.hop_links(d, here, there)]
    return parts


def _search(
    domain: Domain, sources: Ints, targets: Ints, share: Floats, cut: frozenset[tuple[int, int]]
) -> tuple[Loads, Floats]:
    """Route sends in the first domain, with the edges in `cut` taken out."""
    whole = domain.graph
    graph = whole.copy() if cut else whole
    graph.remove_edges_from(cut)
    latency = np.zeros(len(sources))
    carried: dict[tuple[int, int], float] = defaultdict(float)
    for source, rows in members(sources):
        wanted: dict[int, float] = defaultdict(float)
        for target, amount in zip(targets[rows].tolist(), share[rows].tolist(), strict=True):
            wanted[target] += amount
        delay = _spread(domain, graph, source, wanted, carried)
        if apart := {chip: amount for chip, amount in wanted.items() if chip not in delay}:
            delay = _spread(domain, whole, source, apart, carried) | delay
        latency[rows] = [delay[target] for target in targets[rows].tolist()]
    hops = np.array([(u, v, whole[u][v]["dimension"]) for u, v in carried]).reshape(-1, 3)
    load = np.array(list(carried.values()))
    parts = [
        (links, load[rows])
        for d, rows in members(hops[:, 2])
        for links in domain.hop_links(d, hops[rows, 0], hops[rows, 1])
    ]
    return summed(parts), latency


def _spread(
    domain: Domain,
    graph: "nx.Graph[int]",
    source: int,
    wanted: dict[int, float],
    carried: dict[tuple[int, int], float],
) -> dict[int, float]:
    """Add one source's sends to `carried`. Returns the mean latency to each chip that it reached."""
    paths, delay = {source: 1}, {source: 0.0}
    before: dict[int, dict[int, float]] = {}
    missing = set(wanted)
    for near, far in itertools.pairwise(nx.bfs_layers(graph, source)):
        inner = set(near)
        for chip in far:
            edges = {u: edge["dimension"] for u, edge in graph[chip].items() if u in inner}
            paths[chip] = sum(paths[u] for u in edges)
            before[chip] = {u: paths[u] / paths[chip] for u in edges}
            delay[chip] = sum(
                before[chip][u] * (delay[u] + domain.dimensions[d].latency)
                for u, d in edges.items()
            )
        missing.difference_update(far)
        if not missing:
            break
    passing = defaultdict(float, wanted)
    for chip in reversed(before):
        if passing[chip]:
            for u, part in before[chip].items():
                carried[u, chip] += passing[chip] * part
                passing[u] += passing[chip] * part
    return delay
