"""Plays a segment as one timeout while nothing disturbs it, and op by op when something does."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from simpy.events import ProcessGenerator

from sim.engine.clock import TICKS, Alarm, seconds
from sim.engine.cohort import Cohort
from sim.engine.fusion.segments import Segment, SegmentOp
from sim.engine.fusion.timetable import TimedFlow, Timetable
from sim.engine.sharing.arbiter import Arbiter
from sim.engine.sharing.communicator import Communicator, FoldedFlow
from sim.workloads.program import Collective, ProcessGroups

_MAX_BACKOFF = 63


class OpProgress(NamedTuple):
    """How far an op had come when its segment was interrupted."""

    began: int
    phase: int = 0
    """The phase of its call that was under way."""
    elapsed: int = 0
    """The ticks that this phase had run."""
    moved: int = 0
    """The work that it had done."""
    landed: int | None = None
    """When the call ended, if it had."""


class BlockedCall(NamedTuple):
    """A call whose phase waits for a chip or a link that is down."""

    call: Collective
    flow: FoldedFlow
    since: int


PlayOp = Callable[["Executor", SegmentOp, OpProgress], ProcessGenerator]
"""An agent's way to play one op, or the rest of one."""


class Executor:
    """One segment, for the cohorts that meet in it. It runs inside the agent that calls `play`."""

    def __init__(
        self,
        segment: Segment,
        members: Sequence[Cohort],
        communicators: Mapping[ProcessGroups, Communicator],
        arbiter: Arbiter,
        fuse: bool,
    ) -> None:
        self.segment, self.members, self.communicators = segment, members, communicators
        self.arbiter, self._env, self._fuse = arbiter, arbiter.env, fuse
        self.alarm = Alarm(self._env)
        """Rung by other traffic on its links, and by a change of health or of speed."""
        self.blocked: BlockedCall | None = None
        self._computes = any(op.computes for op in segment.ops)
        self._current: dict[tuple[int, ...], Timetable | None] = {}
        self._timetables: list[Timetable] = []
        self._backoff = self._ops_until_retry = 0
        self._followed = [member for member in members if member.timeline_room]
        for groups in dict.fromkeys(op.call.groups for op in segment.ops if op.call):
            communicators[groups].listeners.append(self._health_changed)

    def _health_changed(self) -> None:
        self._current.clear()
        self.alarm.ring()

    def play(self, times: int, play_op: PlayOp) -> ProcessGenerator:
        """Play the segment so many times. Ops that cannot be fused go to `play_op`."""
        env, arbiter, ops = self._env, self.arbiter, self.segment.ops
        index, last = 0, len(ops) * times
        while index < last:
            self._ops_until_retry -= 1
            timetable = self._timetable() if self._ops_until_retry < 0 else None
            if timetable and arbiter.reserve(timetable.mask, self.alarm):
                now = env.now
                origin = now - timetable.start(index) if index else now
                end = origin + timetable.duration * times
                yield from self.alarm.after(end - now)
                arbiter.release(self.alarm)
                first, index = index, last if env.now == end else timetable.op_at(env.now - origin)
                self._passed(timetable, origin, range(first, index))
                if index == last:
                    self._backoff = 0
                    return
                # Back off, so that two segments on one link do not keep interrupting each other.
                self._ops_until_retry = self._backoff = min(2 * self._backoff + 1, _MAX_BACKOFF)
                flows = timetable.flows[ops[index % len(ops)]]
                progress = self._progress(flows, origin + timetable.start(index))
            else:
                progress = OpProgress(env.now)
            yield from play_op(self, ops[index % len(ops)], progress)
            index += 1

    def play_ahead(self, start: int, times: int) -> int:
        """Count the segment as played from `start`, if nothing can disturb it. Returns its end."""
        timetable = self._timetables[0] if self._timetables else self._timetable()
        assert timetable
        indices = range(len(timetable.ops) * times)
        for link, bursts in timetable.play(indices):
            link.counter.add(start / TICKS, bursts)
        if self._followed:
            self._record(timetable, start, indices)
        return start + timetable.duration * times

    def _timetable(self) -> Timetable | None:
        """The times at the present speeds and health, or None if something is down."""
        # A segment with no computes has one dummy speed for all its members.
        speeds = tuple([x.speed.current for x in self.members]) if self._computes else (1,)
        if speeds not in self._current:
            self._current[speeds] = None
            if self._fuse and min(speeds) and (flows := self._timed_flows()):
                timetable = Timetable(self.segment, flows, speeds, self.members[0].speed)
                self._timetables.append(timetable)
                self._current[speeds] = timetable
        return self._current[speeds]

    def _timed_flows(self) -> dict[SegmentOp, list[TimedFlow]] | None:
        found: dict[SegmentOp, list[TimedFlow]] = {op: [] for op in self.segment.ops}
        for op, timed in found.items():
            if op.call:
                communicator = self.communicators[op.call.groups]
                for flow in communicator.flows(op.call, op.count):
                    if communicator.blocked(flow):
                        return None
                    rate = self.arbiter.rates.alone(flow.load) if flow.load else 0
                    timed.append(TimedFlow.of(flow, rate))
        return found

    def _passed(self, timetable: Timetable, origin: int, indices: range) -> None:
        """These ops have been played fused: tell the links, and keep them for the timeline."""
        origin_s = origin / TICKS
        for link, bursts in timetable.play(indices):
            link.carry(origin_s, bursts)
        if self._followed:
            self._record(timetable, origin, indices)

    def _record(self, timetable: Timetable, origin: int, indices: range) -> None:
        for member in self._followed:
            speed = timetable.speeds[self.members.index(member) if self._computes else 0]
            timed = timetable.timed(indices[: member.timeline_room], speed)
            member.timed_segments.append((origin, timed))
            member.timeline_room = max(member.timeline_room - len(timed.ops), 0)
        self._followed = [member for member in self._followed if member.timeline_room]

    def _progress(self, flows: Sequence[TimedFlow], began: int) -> OpProgress:
        """How far the interrupted op has come. Its links are told what it has moved so far."""
        start = began
        for phase, (flow, rate, lag, transfer, length) in enumerate(flows):
            elapsed = self._env.now - start
            moving = min(max(elapsed - lag, 0), transfer)
            moved = min(flow.work, moving * rate)
            if flow.load and moved:
                flow.load.ran(seconds(start + lag), seconds(start + lag + moving), moved, rate)
            if elapsed < length:
                return OpProgress(began, phase, elapsed, moved)
            start += length
        return OpProgress(began, landed=start)

    def count(
        self,
        member: Cohort,
        op: SegmentOp,
        times: int,
        *,
        in_flight: int,
        compute: int = 0,
        exposed: int = 0,
        idle: int = 0,
    ) -> None:
        """Add an op's ticks, so many times over, to a member's counters."""
        if op.call:
            counters = member.calls[op.call]
            counters.count += times * op.count
            counters.in_flight += times * in_flight
            counters.exposed += times * exposed
        if compute:
            member.ledger["compute"] += times * compute
        if op.next_call:
            member.calls[op.next_call].peer_wait += times * idle

    def count_fused(self) -> None:
        """Bring the members' counters up to date with all that was played fused."""
        for timetable in self._timetables:
            speeds = timetable.speeds if self._computes else (1,) * len(self.members)
            for op, times in timetable.take_played().items():
                in_flight = timetable.in_flight[op]
                for member, speed in zip(self.members, speeds, strict=True):
                    compute = timetable.compute_time(op, speed)
                    # Of a lone call, only the engine knows whether the chip was waiting.
                    exposed = 0 if self.segment.lone_call else max(in_flight - compute, 0)
                    idle = timetable.length[op] - max(in_flight, compute)
                    ticks = {"compute": compute, "exposed": exposed, "idle": idle}
                    self.count(member, op, times, in_flight=in_flight, **ticks)
