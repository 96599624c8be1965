"""What all spec models share."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, model_validator

from sim.spec.names import match, quote, suggest
from sim.spec.units import UNITS, parse, parse_factor

Progress = Callable[[str, float], None]
"""A progress callback. It gets the name of the task, and the share of it that is done."""


class Spec(BaseModel):
    """A frozen model that refuses unknown keys. Attribute docstrings go into the JSON Schema.

    The values of a `Literal` field may be spelt in any case and with any separators.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
        coerce_numbers_to_str=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys_and_respell(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        rules = _key_rules(cls)
        tidied = {
            key: _respelt(value, rules.words[key]) if key in rules.words else value
            for key, value in data.items()
            if value is not None or key not in rules.collections
        }
        if rules.required <= data.keys() <= rules.keys:
            return tidied
        # pydantic goes on to find every bad key, but its errors do not say which model refused it.
        known = {key: value for key, value in tidied.items() if key in rules.keys}
        unknown = {str(key): UnknownKey(cls, str(key)) for key in data if key not in rules.keys}
        return WrongKeys(cls, known | unknown)


class UnknownKey(NamedTuple):
    """Replaces the value of an unknown key, and so comes back as the input of pydantic's error."""

    model: type[BaseModel]
    key: str

    @property
    def message(self) -> str:
        return f"unknown key {quote(self.key)}. {_advice(self.model, self.key)}"


class WrongKeys(dict[Any, Any]):
    """A mapping with keys that its model lacks, or without some that it needs."""

    def __init__(self, model: type[BaseModel], data: dict[Any, Any]) -> None:
        super().__init__(data)
        self.model = model

    def missing(self, key: str) -> str:
        """The message for a required key."""
        meaning = (self.model.model_fields[key].description or "").split("\n")[0]
        return f"`{key}` is missing: add it. {meaning}".strip()


class _KeyRules(NamedTuple):
    """What `Spec` checks and tidies before pydantic validates a mapping."""

    keys: frozenset[str]
    required: frozenset[str]
    words: dict[str, tuple[str, ...]]
    """The enumerated values of each field that has some, and takes no free text."""
    collections: frozenset[str]
    """The lists and mappings that may be left blank."""


@cache
def _key_rules(model: type[BaseModel]) -> _KeyRules:
    fields = model.model_fields
    leaves = {name: _leaves(field.annotation) for name, field in fields.items()}
    words = {
        name: tuple(leaf for leaf in found if isinstance(leaf, str))
        for name, found in leaves.items()
        if str not in found and Any not in found
    }
    return _KeyRules(
        frozenset(fields),
        frozenset(name for name, field in fields.items() if field.is_required()),
        {name: found for name, found in words.items() if found},
        frozenset(
            name for name, field in fields.items() if field.default == () or field.default_factory
        ),
    )


def _advice(model: type[BaseModel], key: str) -> str:
    """Where an unknown key belongs, or what it may have been meant to be."""
    fields = model.model_fields
    if key[:1].isdigit():
        return "Between braces a comma ends a value: write numbers without commas."
    if not match(key, fields):
        if "kind" in fields and isinstance(own := fields["kind"].default, str):
            siblings: list[type] = model.__mro__[1].__subclasses__()
            kinds = {
                str(other.model_fields["kind"].default)
                for other in siblings
                if issubclass(other, BaseModel) and {"kind", key} <= other.model_fields.keys()
            }
            if kinds:
                return f"It goes with `kind: {' or '.join(sorted(kinds))}`, and this is {own}."
        for name, field in fields.items():
            for leaf in _leaves(field.annotation):
                if isinstance(leaf, type) and issubclass(leaf, Spec) and key in leaf.model_fields:
                    return f"It goes under `{name}`."
    return suggest(key, fields)


def _leaves(annotation: Any) -> list[Any]:
    parts = get_args(annotation)
    if get_origin(annotation) is Annotated:
        parts = parts[:1]
    return [leaf for part in parts for leaf in _leaves(part)] if parts else [annotation]


def _respelt(value: Any, words: tuple[str, ...]) -> Any:
    if isinstance(value, str):
        return match(value, words) or value
    if isinstance(value, list | tuple):
        return [_respelt(item, words) for item in value]
    if isinstance(value, dict):
        respelt = {_respelt(key, words): _respelt(item, words) for key, item in value.items()}
        return respelt if len(respelt) == len(value) else value
    return value


class Range(Spec):
    """Where a figure lies four times in five."""

    p10: float | str
    p90: float | str
    """Each is written as the figure itself is, with its unit."""

    @property
    def ends(self) -> tuple[float, float]:
        """The two, as plain numbers."""
        readers: list[Callable[[object], float]] = [partial(parse, kind) for kind in UNITS]
        for read in (parse_factor, *readers):
            with suppress(ValueError):
                return read(self.p10), read(self.p90)
        raise ValueError("write p10 and p90 as two numbers, or as two quantities of one kind")

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if self.ends[0] > self.ends[1]:
            raise ValueError(f"p10 is {self.p10}, which is above p90, {self.p90}. Swap them")
        return self


class Source(Spec):
    """Where a figure comes from."""

    basis: Literal["documented", "reported", "derived", "fitted", "assumed"]
    """`documented` by the vendor, `reported` by a third party, or one of the other three."""
    source: str
    """The reference, the derivation, or the reason for the assumption."""
    range: Range | None = None
    """How far the figure may be from its value."""


class Sourced(Spec):
    """A catalog entry, which says where its figures come from."""

    description: str = ""
    """What this is, in a line."""
    caveat: str = ""
    """What no measurement backs up, in a sentence. Every result that uses the entry repeats it."""
    sources: dict[str, Source] = Field(default_factory=dict)
    """The basis of each figure, by its dotted path in this entry."""
