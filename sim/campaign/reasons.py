"""The sentences for the `reason` column, which says why a job did not finish."""

import math
from collections.abc import Sequence

from sim.campaign.job_state import CampaignJob
from sim.campaign.pool import ChipPool
from sim.campaign.submissions import Submission
from sim.fabric.fleet_chips import FleetChips
from sim.spec.names import quote

DEADLOCKED = "it waits for chips that are down for ever"
PASSED_OVER = "the policy left it waiting on an idle cluster"
CROWDED_OUT = "services never leave it enough chips"
_POOR_GOODPUT = 0.1
"""At the campaign's end, a job below this that has saved nothing is said to make no progress."""


def never_fits(submission: Submission, empty: FleetChips) -> str:
    """Why it would not fit even on the `empty` cluster, if so."""
    chips, job, fleet = submission.chips, submission.job, empty.fleet
    most = max(map(fleet.chips_in, fleet.areas(job.sites)))
    holder = "its `sites` have" if job.sites else "the cluster has"
    if len(submission.siting.shares) > 1:
        most = sum(map(fleet.chips_in, submission.areas))
    if most < fleet.cluster.chips_in(job.sites):
        holder = "the sites that it can run on together have"
    if chips > most:
        return f"it needs {chips:,} chips, but {holder} {most:,}"
    if chips + job.spares > most:
        return (
            f"it needs {chips:,} chips and {job.spares:,} spares, but {holder} {most:,} "
            "chips. Spares come on top of a job's `chips`"
        )
    if isinstance(job.placement, tuple) and max(job.placement) >= (total := fleet.chips.total):
        return f"it names chip {max(job.placement)}, but the cluster's last is {total - 1}"
    if submission.template and submission.room_on(empty) < chips:
        return (
            f"it needs {submission.bundle:,} chips at a time in one domain, and the sites have "
            f"only {submission.room_on(empty):,} of its {chips:,} that way"
        )
    if submission.quota and submission.least_held > submission.quota.chips:
        spares = ", spares included" * (submission.least_held > submission.least_chips)
        return (
            f"it needs {submission.least_held:,} chips{spares}, but the quota of user "
            f"{quote(submission.user)} is {submission.quota.chips:,}"
        )
    return ""


def never_follows(preceding: CampaignJob) -> str:
    fates = {"failed": "failed", "rejected": "was rejected", "timeout": "reached its `limit`"}
    fate = fates.get(preceding.status, "has no end, and so never finishes")
    return f"it follows job {quote(preceding.name)}, which {fate}"


def timed_out(job: CampaignJob) -> str:
    if not 0 < (length := job.submission.length) < math.inf:
        return "it reached its `limit`"
    return f"it reached its `limit` with {int(100 * job.progress / length)}% of its work done"


def too_few_chips(needed: int, pool: ChipPool) -> str:
    chips = pool.total
    return (
        f"the {needed:,} chips that it needs can never be found: {chips - pool.surviving.count:,} "
        f"of the cluster's {chips:,} are down for ever"
    )


def stalled(job: CampaignJob) -> str:
    slowdowns = job.allocation.slowdowns if job.holds_chips else {}
    *others, last = dict.fromkeys(x.part.label for x in slowdowns if not x.factor) or ["something"]
    if others:
        return f"it waits for {', '.join(others)} and {last}, which are down for ever"
    return f"it waits for {last}, which is down for ever"


def no_progress(job: CampaignJob) -> str:
    planned = job.drains + job.preemptions
    if planned > job.interruptions and job.setbacks <= 3 * planned:
        cause = "maintenance" if job.drains > job.preemptions else "preemption"
        often = "Checkpoint to storage more often" if job.plan.levels else "Add a `checkpoint`"
        return f"{cause} stops it before it can keep its work. {often}"
    # A setback is an interruption, or a fault anywhere while the job cannot run. If the second
    # kind are the majority, it is short of chips, and better checkpoints would not help.
    if not job.interruptions or job.setbacks > 2 * job.interruptions:
        advice_on_spares = "Give it more" if job.submission.job.spares else "Leave room for"
        return f"there were never enough working chips for it. {advice_on_spares} `spares`"
    levels = job.plan.levels
    advice = ["Checkpoint more often" if levels else "Add a `checkpoint`"]
    if levels and all(level.part_of for level in levels):
        advice.append("add a level in storage")
    if job.plan.restart.seconds or any(level.restart.seconds for level in levels):
        advice.append("restart faster")
    if not job.submission.flexible:
        advice.append("use `elastic`")
    advice[1:] = [*advice[1:-1], f"or {advice[-1]}"] if advice[1:] else []
    return (
        "it makes next to no progress, since failures stop it before it can keep its work. "
        + ", ".join(advice)
    )


def unfinished(
    job: CampaignJob, now: float, awaited: CampaignJob | None, arrived: Sequence[int]
) -> str:
    """What is worth saying of a job that the campaign's end has cut off. `arrived` has the chips
    that have been delivered to each site."""
    if awaited:
        return f"it follows job {quote(awaited.name)}, which has not finished"
    if job.submission.submit_s >= now:
        return "it is submitted after the campaign's end"
    if job.submission.job.kind == "service":
        return ""
    if job.activity == "queued" and not job.submission.within_quota:
        return f"it waits for the quota of user {quote(job.submission.user)}"
    there = sum(arrived[site] for area in job.submission.areas for site in area.sites)
    if job.activity == "queued" and there < (needed := job.submission.least_held):
        return (
            f"it waits for deliveries: it needs {needed:,} chips, and {there:,} have arrived. An "
            "`elastic` or `replica` job starts sooner with a lower `min_chips`"
        )
    if job.starved:
        return "it waits for chips to be repaired"
    behind = not job.progress * job.healthy_pace > _POOR_GOODPUT * (now - job.start_s)
    return no_progress(job) if job.setbacks and not job.checkpoints.progress and behind else ""
