"""An incident, which is one fault of one component."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sim.fabric.fleet import Fleet
from sim.spec.errors import ScenarioError
from sim.spec.failures import TakesOut
from sim.spec.faults import Component, Fault, Maintenance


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
    """The `kind` of its row in `events`: `fault` if the scenario scripted it, or `maintenance`."""
    found_after: float = 0.0
    """If not 0, it corrupts jobs silently, and crashes them only this much later."""
    flaps: int = 1
    """How many times in a row the part goes down."""
    random: bool = False
    """Whether it was drawn at random. If so, it passes over a part that is out of service."""

    @property
    def crashes(self) -> bool:
        """Whether it stops the jobs that it touches. A dead trunk or site link stalls them."""
        in_the_way = self.part.uplink or self.part.site_link
        return not (self.factor or self.takes_out == "nothing" or in_the_way)


def scripted(fleet: Fleet, faults: tuple[Fault, ...], takes_out: TakesOut) -> list[Incident]:
    """The scenario's `faults`, in order of time."""
    for index, fault in enumerate(faults):
        try:
            fleet.chips_of(fault), fleet.links_of(fault)
        except ScenarioError as error:
            raise error.under("faults", index) from None
    return [
        Incident(x, x.start, x.end, x.factor, takes_out, "scripted", "fault")
        for x in sorted(faults, key=lambda fault: fault.start)
    ]


def planned(entry: Maintenance, starts: Iterable[float]) -> Iterator[Incident]:
    """The windows of a site link. It has no chips to drain, so it is simply down."""
    for start in starts:
        end = start + entry.duration
        yield Incident(entry, start, end, 0.0, "nothing", "maintenance", "maintenance")
