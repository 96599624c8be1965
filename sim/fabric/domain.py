"""The scale-up domain: a product of small dimensions, repeated across the cluster."""

import math
from collections.abc import Sequence
from functools import cached_property

import networkx as nx
import numpy as np

from sim.fabric.arrays import NO_INTS, Ints
from sim.spec.cluster import Dimension
from sim.spec.errors import ScenarioError

MAX_EDGES = 2_000_000


class Domain:
    """The wiring of every domain. Chips are numbered across the cluster.

    Each chip has `ports[d]` links in dimension d, numbered `starts[d] + chip * ports[d] + port`.
    All of them leave the chip, except that port 1 on a switch comes down to it. A part-filled
    domain keeps all of its wiring.
    """

    def __init__(self, dimensions: Sequence[Dimension], cluster_chips: int) -> None:
        self.dimensions = tuple(dimensions)
        self.sizes = tuple(dimension.size for dimension in dimensions)
        self.strides = tuple(math.prod(self.sizes[:d]) for d in range(len(self.sizes)))
        self.chips = math.prod(self.sizes)
        self.count = -(-cluster_chips // self.chips)
        self._neighbours = {
            d: _neighbours(x, d) for d, x in enumerate(dimensions) if x.edges is not None
        }
        self.ports = tuple(self._ports(d) for d in range(len(self.sizes)))
        wired = self.count * self.chips
        self.starts = tuple(wired * sum(self.ports[:d]) for d in range(len(self.sizes) + 1))

    def _ports(self, d: int) -> int:
        size = self.sizes[d]
        match self.dimensions[d].wiring:
            case "ring":
                return min(size - 1, 2)
            case "full_mesh":
                return size - 1
            case "switch":
                return 2 if size > 1 else 0
            case "graph":
                return int(self._neighbours[d].shape[1])

    @property
    def regular(self) -> bool:
        """Whether the domain looks the same from every chip."""
        return not self._neighbours

    @property
    def has_detours(self) -> bool:
        """Whether there could be a way round a dead link. On a lone switch there is none."""
        return [x.wiring for x in self.dimensions if x.size > 1] not in ([], ["switch"])

    def links_in(self, d: int) -> int:
        """How many links dimension d has, in the whole cluster."""
        lines = self.count * self.chips // self.sizes[d]
        if d in self._neighbours:
            return lines * int((self._neighbours[d] >= 0).sum())
        return lines * self.sizes[d] * self.ports[d]

    def coordinate(self, chips: Ints, d: int) -> Ints:
        """Where the chips lie along dimension d."""
        return chips // self.strides[d] % self.sizes[d]

    def hop_links(self, d: int, sources: Ints, targets: Ints) -> list[Ints]:
        """The links of hops between neighbours in dimension d: one array, or two on a switch."""
        first = self.starts[d] + sources * self.ports[d]
        wiring = self.dimensions[d].wiring
        if wiring == "switch":
            return [first, self.starts[d] + targets * 2 + 1]
        here, there = self.coordinate(sources, d), self.coordinate(targets, d)
        if wiring == "graph":
            return [first + (self._neighbours[d][here] == there[..., None]).argmax(axis=-1)]
        ahead = (there - here) % self.sizes[d]
        return [first + (ahead - 1 if wiring == "full_mesh" else ahead != 1)]

    def neighbours(self, chip: int, d: int) -> Ints:
        """The chips one hop from `chip` in dimension d."""
        size = self.sizes[d]
        here = chip // self.strides[d] % size
        match self.dimensions[d].wiring:
            case "ring":
                there = np.unique([(here + 1) % size, (here - 1) % size])
            case "graph":
                there = self._neighbours[d][here]
            case _:
                there = np.arange(size)
        found: Ints = chip + (there[(there >= 0) & (there != here)] - here) * self.strides[d]
        return found

    def links_between(self, one: int, other: int) -> Ints:
        """The links that join two chips, both ways; none if they are not neighbours."""
        pair = np.array([one, other])
        for d in range(len(self.sizes)):
            if other in self.neighbours(one, d):
                return np.concatenate(self.hop_links(d, pair, pair[::-1]))
        return NO_INTS

    def links_of(self, chips: Ints) -> Ints:
        """Every link into or out of these chips."""
        found = [NO_INTS]
        for d, dimension in enumerate(self.dimensions):
            found.append(
                (self.starts[d] + chips[:, None] * self.ports[d] + np.arange(self.ports[d])).ravel()
            )
            if dimension.wiring != "switch":
                # Links that come from another of these chips are already there.
                line = chips - self.coordinate(chips, d) * self.strides[d]
                _, which, filled = np.unique(line, return_inverse=True, return_counts=True)
                for chip in chips[filled[which] < self.sizes[d]].tolist():
                    others = self.neighbours(chip, d)
                    found += self.hop_links(d, others, np.full_like(others, chip))
        return np.unique(np.concatenate(found))

    def locate(self, links: Ints) -> tuple[Ints, Ints, Ints]:
        """The dimension, the chip and the port of each link."""
        d = np.searchsorted(self.starts, links, side="right") - 1
        chips, ports = np.divmod(
            links - np.array(self.starts)[d], np.array(self.ports, np.int64)[d]
        )
        return d, chips, ports

    def far_ends(self, d: int, chip: int, port: int) -> list[int]:
        """The chips that a link leads to: one, or on a switch all the others."""
        others = self.neighbours(chip, d)
        if self.dimensions[d].wiring != "switch":
            (links,) = self.hop_links(d, np.full_like(others, chip), others)
            others = others[links == self.starts[d] + chip * self.ports[d] + port]
        return [int(other) for other in others]

    @cached_property
    def graph(self) -> "nx.Graph[int]":
        """The first domain. Each edge has its `dimension`; a switch joins all of its chips."""
        degree = sum(
            size - 1 if dimension.wiring == "switch" else ports
            for dimension, size, ports in zip(self.dimensions, self.sizes, self.ports, strict=True)
        )
        if self.chips * degree > 2 * MAX_EDGES:
            raise ScenarioError(
                f"a domain with more than {MAX_EDGES:,} pairs of neighbours is too large to search "
                "for paths. Use a smaller one, or slow its links instead of taking them down.",
                ("cluster", "scale_up"),
            )
        graph: nx.Graph[int] = nx.empty_graph(self.chips)
        for d in range(len(self.sizes)):
            graph.add_edges_from(
                (
                    (chip, other)
                    for chip in range(self.chips)
                    for other in self.neighbours(chip, d).tolist()
                ),
                dimension=d,
            )
        return graph


def _neighbours(dimension: Dimension, index: int) -> Ints:
    """For `graph` wiring, each chip's neighbours by port, padded with -1."""
    graph: nx.Graph[int] = nx.empty_graph(dimension.size)
    graph.add_edges_from(dimension.edges or ())
    if apart := sorted(set(graph) - nx.node_connected_component(graph, 0)):
        raise ScenarioError(
            f'the graph of "{dimension.name}" is disconnected: no path joins chips 0 and '
            f"{apart[0]}. Add edges until every chip can be reached.",
            ("cluster", "scale_up", index, "edges"),
        )
    table = np.full((dimension.size, max(len(graph[chip]) for chip in graph)), -1)
    for chip in graph:
        table[chip, : len(graph[chip])] = sorted(graph[chip])
    return table
