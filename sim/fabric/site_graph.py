"""The sites and their links as a graph, and the path that traffic takes between two of them."""

from collections.abc import Sequence
from functools import cache

import networkx as nx
import numpy as np

from sim.fabric.arrays import Floats, Ints, Loads, distinct, summed
from sim.fabric.links import Down, Links
from sim.fabric.numbering import SiteSpan
from sim.spec.cluster import SITE_LEVEL, Cluster
from sim.spec.errors import ScenarioError
from sim.spec.names import quote

_HOP_S = 1e-15
"""Of paths with the same latency, that with the fewest links wins."""


class SiteGraph:
    """A site is its index. A site link's two ports lead from its first site, and back."""

    def __init__(self, cluster: Cluster, spans: Sequence[SiteSpan], links: Links) -> None:
        self._cluster, listed = cluster, cluster.site_links
        self._starts = np.array([span.start for span in spans])
        links.skip_hardware(1 + max(span.hardware for span in spans))
        rates, delays = np.array([(x.bandwidth, x.latency_s) for x in listed]).T
        self.family = links.add(
            "site_link", SITE_LEVEL, len(listed), rates, delays, 2 * len(listed)
        )
        self.ids = self.family.of(np.arange(len(listed))).ravel()
        self.graph: nx.DiGraph[int] = nx.DiGraph()
        for link, (there, back) in zip(listed, self.ids.reshape(-1, 2).tolist(), strict=True):
            one, other = map(cluster.site_index, link.between)
            self.graph.add_edge(one, other, id=there, latency=link.latency_s)
            self.graph.add_edge(other, one, id=back, latency=link.latency_s)
        self._paths = cache(self._new_paths)

    def site_of(self, chips: Ints) -> Ints:
        return self._starts.searchsorted(chips, side="right") - 1

    def down(self, links: Down) -> Down:
        """The site links among these."""
        return links & frozenset(self.ids.tolist()) if links else links

    def route(self, here: Ints, there: Ints, amount: Floats, down: Down) -> tuple[Loads, Floats]:
        """The load of sends between sites, and each one's latency.

        A send takes the path of least latency over the links that are up. If there is none, it
        keeps its healthy path, and waits on it.
        """
        pairs, which = distinct(here * len(self._starts) + there)
        totals, down = np.bincount(which, amount, len(pairs)).astype(np.float64), self.down(down)
        parts, latency = [], np.zeros(len(pairs))
        for index, pair in enumerate(pairs.tolist()):
            source, target = divmod(pair, len(self._starts))
            path = self._paths(source, down).get(target) or self._paths(source, frozenset())[target]
            edges = [self.graph.edges[edge] for edge in nx.utils.pairwise(path)]
            parts.append((np.array([x["id"] for x in edges], np.int64), totals[index : index + 1]))
            latency[index] = sum(x["latency"] for x in edges)
        return summed(parts), latency[which]

    def _new_paths(self, source: int, down: Down) -> dict[int, list[int]]:
        def length(_: int, __: int, edge: dict[str, float]) -> float | None:
            return None if edge["id"] in down else edge["latency"] + _HOP_S

        return nx.single_source_dijkstra_path(self.graph, source, weight=length)

    def capacity_out(self, sites: Ints) -> Floats:
        """The bandwidth of all links that leave each of these sites."""
        ids = ([x["id"] for x in self.graph[site].values()] for site in sites.tolist())
        return np.array([self.family.capacities(self.family.owner(np.array(x))).sum() for x in ids])

    def between(self, names: tuple[str, str]) -> Ints:
        """The link that joins two sites, both ways. One that does not exist is refused."""
        one, other = (self._cluster.site_index(name, ("site_link",)) for name in names)
        if not self.graph.has_edge(one, other):
            near = ", ".join(quote(self._cluster.sites[x].name) for x in self.graph[one])
            raise ScenarioError(
                f"no site link joins {' and '.join(map(quote, names))}. The first has links to "
                f"{near}.",
                ("site_link",),
            )
        return np.sort([self.graph[one][other]["id"], self.graph[other][one]["id"]])

    def label(self, owner: int) -> str:
        return "site_link " + "-".join(self._cluster.site_links[owner].between)
