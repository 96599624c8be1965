"""A job that holds as many chips as its demand asks for, such as a serving fleet."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sim.spec.base import Spec
from sim.spec.errors import ScenarioError
from sim.spec.job import BaseJob
from sim.spec.units import Index, PositiveSeconds, Seconds

_NOT_FOR_A_SERVICE = {
    "chips": "its `demand` gives its size",
    "min_chips": "it runs on any number of chips",
    "placement": "it is always packed",
    "limit": "it runs to the campaign's end",
    "spares": "it replaces dead chips from the free ones",
    "checkpoint": "it has no work to lose",
    "recovery": "it has no work to lose",
}


class DemandChange(Spec):
    """What a service asks for, from one time in its period until the next."""

    at: Seconds
    """The time since the period began."""
    chips: Index
    """How many chips it asks for from then on."""


class ServiceJob(BaseJob):
    """Holds the chips that its `demand` asks for, as far as it can, to the campaign's end."""

    kind: Literal["service"] = "service"
    period: PositiveSeconds = 86400.0
    """The demand repeats after this long. Periods count from the campaign's time 0."""
    demand: Annotated[tuple[DemandChange, ...], Field(min_length=1)]
    """The chips that it asks for, in order of time, such as `[{at: 0, chips: 256}]`."""

    @property
    def peak_chips(self) -> int:
        return max(change.chips for change in self.demand)

    @model_validator(mode="after")
    def _check_demand(self) -> Self:
        for key, why in _NOT_FOR_A_SERVICE.items():
            if getattr(self, key) != BaseJob.model_fields[key].default:
                raise ScenarioError(f"a service takes no `{key}`: {why}. Remove it.", (key,))
        for index, (before, change) in enumerate(pairwise(self.demand), 1):
            if change.at <= before.at:
                raise ScenarioError(
                    f"the demand at {_hours(change.at)} follows that at {_hours(before.at)}. "
                    "List each time once, in order.",
                    ("demand", index, "at"),
                )
        if (last := self.demand[-1].at) >= self.period:
            raise ScenarioError(
                f"the demand at {_hours(last)} is not within the `period` of "
                f"{_hours(self.period)}. Remove it, or give a longer `period`.",
                ("demand", len(self.demand) - 1, "at"),
            )
        return self


def _hours(seconds: float) -> str:
    return f"{seconds / 3600:,.6g} h"
