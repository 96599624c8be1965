"""One job's life, as a SimPy process that sleeps through each stretch of like steps."""

import math
from collections.abc import Generator
from typing import TYPE_CHECKING

import numpy as np
from simpy import Event

from sim.campaign.account import Account, Stretch
from sim.campaign.checkpoints import Channel, Routine
from sim.campaign.holding import Holding
from sim.campaign.incidents import Incident
from sim.campaign.submissions import Submission
from sim.fabric.arrays import Ints
from sim.fabric.placement import FreeChips
from sim.spec.streams import stream

if TYPE_CHECKING:
    from sim.campaign.world import World
    from sim.engine.step_cost import StepCost

Script = Generator[Event, None, None]

RUNNING = "running"
"""The phase in which a job makes progress. Every other phase is named after its ledger line."""
_CLOSE = 1e-9


class Run:
    """A job from its submission to its end.

    It follows one script at a time. Whatever stops it books the time so far and gives it another,
    so all of its state lives here and none in a script.
    """

    def __init__(
        self, world: "World", index: int, submission: Submission, routine: Routine
    ) -> None:
        self.world, self.index, self.submission, self.routine = world, index, submission, routine
        self.name, self.template = submission.name, submission.template
        self.recovery = submission.job.recovery
        self.elastic = self.recovery.policy == "elastic"
        self.status, self.reason = "queued", ""
        self.start_s = self.end_s = math.nan
        self.holding: Holding | None = None
        self.account = Account()
        self.phase = "queued"
        self.pace = math.nan
        """Seconds for a step, or for a second of a fixed job. Infinite while it is stalled."""
        self.healthy: StepCost | None = None
        """A training job's step, alone and healthy on the chips where it started."""
        self.position = self.saved = 0.0
        """How far it has come, and how far its last whole checkpoint had."""
        self.slowed: dict[Incident, None] = {}
        """The slowdowns that touch its chips at work."""
        self.interruptions = self.preemptions = self.domains = 0
        self.setbacks = 0
        """The failures that it has met since it last made progress that lasts."""
        self.repair_wait_s = 0.0
        self._booked = self._unsaved_s = self._furthest = 0.0
        self._script: Script | None = None
        self._transfer: tuple[Channel, Event] | None = None
        self._saving: Event | None = None

    @property
    def chips(self) -> Holding:
        assert self.holding is not None
        return self.holding

    @property
    def healthy_pace(self) -> float:
        return self.healthy.step_s if self.healthy else 1.0

    @property
    def fewest_units(self) -> int:
        return self.template.fewest_units if self.elastic and self.template else 1

    @property
    def grain(self) -> int:
        """The chips that must be found in one domain. An elastic job's units consist of them."""
        if self.template is None:
            return 1
        return math.gcd(self.template.grain, self.template.unit_run if self.elastic else 0)

    @property
    def at_work(self) -> bool:
        """Whether its ranks are up and stepping, or pausing for a checkpoint."""
        return self.phase in (RUNNING, "checkpoint")

    def fits(self, free: FreeChips, spares: int = 0) -> bool:
        """Whether it can be placed on these chips, with so many spares."""
        size, placement = self.submission.chips, self.submission.job.placement
        if size + spares > free.count:
            return False
        if isinstance(placement, tuple):
            return bool(free.mask[list(placement)].all())
        return placement != "packed" or size <= free.usable(self.grain)

    def choose(self, free: FreeChips) -> Ints:
        """The chips that it would get of these, on which it `fits`. A replay draws the same."""
        size, placement = self.submission.chips, self.submission.job.placement
        if isinstance(placement, tuple):
            return np.array(placement)
        if placement == "packed":
            return free.packed(size, self.grain)
        return free.pick(
            placement, size, stream(self.world.scenario.seed, f"placement {self.name}")
        )

    def start(self, chips: Ints, spares: Ints) -> None:
        """Begin on these chips, or after a preemption begin again."""
        world, size = self.world, len(chips)
        grain = self.grain
        if grain > 1 and np.ptp(world.fabric.domain_of(chips).reshape(-1, grain), axis=1).any():
            grain = 1  # it was placed with no regard for its shape
        units, run = (
            (size, 1) if self.template is None else (self.template.units, self.template.unit_run)
        )
        if not self.elastic:
            units, run = 1, size
        self._booked, self.status = world.env.now, "running"
        self.holding = Holding(
            world.pool,
            self.index,
            chips,
            spares,
            grain=grain,
            units=units,
            unit_run=run,
            moved=self._moved,
        )
        world.pricer.placed(self)
        world.log("start", self, chips=size)
        if self.preemptions:
            self._restart()
        else:
            self.start_s = world.env.now
            self.domains = world.pool.domains(chips)
            self._go()

    def set_pace(self, pace: float) -> None:
        if self.phase == RUNNING and (pace != self.pace or self._script is None):
            self.book()
            self._follow(self._work())
        self.pace = pace

    def interrupt(self, cause: str, component: str | None, delay: float | None = None) -> None:
        """A failure has stopped it, for `detect` or this delay. While it is stopped none counts."""
        if self.phase in ("detection", "waiting"):
            return
        self._halt("detection")
        if self.elastic:
            self.position = self._whole(self.position)
            if self.position > self._furthest:
                self._furthest, self.setbacks = self.position, 0
        else:
            self.roll_back(self.saved)
        self.interruptions += 1
        self.setbacks += 1
        self.world.log("interruption", self, component, cause=cause)
        self._follow(self._detect(self.recovery.detect if delay is None else delay))

    def roll_back(self, position: float) -> None:
        """Lose all that was done, or saved, after this position."""
        self.position = self.saved = min(position, self.saved)
        self._unsaved_s = 0.0

    def recover(self) -> bool:
        """Restart, if it can find enough chips."""
        if not self._fill():
            return False
        self._restart()
        return True

    def evict(self, incident: Incident) -> None:
        """Save what would be lost, then stop to be rid of a straggler."""
        self._halt("checkpoint")
        self._follow(self._evict(incident))

    def preempt(self) -> None:
        self._let_go()
        self.roll_back(self.saved)
        self.status = "queued"
        self.preemptions += 1
        self.world.log("preempt", self)

    def end(self, status: str, reason: str = "") -> None:
        """Close the account. A job that is cut off by the campaign's end keeps its status."""
        if self.holding:
            self._let_go()
        if status == "failed":
            self.position = self.saved
        if status in ("finished", "failed"):
            self.end_s = self.world.env.now
        self.status, self.reason, self.phase = status, reason, "ended"
        if self.account.stretches:
            shares = self.healthy.ledger if self.healthy else {"compute": 1.0}
            size, compute_s = self.submission.chips, self.world.compute_s
            self.account.close(self.position, size, self.healthy_pace, shares, compute_s)

    def book(self) -> None:
        """Bring the account up to now. Call it before the phase, the pace or the chips change."""
        now, holding = self.world.env.now, self.chips
        start, self._booked = self._booked, now
        if now == start:
            return
        if holding.reserve.count:
            self.account.lines["spare"] += (now - start) * holding.reserve.count
        if self.phase == RUNNING:
            first = self.position
            self.position = min(first + (now - start) / self.pace, self.submission.length)
            self._unsaved_s += now - start
            self.account.ran(Stretch(start, now, holding.at_work, first, self.position, self.pace))
        else:
            self.account.lines[self.phase] += (now - start) * holding.at_work
            self.repair_wait_s += (now - start) * (self.phase == "waiting")

    def _work(self) -> Script:
        env, length = self.world.env, self.submission.length
        while self.pace < math.inf or self.position == length:
            goal = length if self._saving or self.position == length else self._next_checkpoint()
            if goal == math.inf:
                return
            if goal > self.position:
                yield env.timeout((goal - self.position) * self.pace)
            self.book()
            self._reach(goal)
            if goal == length:
                self.world.finish(self, "finished")
                return
            yield from self._checkpoint()
            if self._script is None:
                return

    def _next_checkpoint(self) -> float:
        """Where the next is due: for training, at the end of the step then under way."""
        due = self.position + max(self.routine.interval_s - self._unsaved_s, 0.0) / self.pace
        if due >= self.submission.length * (1 - 1e-12):
            return self.submission.length
        if self.template is None:
            return due
        return float(
            max(math.ceil(due - _CLOSE), 0 if self._unsaved_s else math.floor(self.position) + 1)
        )

    def _reach(self, goal: float) -> None:
        """Put an end to rounding errors."""
        if self.account.stretches and self.account.stretches[-1].last == self.position:
            self.account.stretches[-1].last = goal
        self.position = goal

    def _checkpoint(self) -> Script:
        checkpoint = self.submission.job.checkpoint
        assert checkpoint is not None
        self._unsaved_s = 0.0
        self._enter("checkpoint")
        if checkpoint.background:
            if checkpoint.stall:
                yield self.world.env.timeout(checkpoint.stall)
            position, self._saving = self.position, self._move(self.world.writes, checkpoint.save)
            self._saving.callbacks.append(lambda done: self._saved_behind(done, position))
        else:
            yield self._move(self.world.writes, checkpoint.save)
            self._keep(self.position)
        self._enter(RUNNING)
        if self.chips.units < self.chips.full_units and self._grows():
            self._go()
        else:
            self.world.hardware.watch(self)

    def _saved_behind(self, done: Event, position: float) -> None:
        if done is self._saving:
            self._saving = None
            self._keep(position)
            if self.phase == RUNNING and self._script is not None:
                self.book()
                self._follow(self._work())

    def _keep(self, position: float) -> None:
        self.saved, self.setbacks = position, 0
        self.world.checkpointed(self)

    def _detect(self, delay: float) -> Script:
        if delay:
            yield self.world.env.timeout(delay)
        self._enter("waiting")
        self.world.wait(self)

    def _restart(self) -> None:
        self._enter("restart")
        self._follow(self._load())

    def _load(self) -> Script:
        if self.recovery.restart:
            yield self._move(self.world.reads, self.recovery.restart)
        self.world.log("resume", self, chips=self.chips.at_work)
        self._go()

    def _evict(self, incident: Incident) -> Script:
        checkpoint = self.submission.job.checkpoint
        self.position = self._whole(self.position)
        if checkpoint and not self.elastic:
            yield self._move(self.world.writes, checkpoint.save)
            self._keep(self.position)
        if not self.world.hardware.drain(self, incident):
            self._go()

    def _go(self) -> None:
        """Run, as soon as the step has been priced."""
        self._enter(RUNNING)
        self._script = None
        self.world.reprice(self)

    def _grows(self) -> bool:
        units = self.chips.units
        self._fill()
        self.world.touch()
        if grown := self.chips.units > units:
            self.world.log("grow", self, chips=self.chips.at_work)
        return grown

    def _fill(self) -> bool:
        self.book()
        return self.chips.fill(self.fewest_units)

    def _move(self, channel: Channel | None, seconds: float | str) -> Event:
        """Save or load the state, in a given time or through the shared storage."""
        if isinstance(seconds, float):
            return self.world.env.timeout(seconds)
        assert channel is not None
        self._transfer = channel, channel.transfer(self.routine.state_bytes)
        return self._transfer[1]

    def _whole(self, position: float) -> float:
        """The position without the step under way."""
        return position if self.template is None else float(math.floor(position + _CLOSE))

    def _enter(self, phase: str) -> None:
        self.book()
        self.phase = phase

    def _halt(self, phase: str) -> None:
        """Drop whatever is under way."""
        self._enter(phase)
        if self._transfer:
            self._transfer[0].cancel(self._transfer[1])
        self._script = self._transfer = self._saving = None
        self.world.reprice(self)

    def _let_go(self) -> None:
        self._halt("queued")
        self.chips.release()
        self.holding, self.slowed = None, {}

    def _moved(self, chips: Ints, change: int) -> None:
        self.account.moved(chips, change)
        self.world.moved(self, chips, change)

    def _follow(self, script: Script) -> None:
        self._script = script
        self.world.env.process(self._drive(script))

    def _drive(self, script: Script) -> Script:
        """Play a script for as long as it is the current one."""
        while self._script is script and (event := next(script, None)):
            yield event
