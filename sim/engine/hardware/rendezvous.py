"""Where ranks wait for each other: before a call, for a send, and at the end of a step."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import simpy
from simpy.events import ProcessGenerator

from sim.engine.clock import TickEnvironment
from sim.engine.cohort import Cohort
from sim.engine.fusion.executor import Executor
from sim.engine.fusion.segments import Segment
from sim.engine.sharing.communicator import Communicator
from sim.spec.errors import ScenarioError
from sim.workloads.program import Collective, Launch, Send


class SentCall(NamedTuple):
    """A send, as its receiver sees it."""

    call: Collective
    left: int
    landed: int


class Mailbox:
    """The sends that have reached a chip before it asked for them, by their groups and tag."""

    def __init__(self, env: TickEnvironment) -> None:
        self._env = env
        self._arrived: dict[Hashable, deque[SentCall]] = defaultdict(deque)
        self._awaited: dict[Hashable, simpy.Event] = {}

    def put(self, key: Hashable, sent: SentCall) -> None:
        if awaited := self._awaited.pop(key, None):
            awaited.succeed(sent)
        else:
            self._arrived[key].append(sent)

    def take(self, key: Hashable) -> SentCall | simpy.Event:
        """The next send if it is here, or else an event that has it as its value."""
        if arrived := self._arrived.get(key):
            return arrived.popleft()
        awaited = self._awaited[key] = self._env.event()
        return awaited


def describe(call: Collective) -> str:
    return f"{call.op} ({call.purpose}, {call.size_bytes:,.0f} B)"


@dataclass(eq=False, slots=True)
class Request:
    """A cohort's call, or a segment that starts with one."""

    cohort: Cohort
    segment: Segment
    submitted: int
    background: Launch | Send | None = None
    """The op that asked for it, if the chip goes on without waiting."""
    times: int = 1
    arrived: int = 0
    """When the calls before it had ended."""
    ended: bool = False
    awaited: simpy.Event | None = None

    def done(self, env: TickEnvironment) -> simpy.Event:
        """An event for its end. Most sends need none, so it is made only on demand."""
        self.awaited = self.awaited or env.event()
        return self.awaited


class Rendezvous:
    """Gathers one request from each cohort that calls on a communicator."""

    def __init__(
        self,
        job: str,
        communicator: Communicator,
        callers: Sequence[Cohort],
        receivers: Sequence[Mailbox],
        new_executor: Callable[[Segment, Sequence[Cohort]], Executor],
    ) -> None:
        self.communicator, self.callers = communicator, callers
        self._job, self._receivers, self._new_executor = job, receivers, new_executor
        self.waiting: list[Request] = []
        self.executors: dict[Segment, Executor] = {}
        self.playing: Executor | None = None
        self._met_at = self.last_end = self.calls_ended = 0
        self.islands: StepBarrier | None = None
        """If its calls are exchanges: where the islands wait for each other, before and after."""

    def arrive(self, request: Request, now: int) -> Executor | None:
        """The last to arrive gets the executor, and plays it for all. The others await `done`."""
        request.arrived, segment = now, request.segment
        self.waiting.append(request)
        if len(self.waiting) < len(self.callers):
            return None
        for other in self.waiting:
            if other.segment is not segment or other.times != request.times:
                raise ScenarioError(
                    f'in job "{self._job}", rank {other.cohort.rank} calls '
                    f"{describe(other.segment.first)} where rank {request.cohort.rank} calls "
                    f"{describe(segment.first)}. The ranks of a group must make the same calls in "
                    "the same order."
                )
        self.playing, self._met_at = self.executor(segment), now
        return self.playing

    def meet_islands(self, env: TickEnvironment) -> ProcessGenerator:
        """The wait for the other islands counts as one for peers."""
        assert self.islands
        yield self.islands.arrive()
        self._met_at = env.now

    def executor(self, segment: Segment) -> Executor:
        if (executor := self.executors.get(segment)) is None:
            executor = self.executors[segment] = self._new_executor(segment, self.callers)
        return executor

    def leave(self, now: int) -> list[Request]:
        """The segment has ended. Ends every request, counts its waits, and returns them all."""
        requests, self.waiting, self.playing, self.last_end = self.waiting, [], None, now
        self.calls_ended += 1
        for request in requests:
            counters = request.cohort.calls[request.segment.first]
            counters.queued += request.arrived - request.submitted
            counters.peer_wait += self._met_at - request.arrived
            request.ended = True
            if request.awaited:
                request.awaited.succeed()
        return requests

    def deliver(self, send: Send, left: int, landed: int) -> None:
        sent = SentCall(send.collective, left, landed)
        for mailbox in self._receivers:
            mailbox.put((send.collective.groups, send.tag), sent)


class StepBarrier:
    """Where all chips of a job wait for each other at the end of a step."""

    def __init__(self, env: TickEnvironment, cohorts: int, *, ends_a_pipeline: bool) -> None:
        self._env, self._cohorts = env, cohorts
        self.ends_a_pipeline = ends_a_pipeline
        """If so, waiting here is part of the bubble."""
        self.step_ends: list[int] = []
        self._open, self._arrived = env.event(), 0

    def arrive(self) -> simpy.Event:
        """An event for when the last chip has arrived."""
        opened = self._open
        self._arrived += 1
        if self._arrived == self._cohorts:
            self._open, self._arrived = self._env.event(), 0
            self.step_ends.append(self._env.now)
            opened.succeed()
        return opened
