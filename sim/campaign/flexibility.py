"""Refuses `groups` and `min_chips` that do not suit a job."""

import math

from sim.campaign.template import JobTemplate
from sim.spec.errors import ScenarioError
from sim.spec.job import BaseJob

_MOST_CHOICES = 24


def check_flexibility(
    job: BaseJob, chips: int, template: JobTemplate | None, who: str = "the job"
) -> None:
    """Errors are located relative to the job. A fixed job has no `template`."""
    if job.recovery.policy == "replica":
        _check_groups(job.recovery.groups, chips, template, who)
    if job.min_chips is None or job.recovery.policy == "restart":
        return
    if job.min_chips > chips:
        message = f"`min_chips` is {job.min_chips:,}, but the job has only {chips:,} chips."
        raise ScenarioError(f"{message} Lower it, or raise `chips`.", ("min_chips",))
    if isinstance(job.placement, tuple):
        raise ScenarioError(
            "a job that lists its chips waits for all of them. Remove `min_chips`, or name a "
            "policy in `placement`.",
            ("min_chips",),
        )


def _check_groups(groups: int | None, chips: int, template: JobTemplate | None, who: str) -> None:
    parts = template.replica_sets if template else chips
    if template is None:
        what = f"{chips:,} chips"
    elif (replicas := template.step.layout.dp) == parts:
        what = f"{replicas:,} replica{'s' * (replicas > 1)}"
    else:
        what = (
            f"{replicas:,} replicas, which share experts, shards or chips "
            f"{replicas // parts:,} at a time"
        )
    if groups is None and template is None:
        problem = f"a fixed job has no replicas, so `policy: replica` needs `groups` for its {what}"
    elif groups and parts % groups:
        problem = f"{groups:,} groups do not divide {who}'s {what}"
    else:
        return
    raise ScenarioError(f"{problem}. The choices are {_divisors(parts)}.", ("recovery", "groups"))


def _divisors(count: int) -> str:
    small = [x for x in range(1, min(math.isqrt(count), 1 << 16) + 1) if count % x == 0]
    found = sorted({*small, *(count // x for x in small)})
    more = len(found) - _MOST_CHOICES
    return ", ".join(map(str, found[:_MOST_CHOICES])) + (f" and {more:,} more" if more > 0 else "")
