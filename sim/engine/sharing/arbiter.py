"""Shares the links between all flows in flight, and ends each flow when its bytes have moved."""

import heapq
import itertools
from dataclasses import dataclass, field

import numpy as np
import simpy

from sim.engine.clock import NEVER, TICKS, Alarm, TickEnvironment, fixed, ticks_for
from sim.engine.sharing.loads import LinkLoad
from sim.engine.sharing.rates import FairRates

MAX_UNBATCHED = 32
BATCH = 8
"""With `batched`, more than `MAX_UNBATCHED` contending flows are solved again only when one in
`BATCH` has started or ended."""
_TIE_BITS = 36
"""Flows that share links and are due within 2⁻³⁶ of their length end together, so that rounding
cannot break a symmetry that folding keeps."""


@dataclass(eq=False, slots=True)
class ActiveFlow:
    """A phase whose bytes are moving."""

    load: LinkLoad
    work_left: int
    done: simpy.Event
    began: int
    since: int
    """When it took its present rate."""
    contenders: "_Contenders | None" = None
    rate: int = 0
    due: int = NEVER
    shared: bool = False
    """Whether it has ever met another flow."""


@dataclass(eq=False, slots=True)
class _Contenders:
    """Flows that are joined, directly or not, by links that they share."""

    mask: int
    flows: dict[LinkLoad, ActiveFlow] = field(default_factory=dict)
    changes: int = 0
    """How many have started or ended since they were last solved."""


class Arbiter:
    """Solves the max-min sharing at the end of each instant, for the flows that a change touched.

    Links that no flow uses can be reserved instead. Their holder works out its own times, and its
    alarm rings if a flow arrives.

    `batched` is an approximation for hundreds of flows that all contend with each other: they are
    solved less often. In between they keep their rates, and a new flow gets an equal share.
    """

    def __init__(self, env: TickEnvironment, classes: int, batched: bool = False) -> None:
        self.env, self._batched = env, batched
        self.has_batched = False
        """Whether it has ever put off a solution."""
        self._weight = np.zeros(classes)
        """If `batched`, the total weight of the flows on each class."""
        self.rates = FairRates(classes)
        self._contenders: dict[_Contenders, None] = {}
        self._unsolved: dict[_Contenders, None] = {}
        self._reservations: dict[Alarm, int] = {}
        self._busy = self._reserved = 0
        self._due: list[tuple[int, int, ActiveFlow]] = []
        self._order = itertools.count()
        self._timer = NEVER
        self._solving = False

    def reserve(self, mask: int, alarm: Alarm) -> bool:
        """Reserve these links, unless one is in use."""
        if mask & self._busy or mask & self._reserved:
            return False
        self._reservations[alarm] = mask
        self._reserved |= mask
        return True

    def release(self, alarm: Alarm) -> None:
        self._reserved ^= self._reservations.pop(alarm, 0)

    def start(self, load: LinkLoad, work: int) -> ActiveFlow:
        """Put a flow on its links. It takes them from whoever has reserved one."""
        now, mask = self.env.now, load.mask
        if mask & self._reserved:
            for alarm in [alarm for alarm, held in self._reservations.items() if held & mask]:
                self.release(alarm)
                alarm.ring()
        met = [x for x in self._contenders if x.mask & mask] if mask & self._busy else []
        joined = max(met, key=lambda x: len(x.flows)) if met else _Contenders(0)
        for other in met:
            if other is not joined:
                self._drop(other)
                joined.mask |= other.mask
                joined.changes += other.changes
                joined.flows |= other.flows
                for flow in other.flows.values():
                    flow.contenders = joined
        flow = joined.flows[load] = ActiveFlow(load, work, self.env.event(), now, now, joined)
        joined.mask |= mask
        if self._batched:
            self._weight[load.path] += load.weights
        self._busy |= joined.mask
        self._contenders[joined] = None
        self._solve_later(joined)
        return flow

    def stop(self, flow: ActiveFlow) -> int:
        """Take a flow off its links, if it is still on them. Returns the work that is left."""
        if contenders := flow.contenders:
            self._advance(flow, self.env.now)
            self._remove(flow, contenders)
        return flow.work_left

    def _remove(self, flow: ActiveFlow, contenders: _Contenders) -> None:
        flow.contenders, flow.due = None, NEVER
        del contenders.flows[flow.load]
        if self._batched:
            self._weight[flow.load.path] -= flow.load.weights
        if contenders.flows:
            self._solve_later(contenders)
        else:
            self._drop(contenders)

    def _drop(self, contenders: _Contenders) -> None:
        del self._contenders[contenders]
        self._unsolved.pop(contenders, None)
        self._busy ^= contenders.mask

    def _advance(self, flow: ActiveFlow, now: int, *, to_its_end: bool = False) -> None:
        """Move what a flow has sent at its present rate, and tell its links."""
        left, since = flow.work_left, flow.since
        if moved := left if to_its_end else min(left, (now - since) * flow.rate):
            flow.work_left = left - moved
            flow.load.ran(since / TICKS, now / TICKS, moved, flow.rate)
        flow.since = now

    def _solve_later(self, contenders: _Contenders) -> None:
        self._unsolved[contenders] = None
        contenders.changes += 1
        if not self._solving:
            self._solving = True
            self.env.at_end_of_instant(self._solve)

    def _solve(self) -> None:
        self._solving = False
        now = self.env.now
        for old in list(self._unsolved):
            if self._batched and len(old.flows) > max(MAX_UNBATCHED, old.changes * BATCH):
                self.has_batched = True
                del self._unsolved[old]
                self._share_equally([x for x in old.flows.values() if not x.rate])
                continue
            self._drop(old)
            for mask, rates in self.rates.of(old.flows):
                contenders = _Contenders(mask)
                self._contenders[contenders] = None
                self._busy |= mask
                for load, rate in rates:
                    flow = contenders.flows[load] = old.flows[load]
                    flow.contenders = contenders
                    if len(rates) > 1:
                        flow.shared = True
                    if rate != flow.rate:
                        self._set_rate(flow, rate, now)
        self._set_timer()

    def _set_rate(self, flow: ActiveFlow, rate: int, now: int) -> None:
        self._advance(flow, now)
        flow.rate, flow.due = rate, now + ticks_for(flow.work_left, rate)
        heapq.heappush(self._due, (flow.due, next(self._order), flow))

    def _share_equally(self, flows: list[ActiveFlow]) -> None:
        """Give each the rate at which all flows on its most crowded link would fill that link."""
        for flow in flows:
            path = flow.load.path
            share = self.rates.capacity[path] / np.maximum(self._weight[path], flow.load.weights)
            flow.shared = True
            self._set_rate(flow, fixed(float(share.min())), self.env.now)

    def _set_timer(self) -> None:
        """One timeout serves all flows: that of the first to end."""
        due = self._due
        while due and due[0][0] != due[0][2].due:  # its rate has changed since
            heapq.heappop(due)
        if due and due[0][0] < self._timer:
            self._timer = due[0][0]
            self.env.timeout(self._timer - self.env.now).callbacks.append(self._finish)

    def _finish(self, _: simpy.Event) -> None:
        now, due = self.env.now, self._due
        if now != self._timer:
            return
        self._timer, horizon, later = NEVER, now, []
        while due and due[0][0] <= horizon:
            entry = time, _order, flow = heapq.heappop(due)
            if time != flow.due or flow.contenders is None:
                continue
            if time > now and not flow.shared:
                later.append(entry)
                continue
            if time == now:
                horizon = max(horizon, now + ((now - flow.began) >> _TIE_BITS))
            self._advance(flow, now, to_its_end=True)
            self._remove(flow, flow.contenders)
            flow.done.succeed()
        for entry in later:
            heapq.heappush(due, entry)
        if not self._solving:
            self._set_timer()
