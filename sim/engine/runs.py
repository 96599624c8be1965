"""Plays a piece for the cohorts that have met.

While nothing else uses its links, a piece is one timeout: the fast lane. Other traffic, a fault or
a change of speed opens it up, and it goes on step by step through the arbiter.
"""

import bisect
from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import simpy

from sim.engine.arbiter import MAX_SPANS, Arbiter
from sim.engine.clock import TICKS, Alarm, Process, fixed, ticks_for
from sim.engine.cohorts import Cohort, Passage, Span
from sim.engine.pieces import Piece, Step
from sim.engine.teams import Leg, Team
from sim.workloads.program import Collective, ProcessGroups

_MAX_SHYNESS = 63


class _Lap(NamedTuple):
    """A leg of a call that has its links to itself."""

    leg: Leg
    work: int
    rate: int
    lag: int
    """The ticks before it starts to drain."""
    drain: int
    length: int


class _Schedule:
    """The times of a piece in the fast lane, at one set of speeds."""

    def __init__(
        self,
        piece: Piece,
        laps: Mapping[Step, Sequence[_Lap]],
        speeds: tuple[int, ...],
        cohort: Cohort,
    ) -> None:
        self.laps, self.speeds, self._cohort = laps, speeds, cohort
        self.flight = {step: sum(lap.length for lap in laps[step]) for step in laps}
        self.length = {
            step: max(x, self.compute(step, min(speeds))) for step, x in self.flight.items()
        }
        self.starts = list(accumulate(map(self.length.__getitem__, piece.steps), initial=0))
        loads = {lap.leg.load for step in laps for lap in laps[step] if lap.leg.load}
        self.traced = [load.spans for load in loads if load.spans is not None]
        self.mask = 0
        for load in loads:
            self.mask |= load.mask
        self._rounds = 0
        self._stops: Counter[int] = Counter()
        self._passages: dict[tuple[int, range], Passage] = {}

    def start(self, index: int) -> int:
        """When a step begins. Steps are counted on through the repeats of the piece."""
        rounds, place = divmod(index, len(self.starts) - 1)
        return rounds * self.starts[-1] + self.starts[place]

    def step_at(self, time: int) -> int:
        rounds, rest = divmod(time, self.starts[-1])
        return rounds * (len(self.starts) - 1) + bisect.bisect_right(self.starts, rest) - 1

    def played(self, first: int, end: int) -> None:
        steps = len(self.starts) - 1
        self._rounds += end // steps - first // steps
        self._stops[first % steps] -= 1
        self._stops[end % steps] += 1

    def counts(self, steps: Sequence[Step]) -> Counter[Step]:
        """How often each step was played."""
        counts: Counter[Step] = Counter()
        for stop, times in (*self._stops.items(), (len(steps), self._rounds)):
            for step, count in Counter(steps[:stop]).items() if times else ():
                counts[step] += count * times
        return +counts

    def passage(self, steps: Sequence[Step], speed: int, indices: range) -> Passage:
        """These steps, as a rank with this speed takes them."""
        if (speed, indices) not in self._passages:
            spans: list[Span] = []
            for index in indices:
                step, start = steps[index % len(steps)], self.start(index)
                if step.call:
                    spans.append((start, start + self.flight[step], step.call))
                if step.work:
                    spans.append((start, start + self.compute(step, speed), step.computes))
            self._passages[speed, indices] = Passage(tuple(spans))
        return self._passages[speed, indices]

    def compute(self, step: Step, speed: int) -> int:
        return ticks_for(self._cohort.beside(step.work, 0, self.flight[step], speed), speed)


class Run:
    """A piece, for one set of cohorts."""

    def __init__(
        self,
        piece: Piece,
        members: Sequence[Cohort],
        teams: Mapping[ProcessGroups, Team],
        arbiter: Arbiter,
        fuse: bool,
    ) -> None:
        self.piece, self.members = piece, members
        self._arbiter, self._env, self._fuse = arbiter, arbiter.env, fuse
        self._teams = {step.call: teams[step.call.groups] for step in piece.steps if step.call}
        self.alarm = Alarm(self._env)
        self.stuck: tuple[Leg, int] | None = None
        """What it is waiting on, and since when, if a part of that is down."""
        self._current: dict[tuple[int, ...], _Schedule | None] = {}
        self._schedules: list[_Schedule] = []
        self._shy = self._shyness = 0
        self._watched = [member for member in members if member.room]
        for team in dict.fromkeys(self._teams.values()):
            team.listeners.append(self._changed)

    def _changed(self) -> None:
        self._current.clear()
        self.alarm.ring()

    def play(self, times: int) -> Process:
        env, arbiter, steps = self._env, self._arbiter, self.piece.steps
        index, last = 0, len(steps) * times
        while index < last:
            start, laps = env.now, None
            self._shy -= 1
            schedule = self._schedule() if self._shy < 0 else None
            if schedule and arbiter.claim(schedule.mask, self.alarm):
                origin = start - schedule.start(index)
                end = origin + schedule.starts[-1] * times
                yield from self.alarm.until(end)
                arbiter.release(self.alarm)
                first, index = index, last if env.now == end else schedule.step_at(env.now - origin)
                schedule.played(first, index)
                if self._watched or schedule.traced:
                    self._trace(schedule, origin, range(first, index))
                if index == last:
                    self._shyness = 0
                    return
                # Back off, so that two runs on one link do not keep opening each other.
                self._shy = self._shyness = min(2 * self._shyness + 1, _MAX_SHYNESS)
                start, laps = (
                    origin + schedule.start(index),
                    schedule.laps[steps[index % len(steps)]],
                )
            yield from self._step(steps[index % len(steps)], start, laps)
            index += 1

    def _schedule(self) -> _Schedule | None:
        """None if there is no fast lane now."""
        speeds = (1,) if self.piece.plain else tuple([member.speed for member in self.members])
        if speeds not in self._current:
            laps = {step: self._laps(step) for step in dict.fromkeys(self.piece.steps)}
            blocked = any(
                team.blocked(leg) for call, team in self._teams.items() for leg in team.legs(call)
            )
            self._current[speeds] = None
            if self._fuse and min(speeds) and not blocked:
                self._schedules.append(_Schedule(self.piece, laps, speeds, self.members[0]))
                self._current[speeds] = self._schedules[-1]
        return self._current[speeds]

    def _legs(self, step: Step) -> Sequence[Leg]:
        legs = self._teams[step.call].legs(step.call) if step.call else ()
        if step.calls == 1:
            return legs
        return [x._replace(lead=x.lead * step.calls, latency=x.latency * step.calls) for x in legs]

    def _laps(self, step: Step) -> list[_Lap]:
        laps, call = [], step.call
        for leg in self._legs(step):
            work, rate = _work(call, leg), self._arbiter.alone(leg.load) if leg.load else 0
            lag, drain = 0 if leg.overlapped else leg.latency, ticks_for(work, rate)
            laps.append(_Lap(leg, work, rate, lag, drain, max(leg.latency, lag + drain)))
        return laps

    def _trace(self, schedule: _Schedule, origin: int, indices: range) -> None:
        """Note when steps passed in the fast lane, for the timeline and the peaks of links."""
        steps = self.piece.steps
        for member in self._watched:
            speed = schedule.speeds[self.members.index(member) % len(schedule.speeds)]
            passage = schedule.passage(steps, speed, indices[: member.room])
            member.passages.append((origin, passage))
            member.room = max(member.room - len(passage.spans), 0)
        self._watched = [member for member in self._watched if member.room]
        for index in indices[:MAX_SPANS] if schedule.traced else ():
            start = origin + schedule.start(index)
            for lap in schedule.laps[steps[index % len(steps)]]:
                if lap.leg.load:
                    lap.leg.load.ran(start + lap.lag, start + lap.lag + lap.drain, lap.rate)
                start += lap.length
        schedule.traced = [spans for spans in schedule.traced if len(spans) < MAX_SPANS]

    def _step(self, step: Step, start: int, laps: Sequence[_Lap] | None) -> Process:
        """Play a step that began at `start`; if that was in the fast lane, with these `laps`."""
        env, landed = self._env, start
        if step.call:
            landed = yield from self._call(step, step.call, start, laps)
        ends = [start] * len(self.members)
        while step.work:
            ends = [x.finish(start, x.beside(step.work, start, landed)) for x in self.members]
            if max(ends) <= env.now:
                break
            yield from self.alarm.until(max(ends))
        for member, end in zip(self.members, ends, strict=True):
            times = (
                member.up(start, end),
                member.up(end, landed),
                member.up(max(end, landed), env.now),
            )
            self._book(member, step, 1, landed - start, *times)
            if step.call:
                member.record(step.call, start, landed)
            if step.work:
                member.record(step.computes, start, end)

    def _call(
        self, step: Step, call: Collective, start: int, laps: Sequence[_Lap] | None
    ) -> Generator[simpy.Event, Any, int]:
        """Returns when the call ended."""
        env, arbiter, team = self._env, self._arbiter, self._teams[call]
        for index, leg in enumerate(self._legs(step)):
            work, waited = _work(call, leg), 0
            if laps:
                lap, waited = laps[index], env.now - start
                drained = min(max(waited - lap.lag, 0), lap.drain)
                if lap.leg.load:
                    lap.leg.load.ran(start + lap.lag, start + lap.lag + drained, lap.rate)
                    lap.leg.load.moved += min(work, drained * lap.rate)
                if waited >= lap.length:
                    start += lap.length
                    continue
                work, laps = work - drained * lap.rate, None
            first = not waited
            while (
                (lag := (leg := self._legs(step)[index]).latency - waited) > 0 or work > 0 or first
            ):
                began = env.now
                if team.blocked(leg):
                    self.stuck = leg, self.stuck[1] if self.stuck else began
                    yield from self.alarm.on(env.event())
                    continue
                self.stuck, first = None, False
                if leg.load and work > 0 and (leg.overlapped or lag <= 0):
                    activity = arbiter.start(leg.load, work)
                    yield from self.alarm.on(activity.done)
                    work = arbiter.stop(activity)
                elif lag > 0:
                    yield from self.alarm.until(began + lag)
                waited += env.now - began
            start = env.now
        return start

    def _book(
        self,
        member: Cohort,
        step: Step,
        count: int,
        flight: int,
        compute: int,
        exposed: int,
        idle: int,
    ) -> None:
        if call := step.call:
            account = member.calls[call]
            account.count += count * step.calls
            account.flight += count * flight
            if not self.piece.plain:  # otherwise the engine knows whether the rank was waiting
                account.exposed += count * exposed
        if compute:
            member.ledger["compute"] += count * compute
        if step.before:
            member.calls[step.before].peer_wait += count * idle

    def settle(self) -> None:
        """Book everything that passed in the fast lane."""
        for schedule in self._schedules:
            speeds = schedule.speeds * (len(self.members) // len(schedule.speeds))
            for step, count in schedule.counts(self.piece.steps).items():
                for lap in schedule.laps[step]:
                    if (load := lap.leg.load) and lap.work:
                        load.moved += count * lap.work
                        load.fastest = max(load.fastest, lap.rate)
                flight = schedule.flight[step]
                for member, speed in zip(self.members, speeds, strict=True):
                    compute = schedule.compute(step, speed)
                    idle = schedule.length[step] - max(flight, compute)
                    self._book(member, step, count, flight, compute, max(flight - compute, 0), idle)


def _work(call: Collective | None, leg: Leg) -> int:
    return fixed(call.size_bytes * leg.lead) * TICKS if call and leg.load else 0
