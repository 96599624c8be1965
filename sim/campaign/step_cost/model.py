"""Each job's pace: the seconds for a step, or for a second of a fixed job."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from sim.campaign.allocation import Allocation
from sim.campaign.step_cost import replays
from sim.campaign.step_cost.faults import slow_chips
from sim.campaign.step_cost.neighbours import TrunkUse, steps_together
from sim.campaign.step_cost.placed_island import PlacedIsland
from sim.campaign.step_cost.placed_training import PlacedTraining
from sim.campaign.step_cost.references import References
from sim.campaign.step_cost.routing import Routings
from sim.campaign.submissions import Submission
from sim.engine.step_cost import StepCost, step_costs
from sim.fabric.arrays import Floats, Ints
from sim.fabric.fleet import Fleet
from sim.fabric.health import chip_speeds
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
_POOR_FIT = (
    "The critical path misses the replay of the healthy step by far, so what faults and "
    "replacements cost may be far off too. Check it with `reprice: always`."
)
_DRIFT = (
    "Some step times are estimates: jobs that share links, but not a step time, get their mean "
    f"over at most {replays.LONGEST_STEPS} steps of the slowest."
)
_ISLANDS_APART = (
    "Some step times are estimates: islands that lack chips or have neighbours are replayed "
    "without their exchanges, whose time is then added."
)


class StepCostModel:
    """Knows a job by its `Submission`, and reads its chips and slowdowns from its `Allocation`.

    A pace depends only on those and on the neighbours' own, never on what was asked before.
    """

    def __init__(
        self, scenario: Scenario, campaign: Campaign, fleet: Fleet, jobs: Sequence[Submission]
    ) -> None:
        self._scenario, self._fleet, self._jobs = scenario, fleet, jobs
        self._always = campaign.reprice == "always"
        self._speeds = None
        if scenario.variation:
            self._speeds = chip_speeds(fleet.size, scenario.variation, scenario.seed)
        self._routings = Routings(fleet, set(_named_tiers(scenario)))
        self._shared = replays.SharedParts(self._routings)
        self._references = References(self._routings, scenario.seed, self._replay_alone)
        self._training: dict[int, PlacedTraining] = {}
        self._working: dict[int, PlacedTraining] = {}
        self._fixed: dict[int, Allocation] = {}
        self._shortcuts: dict[tuple[str, str], set[int]] = defaultdict(set)
        """The jobs whose pace each shortcut has given, by its name and detail."""

    def best_pace(self, job: Submission) -> float:
        """A job's pace on an empty, healthy cluster."""
        references = self._references
        return references.whole(job, references.home(job)).step_s if job.template else 1.0

    def place(self, job: Submission, allocation: Allocation) -> StepCost | None:
        """A job has been given chips. Returns a training job's step there, alone and healthy."""
        if job.template is None:
            self._fixed[job.index] = allocation
            return None
        placed = PlacedTraining(job, allocation, self._routings, self._references, self._speeds)
        self._training[job.index], islands = placed, placed.islands
        cost = self._references.whole(job, placed.homes)
        self._took(cost.approximations, job.index)
        if all(x.at_home for x in islands) or allocation.at_work < job.chips:
            return cost
        if self._always:
            return self._replay_alone(job, *placed.as_a_whole(), ())
        for island in islands:
            self._took_estimate(island)
        healthy = [(x.healthy(), x.reference.steps) for x in islands]
        in_flight = max(
            x.all_reduce_s / (steps.home_step.all_reduce_s or 1.0) for x, steps in healthy
        )
        step_s = placed.step_s([steps.corrected(x.step_s) for x, steps in healthy])
        return cost.elsewhere(step_s, in_flight)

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
                if at_work:
                    self._training[index].follow()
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

    def _took_estimate(self, island: PlacedIsland) -> None:
        self._shortcuts["critical_path", _CRITICAL_PATH].add(island.job.index)
        if not island.reference.steps.fits_replay:
            self._shortcuts["poor_fit", _POOR_FIT].add(island.job.index)

    def _fixed_pace(self, job: Submission, allocation: Allocation) -> float:
        """It goes at the speed of its slowest chip, and in proportion to the chips that run."""
        speeds = self._speeds
        speed = 1.0 if speeds is None else float(speeds[allocation.chips_running()].min())
        if allocation.slowdowns:
            speed = float(slow_chips(allocation, speeds)[1].min(initial=speed))
        return job.chips / allocation.running / speed if speed else math.inf

    def _estimated(self, changed: Mapping[int, bool]) -> Iterator[tuple[int, float]]:
        working, left = self._working, []
        for index, at_work in changed.items():
            for island in job.islands if (job := working.pop(index, None)) else ():
                left += [(island.hardware, island.use)] if island.use else []
                island.use = None
            if at_work:
                working[index] = self._training[index]
        asked = [index for index, at_work in changed.items() if at_work]
        together: dict[PlacedIsland, float] = {}
        if self._routings.any_tiers and len(working) > min(len(asked), 1):
            uses = {
                island: use
                for index in sorted(working)
                for island in working[index].running
                if island.routing and (use := island.trunk_use()).used
            }
            new = [(x.hardware, use) for x, use in uses.items() if x.job.index in changed]
            ways = [set[int]() for _ in self._fleet.fabrics]
            for hardware, use in (*left, *new):
                ways[hardware].update(use.used)
            met = {
                x.job.index for x, use in uses.items() if not ways[x.hardware].isdisjoint(use.used)
            }
            asked += [index for index in working if index in met and index not in changed]
            together = dict(self._among(uses, set(asked)))
        for index in asked:
            job = working[index]
            yield index, job.step_s([self._estimate(x, together.get(x)) for x in job.running])

    def _among(
        self, uses: Mapping[PlacedIsland, TrunkUse], asked: set[int]
    ) -> Iterator[tuple[PlacedIsland, float]]:
        """The steps of these jobs' islands beside other jobs. Their own are in their references."""
        for hardware, routing in enumerate(self._routings.within):
            here = {x: use for x, use in uses.items() if x.hardware == hardware}
            meeting = [x for x in here if x.job.index in asked] if len(here) > 1 else []
            whole = [x for x in meeting if not self._working[x.job.index].islands[1:]]
            yield from zip(
                whole, steps_together(here, whole, routing.outlines.trunks_of), strict=True
            )
            for island in (x for x in meeting if self._working[x.job.index].islands[1:]):
                others = {
                    x: use for x, use in here.items() if x is island or x.job is not island.job
                }
                yield island, next(steps_together(others, [island], routing.outlines.trunks_of))

    def _estimate(self, island: PlacedIsland, together_s: float | None) -> float:
        if island.routing is None:
            return math.inf
        alone = together_s is None or together_s == island.trunk_use().solo.step_s
        if alone and island.as_replayed:
            return island.reference.cost.step_s
        self._took_estimate(island)
        return island.reference.steps.corrected(together_s or island.trunk_use().solo.step_s)

    def _replayed(self, changed: Mapping[int, bool]) -> Iterator[tuple[int, float]]:
        affected: list[int] = []
        for index, at_work in changed.items():
            placed = self._training[index].as_it_stands() if at_work else ()
            parts = dict.fromkeys(x for _, chips in placed for x in self._shared.parts_of(chips))
            affected += [index, *self._shared.move(index, list(parts))]
        for indices in self._shared.neighbourhoods(x for x in affected if changed.get(x, True)):
            jobs = [self._training[index] for index in indices]
            job, islands = jobs[0], jobs[0].running
            undisturbed = len(jobs) == 1 and job.steps_per_batch == 1
            if undisturbed and all(x.as_replayed and x.routing for x in islands):
                yield indices[0], job.step_s([x.reference.cost.step_s for x in islands])
            elif len(jobs) == 1 and job.allocation.running == job.submission.chips:
                whole, faults = [job.as_a_whole()], _faults_of(jobs)
                (cost,) = self._replay([job.submission], whole, faults, self._speeds)
                yield indices[0], cost.step_s
            else:
                alone_s = iter(self._replay_as_they_stand(jobs))
                for index, job in zip(indices, jobs, strict=True):
                    if job.running[1:]:
                        self._took({"islands_apart": _ISLANDS_APART}, index)
                    yield index, job.step_s(list(islice(alone_s, len(job.running))))

    def _replay_as_they_stand(self, jobs: list[PlacedTraining]) -> list[float]:
        """The step of each island that runs."""
        placed = [island for job in jobs for island in job.as_it_stands()]
        faults = _faults_of(jobs)
        owners = [job.submission for job in jobs for _ in job.running]
        step_s = [cost.step_s for cost in self._replay(owners, placed, faults, self._speeds)]
        if len(jobs) == 1 or not replays.drifts(step_s):
            return step_s
        for job in jobs:
            self._took({"neighbour_drift": _DRIFT}, job.submission.index)
        numbered = [(job, self._fleet.chips.number(chips)) for job, chips in placed]
        return replays.mean_steps(self._scenario, numbered, faults, step_s)

    def _replay_alone(
        self, owner: Submission, job: TrainingJob, chips: Ints, faults: Sequence[Fault]
    ) -> StepCost:
        return self._replay([owner], [(job, chips)], faults)[0]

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


def _faults_of(jobs: Sequence[PlacedTraining]) -> list[Fault]:
    return [
        Fault(**{x.part.kind: getattr(x.part, x.part.kind)}, factor=x.factor)
        for x in dict.fromkeys(x for job in jobs for x in job.allocation.slowdowns)
    ]


def _named_tiers(scenario: Scenario) -> Iterator[str]:
    """The tiers that a fault strikes, or that have a collective algorithm of their own."""
    yield from (fault.uplink[0] for fault in scenario.faults if fault.uplink)
    sites = scenario.cluster.by_site().values()
    algorithms = [x for site in sites for rule in site.library.rules for x in rule.use]
    algorithms += [
        x for job in scenario.jobs if job.kind == "training" for x in job.algorithms.values()
    ]
    tiers = [tier.name for site in sites for tier in site.tiers]
    for levels in (x for x in algorithms if isinstance(x, dict)):
        yield from filter(None, (match(level, tiers) for level in levels))
