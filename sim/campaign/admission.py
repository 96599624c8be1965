"""Refuses, before it starts, a campaign that is sure to have too many events to simulate."""

import math
from collections.abc import Iterable, Mapping, Sequence

from sim.campaign.failures.hazards import Hazard
from sim.campaign.job_state import CampaignJob
from sim.campaign.limits import MAX_EVENTS
from sim.campaign.service import ServiceState
from sim.spec.campaign import Campaign
from sim.spec.errors import Location, ScenarioError
from sim.spec.names import quote


def ideal_end_s(jobs: Iterable[CampaignJob]) -> float:
    """When the last of these jobs, which have not begun, would end if none waited or failed."""
    jobs = (job for job in jobs if not isinstance(job, ServiceState))
    return max((job.submission.submit_s + job.remaining_s() for job in jobs), default=0.0)


def _check_recurring(counts: Mapping[Location, float], what: str) -> None:
    """The error is at the key that gives the most."""
    if (total := sum(counts.values())) > MAX_EVENTS:
        at = max(counts, key=counts.__getitem__)
        raise ScenarioError(
            f"there would be about {total:,.0f} {what}; the limit is {MAX_EVENTS:,}. "
            f"Lengthen `{at[-1]}`, or shorten the campaign.",
            at,
        )


def check_size(jobs: Sequence[CampaignJob], hazards: Sequence[Hazard], campaign: Campaign) -> None:
    """Raise if one job's checkpoints, or anything else that recurs, would pass `MAX_EVENTS`."""
    services = [job for job in jobs if isinstance(job, ServiceState)]
    jobs = [job for job in jobs if not isinstance(job, ServiceState)]
    outage_s = max((x.failure.repair for x in hazards if x.crashes), default=0.0)
    outage_s += max((job.recovery.detect + job.plan.restart.seconds for job in jobs), default=0.0)
    span_s = campaign.duration or ideal_end_s(jobs) + outage_s
    changes: dict[Location, float] = {
        (*x.submission.at, "period"): span_s / x.spec.period * len(x.spec.demand) for x in services
    }
    _check_recurring(changes, "changes of demand")
    windows: dict[Location, float] = {
        ("campaign", "maintenance", index, "every"): max(span_s - x.start, 0)
        / (x.every or math.inf)
        for index, x in enumerate(campaign.maintenance)
    }
    _check_recurring(windows, "windows")
    longest_s = 0.0
    for job in jobs:
        length_s = min(job.remaining_s(), max(span_s - job.submission.submit_s, 0.0))
        longest_s = max(longest_s, length_s)
        step_s = job.best_pace if job.submission.template else 0.0
        saves = sum(
            length_s / (max(x.interval_s, x.save.seconds, step_s, 1e-12) + x.stall_s)
            for x in job.plan.levels
        )
        if saves > MAX_EVENTS:
            raise ScenarioError(
                f"job {quote(job.name)} would make about {saves:,.0f} checkpoints; "
                f"the limit is {MAX_EVENTS:,}. Lengthen the interval, or shorten the campaign.",
                (*job.submission.at, "checkpoint"),
            )
    for index, hazard in enumerate(hazards):
        exposed_s = longest_s if hazard.component == "software" else span_s
        if (count := hazard.rate * exposed_s * (hazard.failure.flaps or 1)) > MAX_EVENTS:
            raise ScenarioError(
                f"there would be about {count:,.0f} of these failures; the limit is "
                f"{MAX_EVENTS:,}. `mtbf` is that of one component: raise it, lower any "
                "`failure_scale`, or give a shorter `duration`.",
                ("campaign", "failures", index, "mtbf"),
            )
