"""Scripted faults, and planned maintenance."""

import math
from typing import Self

from pydantic import model_validator

from sim.spec.base import Spec
from sim.spec.errors import ScenarioError
from sim.spec.units import Factor, Index, Name, PositiveSeconds, Seconds

_TARGETS = ("chip", "node", "nic", "link", "uplink", "group", "site", "site_link")


class Component(Spec):
    """One part of a cluster, named by exactly one of these keys."""

    chip: Index | None = None
    node: Index | None = None
    """A node's chips and NICs."""
    nic: Index | None = None
    link: tuple[Index, Index] | None = None
    """The scale-up link between two chips, both ways."""
    uplink: tuple[str, Index] | None = None
    """The trunks of one group of a tier."""
    group: tuple[str, Index] | None = None
    """Every node of one group of a tier."""
    site: Name | None = None
    """Every node of a site. Traffic between other sites still passes through it."""
    site_link: tuple[Name, Name] | None = None
    """The link between two sites, both ways."""

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        given = [key for key in _TARGETS if getattr(self, key) is not None]
        if len(given) != 1:
            found = " and ".join(given) or "none"
            raise ValueError(f"name exactly one of {', '.join(_TARGETS)}; this names {found}")
        return self

    @property
    def kind(self) -> str:
        return next(key for key in _TARGETS if getattr(self, key) is not None)

    @property
    def label(self) -> str:
        """As results name it: `chip 17`, `link 0-1`, `uplink pod 2`."""
        target = getattr(self, self.kind)
        if isinstance(target, tuple):
            target = ("-" if self.link or self.site_link else " ").join(map(str, target))
        return f"{self.kind} {target}"


class Fault(Component):
    """A component that is slow or down for a time. Overlapping faults multiply."""

    factor: Factor = 0.0
    """The share of its speed that is left; 0 is down."""
    start: Seconds = 0.0
    duration: PositiveSeconds | None = None
    """By default, for ever."""

    @property
    def end(self) -> float:
        return math.inf if self.duration is None else self.start + self.duration


class Maintenance(Component):
    """A component that is out of service at times that are known beforehand."""

    start: Seconds = 0.0
    duration: PositiveSeconds
    """How long the component is out of service each time."""
    every: Seconds | None = None
    """The time from one start to the next; by default, it happens once."""

    @model_validator(mode="after")
    def _check_period(self) -> Self:
        if self.every is not None and self.every <= self.duration:
            raise ScenarioError(
                f"it would never end: `every` is {self.every / 3600:,.6g} h, and `duration` "
                f"{self.duration / 3600:,.6g} h. Make `every` the longer.",
                ("every",),
            )
        return self
