"""What a step costs now: asked of the step engine, through a cache.

Small jobs, and the neighbours of a campaign that has few jobs, are simulated as they stand, once
for each situation. That has a budget. All the rest is estimated from a few simulated steps.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from sim.campaign.drift import LONGEST_STEPS, drifts, mean_steps
from sim.campaign.estimates import Estimator, Sample, unevenness
from sim.campaign.job import Run
from sim.campaign.neighbours import Neighbours, Traffic, crowding, thin_tiers, traffic
from sim.campaign.situation import (
    chip_factors,
    exact_shape,
    rough_shape,
    situation,
    slowdowns,
    tidied,
)
from sim.fabric.arrays import Floats, Ints
from sim.fabric.health import chip_speeds
from sim.fabric.placement import FreeChips
from sim.fabric.topology import Fabric
from sim.spec.campaign import Campaign
from sim.spec.errors import ScenarioError
from sim.spec.faults import Fault
from sim.spec.scenario import Scenario
from sim.spec.training import TrainingJob

if TYPE_CHECKING:
    from sim.engine.step_cost import StepCost

FEW_JOBS = 32
"""With more training jobs than this, only the shapes of their placements are simulated."""
SMALL_CHIPS = 512
"""A lone job that is larger than this is estimated whenever it is not healthy."""
BUDGET_CHIPS = 32_768
"""How much is simulated as it stands, counting each step as at least 64 chips."""


@dataclass
class _Stay:
    """What is known of a training job while it holds its chips."""

    sample: Sample
    seams: list[Hashable]
    traffic: dict[int, Traffic]
    uneven: tuple[float, float]
    moved: bool = False
    """Whether its chips have changed since `seams` were found."""
    pristine: bool = True
    """Whether it still has the very chips that it was given."""
    alone: tuple[Hashable, float, float] | None = None
    """Its health when last estimated, and how much its chips and its links slowed it then."""


class Pricer:
    def __init__(
        self, scenario: Scenario, campaign: Campaign, fabric: Fabric, runs: Sequence[Run]
    ) -> None:
        self._scenario, self._fabric, self._runs = scenario, fabric, runs
        self._always = campaign.reprice == "always"
        self._few = self._always or sum(run.template is not None for run in runs) <= FEW_JOBS
        self._speeds = None
        if scenario.variation:
            self._speeds = chip_speeds(fabric.chips, scenario.variation, scenario.seed)
        self._tiers = thin_tiers(fabric, (x.uplink[0] for x in scenario.faults if x.uplink))
        self._neighbours = Neighbours(fabric, self._tiers, closely=self._few)
        self._estimator = Estimator(fabric, self._simulate)
        self._samples: dict[Hashable, Sample] = {}
        self._homes: dict[Hashable, Sample] = {}
        self._known: dict[Hashable, list[float]] = {}
        self._stays: dict[Run, _Stay] = {}
        self._budget = BUDGET_CHIPS
        self.simulated = self.estimated = 0
        """How many steps the engine has replayed, and how many paces were estimates."""
        self.banded = False

    @cached_property
    def horizon_s(self) -> float:
        """When the last job would end if none waited or failed."""
        runs = (run for run in self._runs if run.status != "rejected")
        return max((run.submission.submit_s + self.length_s(run, 0.0) for run in runs), default=0.0)

    def best_pace(self, run: Run) -> float:
        """A job's pace on an empty, healthy cluster."""
        return self._home(run).cost.step_s if run.template else 1.0

    def length_s(self, run: Run, position: float) -> float:
        """How long a job takes from this position if nothing goes wrong, its saves included."""
        pace = run.healthy.step_s if run.healthy else self.best_pace(run)
        work_s, routine = (run.submission.length - position) * pace, run.routine
        if routine.stall_s and 0 < routine.interval_s < work_s < math.inf:
            cycle_s = (
                math.ceil(routine.interval_s / pace - 1e-9) * pace
                if run.template
                else routine.interval_s
            )
            work_s += (math.ceil(min(work_s / cycle_s, 1e18) - 1e-9) - 1) * routine.stall_s
        return work_s + (routine.restart_s if run.preemptions or run.interruptions else 0.0)

    def placed(self, run: Run) -> None:
        """A job has been given its chips."""
        if (template := run.template) is None:
            return
        chips = run.chips.layout().copy()
        sample = self._sample(run, chips)
        run.healthy = run.healthy or sample.cost
        uneven = 1.0, 1.0
        if self._speeds is not None:
            uneven = unevenness(template, np.arange(len(chips)), self._speeds[chips], math.inf)
        loads = {tier: traffic(self._fabric, tier, sample, chips) for tier in self._tiers}
        self._stays[run] = _Stay(sample, self._neighbours.seams(chips), loads, uneven)

    def moved(self, run: Run) -> None:
        if stay := self._stays.get(run):
            stay.moved, stay.pristine = True, False

    def paces(self, changed: Iterable[Run]) -> Iterator[tuple[Run, float]]:
        """The new pace of each job at work that has changed, or whose neighbours have."""
        affected: list[Run] = []
        for run in changed:
            if run.template:
                affected += [run, *self._neighbours.move(run, self._seams(run))]
            elif run.at_work:
                yield run, self._fixed_pace(run)
        if not affected:
            return
        for circle in list(self._neighbours.circles(run for run in affected if run.at_work)):
            yield from zip(circle, self._paces(circle), strict=True)

    def _seams(self, run: Run) -> list[Hashable]:
        if not run.at_work:
            if run.holding is None:
                self._stays.pop(run, None)
            return []
        stay = self._stays[run]
        if stay.moved and (self._always or (self._few and run.chips.at_work <= SMALL_CHIPS)):
            stay.seams, stay.moved = self._neighbours.seams(run.chips.layout()), False
        return stay.seams

    def _fixed_pace(self, run: Run) -> float:
        """It goes at the speed of its slowest chip, and if elastic in proportion to its chips."""
        speed = 1.0 if self._speeds is None else float(self._speeds[run.chips.layout()].min())
        if run.slowed:
            chips, _, factors = chip_factors(slowdowns(run))
            own = 1.0 if self._speeds is None else self._speeds[chips]
            speed = float((factors * own).min(initial=speed))
        return run.submission.chips / run.chips.at_work / speed if speed else math.inf

    def _paces(self, circle: list[Run]) -> list[float]:
        run, stay = circle[0], self._stays[circle[0]]
        if len(circle) == 1 and stay.pristine and not run.slowed and self._speeds is None:
            return [stay.sample.cost.step_s]
        if self._always:
            return self._as_they_stand(circle)
        chips = sum(run.chips.at_work for run in circle)
        if self._few and chips <= max(SMALL_CHIPS, self._budget if len(circle) > 1 else 0):
            key = situation(self._fabric, circle, self._speeds)
            if key not in self._known and self._budget >= chips:
                self._known[key] = self._as_they_stand(circle)
            if key in self._known:
                return self._known[key]
        self.estimated += len(circle)
        return self._estimates(circle)

    def _as_they_stand(self, circle: list[Run]) -> list[float]:
        jobs = [
            (self._stays[run].sample.template.resized(self._units(run)), run.chips.layout())
            for run in circle
        ]
        faults = [
            Fault(**{x.part.kind: getattr(x.part, x.part.kind)}, factor=x.factor)
            for x in dict.fromkeys(x for run in circle for x in run.slowed)
        ]
        step_s = [cost.step_s for cost in self._simulate(jobs, faults, self._speeds)]
        replayed = LONGEST_STEPS if drifts(step_s) else 1
        self._budget -= replayed * max(sum(len(chips) for _, chips in jobs), 64)
        return mean_steps(self._scenario, jobs, faults, step_s) if drifts(step_s) else step_s

    def _estimates(self, circle: list[Run]) -> list[float]:
        stays = [self._stays[run] for run in circle]
        compute, network = np.array([self._alone(run) for run in circle]).T
        base = [
            stay.sample.cost.step_s * self._estimator.resized(self._home(run), self._units(run))
            for run, stay in zip(circle, stays, strict=True)
        ]
        for tier in self._tiers:
            loads = [stay.traffic[tier] for stay in stays]
            if len(circle) > 1 or circle[0].slowed:
                for i, times in enumerate(crowding(loads, base)):
                    worst = self._trunk_slowdown(circle[i], tier, times)
                    network[i] = max(
                        network[i], self._estimator.crowded(stays[i].sample, tier, worst)
                    )
        paces: list[float] = (np.array(base) * (compute + network - 1)).tolist()
        return paces

    def _alone(self, run: Run) -> tuple[float, float]:
        """How much a job's own chips slow it, and how much its own links."""
        stay = self._stays[run]
        if stay.alone is None or stay.alone[0] != tuple(run.slowed):
            sample, felt = self._home(run), slowdowns(run)
            compute = self._estimator.slowed(sample, felt, stay.uneven)
            stay.alone = tuple(run.slowed), compute, self._estimator.cut(sample, felt)
        return stay.alone[1:]

    def _trunk_slowdown(self, run: Run, tier: int, times: Floats) -> float:
        """How many times slower a job's busiest trunk is, with neighbours and faults."""
        trunks, (groups, busy_s) = self._fabric.trunks[tier], self._stays[run].traffic[tier]
        if not busy_s.any():
            return 1.0
        for incident in run.slowed:
            if (uplink := incident.part.uplink) and uplink[0] == trunks.name:
                times[groups == uplink[1]] *= 1 / incident.factor if incident.factor else math.inf
        return max(float((busy_s * times)[busy_s > 0].max() / busy_s.max()), 1.0)

    def _units(self, run: Run) -> int:
        return run.chips.units if run.elastic else self._stays[run].sample.template.units

    def _home(self, run: Run) -> Sample:
        """The job as it would be placed on an empty cluster."""
        key = run.template, run.submission.job.placement
        if key not in self._homes:
            empty = FreeChips(self._fabric, np.ones(self._fabric.chips, np.bool_))
            self._homes[key] = self._sample(run, run.choose(empty))
        return self._homes[key]

    def _sample(self, run: Run, chips: Ints) -> Sample:
        template, placement = run.template, run.submission.job.placement
        assert template is not None
        if self._few or isinstance(placement, tuple):
            key: Hashable = template, exact_shape(self._fabric, chips)
        else:
            if placement == "packed" and len(chips) > SMALL_CHIPS:
                chips = tidied(self._fabric, chips)
            key = template, placement, rough_shape(self._fabric, self._tiers, chips)
        if key not in self._samples:
            try:
                (cost,) = self._simulate([(template.job, chips)], (), None)
            except ScenarioError as error:
                if error.at[:1] != ("jobs",):
                    raise
                raise ScenarioError(error.message, (*run.submission.at, *error.at[2:])) from None
            self._samples[key] = Sample(template, chips, cost)
        return self._samples[key]

    def _simulate(
        self,
        jobs: Sequence[tuple[TrainingJob, Ints]],
        faults: Sequence[Fault],
        speeds: Floats | None,
    ) -> list["StepCost"]:
        from sim.engine.step_cost import step_costs

        scenario = self._scenario
        costs = step_costs(
            scenario.cluster,
            jobs,
            faults=faults,
            speeds=speeds,
            method=scenario.method,
            bands=scenario.bands,
        )
        self.simulated += 1
        self.banded |= not all(cost.exact for cost in costs)
        return costs
