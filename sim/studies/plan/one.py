"""The plan of one scenario: its layouts or its sizes, with notes on how far the search got."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from sim.inputs.scenarios import loading
from sim.spec.errors import ScenarioError
from sim.spec.names import quote, suggest
from sim.spec.scenario import Scenario
from sim.spec.training import TrainingJob
from sim.studies.plan.goal import PlanGoal
from sim.studies.plan.limits import check_limits
from sim.studies.plan.rows import PlanOutcome, steps_only, whole_job
from sim.studies.plan.search import Timer, fastest, with_job
from sim.studies.plan.sizes import right_size
from sim.studies.plan.space import Candidate, SearchKeys, Space
from sim.tables.costs import SET_A_PRICE, is_priced
from sim.views import formats as f

_Tried = TypeVar("_Tried")
NO_PRICE = f"There is no price to rank it by. {SET_A_PRICE}"


class PlanRequest(NamedTuple):
    search: SearchKeys
    goal: PlanGoal
    job: str | None
    top: int
    seeds: int
    lead: Candidate | None = None
    """A layout to try first, in place of the job's own."""
    held: frozenset[str] = frozenset()
    """The keys of the job's layout that `vary` sets, and so are not searched."""

    def space(self, scenario: Scenario) -> tuple[int, Space]:
        """The index of the job to plan, and its layouts."""
        index, job = _job_to_plan(scenario, self.job)
        space = Space(job, self.search, self.held)
        if job.steps and job.global_batch and "global_batch" in space.searched:
            tokens = job.steps * job.global_batch * job.seq_len  # the work stays the same
            job = job.model_copy(update={"steps": None, "tokens": tokens})
            space = Space(job, self.search, self.held)
        space.lead = self.lead
        return index, space

    def plan(self, scenario: Scenario, timer: Timer) -> PlanOutcome:
        goal, limited = self.goal, min(self.goal.limits) < math.inf
        with loading.placing_errors(scenario):
            index, space = self.space(scenario)
            scenario = with_job(scenario, index, space.job)
            if self.seeds > 1 and not (limited and scenario.campaign):
                message = "`seeds` tries a limit on several draws of a campaign's failures."
                raise ScenarioError(f"{message} Give a limit and a `campaign`.", placed=True)
            if limited:
                check_limits(scenario, index, space.job, goal.limits)
                designs, notes, complete = _sizes(scenario, index, space, goal, self.seeds, timer)
            else:
                designs, notes, complete = _layouts(scenario, index, space, goal, self.top, timer)
        if goal.by_cost:
            designs = sorted(designs, key=goal.rank)
            notes[:0] = [NO_PRICE] * (not is_priced(scenario.cluster))
        return PlanOutcome(designs, notes + (designs[0].notes if designs else []), complete)


def _job_to_plan(scenario: Scenario, name: str | None) -> tuple[int, TrainingJob]:
    jobs = {x.name: (i, x) for i, x in enumerate(scenario.jobs) if isinstance(x, TrainingJob)}
    if not jobs:
        raise ScenarioError("a plan lays out a `training` job, but there is none.", ("jobs",))
    if name is None and len(jobs) > 1:
        raise ScenarioError(
            f"there are {len(jobs):,} training jobs. Say which to plan with `job=` or --job, like "
            f"{quote(next(iter(jobs)))}.",
            ("jobs",),
        )
    if name is not None and name not in jobs:
        message = f"no training job is called {quote(name)}. {suggest(str(name), jobs)}"
        raise ScenarioError(message, ("jobs",))
    return jobs[name] if name is not None else next(iter(jobs.values()))


def _layouts(
    scenario: Scenario, index: int, space: Space, goal: PlanGoal, top: int, timer: Timer
) -> PlanOutcome:
    replay, replay_index = steps_only(scenario, index), 0 if scenario.campaign else index
    share = 0.6 if scenario.campaign else 1.0  # leave time to run each row's campaign
    try:
        found = fastest(
            replay,
            replay_index,
            space,
            timer,
            top=top,
            share=share,
            slack=goal.slack(scenario.cluster),
        )
    except ScenarioError as error:
        raise _relocated(error, replay_index, index) from None
    if not found.trials:
        raise _relocated(_nothing_runs(found.refusal, space, replay_index), replay_index, index)
    designs = [whole_job(scenario, index, found.trials[0])]
    designs += (
        whole_job(scenario, index, trial)
        for trial in found.trials[1:]
        if not scenario.campaign or timer.used() < 1
    )
    simulated = f"Simulated {f.counted(found.simulated, 'layout')}"
    complete = found.unexplored_s == math.inf
    if complete:
        able = "fits and runs" if found.replay_errors else "fits"
        notes = [f"{simulated}. No other that {able} can be faster than these."]
    elif not found.unexplored_s:
        notes = [
            f"{simulated} before the time limit, which left others with no bound on their step. "
            "Raise the limit, or search fewer keys."
        ]
    elif (gain := 1 - found.unexplored_s / found.trials[0].token_s) > 0:
        notes = [
            f"{simulated} before the time limit. The step of an untried one is at most "
            f"{f.percent(gain)} shorter than the best here. Raise the limit, or search fewer keys."
        ]
    else:
        notes = [f"{simulated} before the time limit. No other can be faster than the first."]
    for layouts, first in _by_cause(found.replay_errors):
        others = f" and {f.counted(len(layouts) - 1, 'other')} like it" * (len(layouts) > 1)
        notes.append(f"The layout ({layouts[0]}){others} could not be replayed: {first.message}")
    if space.job.micro_batches and {"tp", "pp", "cp", "micro_batch"} & set(space.searched):
        notes.append(
            "The job gives `micro_batches`, so the layouts differ in their batch and are ranked by "
            "tokens a second. Give `global_batch` to keep it fixed."
        )
    if scenario.campaign:
        notes.append(
            "Layouts are ranked by their healthy step; the other columns include failures."
        )
    return PlanOutcome(designs, notes, complete and len(designs) == len(found.trials))


def _sizes(
    scenario: Scenario, index: int, space: Space, goal: PlanGoal, seeds: int, timer: Timer
) -> PlanOutcome:
    sized, limits = right_size(scenario, space, goal, seeds, timer), goal.limits
    if not (sized.designs or sized.nearest):
        raise _relocated(_nothing_runs(sized.refusal, space, 0), 0, index)
    if sized.designs:
        notes = [f"The first row is {goal.words} found within {limits}."]
        if goal.falls_short(best := sized.designs[0]):
            batch = "Raise" if "global_batch" in space.searched else "Search"
            notes.append(
                f"It uses only {f.percent(best.row['cluster_power_w'] / limits.power_w)} of the "
                f"power: no larger size was found to run. {batch} `global_batch`, or search more "
                "keys."
            )
        if goal.by_cost and not goal.fills_power and limits.deadline_s == math.inf:
            notes.append("Nothing asks for speed, and few chips waste least. Add a `deadline`.")
    else:
        assert sized.nearest
        row = sized.nearest.row
        spares = f" and {f.counted(row['spares'], 'spare')}" * (row["spares"] > 0)
        why = f": {row['reason'].rstrip('.')}" if isinstance(row["reason"], str) else ""
        notes = [
            f"Nothing was found within {limits}, at any size up to "
            f"{f.counted(sized.largest, 'chip')}. On {f.counted(row['chips'], 'chip')}{spares}, "
            f"the job {' and '.join(limits.missed(row))}{why}."
        ]
    for sizes, error in _by_cause(sized.errors):
        also = f" The same holds on {', '.join(f'{x:,}' for x in sizes[1:])}." * (len(sizes) > 1)
        notes.append(f"On {f.counted(sizes[0], 'chip')}, a run was left out: {error.message}{also}")
    if not sized.complete:
        notes.append("The time limit left some sizes or layouts untried. Raise it to try them.")
    campaign = scenario.campaign
    if not (campaign and campaign.failures):
        notes.append(
            "Nothing fails here. Add `campaign.failures` and a `checkpoint` to allow for it."
        )
    elif seeds == 1:
        notes.append("This is one draw of the failures. With `seeds`, a row must hold on several.")
    if (
        scenario.faults
        or scenario.jobs[1:]
        or (campaign and (campaign.job_log or campaign.arrivals))
    ):
        notes.append("The job has a cluster to itself: other jobs and `faults` are left out.")
    return PlanOutcome(sized.designs, notes, sized.complete)


def _by_cause(
    errors: Iterable[tuple[_Tried, ScenarioError]],
) -> list[tuple[list[_Tried], ScenarioError]]:
    """Gathers what failed with messages that differ only in their figures, with the first error."""
    causes: dict[str, tuple[list[_Tried], ScenarioError]] = {}
    for tried, error in errors:
        alike, _ = causes.setdefault(re.sub(r"\d[\d,.]*", "", error.message), ([], error))
        alike += [tried] * (tried not in alike)
    return list(causes.values())


def _nothing_runs(refusal: ScenarioError | None, space: Space, index: int) -> ScenarioError:
    searched = f"searching {', '.join(space.searched) or 'nothing'}"
    if refusal is None:
        return ScenarioError(
            f"no layout was found by {searched}: tp × cp × dp × pp must be the job's ranks, and "
            "dp × micro_batch must divide `global_batch`. Search more keys, or change the chips.",
            ("jobs", index, "parallel"),
        )
    message = f"no layout was found by {searched}. For the nearest, {refusal}"
    return refusal if refusal.placed else ScenarioError(message, refusal.at)


def _relocated(error: ScenarioError, replay_index: int, index: int) -> ScenarioError:
    """Point an error at the job's index in the user's scenario, not in the replay."""
    if error.at[:2] != ("jobs", replay_index):
        return error
    return ScenarioError(error.message, ("jobs", index, *error.at[2:]), error.placed)
