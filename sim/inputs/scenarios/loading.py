"""Loads a scenario from a name, a file or a dict: applies overrides, reads files, validates."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sim.inputs.files.text import read_text
from sim.inputs.files.tree import Map, adopt, locate
from sim.inputs.scenarios.overrides import Override, read_overrides
from sim.inputs.scenarios.resolving import IMPORT_ADVICE, Resolver
from sim.inputs.scenarios.validation import placed, validate
from sim.spec.cluster import Cluster
from sim.spec.errors import ScenarioError
from sim.spec.names import quote
from sim.spec.scenario import Scenario

MAX_SAVED_BYTES = 1 << 30

ScenarioSource = str | os.PathLike[str] | Mapping[str, Any] | Scenario
Overrides = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class _Origin:
    """A scenario's source, kept to give errors their lines and to let overrides change a name."""

    label: str
    written: Map
    resolver: Resolver
    overrides: tuple[Override, ...] = ()
    resolved: Map | None = None
    fields: dict[str, Any] | None = None
    """The scenario's fields as loaded. A `model_copy` with other fields has no origin."""


def load(source: ScenarioSource, overrides: Overrides | None = None) -> Scenario:
    """Read a scenario, with every name and file in it resolved.

    `source` is the name of a shipped scenario, the path of a YAML or JSON file, a dict or a
    `Scenario`. `overrides` maps dotted paths, such as `cluster.chips`, to values.
    """
    return load_layered(source, () if overrides is None else (overrides,))


def load_layered(source: ScenarioSource, layers: Sequence[Overrides]) -> Scenario:
    """`load` with several sets of overrides, applied in order. Only the result is validated."""
    changes = [change for layer in layers for change in read_overrides(layer)]
    if isinstance(source, Scenario) and not changes and _origin_of(source):
        return source
    origin = _open(source)
    origin = replace(origin, overrides=(*origin.overrides, *changes))
    resolver, written = origin.resolver, origin.written
    try:
        written = resolver.overridden(written, origin.overrides)
        resolved = resolver.scenario(resolver.extended(written))
    except ScenarioError as error:
        raise placed(error, written, origin.label) from None
    try:
        scenario = validate(Scenario, resolved, origin.label)
    except ScenarioError as error:
        if not origin.label or origin.written.keys() & {"cluster", "jobs"}:
            raise
        raise ScenarioError(f"{error}\n{IMPORT_ADVICE}", error.at, error.placed) from None
    scenario._origin.value = replace(origin, resolved=resolved, fields=dict(scenario.__dict__))
    return scenario


def load_saved(path: Path) -> Scenario:
    """The scenario of a saved result. It holds all its data, logs included, so it may be large."""
    try:
        return validate(Scenario, json.loads(read_text(path, MAX_SAVED_BYTES)), str(path))
    except (json.JSONDecodeError, RecursionError):
        raise ScenarioError(f"{path} is damaged. Run the scenario again.") from None


def load_entry(kind: str, value: Any) -> Any:
    """The keys of a `system`, `chip`, `model` or `software`, from a name, a path or a mapping."""
    value = adopt(value)
    try:
        return Resolver().entry(kind, value)
    except ScenarioError as error:
        raise placed(error, value, "") from None


def load_cluster(cluster: Mapping[str, Any]) -> Cluster:
    """A cluster by itself, such as `{"system": "trn2", "chips": 64}`."""
    return validate(Cluster, load_entry("system", cluster))


def load_system(keys: Mapping[str, Any]) -> Cluster:
    """`load_cluster`, with one chip if neither the keys nor their system say how many."""
    return load_cluster(keys if "chips" in load_entry("system", keys) else {**keys, "chips": 1})


def written(scenario: Scenario, key: str) -> Any:
    """The value of a top-level key with its lines, so that overrides taken from it keep them."""
    origin = _origin_of(scenario)
    if origin and origin.resolved and origin.resolved.get(key):
        return origin.resolved[key]
    return scenario.model_dump(mode="json", include={key})[key]


def overridden_paths(scenario: Scenario) -> list[str]:
    """The paths of the overrides that it was loaded with."""
    origin = _origin_of(scenario)
    return [override.path for override in origin.overrides] if origin else []


def where(scenario: Scenario, *at: str | int) -> str:
    """The file and line of a path into the scenario, or nothing if it came from no file."""
    origin = _origin_of(scenario)
    return str(locate(origin.resolved, at) or "") if origin else ""


@contextmanager
def placing_errors(scenario: Scenario) -> Iterator[None]:
    """Puts the scenario's file and line in front of any ScenarioError raised inside."""
    try:
        yield
    except ScenarioError as error:
        origin = _origin_of(scenario)
        tree = origin.resolved if origin else scenario.model_dump(mode="json")
        raise placed(error, tree, origin.label if origin else "") from None


def _origin_of(scenario: Scenario) -> _Origin | None:
    origin = scenario._origin.value
    return origin if isinstance(origin, _Origin) and origin.fields == scenario.__dict__ else None


def _open(source: ScenarioSource) -> _Origin:
    if isinstance(source, Scenario) and (origin := _origin_of(source)):
        return replace(origin, resolver=origin.resolver.fork())
    resolver = Resolver()
    if isinstance(source, str | os.PathLike):
        reference = os.fsdecode(source)
        name, tree = resolver.written(reference)
        if tree.get("name") is None:
            tree["name"] = name
        return _Origin(reference, tree, resolver)
    if not isinstance(source, Mapping | Scenario):
        raise ScenarioError(
            f"a scenario is a shipped name, a path, a dict or a Scenario, not {quote(source)}."
        )
    tree = adopt(source)
    try:
        return _Origin("", resolver.extended(tree), resolver)
    except ScenarioError as error:
        raise placed(error, tree, "") from None
