"""One group's calls, laid over the links that they use."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from sim.collectives.planner import Choice, Flow
from sim.fabric.arrays import Floats, Hashes, Ints, firsts, mixed, union
from sim.fabric.topology import Fabric


def classes(hashes: Hashes) -> Ints:
    """Number equal hashes alike, in the order in which they first appear."""
    return pd.factorize(hashes)[0].astype(np.int64, copy=False)


def rounded(values: Floats) -> Floats:
    """Drop the last bits, in which loads that are equal on paper can differ."""
    bits = values.view(np.int64) + 64
    bits &= ~127
    return bits.view(np.float64)


@dataclass(frozen=True, eq=False)
class Phase:
    """One flow, laid over a list of links. Amounts are for each byte of the call's size."""

    flow: Flow
    columns: Ints
    """Where its links are in the list."""
    payload: Floats
    busy: Floats
    """The capacity that the payload takes."""
    seconds_per_byte: float
    """On healthy links with no other traffic."""

    def on(self, kept: Ints) -> "Phase":
        """The same, over only these links of the list."""
        payload, busy = self.amounts(kept)
        used = np.flatnonzero(payload)
        return replace(self, columns=used, payload=payload[used], busy=busy[used])

    def amounts(self, columns: Ints) -> Floats:
        """The payload, and then the capacity that it takes, on these links of the list."""
        if not self.columns.size:
            return np.zeros((2, len(columns)))
        at = self.columns.searchsorted(columns).clip(max=len(self.columns) - 1)
        return np.where(self.columns[at] == columns, [self.payload[at], self.busy[at]], 0.0)


@dataclass(frozen=True, eq=False)
class Plan:
    """How groups of one shape make some calls."""

    choice: Choice
    flows: tuple[Flow, ...]
    phases: tuple[Phase, ...]


@dataclass(frozen=True, eq=False)
class Layout:
    """The plans of one shape, by pattern, over all the links that any of them uses."""

    model: Ints
    """The group that was routed."""
    links: Ints
    plans: tuple[Plan, ...]
    copies: Ints | None = None
    """How many like links each of its links stands for, if not one."""

    @cached_property
    def link_colours(self) -> Hashes:
        """Equal for links that carry the same in every phase. Always odd."""
        colours = np.zeros(len(self.links), np.uint64)
        for pattern, plan in enumerate(self.plans):
            for index, phase in enumerate(plan.phases):
                colours[phase.columns] += mixed(phase.payload, pattern << 20 | index)
        return mixed(colours) | np.uint64(1)

    @cached_property
    def colour(self) -> int:
        """Equal for layouts that differ in nothing but their links."""
        terms = [
            (pattern, x.lead, x.latency_s, x.overlapped, *sorted(x.efficiency.values()))
            for pattern, plan in enumerate(self.plans)
            for x in plan.flows
        ]
        values = rounded(np.array([value for term in terms for value in term], np.float64))
        return int(mixed(mixed(values) + np.arange(len(values), dtype=np.uint64)).sum())


def lay_out(
    fabric: Fabric, group: Ints, routed: Sequence[tuple[Choice, tuple[Flow, ...]]]
) -> Layout:
    links, places = union([flow.links for _, flows in routed for flow in flows])
    columns = iter(places)

    def phase(flow: Flow) -> Phase:
        payload = rounded(np.asarray(flow.load, np.float64))
        busy = payload.copy()
        for index, part in fabric.links.by_family(flow.links):
            busy[part] /= flow.efficiency.get(fabric.links.families[index].kind, 1.0)
        slowest = float((busy / fabric.links.capacity(flow.links)).max(initial=0.0))
        return Phase(flow, next(columns), payload, busy, slowest)

    plans = (Plan(choice, flows, tuple(map(phase, flows))) for choice, flows in routed)
    return Layout(group, links, tuple(plans))


def thinned(fabric: Fabric, layout: Layout) -> Layout:
    """For a group that has its domains to itself: one link stands for all like ones inside them."""
    kept, copies = [], []
    for index, part in fabric.links.by_family(layout.links):
        kinds = np.arange(part.stop - part.start)
        if fabric.links.families[index].kind in ("scale_up", "on_chip"):
            kinds = classes(layout.link_colours[part])
        kept.append(part.start + firsts(kinds))
        copies.append(np.bincount(kinds))
    columns = np.concatenate(kept)
    plans = (
        replace(x, phases=tuple(phase.on(columns) for phase in x.phases)) for x in layout.plans
    )
    return Layout(layout.model, layout.links[columns], tuple(plans), np.concatenate(copies))
