"""A communicator's calls as flows over link classes, routed round the links that are down now."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sim.engine.clock import TICKS, fixed, ticks
from sim.engine.folding.link_classes import CommunicatorRows
from sim.engine.health import PartHealth
from sim.engine.routing.group_routes import CallRoute, GroupRoute
from sim.engine.routing.router import GroupRouter
from sim.engine.sharing.loads import Carrier, LinkLoad
from sim.engine.sharing.network import Network
from sim.fabric.arrays import NO_INTS, Floats, Ints, distinct
from sim.fabric.links import Down
from sim.workloads.program import Collective


class FoldedFlow(NamedTuple):
    """One phase of a call, with the load of all of the communicator's process groups."""

    load: LinkLoad | None
    """None if the phase is only a latency."""
    work: int
    """The bytes of its largest send, in fixed point and times `TICKS`."""
    latency: int
    overlapped: bool
    """Whether its bytes move during its latency, rather than after it."""


class _Contribution(NamedTuple):
    """Some links of a route, whose load is added to their classes or taken off them."""

    route: CallRoute
    classes: Ints
    columns: Ints
    sign: float = 1.0
    """Or a count, if it is the load of so many groups."""


class Communicator:
    """Process groups that make each call together, because their ranks are in the same cohorts.

    Its listeners are told when the health of a chip or a link on its way changes.
    """

    def __init__(
        self,
        rows: CommunicatorRows,
        network: Network,
        router: GroupRouter,
        chip_health: Sequence[PartHealth],
    ) -> None:
        self.rows, self._network, self._router = rows, network, router
        self.listeners: list[Callable[[], None]] = []
        self._loads: dict[tuple[int, Down], list[tuple[LinkLoad | None, int]]] = {}
        self._flows: dict[tuple[Collective, int], tuple[FoldedFlow, ...]] = {}
        self._detours: dict[tuple[int | GroupRoute, Down], GroupRoute] = {}
        table, class_of = network.table, network.classes.of
        self._places = table.places[rows.routed]
        crossed = rows.classes
        self._bypassable: dict[int, Carrier] = {}
        if rows.may_detour:
            used = np.concatenate([self._places[x.links[row]] for x, row in rows.may_detour])
            areas = table.detour_area[used[table.bypassable[used]]]
            nearby = np.flatnonzero(np.isin(table.detour_area, areas))
            crossed = np.concatenate([crossed, class_of[nearby]])
            self._bypassable = {
                int(table.ids[x]): network.carrier(class_of[x])
                for x in nearby[table.bypassable[nearby]]
            }
        self._site_links: dict[int, Carrier] = {}
        if table.site_links.size and np.isin(class_of[table.site_links], rows.classes).any():
            crossed = np.concatenate([crossed, class_of[table.site_links]])
            faulty = table.site_links[table.label[table.site_links] > 0]
            self._site_links = {int(table.ids[x]): network.carrier(class_of[x]) for x in faulty}
        self._chips: list[PartHealth] = []
        if (may_stop := table.health.chips.may_stop).size:
            chips = router.fabric.chip_of(rows.routed.kept.endpoints[rows.pacing_rows])
            labels = table.health.chips.of(chips[np.isin(chips, may_stop)])
            self._chips = [chip_health[label] for label in np.unique(labels)]
        for link in network.carriers(crossed[network.classes.label[crossed] > 0]):
            link.listeners.append(self._health_changed)
        for chip in self._chips:
            chip.listeners.append(self._health_changed)
        self._health_changed()

    def _health_changed(self) -> None:
        agents = self._bypassable | self._site_links
        self._down = frozenset(link for link, agent in agents.items() if not agent.factor)
        self._chip_down = any(not chip.factor for chip in self._chips)
        self._flows.clear()
        for listener in self.listeners:
            listener()

    def blocked(self, flow: FoldedFlow) -> bool:
        """Whether one of its chips is down, or a link that this flow cannot go round."""
        load = flow.load
        return self._chip_down or (load is not None and not self._network.arbiter.rates.alone(load))

    def flows(self, call: Collective, count: int = 1) -> tuple[FoldedFlow, ...]:
        """The phases of a call, or of so many calls that are coalesced into one."""
        if (flows := self._flows.get((call, count))) is None:
            pattern = self.rows.routed.pattern[call]
            route = self.slowest_route(pattern)
            if (pattern, self._down) not in self._loads:
                self._loads[pattern, self._down] = self._fold(pattern, route)
            phases = zip(route.flows, self._loads[pattern, self._down], strict=True)
            flows = self._flows[call, count] = tuple(
                FoldedFlow(
                    load,
                    fixed(call.size_bytes * (flow.lead * count)) * TICKS if load else 0,
                    latency * count,
                    flow.overlapped,
                )
                for flow, (load, latency) in phases
            )
        return flows

    def slowest_route(self, pattern: int) -> CallRoute:
        """The route whose phases its calls follow. Its groups' routes differ only in a band."""
        routes = [x.route for x in self.rows.shapes]
        if len({route.colour for route in routes}) == 1:
            return routes[0].calls[pattern]
        patterns, terms = self.rows.routed.pattern, self._router.planner.terms
        size = max(call.size_bytes for call, x in patterns.items() if x == pattern)
        return max((x.calls[pattern] for x in routes), key=lambda x: terms(x.flows, size).time_s)

    def binding_link(self, call: Collective) -> str | None:
        """The name of the link family that sets most of a call's time when it runs alone."""
        network, table = self._network, self._network.table
        route = self.slowest_route(self.rows.routed.pattern[call])
        time: dict[str, float] = defaultdict(float)
        for phase, flow in zip(route.flows, self.flows(call), strict=True):
            if load := flow.load:
                links = network.classes.first[load.path]
                left = network.arbiter.rates.capacity[load.path]
                need = load.weights / np.where(left > 0, left, table.capacity[links])
                link = table.ids[links[need >= need.max() * (1 - 1e-9)].min()]
                family = table.fleet.links.families[table.fleet.links.family(link)]
                time[family.name] += phase.lead * need.max()
        return max(time, key=time.__getitem__, default=None)

    def _fold(self, pattern: int, slowest: CallRoute) -> list[tuple[LinkLoad | None, int]]:
        """For each phase: the load of all process groups on each class of link, and the latency."""
        parts = [_Contribution(x.route.calls[pattern], on, at) for x, on, at in self.rows.crossings]
        latency = [flow.latency_s for flow in slowest.flows]
        for detour in self._reroute(pattern, parts) + self._reroute_sites(pattern, parts):
            if _same_phases(detour, slowest):
                latency = [max(x, y.latency_s) for x, y in zip(latency, detour.flows, strict=True)]
        classes, places = distinct(np.concatenate([NO_INTS, *(part.classes for part in parts)]))
        found = []
        for index, flow in enumerate(slowest.flows):
            load = None
            if flow.links.size:
                amounts = np.concatenate([_amounts(part, slowest, index) for part in parts], axis=1)
                payload, busy = (
                    np.bincount(places, x / flow.lead).astype(np.float64) for x in amounts
                )
                load = self._network.load(self.rows, classes, payload, busy)
            found.append((load, ticks(latency[index])))
        return found

    def _reroute(self, pattern: int, parts: list[_Contribution]) -> list[CallRoute]:
        """For each group that crosses a dead link, swap its load near it for that of a detour."""
        table, class_of = self._network.table, self._network.classes.of
        detours = []
        for shape, row in self.rows.may_detour if self._down else ():
            old = self._places[shape.links[row]]
            bypassable = old[table.bypassable[old]]
            if self._down.isdisjoint(table.ids[bypassable].tolist()):
                continue
            areas = table.detour_area[bypassable]
            down = frozenset(
                x for x in self._down if table.detour_area[table.ids.searchsorted(x)] in areas
            )
            key = (int(shape.rows[row]), down)
            if key not in self._detours:
                choices = tuple(call.choice for call in shape.route.calls)
                group = self.rows.routed.kept.endpoints[key[0]]
                self._detours[key] = self._router.route_group(group, choices, down)
            detour = self._detours[key]
            new = table.ids.searchsorted(detour.links).clip(max=len(table.ids) - 1)
            for route, links, sign in ((shape.route, old, -1.0), (detour, new, 1.0)):
                known = sign < 0 or table.ids[links] == detour.links
                columns = np.flatnonzero(np.isin(table.detour_area[links], areas) & known)
                classes = class_of[links[columns]]
                parts.append(_Contribution(route.calls[pattern], classes, columns, sign))
            detours.append(detour.calls[pattern])
        return detours

    def _reroute_sites(self, pattern: int, parts: list[_Contribution]) -> list[CallRoute]:
        """The same for site links. Groups of one shape lie at the same sites, so one is routed."""
        table, class_of = self._network.table, self._network.classes.of
        down, detours = self._down.intersection(self._site_links), []
        for shape, classes, columns in self.rows.crossings if down else ():
            old = shape.route
            if not np.isin(list(down), old.links).any():
                continue
            if (old, down) not in self._detours:
                choices = tuple(call.choice for call in old.calls)
                self._detours[old, down] = self._router.route_group(old.endpoints, choices, down)
            new = self._detours[old, down]
            left = table.fleet.links.are(old.links[columns], "site_link")
            taken = np.flatnonzero(table.fleet.links.are(new.links, "site_link"))
            last = columns[left].max()
            groups = float(np.count_nonzero(columns == last) * old.users[last])
            onto = class_of[table.ids.searchsorted(new.links[taken])]
            parts.append(_Contribution(old.calls[pattern], classes[left], columns[left], -1.0))
            parts.append(_Contribution(new.calls[pattern], onto, taken, groups))
            detours.append(new.calls[pattern])
        return detours


def _same_phases(route: CallRoute, other: CallRoute) -> bool:
    return route is other or route.outline == other.outline


def _amounts(part: _Contribution, slowest: CallRoute, index: int) -> Floats:
    """A contribution's payload, and the capacity that it takes, in one phase of `slowest`.

    A route with other phases is spread over those of `slowest`, in proportion to their lengths.
    """
    if _same_phases(part.route, slowest):
        return part.sign * part.route.phases[index].amounts_at(part.columns)
    whole = sum(x.seconds_per_byte for x in slowest.phases)
    share = part.sign * (slowest.phases[index].seconds_per_byte / whole)
    total = np.zeros((2, len(part.columns)))
    for phase in part.route.phases:
        total += share * phase.amounts_at(part.columns)
    return total
