"""The scale-up domain: a product of small dimensions, repeated across the cluster."""

import math
from collections.abc import Sequence
from functools import cached_property

import networkx as nx
import numpy as np

from sim.fabric.arrays import Ints, modulo
from sim.spec.errors import ScenarioError
from sim.spec.site_keys import Dimension

MAX_EDGES = 2_000_000


class Domain:
    """The wiring of every domain. Chips are numbered across the cluster.

    Each chip has `ports[d]` links in dimension d. All of them leave the chip, except that on a
    switch the second comes down to it. A part-filled domain keeps all of its wiring.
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
        """How many links dimension d has in one domain."""
        lines = self.chips // self.sizes[d]
        if d in self._neighbours:
            return lines * int((self._neighbours[d] >= 0).sum())
        return lines * self.sizes[d] * self.ports[d]

    def coordinate(self, chips: Ints, d: int) -> Ints:
        """Where the chips lie along dimension d."""
        return modulo(chips // self.strides[d], self.sizes[d])

    def port_towards(self, d: int, sources: Ints, targets: Ints) -> Ints:
        """The port by which each chip reaches a neighbour in a dimension that has no switch."""
        wiring = self.dimensions[d].wiring
        here, there = self.coordinate(sources, d), self.coordinate(targets, d)
        if wiring == "graph":
            ports: Ints = (self._neighbours[d][here] == there[..., None]).argmax(axis=-1)
            return ports
        ahead = modulo(there - here, self.sizes[d])
        return ahead - 1 if wiring == "full_mesh" else (ahead != 1).astype(np.int64)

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

    def far_ends(self, d: int, chip: int, port: int) -> list[int]:
        """The chips that a link leads to: one, or on a switch all the others."""
        others = self.neighbours(chip, d)
        if self.dimensions[d].wiring != "switch":
            others = others[self.port_towards(d, np.full_like(others, chip), others) == port]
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
