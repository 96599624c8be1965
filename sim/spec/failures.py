"""What goes wrong in a campaign: random failures, and logs of real ones."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from sim.spec.base import Sourced, Spec
from sim.spec.errors import ScenarioError
from sim.spec.units import Count, Factor, Number, PositiveSeconds, Seconds

TakesOut = Literal["node", "domain", "chip", "nothing"]
"""With `nothing`, no job crashes: work goes round the dead part or waits for it, as in a replay."""


class Failure(Spec):
    """One kind of random failure."""

    name: str | None = None
    """The `cause` in the `events` table; by default, the component."""
    component: str
    """`chip`, `node`, `nic`, `link`, a tier's name, `site`, `site_link` or `software`.
    Each running job counts as one `software`."""
    mtbf: PositiveSeconds
    """The mean time between the failures of one component."""
    repair: Seconds = 0.0
    """How long it lasts, on average. At 0 a job crashes, but no hardware is lost."""
    repair_spread: Annotated[Number, Field(le=100)] = 0.0
    """The standard deviation of repair times, which are lognormal, over their mean."""
    factor: Factor = 0.0
    """The share of its speed that is left; 0 is dead."""
    takes_out: TakesOut | None = None
    """What goes out of service with a dead component; by default, as the campaign says."""
    weibull_shape: Annotated[Number, Field(ge=0.2, le=100)] = 1.0
    """The shape of the gaps between these failures: 1 is exponential, and less gives bursts."""
    flaps: Annotated[Count, Field(le=10_000)] | None = None
    """Go down and up this many times, for `repair` each, without crashing any job."""
    found_after: Seconds = 0.0
    """Silent corruption: how long the job runs on, saving bad checkpoints, before it is stopped."""
    source: str = ""
    """Where the figures come from. Results repeat it."""

    @property
    def cause(self) -> str:
        return self.name or self.component

    @model_validator(mode="after")
    def _check_effect(self) -> Self:
        if self.component == "software":
            for key in ("factor", "takes_out", "flaps"):
                if getattr(self, key):
                    message = f"a software crash harms no hardware, so it takes no `{key}`."
                    raise ScenarioError(message, (key,))
        elif self.factor or self.flaps or self.takes_out == "nothing":
            if not self.repair:
                raise ScenarioError("a slowdown or a flap needs `repair`: how long it lasts.")
            if self.found_after:
                message = "only a failure that crashes a job can be found late."
                raise ScenarioError(message, ("found_after",))
        if self.factor and self.takes_out not in (None, "nothing"):
            raise ScenarioError(
                "a slow component stays in service. Remove `takes_out`, or let a job evict it "
                "with `recovery.evict_below`.",
                ("takes_out",),
            )
        return self


class FailurePreset(Sourced):
    """A catalog entry: the failures of a published cluster."""

    failures: tuple[Failure, ...]


class LoggedFault(Spec):
    """One fault of a log."""

    line: int
    """Where the log has it."""
    component: Literal["node", "chip", "nic"] = "node"
    target: str
    """Its number or its name."""
    start_s: Annotated[float, Field(ge=0)]
    end_s: float | None = None
    """Missing if it never ends."""
    factor: Factor = 0.0
    cause: str = "log"


class LoggedFaults(Spec):
    """What was read from a fault log."""

    read_from: str
    """The path that gave these rows."""
    faults: tuple[LoggedFault, ...]
    skipped: dict[str, tuple[int, ...]] = Field(default_factory=dict)
    """The lines that were left out, by cause."""
    epoch_s: float | None = None
    """If the log has dates: its first fault, in seconds since 1970."""


class FaultLog(Spec):
    """Recorded faults to replay, from an InfiniteHBD JSON file or a CSV file."""

    log: str
    nodes: Annotated[Count, Field(le=1 << 24)] | None = None
    """How many nodes the log watched. With it, the log is scaled to a cluster of any size."""
    takes_out: TakesOut | None = None
    """By default, as the campaign says."""
    rows: LoggedFaults | None = None
    """Filled in when the scenario is loaded."""


def _form(failures: Any) -> str:
    return "log" if isinstance(failures, dict | FaultLog) else "list"


Failures = Annotated[
    Annotated[tuple[Failure, ...], Tag("list")] | Annotated[FaultLog, Tag("log")],
    Discriminator(_form),
]
