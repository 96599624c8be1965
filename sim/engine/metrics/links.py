"""The `links` and `link_load` tables, read from the link agents."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sim.engine.byte_counter import MAX_INTERVALS
from sim.engine.folding.link_classes import LinkClasses
from sim.engine.simulation import Simulation
from sim.fabric.arrays import NO_INTS, Floats, Ints
from sim.fabric.fleet import Fleet

_MAX_LOAD_ROWS = 500_000
"""In `link_load`. With many rows in `links`, each gets fewer intervals."""


class _RowKey(NamedTuple):
    """What the links of one row have in common, to ten digits."""

    family: int
    name: str
    capacity: float
    carried: float = 0.0
    peak: float = 0.0


def link_tables(
    simulation: Simulation, duration_s: float
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The rows of `links`, and the columns of `link_load`.

    A row of `links` stands for the links of one family that have the same capacity and carried the
    same. `link_load` follows the first of them.
    """
    table, classes = simulation.link_table, simulation.partition.classes
    families = table.fleet.links.families
    carried, peak = np.zeros(len(classes.first)), simulation.arbiter.rates.shared_peak.copy()
    for link in simulation.links:
        carried[link.classes] = link.counter.carried()
        peak[link.classes] = np.maximum(peak[link.classes], link.counter.peak())
    peak = np.maximum(peak, carried / (duration_s or np.inf))
    ids, counts = table.ids[classes.first], Counter(dict(_all_links(table.fleet)))
    hidden, family = table.fleet.links.hidden(ids), table.fleet.links.family(ids)
    names = np.array([x.name for x in families], object)[family]
    for link in table.site_links.tolist():  # each is named for its sites
        names[classes.of[link]] = name = table.fleet.describe(table.ids[link])[0].partition(" ")[2]
        counts[_RowKey(len(families) - 1, name, float(table.capacity[link]))] += 1
    followed: dict[_RowKey, int] = {}
    columns = (
        family,
        names,
        table.capacity[classes.first],
        carried,
        peak,
        _class_sizes(classes),
    )
    by_class = zip(*(column.tolist() for column in columns), strict=True)
    for link_class, (index, name, rate, total, most, count) in enumerate(by_class):
        if hidden[link_class]:
            continue
        key = _RowKey(index, name, rate, float(f"{total:.10g}"), float(f"{most:.10g}"))
        followed.setdefault(key, link_class)
        counts[_RowKey(index, name, rate)] -= count
        counts[key] += count
    keys = sorted(+counts, key=lambda x: (x.family, -x.carried / x.capacity, -x.peak))
    rows = []
    for key in keys:
        total, most = (float(x[followed[key]]) if key.carried else 0.0 for x in (carried, peak))
        rows.append(
            {
                "kind": families[key.family].kind,
                "name": key.name,
                "count": counts[key],
                "capacity_bytes_per_s": key.capacity,
                "carried_bytes": total,
                "utilisation": min(total / key.capacity / duration_s, 1.0) if duration_s else 0.0,
                "peak_utilisation": min(most / key.capacity, 1.0),
            }
        )
    loaded = {followed[key]: row for row, key in enumerate(keys) if key.carried}
    return rows, _link_load(simulation, loaded)


def _all_links(fleet: Fleet) -> Iterator[tuple[_RowKey, int]]:
    """How many links of each capacity each family has, but for the site links."""
    for index, family in enumerate(fleet.links.families):
        rates = np.ravel(family.capacity)
        shown = rates if family.hidden is None else rates[~family.hidden]
        for rate, count in zip(*np.unique(shown, return_counts=True), strict=True):
            if family.kind != "site_link":
                yield (
                    _RowKey(index, family.name, float(rate)),
                    family.count * int(count) // len(rates),
                )


def _class_sizes(classes: LinkClasses) -> Ints:
    """How many links each class stands for."""
    copies = np.ones(len(classes.of))
    for routed, places in classes.table.places.items():
        for shape in routed.shapes:
            if shape.route.copies is not None:
                copies[places[shape.links]] = shape.route.copies
    return np.bincount(classes.of, copies).astype(np.int64)


def _link_load(simulation: Simulation, row_of: dict[int, int]) -> dict[str, Any]:
    """`row_of` has the row of `links` that each followed class stands for."""
    most = max(min(MAX_INTERVALS, _MAX_LOAD_ROWS // max(len(row_of), 1)), 1)
    rows = np.full(len(simulation.partition.classes.first), -1)
    rows[list(row_of)] = list(row_of.values())
    parts = [(NO_INTS, *np.empty((3, 0)))]
    for link in simulation.links:
        if (places := np.flatnonzero(rows[link.classes] >= 0)).size:
            which, *found = _intervals(*link.counter.history(places, most), link.capacity[places])
            parts.append((rows[link.classes[places[which]]], *found))
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    names = ("link", "start_s", "end_s", "bytes_per_s")
    return {name: column[order] for name, column in zip(names, columns, strict=True)}


def _intervals(
    bounds: Floats, moved: Floats, capacity: Floats
) -> tuple[Ints, Floats, Floats, Floats]:
    """The link, the start, the end and the rate of each time that a link was busy at one rate.

    `moved` has a row for each link, with its bytes between the `bounds`.
    """
    rate = moved / np.diff(bounds)
    changes = np.abs(np.diff(rate, prepend=np.inf)) > 1e-9 * rate.max(axis=1, keepdims=True)
    link, first = np.nonzero(changes)
    after = np.roll(first, -1)  # 0 where the next link begins
    start, end = bounds[first], bounds[np.where(after > 0, after, -1)]
    amount = np.add.reduceat(moved.ravel(), np.flatnonzero(changes))
    rate, most = amount / (end - start), capacity[link]
    # A short interval late in a run loses digits, which must not show as more than the link has.
    rate = np.where((rate > most) & (rate < most * (1 + 1e-4)), most, rate)
    busy = amount > 1e-13 * moved.sum(axis=1)[link]
    return link[busy], start[busy], end[busy], rate[busy]
