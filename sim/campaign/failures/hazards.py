"""Random failures: for each kind, when the next one comes and which component it hits."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np

from sim.campaign.checkpoints import CrashRate
from sim.campaign.failures.components import components
from sim.campaign.failures.incidents import Incident
from sim.campaign.parts import outage_chips, taken_out
from sim.fabric.fleet import Fleet
from sim.fabric.topology import Fabric
from sim.spec.campaign import Campaign
from sim.spec.errors import ScenarioError
from sim.spec.failures import Failure, TakesOut
from sim.spec.names import choose
from sim.spec.streams import stream


class Hazard:
    """All failures of one kind, as one stream of arrivals that each hit a random component."""

    def __init__(
        self, failure: Failure, fleet: Fleet, campaign: Campaign, rng: np.random.Generator
    ) -> None:
        self.failure, self._fleet, self._rng = failure, fleet, rng
        self.takes_out: TakesOut = (
            "nothing" if failure.flaps else failure.takes_out or campaign.takes_out
        )
        kinds = components(fleet)
        self.component = choose(failure.component, kinds, "component", ("component",))
        self._parts = kinds[self.component]
        self._each = campaign.failure_scale / failure.mtbf
        self._counts = np.cumsum([x.count for x in self._parts.values()])
        self.rate = float(self._counts[-1]) * campaign.failure_scale / failure.mtbf
        """Failures a second in the whole cluster; for software, in one job."""

    @property
    def crashes(self) -> bool:
        """Whether it stops the jobs that it hits."""
        holds_up = self.takes_out == "nothing" or self.component == "site_link"
        silent = bool(self.failure.found_after)
        return self.component == "software" or not (
            self.failure.factor or (holds_up and not silent)
        )

    def crash_rates(self, chips: Mapping[Fabric, int]) -> list[CrashRate]:
        """About how often it crashes a packed job with so many chips of each kind."""
        found, silent = [], bool(self.failure.found_after)
        if self.component == "software":
            return [CrashRate(self.rate, np.arange(1), silent=silent, hardware=False)]
        for fabric, count in chips.items():
            if self.crashes and (parts := self._parts.get(fabric)):
                block = max(outage_chips(fabric, self.takes_out), parts.chips)
                share = min(-(-count // block) * block / fabric.parts.chips.count, 1.0)
                found += [
                    CrashRate(
                        parts.count * self._each * share / len(parts.examples),
                        taken_out(self._fleet, some, self.takes_out),
                        self.failure.repair,
                        silent,
                    )
                    for some in parts.examples
                ]
        return found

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
        failure, time, kinds = self.failure, 0.0, list(self._parts.values())
        while True:
            time += self.draw_gap()
            end = time + failure.found_after + self.draw_repair()
            which = self._rng.random() * self._counts[-1] if kinds[1:] else 0.0
            yield Incident(
                kinds[self._counts.searchsorted(which, "right")].draw(self._rng),
                time,
                end,
                failure.factor,
                self.takes_out,
                failure.cause,
                found_after=failure.found_after,
                flaps=failure.flaps or 1,
                random=True,
            )


def hazards(campaign: Campaign, fleet: Fleet, seed: int) -> list[Hazard]:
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
            found.append(Hazard(failure, fleet, campaign, rng))
        except ScenarioError as error:
            raise error.under("campaign", "failures", index) from None
    return [hazard for hazard in found if hazard.rate]
