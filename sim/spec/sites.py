"""The sites of a cluster, and the links between them."""

from bisect import bisect_right
from collections.abc import Callable
from typing import Any, Self

from pydantic import model_validator

from sim.spec.base import Spec
from sim.spec.errors import ScenarioError
from sim.spec.names import quote
from sim.spec.site_keys import MAX_RANKS, SiteKeys
from sim.spec.units import Bandwidth, Metres, Name, Number, Seconds, Watts

FIBRE_S_PER_METRE = 4.9e-9
"""Light in glass with a group index of 1.47."""


class Site(SiteKeys):
    """One data centre. It takes the cluster's keys, and may override any."""

    name: Name
    max_power: Watts | None = None
    """The most that it may draw, with `pue`. Without `chips`, it has the whole domains that fit."""

    @model_validator(mode="wrap")
    @classmethod
    def _fit_to_power(cls, data: Any, validated: Callable[[Any], Self]) -> Self:
        if not isinstance(data, dict) or data.get("chips") is not None:
            site = validated(data)
        elif data.get("max_power") is None:
            raise ScenarioError("give the site `chips`, or a `max_power` that sets their number.")
        else:
            chips = validated(data | {"chips": 1})._most_chips()
            site = validated(data | {"chips": chips or 1})
        if site.max_power is not None and (most := site._most_chips()) < site.chips:
            site._check_limit(most)
        site._check_deliveries(f"site {quote(site.name)}")
        return site

    def _most_chips(self) -> int:
        """In whole nodes and domains, within `max_power`."""
        if self.power_per_node is None:
            raise ScenarioError(
                f"site {quote(self.name)} has a `max_power`, but its system has no power. Give it "
                "a `power_per_node`.",
                ("max_power",),
            )
        whole = self.model_copy(update={"sliced": False})
        sizes = range(whole.enclosure_chips, MAX_RANKS + 1, whole.enclosure_chips)

        def draw(chips: int) -> float:
            return whole.model_copy(update={"chips": chips}).peak_power_w or 0.0

        return bisect_right(sizes, (self.max_power or 0.0) * (1 + 1e-12), key=draw) * sizes.step

    def _check_limit(self, most: int) -> None:
        draw, limit = self.peak_power_w or 0.0, self.max_power or 0.0
        if draw > limit * (1 + 1e-12) or not (most or self.chips > 1):
            fewer = f"Give it at most {most:,} chips, leave out `chips`, or raise `max_power`."
            raise ScenarioError(
                f"site {quote(self.name)} has a `max_power` of {limit / 1e6:,.4g} MW, but "
                + (
                    f"its {self.chips:,} chips draw {draw / 1e6:,.4g} MW with a `pue` of "
                    f"{self.pue:g}. {fewer}"
                    if most
                    else f"that does not feed one domain of {self.enclosure_chips:,} chips. "
                    "Raise it."
                ),
                ("max_power",),
            )


class SiteLink(Spec):
    """One link each way between two sites."""

    between: tuple[Name, Name]
    bandwidth: Bandwidth
    """In one direction."""
    latency: Seconds | None = None
    """One way; by default from `distance`."""
    distance: Metres = 0.0
    """The length of its fibre, at 4.9 microseconds for each kilometre."""
    price: Number = 0.0
    """In US dollars. Each of its sites pays half."""

    @property
    def latency_s(self) -> float:
        return self.distance * FIBRE_S_PER_METRE if self.latency is None else self.latency
