"""The saves and loads of one job."""

import math

from simpy import Environment, Event
from simpy.events import ProcessGenerator

from sim.campaign.history import EventLog
from sim.campaign.interrupts import Replan
from sim.campaign.job_state import CampaignJob
from sim.campaign.limits import EventBudget
from sim.campaign.storage import CheckpointStorage


class Checkpointer:
    """Says when a job's next checkpoint is due, and times its one save or load under way."""

    def __init__(
        self,
        env: Environment,
        job: CampaignJob,
        storage: CheckpointStorage,
        log: EventLog,
        budget: EventBudget,
    ) -> None:
        self._env, self._job, self._storage = env, job, storage
        self._log, self._budget = log, budget
        self._spec = job.submission.job.checkpoint
        self._transfer: Event | None = None

    def next_due(self) -> float:
        """The progress at which the job next stops to save, or its length if it need not."""
        job, length = self._job, self._job.submission.length
        if self._transfer is not None:  # a background save: the next waits for it
            return length
        due = job.progress + max(job.plan.interval_s - job.unsaved_s, 0.0) / job.pace
        if due >= length * (1 - 1e-12):
            return length
        if job.submission.template is None:
            return due
        # Training saves at the end of the step then under way, and never twice at one step.
        earliest = 0 if job.unsaved_s else math.floor(job.progress) + 1
        return float(max(math.ceil(due - 1e-9), earliest))

    def checkpoint(self) -> ProcessGenerator:
        """Take the checkpoint that is due. It returns when the job may run on."""
        assert self._spec is not None
        self._job.unsaved_s = 0.0
        if not self._spec.background:
            yield from self.save()
            return
        if self._spec.stall:
            yield self._env.timeout(self._spec.stall)
        progress = self._job.progress
        self._begin_save().callbacks.append(lambda done: self._end_background_save(done, progress))

    def save(self) -> ProcessGenerator:
        """Save while the job stands still. A job with no `checkpoint` cannot, and goes on."""
        if self._spec:
            yield self._begin_save()
            self._complete(self._job.progress)

    def load(self) -> ProcessGenerator:
        """Spend the job's `restart`, which includes loading its state."""
        if restart := self._job.recovery.restart:
            self._transfer = self._storage.transfer("read", restart, self._job.plan.state_bytes)
            yield self._transfer
            self._transfer = None

    def abort(self) -> None:
        """Abandon the save or load under way, if there is one."""
        if self._transfer is not None:
            self._storage.cancel(self._transfer)
            self._transfer = None

    def _begin_save(self) -> Event:
        assert self._spec is not None
        size_bytes = self._job.plan.state_bytes
        self._transfer = self._storage.transfer("write", self._spec.save, size_bytes)
        return self._transfer

    def _end_background_save(self, done: Event, progress: float) -> None:
        if done is self._transfer:  # otherwise it was aborted
            self._complete(progress)
            if self._job.granted.processed:  # otherwise it has yet to plan its next stop
                self._job.update_ledger()
                self._job.interrupt(Replan())

    def _complete(self, progress: float) -> None:
        self._transfer = None
        self._job.saved, self._job.setbacks = progress, 0
        self._log.add("checkpoint", self._job)
        self._budget.spend()
