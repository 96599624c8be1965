"""What a cluster's switches and its purchase cost."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from sim.spec.base import Spec
from sim.spec.errors import ScenarioError
from sim.spec.units import Count, Factor, Number, PositiveSeconds, Watts

YEAR_S = 365.25 * 86400


class TierSize(NamedTuple):
    """A tier that is not at 1:1, and so ends a layer of switches."""

    nics: int
    """Of its largest group."""
    groups: int
    uplinks: int
    """Of all of its trunks, at the NIC's rate."""


class SwitchCounts(NamedTuple):
    switches: int
    optics: int


class Switching(Spec):
    """The switches and optics that the tiers are built from. Prices are in US dollars."""

    radix: Annotated[Count, Field(ge=4)]
    """The ports of a switch, each at the NIC's rate."""
    port_price: Number = 0.0
    port_power: Watts = 0.0
    optic_price: Number = 0.0
    """A link has one optic at each end."""
    optic_power: Watts = 0.0
    first_hop: Literal["optical", "copper"] = "optical"
    """The link from a NIC to its switch. Copper needs no optics."""

    @model_validator(mode="after")
    def _check_radix(self) -> Self:
        if self.radix % 2:
            raise ScenarioError(
                f"half of a switch's ports face down, so its radix must be even, and not "
                f"{self.radix}. Use {self.radix - 1} or {self.radix + 1}.",
                ("radix",),
            )
        return self

    def counts(self, nics: int, tiers: Sequence[TierSize]) -> SwitchCounts:
        """Of a Clos network. Each layer has a port for each link below it and each link above."""
        links, member_nics, members = [nics], 1, nics
        for tier in tiers:
            links += [links[-1]] * (self._layers(-(-tier.nics // member_nics)) - 1) + [tier.uplinks]
            member_nics, members = tier.nics, tier.groups
        # The core's top layer has all of its ports facing down, and so joins twice as many.
        links += [links[-1]] * (self._layers(-(-members // 2)) - 1) + [0]
        switches = sum(math.ceil((x + y) / self.radix) for x, y in pairwise(links))
        return SwitchCounts(switches, 2 * (sum(links) - nics * (self.first_hop == "copper")))

    def _layers(self, members: int) -> int:
        layers = 1
        while (self.radix // 2) ** layers < members:
            layers += 1
        return layers


class Ownership(Spec):
    """Buying the cluster, in place of renting its nodes. A price that is left out is 0."""

    node_price: Number | None = None
    """In US dollars, as are the other prices."""
    life: PositiveSeconds = 5 * YEAR_S
    """Of the nodes, the switches, the optics and the site links."""
    facility_price_per_mw: Number = 0.0
    """For the building, its power and its cooling, by rated power before `pue`."""
    facility_life: PositiveSeconds = 14 * YEAR_S
    interest: Factor = 0.0
    """A year."""
    electricity_per_kwh: Number = 0.0
    upkeep_per_year: Number = 0.0
    """Of the whole site."""

    def annuity_per_s(self, price: float, life_s: float) -> float:
        """The payment that repays a price over a life, with interest."""
        if not self.interest:
            return price / life_s
        repaid = -math.expm1(-life_s / YEAR_S * math.log1p(self.interest))
        return price * self.interest / repaid / YEAR_S
