"""What the links carried."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from sim.engine.clock import ONE, TICKS
from sim.engine.quotient import Quotient
from sim.engine.teams import Network
from sim.fabric.arrays import Floats, Ints

_MAX_READINGS = 20_000_000
"""Beyond this many of a link's rate at an instant, only some instants are looked at."""


def carried(network: Network) -> Floats:
    """The bytes that one link of each class carried."""
    total = np.zeros(len(network.links))
    for load in network.loads:
        total[load.links] += load.payload * (load.moved / (ONE * TICKS))
    return total


def peaks(network: Network) -> Floats:
    """The highest rate on one link of each class."""
    peak = network.arbiter.peak.copy()
    for load in network.loads:
        peak[load.links] = np.maximum(peak[load.links], load.payload * (load.fastest / ONE))
    # The arbiter never sees the links that cannot bind, so add up what crossed them.
    traced = [(load, np.array(load.spans, np.float64).T) for load in network.loads if load.spans]
    if not traced:
        return peak
    slack = np.flatnonzero(network.slack)
    crossings = sum(int(network.slack[load.links].sum()) for load, _ in traced)
    instants = np.unique(np.concatenate([spans[0] for _, spans in traced]))
    instants = instants[:: 1 + len(instants) * (crossings + len(slack)) // _MAX_READINGS]
    total = np.zeros((len(slack), len(instants)))
    for load, (start, end, rate) in traced:
        span = start.searchsorted(instants, side="right") - 1
        running = np.where((span >= 0) & (instants < end[span]), rate[span] / ONE, 0.0)
        mine = network.slack[load.links]
        total[slack.searchsorted(load.links[mine])] += np.outer(load.payload[mine], running)
    peak[slack] = np.maximum(peak[slack], total.max(axis=1))
    return peak


def _counts(quotient: Quotient) -> Ints:
    """How many links each class stands for."""
    counts = np.bincount(quotient.of)
    for traffic, places in quotient.wires.places.items():
        for bundle in traffic.bundles:
            if (copies := bundle.layout.copies) is not None:
                np.add.at(
                    counts,
                    quotient.of[places[bundle.links.ravel()]],
                    np.tile(copies - 1, len(bundle.rows)),
                )
    return counts


def link_rows(network: Network, duration_s: float) -> list[dict[str, Any]]:
    """One row for the links of a dimension or tier that have one capacity and carried the same."""
    wires, quotient = network.wires, network.quotient
    fabric, first = wires.fabric, quotient.first
    capacity = wires.capacity[first]
    found: Counter[tuple[int, float, float, float]] = Counter()
    for index, family in enumerate(fabric.links.families):
        for rate, count in zip(*np.unique(family.capacity, return_counts=True), strict=True):
            found[index, float(rate), 0.0, 0.0] = (
                family.count * int(count) // np.size(family.capacity)
            )
    exact: dict[tuple[int, float, float, float], tuple[float, float]] = defaultdict(
        lambda: (0.0, 0.0)
    )
    totals = carried(network)
    columns = (
        fabric.links.family(wires.ids[first]),
        capacity,
        totals,
        np.maximum(peaks(network), totals / (duration_s or np.inf)),
        _counts(quotient),
    )
    for index, rate, total, peak, count in zip(*(x.tolist() for x in columns), strict=True):
        key = (index, rate, float(f"{total:.10g}"), float(f"{peak:.10g}"))
        exact[key] = total, peak
        found[index, rate, 0.0, 0.0] -= count
        found[key] += count
    rows = []
    for key in sorted(+found, key=lambda key: (key[0], -key[2] / key[1], -key[3])):
        family, rate, (total, peak) = fabric.links.families[key[0]], key[1], exact[key]
        rows.append(
            {
                "kind": family.kind,
                "name": family.name,
                "count": found[key],
                "capacity_bytes_per_s": rate,
                "carried_bytes": total,
                "utilisation": min(total / rate / duration_s, 1.0) if duration_s else 0.0,
                "peak_utilisation": min(peak / rate, 1.0),
            }
        )
    return rows
