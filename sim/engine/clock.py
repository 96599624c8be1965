"""Time and work as whole numbers.

Sums of integers do not depend on their order. So chips that should move in lockstep do, and a
stretch of operations ends at the same tick whether it is played at once or one by one.
"""

from collections.abc import Generator
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import simpy

TICKS = 10**24
"""In a second."""
NEVER = 10**400
ONE = 1 << 64
"""Speeds and rates are fixed-point numbers with this unit; work is a speed times ticks."""

Process = Generator[simpy.Event, Any, None]


def ticks(duration: float) -> int:
    whole = int(duration)
    return whole * TICKS + round((duration - whole) * 1e24)


def seconds(count: int) -> float:
    return count / TICKS


def fixed(rate: float) -> int:
    """A speed or a rate in fixed point. Only 0 stands still."""
    return max(1, int(rate * ONE)) if rate else 0


def ticks_for(work: int, rate: int) -> int:
    """How long `work` takes at `rate`."""
    return -(-work // rate) if rate else NEVER if work else 0


class Clock(simpy.Environment):
    """A SimPy environment that counts ticks."""

    if TYPE_CHECKING:

        @property
        def now(self) -> int: ...

    else:  # it is read more often than anything else, and this makes no Python call
        now = property(attrgetter("_now"))


class Alarm:
    """Lets a process sleep until a time or an event, or until someone rings."""

    __slots__ = ("_env", "_sleeper")

    def __init__(self, env: Clock) -> None:
        self._env = env
        self._sleeper: simpy.Process | None = None

    def until(self, time: int) -> Process:
        env = self._env
        return self.on(env.event() if time >= NEVER else env.timeout(time - env.now))

    def on(self, event: simpy.Event) -> Process:
        self._sleeper = self._env.active_process
        try:
            yield event
        except simpy.Interrupt:
            return
        self._sleeper = None

    def ring(self) -> None:
        """Wake the sleeper, if there is one, before anything else happens."""
        if sleeper := self._sleeper:
            self._sleeper = None
            sleeper.interrupt()
