"""A job's life, from submission to end, as one SimPy process."""

import math
from dataclasses import dataclass

from simpy import Event, Interrupt
from simpy.events import ProcessGenerator

from sim.campaign.changes import PendingChanges
from sim.campaign.checkpointer import Checkpointer
from sim.campaign.clock import CampaignClock
from sim.campaign.failures.stragglers import Stragglers
from sim.campaign.history import EventLog
from sim.campaign.interrupts import (
    Cancelled,
    Crashed,
    Drained,
    Halted,
    Preempted,
    Replan,
    Shrunk,
    StragglerFound,
)
from sim.campaign.job_state import CampaignJob
from sim.campaign.pool import Slowdown
from sim.campaign.scheduler.allocator import Allocator
from sim.campaign.scheduler.growth import Growth


@dataclass
class JobAgent:
    """Waits for chips, runs, saves, and recovers from whatever interrupts it.

    It sleeps from one checkpoint to the next, so a campaign's cost follows its checkpoints and
    failures, not its steps. The scheduler gives and takes chips itself, and then tells the job.
    """

    env: CampaignClock
    job: CampaignJob
    checkpointer: Checkpointer
    allocator: Allocator
    growth: Growth
    stragglers: Stragglers
    changes: PendingChanges
    log: EventLog

    def run(self) -> ProcessGenerator:
        """Each turn of the loop deals with what last stopped the job, and then tries to finish."""
        job, stopped_by = self.job, None
        while True:
            try:
                match stopped_by:
                    case None | Preempted():
                        yield job.granted  # it waits in the queue
                    case Crashed(cause, component, detect_s):
                        self._go_down()
                        self.log.interruption(job, component, cause)
                        yield self.env.timeout(detect_s)
                        yield from self._wait_for_replacements()
                    case StragglerFound(slowdown):
                        yield from self._evict(slowdown)
                    case Drained():
                        self._go_down()
                        yield from self._wait_for_replacements()
                    case Shrunk():
                        yield self.env.timeout(0)  # the scheduler may have preempted it since
                    case Halted():
                        yield self._resume()
                    case Cancelled():
                        return
                    case _:  # `Replan` is sent only to a job that sleeps in `_work`, which takes it
                        raise AssertionError(f"{stopped_by} reached a job that was not at work")
                if job.activity == "restart":
                    yield from self._restart()
                while (yield from self._work()) < job.submission.length:
                    yield from self._checkpoint()
                self.checkpointer.abort()
                self.allocator.finish(job)
                return
            except Interrupt as interrupt:
                self.checkpointer.abort()
                stopped_by = interrupt.cause

    def _work(self) -> ProcessGenerator:
        """Run until the next checkpoint is due or the work is done. Returns the progress then."""
        job = self.job
        while True:
            while job.stalled_until > self.env.now:
                job.enter("reconfigure")
                yield self.env.at(job.stalled_until)
                self._run_on()
            goal = self._next_stop()
            try:
                job.on_its_way = True
                if goal == math.inf:
                    yield self.env.event()  # only an interrupt can wake it
                elif goal > job.progress:
                    yield self.env.timeout((goal - job.progress) * job.pace)
            except Interrupt as interrupt:
                if not isinstance(interrupt.cause, Replan):
                    raise
            else:
                job.on_its_way = False
                job.reach(goal)
                return goal

    def _next_stop(self) -> float:
        """The progress at which it next stops by itself. Infinite if there is none in sight."""
        job = self.job
        if job.progress == job.submission.length:
            return job.progress
        return self.checkpointer.next_due() if job.pace < math.inf else math.inf

    def _checkpoint(self) -> ProcessGenerator:
        """Save. That is also when a shrunken elastic job grows back."""
        job = self.job
        job.enter("checkpoint")
        yield from self.checkpointer.checkpoint()
        if job.submission.elastic and self.growth.grow_at_checkpoint(job):
            yield self._resume()
        else:
            self._run_on()

    def _run_on(self) -> None:
        """After a pause, on the same chips."""
        self.job.enter("running")
        self.stragglers.watch(self.job)

    def _go_down(self) -> None:
        """Stop as a whole, and lose the work that the recovery policy cannot keep."""
        job = self.job
        job.enter("detection")
        job.stalled_until = 0.0
        self.changes.update_pace(job)
        if job.groups:
            job.groups.reunite()
        if job.reloads or not job.submission.flexible:
            job.roll_back()
        else:
            job.drop_partial_step()
        job.count_setback()

    def _wait_for_replacements(self) -> ProcessGenerator:
        """Wait until spares, free chips or repairs give it enough chips to restart on."""
        self.job.enter("waiting")
        yield self.allocator.request_replacements(self.job)

    def _restart(self) -> ProcessGenerator:
        job = self.job
        yield from self.checkpointer.load()
        if job.submission.flexible:
            job.allocation.share_state()
        self.log.add("resume", job, chips=job.allocation.running)
        self.growth.look_again(job)
        yield self._resume()

    def _evict(self, slowdown: Slowdown) -> ProcessGenerator:
        """Save what would be lost, send a straggler's nodes for repair, and replace them."""
        job = self.job
        job.enter("checkpoint")
        self.changes.update_pace(job)
        job.drop_partial_step()
        if job.plan.levels and not job.submission.elastic:
            yield from self.checkpointer.save(job.plan.level_before(slowdown.chips))
        if not self.stragglers.can_evict(job, slowdown):  # that has changed during the save
            yield self._resume()
            return
        self._go_down()
        self.stragglers.send_for_repair(job, slowdown)
        yield from self._wait_for_replacements()

    def _resume(self) -> Event:
        """Run again. The event comes at the end of this instant, with its pace on these chips."""
        self.job.enter("running")
        self.job.granted = self.env.event()
        self.changes.update_pace(self.job)
        return self.job.granted
