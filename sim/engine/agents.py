"""The chip and collective-engine processes, and the job that they belong to."""

from collections import defaultdict, deque
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import simpy

from sim.engine.arbiter import Arbiter
from sim.engine.clock import Clock, Process, seconds, ticks
from sim.engine.cohorts import Cohort
from sim.engine.pieces import Cutter, Loop, Piece, Shelf, Step
from sim.engine.runs import Run
from sim.engine.teams import Team
from sim.engine.traffic import Tenant
from sim.spec.errors import ScenarioError
from sim.workloads.program import (
    Collective,
    EndStep,
    Launch,
    ProcessGroups,
    Receive,
    Send,
    Sleep,
    Wait,
)


def describe(call: Collective) -> str:
    return f"{call.op} ({call.purpose}, {call.size_bytes:,.0f} B)"


@dataclass(eq=False, slots=True)
class Request:
    """A piece that a chip has handed to an engine."""

    engine: "Engine"
    piece: Piece
    op: Launch | Send | None
    """None if the chip waits for it."""
    done: simpy.Event
    submitted: int
    times: int
    reached: int = 0
    """When it came to the head of the queue."""


@dataclass(eq=False)
class Meeting:
    """Where the engines of a team's cohorts wait for each other."""

    team: Team
    callers: list["Chip"]
    targets: list["Chip"]
    arrived: list[Request] = field(default_factory=list)
    runs: dict[Piece, Run] = field(default_factory=dict)
    playing: Run | None = None


class JobState:
    """What the chips of one job share."""

    def __init__(self, tenant: Tenant, arbiter: Arbiter, fuse: bool) -> None:
        self.tenant, self.arbiter, self.env, self.fuse = tenant, arbiter, arbiter.env, fuse
        self.shelf = Shelf()
        self.chips: list[Chip] = []
        self.meetings: list[Meeting] = []
        self.start = self.end = ticks(tenant.job.start)
        """`end` is when it last got anywhere."""
        self.step_ends: list[int] = []
        self.finished = self.env.event()
        self.reason: str | None = None
        """Why it failed."""
        self.pipelined = any(traffic.sends for traffic in tenant.traffic)
        self._barrier = self.env.event()
        self._at_barrier = self._done = 0

    def end_step(self) -> simpy.Event:
        barrier = self._barrier
        self._at_barrier += 1
        if self._at_barrier == len(self.chips):
            self._barrier, self._at_barrier = self.env.event(), 0
            self.step_ends.append(self.env.now)
            barrier.succeed()
        return barrier

    def leave(self) -> None:
        self._done += 1
        if self._done == len(self.chips):
            self.end = self.env.now
            self.finished.succeed()


class Chip:
    """Walks a cohort's program: it computes, hands calls to its engines, and waits."""

    def __init__(self, job: JobState, cohort: Cohort) -> None:
        self.job, self.cohort, self.env = job, cohort, job.env
        self.meetings: dict[ProcessGroups, Meeting] = {}
        self.engines: dict[str, Engine] = {}
        self.awaits: Request | Receive | EndStep | None = None
        self.since = 0
        """When it began to wait."""
        self.breaks = 0
        """How many operations that cannot be fused it has passed."""
        self._launched: dict[Hashable, Request] = {}
        self._mail: dict[Hashable, int] = defaultdict(int)
        self._delivery: simpy.Event | None = None

    def run(self, cutter: Cutter) -> Process:
        env, job, cohort = self.env, self.job, self.cohort
        if job.start:
            yield env.timeout(job.start)
        program = job.tenant.workload.programs[cohort.role]
        for item in cutter.items(program.ops(lambda: seconds(env.now))):
            match item:
                case Step():
                    yield from self._compute(item)
                case Piece():
                    yield self._wait(self._submit(item, None))
                case Loop():
                    yield self._wait(self._submit(item.piece, None, item.times))
                case Send():
                    self._launched[item] = self._submit(job.shelf.single(item.collective), item)
                case Receive():
                    yield from self._receive(item)
                case Launch():
                    self._launched[item.tag] = self._submit(job.shelf.single(item.collective), item)
                case Wait():
                    if not (request := self._launched[item.tag]).done.triggered:
                        yield self._wait(request)
                case Sleep():
                    if (length := ticks(item.until_s) - env.now) > 0:
                        yield env.timeout(length)
                        cohort.ledger["idle"] += cohort.up(env.now - length, env.now)
                case EndStep():
                    self.awaits, self.since = item, env.now
                    yield job.end_step()
                    if job.pipelined:
                        cohort.ledger["bubble"] += cohort.up(self.since, env.now)
            self.awaits, job.end = None, env.now
            self.breaks += not isinstance(item, (Step, Piece))
        for engine in self.engines.values():
            if engine.queue:
                yield self._wait(engine.queue[-1])
        self.awaits = None
        job.leave()

    def _compute(self, step: Step) -> Process:
        env, cohort = self.env, self.cohort
        start = env.now
        while (end := cohort.finish(start, step.work)) > (began := env.now):
            running = cohort.speed
            yield from cohort.alarm.until(end)
            if running:
                cohort.ledger["compute"] += env.now - began
        cohort.record(step.computes, start, end)

    def _submit(self, piece: Piece, op: Launch | Send | None, times: int = 1) -> Request:
        stream = piece.first.groups.stream
        engine = self.engines.get(stream) or self.engines.setdefault(stream, Engine(self))
        return engine.submit(Request(engine, piece, op, self.env.event(), self.env.now, times))

    def _wait(self, request: Request) -> simpy.Event:
        self.awaits, self.since = request, self.env.now
        return request.done

    def _receive(self, op: Receive) -> Process:
        key = (op.collective.groups, op.tag)
        if not self._mail[key]:
            self.awaits, self.since, self._delivery = op, self.env.now, self.env.event()
            sent = max((yield self._delivery), self.since)
            self.cohort.ledger["bubble"] += self.cohort.up(self.since, sent)
            self.cohort.calls[op.collective].exposed += self.cohort.up(sent, self.env.now)
        self._mail[key] -= 1

    def deliver(self, send: Send, sent: int) -> None:
        key, op = (send.collective.groups, send.tag), self.awaits
        self._mail[key] += 1
        if self._delivery and isinstance(op, Receive) and (op.collective.groups, op.tag) == key:
            self._delivery.succeed(sent)
            self._delivery = None


class Engine:
    """Takes one stream's calls in order. It meets its peers; the last to arrive drives the call."""

    def __init__(self, chip: Chip) -> None:
        self.chip, self.env = chip, chip.env
        self.queue: deque[Request] = deque()
        self._wake: simpy.Event | None = None
        self.env.process(self.run())

    def submit(self, request: Request) -> Request:
        self.queue.append(request)
        if self._wake:
            self._wake.succeed()
            self._wake = None
        return request

    def run(self) -> Process:
        while True:
            if not self.queue:
                self._wake = self.env.event()
                yield self._wake
            request = self.queue[0]
            request.reached = self.env.now
            meeting = self.chip.meetings[request.piece.first.groups]
            meeting.arrived.append(request)
            if len(meeting.arrived) < len(meeting.callers):
                yield request.done
            else:
                yield from self._drive(meeting, request)

    def _drive(self, meeting: Meeting, request: Request) -> Process:
        piece, job, start = request.piece, self.chip.job, self.env.now
        requests, meeting.arrived = meeting.arrived, []
        if (run := meeting.runs.get(piece)) is None:
            teams = {groups: place.team for groups, place in self.chip.meetings.items()}
            cohorts = [chip.cohort for chip in meeting.callers]
            run = meeting.runs[piece] = Run(piece, cohorts, teams, job.arbiter, job.fuse)
        for other in requests:
            if other.piece is not piece or other.times != request.times:
                raise _disagreement(other, request)
            other.engine._begin(other, run)
        meeting.playing = run
        yield from run.play(request.times)
        meeting.playing, job.end = None, self.env.now
        for other in requests:
            other.engine._end(other, start)
        if isinstance(request.op, Send):
            for chip in meeting.targets:
                chip.deliver(request.op, start)

    def _begin(self, request: Request, run: Run) -> None:
        cohort = self.chip.cohort
        if not request.piece.plain:
            cohort.playing = run.alarm
        elif request.piece.first.groups.axis == "dp":
            cohort.syncing(1)
        if isinstance(request.op, Launch):
            cohort.launched(1)

    def _end(self, request: Request, start: int) -> None:
        chip, cohort, call = self.chip, self.chip.cohort, request.piece.first
        account = cohort.calls[call]
        account.queued += request.reached - request.submitted
        account.peer_wait += start - request.reached
        if not request.piece.plain:
            cohort.playing = None
        else:
            if isinstance(chip.awaits, Request) and chip.awaits.engine is self:
                account.exposed += cohort.up(max(start, chip.since), self.env.now)
            if call.groups.axis == "dp":
                cohort.syncing(-1)
        if isinstance(request.op, Launch):
            cohort.launched(-1)
        self.queue.popleft()
        request.done.succeed()


def _disagreement(one: Request, other: Request) -> ScenarioError:
    ranks = [request.engine.chip.cohort.rank for request in (one, other)]
    return ScenarioError(
        f'in job "{one.engine.chip.job.tenant.job.name}", rank {ranks[0]} calls '
        f"{describe(one.piece.first)} where rank {ranks[1]} calls {describe(other.piece.first)}. "
        "The ranks of a group must make the same calls in the same order."
    )


def start(env: Clock, job: JobState, grain: Mapping[ProcessGroups, int]) -> None:
    """Start a job's chips. Those whose groups meet alike share their cut of the program."""
    crews: dict[tuple[Chip, ...], int] = {}
    crew = {
        meeting: crews.setdefault(tuple(meeting.callers), len(crews))
        for meeting in job.meetings
        if len({chip.cohort.role for chip in meeting.callers}) == 1
    }
    cutters: dict[Hashable, Cutter] = {}
    for chip in job.chips:
        seen: dict[int, int] = {}
        numbers = {
            groups: seen.setdefault(crew[meeting], len(seen)) if meeting in crew else None
            for groups, meeting in chip.meetings.items()
        }
        key = (chip.cohort.role, *numbers.items())
        if key not in cutters:
            launched = job.tenant.workload.programs[chip.cohort.role].step.launched
            cutters[key] = Cutter(job.shelf, numbers, launched, grain)
        env.process(chip.run(cutters[key]))
