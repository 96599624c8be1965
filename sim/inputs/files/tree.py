"""Mappings and lists that remember where each of their items was written."""

import os
from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from sim.spec.errors import Location, ScenarioError

MAX_DEPTH = 64
MAX_VALUES = 1_500_000
"""In one document, counting an alias as everything that it stands for."""


class Place(NamedTuple):
    """Where a value was given: a line of a file, or an override."""

    label: str
    line: int | None = None
    folder: Path | None = None
    """Where relative paths start; by default, the working folder."""
    shipped: bool = False
    """Whether it is in a catalog entry, which the user did not write."""
    given_ns: int = 0
    """When this override was given. It is in the cache key of files, so they are read afresh."""

    def __str__(self) -> str:
        return f"{self.label}:{self.line}" if self.line else self.label


class Map(dict[Any, Any]):
    """A dict with the `Place` of each key."""

    __slots__ = ("places",)

    def __init__(self, items: Mapping[Any, Any] | None = None) -> None:
        super().__init__(items or {})
        self.places: dict[Any, Place | None] = dict(getattr(items, "places", {}))

    def put(self, key: Any, value: Any, place: Place | None) -> None:
        self[key], self.places[key] = value, place


class Seq(list[Any]):
    """A list with the `Place` of each index."""

    __slots__ = ("places",)

    def __init__(self, items: Iterable[Any] = ()) -> None:
        super().__init__(items)
        self.places: dict[Any, Place | None] = dict(getattr(items, "places", {}))


def place_of(parent: Any, key: str | int) -> Place | None:
    places: dict[Any, Place | None] = getattr(parent, "places", {})
    return places.get(key)


def has(parent: Any, key: str | int) -> bool:
    if isinstance(parent, list):
        return isinstance(key, int) and 0 <= key < len(parent)
    return isinstance(parent, dict) and key in parent


def locate(tree: Any, at: Location) -> Place | None:
    """The place of the deepest key on a path that the user wrote, and not the catalog."""
    found = None
    for key in at:
        if not has(tree, key):
            break
        place = place_of(tree, key)
        found = place if place and not place.shipped else found
        tree = tree[key]
    return found


def dotted(tree: Any, at: Location) -> str:
    """A path as an override spells it, with list items by name where they have one."""
    parts = []
    for key in at:
        tree = tree[key] if has(tree, key) else None
        name = tree.get("name") if isinstance(key, int) and isinstance(tree, dict) else None
        parts.append((name if isinstance(name, str) and name else str(key))[:80])
    return ".".join(parts)


STARTS_FROM = {"cluster": "system", "job_log": "path"} | dict.fromkeys(
    ("chip", "model", "software"), "base"
)
"""Short forms: `cluster: NAME` means `cluster: {system: NAME}`, and so on."""


def merge(under: Mapping[Any, Any], over: Mapping[Any, Any]) -> Map:
    """Mappings merge key by key; lists and everything else are replaced whole."""
    merged = unshadowed(under, over)
    for key, value in over.items():
        below = merged.get(key)
        if isinstance(value, dict):
            if isinstance(below, str) and key in STARTS_FROM:
                below = spelt_out(merged, key)
            value = merge(below, value) if isinstance(below, dict) else value
        merged.put(key, value, place_of(over, key))
    return merged


def unshadowed(profile: Mapping[Any, Any], keys: Iterable[Any]) -> Map:
    """A copy whose `generations` lack these keys: a constant that is set holds on every chip."""
    copy = Map(profile)
    if isinstance(generations := copy.get("generations"), dict):
        copy["generations"] = generations = Map(generations)
        for name, constants in generations.items():
            if isinstance(constants, dict):
                generations[name] = Map(constants)
                for key in keys:
                    generations[name].pop(key, None)
    return copy


def spelt_out(parent: Map, key: str) -> Map:
    """`model: NAME` as `model: {base: NAME}`."""
    mapping = Map()
    mapping.put(STARTS_FROM[key], parent[key], place_of(parent, key))
    return mapping


def adopt(value: Any, place: Place | None = None) -> Any:
    """A copy of a caller's Python data as a tree, with tuples, arrays and paths made plain."""
    seen = 0

    def copy(value: Any, place: Place | None, depth: int) -> Any:
        nonlocal seen
        seen += 1
        if depth > MAX_DEPTH or seen > MAX_VALUES:
            raise ScenarioError(
                f"the data holds itself, is nested more than {MAX_DEPTH} deep, or has more than "
                f"{MAX_VALUES:,} values. Give many jobs as a `job_log`."
            )
        value = _plain(value)
        if not isinstance(value, Mapping | list):
            return value
        keys = list(value) if isinstance(value, Mapping) else range(len(value))
        places = {key: place_of(value, key) or place for key in keys}
        items = [copy(value[key], places[key], depth + 1) for key in keys]
        tree = Seq(items) if isinstance(value, list) else Map(dict(zip(keys, items, strict=True)))
        tree.places = places
        return tree

    return copy(value, place, 0)


def _plain(value: Any) -> Any:
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, tuple | range):
        return list(value[: MAX_VALUES + 1])
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.isoformat() if isinstance(value, date) else value
