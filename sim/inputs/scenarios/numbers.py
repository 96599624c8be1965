"""The number at a dotted path of a loaded scenario, with its key's unit and limits."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from sim.inputs.scenarios.overrides import item_index, path_parts
from sim.spec.names import match
from sim.spec.units import Bytes

_UNIT = re.compile(r"[-+\d.]+(?:[eE][-+]?\d+)?(.*)")
_READS_BYTES = get_args(Bytes)[2]


class KeyNumber(NamedTuple):
    value: float
    """In seconds, bytes and so on. It is an `int` if the key takes only whole numbers."""
    unit: str
    """What follows the number when it is written out, such as ` s`."""
    least: float
    most: float

    def nearest(self, value: float) -> float:
        """The value nearest to this one that the key takes."""
        value = min(max(value, self.least), self.most)
        return round(value) if isinstance(self.value, int) else float(value)

    def written(self, value: float) -> float | str:
        """A value of this key, as an override."""
        return f"{value * (100 if self.unit == ' %' else 1)!r}{self.unit}" if self.unit else value


def number_at(root: BaseModel, path: str) -> KeyNumber | None:
    """None if the path leads nowhere, or to something other than a number."""
    node: Any = root
    parts, owner, keys = path_parts(path), root, []
    while parts:
        key: str | int | None
        if isinstance(node, tuple):
            key, parts = item_index([getattr(item, "name", None) for item in node], parts)
        elif isinstance(node, BaseModel | dict):
            key, parts = match(parts[0], map(str, dict(node))), parts[1:]
        else:
            return None
        if key is None:
            return None
        if isinstance(node, BaseModel):
            owner, keys, node = node, [key], getattr(node, str(key))
        else:
            keys, node = [*keys, key], node[key]
    if isinstance(node, bool) or not isinstance(node, int | float):
        return None
    text: Any = owner.model_dump(mode="json", include={str(keys[0])})
    for key in keys:
        text = text[key]
    rules = list(_rules(type(owner).model_fields[str(keys[0])]))
    unit = _UNIT.fullmatch(text) if isinstance(text, str) else None
    return KeyNumber(
        node,
        unit[1] if unit else " B" * any(rule is _READS_BYTES for rule in rules),
        *_limits(rules, whole=isinstance(node, int)),
    )


def _rules(annotation: Any) -> Iterator[Any]:
    """The constraints and the validators of a field, however deep in its type they lie."""
    yield annotation
    inside = get_args(annotation)
    if isinstance(annotation, FieldInfo):
        inside = (annotation.annotation, *annotation.metadata)
    for part in inside:
        yield from _rules(part)


def _limits(rules: list[Any], whole: bool) -> tuple[float, float]:
    def found(name: str) -> list[float]:
        return [getattr(rule, name) for rule in rules if type(rule).__name__.lower() == name]

    def past(limit: float, way: int) -> float:
        return limit + way * (1 if whole else 1e-9 * abs(limit) or 1e-30)

    return (
        max([*found("ge"), *(past(x, 1) for x in found("gt"))], default=-math.inf),
        min([*found("le"), *(past(x, -1) for x in found("lt"))], default=math.inf),
    )
