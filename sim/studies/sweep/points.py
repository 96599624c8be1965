"""The points of a sweep: a scenario's cases, crossed with its grid."""

import itertools
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sim.inputs.files.tree import Map, Place, adopt, place_of
from sim.inputs.scenarios import loading
from sim.spec.errors import ScenarioError
from sim.spec.names import quote
from sim.spec.scenario import Scenario

MAX_POINTS = 100_000

Grid = Mapping[str, Iterable[Any]]
_CaseChanges = tuple[dict[str, Any], tuple[Map, ...]]
"""A case's label and its overrides."""


@dataclass(frozen=True)
class SweepPoint:
    labels: dict[str, Any]
    """Its `case`, if any, and the value of each varied path."""
    changes: tuple[Map, ...]
    """Overrides, in the order in which they apply."""

    @property
    def name(self) -> str:
        values = (
            as_text(value) if path == "case" else f"{path}={as_text(value)}"
            for path, value in self.labels.items()
        )
        return ",".join(values)

    def load(self, scenario: Scenario) -> Scenario:
        return loading.load_layered(scenario, self.changes)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)


def points(scenario: Scenario, vary: Grid | None = None) -> list[SweepPoint]:
    """Every point, with cases outermost and the last path fastest. `vary` overrides `sweep`."""
    with loading.placing_errors(scenario):
        return _crossed(_cases(scenario), Map(adopt(loading.written(scenario, "sweep"))), vary)


def grid_points(vary: Grid) -> list[SweepPoint]:
    """The points of a grid alone."""
    return _crossed([({}, ())], Map(), vary)


def _crossed(cases: list[_CaseChanges], grid: Map, vary: Grid | None) -> list[SweepPoint]:
    if vary is not None and not isinstance(vary, Mapping):
        raise ScenarioError(
            "vary maps dotted paths to lists, like {'seed': [0, 1, 2]}.", placed=True
        )
    for path, values in (vary or {}).items():
        place = place_of(vary, path) or Place(f"vary {str(path)[:200]}")
        grid.put(str(path), _listed(values, place), place)
    for path in grid:
        if path.partition(".")[0] in ("name", "case", "cases", "sweep"):
            raise ScenarioError(
                f"{place_of(grid, path) or 'sweep'}: {quote(path)} cannot be varied. "
                "Name points with `cases`.",
                placed=True,
            )
    total = math.prod(map(len, grid.values())) * len(cases)
    if total > MAX_POINTS:
        message = f"the sweep has {total:,} points; the limit is {MAX_POINTS:,}. Split it."
        raise ScenarioError(message, ("sweep",))
    return [
        SweepPoint(labels | _labels(grid, values), (*changes, _overrides(grid, values)))
        for labels, changes in cases
        for values in itertools.product(*grid.values())
    ]


def check_paths(scenario: Scenario, grid: list[SweepPoint]) -> None:
    """Raise the error if every point has the same one: then a path is wrong, not a value."""
    errors: dict[str, ScenarioError] = {}
    for point in grid if len(grid) > 1 else ():
        try:
            point.load(scenario)
            return
        except ScenarioError as error:
            errors[str(error)] = error
        if len(errors) > 1:
            return
    if errors:
        raise errors.popitem()[1]


def _listed(values: Any, place: Place) -> list[Any]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise ScenarioError(f"{place}: give a list of values, not {quote(values)}.", placed=True)
    values = sorted(values, key=repr) if isinstance(values, set | frozenset) else values
    listed: list[Any] = adopt(list(itertools.islice(values, MAX_POINTS + 1)), place)
    if not listed:
        raise ScenarioError(f"{place}: the list is empty. Give at least one value.", placed=True)
    return listed


def _cases(scenario: Scenario) -> list[_CaseChanges]:
    found: list[_CaseChanges] = []
    for case, written in zip(scenario.cases, loading.written(scenario, "cases"), strict=True):
        expect = Map()
        expect.put("expect", written.get("expect") or {}, place_of(written, "expect"))
        found.append(({"case": case.name}, (Map(written.get("set")), expect)))
    return found or [({}, ())]


def _labels(grid: Map, values: tuple[Any, ...]) -> dict[str, Any]:
    return dict(zip(grid, json.loads(json.dumps(values, default=str)), strict=True))


def _overrides(grid: Map, values: tuple[Any, ...]) -> Map:
    overrides = Map(dict(zip(grid, values, strict=True)))
    overrides.places = grid.places
    return overrides
