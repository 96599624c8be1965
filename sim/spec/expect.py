"""What a scenario expects of its result, and the cases that it is run in."""

import math
import re
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, JsonValue, PlainValidator, model_validator

from sim.spec.base import Spec
from sim.spec.errors import ScenarioError
from sim.spec.names import quote
from sim.spec.units import Factor, Name, Percentage, parse, parse_factor, parse_number

_PATH = re.compile(r"summary\.[^.]+|jobs\..+\.[^.]+", re.DOTALL)
_KINDS = {
    "_bytes_per_s": "bandwidth",
    "_per_s": None,
    "_s": "time",
    "_bytes": "size",
    "_w": "power",
    "_j": "energy",
}
_ROUNDING = 1e-9


def _scalar(value: object) -> object:
    if isinstance(value, str | bool):
        return value
    return parse_number(value)


Limit = Annotated[
    float | str | bool, PlainValidator(_scalar, json_schema_input_type=float | str | bool)
]


class Bound(Spec):
    """A limit is a bare number in the column's unit, or a quantity such as `30 s` or `40%`."""

    min: Limit | None = None
    """The least that passes."""
    max: Limit | None = None
    """The most that passes."""
    value: Limit | None = None
    """The value itself: a number, text such as `finished`, or true or false."""
    within: Percentage | None = None
    """How far from `value` a number may be; by default, no further than rounding."""
    chance: Annotated[Factor, Field(gt=0)] | None = None
    """The share of a forecast's draws that must meet it, such as `90%`."""

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.value is None and (self.within is not None or self.min is self.max is None):
            raise ValueError("give `min`, `max` or both, or else `value` and perhaps `within`.")
        return self

    def exact(self, column: str) -> str | bool | None:
        """The text or the truth value that is expected, if it is not a number."""
        if isinstance(self.value, bool):
            return self.value
        if not isinstance(self.value, str) or _kind(column) or self.within is not None:
            return None
        try:
            _number(self.value, column)
        except ValueError:
            return self.value
        return None

    def interval(self, column: str) -> tuple[float, float]:
        """The least and the most that pass, in the column's unit."""
        low = -math.inf if self.min is None else _number(self.min, column)
        high = math.inf if self.max is None else _number(self.max, column)
        if self.value is not None and self.exact(column) is None:
            value = _number(self.value, column)
            slack = abs(value) * (self.within or _ROUNDING)
            low, high = max(low, value - slack), min(high, value + slack)
        return low, high


def _kind(column: str) -> str | None:
    return next((kind for suffix, kind in _KINDS.items() if column.endswith(suffix)), None)


def _number(limit: float | str | bool, column: str) -> float:
    if column.endswith("_date"):
        try:
            return datetime.fromisoformat(str(limit)).replace(tzinfo=UTC).timestamp()
        except ValueError:
            raise ValueError(f"{quote(limit)} is not a date. Write it like 2027-03-01.") from None
    kind = _kind(column)
    if kind is None:
        return parse_factor(limit)
    try:
        return parse_number(limit)
    except ValueError:
        return parse(kind, limit)


def _check_bounds(bounds: dict[str, Bound]) -> dict[str, Bound]:
    for path, bound in bounds.items():
        try:
            if not _PATH.fullmatch(path):
                raise ValueError(f"{quote(path)} must be summary.KEY or jobs.NAME.COLUMN.")
            low, high = bound.interval(path)
            if low > high:
                raise ValueError(f"nothing is at least {low:g} and at most {high:g}. Swap them.")
        except ValueError as error:
            raise ScenarioError(str(error), (path,)) from None
    return bounds


def _plain(value: Any) -> Any:
    """Data as JSON would hold it, so that a scenario equals its saved self."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return parse_number(value)
    if value is None or isinstance(value, str | int):
        return value
    raise ValueError(f"{quote(value)} is not a value that a scenario can hold.")


Expectations = Annotated[dict[str, Bound], AfterValidator(_check_bounds)]
Value = Annotated[Any, PlainValidator(_plain, json_schema_input_type=JsonValue)]


class Case(Spec):
    """A named variant of the scenario: some overrides, and what is expected with them."""

    name: Name
    """Names the case in a sweep's table and in a suite's tests."""
    set: dict[str, Value] = Field(default_factory=dict)
    """Overrides: dotted paths and their values."""
    expect: Expectations = Field(default_factory=dict)
    """Added to the scenario's `expect`, replacing any bound on the same path."""
