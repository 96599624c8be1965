"""The chip: it walks its program, times its computes, and hands calls to its collective engines."""

from collections.abc import Generator, Hashable, Iterable

import simpy
from simpy.events import ProcessGenerator

from sim.engine.clock import TICKS, TickEnvironment, ticks
from sim.engine.cohort import Cohort
from sim.engine.fusion.executor import Executor, OpProgress
from sim.engine.fusion.segments import (
    ComputeRun,
    Instruction,
    Play,
    Segment,
    SegmentOp,
    SegmentTable,
    Skip,
)
from sim.engine.hardware.collective_engine import CollectiveEngine
from sim.engine.hardware.rendezvous import Mailbox, Rendezvous, Request, SentCall, StepBarrier
from sim.workloads.program import EndStep, Launch, ProcessGroups, Receive, Send, Sleep, Wait


class ChipAgent:
    """Stands for every rank of a cohort."""

    def __init__(
        self, env: TickEnvironment, cohort: Cohort, segments: SegmentTable, barrier: StepBarrier
    ) -> None:
        self.cohort = cohort
        self._env, self._segments, self._barrier = env, segments, barrier
        self.rendezvous: dict[ProcessGroups, Rendezvous] = {}
        self.mailbox = Mailbox(env)
        self._engines: dict[str, CollectiveEngine] = {}
        self._background: dict[Hashable, Request] = {}
        self.instruction: Instruction | None = None
        """What it is doing, or None once its program has ended."""
        self.began = 0
        """When it began that."""
        self.breaks = 0
        """How many ops that cannot be fused it has passed. Progress is judged by this."""

    def clock(self) -> float:
        """The time in seconds, as its program reads it between two ops."""
        return self.began / TICKS

    def run(self, start: int, program: Iterable[Instruction]) -> ProcessGenerator:
        env, cohort = self._env, self.cohort
        if start:
            yield env.timeout(start)
        self.began = start
        for self.instruction in program:
            match op := self.instruction:
                case ComputeRun():
                    yield from self._compute(op)
                case Play() if op.segment.lone_call:
                    request = Request(cohort, op.segment, self.began)
                    yield from self._wait_for(self._engine(op.segment).submit(request))
                case Play():
                    yield from self._play(op.segment, op.times)
                case Send() | Launch():
                    call = self._segments.single(op.collective)
                    request = self._engine(call).submit(Request(cohort, call, self.began, op))
                    self._background[op.tag if isinstance(op, Launch) else op] = request
                case Receive():
                    yield from self._receive(op)
                case Wait():
                    yield from self._wait_for(self._background[op.tag])
                case Sleep():
                    if (length := ticks(op.until_s) - self.began) > 0:
                        yield env.timeout(length)
                        cohort.ledger["idle"] += cohort.speed.uptime(self.began, env.now)
                case EndStep():
                    yield from self._end_step()
                case Skip():
                    yield env.timeout(op.length)
            self.began = env.now
            self.breaks += not isinstance(op, (ComputeRun, Play))
        self.instruction = None
        for engine in self._engines.values():
            if last := engine.unfinished:
                yield from self._wait_for(last)

    def _compute(self, work: ComputeRun) -> ProcessGenerator:
        """A change of speed rings the alarm, and the rest of the work takes the new speed."""
        speed, now = self.cohort.speed, self.began
        while (end := speed.end_of(self.began, work.amount)) > now:
            since, running = now, speed.current
            yield from speed.alarm.after(end - now)
            now = self._env.now
            if running:
                self.cohort.ledger["compute"] += now - since
        self.cohort.record(work.computes, self.began, end)

    def _play(self, segment: Segment, times: int) -> ProcessGenerator:
        """Play a segment of computes and calls together with the other chips in it.

        From its first call to its end they are in lockstep, so the last to arrive keeps the time.
        """
        env, request = self._env, Request(self.cohort, segment, self.began, None, times)
        if earlier := self._engine(segment).unfinished:  # calls on a stream keep their order
            yield from self._wait_for(earlier)
        rendezvous, own_alarm = self.rendezvous[segment.first.groups], self.cohort.speed.alarm
        if executor := rendezvous.arrive(request, env.now):
            for member in executor.members:
                member.speed.alarm = executor.alarm
            yield from executor.play(times, self._play_op)
            rendezvous.leave(env.now)
        else:
            yield request.done(self._env)
        self.cohort.speed.alarm = own_alarm

    def _play_op(self, executor: Executor, op: SegmentOp, progress: OpProgress) -> ProcessGenerator:
        """Play one op of a segment that cannot be fused now. It ends when its slowest chip does."""
        env, members = self._env, executor.members
        start = landed = progress.began
        if progress.landed is not None:
            landed = progress.landed
        elif op.call:
            yield self._engine(executor.segment).submit_segment_call(executor, op, progress)
            landed = env.now
        ends = [start] * len(members)
        while op.work:
            speeds = (member.speed for member in members)
            ends = [x.end_of(start, x.with_interference(op.work, start, landed)) for x in speeds]
            if max(ends) <= env.now:
                break
            yield from executor.alarm.after(max(ends) - env.now)
        for member, end in zip(members, ends, strict=True):
            up = member.speed.uptime
            executor.count(
                member,
                op,
                1,
                in_flight=landed - start,
                compute=up(start, end),
                exposed=up(end, landed),
                idle=up(max(end, landed), env.now),
            )
            if op.call:
                member.record(op.call, start, landed)
            if op.work:
                member.record(op.computes, start, end)

    def _receive(self, op: Receive) -> Generator[simpy.Event, SentCall, int]:
        """Waiting before the send has left is a bubble; after that, the send is exposed.

        Returns when the wait ends.
        """
        cohort, since = self.cohort, self.began
        found = self.mailbox.take((op.collective.groups, op.tag))
        call, left, landed = found if isinstance(found, SentCall) else (yield found)
        if landed <= since:
            return since
        cohort.ledger["bubble"] += cohort.speed.uptime(since, left)
        cohort.calls[call].exposed += cohort.speed.uptime(max(left, since), landed)
        return landed

    def _end_step(self) -> ProcessGenerator:
        yield self._barrier.arrive()
        if self._barrier.ends_a_pipeline:
            self.cohort.ledger["bubble"] += self.cohort.speed.uptime(self.began, self._env.now)

    def _wait_for(self, request: Request) -> ProcessGenerator:
        if not request.ended:
            cohort = self.cohort
            cohort.awaited_stream = request.segment.first.groups.stream
            cohort.waiting_since = self._env.now
            yield request.done(self._env)
            cohort.awaited_stream = None

    def _engine(self, segment: Segment) -> CollectiveEngine:
        """The engine of the stream that a segment starts on."""
        stream = segment.first.groups.stream
        if stream not in self._engines:
            self._engines[stream] = CollectiveEngine(self._env, self.rendezvous)
        return self._engines[stream]
