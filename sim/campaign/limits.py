"""Campaigns that would take hours to simulate are refused, before they start if possible."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sim.campaign.incidents import Hazard
from sim.campaign.job import Run
from sim.spec.errors import ScenarioError
from sim.spec.names import quote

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
    outage_s = max((x.failure.repair for x in hazards if x.stop_rate(1)), default=0.0)
    outage_s += max((x.recovery.detect + x.routine.restart_s for x in runs), default=0.0)
    span = duration or pricer.horizon_s + outage_s
    busy_s = 0.0
    for run in runs:
        if run.status == "rejected":
            continue
        length_s = min(pricer.length_s(run, 0.0), max(span - run.submission.submit_s, 0.0))
        busy_s = max(busy_s, length_s)
        step_s = pricer.best_pace(run) if run.template else 0.0
        cycle_s = (
            max(run.routine.interval_s, run.routine.save_s, step_s, 1e-12) + run.routine.stall_s
        )
        if length_s / cycle_s > MAX_EVENTS:
            raise ScenarioError(
                f"job {quote(run.name)} would make about {length_s / cycle_s:,.0f} checkpoints; "
                f"the limit is {MAX_EVENTS:,}. Lengthen the interval, or shorten the campaign.",
                (*run.submission.at, "checkpoint"),
            )
    for index, hazard in enumerate(hazards):
        exposed_s = busy_s if hazard.component == "software" else span
        if (count := hazard.rate * exposed_s * (hazard.failure.flaps or 1)) > MAX_EVENTS:
            raise ScenarioError(
                f"there would be about {count:,.0f} of these failures; the limit is "
                f"{MAX_EVENTS:,}. `mtbf` is that of one component: raise it, or give a "
                "shorter `duration`.",
                ("campaign", "failures", index, "mtbf"),
            )


def hopeless(run: Run) -> bool:
    """Whether a job makes no progress that lasts, or so little that it would pass `MAX_EVENTS`."""
    needed = run.interruptions * run.submission.length
    crawls = run.interruptions >= MAX_SETBACKS and needed > MAX_EVENTS * run.position
    return crawls or run.setbacks >= MAX_SETBACKS


def too_many_events(now: float) -> ScenarioError:
    return ScenarioError(
        f"the campaign was stopped after {now / 86400:,.3g} days, at the limit of {MAX_EVENTS:,} "
        "failures and checkpoints. Give a shorter `duration`, or make them rarer.",
        ("campaign",),
    )
