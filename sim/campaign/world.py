"""The simulation: the clock, the jobs, and the decisions taken at the end of each instant."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from simpy import Environment, Event

from sim.campaign import reasons
from sim.campaign.checkpoints import Channel, routine
from sim.campaign.clock import DISPATCH, STOP, at
from sim.campaign.hardware import Hardware
from sim.campaign.incidents import Hazard, Incident
from sim.campaign.job import Run, Script
from sim.campaign.limits import MAX_EVENTS, check_events, hopeless, too_many_events
from sim.campaign.line import Line
from sim.campaign.policies import Policy
from sim.campaign.pool import NOBODY, Pool
from sim.campaign.pricing import Pricer
from sim.campaign.submissions import Submission, submissions
from sim.fabric.arrays import Ints
from sim.fabric.topology import Fabric
from sim.spec.base import Progress
from sim.spec.campaign import Campaign
from sim.spec.scenario import Scenario


class Entry(NamedTuple):
    """A row of `events`."""

    time_s: float
    kind: str
    job: str | None
    component: str | None
    factor: float | None
    cause: str | None
    chips: int | None


class Census(NamedTuple):
    """A row of `occupancy`."""

    time_s: float
    busy_chips: int
    idle_chips: int
    down_chips: int
    running_jobs: int
    queued_jobs: int
    fragmentation: float


class World:
    """One campaign. Jobs and faults only note what has changed; `_dispatch` acts on it all."""

    def __init__(
        self,
        scenario: Scenario,
        campaign: Campaign,
        fabric: Fabric,
        hazards: Sequence[Hazard],
        policy: Policy,
        *,
        logged_rate: float,
        progress: Progress | None,
    ) -> None:
        """`logged_rate` is how often a fault log kills a chip's node, for `interval: auto`."""
        self.scenario, self.campaign, self.fabric, self.hazards = (
            scenario,
            campaign,
            fabric,
            hazards,
        )
        self.env, self.pool = Environment(), Pool(fabric)
        self.writes = self.reads = None
        if storage := scenario.cluster.storage:
            self.writes = Channel(self.env, storage.write_bandwidth)
            self.reads = Channel(self.env, storage.read_bandwidth or storage.write_bandwidth)
        self.runs = [
            Run(self, index, x, routine(x, storage, self._stop_rate(x, logged_rate)))
            for index, x in enumerate(submissions(scenario, campaign))
        ]
        self.hardware, self.pricer = Hardware(self), Pricer(scenario, campaign, fabric, self.runs)
        self.line = Line(self, policy.lane)
        self._serve = policy.set_up(self.line, campaign.scheduler)
        self.events: list[Entry] = []
        self.occupancy: list[Census] = []
        self.compute_s = np.zeros(fabric.chips)
        self.last_job = np.full(fabric.chips, NOBODY, np.int32)
        self._progress, self._reported = progress, -1.0
        self._unfinished = self._unsubmitted = len(self.runs)
        self._counted = 0
        self._stopped: dict[Run, None] = {}
        """The jobs that wait for chips to replace dead ones."""
        self._stalled: dict[Run, None] = {}
        """The jobs that wait for something that is down for ever."""
        self._repriced: dict[Run, None] = {}
        self._called = self._touched = self._shrunk = False
        self._over = self.env.event()

    def play(self, scripts: Iterable[Iterable[Incident]]) -> None:
        """Run to the end, with these incidents as well as the random ones."""
        for run in self.runs:
            if reason := reasons.misfit(run, self.fabric.chips):
                self._unsubmitted -= 1
                self.finish(run, "rejected", reason)
        check_events(self.runs, self.hazards, self.pricer, self.campaign.duration)
        self.env.process(self._submit())
        for incidents in (*scripts, *(x for x in self.hazards if x.component != "software")):
            self.env.process(self.hardware.suffer(incidents))
        self._count_chips()
        if self.campaign.duration:
            self._over = at(self.env, self.campaign.duration, STOP)
        while not self._over.processed and (self.runs or self.campaign.duration):
            if self.env.peek() == math.inf:
                self._give_up_all()
            self.env.step()
        self._count_chips(last=True)
        for run in self.runs:
            if run.phase != "ended":
                run.end(run.status, reasons.unfinished(run, self.env.now))

    def log(
        self,
        kind: str,
        run: Run | None,
        component: str | None = None,
        factor: float | None = None,
        cause: str | None = None,
        chips: int | None = None,
    ) -> None:
        name = run.name if run else None
        self.events.append(Entry(self.env.now, kind, name, component, factor, cause, chips))

    def touch(self, *, shrunk: bool = False) -> None:
        """Chips or jobs have come or gone; if `shrunk`, some chips for ever."""
        self._shrunk |= shrunk
        self._touched = True
        self._call_dispatch()

    def reprice(self, run: Run) -> None:
        """Something that a job's pace depends on has changed, or it has stopped or started."""
        self._repriced[run] = None
        self._call_dispatch()

    def wait(self, run: Run) -> None:
        self._stopped[run] = None
        self.touch()

    def started(self, run: Run) -> None:
        for hazard in self.hazards:
            if hazard.component == "software":
                self.env.process(self.hardware.crash(run, hazard))

    def moved(self, run: Run, chips: Ints, change: int) -> None:
        """These chips went to work for a job (1), or left it (-1)."""
        if change > 0:
            self.last_job[chips] = run.index
        if self.hardware.slow and self.pool.slowdowns[chips].any():
            self.hardware.rescan(run)
        self.pricer.moved(run)

    def checkpointed(self, run: Run) -> None:
        self.log("checkpoint", run)
        self.count_event()

    def finish(self, run: Run, status: str, reason: str = "") -> None:
        self.line.leave(run)
        run.end(status, reason)
        if status != "rejected":
            self.log("finish" if status == "finished" else "fail", run)
        self._unfinished -= 1
        self.touch()
        if not self._unfinished and not self.campaign.duration:
            self._over.succeed()

    def count_event(self) -> None:
        """Count a failure or a checkpoint, so that no campaign runs on for ever."""
        self._counted += 1
        if self._counted > MAX_EVENTS:
            raise too_many_events(self.env.now)
        self._report()

    def set_back(self) -> None:
        """Count a fault against the jobs that cannot run. If they never can, that ends them."""
        idle = self.line.fronts() if self.line.waiting and not self.line.running else []
        for run in (*self._stopped, *self._stalled, *idle):
            run.setbacks += 1
            if not self.campaign.duration and hopeless(run):
                self.touch()

    def _stop_rate(self, submission: Submission, logged_rate: float) -> float:
        checkpoint = submission.job.checkpoint
        if checkpoint is None or checkpoint.interval != "auto":
            return 0.0
        nodes = -(-submission.chips // self.fabric.node_chips)
        return nodes * logged_rate + sum(x.stop_rate(submission.chips) for x in self.hazards)

    def _submit(self) -> Script:
        for run in self.line.by_turn:
            if run.status == "queued":
                if run.submission.submit_s > self.env.now:
                    yield at(self.env, run.submission.submit_s)
                self._unsubmitted -= 1
                self.line.join(run)
                self._check_room([run])
                self.touch()

    def _call_dispatch(self) -> None:
        if not self._called:
            self._called = True
            at(self.env, self.env.now, DISPATCH).callbacks.append(self._dispatch)

    def _dispatch(self, _: Event) -> None:
        while self._touched:  # again if a job was ended, since that frees chips
            self._touched = False
            self._hand_out()
            self._count_chips()
        repriced, self._repriced, self._called = self._repriced, {}, False
        for run, pace in self.pricer.paces(repriced):
            self._set_pace(run, pace)
        self._report()

    def _hand_out(self) -> None:
        if self._shrunk:
            self._shrunk = False
            self._check_room(list(self.line.waiting))
        for run in list(self._stopped):
            self._recover(run)
        if self.line.waiting and not self._touched:
            self._serve()
        if not self._touched:
            self._end_deadlock()

    def _recover(self, run: Run) -> None:
        if run.phase == "waiting" and not self._gives_up(run):
            if run.recover():
                self.line.replan(run)
            elif (lasting := self.pool.lasting).count < self.fabric.chips:
                needed = run.submission.chips // run.chips.full_units * run.fewest_units
                if needed > lasting.usable(run.chips.grain):
                    self.finish(run, "failed", reasons.too_few(needed, self.pool))
        if run.phase != "waiting":
            del self._stopped[run]

    def _check_room(self, runs: list[Run]) -> None:
        if self.pool.lasting.count < self.fabric.chips:
            for run in runs:
                if not run.fits(self.pool.lasting):
                    self.finish(run, "failed", reasons.too_few(run.submission.chips, self.pool))

    def _gives_up(self, run: Run) -> bool:
        if self.campaign.duration or not hopeless(run):
            return False
        reason = reasons.stalled if run in self._stalled else reasons.no_progress
        self.finish(run, "failed", reason(run))
        return True

    def _end_deadlock(self) -> None:
        """Requeue or end a job that waits for what nothing will bring, so that others go on."""
        line = self.line
        if line.running and not self._stopped and not self._stalled:
            return
        self._stalled = {run: None for run in self._stalled if run.at_work}
        for run in (*self._stalled, *(line.fronts() if line.waiting and not line.running else ())):
            self._gives_up(run)
        if self.hardware.repairs_due:
            return
        if self._stopped and all(run.phase == "waiting" for run in line.running):
            last = max(line.running, key=line.turn.__getitem__)
            if len(line.running) == 1:
                self.finish(last, "failed", reasons.DEADLOCKED)
            else:
                line.preempt(last)
                self.touch(shrunk=True)
        elif not line.running and not self._unsubmitted:
            for run in list(line.waiting):
                self.finish(run, "failed", reasons.PASSED_OVER)

    def _set_pace(self, run: Run, pace: float) -> None:
        run.set_pace(pace)
        self._stalled.pop(run, None)
        if pace == math.inf and all(x.end == math.inf for x in run.slowed if not x.factor):
            if run.recovery.evict_below:
                self._stalled[run] = None
            else:
                self.finish(run, "failed", reasons.stalled(run))
        self.hardware.watch(run)

    def _give_up_all(self) -> None:
        """Nothing more will ever happen."""
        for run in self.runs:
            if run.phase != "ended":
                self.finish(run, "failed", reasons.stalled(run))

    def _count_chips(self, *, last: bool = False) -> None:
        pool, rows = self.pool, self.occupancy
        row = Census(
            self.env.now,
            self.fabric.chips - pool.free.count - pool.down,
            pool.free.count,
            pool.down,
            len(self.line.running),
            len(self.line.waiting),
            pool.free.fragmentation,
        )
        if rows and rows[-1].time_s == row.time_s:
            rows.pop()
        if last or not rows or rows[-1][1:] != row[1:]:
            rows.append(row)

    def _report(self) -> None:
        if self._progress:
            duration, horizon = self.campaign.duration, self.pricer.horizon_s
            share = self.env.now / (duration or horizon or math.inf)
            if not duration:
                share = max(min(share, 1) / 2, 1 - self._unfinished / len(self.runs))
            if share > self._reported + 0.002:
                self._reported = share
                self._progress("simulating the campaign", share)
