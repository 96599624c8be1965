"""Power over time, from when chips compute and when they are down."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.spec.cluster import Cluster
from sim.spec.scenario import Scenario
from sim.tables.costs import chip_rates, late_slots, slots
from sim.tables.outcome import ChipIntervals

MAX_INTERVALS = 2000
"""For each site in `power`. Beyond that, neighbours are merged."""
_SLIVER = 1e-9
"""A shorter share of the run comes of rounding, between two things that happen at once."""


def power_columns(
    scenario: Scenario, end_s: float, intervals: Sequence[ChipIntervals]
) -> dict[str, Any]:
    """The columns of `power`. A site whose power is not known has no rows."""
    cluster, late = scenario.cluster, late_slots(scenario)
    parts = [(np.empty(0, object), *np.empty((3, 0)))]
    for (name, site), rates in zip(
        cluster.by_site().items(), chip_rates(cluster).values(), strict=True
    ):
        if math.isnan(rates.idle_w) or not end_s:
            continue
        own = [x for x in intervals if x.site == name]
        chip_w = [-rates.idle_w if x.down else rates.compute_w for x in own]
        arrive_s, counts = np.reshape(late[name], (-1, 2)).T
        own.append(ChipIntervals(name, np.zeros(len(counts)), arrive_s, counts))
        bounds, watts = _summed(own, [*chip_w, -rates.joules(1, 0.0)], end_s)
        watts += rates.joules(slots(site), 0.0)
        whole = np.flatnonzero(np.diff(bounds) > _SLIVER * end_s)
        changed = np.abs(np.diff(watts[whole], prepend=np.inf)) > _SLIVER * watts.max()
        firsts = np.append(0, whole[changed][1:])
        firsts = firsts[:: -(-len(firsts) // MAX_INTERVALS)]
        joules, kept = (
            np.add.reduceat(watts * np.diff(bounds), firsts),
            np.append(bounds[firsts], end_s),
        )
        parts.append(
            (np.full(len(firsts), name, object), kept[:-1], kept[1:], joules / np.diff(kept))
        )
    columns = map(np.concatenate, zip(*parts, strict=True))
    return dict(zip(("site", "start_s", "end_s", "power_w"), columns, strict=True))


def swing(
    cluster: Cluster, intervals: Sequence[ChipIntervals], steps: NDArray[np.float64]
) -> float:
    """The most less the least that all sites draw within any of these steps: rows of start, end."""
    rates = chip_rates(cluster)
    computing = [x for x in intervals if not x.down and rates[x.site].compute_w > 0]
    if not (computing and steps.size):
        return 0.0
    end_s = float(steps.max())
    bounds, watts = _summed(computing, [rates[x.site].compute_w for x in computing], end_s)
    whole = np.diff(bounds) > _SLIVER * end_s
    starts, ends, watts = bounds[:-1][whole], bounds[1:][whole], watts[whole]
    inside = steps + _SLIVER * end_s * np.array([1, -1])
    spans = set(
        zip(ends.searchsorted(inside[:, 0]), starts.searchsorted(inside[:, 1]), strict=True)
    )
    return max((float(np.ptp(watts[a:b])) for a, b in spans if a < b), default=0.0)


def _summed(
    intervals: Sequence[ChipIntervals], chip_w: Sequence[float], end_s: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The times at which their sum changes, from 0 to the end, and its watts between those."""
    times, changes = [np.array([0.0, end_s])], [np.zeros(2)]
    for some, each in zip(intervals, chip_w, strict=True):
        watts = np.broadcast_to(some.chips * each, some.start_s.shape)
        times += [some.start_s, some.end_s]
        changes += [watts, -watts]
    bounds, which = np.unique(np.concatenate(times).clip(0.0, end_s), return_inverse=True)
    return bounds, np.cumsum(np.bincount(which, np.concatenate(changes)), dtype=np.float64)[:-1]
