"""The max-min rates of loads. The same ones meet in every layer, so answers are remembered."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from sim.engine.clock import fixed
from sim.engine.sharing.loads import LinkLoad
from sim.engine.sharing.maxmin import max_min_rates
from sim.fabric.arrays import Floats, Ints, relabelled

_MAX_REMEMBERED = 2_000_000

Solution = list[tuple[int, list[tuple[LinkLoad, int]]]]
"""For each set of loads that links join: those links as a mask, and each load's rate."""


class FairRates:
    """Rates are those of a load's largest send. It gives them in fixed point."""

    def __init__(self, classes: int) -> None:
        self.capacity = np.zeros(classes)
        """Of one link of each class, as the link agents last set it."""
        self.shared_peak = np.zeros(classes)
        """The highest total rate on each while flows shared it."""
        self._alone: dict[LinkLoad, int] = {}
        self._solutions: dict[frozenset[LinkLoad], Solution] = {}
        self._remembered = 0

    def set_capacity(self, classes: Ints, capacity: Floats) -> None:
        """Whoever has a flow on these links must stop it and start it again."""
        self.capacity[classes] = capacity
        self._alone.clear()
        self._forget()

    def _forget(self) -> None:
        self._solutions.clear()
        self._remembered = 0

    def alone(self, load: LinkLoad) -> int:
        """A load's rate when it meets no other traffic."""
        if (rate := self._alone.get(load)) is None:
            rate = self._alone[load] = fixed(float((self.capacity[load.path] / load.weights).min()))
        return rate

    def of(self, loads: Collection[LinkLoad]) -> Solution:
        """The rates of loads that run at once."""
        if len(loads) == 1:
            return [(load.mask, [(load, self.alone(load))]) for load in loads]
        key = frozenset(loads)
        if key not in self._solutions:
            if self._remembered > _MAX_REMEMBERED:
                self._forget()
            self._remembered += len(key)
            self._solutions[key] = [(mask, self._joined(part)) for mask, part in _connected(loads)]
        return self._solutions[key]

    def _joined(self, loads: list[LinkLoad]) -> list[tuple[LinkLoad, int]]:
        if len(loads) == 1:
            return [(loads[0], self.alone(loads[0]))]
        paths = [x.path for x in loads]
        rates = max_min_rates(paths, self.capacity, [x.weights for x in loads])
        path, payload = np.concatenate(paths), np.concatenate([x.path_payload for x in loads])
        payload *= np.array(rates).repeat([len(x) for x in paths])
        link = relabelled(path, len(self.capacity))
        carried = np.bincount(link, payload)[link]
        self.shared_peak[path] = np.maximum(self.shared_peak[path], carried)
        return [(load, fixed(rate)) for load, rate in zip(loads, rates, strict=True)]


def _connected(loads: Iterable[LinkLoad]) -> Iterator[tuple[int, list[LinkLoad]]]:
    """Split loads into sets that share no link with each other."""
    rest = list(loads)
    while rest:
        mask, part, size = rest[0].mask, list[LinkLoad](), -1
        while rest and len(part) > size:
            size, apart = len(part), []
            for load in rest:
                if load.mask & mask:
                    mask |= load.mask
                    part.append(load)
                else:
                    apart.append(load)
            rest = apart
        yield mask, part
