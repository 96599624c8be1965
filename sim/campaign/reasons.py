"""Why a job did not finish, as its `reason` says it."""

from sim.campaign.job import Run
from sim.campaign.pool import Pool

DEADLOCKED = "it waits for chips that are down for ever"
PASSED_OVER = "the policy left it waiting on an idle cluster"
_LITTLE = 0.1
"""A job that has saved nothing, and has less goodput than this, is told so."""


def misfit(run: Run, most: int) -> str:
    """Why it would not fit even on an empty, healthy cluster of this many chips, if so."""
    chips, job = run.submission.chips, run.submission.job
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


def too_few(needed: int, pool: Pool) -> str:
    chips = pool.fabric.chips
    return (
        f"the {needed:,} chips that it needs can never be found: {chips - pool.lasting.count:,} "
        f"of the cluster's {chips:,} are down for ever"
    )


def stalled(run: Run) -> str:
    down = ", ".join(x.part.label for x in run.slowed if not x.factor)
    return f"it waits for {down or 'something'}, which is down for ever"


def no_progress(run: Run) -> str:
    if not run.interruptions or run.setbacks > 2 * run.interruptions:
        return "there were never enough working chips for it. Leave room for `spares`"
    advice = "Checkpoint more often" if run.submission.job.checkpoint else "Add a `checkpoint`"
    return (
        "it makes next to no progress, since failures stop it before it can keep its work. "
        f"{advice}, restart faster, or use `elastic`"
    )


def unfinished(run: Run, now: float) -> str:
    """What is worth saying of a job that the campaign's end has cut off."""
    if run.submission.submit_s >= now:
        return "it is submitted after the campaign's end"
    if run.phase == "waiting":
        return "it waits for chips to be repaired"
    if run.holding:
        run.book()
    behind = not run.position * run.healthy_pace > _LITTLE * (now - run.start_s)
    return no_progress(run) if run.setbacks and not run.saved and behind else ""
