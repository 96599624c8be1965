"""The load when every endpoint of a group sends to every other: counted, not listed."""

import numpy as np

from sim.fabric.arrays import NO_LOADS, Bools, Floats, Ints, Loads, among, distinct, firsts, summed
from sim.fabric.links import IN, OUT, Down, LinkFamily
from sim.fabric.routing.paths import MAX_HOPS, broken_domains, route_inside, too_many_hops
from sim.fabric.routing.sends import Route, nic_loads, nics_of, route
from sim.fabric.site_graph import SiteGraph
from sim.fabric.topology import Fabric

_MAX_PAIRS = MAX_HOPS // 8


def route_all_pairs(
    fabric: Fabric, groups: Ints, share: float = 1.0, down: Down = frozenset()
) -> Route:
    """Route a send of `share` from every endpoint of each row to every other."""
    dead = np.array(sorted(down), np.int64)
    (links, load), longest = _count(fabric, groups, dead)
    if fabric.site_graph:
        between, farthest = _between_sites(fabric, fabric.site_graph, groups, down)
        (links, load), longest = summed([(links, load), between]), max(longest, farthest)
    # A path crosses two links of a switch, port, NIC or trunk for one latency.
    direct = {x.name for x in fabric.domain.dimensions if x.wiring != "switch"}
    delay = np.empty(len(links))
    for index, part in fabric.links.by_family(links):
        family = fabric.links.families[index]
        delay[part] = family.latency
        if family.latencies is not None:
            delay[part] = family.latencies[family.owner(links[part])]
        delay[part] /= 1 if family.name in direct or family.kind == "site_link" else 2
    mean = float(load @ delay) / (groups.size * (groups.shape[1] - 1)) if links.size else 0.0
    return Route(links, load * share, mean, longest, bool(among(dead, links).any()))


def _between_sites(
    fabric: Fabric, graph: SiteGraph, groups: Ints, down: Down
) -> tuple[Loads, float]:
    """The site links' part of `_count`, and the longest latency between sites."""
    sites, which = distinct(graph.site_of(fabric.chip_of(groups)))
    cells = np.arange(len(groups))[:, None] * len(sites) + which
    held = np.bincount(cells.ravel(), minlength=len(groups) * len(sites)).reshape(len(groups), -1)
    sends = (held.T @ held * (1.0 - np.eye(len(sites)))).astype(np.float64)
    here, there = sends.nonzero()
    loads, _ = graph.route(sites[here], sites[there], sends[here, there], down)
    leads = groups.ravel()[firsts(which.ravel())]
    return loads, route(fabric, leads[here], leads[there], down=down).longest_latency_s


def _count(fabric: Fabric, groups: Ints, dead: Ints) -> tuple[Loads, float]:
    """The load of a unit send between all endpoints of each row, and the longest latency."""
    width = groups.shape[1]
    if width < 2 or not groups.size:
        return NO_LOADS, 0.0
    endpoints = np.sort(groups, axis=1).ravel()
    chips, row = fabric.chip_of(endpoints), np.arange(groups.size) // width
    parts: list[Loads] = []

    def run_starts(*labels: Ints) -> Bools:
        changed: Bools = np.any([np.diff(x, prepend=-1) != 0 for x in (row, *labels)], axis=0)
        return changed

    def sharing(*labels: Ints) -> Floats:
        """For each endpoint, how many of its row have the same labels."""
        run = np.cumsum(run_starts(*labels)) - 1
        return np.asarray(np.bincount(run)[run], np.float64)

    def cross(family: LinkFamily, owners: Ints, sends: Floats) -> None:
        parts.extend((family.ids(owners, port), sends) for port in (OUT, IN))

    on_chip, domains = sharing(chips), fabric.domain_of(chips)
    longest = 0.0
    if fabric.ports and on_chip.max() > 1:
        cross(fabric.ports, endpoints, on_chip - 1)
        longest = fabric.ports.latency
    inside = sharing(domains)
    if (lead := np.flatnonzero(run_starts(chips) & (inside > on_chip))).size:
        part = np.cumsum(run_starts(domains)[lead]) - 1
        loads, latency = _inside(fabric, chips[lead], on_chip[lead], part, dead)
        parts.append(loads)
        longest = max(longest, latency)
    if inside.min() < width:
        parts.append(nic_loads(fabric, (chips, width - inside), (chips, width - inside), dead))
        delay = np.where(inside < width, nics_of(fabric).latency, 0.0)
        # The latency of sends between sites is left to `_between_sites`.
        away = width - sharing(fabric.site_graph.site_of(chips)) if fabric.site_graph else 0
        for tier, trunks in enumerate(fabric.trunks):
            group = fabric.group_of(tier, chips)
            sends = width - inside - sharing(group) + sharing(group, domains)
            cross(trunks, group, sends)
            delay += (sends > away) * trunks.latency_at(group)
        longest = max(longest, float(delay.max()))
    return summed(parts), longest


def _inside(
    fabric: Fabric, chips: Ints, ranks: Floats, part: Ints, dead: Ints
) -> tuple[Loads, float]:
    """All pairs within each part: some chips of one domain, each with `ranks` endpoints."""
    domain = fabric.domain
    starts = np.flatnonzero(np.diff(part, prepend=-1))
    length = np.bincount(part)

    def varies(values: Ints | Floats) -> Bools:
        differs: Bools = np.minimum.reduceat(values, starts) < np.maximum.reduceat(values, starts)
        return differs

    spans = np.array([varies(domain.coordinate(chips, d)) for d in range(len(domain.sizes))])
    switches = np.array([x.wiring == "switch" for x in domain.dimensions])
    on_switch = (spans.sum(axis=0) == 1) & spans[switches].any(axis=0)
    whole_lines = np.where(spans.T, domain.sizes, 1).prod(axis=1) == length
    counted = (on_switch | whole_lines & ~varies(ranks)) & domain.regular
    counted &= ~np.isin(chips[starts] // domain.chips, list(broken_domains(fabric, dead)))
    total = np.bincount(part, ranks)[part]
    parts: list[Loads] = []
    delay = np.zeros(len(starts))
    for d, dimension in enumerate(domain.dimensions):
        size, ring = dimension.size, dimension.wiring == "ring"
        rows = np.flatnonzero((counted & spans[d])[part])
        if rows.size * domain.ports[d] > MAX_HOPS:
            raise too_many_hops(rows.size * domain.ports[d])
        # By symmetry every link of a whole line carries the same: its hops over its links.
        hops = size * size // 4 if ring else size - 1
        per_link = hops / (1 if switches[d] else max(domain.ports[d], 1))
        sends = (
            np.where(on_switch[part], total - ranks, total / size * per_link)[rows] * ranks[rows]
        )
        parts.append((fabric.links.scale_up[d].of(chips[rows]), sends[:, None]))
        delay += (counted & spans[d]) * dimension.latency * (size // 2 if ring else 1)
    rows = np.flatnonzero(~counted[part])
    fan = length[part[rows]]
    if fan.sum() > _MAX_PAIRS:
        raise too_many_hops(8.0 * fan.sum())
    one = np.repeat(rows, fan)
    other = starts[part[one]] + np.arange(len(one)) - np.repeat(np.cumsum(fan) - fan, fan)
    one, other = one[one != other], other[one != other]
    loads, latency = route_inside(fabric, chips[one], chips[other], ranks[one] * ranks[other], dead)
    return summed([*parts, loads]), float(max(delay.max(), latency.max(initial=0)))
