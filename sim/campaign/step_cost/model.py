"""Each job's pace: the seconds for a step, or for a second of a fixed job."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sim.campaign.allocation import Allocation, bundle_on
from sim.campaign.pool import Slowdown
from sim.campaign.step_cost import replays
from sim.campaign.step_cost.estimator import Home, StepEstimator, TemplateSteps
from sim.campaign.step_cost.faults import LinkFaults, slow_chips
from sim.campaign.step_cost.neighbours import TrunkUse, steps_together, thin_tiers
from sim.campaign.step_cost.routing import Routing
from sim.campaign.submissions import Submission
from sim.campaign.template import JobTemplate
from sim.engine.step_cost import StepCost, step_costs
from sim.fabric.arrays import NO_LOADS, Floats, Ints, Loads, factorize
from sim.fabric.health import chip_speeds
from sim.fabric.placement import FreeChips
from sim.fabric.topology import Fabric
from sim.spec.campaign import Campaign
from sim.spec.errors import ScenarioError
from sim.spec.faults import Fault
from sim.spec.names import match
from sim.spec.scenario import Scenario
from sim.spec.training import TrainingJob
from sim.tables.approximations import Approximation

_CRITICAL_PATH = (
    "Some step times are estimates, from the critical path on the job's chips with its faults and "
    "neighbours. `reprice: always` replays each change."
)
_DRIFT = (
    "Some step times are estimates: jobs that share links, but not a step time, get their mean "
    f"over at most {replays.LONGEST_STEPS} steps of the slowest."
)


class _Reference:
    """A job's healthy step where it would land on an empty cluster, as a replay gives it."""

    def __init__(self, job: Submission, chips: Ints, cost: StepCost, routing: Routing) -> None:
        assert job.template
        self.template, self.cost, self._routing = job.template, cost, routing
        self._home = Home(chips, bundle_on(routing.fabric, chips, job.bundle), cost.step_s)
        self.shape = _placement_shape(routing.fabric, chips)

    @cached_property
    def steps(self) -> TemplateSteps:
        return TemplateSteps(self.template, self._routing, self._home)


@dataclass
class _Training:
    """A training job while it holds its chips."""

    submission: Submission
    allocation: Allocation
    reference: _Reference
    replayed_at: int | None
    """The allocation's `moves` at which its placement had the shape of the reference."""
    estimator: StepEstimator | None = None
    followed_at: int = 0
    """The `moves` up to which the estimator has been told."""
    use: TrunkUse | None = None
    """Missing while it is not at work, and until something needs it."""
    last_use: TrunkUse | None = None
    slowed_by: tuple[int, tuple[Slowdown, ...]] = 0, ()
    """The allocation's `slowed_moves` and slowdowns that `slow` and `links` are for."""
    slow: Loads = NO_LOADS
    links: LinkFaults | None = None

    @property
    def template(self) -> JobTemplate:
        return self.reference.template

    @property
    def replica_sets(self) -> int:
        return (self.allocation if self.submission.elastic else self.template).replica_sets

    @property
    def steps_per_batch(self) -> float:
        """More than 1 while some replica groups are stopped, since the others keep their share."""
        job = self.submission
        return job.chips / self.allocation.running if job.in_groups else 1.0

    def as_it_stands(self) -> tuple[TrainingJob, Ints]:
        """The job to replay, and its chips."""
        template, chips = self.template, self.allocation.chips_running()
        if self.submission.in_groups:
            return template.part(template.replica_sets * len(chips) // template.chips), chips
        return template.resized(self.replica_sets), chips


class StepCostModel:
    """Knows a job by its `Submission`, and reads its chips and slowdowns from its `Allocation`.

    A pace depends only on those and on the neighbours' own, never on what was asked before.
    """

    def __init__(
        self, scenario: Scenario, campaign: Campaign, fabric: Fabric, jobs: Sequence[Submission]
    ) -> None:
        self._scenario, self._fabric, self._jobs = scenario, fabric, jobs
        self._always = campaign.reprice == "always"
        self._speeds = None
        if scenario.variation:
            self._speeds = chip_speeds(fabric.chips, scenario.variation, scenario.seed)
        self._routing = Routing(fabric, thin_tiers(fabric, _named_tiers(scenario)))
        self._shared = replays.SharedParts(fabric, self._routing.tiers)
        self._references: dict[Hashable, _Reference] = {}
        self._training: dict[int, _Training] = {}
        self._working: dict[int, _Training] = {}
        self._fixed: dict[int, Allocation] = {}
        self._shortcuts: dict[tuple[str, str], set[int]] = defaultdict(set)
        """The jobs whose pace each shortcut has given, by its name and detail."""

    def best_pace(self, job: Submission) -> float:
        """A job's pace on an empty, healthy cluster."""
        return self._reference(job).cost.step_s if job.template else 1.0

    def place(self, job: Submission, allocation: Allocation) -> StepCost | None:
        """A job has been given chips. Returns a training job's step there, alone and healthy."""
        if job.template is None:
            self._fixed[job.index] = allocation
            return None
        reference, chips = self._reference(job), allocation.chips_at_work()
        at_home = _placement_shape(self._fabric, chips) == reference.shape
        placed = _Training(job, allocation, reference, allocation.moves if at_home else None)
        self._training[job.index] = placed
        self._took(reference.cost.approximations, job.index)
        if at_home or len(chips) < job.chips:
            return reference.cost
        if self._always:
            return self._replay([job], [(job.template.job, chips)])[0]
        self._took({"critical_path": _CRITICAL_PATH}, job.index)
        healthy = self._follow(placed).solo(job.template.replica_sets, varied=False)
        steps = reference.steps
        all_reduce_factor = healthy.all_reduce_s / (steps.home_step.all_reduce_s or 1.0)
        return reference.cost.elsewhere(steps.corrected(healthy.step_s), all_reduce_factor)

    def remove(self, job: Submission) -> None:
        """A job has given its chips back."""
        del (self._training if job.template else self._fixed)[job.index]

    def paces(self, changed: Mapping[int, bool]) -> Iterator[tuple[int, float]]:
        """The index and new pace of each job at work that has changed, or whose neighbours have.

        `changed` says of each job that started, stopped or was slowed whether it is at work.
        """
        training = {}
        for index, at_work in changed.items():
            if self._jobs[index].template:
                training[index] = at_work
            elif at_work:
                yield index, self._fixed_pace(self._jobs[index], self._fixed[index])
        if training:
            for index, step_s in (self._replayed if self._always else self._estimated)(training):
                yield index, step_s * self._training[index].steps_per_batch

    def approximations(self) -> list[Approximation]:
        """A row for each shortcut that was taken. It names the job if it concerns only one."""
        return [
            Approximation(name, self._jobs[min(jobs)].name if len(jobs) == 1 else None, detail)
            for (name, detail), jobs in self._shortcuts.items()
        ]

    def _took(self, shortcuts: Mapping[str, str], index: int) -> None:
        for shortcut in shortcuts.items():
            self._shortcuts[shortcut].add(index)

    def _fixed_pace(self, job: Submission, allocation: Allocation) -> float:
        """It goes at the speed of its slowest chip, and in proportion to the chips that run."""
        speeds = self._speeds
        speed = 1.0 if speeds is None else float(speeds[allocation.chips_running()].min())
        if allocation.slowdowns:
            speed = float(self._slow_chips(allocation)[1].min(initial=speed))
        return job.chips / allocation.running / speed if speed else math.inf

    def _slow_chips(self, allocation: Allocation) -> tuple[Ints, Floats]:
        """The positions of a job's slowed chips, and their speeds."""
        chips, factors = slow_chips(allocation)
        own = 1.0 if self._speeds is None else self._speeds[chips]
        return allocation.positions(chips), factors * own

    def _as_replayed(self, job: _Training) -> bool:
        """Whether a job, but for its neighbours, is in the very state of its reference."""
        undisturbed = not job.allocation.slowdowns and self._speeds is None
        return undisturbed and job.replayed_at == job.allocation.moves

    def _estimated(self, changed: Mapping[int, bool]) -> Iterator[tuple[int, float]]:
        working, left = self._working, []
        for index, at_work in changed.items():
            if (job := working.pop(index, None)) and job.use:
                left.append(job.use)
                job.use = None
            if at_work:
                working[index] = self._training[index]
        asked = [index for index, at_work in changed.items() if at_work]
        together: dict[int, float] = {}
        if self._routing.tiers and len(working) > min(len(asked), 1):
            asked += self._neighbours(changed, left)
            uses = {index: self._use(working[index]) for index in sorted(working)}
            uses = {index: use for index, use in uses.items() if use.used}
            meeting = [index for index in asked if index in uses and len(uses) > 1]
            step_s = steps_together(uses, meeting, self._routing.outlines.trunks_of)
            together = dict(zip(meeting, step_s, strict=False))
        for index in asked:
            job = working[index]
            alone = index not in together or together[index] == self._use(job).solo.step_s
            if alone and self._as_replayed(job):
                yield index, job.reference.cost.step_s
            else:
                self._took({"critical_path": _CRITICAL_PATH}, index)
                estimate_s = together.get(index, self._use(job).solo.step_s)
                yield index, job.reference.steps.corrected(estimate_s)

    def _neighbours(self, changed: Mapping[int, bool], left: list[TrunkUse]) -> list[int]:
        """The other jobs at work on the trunks that a job has left, or has just come to."""
        working = self._working
        new = [self._use(job) for job in working.values() if job.use is None]
        ways = set[int]().union(*(use.used for use in (*left, *new)))
        others = (index for index in working if index not in changed)
        return [index for index in others if not ways.isdisjoint(self._use(working[index]).used)]

    def _use(self, job: _Training) -> TrunkUse:
        if job.use is None:
            allocation = job.allocation
            if (slowed_by := (allocation.slowed_moves, (*allocation.slowdowns,))) != job.slowed_by:
                job.slowed_by, job.slow = slowed_by, self._slow_chips(allocation)
                job.links = self._routing.faults.link_faults(allocation)
            solo = self._follow(job).solo(job.replica_sets, job.slow, job.links)
            if job.last_use is None or solo is not job.last_use.solo:
                job.last_use = TrunkUse(solo)
            job.use = job.last_use
        return job.use

    def _follow(self, job: _Training) -> StepEstimator:
        """The job's estimator, told of every move so far."""
        allocation = job.allocation
        if job.estimator is None or job.estimator.bundle != allocation.bundle:
            job.estimator = StepEstimator(job.reference.steps, allocation.bundle, self._speeds)
            job.followed_at = 0
        if job.followed_at != allocation.moves:
            job.estimator.move(*allocation.take_moves(everything=not job.followed_at))
            job.followed_at = allocation.moves
        return job.estimator

    def _replayed(self, changed: Mapping[int, bool]) -> Iterator[tuple[int, float]]:
        affected: list[int] = []
        for index, at_work in changed.items():
            chips = self._training[index].allocation.chips_running() if at_work else None
            parts = [] if chips is None else self._shared.parts_of(chips)
            affected += [index, *self._shared.move(index, parts)]
        for indices in self._shared.neighbourhoods(x for x in affected if changed.get(x, True)):
            jobs = [self._training[index] for index in indices]
            if len(jobs) == 1 and self._as_replayed(jobs[0]) and jobs[0].steps_per_batch == 1:
                yield indices[0], jobs[0].reference.cost.step_s
            else:
                yield from zip(indices, self._replay_as_they_stand(jobs), strict=True)

    def _replay_as_they_stand(self, jobs: list[_Training]) -> list[float]:
        placed = [job.as_it_stands() for job in jobs]
        faults = [
            Fault(**{x.part.kind: getattr(x.part, x.part.kind)}, factor=x.factor)
            for x in dict.fromkeys(x for job in jobs for x in job.allocation.slowdowns)
        ]
        costs = self._replay([job.submission for job in jobs], placed, faults, self._speeds)
        step_s = [cost.step_s for cost in costs]
        if not replays.drifts(step_s):
            return step_s
        for job in jobs:
            self._took({"neighbour_drift": _DRIFT}, job.submission.index)
        return replays.mean_steps(self._scenario, placed, faults, step_s)

    def _reference(self, job: Submission) -> _Reference:
        assert job.template
        placement = job.job.placement
        key = job.template, job.bundle, placement, job.at if placement == "random" else None
        if key not in self._references:
            empty = FreeChips(self._fabric, np.ones(self._fabric.chips, np.bool_))
            chips = job.choose(empty, self._scenario.seed, job.chips)
            (cost,) = self._replay([job], [(job.template.job, chips)])
            self._references[key] = _Reference(job, chips, cost, self._routing)
        return self._references[key]

    def _replay(
        self,
        jobs: Sequence[Submission],
        placed: Sequence[tuple[TrainingJob, Ints]],
        faults: Sequence[Fault] = (),
        speeds: Floats | None = None,
    ) -> list[StepCost]:
        scenario = self._scenario
        try:
            costs = step_costs(
                scenario.cluster,
                placed,
                faults=faults,
                speeds=speeds,
                method=scenario.method,
                bands=scenario.bands,
            )
        except ScenarioError as error:
            if error.at[:1] != ("jobs",):
                raise
            at = (*jobs[int(error.at[1])].at, *error.at[2:])
            raise ScenarioError(error.message, at) from None
        for job, cost in zip(jobs, costs, strict=True):
            self._took(cost.approximations, job.index)
        return costs


def _named_tiers(scenario: Scenario) -> Iterator[str]:
    """The tiers that a fault strikes, or that have a collective algorithm of their own."""
    yield from (fault.uplink[0] for fault in scenario.faults if fault.uplink)
    algorithms = [x for rule in scenario.cluster.library.rules for x in rule.use]
    algorithms += [
        x for job in scenario.jobs if job.kind == "training" for x in job.algorithms.values()
    ]
    tiers = [tier.name for tier in scenario.cluster.tiers]
    for levels in (x for x in algorithms if isinstance(x, dict)):
        yield from filter(None, (match(level, tiers) for level in levels))


def _placement_shape(fabric: Fabric, chips: Ints) -> bytes:
    """Equal for placements that differ only by swapping like nodes, domains or tier groups."""
    groups = [fabric.group_of(tier, chips) for tier in range(len(fabric.trunks))]
    parts = [fabric.node_of(chips), fabric.domain_of(chips), *groups]
    inside = chips % math.lcm(fabric.node_chips, fabric.domain.chips)
    capacities = [x.capacities(y) for x, y in zip(fabric.trunks, groups, strict=True)]
    digest = hashlib.blake2b()
    for array in (inside, *map(factorize, parts), *capacities):
        digest.update(array.tobytes())
    return digest.digest()
