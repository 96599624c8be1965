"""An incident, which is one fault of one component, and the chips that it reaches."""

from dataclasses import dataclass

import numpy as np

from sim.fabric.arrays import Ints
from sim.fabric.topology import Fabric
from sim.spec.errors import ScenarioError
from sim.spec.failures import TakesOut
from sim.spec.faults import Component, Fault


@dataclass(eq=False, slots=True)
class Incident:
    """One fault of one component, whether scripted, logged or random."""

    part: Component
    start: float
    end: float
    factor: float
    """The share of its speed that the part has left. At 0 it is dead."""
    takes_out: TakesOut
    cause: str
    kind: str = "failure"
    """The `kind` of its row in `events`: `fault` if the scenario scripted it."""
    found_after: float = 0.0
    """If not 0, it corrupts jobs silently, and crashes them only this much later."""
    flaps: int = 1
    """How many times in a row the part goes down."""
    random: bool = False
    """Whether it was drawn at random. If so, it passes over a part that is out of service."""

    @property
    def crashes(self) -> bool:
        """Whether it stops the jobs that it touches. A dead trunk only holds their traffic up."""
        return not (self.factor or self.takes_out == "nothing" or self.part.uplink)


def touched(fabric: Fabric, part: Component) -> Ints:
    """The chips that depend on a component."""
    if part.link:
        return np.array(sorted(part.link))
    if part.nic is not None:
        first = part.nic * fabric.node_chips // fabric.node_nics
        last = -(-(part.nic + 1) * fabric.node_chips // fabric.node_nics)
        return np.arange(first, min(last, fabric.chips))
    return fabric.chips_of(Component(group=part.uplink) if part.uplink else part)


def outage_chips(fabric: Fabric, takes_out: TakesOut) -> int:
    """How many chips go out of service together."""
    sizes = {"node": fabric.node_chips, "domain": max(fabric.node_chips, fabric.domain.chips)}
    return sizes.get(takes_out, 1)


def taken_out(fabric: Fabric, chips: Ints, takes_out: TakesOut) -> Ints:
    """The chips that go out of service with these, which must be in order."""
    size = outage_chips(fabric, takes_out)
    if len(chips) == 1:
        first = chips.item() // size * size
        return np.arange(first, min(first + size, fabric.chips))
    found = (np.unique(chips // size)[:, None] * size + np.arange(size)).ravel()
    return found[found < fabric.chips]


def scripted(fabric: Fabric, faults: tuple[Fault, ...], takes_out: TakesOut) -> list[Incident]:
    """The scenario's `faults`, in order of time."""
    for index, fault in enumerate(faults):
        try:
            fabric.chips_of(fault), fabric.links_of(fault)
        except ScenarioError as error:
            raise error.under("faults", index) from None
    return [
        Incident(x, x.start, x.end, x.factor, takes_out, "scripted", "fault")
        for x in sorted(faults, key=lambda fault: fault.start)
    ]
