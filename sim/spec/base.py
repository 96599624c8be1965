"""What all spec models share."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, model_validator

from sim.spec.names import match

Progress = Callable[[str, float], None]
"""Told what is under way, and the share of it that is done."""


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
    def _respell(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        words = _words_by_field(cls)
        return {k: _respelt(v, words[k]) if k in words else v for k, v in data.items()}


@cache
def _words_by_field(model: type[BaseModel]) -> dict[str, tuple[str, ...]]:
    """The enumerated values of each field that has some, and takes no free text."""
    leaves = {name: _leaves(field.annotation) for name, field in model.model_fields.items()}
    return {
        name: words
        for name, found in leaves.items()
        if str not in found and (words := tuple(leaf for leaf in found if isinstance(leaf, str)))
    }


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


class Source(Spec):
    """Where a figure comes from."""

    basis: Literal["documented", "reported", "derived", "fitted", "assumed"]
    """`documented` by the vendor, `reported` by a third party, or one of the other three."""
    source: str
    """The reference, the derivation, or the reason for the assumption."""


class Sourced(Spec):
    """A catalog entry, which says where its figures come from."""

    description: str = ""
    """What this is, in a line."""
    sources: dict[str, Source] = Field(default_factory=dict)
    """The basis of each figure, by its dotted path in this entry."""
