"""What an unknown is drawn from. Each turns a share from 0 to 1 into the value at that quantile."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

from sim.inputs.scenarios.numbers import KeyNumber

_NORMAL = NormalDist()
_P90 = _NORMAL.inv_cdf(0.9)


class DrawnValue(NamedTuple):
    shown: Any
    """In the table of draws: a number in its key's plain unit, or a list's value as it is."""
    written: Any
    """As an override."""
    position: float
    """Where it lies in its distribution, on the scale on which its effect is fitted."""


@dataclass(frozen=True)
class LogNormal:
    """A tail that would leave its key's limits stops at them."""

    p10: float
    p90: float
    key: KeyNumber

    def at(self, share: float) -> DrawnValue:
        middle = (math.log(self.p10) + math.log(self.p90)) / 2
        sigma = (math.log(self.p90) - middle) / _P90
        value = (
            self.p10 if self.p10 == self.p90 else math.exp(middle + sigma * _NORMAL.inv_cdf(share))
        )
        value = self.key.nearest(value)
        # A whole number may have been rounded to 0.
        position = (math.log(value or 0.5) - middle) / sigma if self.p10 < self.p90 else 0.0
        return DrawnValue(value, self.key.written(value), position)


@dataclass(frozen=True)
class Uniform:
    low: float
    high: float
    key: KeyNumber

    def at(self, share: float) -> DrawnValue:
        # Whole numbers are rounded, so each end needs half a unit more to be as likely as the rest.
        margin = 0.5 * isinstance(self.key.value, int)
        width = self.high - self.low + 2 * margin
        value = self.key.nearest(self.low - margin + share * width)
        position = (2 * value - self.low - self.high) / width if width else 0.0
        return DrawnValue(value, self.key.written(value), position)


@dataclass(frozen=True)
class EquallyLikely:
    values: list[Any]
    """In ascending order, if they are `ordered`."""
    ordered: bool
    """Whether they are numbers."""

    def at(self, share: float) -> DrawnValue:
        value = self.values[int(share * len(self.values))]
        return DrawnValue(value, value, self.values.index(value))


Distribution = LogNormal | Uniform | EquallyLikely


def between(p10: float, p90: float, key: KeyNumber) -> Distribution:
    """The distribution of a catalog's range: log-normal, or uniform if it starts at 0."""
    return LogNormal(p10, p90, key) if p10 > 0 else Uniform(-p90 / 8, p90 * 9 / 8, key)
