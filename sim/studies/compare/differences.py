"""The inputs in which some scenarios differ, as people would have typed them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from sim.inputs.scenarios.loading import load_entry
from sim.inputs.scenarios.numbers import number_at
from sim.inputs.scenarios.validation import validate
from sim.spec.base import Spec
from sim.spec.cluster import Cluster
from sim.spec.errors import ScenarioError
from sim.spec.model import Model
from sim.spec.scenario import Scenario
from sim.spec.software import Software
from sim.views import formats as f

_NOT_INPUTS = {"name", "expect", "sweep", "cases", "uncertain", "timeline_ranks"}
_REMARKS = {"description", "caveat", "sources", "source", "rows", "recording"}
"""Words about the inputs, and the contents of files, whose paths stand for them."""
_ENTRIES: dict[str, tuple[str, str, type[Spec]]] = {
    "cluster": ("system", "system", Cluster),
    "software": ("software", "name", Software),
    "model": ("model", "name", Model),
}
"""By key: the kind of catalog entry that it holds, the key that names it, and its spec."""
_ALWAYS = ("chips", "price_per_node_hour", "power_per_node")
"""These are shown even where they only follow from the system, since costs rest on them."""


def differences(scenarios: Sequence[Scenario]) -> dict[str, list[Any]]:
    """By path, each scenario's value. What only follows from a catalog name is left to the name."""
    dumps = [scenario.model_dump(mode="json", exclude=_NOT_INPUTS) for scenario in scenarios]
    found = _differing("", dumps, [None] * len(dumps))
    return {path: _readable(scenarios, path, values) for path, values in found}


def _differing(path: str, values: list[Any], stock: list[Any]) -> Iterator[tuple[str, list[Any]]]:
    """`stock` has what the catalog entry of each scenario holds there."""
    key = path.rpartition(".")[2]
    if all(value == values[0] for value in values):
        return
    if key in _ENTRIES:
        names = [value and value[_ENTRIES[key][1]] for value in values]
        if values != stock and len(set(names)) > 1:
            yield f"{path}.system" if key == "cluster" else path, names
        stock = [_stock(key, name) for name in names] if values != stock else stock
    if values == stock and key not in _ALWAYS:
        return
    children = _children(values)
    if children is None:
        yield path, values
        return
    for name, child in children.items():
        if child not in _REMARKS and not (key in _ENTRIES and child == _ENTRIES[key][1]):
            below = [[_child(x, child) for x in some] for some in (values, stock)]
            yield from _differing(f"{path}.{name}" if path else name, *below)


def _children(values: list[Any]) -> dict[str, Any] | None:
    """The name in a path and the key of each part, or None if the values are shown whole."""
    given = [value for value in values if value is not None]
    if all(isinstance(value, dict) for value in given):
        return {key: key for value in given for key in value}
    if not all(isinstance(x, list) and all(isinstance(item, dict) for item in x) for x in given):
        return None
    children = {}
    for index in range(max(map(len, given))):
        names = {value[index].get("name") for value in given if index < len(value)}
        children[str((len(names) == 1 and names.pop()) or index)] = index
    return children


def _child(value: Any, key: str | int) -> Any:
    if isinstance(key, int):
        return value[key] if isinstance(value, list) and key < len(value) else None
    return value.get(key) if isinstance(value, dict) else None


def _stock(key: str, name: str | None) -> Any:
    """A catalog entry as it is today, if there is one of that name."""
    kind, _, spec = _ENTRIES[key]
    with suppress(ScenarioError):
        return name and validate(spec, load_entry(kind, name)).model_dump(mode="json")
    return None


def _readable(scenarios: Sequence[Scenario], path: str, values: list[Any]) -> list[Any]:
    """Quantities in handy units, unless rounding would hide a difference."""
    keys = [number_at(scenario, path) for scenario in scenarios]
    short = [
        f.quantity(key.value, key.unit) if key and key.unit else value
        for key, value in zip(keys, values, strict=True)
    ]
    return short if len(set(map(str, short))) == len(set(map(str, values))) else values
