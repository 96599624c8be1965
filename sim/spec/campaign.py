"""A campaign's keys: the scheduler, the sources of jobs, checkpoints and recovery."""

import datetime
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    PlainSerializer,
    Tag,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from sim.spec.base import Sourced, Spec
from sim.spec.errors import ScenarioError
from sim.spec.failures import Failures, TakesOut
from sim.spec.faults import Maintenance
from sim.spec.units import (
    Bytes,
    Count,
    Factor,
    Index,
    Name,
    Number,
    PositiveSeconds,
    Seconds,
    parse,
    parse_count,
)

MAX_JOBS = 2_000_000
"""The most jobs that a log or a generator may bring."""
MAX_GROUPS = 1 << 20
MAX_MAINTENANCE = 10_000
MAX_QUOTAS = 10_000


def _or_auto(value: object, seconds: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(value, str) and value.strip().lower() == "auto":
        return "auto"
    parse("time", value)  # one message, not one for each side of the union
    return seconds(value)


def _per_second(value: object) -> float:
    count, slash, period = str(value).replace(" per ", "/").partition("/")
    period = period.strip()
    try:
        return float(count) / parse("time", period if period[:1].isdigit() else f"1 {period}")
    except (ValueError, ZeroDivisionError):
        hint = "" if slash else " with a unit of time"
        raise ValueError(f"{value!r} is not a rate: write it{hint} like 6/h or 200/d") from None


def _text(unit: str) -> Callable[[float | str], str]:
    return lambda value: value if isinstance(value, str) else f"{value!r}{unit}"


def _listed(names: object) -> object:
    return [names] if isinstance(names, str | int) else names


_Names = str | tuple[str, ...]
SecondsOrAuto = Annotated[
    Seconds | Literal["auto"], WrapValidator(_or_auto), PlainSerializer(_text(" s"))
]
ArrivalRate = Annotated[
    float,
    Field(gt=0),
    BeforeValidator(_per_second, json_schema_input_type=str),
    PlainSerializer(_text("/s")),
]
Weight = Annotated[Number, Field(gt=0)]
JobLogColumn = Literal[
    "submit", "start", "end", "runtime", "chips", "nodes", "name", "user", "limit", "priority"
]


class Checkpoint(Spec):
    """How a job saves its state: its checkpoints, or one level of them."""

    interval: SecondsOrAuto = "auto"
    """The running time between checkpoints; `auto` is Daly's optimum for the failure rates."""
    save: SecondsOrAuto = 0.0
    """How long one takes; `auto` writes the job's state to the cluster's shared `storage`."""
    background: bool = False
    """Whether the job runs on while it saves. The checkpoint counts once the save has ended."""
    stall: Seconds = 0.0
    """How long a background save stops the job first, to copy its state out of the chips."""
    size: Bytes | None = None
    """The bytes of state that `auto` saves and loads; by default, from the model."""
    survives: Name | None = None
    """`node`, `domain`, a tier's name or `site`: the level is in peers' memory, and is lost to a
    failure of more than one of those. By default it is in `storage`, and survives anything."""
    restart: SecondsOrAuto | None = None
    """How long starting again from this level takes; by default, as `recovery` says."""

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        if self.interval == 0:
            raise ScenarioError("a checkpoint interval must be more than 0.", ("interval",))
        if self.interval == "auto" and self.save == 0:
            raise ScenarioError(
                "`interval: auto` weighs lost work against the time that a save takes, which is 0 "
                "here. Give `save` or an `interval`."
            )
        if self.stall and not self.background:
            raise ScenarioError(
                "a blocking save stalls the job for all of `save`. Remove `stall`, or add "
                "`background: true`.",
                ("stall",),
            )
        return self


def _levels_or_one(value: Any) -> str:
    return "levels" if isinstance(value, list | tuple) else "one"


Checkpoints = Annotated[
    Annotated[Checkpoint, Tag("one")]
    | Annotated[tuple[Checkpoint, ...], Field(max_length=16), Tag("levels")],
    Discriminator(_levels_or_one),
]


class Recovery(Spec):
    """What a job does when a failure stops it."""

    policy: Literal["restart", "elastic", "replica"] = "restart"
    """Go back to the last checkpoint at full size, start again on the replicas that are left, or
    stop only the group of replicas that was hit."""
    groups: Annotated[Count, Field(le=MAX_GROUPS)] | None = None
    """Under `replica`, how many equal groups the replicas form; by default, one each."""
    reconfigure: Seconds = 0.0
    """Under `replica`, how long the other groups stall when one leaves."""
    detect: Seconds = 0.0
    """How long a failure or a straggler goes unnoticed."""
    restart: SecondsOrAuto = 0.0
    """How long starting again takes, loading included; `auto` is the loading alone."""
    evict_below: Factor = 0.0
    """Replace a node when a fault leaves one of its parts less than this share of its speed."""


class CampaignKeys(Spec):
    """The keys of a job that a campaign reads."""

    user: str | None = None
    """Whose job this is."""
    priority: Annotated[int, BeforeValidator(parse_count)] = 0
    """Under the `priority` policy, a higher one goes first and preempts a lower one. A service
    takes chips from lower ones under any policy."""
    limit: PositiveSeconds | None = None
    """The walltime that backfill plans with; by default, the true length."""
    after: Annotated[tuple[Name, ...], BeforeValidator(_listed, json_schema_input_type=_Names)] = ()
    """It joins the queue when these jobs have finished."""
    spares: Index = 0
    """Chips kept in reserve for this job alone, on top of its `chips`."""
    min_chips: Count | None = None
    """An `elastic` or `replica` job starts once it can have so many, and grows as chips come."""
    checkpoint: Checkpoints | None = None
    """One level of checkpoints, or a list of levels. By default there are none."""
    recovery: Recovery = Recovery()

    @model_validator(mode="before")
    @classmethod
    def _lift_min_chips(cls, data: Any) -> Any:
        """`min_chips` goes with a recovery policy, so it is also read beside that."""
        recovery = data.get("recovery") if isinstance(data, dict) else None
        if not (isinstance(recovery, dict) and "min_chips" in recovery):
            return data
        if data.get("min_chips") is not None:
            raise ScenarioError("`min_chips` is given twice. Keep one.", ("recovery", "min_chips"))
        rest = {key: value for key, value in recovery.items() if key != "min_chips"}
        return data | {"min_chips": recovery["min_chips"], "recovery": rest}

    @property
    def checkpoint_levels(self) -> tuple[Checkpoint, ...]:
        levels = self.checkpoint
        return (levels,) if isinstance(levels, Checkpoint) else levels or ()

    @property
    def campaign_keys(self) -> list[str]:
        """The keys that are set here and mean nothing without a campaign."""
        fields = CampaignKeys.model_fields.items()
        return [key for key, at in fields if key != "user" and getattr(self, key) != at.default]


class Scheduler(Spec):
    """Decides which job in the queue starts next."""

    policy: Literal["fifo", "backfill", "priority", "fair_share"] = "fifo"
    shares: dict[str, Weight] = Field(default_factory=dict)
    """Under `fair_share`, each user's weight; 1 for a user who is not listed."""
    half_life: PositiveSeconds = 7 * 86400.0
    """Under `fair_share`, how long it takes for past use to count half."""
    quotas: dict[str, Index] = Field(default_factory=dict, max_length=MAX_QUOTAS)
    """The most chips that each of these users' jobs hold at once."""
    enforce_limit: bool = False
    """Whether a job ends at its `limit`, with the status `timeout`."""


class Arrivals(Spec):
    """A seeded stream of jobs with exponential gaps."""

    rate: ArrivalRate
    """How many jobs arrive in a unit of time: `6/h`."""
    mix: Annotated[dict[str, Weight], Field(min_length=1)]
    """Names in `jobs`, with weights. These jobs are templates: only their copies are submitted."""
    count: Annotated[Count, Field(le=MAX_JOBS)] | None = None
    """How many arrive; by default, they keep coming until the campaign's `duration`."""
    length_spread: Annotated[Number, Field(le=100)] = 0.0
    """The standard deviation of a copy's length over its template's; 1 is exponential."""


class LoggedJobs(Spec):
    """The jobs that were read from a job log, as one list for each column."""

    read_from: tuple[str, str | None]
    """The `path` and `size_from` that gave these rows."""
    read_with: dict[str, str] = Field(default_factory=dict)
    """The `columns` that gave these rows."""
    in_nodes: bool
    """Whether a unit of size is a node, or else a chip."""
    name: tuple[str, ...]
    submit_s: tuple[Annotated[float, Field(ge=0)], ...]
    runtime_s: tuple[Annotated[float, Field(gt=0)], ...]
    size: tuple[Annotated[int, Field(ge=1)], ...]
    limit_s: tuple[Annotated[float, Field(gt=0)] | None, ...]
    user: tuple[str | None, ...]
    priority: tuple[int, ...]
    after: tuple[tuple[Index, Index, Annotated[float, Field(ge=0)]], ...] = ()
    """Each job that follows another: its row, the other's, and the seconds between them."""
    skipped: dict[str, tuple[int, ...]] = Field(default_factory=dict)
    """The lines that were left out, by cause."""
    steps: int = 0
    """How many rows are only part of a job: steps, components or partial runs."""
    epoch_s: float | None = None
    """If the log has dates: its first submission, in seconds since 1970."""

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        columns = self.submit_s, self.runtime_s, self.size, self.limit_s, self.user, self.priority
        beyond = any(max(row, other) >= len(self.name) for row, other, _ in self.after)
        if beyond or any(len(column) != len(self.name) for column in columns):
            raise ValueError("the columns differ in length: leave `rows` out to read the log anew")
        return self


class JobLog(Spec):
    """More jobs, all of kind `fixed`, from an SWF, sacct or CSV file."""

    path: str
    columns: dict[JobLogColumn, str] = Field(default_factory=dict)
    """The file's own header for any of our columns, such as `{submit: creation_time}`."""
    size_from: str | None = None
    """The column that gives a job's size."""
    chips_per_unit: Weight | None = None
    """By default, a node's chips if that column counts nodes, and otherwise 1."""
    checkpoint: Checkpoints | None = None
    """For every job of the log."""
    recovery: Recovery = Recovery()
    """For every job of the log."""
    rows: LoggedJobs | None = None
    """Filled in when the scenario is loaded."""


class Campaign(Sourced):
    """Simulate weeks of jobs, failures and scheduling, in place of replaying single steps."""

    duration: PositiveSeconds | None = None
    """How long to simulate; by default, until the last job ends."""
    scheduler: Scheduler = Scheduler()
    start_date: datetime.date | None = None
    """The date of time 0. With it, any `start` may be a date, and jobs get an `end_date`."""
    job_log: JobLog | None = None
    arrivals: Arrivals | None = None
    failures: Failures = ()
    """Kinds of random failure, a preset's name, or `{log: PATH}`."""
    failure_scale: Number = 1.0
    """Multiplies every rate of random failure."""
    maintenance: tuple[Maintenance, ...] = Field((), max_length=MAX_MAINTENANCE)
    """Components that are drained and taken out of service at times known beforehand."""
    takes_out: TakesOut = "node"
    """What a dead part takes out of service, in `faults` and in failures that do not say."""
    reprice: Literal["cached", "always"] = "cached"
    """Whether the cost of a step is reused, or simulated anew at each change."""

    @model_validator(mode="after")
    def _check_end(self) -> Self:
        if self.arrivals and self.arrivals.count is None and self.duration is None:
            raise ScenarioError(
                "jobs would arrive for ever. Give `arrivals.count` or the campaign's `duration`.",
                ("arrivals",),
            )
        return self
