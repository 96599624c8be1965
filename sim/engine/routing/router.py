"""Routes one process group of each shape, and shifts its links to the others of that shape."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar
from weakref import ref

import numpy as np

from sim.collectives.deduplication import TokenRouting
from sim.collectives.island_exchange import IslandExchange
from sim.collectives.planner import Choice, Planner
from sim.engine.cache import CACHE, digest, network_key
from sim.engine.routing.group_routes import (
    GroupRoute,
    SlabUse,
    for_rails,
    group_route,
    loads_rails_evenly,
    thinned,
)
from sim.engine.routing.placed_job import RoutedGroups, SameShape
from sim.engine.routing.rails import KeptGroups
from sim.fabric.arrays import (
    NO_INTS,
    Hashes,
    Ints,
    among,
    distinct,
    factorize,
    members,
    mixed,
    union,
)
from sim.fabric.fleet import Fleet
from sim.fabric.health import Health
from sim.fabric.links import Down
from sim.fabric.routing.symmetry import rough_shapes, translate
from sim.fabric.topology import Fabric
from sim.workloads.program import Collective, ProcessGroups

MAX_SHAPES = 256
"""The most shapes that `auto` and `banded` route one by one."""


class PlannedGroups(NamedTuple):
    """A `ProcessGroups` whose algorithms are chosen, with one route for each shape."""

    kept: KeptGroups
    calls: dict[Collective, int]
    pattern: dict[Collective, int]
    routes: list[tuple[Ints, GroupRoute]]
    """The rows of each shape, and the route of one of them."""


class _Example(NamedTuple):
    """The group that is routed for a shape."""

    endpoints: Ints
    key: bytes


_Kept = TypeVar("_Kept")


class GroupRouter:
    """Chooses the algorithms and the route of each shape of group once, for later runs too."""

    def __init__(self, fabric: Fabric) -> None:
        self.fabric, self.planner = fabric, Planner(fabric)
        self._network = network_key(fabric.whole), fabric.hardware
        self._examples: dict[int, _Example] = {}
        self._kept: dict[Hashable, Any] = {}
        self._bound = cache(
            lambda op, route, x: self.planner.wire_bound(op, 1.0, route.endpoints, x)
        )

    def wire_bound(self, call: Collective, route: GroupRoute) -> float:
        """The seconds that no algorithm could beat for a call by the group of this route."""
        if isinstance(call.algorithm, IslandExchange):
            return call.algorithm.wire_time(call.size_bytes)
        routing = call.algorithm if isinstance(call.algorithm, TokenRouting) else None
        return call.size_bytes * self._bound(call.op, route, routing)

    def shapes(self, kept: KeptGroups) -> Hashes:
        """The shape of each of these groups."""
        return kept.shapes(self.fabric, self._network)

    def plan(
        self, kept: KeptGroups, calls: dict[Collective, int], shapes: Hashes | None = None
    ) -> PlannedGroups:
        """Plan these groups, as if they had these shapes."""
        if isinstance(exchange := next(iter(calls)).algorithm, IslandExchange):
            shapes = mixed(np.array([hash(exchange)]))  # no other group's route is like it
        elif shapes is None:
            shapes = self.shapes(kept)
        alike = [(int(shapes[rows[0]]), rows) for _, rows in members(factorize(shapes))]
        for shape, rows in alike:
            if shape not in self._examples:
                example = kept.endpoints[rows[0]].copy()
                self._examples[shape] = _Example(example, digest(example))
        sends = all(call.op == "send" for call in calls)  # they have no algorithm to choose
        crowd, pattern = () if sends else self.planner.crowd(*kept.first_rail), {}
        patterns: dict[tuple[Choice, ...], int] = {}
        for call in calls:
            choices = tuple(self._choice(call, shape, crowd) for shape, _ in alike)
            pattern[call] = patterns.setdefault(choices, len(patterns))
        routes = [
            (rows, self._route(shape, tuple(choices[index] for choices in patterns)))
            for index, (shape, rows) in enumerate(alike)
        ]
        return PlannedGroups(kept, calls, pattern, routes)

    def route_all(self, planned: Sequence[PlannedGroups], health: Health) -> Iterator[RoutedGroups]:
        """Give every kept group its links.

        One link stands for many if a group has healthy slabs to itself, if all groups in them load
        each rail alike, or if it stands for rails.
        """
        fabric = self.fabric
        inside = {
            (kept.groups, route): self._slabs(kept, rows)
            for kept, *_, routes in planned
            if kept.cross_rails or kept.rails.width == 1
            for rows, route in routes
            if fabric.links.are(route.links[:1], "scale_up", "on_chip").any()
        }
        faulty = fabric.domains_with(health.links.ids) * fabric.domain.chips
        visits = [x[np.diff(x, prepend=-1) > 0] for x in inside.values()]
        slabs, which = distinct(np.concatenate([NO_INTS, faulty, *visits]))
        shared = slabs[np.bincount(which) > 1]
        crowded = {key: among(slabs, shared).any(axis=1) for key, slabs in inside.items()}
        even = not faulty.size and all(
            kept.cross_rails and loads_rails_evenly(fabric, route, kept.slab_chips(fabric), True)
            for kept, *_, routes in planned
            for _, route in routes
            if np.any(crowded.get((kept.groups, route), False))
        )
        uses: tuple[SlabUse, SlabUse] = ("alone", "even" if even else "shared")
        for kept, calls, pattern, routes in planned:
            parts, stands_for, slab = [], kept.copies, kept.slab_chips(fabric)
            stand_in = tuple(kept.rails.stand_in.tolist())
            for rows, route in routes:
                if kept.cross_rails or (kept.groups, route) in inside:
                    in_crowd = crowded.get((kept.groups, route), np.zeros(len(rows)))
                    for others, some in members(np.asarray(in_crowd, np.int64)):
                        whole = others and kept.rails.width == 1
                        how = slab, uses[others], stand_in
                        parts.append(
                            (rows[some], route if whole else self._reduced(thinned, route, *how))
                        )
                    continue
                for rails, some in members(stands_for[rows]):
                    scaled = self._reduced(for_rails, route, rails) if rails > 1 else route
                    parts.append((rows[some], scaled))
            yield RoutedGroups(kept, calls, pattern, *self._translated(parts, kept))

    def keeps_rails_alike(self, planned: PlannedGroups) -> bool:
        """Whether these groups, if they cross their job's rails, put the same on each."""
        kept, slab = planned.kept, planned.kept.slab_chips(self.fabric)
        routes = (route for _, route in planned.routes if kept.cross_rails)
        return all(loads_rails_evenly(self.fabric, route, slab) for route in routes)

    def _slabs(self, kept: KeptGroups, rows: Ints) -> Ints:
        """The first chip of each slab that these groups are in, sorted in each row."""
        chips = self.fabric.chip_of(kept.endpoints[rows, :: kept.rails.width])
        return np.sort(chips - chips % kept.slab_chips(self.fabric))

    def route_group(
        self, endpoints: Ints, choices: tuple[Choice, ...], down: Down = frozenset()
    ) -> GroupRoute:
        """Route one group's calls, round the links that are `down`."""
        calls = [(choice, self.planner.flows(choice, endpoints, down)) for choice in choices]
        return group_route(self.fabric, endpoints, calls)

    def _once(
        self,
        key: Hashable,
        compute: Callable[[], _Kept],
        array_bytes: Callable[[_Kept], int] = lambda _: 0,
    ) -> _Kept:
        """From `CACHE`, and held for this run even if that has no room for it."""
        if key not in self._kept:
            self._kept[key] = CACHE.get((self._network, key), compute, array_bytes)
        found: _Kept = self._kept[key]
        return found

    def _choice(self, call: Collective, shape: int, crowd: tuple[int, ...]) -> Choice:
        endpoints, example = self._examples[shape]
        return self._once(
            ("choice", example, call.op, call.size_bytes, str(call.algorithm), crowd),
            lambda: self.planner.choose(call.op, call.size_bytes, call.algorithm, endpoints, crowd),
        )

    def _route(self, shape: int, choices: tuple[Choice, ...]) -> GroupRoute:
        endpoints, example = self._examples[shape]
        route = partial(self.route_group, endpoints, choices)
        return self._once(("route", example, choices), route, GroupRoute.array_bytes)

    def _reduced(
        self, how: Callable[..., GroupRoute], route: GroupRoute, *more: Hashable
    ) -> GroupRoute:
        reduce = partial(how, self.fabric, route, *more)
        return self._once((how, ref(route), more), reduce, GroupRoute.array_bytes)

    def _translated(
        self, parts: Sequence[tuple[Ints, GroupRoute]], kept: KeptGroups
    ) -> tuple[list[SameShape], Ints]:
        """Shift each route to its rows of `kept`. Also returns all links that they use."""
        at = kept.anchors
        moves = [(rows, route, kept.endpoints[rows, at]) for rows, route in parts]

        def shift() -> tuple[list[SameShape], Ints]:
            moved = [translate(self.fabric, x.links, x.endpoints[at], ends) for _, x, ends in moves]
            links, places = union(moved)
            return [SameShape(*part, x) for part, x in zip(parts, places, strict=True)], links

        return CACHE.get(
            ("links", *((ref(route), digest(rows, ends)) for rows, route, ends in moves)),
            shift,
            lambda found: found[1].nbytes + sum(x.links.nbytes + x.rows.nbytes for x in found[0]),
        )


Routers = dict[Fabric, GroupRouter]


def routers_of(fleet: Fleet) -> Routers:
    return {fabric: GroupRouter(fabric) for fabric in fleet.fabrics}


def sample_shapes(
    router: GroupRouter, health: Health, jobs: Sequence[tuple[Ints, Sequence[KeptGroups]]]
) -> dict[ProcessGroups, Hashes]:
    """With more than `MAX_SHAPES`, as after random placement, merge rare shapes that are similar.

    Each job comes with its ranks' endpoints. Returns the shape of every group, kept or not, of
    those `ProcessGroups` in which any is merged. One that may have to go round a dead link is not.
    """
    fabric = router.fabric
    wide = [
        (kept, endpoints)
        for endpoints, all_kept in jobs
        for kept in all_kept
        if kept.groups.ranks.shape[1] > 2 and len(kept.groups.ranks) > 1
    ]
    if sum(len(kept.members) for kept, _ in wide) <= MAX_SHAPES:
        return {}
    exact = [
        router.shapes(kept) if kept.cross_rails else kept.rails.spread(router.shapes(kept))
        for kept, _ in wide
    ]
    found, counts = np.unique(np.concatenate(exact), return_counts=True)
    if len(found) <= MAX_SHAPES:
        return {}
    commonest = np.argsort(-counts, kind="stable")[: MAX_SHAPES // 4]
    common = found[commonest[counts[commonest] >= 8]]
    may_stop = health.links.may_stop
    domains, nodes = fabric.domains_with(may_stop), fabric.nodes_with(may_stop)
    merged = {}
    for (kept, endpoints), shapes in zip(wide, exact, strict=True):
        rows = endpoints.take(kept.groups.ranks)
        chips = fabric.chip_of(rows)
        at_risk = np.isin(fabric.domain_of(chips), domains) | np.isin(fabric.node_of(chips), nodes)
        if not (own := np.isin(shapes, common) | at_risk.any(axis=1)).all():
            merged[kept.groups] = np.where(own, shapes, rough_shapes(fabric, rows))
    return merged
