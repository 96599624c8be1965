"""What a team's calls put on the classes of links, as those stand now."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sim.engine.arbiter import Arbiter, Load
from sim.engine.clock import Clock, ticks
from sim.engine.conditions import Condition, Dials, Link
from sim.engine.layouts import Layout, Plan
from sim.engine.quotient import Quotient, Rows
from sim.engine.routing import Router
from sim.fabric.arrays import NO_INTS, Floats, Ints, distinct
from sim.fabric.links import Down
from sim.workloads.program import Collective


class Leg(NamedTuple):
    """One phase of a call."""

    load: Load | None
    lead: float
    """The bytes of its largest send, for each byte of the call's size."""
    latency: int
    overlapped: bool


class _Share(NamedTuple):
    """Some columns of a plan, which count for or against some classes of links."""

    plan: Plan
    classes: Ints
    columns: Ints
    sign: float = 1.0


class Network:
    """The link agents of a run, and their arbiter."""

    def __init__(self, env: Clock, quotient: Quotient, router: Router, dials: Dials) -> None:
        self.quotient, self.router, self.wires = quotient, router, quotient.wires
        self.dials = dials
        wires, first = self.wires, quotient.first
        self.arbiter = Arbiter(env, wires.capacity[first])
        self.slack, self.faulty = wires.slack[first], wires.label[first] > 0
        self.links = [
            Link(self.arbiter, index, wires.health.links.timelines[label], dials)
            for index, label in enumerate(wires.label[first].tolist())
        ]
        self.chips = [Condition(env, timeline, dials) for timeline in wires.health.chips.timelines]
        """By the label of the chips' timeline."""
        self.loads: list[Load] = []

    def binding_link(self, legs: Sequence[Leg]) -> str | None:
        """The name of the links that set most of a call's time when it runs alone."""
        time: dict[str, float] = defaultdict(float)
        wires = self.wires
        for leg in legs:
            if leg.load:
                links = self.quotient.first[leg.load.path]
                left = self.arbiter.capacity[leg.load.path]
                need = leg.load.weights / np.where(left > 0, left, wires.capacity[links])
                link = wires.ids[links[need >= need.max() * (1 - 1e-9)].min()]
                family = wires.fabric.links.families[wires.fabric.links.family(link)]
                time[family.name] += leg.lead * need.max()
        return max(time, key=time.__getitem__, default=None)


class Team:
    """Rows of some groups that make each call together. Listeners hear of faults on its way."""

    def __init__(self, rows: Rows, network: Network) -> None:
        self.rows, self._network = rows, network
        self.listeners: list[Callable[[], None]] = []
        self._legs: dict[tuple[int, Down], tuple[Leg, ...]] = {}
        self._detours: dict[tuple[int, Down], Layout] = {}
        wires, of = network.wires, network.quotient.of
        self._places = wires.places[rows.traffic]
        crossed = np.concatenate([NO_INTS, *(classes for _, classes, _ in rows.crossings)])
        self._avoidable: dict[int, Link] = {}
        if rows.exposed:
            used = np.concatenate([self._places[bundle.links[row]] for bundle, row in rows.exposed])
            zones = np.flatnonzero(np.isin(wires.zone, wires.zone[used[wires.avoidable[used]]]))
            crossed = np.concatenate([crossed, of[zones]])
            self._avoidable = {
                int(wires.ids[x]): network.links[of[x]] for x in zones[wires.avoidable[zones]]
            }
        self._chips: list[Condition] = []
        if wires.health.chips.may_stop.size:
            chips = wires.fabric.chip_of(rows.traffic.endpoints[rows.rows])
            labels = wires.health.chips.of(chips[np.isin(chips, wires.health.chips.may_stop)])
            self._chips = [network.chips[label] for label in np.unique(labels)]
        links = [network.links[x] for x in set(crossed[network.faulty[crossed]].tolist())]
        for condition in (*links, *self._chips):
            condition.listeners.append(self._changed)
        self._changed()

    def _changed(self) -> None:
        self._down = frozenset(link for link, agent in self._avoidable.items() if not agent.factor)
        self._halted = any(not chip.factor for chip in self._chips)
        for listener in self.listeners:
            listener()

    def blocked(self, leg: Leg) -> bool:
        """Whether one of its chips is down, or a link that it cannot go round."""
        return self._halted or (leg.load is not None and not self._network.arbiter.alone(leg.load))

    def legs(self, call: Collective) -> tuple[Leg, ...]:
        key = (self.rows.traffic.pattern[call], self._down)
        if key not in self._legs:
            self._legs[key] = self._lay(key[0])
        return self._legs[key]

    def leader(self, pattern: int) -> Plan:
        """The slowest of its rows' plans. Only in a band do they differ."""
        layouts = [bundle.layout for bundle in self.rows.bundles]
        if len({layout.colour for layout in layouts}) == 1:
            return layouts[0].plans[pattern]
        traffic, terms = self.rows.traffic, self._network.router.planner.terms
        size = max(call.size_bytes for call, x in traffic.pattern.items() if x == pattern)
        return max((x.plans[pattern] for x in layouts), key=lambda x: terms(x.flows, size).time_s)

    def _lay(self, pattern: int) -> tuple[Leg, ...]:
        leader = self.leader(pattern)
        shares = [_Share(x.layout.plans[pattern], on, at) for x, on, at in self.rows.crossings]
        latency = [flow.latency_s for flow in leader.flows]
        for plan in self._reroute(pattern, shares):
            if _in_step(plan, leader):
                latency = [
                    max(x, flow.latency_s) for x, flow in zip(latency, plan.flows, strict=True)
                ]
        classes, places = distinct(np.concatenate([NO_INTS, *(share.classes for share in shares)]))
        legs = []
        for index, flow in enumerate(leader.flows):
            load = None
            if flow.links.size:
                amounts = (
                    np.hstack([_amounts(share, leader, index) for share in shares]) / flow.lead
                )
                payload, busy = (np.bincount(places, x).astype(np.float64) for x in amounts)
                load = self._load(classes, payload, busy)
            legs.append(Leg(load, flow.lead, ticks(latency[index]), flow.overlapped))
        return tuple(legs)

    def _reroute(self, pattern: int, shares: list[_Share]) -> list[Plan]:
        """Swap the load of each row that crosses a dead link for that of its way round."""
        network, wires = self._network, self._network.wires
        plans = []
        for bundle, row in self.rows.exposed if self._down else ():
            old = self._places[bundle.links[row]]
            if self._down.isdisjoint(wires.ids[old[wires.avoidable[old]]].tolist()):
                continue
            zones = wires.zone[old[wires.avoidable[old]]]
            down = frozenset(
                x for x in self._down if wires.zone[wires.ids.searchsorted(x)] in zones
            )
            key = (int(bundle.rows[row]), down)
            if key not in self._detours:
                choices = tuple(plan.choice for plan in bundle.layout.plans)
                self._detours[key] = network.router.layout(
                    self.rows.traffic.endpoints[key[0]], choices, down
                )
            detour = self._detours[key]
            new = wires.ids.searchsorted(detour.links).clip(max=len(wires.ids) - 1)
            for layout, links, sign in ((bundle.layout, old, -1.0), (detour, new, 1.0)):
                inside = np.isin(wires.zone[links], zones) & (
                    sign < 0 or wires.ids[links] == detour.links
                )
                columns = np.flatnonzero(inside)
                shares.append(
                    _Share(
                        layout.plans[pattern], network.quotient.of[links[columns]], columns, sign
                    )
                )
            plans.append(detour.plans[pattern])
        return plans

    def _load(self, classes: Ints, payload: Floats, busy: Floats) -> Load:
        network = self._network
        used = payload > 1e-12 * payload.max()
        classes, slack = classes[used], network.slack[classes[used]]
        binding = network.quotient.binds(self.rows, classes)
        binding = binding if binding.any() else ~slack
        spans: list[tuple[int, int, int]] | None = [] if slack.any() else None
        load = Load(classes, payload[used], np.flatnonzero(binding), busy[used][binding], spans)
        network.loads.append(load)
        return load


def _in_step(plan: Plan, leader: Plan) -> bool:
    """Whether the two have the same phases."""
    return plan is leader or _outline(plan) == _outline(leader)


def _outline(plan: Plan) -> Sequence[bool]:
    return [bool(flow.links.size) for flow in plan.flows]


def _amounts(share: _Share, leader: Plan, index: int) -> Floats:
    """A share's payload and busy bytes in one phase. If its phases differ, they are spread out."""
    phases, part = share.plan.phases[index : index + 1], share.sign
    if not _in_step(share.plan, leader):
        phases = share.plan.phases
        part *= leader.phases[index].seconds_per_byte / sum(
            x.seconds_per_byte for x in leader.phases
        )
    total = np.zeros((2, len(share.columns)))
    for phase in phases:
        total += part * phase.amounts(share.columns)
    return total
