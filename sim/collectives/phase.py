"""What an algorithm returns: phases of sends.

Members of a group are numbered from 0, and its buffer runs from 0 to 1. Slice i of n, from i/n to
(i + 1)/n, is the one that member i has after a reduce-scatter and before an all-gather. Member 0
is the root of a broadcast. An all-to-all has n × n blocks: the one from i to j is slice i × n + j.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

Move = tuple[int, int, float, float]
"""One transfer of data: its source, its target, and where in the buffer it starts and ends."""


@dataclass(frozen=True, eq=False)
class Phase:
    """Sends that are made at once, `steps` times over.

    Send i goes from member `sources[i]` to member `targets[i]`. Without them, every member sends
    to every other.
    """

    sources: ArrayLike | None = None
    targets: ArrayLike | None = None
    share: ArrayLike = 1.0
    """The share of the buffer that a send carries in each step, on average: one, or one each."""
    steps: int = 1
    adds: bool = False
    """Whether a target adds what arrives to what it has, rather than replacing it."""
    joins: bool = False
    """Whether it forwards data as the phase before delivers it, so that both are one flow."""
    moves: Callable[[int], Iterable[Move]] | None = None
    """Given a step, the parts of the buffer that its sends carry. Only `execute` needs it."""
    in_switch: Literal["sums", "copies"] | None = None
    """Whether a switch sums these sends or multicasts them, so that a port carries one copy."""

    @cached_property
    def fingerprint(self) -> Hashable:
        """A cache key that is equal for phases with the same sends."""
        arrays = (x for x in (self.sources, self.targets, self.share) if x is not None)
        return self.steps, self.in_switch, *(hash(np.asarray(x).tobytes()) for x in arrays)


class Unsupported(Exception):
    """An algorithm cannot serve a call. The message gives the reason, to follow "because"."""


def slice_bounds(
    index: int, count: int, start: float = 0.0, stop: float = 1.0
) -> tuple[float, float]:
    """Where slice `index` of `count` starts and ends, or its part from `start` to `stop`."""
    return (index + start) / count, (index + stop) / count
