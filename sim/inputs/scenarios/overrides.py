"""Overrides: setting the value at a dotted path such as `jobs.pretrain.parallel.tp`."""

import re
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sim.inputs.files.tree import (
    MAX_DEPTH,
    STARTS_FROM,
    Map,
    Place,
    Seq,
    adopt,
    dotted,
    merge,
    place_of,
    spelt_out,
    unshadowed,
)
from sim.spec.errors import Location, ScenarioError
from sim.spec.expect import Bound
from sim.spec.names import quote, suggest
from sim.spec.uncertain import Uncertainty

Inherited = Callable[[Map, Location], Any]
"""Looks up a path after catalog names are resolved, so that an override can reach into them."""

_DOTTED = frozenset({"expect", "sweep", "uncertain", "set"})
_LISTS = ("jobs", "faults", "cases", "tiers", "sites", "site_links", "deliveries", "maintenance")
"""Keys that are empty lists when they are left out."""
_EMPTY = "It is empty, so set the whole list."


class Override(NamedTuple):
    path: str
    value: Any
    place: Place


def read_overrides(overrides: Any) -> list[Override]:
    """A mapping from paths to values. If it was read from a file, they keep their lines."""
    if not hasattr(overrides, "items"):
        raise ScenarioError(
            f"overrides map dotted paths to values, as in {{'cluster.chips': 64}}; "
            f"this is {quote(overrides)}."
        )
    found, folder, now = [], Path.cwd(), time.time_ns()
    for path, value in overrides.items():
        place = place_of(overrides, path) or Place(f"override {str(path)[:200]}")
        if place.line is None:
            place = place._replace(folder=folder, given_ns=now)
        found.append(Override(str(path), adopt(value, place), place))
    return found


def apply(tree: Map, overrides: Iterable[Override], inherited: Inherited) -> Map:
    """A copy of an unresolved scenario, with the overrides applied.

    A change of system comes first, since other paths may lead into its lists.
    """
    for override in sorted(overrides, key=lambda override: override.path != "cluster.system"):
        parts = path_parts(override.path)
        try:
            if not all(parts) or len(parts) > MAX_DEPTH:
                raise ScenarioError("write a path as keys joined by dots, like cluster.chips.")
            tree = _Setter(tree, override, inherited).set(tree, parts, ())
        except ScenarioError as error:
            raise ScenarioError(f"{override.place}: {error}", placed=True) from None
    return tree


def path_parts(path: str) -> list[str]:
    return re.sub(r"\[(\d+)\]", r".\1", path.strip()).split(".")


def item_index(names: Sequence[Any], parts: list[str]) -> tuple[int | None, list[str]]:
    """Of a list's item with the longest name that the path starts with, or else the index that it
    starts with; and the rest of the path. An item with no name has None."""
    named = {str(name): at for at, name in reversed(list(enumerate(names))) if name is not None}
    for length in range(len(parts), 0, -1):
        if (name := ".".join(parts[:length])) in named:
            return named[name], parts[length:]
    if re.fullmatch(r"[0-9]{1,9}", parts[0]) and int(parts[0]) < len(names):
        return int(parts[0]), parts[1:]
    return None, parts


class _Setter(NamedTuple):
    """Applies one override, copying each mapping and list along its path."""

    root: Map
    override: Override
    inherited: Inherited

    def set(self, node: Any, parts: list[str], at: Location) -> Any:
        """A copy of `node` with the value set at `parts`."""
        key: str | int
        if isinstance(node, list):
            key, rest = self.item(node, parts, at)
            node = Seq(node)
        else:
            key, rest = _key(parts, at)
            node = unshadowed(node, [key])
            node.setdefault(key, None)
        if rest:
            node[key] = self.set(self.opened(node, key, at), rest, (*at, key))
            node.places[key] = node.places.get(key) or self.override.place
        else:
            below = Map({key: node[key]})
            below.places[key] = place_of(node, key)
            node[key] = merge(below, {key: self.override.value})[key]
            node.places[key] = self.override.place
        return node

    def opened(self, parent: Any, key: Any, at: Location) -> Any:
        """`parent[key]` as a mapping or a list, from the catalog if the file leaves it out."""
        child = parent[key]
        if isinstance(child, dict | list):
            return child
        if isinstance(child, str) and key in STARTS_FROM:
            return spelt_out(parent, key)
        resolved = self.inherited(self.root, (*at, key))
        if isinstance(resolved, list):
            return resolved
        if child is None and key in _LISTS and _DOTTED.isdisjoint(at):
            return Seq()
        if child is None and (resolved is None or isinstance(resolved, dict)):
            return Map()
        holds = quote(resolved if child is None else child)
        raise ScenarioError(
            f"{dotted(self.root, (*at, key))} is {holds}, which has no keys. Set it as a whole."
        )

    def item(self, items: list[Any], parts: list[str], at: Location) -> tuple[int, list[str]]:
        names = [item.get("name") if isinstance(item, dict) else None for item in items]
        index, rest = item_index(names, parts)
        if index is not None:
            return index, rest
        advice = f"Its indices run from 0 to {len(items) - 1}." if items else _EMPTY
        named = [str(name) for name in names if name is not None]
        raise ScenarioError(
            f"{dotted(self.root, at)} has no item {quote(parts[0])}. "
            f"{suggest(parts[0], named) if named else advice}"
        )


def _key(parts: list[str], at: Location) -> tuple[str, list[str]]:
    """The next key. Those of `expect`, `sweep`, `uncertain` and `set` have dots of their own."""
    length = 1
    if at and at[-1] in _DOTTED:
        inner = {"expect": Bound.model_fields, "uncertain": Uncertainty.model_fields}
        length = len(parts) - (parts[-1] in inner.get(str(at[-1]), ()))
    return ".".join(parts[:length]), parts[length:]
