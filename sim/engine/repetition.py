"""An island's round is many like steps. If it is too long to play, most repeat one that was."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace

from sim.engine.clock import NEVER, TickEnvironment, seconds, ticks
from sim.engine.cohort import CallCounters, Cohort
from sim.engine.fusion.segments import Fuser, Instruction, Skip
from sim.engine.hardware.chip import ChipAgent
from sim.engine.hardware.rendezvous import Rendezvous, StepBarrier
from sim.engine.health import HealthOverrides
from sim.engine.sharing.loads import LinkLoad
from sim.fabric.health import Health
from sim.workloads.program import Collective, Launch, Repeat, Wait, Workload


@dataclass
class _StepCounters:
    """What a cohort counts in a step."""

    ledger: Counter[str]
    calls: dict[Collective, CallCounters]
    dp_overlap: int

    def add_to(self, other: "Cohort | _StepCounters", times: int) -> None:
        other.ledger.update({line: time * times for line, time in self.ledger.items()})
        for call, counters in self.calls.items():
            other.calls[call].add(counters, times)
        other.dp_overlap += self.dp_overlap * times


@dataclass
class _PlayedStep:
    start: int
    overrides: int
    """How many changes a script had made by then."""
    length: int = 0
    counters: dict[Cohort, _StepCounters] = field(default_factory=dict)


class StepRepeater:
    """Hands an island's chips their instructions.

    A step is repeated until any health changes, and only for steps that also start beside an
    exchange, or also do not.
    """

    def __init__(
        self,
        env: TickEnvironment,
        workload: Workload,
        rendezvous: Sequence[Rendezvous],
        barrier: StepBarrier,
        health: Health,
        overrides: HealthOverrides,
    ) -> None:
        self._env, self._workload, self._barrier = env, workload, barrier
        self._health, self._overrides = health, overrides
        self._inner = [x for x in rendezvous if not x.islands]
        (self._exchange,) = (x for x in rendezvous if x.islands)
        times = (time for fault in health.faults for time in (fault.start, fault.end))
        self._changes = [ticks(time) for time in times if time < math.inf]
        self._played: dict[bool, _PlayedStep] = {}
        """By whether an exchange was in flight."""
        self._plans: dict[int, tuple[_PlayedStep, int]] = {}
        """By the steps done: a step, and how often it is repeated now, or 0 if it is played."""
        self._counted_at = -1
        self.skipped: list[tuple[int, int]] = []
        """The start and the end of each run of repeated steps."""

    def instructions(self, fuser: Fuser, chip: ChipAgent) -> Iterator[Instruction]:
        cohort, done, launched = chip.cohort, 0, 0
        program = self._workload.programs[cohort.role]
        one_step = replace(program, ops=lambda _: program.step_ops or ())
        step = tuple(fuser.instructions(one_step, chip.clock))
        for op in program.ops(chip.clock):
            if not isinstance(op, Repeat):
                assert isinstance(op, Launch | Wait)
                launched += isinstance(op, Launch)
                yield op
            elif self._workload.repeats_steps:
                yield from self._steps(cohort, step, range(done, done := done + op.times), launched)
            else:
                for _ in range(op.times):
                    yield from step

    def _steps(
        self, cohort: Cohort, step: Sequence[Instruction], steps: range, launched: int
    ) -> Iterator[Instruction]:
        done = steps.start
        while done < steps.stop:
            if done not in self._plans:  # all cohorts get here at one instant
                beside = launched > self._exchange.calls_ended
                self._plans[done] = self._plan(steps.stop - done, beside)
            played, times = self._plans[done]
            if times:
                yield Skip(played.length * times)
                played.counters[cohort].add_to(cohort, times)
            else:
                before = self._read(cohort, done)
                yield from step
                played.counters[cohort] = after = self._read(cohort, done + 1)
                before.add_to(after, -1)
                played.length = self._env.now - played.start
            done += times or 1

    def _plan(self, most: int, beside: bool) -> tuple[_PlayedStep, int]:
        now, changes, times = self._env.now, len(self._overrides.changes), 0
        if (played := self._played.get(beside)) and played.overrides == changes:
            until = min((time for time in self._changes if time > played.start), default=NEVER)
            most = 1 if beside or self._health.declared else most
            times = max(min(most, (until - now) // max(played.length, 1)), 0)
        if not (played and times):
            self._played[beside] = _PlayedStep(now, changes)
            return self._played[beside], 0
        self.skipped.append((now, now + played.length * times))
        self._barrier.step_ends += [now + played.length * (n + 1) for n in range(times)]
        self._carry(*self.skipped[-1], times)
        return played, times

    def _carry(self, start: int, end: int, steps: int) -> None:
        """The links carry the bytes of so many steps, evenly."""
        for communicator in (x.communicator for x in self._inner):
            work: Counter[LinkLoad | None] = Counter()
            for call, count in communicator.rows.routed.calls.items():
                for flow in communicator.flows(call):
                    work[flow.load] += flow.work * count * steps
            for load, amount in work.items():
                if load and amount:
                    load.ran(seconds(start), seconds(end), amount, 0)

    def _read(self, cohort: Cohort, done: int) -> _StepCounters:
        if done != self._counted_at:
            self._counted_at = done
            for executor in (x for meeting in self._inner for x in meeting.executors.values()):
                executor.count_fused()
        calls = {x: copy(y) for x, y in cohort.calls.items() if x is not self._workload.exchange}
        return _StepCounters(Counter(cohort.ledger), calls, cohort.dp_overlap)
