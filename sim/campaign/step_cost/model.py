"""What a step costs now: asked of the step engine, through a cache.

Small jobs, and the neighbours of a campaign that has few jobs, are simulated as they stand, once
for each cache key. That has a budget. All the rest is estimated from a few simulated steps.
"""

import math
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sim.campaign.allocation import Allocation
from sim.campaign.step_cost.cache_keys import (
    JobOnChips,
    cache_key,
    chip_factors,
    exact_shape,
    felt_slowdowns,
    rough_shape,
    tidied,
)
from sim.campaign.step_cost.drift import LONGEST_STEPS, drifts, mean_steps
from sim.campaign.step_cost.estimates import StepEstimator, StepSample, unevenness
from sim.campaign.step_cost.neighbours import Neighbours, TrunkUse, crowding, thin_tiers, traffic
from sim.campaign.submissions import Submission
from sim.fabric.arrays import Floats, Ints
from sim.fabric.health import chip_speeds
from sim.fabric.placement import FreeChips
from sim.fabric.topology import Fabric
from sim.spec.campaign import Campaign
from sim.spec.errors import ScenarioError
from sim.spec.faults import Fault
from sim.spec.scenario import Scenario
from sim.spec.training import TrainingJob
from sim.tables.approximations import Approximation

if TYPE_CHECKING:
    from sim.engine.step_cost import StepCost

FEW_JOBS = 32
"""With more training jobs than this, only the shapes of their placements are simulated."""
SMALL_CHIPS = 512
"""A lone job that is larger than this is estimated whenever it is not healthy."""
BUDGET_CHIPS = 32_768
"""How much is simulated as it stands, counting each step as at least 64 chips."""
_SHORTCUTS = {
    "estimated_step_cost": "Some step times are estimates (steps simulated: {replays:,}). "
    "`reprice: always` simulates each change.",
    "cached_step_cost": "Some step times are estimates, reused from a similar placement with "
    "similar faults. `reprice: always` simulates each change.",
    "neighbour_drift": "Some step times are estimates: jobs that share links, but not a step "
    f"time, get their mean over at most {LONGEST_STEPS} steps of the slowest.",
}


@dataclass
class _Training:
    """What is known of a training job while it holds its chips."""

    submission: Submission
    allocation: Allocation
    sample: StepSample
    seams: list[Hashable]
    traffic: dict[int, TrunkUse]
    uneven: tuple[float, float]
    placed_at: int
    """The allocation's `moves` when the job was placed."""
    seams_at: int
    """Its `moves` when `seams` were found."""
    alone: tuple[Hashable, float, float] | None = None
    """Its health when last estimated, and how much its chips and its links slowed it then."""

    @property
    def replica_sets(self) -> int:
        if self.submission.elastic:
            return self.allocation.replica_sets
        return self.sample.template.replica_sets


class StepCostModel:
    """Works out each job's pace: the seconds for a step, or for a second of a fixed job.

    It knows a job by its `Submission`, and reads its chips and slowdowns from its `Allocation`.
    """

    def __init__(
        self, scenario: Scenario, campaign: Campaign, fabric: Fabric, jobs: Sequence[Submission]
    ) -> None:
        self._scenario, self._fabric, self._jobs = scenario, fabric, jobs
        self._always = campaign.reprice == "always"
        self._few = self._always or sum(job.template is not None for job in jobs) <= FEW_JOBS
        self._speeds = None
        if scenario.variation:
            self._speeds = chip_speeds(fabric.chips, scenario.variation, scenario.seed)
        self._tiers = thin_tiers(fabric, (x.uplink[0] for x in scenario.faults if x.uplink))
        self._neighbours = Neighbours(fabric, self._tiers, closely=self._few)
        self._estimator = StepEstimator(fabric, self._simulate)
        self._samples: dict[Hashable, StepSample] = {}
        self._homes: dict[Hashable, StepSample] = {}
        self._known: dict[Hashable, list[float]] = {}
        self._training: dict[int, _Training] = {}
        self._fixed: dict[int, Allocation] = {}
        self._budget = BUDGET_CHIPS
        self._replays, self._banded = 0, False
        self._shortcuts: dict[str, set[int]] = {name: set() for name in _SHORTCUTS}
        """The jobs whose pace each shortcut has given."""

    def best_pace(self, job: Submission) -> float:
        """A job's pace on an empty, healthy cluster."""
        return self._home(job).cost.step_s if job.template else 1.0

    def place(self, job: Submission, allocation: Allocation) -> "StepCost | None":
        """A job has been given chips. Returns a training job's step there, alone and healthy."""
        if job.template is None:
            self._fixed[job.index] = allocation
            return None
        chips = allocation.chips_at_work().copy()
        sample = self._sample(job, chips)
        by_rough_shape = not (self._few or isinstance(job.job.placement, tuple))
        if by_rough_shape and not np.array_equal(sample.chips, chips):
            self._shortcuts["cached_step_cost"].add(job.index)
        uneven = 1.0, 1.0
        if self._speeds is not None:
            uneven = unevenness(job.template, np.arange(len(chips)), self._speeds[chips], math.inf)
        loads = {tier: traffic(self._fabric, tier, sample, chips) for tier in self._tiers}
        seams, moves = self._neighbours.seams(chips), allocation.moves
        self._training[job.index] = _Training(
            job, allocation, sample, seams, loads, uneven, moves, moves
        )
        return sample.cost

    def remove(self, job: Submission) -> None:
        """A job has given its chips back."""
        del (self._training if job.template else self._fixed)[job.index]

    def paces(self, changed: Mapping[int, bool]) -> Iterator[tuple[int, float]]:
        """The index and new pace of each job at work that has changed, or whose neighbours have.

        `changed` says of each job that started, stopped or was slowed whether it is at work.
        """
        affected: list[int] = []
        for index, at_work in changed.items():
            if self._jobs[index].template:
                seams = self._seams(self._training[index]) if at_work else []
                affected += [index, *self._neighbours.move(index, seams)]
            elif at_work:
                yield index, self._fixed_pace(self._jobs[index], self._fixed[index])
        for circle in self._neighbours.circles(x for x in affected if changed.get(x, True)):
            yield from zip(circle, self._paces([self._training[x] for x in circle]), strict=True)

    def approximations(self) -> list[Approximation]:
        """A row for each shortcut that was taken. It names the job if it concerns only one."""

        def only(indices: Collection[int]) -> str | None:
            return self._jobs[min(indices)].name if len(indices) == 1 else None

        rows = [
            Approximation(name, only(jobs), _SHORTCUTS[name].format(replays=self._replays))
            for name, jobs in self._shortcuts.items()
            if jobs
        ]
        if self._banded:
            detail = "Some step times are estimates: replicas were replayed in bands."
            trainers = [job.index for job in self._jobs if job.template]
            rows.append(Approximation("banding", only(trainers), detail))
        return rows

    def _took(self, shortcut: str, circle: list[_Training]) -> None:
        self._shortcuts[shortcut].update(job.submission.index for job in circle)

    def _seams(self, job: _Training) -> list[Hashable]:
        allocation = job.allocation
        follows = self._always or (self._few and allocation.at_work <= SMALL_CHIPS)
        if follows and job.seams_at != allocation.moves:
            job.seams = self._neighbours.seams(allocation.chips_at_work())
            job.seams_at = allocation.moves
        return job.seams

    def _fixed_pace(self, job: Submission, allocation: Allocation) -> float:
        """It goes at the speed of its slowest chip, and if elastic in proportion to its chips."""
        speeds = self._speeds
        speed = 1.0 if speeds is None else float(speeds[allocation.chips_at_work()].min())
        if allocation.slowdowns:
            chips, _, factors = chip_factors(felt_slowdowns(allocation))
            own = 1.0 if speeds is None else speeds[chips]
            speed = float((factors * own).min(initial=speed))
        return job.chips / allocation.at_work / speed if speed else math.inf

    def _paces(self, circle: list[_Training]) -> list[float]:
        first = circle[0]
        as_placed = first.placed_at == first.allocation.moves and not first.allocation.slowdowns
        if len(circle) == 1 and as_placed and self._speeds is None:
            return [first.sample.cost.step_s]
        if self._always:
            return self._as_they_stand(circle)
        chips = sum(job.allocation.at_work for job in circle)
        if self._few and chips <= max(SMALL_CHIPS, self._budget if len(circle) > 1 else 0):
            placed = [JobOnChips(job.sample.template, job.allocation) for job in circle]
            key = cache_key(self._fabric, placed, self._speeds)
            if key in self._known:
                self._took("cached_step_cost", circle)
                return self._known[key]
            if self._budget >= chips:
                self._known[key] = self._as_they_stand(circle)
                return self._known[key]
        self._took("estimated_step_cost", circle)
        return self._estimates(circle)

    def _as_they_stand(self, circle: list[_Training]) -> list[float]:
        jobs = [
            (job.sample.template.resized(job.replica_sets), job.allocation.chips_at_work())
            for job in circle
        ]
        faults = [
            Fault(**{x.part.kind: getattr(x.part, x.part.kind)}, factor=x.factor)
            for x in dict.fromkeys(x for job in circle for x in job.allocation.slowdowns)
        ]
        step_s = [cost.step_s for cost in self._simulate(jobs, faults, self._speeds)]
        replayed = LONGEST_STEPS if drifts(step_s) else 1
        self._budget -= replayed * max(sum(len(chips) for _, chips in jobs), 64)
        if not drifts(step_s):
            return step_s
        self._took("neighbour_drift", circle)
        return mean_steps(self._scenario, jobs, faults, step_s)

    def _estimates(self, circle: list[_Training]) -> list[float]:
        compute, network = np.array([self._alone(job) for job in circle]).T
        base = [
            job.sample.cost.step_s
            * self._estimator.resized(self._home(job.submission), job.replica_sets)
            for job in circle
        ]
        for tier in self._tiers:
            loads = [job.traffic[tier] for job in circle]
            if len(circle) > 1 or circle[0].allocation.slowdowns:
                for i, times in enumerate(crowding(loads, base)):
                    worst = self._trunk_slowdown(circle[i], tier, times)
                    network[i] = max(
                        network[i], self._estimator.crowded(circle[i].sample, tier, worst)
                    )
        paces: list[float] = (np.array(base) * (compute + network - 1)).tolist()
        return paces

    def _alone(self, job: _Training) -> tuple[float, float]:
        """How much a job's own chips slow it, and how much its own links."""
        health = tuple(job.allocation.slowdowns)
        if job.alone is None or job.alone[0] != health:
            sample, felt = self._home(job.submission), felt_slowdowns(job.allocation)
            compute = self._estimator.slowed(sample, felt, job.uneven)
            job.alone = health, compute, self._estimator.cut(sample, felt)
        return job.alone[1:]

    def _trunk_slowdown(self, job: _Training, tier: int, times: Floats) -> float:
        """How many times slower a job's busiest trunk is, with neighbours and faults."""
        trunks, (groups, busy_s) = self._fabric.trunks[tier], job.traffic[tier]
        if not busy_s.any():
            return 1.0
        for slowdown in job.allocation.slowdowns:
            if (uplink := slowdown.part.uplink) and uplink[0] == trunks.name:
                times[groups == uplink[1]] *= 1 / slowdown.factor if slowdown.factor else math.inf
        return max(float((busy_s * times)[busy_s > 0].max() / busy_s.max()), 1.0)

    def _home(self, job: Submission) -> StepSample:
        """The job as it would be placed on an empty cluster."""
        key = job.template, job.job.placement
        if key not in self._homes:
            empty = FreeChips(self._fabric, np.ones(self._fabric.chips, np.bool_))
            self._homes[key] = self._sample(job, job.choose(empty, self._scenario.seed))
        return self._homes[key]

    def _sample(self, job: Submission, chips: Ints) -> StepSample:
        template, placement = job.template, job.job.placement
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
                raise ScenarioError(error.message, (*job.at, *error.at[2:])) from None
            self._samples[key] = StepSample(template, chips, cost)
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
        self._replays += 1
        self._banded |= not all(cost.exact for cost in costs)
        return costs
