"""The processes that live through faults: links, and the health of chips."""

import itertools
import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator

from sim.engine.arbiter import Arbiter
from sim.engine.clock import NEVER, Clock, Process, ticks
from sim.fabric.health import Spell, Timeline


class Dials:
    """The factors that a script has set, by the index of the component that it declared."""

    def __init__(self) -> None:
        self.factors: dict[int, float] = defaultdict(lambda: 1.0)
        self.conditions: dict[int, list[Condition]] = defaultdict(list)
        self.turns: list[tuple[int, int, float]] = []
        """The time, the dial and the factor of each change."""

    def turn(self, dial: int, factor: float, now: int) -> None:
        if factor != self.factors[dial]:
            self.turns.append((now, dial, factor))
        self.factors[dial] = factor
        for condition in self.conditions[dial]:
            condition.refresh()


class Condition:
    """The share of its speed that something has left. It tells its listeners when that changes."""

    def __init__(self, env: Clock, timeline: Timeline, dials: Dials) -> None:
        self.env, self.timeline, self._dials = env, timeline, dials
        self.listeners: list[Callable[[], None]] = []
        self._coming = deque(
            (ticks(x.start), NEVER if math.isinf(x.end) else ticks(x.end), x) for x in timeline
        )
        self._times = sorted({t for spell in self._coming for t in spell[:2] if 0 < t < NEVER})
        self._current: list[tuple[int, int, Spell]] = []
        self.factor = self._factor()
        self.history = [(0, self.factor)]
        for spell in timeline:
            if spell.dial >= 0:
                dials.conditions[spell.dial].append(self)
        env.process(self.run())

    def run(self) -> Process:
        for time in self._times:
            yield self.env.timeout(time - self.env.now)
            self.refresh()

    def _factor(self) -> float:
        factor, now = 1.0, self.env.now
        while self._coming and self._coming[0][0] <= now:
            self._current.append(self._coming.popleft())
        self._current = [spell for spell in self._current if now < spell[1]]
        for _, _, spell in self._current:
            value = spell.factor if spell.dial < 0 else self._dials.factors[spell.dial]
            factor *= bool(value) if spell.all_or_nothing else value
        return factor

    def refresh(self) -> None:
        if (factor := self._factor()) != self.factor:
            self.factor = factor
            self.history.append((self.env.now, factor))
            self.changed()

    def changed(self) -> None:
        for listener in self.listeners:
            listener()

    def stretches(self, start: int, end: int) -> Iterator[tuple[int, float]]:
        """The length and the factor of each part of a time that has passed."""
        for (since, factor), (until, _) in itertools.pairwise([*self.history, (NEVER, 0.0)]):
            if (length := min(until, end) - max(since, start)) > 0:
                yield length, factor

    def mean(self, start: int, end: int, while_up: bool = False) -> float:
        parts = [part for part in self.stretches(start, end) if part[1] or not while_up]
        total = sum(length for length, _ in parts)
        return sum(length / total * factor for length, factor in parts) if parts else 1.0

    def downtime(self, start: int, end: int) -> int:
        return sum(length for length, factor in self.stretches(start, end) if not factor)


class Link(Condition):
    """A class of like links: NeuronLinks, ports, NICs or trunks. It owns their capacity."""

    def __init__(self, arbiter: Arbiter, index: int, timeline: Timeline, dials: Dials) -> None:
        super().__init__(arbiter.env, timeline, dials)
        self._arbiter, self._index = arbiter, index
        self.healthy = float(arbiter.capacity[index])
        if self.factor != 1:
            self.changed()

    def changed(self) -> None:
        self._arbiter.set_capacity(self._index, self.healthy * self.factor)
        super().changed()
