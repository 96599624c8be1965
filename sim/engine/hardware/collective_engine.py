"""The collective engine: it queues a chip's calls, meets its peers, and drives the phases."""

from collections.abc import Mapping
from typing import NamedTuple

import simpy
from simpy.events import ProcessGenerator

from sim.engine.clock import TickEnvironment
from sim.engine.fusion.executor import BlockedCall, Executor, OpProgress
from sim.engine.fusion.segments import SegmentOp
from sim.engine.hardware.rendezvous import Rendezvous, Request
from sim.workloads.program import Launch, ProcessGroups, Send


class _SegmentCall(NamedTuple):
    """A call inside a segment. The chips have met already, so it only needs driving."""

    executor: Executor
    op: SegmentOp
    progress: OpProgress
    done: simpy.Event


class CollectiveEngine:
    """Takes the calls of one stream of a chip, in order."""

    def __init__(
        self, env: TickEnvironment, rendezvous: Mapping[ProcessGroups, Rendezvous]
    ) -> None:
        self._env, self._rendezvous = env, rendezvous
        self._queue = simpy.Store(env)
        self._last: Request | None = None
        env.process(self.run())

    def submit(self, request: Request) -> Request:
        self._last = request
        self._queue.put(request)
        return request

    def submit_segment_call(
        self, executor: Executor, op: SegmentOp, progress: OpProgress
    ) -> simpy.Event:
        """Queue a call for which the chips have met already. Returns an event for its end."""
        done = self._env.event()
        self._queue.put(_SegmentCall(executor, op, progress, done))
        return done

    @property
    def unfinished(self) -> Request | None:
        """The last call in its queue, or None if it is idle."""
        return self._last if self._last and not self._last.ended else None

    def run(self) -> ProcessGenerator:
        while True:
            request = yield self._queue.get()
            if isinstance(request, _SegmentCall):
                yield from self._drive(request.executor, request.op, request.progress)
                request.done.succeed()
                continue
            rendezvous, start = self._rendezvous[request.segment.first.groups], self._env.now
            executor = rendezvous.arrive(request, start)  # the last to arrive drives
            if executor and rendezvous.islands:
                yield from self._exchange(rendezvous, executor)
            elif executor:
                for peer in rendezvous.waiting:
                    _call_started(peer, start)
                yield from executor.play(1, self._play_call)
                end = self._env.now
                for peer in rendezvous.leave(end):
                    _call_ended(peer, start, end)
                if isinstance(request.background, Send):
                    rendezvous.deliver(request.background, start, end)
            else:
                yield request.done(self._env)

    def _exchange(self, rendezvous: Rendezvous, executor: Executor) -> ProcessGenerator:
        """An island's part of an exchange, which starts and ends with the others' parts.

        It trickles out over the slow links between sites, and so slows no compute.
        """
        assert rendezvous.islands
        env, call = self._env, executor.segment.first
        yield from rendezvous.meet_islands(env)
        start = env.now
        yield from executor.play(1, self._play_call)
        own_end = env.now
        yield rendezvous.islands.arrive()
        for peer in rendezvous.leave(env.now):
            peer.cohort.calls[call].in_flight += env.now - own_end
            _count_exposed(peer, start, env.now)

    def _play_call(
        self, executor: Executor, op: SegmentOp, progress: OpProgress
    ) -> ProcessGenerator:
        """Drive a call that could not be fused, and count it for every cohort in it."""
        assert op.call
        yield from self._drive(executor, op, progress)
        for member in executor.members:
            executor.count(member, op, 1, in_flight=self._env.now - progress.began)
            member.record(op.call, progress.began, self._env.now)

    def _drive(self, executor: Executor, op: SegmentOp, progress: OpProgress) -> ProcessGenerator:
        """Run a call's phases in turn: each waits out its latency, and moves its bytes.

        A change of health rings the alarm. The phase then goes on over the route that it has now.
        """
        assert op.call
        env, arbiter, alarm = self._env, executor.arbiter, executor.alarm
        communicator = executor.communicators[op.call.groups]
        flows = communicator.flows(op.call, op.count)
        elapsed, moved = progress.elapsed, progress.moved
        for phase in range(progress.phase, len(flows)):
            work, started = flows[phase].work - moved, elapsed > 0
            while True:
                flow, now = communicator.flows(op.call, op.count)[phase], env.now
                latency = flow.latency - elapsed
                if started and latency <= 0 and not work:
                    break
                if communicator.blocked(flow):
                    since = executor.blocked.since if executor.blocked else now
                    executor.blocked = BlockedCall(op.call, flow, since)
                    yield from alarm.on(env.event())
                    continue
                executor.blocked, started = None, True
                if flow.load and work and (flow.overlapped or latency <= 0):
                    active = arbiter.start(flow.load, work)
                    yield from alarm.on(active.done)
                    work = arbiter.stop(active)
                elif latency > 0:
                    yield from alarm.after(latency)
                elapsed += env.now - now
            elapsed = moved = 0


def _call_started(request: Request, now: int) -> None:
    if request.segment.first.groups.axis == "dp":
        request.cohort.count_dp_call(1, now)
    if isinstance(request.background, Launch):
        request.cohort.speed.count_background_call(1)


def _call_ended(request: Request, start: int, now: int) -> None:
    _count_exposed(request, start, now)
    if request.segment.first.groups.axis == "dp":
        request.cohort.count_dp_call(-1, now)
    if isinstance(request.background, Launch):
        request.cohort.speed.count_background_call(-1)


def _count_exposed(request: Request, start: int, now: int) -> None:
    """A call that has ended was exposed for as long as the chip was waiting for its engine."""
    cohort, call = request.cohort, request.segment.first
    if cohort.awaited_stream == call.groups.stream:
        cohort.calls[call].exposed += cohort.speed.uptime(max(start, cohort.waiting_since), now)
