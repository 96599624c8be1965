"""A cohort: ranks that move in lockstep, with their speed and their accounts."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from sim.engine.clock import ONE, Alarm, Clock, fixed, ticks_for
from sim.engine.conditions import Condition
from sim.workloads.program import Collective, Compute


@dataclass(slots=True)
class CallAccount:
    """A rank's calls of one kind. Times are in ticks."""

    count: int = 0
    flight: int = 0
    queued: int = 0
    """Behind earlier calls on the same engine."""
    peer_wait: int = 0
    exposed: int = 0
    """In flight while the rank waited for it."""

    def add(self, other: "CallAccount", times: int) -> None:
        for name in self.__slots__:
            setattr(self, name, getattr(self, name) + times * getattr(other, name))


Span = tuple[int, int, Collective | tuple[Compute, ...]]
"""The start and the end of one call, or of some computes."""


@dataclass(frozen=True, eq=False)
class Passage:
    """Spans that recur together, timed from the start of the piece that they are in."""

    spans: tuple[Span, ...]


class Cohort:
    """It keeps the pace of its slowest chip. `pacers` has a speed for each history of faults."""

    def __init__(
        self,
        env: Clock,
        rank: int,
        size: int,
        role: int,
        pacers: Sequence[tuple[float, Condition]],
        interference: float,
    ) -> None:
        self.env, self.rank, self.size, self.role = env, rank, size, role
        self.pacers, self._interference = pacers, interference
        self.alarm = Alarm(env)
        """Rings when its speed changes."""
        self.playing: Alarm | None = None
        """So does the alarm of whoever is playing its computes for it."""
        self.ledger: Counter[str] = Counter()
        """Ticks by category, apart from exposed communication."""
        self.calls: dict[Collective, CallAccount] = defaultdict(CallAccount)
        self.spans: list[Span] = []
        self.passages: list[tuple[int, Passage]] = []
        self.room = 0
        """How many more spans the timeline wants."""
        self.sync_overlap = 0
        """How much its data-parallel calls overlapped each other."""
        self._launched = self._syncing = self._sync_since = 0
        self.speed = self._speed()
        self._changes, self._speeds = [0], [self.speed]
        self._stops = not self.speed
        for _, condition in pacers:
            if condition.timeline:
                condition.listeners.append(self._update)

    def _speed(self) -> int:
        speed = min(own * condition.factor for own, condition in self.pacers)
        return fixed(speed * (1 - self._interference) if self._launched else speed)

    def _update(self) -> None:
        if (speed := self._speed()) != self.speed:
            self.speed, self._stops = speed, self._stops or not speed
            self._changes.append(self.env.now)
            self._speeds.append(speed)
            self.alarm.ring()
            if self.playing:
                self.playing.ring()

    def launched(self, change: int) -> None:
        """Count the collectives that run beside its computes."""
        if self._interference:
            self._launched += change
            self._update()

    def syncing(self, change: int) -> None:
        """Count the data-parallel calls in flight."""
        if self._syncing > 1:
            self.sync_overlap += (self._syncing - 1) * (self.env.now - self._sync_since)
        self._syncing, self._sync_since = self._syncing + change, self.env.now

    def finish(self, start: int, work: int) -> int:
        """When work begun at `start` ends, if its speed stays as it is now."""
        if start < self._changes[-1]:
            for index in range(bisect.bisect_right(self._changes, start), len(self._changes)):
                speed, until = self._speeds[index - 1], self._changes[index]
                if work <= speed * (until - start):
                    return start + ticks_for(work, speed)
                work, start = work - speed * (until - start), until
        return start + ticks_for(work, self.speed)

    def _stretches(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """The length and the speed of each part of a time that has passed."""
        first = bisect.bisect_right(self._changes, start)
        bounds = [start, *self._changes[first : bisect.bisect_left(self._changes, end)], end]
        for index, (since, until) in enumerate(pairwise(bounds), first - 1):
            yield until - since, self._speeds[index]

    def up(self, start: int, end: int) -> int:
        """How much of a time that has passed it was not down."""
        if not self._stops or end <= start:
            return max(end - start, 0)
        return sum(length for length, speed in self._stretches(start, end) if speed)

    def offered(self, start: int, end: int) -> int:
        """The work that it could do in a time that has passed."""
        return sum(length * speed for length, speed in self._stretches(start, end))

    @property
    def stopped(self) -> int | None:
        """Since when it has been down, if it is."""
        return None if self.speed else self._changes[-1]

    def beside(self, work: int, start: int, end: int, speed: int | None = None) -> int:
        """`work`, plus what it loses to a call in flight, at the speeds it had or else this one."""
        if not self._interference or end == start:
            return work
        taken = fixed(self._interference)
        offered = self.offered(start, end) if speed is None else (end - start) * speed
        return min(work * ONE // (ONE - taken), work + offered * taken // ONE)

    def record(self, what: Collective | tuple[Compute, ...], start: int, end: int) -> None:
        if self.room:
            self.room -= 1
            self.spans.append((start, end, what))
