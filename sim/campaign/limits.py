"""Campaigns that would take hours to simulate are refused, before they start if possible."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sim.campaign.incidents import Hazard
from sim.campaign.job import Run
from sim.spec.errors import ScenarioError

if TYPE_CHECKING:
    from sim.campaign.pricing import Pricer

MAX_EVENTS = 3_000_000
"""The most failures and checkpoints in one campaign."""
MAX_SETBACKS = 10_000
"""With no `duration`, a job that meets this many failures without lasting progress has failed."""


def check_events(
    runs: Sequence[Run], hazards: Sequence[Hazard], pricer: "Pricer", duration: float | None
) -> None:
    """Refuse a campaign that is sure to pass `MAX_EVENTS`."""
    span = duration or pricer.horizon_s
    busy_s = 0.0
    for run in runs:
        if run.status == "rejected":
            continue
        length_s = min(pricer.length_s(run, 0.0), max(span - run.submission.submit_s, 0.0))
        busy_s = max(busy_s, length_s)
        step_s = pricer.packed_pace(run) if run.template else 0.0
        cycle_s = (
            max(run.routine.interval_s, run.routine.save_s, step_s, 1e-12) + run.routine.stall_s
        )
        if length_s / cycle_s > MAX_EVENTS:
            raise ScenarioError(
                f"job {run.name} would make about {length_s / cycle_s:,.0f} checkpoints; the limit "
                f"is {MAX_EVENTS:,}. Lengthen the interval, or shorten the campaign.",
                (*run.submission.at, "checkpoint"),
            )
    for index, hazard in enumerate(hazards):
        exposed_s = busy_s if hazard.component == "software" else span
        if (count := hazard.rate * exposed_s * (hazard.failure.flaps or 1)) > MAX_EVENTS:
            raise ScenarioError(
                f"there would be about {count:,.0f} of these failures; the limit is "
                f"{MAX_EVENTS:,}. `mtbf` is that of one component: raise it, or shorten the "
                "campaign.",
                ("campaign", "failures", index, "mtbf"),
            )


def too_many_events(now: float) -> ScenarioError:
    return ScenarioError(
        f"the campaign was stopped after {now / 86400:,.3g} days, at the limit of {MAX_EVENTS:,} "
        "failures and checkpoints. Give a shorter `duration`, or make them rarer.",
        ("campaign",),
    )
