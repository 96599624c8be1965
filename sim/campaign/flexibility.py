"""Refuses `groups` and `min_chips` that do not suit a job."""

import math

from sim.campaign.islands_template import Template
from sim.spec.errors import ScenarioError
from sim.spec.job import BaseJob

_MOST_CHOICES = 24


def check_flexibility(
    job: BaseJob, chips: int, template: Template | None, who: str = "the job"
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


def _check_groups(groups: int | None, chips: int, template: Template | None, who: str) -> None:
    parts = template.replica_sets if template else chips
    if template is None:
        what = f"{chips:,} chips"
    elif (replicas := template.replicas) == parts:
        what = f"{replicas:,} replica{'s' * (replicas > 1)}"
    else:
        what = (
            f"{replicas:,} replicas, which share experts, shards or chips "
            f"{replicas // parts:,} at a time"
        )
    fewest = parts // math.gcd(*(x.replica_sets for x in template.islands)) if template else 1
    if groups is None and template is None:
        problem = f"a fixed job has no replicas, so `policy: replica` needs `groups` for its {what}"
    elif groups and parts % groups:
        problem = f"{groups:,} groups do not divide {who}'s {what}"
    elif groups and template and groups % fewest:
        each = ", ".join(f"{x.replicas:,}" for x in template.islands[:_MOST_CHOICES])
        problem = f"{groups:,} equal groups would straddle its islands, which have {each} replicas"
    else:
        return
    raise ScenarioError(
        f"{problem}. The choices are {_divisors(parts, fewest)}.", ("recovery", "groups")
    )


def _divisors(count: int, factor: int) -> str:
    """Those that are multiples of `factor`."""
    small = [x for x in range(1, min(math.isqrt(count), 1 << 16) + 1) if count % x == 0]
    found = sorted(x for x in {*small, *(count // x for x in small)} if x % factor == 0)
    more = len(found) - _MOST_CHOICES
    return ", ".join(map(str, found[:_MOST_CHOICES])) + (f" and {more:,} more" if more > 0 else "")
