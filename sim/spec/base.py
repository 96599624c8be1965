"""What all spec models share."""

from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Progress = Callable[[str, float], None]
"""Told what is under way, and the share of it that is done."""


class Spec(BaseModel):
    """A frozen model that refuses unknown keys. Attribute docstrings go into the JSON Schema."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )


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
