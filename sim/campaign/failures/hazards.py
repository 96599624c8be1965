"""Random failures: for each kind, when the next one comes and which component it hits."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice

import numpy as np

from sim.campaign.checkpoints import CrashRate
from sim.campaign.failures.incidents import Incident
from sim.campaign.parts import outage_chips, taken_out
from sim.fabric.arrays import Ints
from sim.fabric.topology import Fabric
from sim.spec.campaign import Campaign
from sim.spec.errors import ScenarioError
from sim.spec.failures import Failure, TakesOut
from sim.spec.faults import Component
from sim.spec.names import choose
from sim.spec.streams import stream


class Hazard:
    """All failures of one kind, as one stream of arrivals that each hit a random component."""

    def __init__(
        self, failure: Failure, fabric: Fabric, campaign: Campaign, rng: np.random.Generator
    ) -> None:
        self.failure, self._fabric, self._rng = failure, fabric, rng
        self.takes_out: TakesOut = (
            "nothing" if failure.flaps else failure.takes_out or campaign.takes_out
        )
        kinds = _components(fabric)
        try:
            self.component = choose(failure.component, kinds, "component")
        except ValueError as error:
            raise ScenarioError(str(error), ("component",)) from None
        count, self._draw_component = kinds[self.component]
        self.rate = count * campaign.failure_scale / failure.mtbf
        """Failures a second in the whole cluster; for software, in one job."""
        self._component_chips = 1 if self.component in _PARTS else int(-(-fabric.chips // count))

    def crash_rates(self, chips: int) -> list[CrashRate]:
        """About how often it crashes a packed job of this size."""
        failure, fabric, silent = self.failure, self._fabric, bool(self.failure.found_after)
        if self.component == "software":
            return [CrashRate(self.rate, np.arange(1), silent=silent, hardware=False)]
        if failure.factor or (self.takes_out == "nothing" and not silent):
            return []
        block = max(outage_chips(fabric, self.takes_out), self._component_chips)
        rate = self.rate * min(-(-chips // block) * block / fabric.chips, 1.0)
        return [
            CrashRate(rate * share, taken_out(fabric, some, self.takes_out), failure.repair, silent)
            for share, some in self._examples
        ]

    @cached_property
    def _examples(self) -> list[tuple[float, Ints]]:
        """The chips of the first such component, and the share of all that are like it."""
        fabric, domain = self._fabric, self._fabric.domain
        if self.component != "link":
            count = fabric.node_chips if self.component == "node" else self._component_chips
            return [(1.0, np.arange(min(count, fabric.chips)))]
        ends = np.concatenate([domain.neighbours(0, d) for d in range(len(domain.sizes))])
        ends = ends[ends < fabric.chips]
        return [(1 / len(ends), np.array([0, end])) for end in ends]

    def draw_gap(self) -> float:
        """The time to the next failure."""
        shape = self.failure.weibull_shape
        return self._rng.weibull(shape) / (self.rate * math.gamma(1 + 1 / shape))

    def draw_one_of(self, count: int) -> int:
        return int(self._rng.random() * count)

    def draw_repair(self) -> float:
        """How long a failure lasts."""
        variance = math.log1p(self.failure.repair_spread**2)
        return self.failure.repair * self._rng.lognormal(-variance / 2, math.sqrt(variance))

    def __iter__(self) -> Iterator[Incident]:
        incidents = self._draw_incidents()
        while True:  # drawing several in a row is twice as fast as one between other work
            yield from list(islice(incidents, 64))

    def _draw_incidents(self) -> Iterator[Incident]:
        failure, time = self.failure, 0.0
        while True:
            time += self.draw_gap()
            end = time + failure.found_after + self.draw_repair()
            yield Incident(
                self._draw_component(self._rng),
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
    """One for each kind of failure, with its own random stream: adding one moves no other."""
    found = []
    seen: Counter[str] = Counter()
    for index, failure in enumerate(
        campaign.failures if isinstance(campaign.failures, tuple) else ()
    ):
        name = f"failures {failure.cause} {failure.component} {bool(failure.factor)}"
        seen[name] += 1
        try:
            rng = stream(seed, f"{name} {seen[name]}")
            found.append(Hazard(failure, fabric, campaign, rng))
        except ScenarioError as error:
            raise error.under("campaign", "failures", index) from None
    return [hazard for hazard in found if hazard.rate]


_PARTS = ("chip", "node", "nic", "link", "software")
_DrawComponent = Callable[[np.random.Generator], Component]


def _components(fabric: Fabric) -> dict[str, tuple[float, _DrawComponent]]:
    """For each kind of component that can fail: how many there are, and how to draw one."""

    def numbered(key: str, count: int, *tier: str) -> tuple[float, _DrawComponent]:
        def draw(rng: np.random.Generator) -> Component:
            number = int(rng.random() * count)
            return Component.model_validate({key: (*tier, number) if tier else number})

        return count, draw

    domain = fabric.domain
    filled = fabric.chips / domain.chips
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
    # Only the count is used, which makes the rate that of one job. No component is ever drawn:
    # `SoftwareFailures` strikes the job itself.
    kinds["software"] = numbered("chip", 1)
    for tier, starts in zip(fabric.cluster.tiers, fabric.tier_starts, strict=True):
        kinds.setdefault(tier.name, numbered("group", len(starts), tier.name))
    return kinds
