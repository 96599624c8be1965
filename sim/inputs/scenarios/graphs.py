"""Scale-up domains from networkx graphs, and back."""

import os
from collections.abc import Mapping
from typing import Any

import networkx as nx

from sim.fabric.domain import Domain
from sim.inputs.scenarios.loading import load_system
from sim.spec.cluster import Cluster
from sim.spec.errors import ScenarioError
from sim.spec.names import quote


def domain_from_graph(
    graph: "nx.Graph[Any]", bandwidth: str | None = None, latency: str | None = None
) -> list[dict[str, Any]]:
    """A cluster's `scale_up`, with a chip for each node and a link each way for each edge.

    Nodes 0 to n - 1 keep their numbers; any others are numbered in the graph's order. Without
    `bandwidth` or `latency`, the edges' `bandwidth_bytes_per_s` or `latency_s` is used.
    """
    if not isinstance(graph, nx.Graph) or graph.is_directed() or graph.is_multigraph():
        raise ScenarioError(
            "a domain needs an undirected networkx Graph with single edges. "
            "nx.Graph(graph) makes one."
        )
    if not len(graph) or not nx.is_connected(graph):
        apart = [quote(min(part, key=str)) for part in nx.connected_components(graph)]
        why = f"disconnected: no path joins {apart[0]} and {apart[1]}" if apart else "empty"
        raise ScenarioError(f"the graph is {why}. Add edges until every chip can be reached.")
    if "switch" in nx.get_edge_attributes(graph, "wiring").values():
        raise ScenarioError("a switch's edges are not links of their own. Use `wiring: switch`.")
    numbered = set(graph) == set(range(len(graph)))
    chip = {node: int(node) if numbered else index for index, node in enumerate(graph)}
    dimension = {
        "name": "graph",
        "wiring": "graph",
        "size": len(graph),
        "bandwidth": bandwidth or _common(graph, "bandwidth", "bandwidth_bytes_per_s", "B/s"),
        "latency": latency or _common(graph, "latency", "latency_s", "s", default=0),
        "edges": sorted(sorted((chip[one], chip[other])) for one, other in graph.edges),
    }
    return [dimension]


def _common(graph: "nx.Graph[Any]", what: str, key: str, unit: str, default: Any = None) -> str:
    values = {edge.get(key, default) for _, _, edge in graph.edges(data=True)} or {default}
    if len(values) > 1 or None in values:
        raise ScenarioError(
            f"the edges do not all have the same `{key}`, as the links of one dimension must. "
            f"Pass `{what}`; slow single links with `faults`."
        )
    return f"{values.pop()} {unit}"


def domain_graph(system: str | os.PathLike[str] | Mapping[str, Any] | Cluster) -> "nx.Graph[int]":
    """One scale-up domain of a system, of a `cluster`'s keys, or of `scenario.cluster`.

    Nodes are chips. Each edge has its `dimension`, `wiring`, `bandwidth_bytes_per_s` and
    `latency_s`. A switch joins every pair of its chips, and its bandwidth is that of a port.
    """
    if not isinstance(system, Cluster):
        system = load_system(system if isinstance(system, Mapping) else {"system": system})
    graph = Domain(system.dimensions, 1).graph
    for _, _, edge in graph.edges(data=True):
        dimension = system.dimensions[edge["dimension"]]
        edge.update(dimension=dimension.name, wiring=dimension.wiring)
        edge.update(bandwidth_bytes_per_s=dimension.bandwidth, latency_s=dimension.latency)
    return graph
