"""How fast a cohort of ranks computes, now and in the past."""

import bisect
from collections.abc import Iterator, Sequence
from itertools import pairwise

from sim.engine.clock import ONE, Alarm, TickEnvironment, fixed, ticks_for
from sim.engine.health import PartHealth


class ComputeSpeed:
    """The speed of a cohort's slowest chip, less what collectives in the background take.

    `chips` has one entry for each history of faults in the cohort: the lowest speed that variation
    gave such a chip, and its health.
    """

    def __init__(
        self, env: TickEnvironment, chips: Sequence[tuple[float, PartHealth]], interference: float
    ) -> None:
        self._env, self._chips, self._interference = env, chips, interference
        self.alarm = Alarm(env)
        """Rung when the speed changes, to interrupt the compute that is under way."""
        self._background_calls = 0
        self.current = self._speed()
        """In fixed point; 0 while a chip is down."""
        self._times, self._speeds = [0], [self.current]
        self._ever_down = not self.current
        for _, health in chips:
            if health.may_change:
                health.listeners.append(self._update)

    def _speed(self) -> int:
        speed = min(own * health.factor for own, health in self._chips)
        return fixed(speed * (1 - self._interference) if self._background_calls else speed)

    def _update(self) -> None:
        if (speed := self._speed()) != self.current:
            self.current, self._ever_down = speed, self._ever_down or not speed
            self._times.append(self._env.now)
            self._speeds.append(speed)
            self.alarm.ring()

    def count_background_call(self, change: int) -> None:
        """A launched collective has started (1) or ended (-1)."""
        if self._interference:
            self._background_calls += change
            self._update()

    def end_of(self, start: int, work: int) -> int:
        """When work that began at `start` ends, if the speed changes no more."""
        if start < self._times[-1]:
            for index in range(bisect.bisect_right(self._times, start), len(self._times)):
                speed, until = self._speeds[index - 1], self._times[index]
                if work <= speed * (until - start):
                    return start + ticks_for(work, speed)
                work, start = work - speed * (until - start), until
        return start + ticks_for(work, self.current)

    def _intervals(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Between two past times, the length and the speed of each interval at one speed."""
        first = bisect.bisect_right(self._times, start)
        bounds = [start, *self._times[first : bisect.bisect_left(self._times, end)], end]
        for index, (since, until) in enumerate(pairwise(bounds), first - 1):
            yield until - since, self._speeds[index]

    def uptime(self, start: int, end: int) -> int:
        """The ticks between two past times for which no chip was down."""
        if end <= start:
            return 0
        if not self._ever_down:
            return end - start
        return sum(length for length, speed in self._intervals(start, end) if speed)

    def work_between(self, start: int, end: int) -> int:
        """The work that it could have done between two past times."""
        return sum(length * speed for length, speed in self._intervals(start, end))

    @property
    def down_since(self) -> int | None:
        return None if self.current else self._times[-1]

    def with_interference(self, work: int, start: int, end: int, speed: int | None = None) -> int:
        """`work`, plus what it loses to a call that is in flight beside it from `start` to `end`.

        That is at the speeds that the cohort had then, or at `speed` if one is given.
        """
        if not self._interference or end == start:
            return work
        taken = fixed(self._interference)
        offered = self.work_between(start, end) if speed is None else (end - start) * speed
        return min(work * ONE // (ONE - taken), work + offered * taken // ONE)
