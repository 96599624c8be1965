"""Routes one group of each shape, and moves its links to the other groups of that shape."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from sim.collectives.planner import Choice, Planner
from sim.engine.layouts import Layout, classes, lay_out, thinned
from sim.engine.traffic import Bundle, Traffic
from sim.fabric.arrays import NO_INTS, Hashes, Ints, among, distinct, members, union
from sim.fabric.health import Health
from sim.fabric.links import Down
from sim.fabric.routing.symmetry import rough_shapes, translate
from sim.fabric.topology import Fabric
from sim.workloads.program import Collective, ProcessGroups

MAX_SHAPES = 256


class Draft(NamedTuple):
    """A `ProcessGroups` that has been planned."""

    groups: ProcessGroups
    endpoints: Ints
    calls: dict[Collective, int]
    pattern: dict[Collective, int]
    layouts: list[tuple[Ints, Layout]]
    """The rows of each shape, and their layout."""


class Router:
    """Plans each shape of group once."""

    def __init__(self, fabric: Fabric) -> None:
        self.fabric, self.planner = fabric, Planner(fabric)
        self._models: dict[int, Ints] = {}
        self._choices: dict[Hashable, Choice] = {}
        self._layouts: dict[Hashable, Layout] = {}
        self._bounds: dict[tuple[str, Layout], float] = {}
        self._thinned = cache(partial(thinned, fabric))

    def wire_bound(self, call: Collective, layout: Layout) -> float:
        """The seconds that no algorithm could beat for a call by a group with this layout."""
        if (call.op, layout) not in self._bounds:
            self._bounds[call.op, layout] = self.planner.wire_bound(call.op, 1.0, layout.model)
        return call.size_bytes * self._bounds[call.op, layout]

    def plan(
        self, groups: ProcessGroups, endpoints: Ints, calls: dict[Collective, int], hashes: Hashes
    ) -> Draft:
        """Plan the rows of `endpoints`, which have the shapes in `hashes`."""
        alike = [(int(hashes[rows[0]]), rows) for _, rows in members(classes(hashes))]
        for shape, rows in alike:
            self._models.setdefault(shape, endpoints[rows[0]])
        crowd, pattern = self.planner.crowd(endpoints), {}
        patterns: dict[tuple[Choice, ...], int] = {}
        for call in calls:
            choices = tuple(self._choice(call, shape, crowd) for shape, _ in alike)
            pattern[call] = patterns.setdefault(choices, len(patterns))
        layouts = [
            (rows, self._layout(shape, tuple(choices[index] for choices in patterns)))
            for index, (shape, rows) in enumerate(alike)
        ]
        return Draft(groups, endpoints, calls, pattern, layouts)

    def route(self, drafts: Sequence[Draft], health: Health) -> Iterator[Traffic]:
        """Give every row its links. Where it has healthy domains to itself, a few stand for all."""
        fabric = self.fabric
        inside = {
            (draft.groups, layout): np.sort(fabric.domain_of(fabric.chip_of(draft.endpoints[rows])))
            for draft in drafts
            for rows, layout in draft.layouts
            if fabric.links.are(layout.links[:1], "scale_up", "on_chip").any()
        }
        faulty = fabric.domains_with(health.links.ids)
        visits = [x[np.diff(x, prepend=-1) > 0] for x in inside.values()]
        domains, which = distinct(np.concatenate([NO_INTS, faulty, *visits]))
        shared = domains[np.bincount(which) > 1]
        for groups, endpoints, calls, pattern, layouts in drafts:
            parts = []
            for rows, layout in layouts:
                alone = np.zeros(len(rows), np.bool_)
                if (groups, layout) in inside:
                    alone[:] = ~among(inside[groups, layout], shared).any(axis=1)
                parts += [(rows[alone], self._thinned(layout))] if alone.any() else []
                parts += [] if alone.all() else [(rows[~alone], layout)]
            links, places = union(
                [translate(fabric, x.links, x.model, endpoints[rows]) for rows, x in parts]
            )
            bundles = [Bundle(*part, place) for part, place in zip(parts, places, strict=True)]
            yield Traffic(groups, endpoints, calls, pattern, bundles, links)

    def _choice(self, call: Collective, shape: int, crowd: tuple[int, ...]) -> Choice:
        key = (shape, call.op, call.size_bytes, str(call.algorithm), crowd)
        if key not in self._choices:
            model = self._models[shape]
            self._choices[key] = self.planner.choose(
                call.op, call.size_bytes, call.algorithm, model, crowd
            )
        return self._choices[key]

    def _layout(self, shape: int, choices: tuple[Choice, ...]) -> Layout:
        if (shape, choices) not in self._layouts:
            self._layouts[shape, choices] = self.layout(self._models[shape], choices)
        return self._layouts[shape, choices]

    def layout(self, group: Ints, choices: tuple[Choice, ...], down: Down = frozenset()) -> Layout:
        """Route one group."""
        return lay_out(
            self.fabric, group, [(x, self.planner.flows(x, group, down)) for x in choices]
        )


def sample_shapes(
    fabric: Fabric,
    health: Health,
    rows: dict[ProcessGroups, Ints],
    exact: dict[ProcessGroups, Hashes],
) -> dict[ProcessGroups, Hashes]:
    """If there are too many shapes to plan, as after random placement, the rare ones become rough.

    Rows that may have to go round a dead link keep their own.
    """
    wide = [groups for groups, ends in rows.items() if ends.shape[1] > 2 and len(ends) > 1]
    if sum(len(rows[groups]) for groups in wide) <= MAX_SHAPES:
        return exact
    found, counts = np.unique(
        np.concatenate([exact[groups] for groups in wide]), return_counts=True
    )
    if len(found) <= MAX_SHAPES:
        return exact
    commonest = np.argsort(-counts, kind="stable")[: MAX_SHAPES // 4]
    common = found[commonest[counts[commonest] >= 8]]
    domains, nodes = (x(health.links.may_stop) for x in (fabric.domains_with, fabric.nodes_with))
    hashes = dict(exact)
    for groups in wide:
        chips = fabric.chip_of(rows[groups])
        delicate = np.isin(fabric.domain_of(chips), domains) | np.isin(fabric.node_of(chips), nodes)
        if not (kept := np.isin(exact[groups], common) | delicate.any(axis=1)).all():
            hashes[groups] = np.where(kept, exact[groups], rough_shapes(fabric, rows[groups]))
    return hashes
