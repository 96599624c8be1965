"""A scenario, with every name and file resolved."""

from typing import Annotated, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from sim.spec.base import Spec
from sim.spec.campaign import Campaign
from sim.spec.cluster import Cluster
from sim.spec.errors import ScenarioError
from sim.spec.expect import Case, Expectations, Value
from sim.spec.faults import Fault
from sim.spec.jobs import Job
from sim.spec.names import quote
from sim.spec.uncertain import Uncertain
from sim.spec.units import Count, Index, Name, Percentage

Method = Literal["auto", "unfolded", "folded", "banded"]


class _NotCompared:
    """Holds a value that `==` on scenarios ignores."""

    value: object = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _NotCompared)


class Scenario(Spec):
    """A cluster, the jobs on it, and how to simulate them. `sim.load` makes one."""

    name: Name = "scenario"
    """By default, the name of its file."""
    description: str = ""
    """The question that the scenario answers, in a line."""
    seed: Index = 0
    """Seeds everything that is drawn at random."""
    cluster: Cluster
    """The system, and how many chips of it there are."""
    jobs: tuple[Job, ...] = ()
    """What runs on it."""
    method: Method = "auto"
    """Whether chips that move in lockstep are simulated as one: exactly, or in bands."""
    bands: Count = 8
    """How many bands each job gets when it is banded."""
    variation: Percentage = 0.0
    """The standard deviation of chip speed, drawn once for each chip."""
    faults: tuple[Fault, ...] = ()
    """Components that are slow or down."""
    campaign: Campaign | None = None
    """Simulate weeks. Without it, steps are replayed, all jobs side by side."""
    timeline_ranks: tuple[Index, ...] | None = None
    """The ranks of each job that the timeline follows; by default one of each stage, up to 16."""
    expect: Expectations = Field(default_factory=dict)
    """Bounds on `summary.KEY` and `jobs.NAME.COLUMN`."""
    sweep: dict[str, Annotated[tuple[Value, ...], Field(min_length=1)]] = Field(
        default_factory=dict
    )
    """A grid for `ultrasim sweep` and pytest: dotted paths, and the values that each takes."""
    cases: tuple[Case, ...] = ()
    """Named sets of overrides, crossed with `sweep`."""
    uncertain: Uncertain = Field(default_factory=dict)
    """For `ultrasim forecast`: dotted paths, and the range or the list that each is drawn from."""
    resolved: Literal[True] = True
    """Marks a saved scenario: it holds all its system's figures, so `system` is only a label."""

    _origin: _NotCompared = PrivateAttr(default_factory=_NotCompared)

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for key, items in (("jobs", self.jobs), ("cases", self.cases)):
            seen: set[str] = set()
            for index, item in enumerate(items):
                if item.name in seen:
                    message = f"two {key} are called {quote(item.name)}. Rename one."
                    raise ScenarioError(message, (key, index, "name"))
                seen.add(item.name)
        return self

    @model_validator(mode="after")
    def _check_jobs(self) -> Self:
        for index, job in enumerate(self.jobs):
            for name in job.sites:
                self.cluster.site_index(name, ("jobs", index, "sites"))
            if job.kind == "service" and self.campaign is None:
                raise ScenarioError(
                    "a service follows its demand over days, so it needs a campaign. Add "
                    "`campaign: {duration: 7 d}`, or replay its requests with `kind: inference`.",
                    ("jobs", index, "kind"),
                )
        if not self.jobs and self.campaign is None:
            raise ScenarioError("there is nothing to run. List at least one job.", ("jobs",))
        return self
