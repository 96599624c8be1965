"""Shares the links between everything in flight."""

import heapq
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import simpy
from simpy.events import EventPriority

from sim.engine.clock import NEVER, Alarm, Clock, fixed, ticks_for
from sim.engine.maxmin import max_min_rates
from sim.fabric.arrays import Floats, Ints

MAX_SPANS = 5000
_MAX_REMEMBERED = 2_000_000
_TOGETHER = 36
"""Shared activities that are due within 2⁻³⁶ of their length end together, so that rounding cannot
break a symmetry that folding keeps."""


def mask_of(links: Ints) -> int:
    """A set of link classes as the bits of an integer."""
    bits = np.zeros(int(links.max(initial=0)) + 1, np.bool_)
    bits[links] = True
    return int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")


@dataclass(eq=False)
class Load:
    """What one phase puts on one link of each class, for each byte of its largest send."""

    links: Ints
    payload: Floats
    binding: Ints
    """The positions in `links` of those that can hold it back."""
    weights: Floats
    """The capacity that it takes on those."""
    spans: list[tuple[int, int, int]] | None
    """When it ran, and at what rate, if the peak of a link that cannot bind depends on that."""
    moved: int = 0
    fastest: int = 0

    def __post_init__(self) -> None:
        self.path, self.path_payload = self.links[self.binding], self.payload[self.binding]
        self.mask = mask_of(self.path)
        self.alone = (-1, 0)
        """Its rate with no other traffic, after the arbiter's epoch that this holds for."""

    def ran(self, start: int, end: int, rate: int) -> None:
        if end > start:
            self.fastest = max(self.fastest, rate)
            if self.spans is not None and len(self.spans) < MAX_SPANS:
                self.spans.append((start, end, rate))


@dataclass(eq=False, slots=True)
class Activity:
    """A phase that is draining."""

    load: Load
    left: int
    done: simpy.Event
    began: int
    since: int
    pool: "_Pool | None" = None
    rate: int = 0
    due: int = NEVER
    shared: bool = False


@dataclass(eq=False, slots=True)
class _Pool:
    """Activities that are joined by the links that they share."""

    mask: int
    activities: dict[Load, Activity] = field(default_factory=dict)


_Solution = list[tuple[int, list[tuple[Load, int]]]]
"""For each connected part of a pool, its links and each load's rate."""


class _EndOfInstant(simpy.Event):
    """Happens after everything else that is due now."""

    def __init__(self, env: Clock) -> None:
        super().__init__(env)
        self._ok, self._value = True, None
        env.schedule(self, EventPriority(2))


class Arbiter:
    """Solves the sharing once an instant, for the activities that a change touches.

    Links that nothing uses can be claimed instead. The claimant works out its own times, and its
    alarm rings if other traffic arrives.
    """

    def __init__(self, env: Clock, capacity: Floats) -> None:
        self.env = env
        self.capacity = capacity.copy()
        self.peak = np.zeros(len(capacity))
        """The most payload that each link carried at once, while it was shared."""
        self._epoch = 0
        self._pools: dict[_Pool, None] = {}
        self._dirty: dict[_Pool, None] = {}
        self._claims: dict[Alarm, int] = {}
        self._busy = self._claimed = 0
        self._solutions: dict[frozenset[Load], _Solution] = {}
        self._remembered = 0
        self._due: list[tuple[int, int, Activity]] = []
        self._order = itertools.count()
        self._armed = NEVER
        self._solving = False

    def set_capacity(self, link: int, capacity: float) -> None:
        """Whoever has an activity on the link must stop it and start it again."""
        self.capacity[link] = capacity
        self._epoch += 1
        self._solutions.clear()

    def alone(self, load: Load) -> int:
        """The load's rate when it meets no other traffic."""
        if load.alone[0] != self._epoch:
            load.alone = self._epoch, fixed(float((self.capacity[load.path] / load.weights).min()))
        return load.alone[1]

    def claim(self, mask: int, alarm: Alarm) -> bool:
        if mask & self._busy or mask & self._claimed:
            return False
        self._claims[alarm] = mask
        self._claimed |= mask
        return True

    def release(self, alarm: Alarm) -> None:
        self._claimed ^= self._claims.pop(alarm, 0)

    def start(self, load: Load, work: int) -> Activity:
        now, mask = self.env.now, load.mask
        if mask & self._claimed:
            for alarm in [alarm for alarm, claim in self._claims.items() if claim & mask]:
                self.release(alarm)
                alarm.ring()
        met = [pool for pool in self._pools if pool.mask & mask] if mask & self._busy else []
        pool = max(met, key=lambda pool: len(pool.activities)) if met else _Pool(0)
        for other in met:
            if other is not pool:
                self._drop(other)
                pool.mask |= other.mask
                pool.activities |= other.activities
                for activity in other.activities.values():
                    activity.pool = pool
        activity = pool.activities[load] = Activity(load, work, self.env.event(), now, now, pool)
        pool.mask |= mask
        self._busy |= pool.mask
        self._pools[pool] = None
        self._touch(pool)
        return activity

    def stop(self, activity: Activity) -> int:
        """Take an activity off the links, if it is still on them. Returns the work that is left."""
        if pool := activity.pool:
            self._advance(activity)
            activity.pool, activity.due = None, NEVER
            del pool.activities[activity.load]
            if pool.activities:
                self._touch(pool)
            else:
                self._drop(pool)
        return activity.left

    def _drop(self, pool: _Pool) -> None:
        del self._pools[pool]
        self._dirty.pop(pool, None)
        self._busy ^= pool.mask

    def _advance(self, activity: Activity) -> None:
        now = self.env.now
        done = min(activity.left, (now - activity.since) * activity.rate)
        activity.left -= done
        activity.load.moved += done
        activity.load.ran(activity.since, now, activity.rate)
        activity.since = now

    def _touch(self, pool: _Pool) -> None:
        self._dirty[pool] = None
        if not self._solving:
            self._solving = True
            _EndOfInstant(self.env).callbacks.append(self._share)

    def _share(self, _: simpy.Event) -> None:
        self._solving = False
        now = self.env.now
        for old in list(self._dirty):
            self._drop(old)
            for mask, rates in self._solution(old.activities):
                pool = _Pool(mask)
                self._pools[pool] = None
                self._busy |= mask
                for load, rate in rates:
                    activity = pool.activities[load] = old.activities[load]
                    activity.pool = pool
                    if len(rates) > 1:
                        activity.shared = True
                    if rate != activity.rate:
                        self._advance(activity)
                        activity.rate, activity.due = rate, now + ticks_for(activity.left, rate)
                        heapq.heappush(self._due, (activity.due, next(self._order), activity))
        self._arm()

    def _solution(self, loads: dict[Load, Activity]) -> _Solution:
        if len(loads) == 1:
            return [(load.mask, [(load, self.alone(load))]) for load in loads]
        key = frozenset(loads)
        if key not in self._solutions:
            self._remembered += len(key)
            if self._remembered > _MAX_REMEMBERED:
                self._solutions.clear()
                self._remembered = 0
            self._solutions[key] = [(mask, self._rates(part)) for mask, part in _connected(loads)]
        return self._solutions[key]

    def _rates(self, loads: list[Load]) -> list[tuple[Load, int]]:
        if len(loads) == 1:
            return [(loads[0], self.alone(loads[0]))]
        rates = max_min_rates([x.path for x in loads], self.capacity, [x.weights for x in loads])
        payload = np.concatenate([x.path_payload for x in loads])
        payload *= np.repeat(rates, [len(x.path) for x in loads])
        carried = np.bincount(np.concatenate([x.path for x in loads]), payload, len(self.peak))
        np.maximum(self.peak, carried, out=self.peak)
        return [(load, fixed(rate)) for load, rate in zip(loads, rates, strict=True)]

    def _arm(self) -> None:
        due = self._due
        while due and due[0][0] != due[0][2].due:
            heapq.heappop(due)
        if due and due[0][0] < self._armed:
            self._armed = due[0][0]
            self.env.timeout(self._armed - self.env.now).callbacks.append(self._finish)

    def _finish(self, _: simpy.Event) -> None:
        now, due = self.env.now, self._due
        if now != self._armed:
            return
        self._armed, horizon, later = NEVER, now, []
        while due and due[0][0] <= horizon:
            entry = time, _order, activity = heapq.heappop(due)
            if time != activity.due:
                continue
            if time > now and not activity.shared:
                later.append(entry)
                continue
            if time == now:
                horizon = max(horizon, now + ((now - activity.began) >> _TOGETHER))
            self.stop(activity)
            activity.load.moved += activity.left
            activity.left = 0
            activity.done.succeed()
        for entry in later:
            heapq.heappush(due, entry)
        if not self._solving:
            self._arm()


def _connected(loads: Iterable[Load]) -> Iterator[tuple[int, list[Load]]]:
    """Split loads into parts that share no link."""
    rest = list(loads)
    while rest:
        mask, part, size = rest[0].mask, list[Load](), -1
        while rest and len(part) > size:
            size, apart = len(part), []
            for load in rest:
                if load.mask & mask:
                    mask |= load.mask
                    part.append(load)
                else:
                    apart.append(load)
            rest = apart
        yield mask, part
