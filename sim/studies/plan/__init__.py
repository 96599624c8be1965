"""Which layout is fastest, and how many chips and spares meet a deadline, a power or a budget."""

import datetime
import math
import re
from collections.abc import Iterable
from typing import TypeVar

import pandas as pd

from sim.inputs.scenarios import loading
from sim.inputs.scenarios.loading import Overrides, ScenarioSource
from sim.spec.base import Progress
from sim.spec.errors import ScenarioError
from sim.spec.names import quote, suggest
from sim.spec.scenario import Scenario
from sim.spec.training import TrainingJob
from sim.spec.units import parse, parse_count
from sim.studies.plan.limits import PlanLimits, check_limits, positive, read_limits
from sim.studies.plan.rows import Design, as_table, steps_only, whole_job
from sim.studies.plan.search import Timer, fastest
from sim.studies.plan.sizes import right_size
from sim.studies.plan.space import SearchKeys, Space
from sim.views import formats as f

_Tried = TypeVar("_Tried")
_Planned = tuple[list[Design], list[str], bool]
"""The rows, their notes, and whether the search ran to its end."""


def plan(
    source: ScenarioSource,
    search: SearchKeys = None,
    *,
    deadline: str | datetime.date | datetime.timedelta | None = None,
    max_power: str | None = None,
    budget: str | float | None = None,
    overrides: Overrides | None = None,
    job: str | None = None,
    top: int | None = 10,
    seeds: int = 1,
    time_limit: str | None = "45 s",
    progress: Progress | None = None,
) -> pd.DataFrame:
    """The `top` layouts of a training job that fit in memory, best first.

    `search` lists the keys to vary, or maps them to the values to try; by default, all but
    `order`, `schedule`, `expert_tp` and `shard`.
    With a limit the number of chips and spares is searched too: the best row has the fewest chips
    that meet `deadline` or, without one, is the fastest within `max_power` and `budget`, on each
    of `seeds` draws of the failures. If nothing meets the limits, the table is empty.

    `attrs["notes"]` has the caveats, and `attrs["complete"]` is false if
    `time_limit` cut the search short.
    """
    scenario = loading.load(source, overrides)
    limits = read_limits(scenario, deadline, max_power, budget)
    timer = Timer(positive("time_limit", time_limit, lambda x: parse("time", x)), progress)
    most = int(min(positive("top", top, parse_count), 1e9))
    seeds = int(positive("seeds", 1 if seeds is None else seeds, parse_count))
    with loading.placing_errors(scenario):
        index, training = _job_to_plan(scenario, job)
        space = Space(training, search)
        if seeds > 1 and not (min(limits) < math.inf and scenario.campaign):
            message = "`seeds` tries a limit on several draws of a campaign's failures."
            raise ScenarioError(f"{message} Give a limit and a `campaign`.", placed=True)
        if min(limits) < math.inf:
            check_limits(scenario, index, training, limits)
            designs, notes, complete = _sizes(scenario, index, space, limits, seeds, timer)
        else:
            designs, notes, complete = _layouts(scenario, index, space, most, timer)
    table = as_table(designs[:most], space.searched)
    table.attrs = {"notes": notes + (designs[0].notes if designs else []), "complete": complete}
    return table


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


def _layouts(scenario: Scenario, index: int, space: Space, top: int, timer: Timer) -> _Planned:
    replay, replay_index = steps_only(scenario, index), 0 if scenario.campaign else index
    share = 0.6 if scenario.campaign else 1.0  # leave time to run each row's campaign
    try:
        found = fastest(replay, replay_index, space, timer, top=top, share=share)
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
    return designs, notes, complete and len(designs) == len(found.trials)


def _sizes(
    scenario: Scenario, index: int, space: Space, limits: PlanLimits, seeds: int, timer: Timer
) -> _Planned:
    sized = right_size(scenario, space, limits, seeds, timer)
    if not (sized.designs or sized.nearest):
        raise _relocated(_nothing_runs(sized.refusal, space, 0), 0, index)
    if sized.designs:
        goal = "the fewest chips" if limits.deadline_s < math.inf else "the fastest"
        notes = [f"The first row is {goal} found within {limits}."]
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
    return sized.designs, notes, sized.complete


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
