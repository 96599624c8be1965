"""The sentences for the `reason` column, which says why a job did not finish."""

from sim.campaign.job_state import CampaignJob
from sim.campaign.pool import ChipPool
from sim.campaign.submissions import Submission

DEADLOCKED = "it waits for chips that are down for ever"
PASSED_OVER = "the policy left it waiting on an idle cluster"
_POOR_GOODPUT = 0.1
"""At the campaign's end, a job below this that has saved nothing is said to make no progress."""


def never_fits(submission: Submission, most: int) -> str:
    """Why it would not fit even on an empty, healthy cluster of this many chips, if so."""
    chips, job = submission.chips, submission.job
    if chips > most:
        return f"it needs {chips:,} chips, but the cluster has {most:,}"
    if chips + job.spares > most:
        return (
            f"it needs {chips:,} chips and {job.spares:,} spares, but the cluster has {most:,} "
            "chips. Spares come on top of a job's `chips`"
        )
    if isinstance(job.placement, tuple) and max(job.placement) >= most:
        return f"it names chip {max(job.placement)}, but the cluster's last is {most - 1}"
    return ""


def too_few_chips(needed: int, pool: ChipPool) -> str:
    chips = pool.fabric.chips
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


def unfinished(job: CampaignJob, now: float) -> str:
    """What is worth saying of a job that the campaign's end has cut off."""
    if job.submission.submit_s >= now:
        return "it is submitted after the campaign's end"
    if job.starved:
        return "it waits for chips to be repaired"
    behind = not job.progress * job.healthy_pace > _POOR_GOODPUT * (now - job.start_s)
    return no_progress(job) if job.setbacks and not job.checkpoints.progress and behind else ""
