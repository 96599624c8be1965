"""Where each site's chips lie among the indices, and the numbers by which users know them.

Users number chips, nodes, NICs and tier groups on from site to site. Inside the simulator a site
starts at a multiple of its own nodes and domains, so that both follow from a chip by division. That
can leave gaps, whose indices name nothing. Without `sites`, an index is its number.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from sim.spec.cluster import Cluster


class SiteSpan(NamedTuple):
    name: str
    cluster: Cluster
    """The site, as a cluster of its own."""
    start: int
    """The index of its first chip."""
    hardware: int
    """Equal for like sites, and counted from 0."""

    @property
    def stop(self) -> int:
        return self.start + self.cluster.chips

    @property
    def first_node(self) -> int:
        return self.start // self.cluster.node_chips


def site_spans(cluster: Cluster) -> list[SiteSpan]:
    spans: list[SiteSpan] = []
    kinds, stop = [], 0
    for name, site in cluster.by_site().items():
        if (hardware := site.hardware) not in kinds:
            kinds.append(hardware)
        start = stop + -stop % site.enclosure_chips
        spans.append(SiteSpan(name, site, start, kinds.index(hardware)))
        stop = start + site.chips + -site.chips % site.enclosure_chips
    return spans


class Numbering:
    """Translates between the numbers and the indices of one kind of thing."""

    def __init__(self, counts: Sequence[int], starts: Mapping[int, int]) -> None:
        """`counts` has how many each site has, and `starts` the first index at some of them."""
        firsts = list(accumulate(counts, initial=0))
        self.total = firsts[-1]
        sites = [site for site in starts if counts[site]]
        rows = [(firsts[site], firsts[site + 1], starts[site]) for site in sites]
        self._firsts, _, self._starts = np.array(rows, np.int64).reshape(-1, 3).T
        self._rows = rows
        self._before = list(accumulate((end - first for first, end, _ in rows), initial=0))
        self.count = self._before[-1]
        """How many of the `total` are at those sites."""

    def nth(self, place: int) -> int:
        """The number of the one that has so many before it at those sites."""
        site = bisect_right(self._before, place) - 1
        return self._rows[site][0] + place - self._before[site]

    def find(self, number: int) -> int | None:
        """The index of one, if it is at one of those sites."""
        for first, end, start in self._rows:
            if first <= number < end:
                return number - first + start
        return None

    def index(self, numbers: Any) -> Any:
        site = self._firsts.searchsorted(numbers, side="right") - 1
        return numbers + (self._starts - self._firsts)[site]

    def number(self, indices: Any) -> Any:
        site = self._starts.searchsorted(indices, side="right") - 1
        return indices + (self._firsts - self._starts)[site]
