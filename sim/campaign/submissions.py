"""The jobs of a campaign: those listed, those of a log, and those that arrive at random."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sim.campaign.flexibility import check_flexibility
from sim.campaign.log_clock import log_shifts
from sim.campaign.template import JobTemplate
from sim.fabric.arrays import Ints
from sim.fabric.placement import FreeChips
from sim.spec.campaign import MAX_JOBS, Arrivals, Campaign, CampaignKeys, JobLog
from sim.spec.cluster import Cluster
from sim.spec.errors import Location, ScenarioError
from sim.spec.jobs import FixedJob, Job
from sim.spec.names import quote, suggest
from sim.spec.scenario import Scenario
from sim.spec.streams import stream
from sim.spec.training import TrainingJob

_NOT_IN_A_STEP = {"name", "start", "steps", "tokens", "placement", *CampaignKeys.model_fields}
"""Training jobs that differ only in these keys share a template."""


@dataclass(slots=True)
class Submission:
    """What a job asks for. Only `splits_experts` changes as the campaign runs."""

    name: str
    user: str | None
    priority: int
    submit_s: float
    chips: int
    length: float
    """Steps, or for a fixed job seconds. Infinite if it runs to the campaign's end."""
    limit_s: float | None
    job: FixedJob | TrainingJob
    """Gives the placement, spares, checkpoints and recovery. Many submissions may share it."""
    template: JobTemplate | None
    """Missing for a fixed job, and for one that is larger than the cluster."""
    at: Location
    """Where the scenario has it, for error messages."""
    index: int = -1
    """Its row in the `jobs` table. The chip pool and the cost model know it by this number."""
    splits_experts: bool = False
    """Whether too few domains survive to keep each of its expert groups in one."""

    @property
    def elastic(self) -> bool:
        return self.job.recovery.policy == "elastic"

    @property
    def in_groups(self) -> bool:
        """Whether its replicas form groups that stop and rejoin one by one."""
        return self.job.recovery.policy == "replica"

    @property
    def flexible(self) -> bool:
        """Whether it can run on a part of its chips, and keeps its work when it loses some."""
        return self.job.recovery.policy != "restart"

    @property
    def replicas(self) -> int:
        """How many copies of its state it has. In a fixed job, each chip counts as one."""
        return self.template.step.layout.dp if self.template else self.chips

    @property
    def replica_sets(self) -> tuple[int, int]:
        """How many replica sets it has, and how many chips in a row belong to one set.

        In a campaign a "replica set" is whatever part a job can do without and still run. Only in
        an elastic training job is that a set of data-parallel replicas. In an elastic fixed job
        each chip is one, under `replica` each group, and under `restart` the whole job.
        """
        if not self.flexible:
            return 1, self.chips
        template = self.template
        sets, chips = (
            (template.replica_sets, template.consecutive_chips) if template else (self.chips, 1)
        )
        groups = self.job.recovery.groups if self.in_groups else None
        return (groups, chips * sets // groups) if groups else (sets, chips)

    @property
    def set_chips(self) -> int:
        """The chips of one replica set."""
        return self.chips // self.replica_sets[0]

    @property
    def fewest_sets(self) -> int:
        """The fewest replica sets that it starts or restarts on."""
        fewest = self.template.fewest_sets if self.template and self.elastic else 1
        return max(fewest, -(-(self.job.min_chips or 0) // self.set_chips))

    @property
    def starts_small(self) -> bool:
        return self.job.min_chips is not None and self.flexible

    @property
    def least_chips(self) -> int:
        """The fewest chips that it leaves the queue with."""
        return self.fewest_sets * self.set_chips if self.starts_small else self.chips

    @property
    def bundle(self) -> int:
        """How many chips it needs together in one domain. No bundle spans two replica sets."""
        if self.template is None:
            return 1
        whole = self.job.placement == "packed" and not self.splits_experts
        wanted = self.template.expert_bundle if whole else self.template.bundle
        return math.gcd(wanted, self.replica_sets[1])

    def room_on(self, free: FreeChips) -> int:
        """How many of these chips it could run on, if it were large enough."""
        placement = self.job.placement
        if isinstance(placement, tuple):
            return self.chips if free.mask[list(placement)].all() else 0
        return free.usable(self.bundle) if placement == "packed" else free.count

    def fits(self, free: FreeChips, spares: int = 0) -> bool:
        """Whether it can start on these chips, with so many spares."""
        chips = self.least_chips
        return chips + spares <= free.count and chips <= self.room_on(free)

    def choose(self, free: FreeChips, seed: int, count: int) -> Ints:
        """The `count` chips that it would get of these. A replay draws the same."""
        placement = self.job.placement
        if isinstance(placement, tuple):
            return np.array(placement)
        if placement == "packed":
            return free.packed(count, self.bundle)
        return free.pick(placement, count, stream(seed, f"placement {self.name}"))


def submissions(scenario: Scenario, campaign: Campaign) -> list[Submission]:
    """Every job, in the order of the `jobs` table."""
    templates: dict[str, JobTemplate] = {}
    listed = []
    for index, job in enumerate(scenario.jobs):
        try:
            listed.append(_listed(job, scenario.cluster, templates, ("jobs", index)))
        except ScenarioError as error:
            raise error.under("jobs", index) from None
    if campaign.duration is None and (endless := [x for x in listed if x.length == math.inf]):
        raise ScenarioError(
            f"job {quote(endless[0].name)} has neither `steps` nor `tokens`, and the campaign has "
            "no `duration`, so it would never end. Give one of the three.",
            endless[0].at,
        )
    arrivals = campaign.arrivals
    found = [x for x in listed if not arrivals or x.name not in arrivals.mix]
    if campaign.job_log:
        found += _logged(campaign.job_log, scenario.cluster, log_shifts(campaign).jobs_s)
    if arrivals:
        found += _arriving(arrivals, listed, campaign.duration, scenario.seed)
    _rename_repeats(found)
    for index, submission in enumerate(found):
        submission.index = index
    return found


def _listed(
    job: Job, cluster: Cluster, templates: dict[str, JobTemplate], at: Location
) -> Submission:
    if not isinstance(job, FixedJob | TrainingJob):
        raise ScenarioError(
            f"a campaign runs `training` and `fixed` jobs, but {quote(job.name)} is of kind "
            f"`{job.kind}`. Replay it without `campaign`, or give its time as a `fixed` job.",
            ("kind",),
        )
    chips, template = job.chips_at_work(cluster.chips), None
    if isinstance(job, FixedJob):
        length = job.runtime
    elif chips > cluster.chips:
        length = 1  # it will be rejected, so it is not laid out, and any finite length will do
    else:
        key = f"{chips} {job.model_dump_json(exclude=_NOT_IN_A_STEP)}"
        if key not in templates:
            templates[key] = JobTemplate(job, cluster, chips)
        template = templates[key]
        length = -(-job.tokens // template.step.tokens) if job.tokens else job.steps or math.inf
    if template or isinstance(job, FixedJob):
        check_flexibility(job, chips, template)
    return Submission(
        job.name, job.user, job.priority, job.start, chips, length, job.limit, job, template, at
    )


def _logged(log: JobLog, cluster: Cluster, shift_s: float) -> Iterator[Submission]:
    at, rows = ("campaign", "job_log"), log.rows
    if rows is None:
        raise ScenarioError("the job log has not been read. Pass the scenario to sim.load.", at)
    job = FixedJob(name="log", runtime=0, checkpoint=log.checkpoint, recovery=log.recovery)
    scale = log.chips_per_unit or (cluster.node_chips if rows.in_nodes else 1)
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
        submit_s += shift_s
        yield Submission(name, user, priority, submit_s, chips, runtime_s, limit_s, job, None, at)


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
