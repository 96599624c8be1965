"""The link: it owns its capacity, its health and its byte counter."""

from collections.abc import Callable, Sequence

import simpy
from simpy.events import ProcessGenerator

from sim.engine.byte_counter import ByteCounter
from sim.engine.health import PartHealth
from sim.engine.sharing.arbiter import Arbiter
from sim.engine.sharing.loads import Burst
from sim.fabric.arrays import Floats, Ints


class LinkAgent:
    """Stands for like links, as a chip agent stands for like ranks.

    They are of one kind (NeuronLinks, on-chip ports, NICs or trunks), have the same faults, and
    serve the same pipeline stage of the same job first. The arrays have
    an entry for each of their classes. Rates come from the arbiter, as fairness is not local.
    """

    def __init__(
        self,
        arbiter: Arbiter,
        classes: Ints,
        capacity: Floats,
        health: PartHealth,
        counter: ByteCounter,
    ) -> None:
        self._arbiter, self._env = arbiter, arbiter.env
        self.classes, self.health, self.counter = classes, health, counter
        self.capacity = capacity
        """When healthy, in bytes a second."""
        self.factor = health.factor
        """The share of that which it has now."""
        self.listeners: list[Callable[[], None]] = []
        """The communicators that cross it, which reroute or wait when its health changes."""
        self._inbox: list[tuple[float, Sequence[Burst]]] = []
        self._woken: simpy.Event | None = None
        arbiter.rates.set_capacity(classes, capacity * self.factor)
        health.listeners.append(self._wake)
        self._env.process(self.run())

    def carry(self, origin_s: float, bursts: Sequence[Burst]) -> None:
        """Its load has changed: a flow has ended or taken a new rate, or a segment has ended."""
        self._inbox.append((origin_s, bursts))
        if self._woken:
            self._wake()

    def _wake(self) -> None:
        if woken := self._woken:
            self._woken = None
            woken.succeed()

    def run(self) -> ProcessGenerator:
        while True:
            self.count()
            if self.health.factor != self.factor:
                self.factor = self.health.factor
                self._arbiter.rates.set_capacity(self.classes, self.capacity * self.factor)
                for listener in self.listeners:
                    listener()
            self._woken = simpy.Event(self._env)
            yield self._woken

    def count(self) -> None:
        """Add what it has carried since it last woke to its counter."""
        for origin_s, bursts in self._inbox:
            self.counter.add(origin_s, bursts)
        self._inbox.clear()
