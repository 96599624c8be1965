"""What a scenario says that it does not know. Only a forecast reads it."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from sim.spec.base import Spec
from sim.spec.expect import Value
from sim.spec.names import quote

MAX_PATHS = 200
MAX_VALUES = 1000
_FORMS = "{p10: A, p90: B}, {min: A, max: B} or a list of values"


class Uncertainty(Spec):
    """The two ends of a number that is not known. Each is written as the number itself is."""

    p10: Value = None
    """With `p90`, a log-normal distribution: one draw in ten is below this."""
    p90: Value = None
    """One draw in ten is above this."""
    min: Value = None
    """With `max`, a uniform distribution."""
    max: Value = None
    """The most that is drawn."""

    @property
    def ends(self) -> dict[str, Any]:
        """The two keys that are given, the lower first."""
        return {key: value for key, value in self if value is not None}

    @model_validator(mode="after")
    def _check_pair(self) -> Self:
        if list(self.ends) not in (["p10", "p90"], ["min", "max"]):
            given = " and ".join(f"`{key}`" for key in self.ends) or "nothing"
            raise ValueError(f"this gives {given}. Write {_FORMS}")
        return self


def _check_form(value: Any) -> Any:
    if not isinstance(value, dict | list | tuple | Uncertainty):
        raise ValueError(f"{quote(value)} is one value. Write {_FORMS}")
    return value


def _form(value: Any) -> str:
    return "list" if isinstance(value, list | tuple) else "ends"


def _without_cleared(paths: Any) -> Any:
    """`null` takes a path out, so that an override or a case can make it certain."""
    if not isinstance(paths, dict):
        return paths
    return {path: value for path, value in paths.items() if value is not None}


Uncertain = Annotated[
    dict[
        str,
        Annotated[
            Annotated[Uncertainty, Tag("ends")]
            | Annotated[tuple[Value, ...], Field(min_length=1, max_length=MAX_VALUES), Tag("list")],
            Discriminator(_form),
            BeforeValidator(_check_form),
        ],
    ],
    Field(max_length=MAX_PATHS),
    BeforeValidator(_without_cleared),
]
