"""Time and work as whole numbers.

Sums of integers do not depend on their order. So chips that should move in lockstep do, and a run
of ops ends at the same tick whether it is fused or played one op at a time.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import simpy
from simpy.core import BoundClass
from simpy.events import ProcessGenerator

TICKS = 10**24
"""In a second."""
NEVER = 10**400
_ENDLESS = NEVER // 2
ONE = 1 << 64
"""Speeds and rates are fixed-point numbers with this unit. Work is a speed times ticks."""


def ticks(duration: float) -> int:
    whole = int(duration)
    return whole * TICKS + round((duration - whole) * 1e24)


def seconds(count: int) -> float:
    return count / TICKS


def fixed(rate: float) -> int:
    """A speed or a rate in fixed point. Nothing above 0 is rounded down to a standstill."""
    return max(1, int(rate * ONE)) if rate else 0


def ticks_for(work: int, rate: int) -> int:
    """How long `work` takes at `rate`."""
    return -(-work // rate) if rate else NEVER if work else 0


class TickEnvironment(simpy.Environment):
    """A SimPy environment whose time is a whole number of ticks."""

    if TYPE_CHECKING:

        @property
        def now(self) -> int: ...

    else:  # SimPy binds these once, instead of at each call, only if the class itself has them
        timeout, event = BoundClass(simpy.Timeout), BoundClass(simpy.Event)

    def at_end_of_instant(self, action: Callable[[], None]) -> None:
        """Call `action` once nothing else is due now.

        Only one action may wait at a time: two would each see the other's event, for ever.
        """

        def check(_: simpy.Event) -> None:
            if self.peek() > self.now:
                action()
            else:
                self.timeout(0).callbacks.append(check)

        self.timeout(0).callbacks.append(check)


class Alarm:
    """Lets one process sleep for a time or until an event, and lets anyone wake it early."""

    __slots__ = ("_env", "_sleeper")

    def __init__(self, env: TickEnvironment) -> None:
        self._env = env
        self._sleeper: simpy.Process | None = None

    def after(self, delay: int) -> ProcessGenerator:
        """A delay that is worked out from `NEVER` ends only when the alarm rings."""
        return self.on(self._env.timeout(delay) if delay < _ENDLESS else self._env.event())

    def on(self, event: simpy.Event) -> ProcessGenerator:
        self._sleeper = self._env.active_process
        try:
            yield event
        except simpy.Interrupt:
            return
        self._sleeper = None

    def ring(self) -> None:
        """Interrupt the sleeper, if there is one."""
        if sleeper := self._sleeper:
            self._sleeper = None
            sleeper.interrupt()
