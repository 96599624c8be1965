"""What is known of a job at any instant. Its process, the scheduler and the results share this."""

import math
from typing import TYPE_CHECKING, Literal

from simpy import Environment, Event, Process

from sim.campaign.allocation import Allocation
from sim.campaign.checkpoints import CheckpointPlan
from sim.campaign.group_allocation import GroupAllocation
from sim.campaign.interrupts import InterruptCause, Replan
from sim.campaign.ledger import JobLedger, WorkStretch
from sim.campaign.saved import SavedCheckpoints, SavedState
from sim.campaign.submissions import Submission
from sim.fabric.arrays import Floats, Ints

if TYPE_CHECKING:
    from sim.engine.step_cost import StepCost

JobActivity = Literal[
    "queued", "running", "reconfigure", "checkpoint", "detection", "waiting", "restart", "ended"
]
"""What a job is doing. Those from `checkpoint` to `restart` are also categories of the ledger.

A `queued` job holds no chips. A `waiting` one has crashed, keeps its chips and needs replacements.
Under `replica` this is what the running groups do, and `reconfigure` is booked as `restart`.
"""


class CampaignJob:
    """A job's activity, chips, progress and ledger.

    Progress counts steps, or the seconds of a fixed job's runtime. Nothing happens at each step:
    `update_ledger` works the progress out from the time that has passed.
    """

    process: Process
    """Runs `JobAgent.run`, from the job's submission on."""
    granted: Event
    """What its process waits on when it needs something from outside. Each wait has a new event.

    - `queued`, made by `Allocator`: succeeds with its first pace or, after a preemption, its chips.
    - `waiting`, made by `Allocator.request_replacements`: succeeds with enough chips to restart.
    - `running` again, made by `JobAgent._resume`: succeeds with its pace, in `set_pace`.

    Until it is `triggered` the job still waits. From then until it is `processed` the job is about
    to wake, in this instant. After that the job is under way, and only an interrupt reaches it.
    """

    def __init__(self, env: Environment, submission: Submission, plan: CheckpointPlan) -> None:
        self._env, self.submission, self.plan = env, submission, plan
        self.name, self.recovery = submission.name, submission.job.recovery
        self.status, self.reason = "queued", ""
        self.activity: JobActivity = "queued"
        self.start_s = self.end_s = math.nan
        self._allocation: Allocation | None = None
        self.ledger = JobLedger()
        self.progress = 0.0
        self.running_s = 0.0
        """The running time that its progress took. Checkpoints' intervals count in this."""
        self.checkpoints = SavedCheckpoints(plan.levels)
        self.reloads = False
        """Whether its state is gone, so that it starts again from a checkpoint or its start."""
        self.kept_by_peers = False
        """Whether it has gone on from its other replicas' state after losing a chip."""
        self.corruptions = 0
        """Silent ones that have not been found yet."""
        self.stalled_until = 0.0
        """When the stall ends that follows the leaving of a replica group."""
        self.on_its_way = False
        """Whether its process sleeps until its next stop, and so can take a `Replan`."""
        self.pace = math.nan
        """Seconds for a unit of progress. Infinite while it is stalled."""
        self.best_pace = 1.0
        """Its pace on an empty, healthy cluster."""
        self.healthy: StepCost | None = None
        """A training job's step, alone and healthy on the chips where it first started."""
        self.interruptions = self.preemptions = self.drains = self.domains = 0
        self.setbacks = 0
        """Since it last kept any work: its interruptions, and all faults while it could not run."""
        self.repair_wait_s = 0.0
        self._updated_s = self._furthest = 0.0

    @property
    def holds_chips(self) -> bool:
        """True from each start until it is preempted or ends, also while a failure has it down."""
        return self._allocation is not None

    @property
    def allocation(self) -> Allocation:
        """Only for a job that `holds_chips`."""
        assert self._allocation is not None
        return self._allocation

    @property
    def groups(self) -> GroupAllocation | None:
        """Its allocation, if it holds chips under `replica`."""
        return self._allocation if isinstance(self._allocation, GroupAllocation) else None

    @property
    def state(self) -> SavedState:
        return SavedState(self.progress, self.running_s)

    @property
    def healthy_pace(self) -> float:
        return self.healthy.step_s if self.healthy else self.best_pace

    @property
    def whole_steps(self) -> int:
        """The steps that it has completed. One that lacks only a rounding error counts."""
        return math.floor(self.progress + 1e-9)

    @property
    def at_work(self) -> bool:
        """Whether its ranks are up: stepping, or pausing for a checkpoint or to reconfigure."""
        return self.activity in ("running", "checkpoint", "reconfigure")

    @property
    def is_down(self) -> bool:
        """Whether a failure has stopped it and it has not yet begun to restart."""
        return self.activity in ("detection", "waiting")

    @property
    def starved(self) -> bool:
        """Whether all of it waits for chips."""
        groups = self.groups
        return self.activity == "waiting" or bool(
            groups and len(groups.waiting) == groups.full_sets
        )

    def remaining_s(self) -> float:
        """How long it still needs if nothing goes wrong, with its saves and any restart.

        A job that has not been given all of its chips is not expected to get more.
        """
        submission, pace = self.submission, self.healthy_pace
        if submission.flexible:
            given = self._allocation.owned if self._allocation else submission.least_chips
            pace *= max(submission.chips / given, 1.0)
        total_s = work_s = (submission.length - self.progress) * pace
        for level in self.plan.levels:
            if level.stall_s and 0 < level.interval_s < work_s < math.inf:
                cycle_s = level.interval_s
                if submission.template:
                    cycle_s = math.ceil(cycle_s / pace - 1e-9) * pace
                total_s += (math.ceil(min(work_s / cycle_s, 1e18) - 1e-9) - 1) * level.stall_s
        if self.preemptions or self.interruptions or self.drains:
            source = self.checkpoints.source if self.reloads else None
            total_s += (self.plan if source is None else self.plan.levels[source]).restart.seconds
        return min(total_s, submission.timeout_s)

    def follow(self, plan: CheckpointPlan) -> None:
        """It is about to start for the first time, on hardware for which this is the plan."""
        self.plan, self.checkpoints = plan, SavedCheckpoints(plan.levels)

    def hold(self, allocation: Allocation) -> None:
        self._allocation = allocation

    def release_chips(self) -> None:
        self.allocation.release()
        self._allocation = None

    def lose(self, chips: Ints) -> None:
        """These of its chips have gone out of service."""
        self.update_ledger()
        self.allocation.lose(chips)

    def keep(self, level: int, state: SavedState) -> None:
        """A save is complete."""
        self.checkpoints.add(level, state)
        self._note_progress(state.progress)

    def interrupt(self, cause: InterruptCause) -> None:
        """SimPy delivers it as soon as the caller yields, before any other event."""
        self.on_its_way = False
        self.process.interrupt(cause)

    def replan(self) -> None:
        """Its next stop may have moved. A job that is not on its way there has yet to plan it."""
        if self.on_its_way:
            self.update_ledger()
            self.interrupt(Replan())

    def update_ledger(self) -> None:
        """Account for the time up to now. Call it before the activity, pace or chips change."""
        start, now = self._updated_s, self._env.now
        self._updated_s, allocation = now, self._allocation
        if now == start or allocation is None:
            return
        chip_s, lasted, chips = self.ledger.chip_s, now - start, allocation.running
        if spares := allocation.spare_chips:
            chip_s["spare"] += lasted * spares
        if isinstance(allocation, GroupAllocation) and allocation.stopped:
            for activity, stopped in allocation.stopped_chips.items():
                if stopped:
                    chip_s[activity] += lasted * stopped
            if (waiting := len(allocation.waiting) - len(allocation.absent)) > 0:
                self.repair_wait_s += lasted * waiting / allocation.full_sets
        if self.activity != "running":
            chip_s["restart" if self.activity == "reconfigure" else self.activity] += lasted * chips
            self.repair_wait_s += lasted * (self.activity == "waiting")
        elif chips:
            first = self.progress
            self.progress = min(first + lasted / self.pace, self.submission.length)
            self.running_s += lasted
            sites = tuple(allocation.running_at)
            stretch = WorkStretch(start, now, chips, first, self.progress, self.pace, sites)
            self.ledger.add_stretch(stretch)

    def enter(self, activity: JobActivity) -> None:
        self.update_ledger()
        self.activity = activity

    def set_pace(self, pace: float) -> None:
        """Tell a job at work its pace. Jobs wake in the order in which they are told."""
        if self.granted.triggered:  # an interrupt now would overtake the grants made before it
            self._env.timeout(0).callbacks.append(lambda _: self._change_pace(pace))
        else:
            self.pace = pace
            self.granted.succeed()

    def _change_pace(self, pace: float) -> None:
        if pace != self.pace or self.stalled_until > self._env.now:
            self.replan()
        self.pace = pace

    def reach(self, goal: float) -> None:
        """It has run for as long as `goal` takes. Record exactly that, with no rounding error."""
        self.update_ledger()
        if self.ledger.stretches and self.ledger.stretches[-1].last == self.progress:
            self.ledger.stretches[-1].last = goal
        self.progress = goal

    def drop_partial_step(self) -> None:
        if self.submission.template:
            self.progress = float(self.whole_steps)

    def roll_back(self) -> None:
        """Go back to the newest checkpoint that it still has, or else to its start."""
        self.progress, self.running_s = self.checkpoints.go_back()
        self.reloads = True

    def count_setback(self) -> None:
        """It has been stopped."""
        if not self.reloads:
            self._note_progress(self.progress)
        self.setbacks += 1

    def _note_progress(self, kept: float) -> None:
        """Only getting further than ever ends its setbacks, since what it keeps may yet be lost."""
        if kept > self._furthest:
            self._furthest, self.setbacks = kept, 0

    def close_ledger(self, compute_s: Floats) -> None:
        """Split up its running time, and add each chip's compute to `compute_s`."""
        if self.ledger.stretches:
            shares = self.healthy.ledger if self.healthy else {"compute": 1.0}
            chips = self.submission.chips
            self.ledger.close(self.progress, chips, self.healthy_pace, shares, compute_s)
