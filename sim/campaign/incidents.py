"""Where faults come from: the scenario's script, random failures, and logs."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from sim.fabric.arrays import Ints
from sim.fabric.topology import Fabric
from sim.spec.campaign import Campaign
from sim.spec.errors import ScenarioError
from sim.spec.failures import Failure, TakesOut
from sim.spec.faults import Component, Fault
from sim.spec.names import choose
from sim.spec.streams import stream


@dataclass(eq=False, slots=True)
class Incident:
    """One component going wrong once."""

    part: Component
    start: float
    end: float
    factor: float
    takes_out: TakesOut
    cause: str
    kind: str = "failure"
    """Of its row in `events`; `fault` if the scenario scripted it."""
    found_after: float = 0.0
    flaps: int = 1
    random: bool = False
    """Whether it was drawn, and so spares a component that is out of service."""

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


def unit_chips(fabric: Fabric, takes_out: TakesOut) -> int:
    """How many chips go out of service together."""
    sizes = {"node": fabric.node_chips, "domain": max(fabric.node_chips, fabric.domain.chips)}
    return sizes.get(takes_out, 1)


def taken_out(fabric: Fabric, chips: Ints, takes_out: TakesOut) -> Ints:
    """The chips that go out of service with these, which must be in order."""
    size = unit_chips(fabric, takes_out)
    units = chips // size
    if len(units) > 1:
        units = np.unique(units)
    found = (units[:, None] * size + np.arange(size)).ravel()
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


class Hazard:
    """All failures of one kind, as one stream of arrivals that each pick a victim."""

    def __init__(
        self, failure: Failure, fabric: Fabric, takes_out: TakesOut, rng: np.random.Generator
    ) -> None:
        self.failure, self._fabric, self._rng = failure, fabric, rng
        self.takes_out = "nothing" if failure.flaps else failure.takes_out or takes_out
        kinds = _components(fabric)
        try:
            self.component = choose(failure.component, kinds, "component")
        except ValueError as error:
            raise ScenarioError(str(error), ("component",)) from None
        count, self._victim = kinds[self.component]
        self.rate = count / failure.mtbf
        """In the whole cluster; for software, in one job."""
        self._reach = 1 if self.component in _PARTS else -(-fabric.chips // count)

    def stop_rate(self, chips: int) -> float:
        """About how often it crashes a packed job of this size."""
        if self.component == "software":
            return self.rate
        if self.failure.factor or self.takes_out == "nothing":
            return 0.0
        unit = max(unit_chips(self._fabric, self.takes_out), self._reach)
        return self.rate * min(-(-chips // unit) * unit / self._fabric.chips, 1.0)

    def gap(self) -> float:
        """Draw the time to the next one."""
        shape = self.failure.weibull_shape
        return self._rng.weibull(shape) / (self.rate * math.gamma(1 + 1 / shape))

    def repair(self) -> float:
        """Draw how long one lasts."""
        variance = math.log1p(self.failure.repair_spread**2)
        return self.failure.repair * self._rng.lognormal(-variance / 2, math.sqrt(variance))

    def __iter__(self) -> Iterator[Incident]:
        failure, time = self.failure, 0.0
        while True:
            time += self.gap()
            end = time + failure.found_after + self.repair()
            yield Incident(
                self._victim(self._rng),
                time,
                end,
                failure.factor,
                self.takes_out,
                failure.cause,
                found_after=failure.found_after,
                flaps=failure.flaps or 1,
                random=True,
            )


def hazards(campaign: Campaign, fabric: Fabric, seed: int) -> list[Hazard]:
    """Each has a random stream of its own, so adding one never moves the others."""
    found = []
    seen: Counter[str] = Counter()
    for index, failure in enumerate(
        campaign.failures if isinstance(campaign.failures, tuple) else ()
    ):
        name = f"failures {failure.cause} {failure.component} {bool(failure.factor)}"
        seen[name] += 1
        try:
            rng = stream(seed, f"{name} {seen[name]}")
            found.append(Hazard(failure, fabric, campaign.takes_out, rng))
        except ScenarioError as error:
            raise error.under("campaign", "failures", index) from None
    return found


_PARTS = ("chip", "node", "nic", "link", "software")
_Victim = Callable[[np.random.Generator], Component]


def _components(fabric: Fabric) -> dict[str, tuple[float, _Victim]]:
    """For each kind of component that can fail: how many there are, and how to draw one."""

    def numbered(key: str, count: int, *tier: str) -> tuple[float, _Victim]:
        def draw(rng: np.random.Generator) -> Component:
            number = int(rng.random() * count)
            return Component.model_validate({key: (*tier, number) if tier else number})

        return count, draw

    domain = fabric.domain
    filled = fabric.chips / (domain.count * domain.chips)
    cables = np.cumsum([domain.links_in(d) * filled / 2 for d in range(len(domain.sizes))])

    def link(rng: np.random.Generator) -> Component:
        while True:
            dimension = int(np.searchsorted(cables, rng.random() * cables[-1], side="right"))
            one = int(rng.random() * fabric.chips)
            others = domain.neighbours(one, dimension)
            if (others := others[others < fabric.chips]).size:
                return Component(link=(one, int(others[int(rng.random() * len(others))])))

    kinds = {"chip": numbered("chip", fabric.chips), "node": numbered("node", fabric.nodes)}
    if fabric.node_nics:
        kinds["nic"] = numbered("nic", fabric.nodes * fabric.node_nics)
    if any((domain.neighbours(0, d) < fabric.chips).any() for d in range(len(domain.sizes))):
        kinds["link"] = float(cables[-1]), link
    kinds["software"] = numbered("chip", 1)
    for tier, starts in zip(fabric.cluster.tiers, fabric.tier_starts, strict=True):
        kinds.setdefault(tier.name, numbered("group", len(starts), tier.name))
    return kinds
