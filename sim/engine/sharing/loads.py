"""What a phase of a call puts on the links, and the bursts in which links carry it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from sim.engine.health import PartHealth
from sim.fabric.arrays import Floats, Ints


class Burst(NamedTuple):
    """A time for which a load was on its links. Times are seconds from a given origin."""

    load: "LinkLoad"
    start_s: float
    end_s: float
    work: int
    """The bytes that its largest send moved, in fixed point and times `TICKS`."""
    rate: int
    """That send's rate while it ran, in fixed point."""
    pulses: Floats | None = None
    """If it ran on and off, as in a fused segment: a row with the start and the end of each run."""


class BurstCounter(Protocol):
    def add(self, origin_s: float, bursts: Sequence[Burst]) -> None: ...


class Carrier(Protocol):
    """A link agent, as the code that loads it sees it."""

    health: PartHealth
    factor: float
    """The share of its capacity that it has now."""
    listeners: list[Callable[[], None]]
    """Told when that changes."""

    @property
    def counter(self) -> BurstCounter:
        """Is given the bursts that lie ahead of the clock, for which the agent cannot wake."""

    def carry(self, origin_s: float, bursts: Sequence[Burst]) -> None: ...


@dataclass(eq=False)
class LinkLoad:
    """The load of one phase on one link of each class, for each byte of its largest send."""

    number: int
    """Counts the loads of a replay in the order that they were made."""
    classes: Ints
    payload: Floats
    limiting: Ints
    """The positions in `classes` of those that can hold it back."""
    weights: Floats
    """The capacity that it takes on those: the payload over the library's efficiency."""
    carriers: Sequence[Carrier] = ()
    crosses_non_blocking: bool = False
    """Whether it crosses a trunk that can never hold it back, and so is never reserved."""

    def __post_init__(self) -> None:
        self.path, self.path_payload = self.classes[self.limiting], self.payload[self.limiting]
        bits = np.zeros(int(self.path.max(initial=0)) + 1, np.bool_)
        bits[self.path] = True
        self.mask = int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")
        """`path` as the bits of an integer, which makes it quick to test for a shared link."""

    def ran(self, start_s: float, end_s: float, work: int, rate: int) -> None:
        """Tell its links that it ran between these times."""
        bursts = (Burst(self, start_s, end_s, work, rate),)
        for link in self.carriers:
            link.carry(0.0, bursts)
