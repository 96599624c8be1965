"""The saves and loads of one job."""

import math
from functools import partial

from simpy import Event
from simpy.events import ProcessGenerator

from sim.campaign.checkpoints import CheckpointLevel
from sim.campaign.clock import CampaignClock
from sim.campaign.history import EventLog
from sim.campaign.job_state import CampaignJob
from sim.campaign.limits import EventBudget
from sim.campaign.saved import SavedState
from sim.campaign.storage import CheckpointStorage, StateTransfer
from sim.campaign.windows import MaintenanceWindows

_LOAD = -1
"""Stands for a level among the transfers under way."""


class Checkpointer:
    """Says when a job's next checkpoint is due, and times its saves and loads."""

    def __init__(
        self,
        env: CampaignClock,
        job: CampaignJob,
        storage: CheckpointStorage,
        log: EventLog,
        budget: EventBudget,
        windows: MaintenanceWindows,
    ) -> None:
        self._env, self._job, self._storage = env, job, storage
        self._log, self._budget, self._windows = log, budget, windows
        self._transfers: dict[int, Event] = {}
        self.due: list[int] = []
        """The levels that save at the stop that `next_due` last gave."""
        self._drains_until: float | None = None
        """If that stop is to save for maintenance instead, when the window begins."""

    @property
    def _levels(self) -> tuple[CheckpointLevel, ...]:
        return self._job.plan.levels

    def next_due(self) -> float:
        """The progress at which the job next stops to save, or its length if it need not."""
        job, self.due, self._drains_until = self._job, [], None
        first = length = job.submission.length
        progress, begun_s = job.progress, job.checkpoints.begun_s
        for index, level in enumerate(self._levels):
            unsaved_s = job.running_s - begun_s[index]
            due = progress + max(level.interval_s - unsaved_s, 0.0) / job.pace
            if due >= length * (1 - 1e-12) or index in self._transfers:  # a background save
                continue
            if job.submission.template:
                # It saves at the end of the step then under way, and never twice at one step.
                earliest = 0 if unsaved_s else math.floor(progress) + 1
                due = float(max(math.ceil(due - 1e-9), earliest))
            if due < first * (1 - 1e-12):
                first, self.due = due, [index]
            elif due <= first * (1 + 1e-12):
                self.due.append(index)
        return self._before_maintenance(first) if self._windows.entries and self._levels else first

    def _before_maintenance(self, due: float) -> float:
        """The stop that takes the place of `due`, if the job must save for a window by then."""
        job, now, length = self._job, self._env.now, self._job.submission.length
        save_from_s = now + (due - job.progress) * job.pace
        save_from_s += sum(self._levels[index].stall_s for index in self.due)
        longest_s = max(level.save.seconds for level in self._levels)
        window_s = None
        for start, chips in self._windows.coming(now, save_from_s + longest_s):
            begin_s = start - self._levels[job.plan.level_before(chips)].save.seconds
            if begin_s < save_from_s and job.allocation.running_among(chips).size:
                save_from_s, window_s = begin_s, start
        if window_s is None:
            return due
        self.due = []
        if now + (length - job.progress) * job.pace <= window_s:
            return length
        self._drains_until = window_s
        goal = job.progress + max(save_from_s - now, 0.0) / job.pace
        return max(math.floor(goal + 1e-9), job.progress) if job.submission.template else goal

    def checkpoint(self) -> ProcessGenerator:
        """Take the checkpoints that are due, one after another. Returns when the job may run on."""
        job = self._job
        if self._drains_until is not None:  # `MaintenanceCrew` completes this save
            yield self._env.at(self._drains_until)
        for index in self.due:
            job.checkpoints.begun_s[index] = job.running_s
            level = self._levels[index]
            if not level.spec.background:
                yield self._begin(index, level.save)
                self.complete(index, job.state)
                continue
            if level.stall_s:
                yield self._env.timeout(level.stall_s)
            ended = partial(self._end_background_save, index, job.state)
            self._begin(index, level.save).callbacks.append(ended)

    def save(self, level: int) -> ProcessGenerator:
        """Save while the job stands still."""
        yield self._begin(level, self._levels[level].save)
        self.complete(level, self._job.state)

    def load(self) -> ProcessGenerator:
        """Spend the `restart` of the level that the job went back to, or else its own."""
        job = self._job
        source = job.checkpoints.source if job.reloads else None
        restart = job.plan.restart if source is None else self._levels[source].restart
        if restart.seconds:
            yield self._begin(_LOAD, restart)
            del self._transfers[_LOAD]
        if source is not None:
            job.checkpoints.resumes[source] += 1
        job.reloads = False

    def abort(self) -> None:
        """Abandon the saves or the load under way."""
        while self._transfers:
            self._storage.cancel(self._transfers.popitem()[1])

    def complete(self, level: int, state: SavedState) -> None:
        job = self._job
        self._transfers.pop(level, None)
        job.keep(level, state)
        self._log.add("checkpoint", job, self._levels[level].spec.survives)
        self._budget.spend()

    def _begin(self, level: int, transfer: StateTransfer) -> Event:
        job = self._job
        done = self._storage.begin(transfer, job.plan.chip_bandwidth, job.allocation.running_at)
        self._transfers[level] = done
        return done

    def _end_background_save(self, level: int, state: SavedState, done: Event) -> None:
        if done is self._transfers.get(level):  # otherwise it was aborted
            self.complete(level, state)
            self._job.replan()
