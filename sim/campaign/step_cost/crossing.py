"""The site links that a job uses, as one more tier, each of whose groups is a site."""

import math
from collections.abc import Iterable, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from sim.campaign.pool import Slowdown
from sim.fabric.fleet import Fleet
from sim.spec.faults import Component, Fault

SiteFaults = tuple[tuple[tuple[str, str], float], ...]
"""Each slow or dead site link and its factor, in order."""


class Crossing(NamedTuple):
    bandwidth: float
    """What can leave each site. 0 if some are cut off."""
    latency_s: float


def site_faults(slowdowns: Iterable[Slowdown]) -> SiteFaults:
    return tuple(sorted((x.part.site_link, x.factor) for x in slowdowns if x.part.site_link))


def as_faults(faults: SiteFaults) -> list[Fault]:
    return [Fault(site_link=link, factor=factor) for link, factor in faults]


def crossing(fleet: Fleet, sites: Sequence[int], faults: SiteFaults) -> Crossing | None:
    """For traffic round a ring of these sites or between all pairs, whichever healthy links carry
    faster. None for one site."""
    if len(sites) < 2:
        return None
    ring = list(zip(sites, [*sites[1:], sites[0]], strict=True))
    pairs = max(ring, list(permutations(sites, 2)), key=lambda x: _carrying(fleet, x, ()).bandwidth)
    return _carrying(fleet, pairs, faults)


def _carrying(fleet: Fleet, pairs: list[tuple[int, int]], faults: SiteFaults) -> Crossing:
    """Each site sends one byte, in equal parts to its pairs."""
    assert fleet.site_graph
    factors: dict[int, float] = {}
    for link, factor in faults:
        for way in fleet.links_of(Component(site_link=link)).tolist():
            factors[way] = factors.get(way, 1.0) * factor
    sources, targets = np.array(pairs).T
    down = frozenset(way for way, factor in factors.items() if not factor)
    amounts = np.full(len(pairs), len(set(sources.tolist())) / len(pairs))
    (links, load), latency = fleet.site_graph.route(sources, targets, amounts, down)
    left = [factors.get(way, 1.0) for way in links.tolist()]
    bandwidth = float((fleet.links.capacity(links) * left / load).min(initial=math.inf))
    return Crossing(bandwidth, float(latency.mean()))
