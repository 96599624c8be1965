"""The jobs of a campaign: those listed, those of a log, and those that arrive at random."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from graphlib import CycleError, TopologicalSorter

import numpy as np

from sim.campaign.flexibility import check_flexibility
from sim.campaign.log_clock import log_shifts
from sim.campaign.siting import Siting, Sitings, Templates
from sim.campaign.submissions import Quota, Submission
from sim.fabric.fleet import Fleet
from sim.spec.campaign import MAX_JOBS, Arrivals, Campaign, JobLog
from sim.spec.errors import Location, ScenarioError
from sim.spec.jobs import FixedJob, Job
from sim.spec.names import quote, suggest
from sim.spec.scenario import Scenario
from sim.spec.service import ServiceJob
from sim.spec.streams import stream
from sim.spec.training import TrainingJob

_MOST_IN_A_CYCLE = 20


def submissions(scenario: Scenario, campaign: Campaign, fleet: Fleet) -> list[Submission]:
    """Every job, in the order of the `jobs` table."""
    templates, listed = Templates(fleet), []
    for index, job in enumerate(scenario.jobs):
        try:
            listed.append(_listed(job, templates, ("jobs", index)))
        except ScenarioError as error:
            raise error.under("jobs", index) from None
    if campaign.duration is None:
        _check_end(listed, campaign)
    arrivals = campaign.arrivals
    found = [x for x in listed if not arrivals or x.name not in arrivals.mix]
    if campaign.job_log:
        shift_s = log_shifts(campaign).jobs_s
        found += _logged(campaign.job_log, templates, shift_s, len(found))
    if arrivals:
        found += _arriving(arrivals, listed, campaign.duration, scenario.seed)
    _rename_repeats(found)
    limits = enumerate(campaign.scheduler.quotas.items(), 1)
    quotas = {user: Quota(chips, number) for number, (user, chips) in limits}
    for index, submission in enumerate(found):
        submission.index, submission.quota = index, quotas.get(submission.user or "")
        if campaign.scheduler.enforce_limit and submission.limit_s:
            submission.timeout_s = submission.limit_s
    _find_preceding(found, listed, arrivals)
    return found


def _check_end(listed: list[Submission], campaign: Campaign) -> None:
    """A campaign with no `duration` ends with its last job. Services do not count."""
    others = [x for x in listed if x.job.kind != "service"]
    for job in others:
        if job.length == math.inf and not (job.limit_s and campaign.scheduler.enforce_limit):
            raise ScenarioError(
                f"job {quote(job.name)} has neither `steps` nor `tokens`, and the campaign has "
                "no `duration`, so it would never end. Give one of the three.",
                job.at,
            )
    if listed and not (others or campaign.job_log):
        message = "a service runs to the campaign's end, and no other job sets that."
        raise ScenarioError(f"{message} Give the campaign a `duration`.", listed[0].at)


def _find_preceding(
    found: list[Submission], listed: list[Submission], arrivals: Arrivals | None
) -> None:
    """Turn the names under `after` into indices, and refuse jobs that wait for each other."""
    if followers := [x for x in listed if x.job.after]:
        index_of = {x.name: x.index for x in found}
        for follower, name in ((x, name) for x in followers for name in x.job.after):
            if arrivals and name in arrivals.mix:
                message = f"{quote(name)} is a template of `arrivals`, and only its copies run."
                raise ScenarioError(f"{message} Name another job.", (*follower.at, "after"))
            if name not in index_of:
                message = f"no job is called {quote(name)}. {suggest(name, index_of)}"
                raise ScenarioError(message, (*follower.at, "after"))
        for job in found:
            job.after += tuple(dict.fromkeys(index_of[name] for name in job.job.after))
    try:
        TopologicalSorter({x.index: x.after for x in found if x.after}).prepare()
    except CycleError as error:
        cycle = [found[index] for index in reversed(error.args[1])]
        names = [quote(job.name) for job in cycle]
        if len(names) > _MOST_IN_A_CYCLE + 1:
            names[_MOST_IN_A_CYCLE:-1] = ["..."]
        raise ScenarioError(
            f"these jobs form a cycle, so none could start: {' after '.join(names)}. "
            "Remove one of those links.",
            (*cycle[0].at, "after") if cycle[0].job.after else cycle[0].at,
        ) from None


def _listed(job: Job, templates: Templates, at: Location) -> Submission:
    if isinstance(job, ServiceJob):
        return Submission(
            job.name,
            job.user,
            job.priority,
            job.start,
            job.peak_chips,
            math.inf,
            None,
            job,
            Siting(),
            at,
        )
    if not isinstance(job, FixedJob | TrainingJob):
        way = "chips as a `service`" if job.kind == "inference" else "time as a `fixed` job"
        raise ScenarioError(
            f"a campaign runs `training` and `fixed` jobs, and services, but {quote(job.name)} is "
            f"of kind `{job.kind}`. Replay it without `campaign`, or give its {way}.",
            ("kind",),
        )
    chips = job.chips_at_work(templates.fleet.cluster.chips_in(job.sites))
    sitings = Sitings(templates, job, chips)
    home = sitings.home
    if isinstance(job, FixedJob):
        length = job.runtime
    elif home.template is None:
        length = 1  # it will be rejected, so it is not laid out, and any finite length will do
    else:
        chips, tokens = home.template.chips, home.template.tokens
        length = job.steps_asked(tokens) or math.inf
    found = Submission(
        job.name, job.user, job.priority, job.start, chips, length, job.limit, job, home, at
    )
    found.choices, found.notes = sitings if sitings.several else None, sitings.notes
    return found


def _logged(log: JobLog, templates: Templates, shift_s: float, first: int) -> list[Submission]:
    """`first` is the index that the log's first job will have."""
    at, rows = ("campaign", "job_log"), log.rows
    if rows is None:
        raise ScenarioError("the job log has not been read. Pass the scenario to sim.load.", at)
    job = FixedJob(name="log", runtime=0, checkpoint=log.checkpoint, recovery=log.recovery)
    node_chips = {fabric.node_chips for fabric in templates.fleet.fabrics}
    if rows.in_nodes and not log.chips_per_unit and len(node_chips) > 1:
        sizes = " or ".join(map(str, sorted(node_chips)))
        message = f"the log counts nodes, and the sites' nodes have {sizes} chips."
        raise ScenarioError(f"{message} Say which with `chips_per_unit`.", at)
    scale = log.chips_per_unit or (node_chips.pop() if rows.in_nodes else 1)
    sitings_of = cache(partial(Sitings, templates, job))
    found = []
    columns = rows.name, rows.user, rows.priority, rows.submit_s, rows.size, rows.runtime_s
    for name, user, priority, submit_s, size, runtime_s, limit_s in zip(
        *columns, rows.limit_s, strict=True
    ):
        chips = max(math.ceil(min(size * scale, 2**62) - 1e-9), 1)
        if job.recovery.policy == "replica":
            try:
                check_flexibility(job, chips, None, f"job {quote(name)}")
            except ScenarioError as error:
                raise error.under(*at) from None
        submit_s, sitings = submit_s + shift_s, sitings_of(chips)
        found.append(
            Submission(
                name, user, priority, submit_s, chips, runtime_s, limit_s, job, sitings.home, at
            )
        )
        found[-1].choices = sitings if sitings.several else None
    for row, preceding, think_s in rows.after:
        found[row].after, found[row].think_s = (first + preceding,), think_s
    return found


def _arriving(
    arrivals: Arrivals, listed: list[Submission], duration: float | None, seed: int
) -> Iterator[Submission]:
    by_name = {x.name: x for x in listed}
    for name in arrivals.mix:
        if name not in by_name:
            message = f"no job is called {quote(name)}. {suggest(name, by_name)}"
            raise ScenarioError(message, ("campaign", "arrivals", "mix", name))
    models = [by_name[name] for name in arrivals.mix]
    if late := [x for x in models if x.submit_s]:
        message = f"the copies of {quote(late[0].name)} start as they arrive. Remove its `start`."
        raise ScenarioError(message, (*late[0].at, "start"))
    if services := [x.name for x in models if x.job.kind == "service"]:
        message = f"{quote(services[0])} is a service, which never ends. Take it out of the `mix`."
        raise ScenarioError(message, ("campaign", "arrivals", "mix", services[0]))
    times = _arrival_times(arrivals, duration, seed)
    weights = np.array(list(arrivals.mix.values()))
    drawn = stream(seed, "mix").choice(len(models), len(times), p=weights / weights.sum())
    scales = np.ones(len(times))
    if (variance := arrivals.length_spread**2) > 1e-18:
        scales = stream(seed, "lengths").gamma(1 / variance, variance, len(times))
    for index, (time, which, scale) in enumerate(zip(times, drawn, scales.tolist(), strict=True)):
        model = models[which]
        length = model.length * scale if model.length < math.inf else math.inf
        if model.template and length < math.inf:
            length = max(round(length), 1)
        yield replace(model, name=f"{model.name}-{index}", submit_s=time, length=length)


def _arrival_times(arrivals: Arrivals, duration: float | None, seed: int) -> list[float]:
    expected = arrivals.rate * duration if duration else math.inf
    if arrivals.count is None and expected > MAX_JOBS:
        raise ScenarioError(
            f"about {expected:,.0f} jobs would arrive; the limit is {MAX_JOBS:,}. "
            "Lower the rate, or shorten the campaign.",
            ("campaign", "arrivals", "rate"),
        )
    count = arrivals.count or int(expected + 10 * math.sqrt(expected) + 30)
    times = np.cumsum(stream(seed, "arrivals").exponential(1 / arrivals.rate, count))
    found: list[float] = times[times < (duration or math.inf)].tolist()
    return found


def _rename_repeats(found: list[Submission]) -> None:
    """Names identify jobs in the tables, and a log may use one twice."""
    taken = {x.name for x in found}
    seen: dict[str, int] = {}
    for submission in found:
        name = submission.name
        seen[name] = seen.get(name, 0) + 1
        if seen[name] > 1:
            while f"{name}#{seen[name]}" in taken:
                seen[name] += 1
            submission.name = f"{name}#{seen[name]}"
