"""Limits that keep a campaign from running for hours, or for ever."""

from simpy import Environment

from sim.campaign.job_state import CampaignJob
from sim.spec.errors import ScenarioError

MAX_EVENTS = 3_000_000
"""The most failures, checkpoints, maintenance windows and changes of demand in one campaign."""
MAX_SETBACKS = 10_000
"""With no `duration`, a job that meets this many failures without lasting progress has failed."""


class EventBudget:
    """Counts failures and checkpoints, and stops a campaign that has too many."""

    most = MAX_EVENTS

    def __init__(self, env: Environment) -> None:
        self._env, self._spent = env, 0

    def spend(self) -> None:
        self._spent += 1
        if self._spent > self.most:
            raise ScenarioError(
                f"the campaign was stopped after {self._env.now / 86400:,.3g} days, at the limit "
                f"of {self.most:,} failures, checkpoints and other changes. Give a shorter "
                "`duration`, or make them rarer.",
                ("campaign",),
            )


def hopeless(job: CampaignJob) -> bool:
    """Whether to give up on a job, because it keeps no work or too little ever to finish."""
    if job.setbacks >= MAX_SETBACKS:
        return True
    # At its rate so far, it would meet `interruptions * length / progress` failures in all.
    # That rate is trusted only after `MAX_SETBACKS` of them.
    too_slow = job.interruptions * job.submission.length > MAX_EVENTS * job.progress
    return too_slow and job.interruptions >= MAX_SETBACKS
