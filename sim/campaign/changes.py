"""What has changed in the current instant, so that it can all be acted on once, at its end."""

from collections.abc import Callable

from simpy import Event

from sim.campaign.clock import SCHEDULING, CampaignClock
from sim.campaign.job_state import CampaignJob


class PendingChanges:
    """Jobs and faults note changes here. `react` is called after the last of an instant's."""

    def __init__(self, clock: CampaignClock, react: Callable[[], None]) -> None:
        self._clock, self._react = clock, react
        self.needs_scheduling = False
        self.needs_fit_check = False
        """Whether a job in the queue may have become too large for the chips that survive."""
        self._stale_paces: dict[CampaignJob, None] = {}
        self._due = False

    def reschedule(self, *, check_fit: bool = False) -> None:
        """Ask for a pass of the scheduler, because chips or jobs have come or gone."""
        self.needs_scheduling = True
        self.needs_fit_check |= check_fit
        self._call_react()

    def update_pace(self, job: CampaignJob) -> None:
        """Ask for new paces for a job and its neighbours: it started, stopped or was slowed."""
        self._stale_paces[job] = None
        self._call_react()

    def take_stale_paces(self) -> list[CampaignJob]:
        """The last thing that `react` takes. Any change after this has it called again."""
        jobs, self._stale_paces, self._due = list(self._stale_paces), {}, False
        return jobs

    def _call_react(self) -> None:
        if not self._due:
            self._due = True
            # A callback, not a process: SimPy would re-create any exception of a user's policy.
            self._clock.at(self._clock.now, SCHEDULING).callbacks.append(self._on_due)

    def _on_due(self, _: Event) -> None:
        self._react()
