"""Sends inside a scale-up domain, split evenly over their shortest paths.

A whole domain of rings, meshes and switches has its paths in closed form. One with `graph` wiring
or a dead link is searched on its networkx graph. Both give the same split.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import networkx as nx
import numpy as np

from sim.fabric.arrays import NO_LOADS, Floats, Ints, Loads, distinct, members, modulo, summed
from sim.fabric.domain import Domain
from sim.fabric.topology import Fabric
from sim.spec.errors import ScenarioError

MAX_HOPS = 100_000_000
"""The most hops that one phase may list: about ten seconds' work."""
_CHUNK = 1 << 20


def route_inside(
    fabric: Fabric, sources: Ints, targets: Ints, share: Floats, dead: Ints
) -> tuple[Loads, Floats]:
    """The load on each link, and each send's latency, for pairs of chips that share a domain.

    Paths avoid the `dead` links. A send that cannot keeps its healthy paths, and waits on them.
    """
    domain, broken = fabric.domain, broken_domains(fabric, dead)
    if domain.regular and not broken:
        return _closed_form(fabric, sources, targets, share)
    latency = np.zeros(len(sources))
    searched = np.isin(sources // domain.chips, list(broken)) | (not domain.regular)
    plain = np.flatnonzero(~searched)
    loads, latency[plain] = _closed_form(fabric, sources[plain], targets[plain], share[plain])
    parts = [loads]
    found: dict[object, tuple[Loads, Floats]] = {}
    rest = np.flatnonzero(searched)
    for index, positions in members(sources[rest] // domain.chips):
        rows, base = rest[positions], index * domain.chips
        sends = sources[rows] - base, targets[rows] - base, share[rows]
        cut = broken.get(index, frozenset())
        key = (cut, *(array.tobytes() for array in sends))
        if key not in found:
            found[key] = _search(fabric, *sends, cut)
        (links, load), latency[rows] = found[key]
        for d, part in fabric.links.by_family(links):
            parts.append(
                (fabric.links.scale_up[d].shifted(links[part], np.array(base)), load[part])
            )
    return summed(parts), latency


def broken_domains(fabric: Fabric, dead: Ints) -> dict[int, frozenset[tuple[int, int]]]:
    """The edges of `domain.graph` that are down, by domain."""
    domain, dead = fabric.domain, fabric.links.inside_domains(dead)
    if not dead.size or not domain.has_detours:
        return {}
    edges: dict[int, set[tuple[int, int]]] = defaultdict(set)
    for d, chip, port in zip(*(x.tolist() for x in fabric.links.locate(dead)), strict=True):
        index, local = divmod(chip, domain.chips)
        edges[index].update((local, other) for other in domain.far_ends(d, local, port))
    return {index: frozenset(cut) for index, cut in edges.items()}


def too_many_hops(hops: float) -> ScenarioError:
    return ScenarioError(
        f"routing this phase would list about {hops:,.0f} hops; the limit is {MAX_HOPS:,}. Use an "
        "algorithm that talks to neighbours, such as `hierarchical` or `ring`, or fewer ranks."
    )


def _closed_form(
    fabric: Fabric, sources: Ints, targets: Ints, share: Floats
) -> tuple[Loads, Floats]:
    if not sources.size:
        return NO_LOADS, np.zeros(0)
    domain, key = fabric.domain, np.zeros_like(sources)
    for d, dimension in enumerate(domain.dimensions):
        ahead = modulo(targets // domain.strides[d] - sources // domain.strides[d], dimension.size)
        key += (ahead if dimension.wiring == "ring" else ahead > 0) * domain.strides[d]
    offsets, kind = distinct(key)
    ahead = offsets[:, None] // np.array(domain.strides) % domain.sizes
    apart = np.minimum(ahead, domain.sizes - ahead)
    latency = (apart @ np.array([x.latency for x in domain.dimensions]))[kind]
    if (apart.sum(axis=1) == 1).all():
        return summed(
            _between_neighbours(fabric, apart.argmax(axis=1)[kind], sources, targets, share)
        ), latency
    cost = ((apart + 1).prod(axis=1) * (apart / (apart + 1)).sum(axis=1))[kind]
    if cost.sum() > MAX_HOPS:
        raise too_many_hops(cost.sum())
    loads = NO_LOADS
    for _, rows in members((np.cumsum(cost) // _CHUNK).astype(np.int64)):
        kinds, which = distinct(kind[rows])
        hops = [_hops(domain.sizes, tuple(x)) for x in ahead[kinds].tolist()]
        loads = summed(
            [loads, *_walk(fabric, hops, which, sources[rows], targets[rows], share[rows])]
        )
    return loads, latency


def _between_neighbours(
    fabric: Fabric, dimension: Ints, sources: Ints, targets: Ints, share: Floats
) -> Iterator[Loads]:
    """Sends of one hop each, as rings make them."""
    for d, rows in members(dimension):
        for links in fabric.links.hops(d, sources[rows], targets[rows]):
            yield links, share[rows]


class _PathHops(NamedTuple):
    """Every hop on the shortest paths across one offset."""

    start: Ints
    """For each dimension, the signed hops that came before it."""
    dimension: Ints
    sign: Ints
    share: Floats


@lru_cache(maxsize=4096)
def _hops(sizes: tuple[int, ...], ahead: tuple[int, ...]) -> _PathHops:
    """The paths form a lattice, so the share that passes a point is a ratio of multinomials."""
    apart = np.minimum(ahead, np.subtract(sizes, ahead))
    points = np.indices(tuple(apart + 1)).reshape(len(sizes), -1).T
    log_factorial = np.concatenate([[0.0], np.cumsum(np.log(np.arange(1, apart.sum() + 1)))])

    def log_paths(steps: Ints) -> Floats:
        count: Floats = log_factorial[steps.sum(axis=1)] - log_factorial[steps].sum(axis=1)
        return count

    left = apart - points
    through = np.exp(log_paths(points) + log_paths(left) - log_paths(left[:1]))
    point, dimension = np.nonzero(left)
    share = through[point] * left[point, dimension] / left.sum(axis=1)[point]
    # Half-way round a ring, both directions are as short.
    directions = [
        (1, -1) if 2 * n == size > 2 else (1 if 2 * n <= size else -1,)
        for n, size in zip(ahead, sizes, strict=True)
    ]
    ways = np.array(list(itertools.product(*directions)))
    return _PathHops(
        (ways[:, None] * points[point]).reshape(-1, len(sizes)),
        np.tile(dimension, len(ways)),
        ways[:, dimension].ravel(),
        np.tile(share / len(ways), len(ways)),
    )


def _walk(
    fabric: Fabric, hops: list[_PathHops], kind: Ints, sources: Ints, targets: Ints, share: Floats
) -> Iterator[Loads]:
    """Lay `hops[kind[i]]` out from source i."""
    table = _PathHops(*map(np.concatenate, zip(*hops, strict=True)))
    lengths = np.array([len(x.share) for x in hops])
    send = np.repeat(np.arange(len(kind)), lengths[kind])
    hop = np.arange(len(send)) + (np.cumsum(lengths)[kind] - np.cumsum(lengths[kind]))[send]
    domain, chips, legs = fabric.domain, sources[send], []
    for d in np.unique(table.dimension).tolist():
        size, stride, here = domain.sizes[d], domain.strides[d], domain.coordinate(sources, d)
        ring = domain.dimensions[d].wiring == "ring"
        step = (np.ones_like(here) if ring else domain.coordinate(targets, d) - here)[send]
        at = modulo(here[send] + table.start[hop, d] * step, size)
        chips += (at - here[send]) * stride
        rows = np.flatnonzero(table.dimension[hop] == d)
        after = modulo(at[rows] + table.sign[hop[rows]] * step[rows], size)
        legs.append((d, rows, (after - at[rows]) * stride))
    for d, rows, move in legs:
        for links in fabric.links.hops(d, chips[rows], chips[rows] + move):
            yield links, share[send[rows]] * table.share[hop[rows]]


def _search(
    fabric: Fabric, sources: Ints, targets: Ints, share: Floats, cut: frozenset[tuple[int, int]]
) -> tuple[Loads, Floats]:
    """Route sends in the first domain, with the edges in `cut` taken out."""
    domain, whole = fabric.domain, fabric.domain.graph
    graph = nx.restricted_view(whole, (), cut) if cut else whole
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
        for links in fabric.links.hops(d, hops[rows, 0], hops[rows, 1])
    ]
    return summed(parts), latency


def _spread(
    domain: Domain,
    graph: "nx.Graph[int]",
    source: int,
    wanted: dict[int, float],
    carried: dict[tuple[int, int], float],
) -> dict[int, float]:
    """Add one source's sends to `carried`. Returns the mean latency to each chip it reached."""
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
