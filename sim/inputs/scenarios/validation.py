"""Turns pydantic's errors into one message: every unknown key, or else the first other error."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from sim.inputs.files.tree import dotted, has, locate
from sim.spec.base import UnknownKey, WrongKeys
from sim.spec.errors import Location, ScenarioError
from sim.spec.names import quote, suggest

SpecType = TypeVar("SpecType", bound=BaseModel)

_MOST_ERRORS = 200
_MOST_UNKNOWN_KEYS = 50
_SHAPES = {
    "a mapping": ("model_type", "dict_type", "model_attributes_type", "union_tag_not_found"),
    "a list": ("tuple_type", "list_type"),
    "text": ("string_type", "string_unicode"),
    "true or false": ("bool_type", "bool_parsing"),
    "a number": ("float_type", "float_parsing", "finite_number"),
    "a whole number": ("int_type", "int_parsing", "int_from_float"),
}
_WANTED = {kind: shape for shape, kinds in _SHAPES.items() for kind in kinds}
_LIMITS = {"ge": "at least", "gt": "more than", "le": "at most", "lt": "less than"}


def validate(model: type[SpecType], tree: Any, label: str = "") -> SpecType:
    """The model that a tree describes, or a ScenarioError with the place of its first fault."""
    try:
        return model.model_validate(tree)
    except ValidationError as invalid:
        found = invalid.errors(include_url=False)
    if unknown := [error for error in found if error["type"] == "extra_forbidden"]:
        raise _unknown_keys(unknown, tree, label)
    errors = [(_path(tree, error), error) for error in found[:_MOST_ERRORS]]
    # Each member of a union gives an error. The one that got deepest is the one that was meant.
    first = min((at for at, _ in errors if at == errors[0][0][: len(at)]), key=len)
    rivals = [(at, error) for at, error in errors if at[: len(first)] == first]
    at, error = max(rivals, key=lambda rival: (len(rival[0]), rival[1]["type"] not in _WANTED))
    shapes = [_WANTED.get(other["type"]) for there, other in rivals if there == at]
    message = _message(error, " or ".join(dict.fromkeys(filter(None, shapes))))
    raise placed(ScenarioError(message, at), tree, label, with_path=True)


def placed(error: ScenarioError, tree: Any, label: str, with_path: bool = False) -> ScenarioError:
    """An error with its file and line in front or, where there is no file, its path."""
    if error.placed:
        return error
    place, path = locate(tree, error.at), dotted(tree, error.at)
    where = str(place or label)
    if (with_path or not (place and place.line)) and not where.endswith(f" {path}"):
        where = ": ".join(filter(None, (where, path)))
    return ScenarioError(f"{where}: {error}" if where else str(error), error.at, placed=True)


def _unknown_keys(errors: list[ErrorDetails], tree: Any, label: str) -> ScenarioError:
    """One error with a line for each unknown key, in the order of the file."""
    keys: dict[tuple[tuple[str, int], object], tuple[Location, UnknownKey]] = {}
    for error in errors:  # a YAML anchor or a shared file brings the same key to several paths
        at = _path(tree, error)
        place = locate(tree, at)
        order = (place.label, place.line or 0) if place else ("", 0)
        key: UnknownKey = error["input"]
        keys.setdefault((order, key.key if order[1] else at), (at, key))
    listed = [keys[found] for found in sorted(keys, key=lambda found: found[0])]
    lines = [
        str(placed(ScenarioError(key.message, at), tree, label, with_path=True))
        for at, key in listed[:_MOST_UNKNOWN_KEYS]
    ]
    if more := len(listed) - len(lines):
        lines.append(f"There are {more:,} more unknown keys.")
    return ScenarioError("\n".join(lines), listed[0][0], placed=True)


def _path(tree: Any, error: ErrorDetails) -> Location:
    """Where in the tree an error lies. Pydantic's own path also names the members of unions."""
    at: list[str | int] = []
    for key in error["loc"]:
        if has(tree, key):
            at.append(key)
            tree = tree[key]
    cause = error.get("ctx", {}).get("error")
    if error["type"] == "union_tag_invalid" and has(tree, "kind"):
        at.append("kind")
    return (*at, *(cause.at if isinstance(cause, ScenarioError) else ()))


def _message(error: ErrorDetails, shapes: str) -> str:
    kind, context, given = error["type"], error.get("ctx", {}), quote(error["input"])
    if kind == "value_error":
        text = str(context["error"])
        return text if text.endswith((".", "?")) else f"{text}."
    if kind in ("literal_error", "union_tag_invalid"):
        value = context.get("tag", error["input"])
        listed = (context.get("expected") or context["expected_tags"]).replace(" or ", ", ")
        choices = [choice.strip("'") for choice in listed.split(", ")]
        also = f" It may also be {shapes}." if shapes else ""
        return f"{quote(value)} is not known. {suggest(str(value), choices)}{also}"
    if kind in _WANTED:
        return f"must be {shapes}, not {given}."
    if limit := next((key for key in _LIMITS if key in context), None):
        return f"must be {_LIMITS[limit]} {float(context[limit]):,.15g}, not {given}."
    if kind == "missing":
        if isinstance(error["input"], WrongKeys):
            return error["input"].missing(str(error["loc"][-1]))
        return "has too few items."
    if kind in ("too_short", "too_long") and "actual_length" in context:
        bound = "least" if kind == "too_short" else "most"
        length = context.get("min_length", context.get("max_length"))
        return f"must have at {bound} {length:,} item{'s' * (length != 1)}."
    return f"{error['msg'][0].lower()}{error['msg'][1:]}; this is {given}."
