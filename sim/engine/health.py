"""The health of chips and links as a replay goes on: its faults, and a script's overrides."""

import itertools
import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator

from simpy.events import ProcessGenerator

from sim.engine.clock import NEVER, TickEnvironment, ticks
from sim.fabric.health import FaultHistory, FaultInterval


class HealthOverrides:
    """The health that a script has set, by the index of the component that it declared."""

    def __init__(self) -> None:
        self.factors: dict[int, float] = defaultdict(lambda: 1.0)
        self.parts: dict[int, list[PartHealth]] = defaultdict(list)
        """The chips and links that each component covers."""
        self.changes: list[tuple[int, int, float]] = []
        """The time, the component and the new factor of each change."""

    def set(self, component: int, factor: float, now: int) -> None:
        if factor != self.factors[component]:
            self.changes.append((now, component, factor))
        self.factors[component] = factor
        for part in self.parts[component]:
            part.refresh()


class PartHealth:
    """The share of its speed that a chip or a link has left. Listeners are told when it changes."""

    def __init__(
        self, env: TickEnvironment, faults: FaultHistory, overrides: HealthOverrides
    ) -> None:
        self._env, self._overrides = env, overrides
        self.may_change = bool(faults)
        self.listeners: list[Callable[[], None]] = []
        self._coming = deque(
            (ticks(x.start), NEVER if math.isinf(x.end) else ticks(x.end), x) for x in faults
        )
        self._current: list[tuple[int, int, FaultInterval]] = []
        if times := sorted({t for fault in self._coming for t in fault[:2] if 0 < t < NEVER}):
            env.process(self._follow(times))
        self.factor = self._factor()
        self._history = [(0, self.factor)]
        for fault in faults:
            if fault.override is not None:
                overrides.parts[fault.override].append(self)

    def _follow(self, times: list[int]) -> ProcessGenerator:
        for time in times:
            yield self._env.timeout(time - self._env.now)
            self.refresh()

    def _factor(self) -> float:
        factor, now = 1.0, self._env.now
        while self._coming and self._coming[0][0] <= now:
            self._current.append(self._coming.popleft())
        self._current = [fault for fault in self._current if now < fault[1]]
        for _, _, fault in self._current:
            override = fault.override
            value = fault.factor if override is None else self._overrides.factors[override]
            factor *= bool(value) if fault.all_or_nothing else value
        return factor

    def refresh(self) -> None:
        if (factor := self._factor()) != self.factor:
            self.factor = factor
            self._history.append((self._env.now, factor))
            for listener in self.listeners:
                listener()

    def intervals(self, start: int, end: int) -> Iterator[tuple[int, float]]:
        """Between two past times, the length and the factor of each interval at one health."""
        for (since, factor), (until, _) in itertools.pairwise([*self._history, (NEVER, 0.0)]):
            if (length := min(until, end) - max(since, start)) > 0:
                yield length, factor

    def mean(self, start: int, end: int, while_up: bool = False) -> float:
        parts = [part for part in self.intervals(start, end) if part[1] or not while_up]
        total = sum(length for length, _ in parts)
        return sum(length / total * factor for length, factor in parts) if parts else 1.0

    def downtime(self, start: int, end: int) -> int:
        return sum(length for length, factor in self.intervals(start, end) if not factor)
