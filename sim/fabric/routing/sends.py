"""Which links a send crosses. The other modules here are faster ways to the same answer."""

import math
from dataclasses import dataclass

import numpy as np

from sim.fabric.arrays import Floats, Ints, Loads, among, members, summed
from sim.fabric.links import IN, OUT, Down, LinkFamily
from sim.fabric.routing.paths import route_inside
from sim.fabric.topology import Fabric
from sim.spec.errors import ScenarioError


@dataclass(frozen=True)
class Route:
    """What some sends put on the fabric."""

    links: Ints
    """Sorted, each once."""
    load: Floats
    """On each link, in the unit of the sends' shares."""
    mean_latency_s: float
    """Weighted by the sends' shares."""
    longest_latency_s: float
    blocked: bool
    """Whether a send has no way round a link that is down. That link is then among `links`."""


def route(
    fabric: Fabric,
    sources: Ints,
    targets: Ints,
    share: Floats | float = 1.0,
    down: Down = frozenset(),
) -> Route:
    """Route sends between endpoints; send i carries `share[i]`.

    A send takes the innermost network that joins its ends: the ports of their chip, their
    scale-up domain, or else their NICs and the trunks of each tier in which their groups differ.
    Between sites that is every tier of both, and the site links on its way.
    """
    amount = np.broadcast_to(np.asarray(share, np.float64), sources.shape)
    dead = np.array(sorted(down), np.int64)
    here, there = fabric.chip_of(sources), fabric.chip_of(targets)
    apart = fabric.domain_of(here) != fabric.domain_of(there)
    latency = np.zeros(len(sources))
    parts: list[Loads] = []

    def cross_switch(family: LinkFamily, rows: Ints) -> None:
        leaving, entering = (fabric.owners(family, ends[rows]) for ends in (sources, targets))
        crosses = leaving != entering
        rows = rows[crosses]
        parts.append((family.ids(leaving[crosses], OUT), amount[rows]))
        parts.append((family.ids(entering[crosses], IN), amount[rows]))
        ends = (family.latency_at(owners[crosses]) for owners in (leaving, entering))
        latency[rows] += sum(ends) / 2

    if fabric.ports:
        cross_switch(fabric.ports, np.flatnonzero(here == there))
    if (rows := np.flatnonzero(~apart & (here != there))).size:
        loads, latency[rows] = route_inside(fabric, here[rows], there[rows], amount[rows], dead)
        parts.append(loads)
    if (rows := np.flatnonzero(apart)).size:
        ends = (here[rows], amount[rows]), (there[rows], amount[rows])
        parts.append(nic_loads(fabric, *ends, dead))
        latency[rows] = nics_of(fabric).latency
        for trunks in fabric.trunks:
            cross_switch(trunks, rows)
        if graph := fabric.site_graph:
            sites = graph.site_of(here[rows]), graph.site_of(there[rows])
            loads, delay = graph.route(*sites, amount[rows], down)
            parts.append(loads)
            latency[rows] += delay
    links, load = summed(parts)
    weights = amount if amount.any() else None
    mean = float(np.average(latency, weights=weights)) if latency.size else 0.0
    return Route(links, load, mean, float(latency.max(initial=0)), bool(among(dead, links).any()))


def nics_of(fabric: Fabric) -> LinkFamily:
    """The NICs, for traffic that leaves its domain. A cluster that has none is refused."""
    if fabric.nics is None:
        raise ScenarioError(
            f"chips in different scale-up domains (of {fabric.domain.chips:,} each) must talk, "
            "but this cluster has no NICs. Add `nic` to the cluster, or keep the job in one "
            "domain."
        )
    return fabric.nics


def nic_loads(fabric: Fabric, leaving: Loads, entering: Loads, dead: Ints) -> Loads:
    """The load on the NICs, from what leaves and enters each chip through them."""
    family = nics_of(fabric)
    # Laid end to end, each chip is `width` long and each NIC `length`: they share by overlap.
    width, length = fabric.node_nics, fabric.node_chips
    reach = np.arange(-(-(width + length - math.gcd(width, length)) // length))
    parts = []
    for port, (chips, amount) in ((OUT, leaving), (IN, entering)):
        nics, share = fabric.nic_of(chips)[:, None] + reach, np.array(1.0)
        if len(reach) > 1:
            start = chips[:, None] * width
            end = np.minimum((nics + 1) * length, start + width)
            share = (end - np.maximum(nics * length, start)).clip(0) / width
        parts.append((family.ids(nics, port), amount[:, None] * share))
    return _failed_over(family, width, summed(parts), dead)


def _failed_over(family: LinkFamily, node_nics: int, loads: Loads, dead: Ints) -> Loads:
    """Spread the load of each dead NIC evenly over the other NICs of its node, if any are up."""
    links, load = loads
    if not (lost := links.searchsorted(dead[among(dead, links)])).size:
        return loads
    parts = [loads]
    node = family.owner(links[lost]) // node_nics
    for first, rows in members(family.ids(node * node_nics, family.port(links[lost]))):
        others = family.shifted(np.array(first), np.arange(node_nics))
        if (alive := np.setdiff1d(others, dead)).size:
            parts.append((alive, np.full(len(alive), load[lost[rows]].sum() / len(alive))))
            load[lost[rows]] = 0.0
    return summed(parts)
