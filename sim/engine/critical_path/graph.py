"""One step of a job's programs, as a graph of what waits for what."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cache
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np

from sim.spec.errors import ScenarioError
from sim.workloads.program import (
    Block,
    Collective,
    Communicate,
    Compute,
    Launch,
    Op,
    ProcessGroups,
    Program,
    Receive,
    Repeat,
    Send,
    Wait,
    Workload,
)

START = 0
"""The node at which every role starts."""


class Duration(NamedTuple):
    """Ops in a row that wait for nothing outside their own stage and replica set."""

    role: int
    compute_s: float
    """At a healthy chip's speed, apart from the computes beside calls."""
    calls: tuple[tuple[Collective, float, int], ...]
    """Each call, the seconds of compute beside it, and how often it is made."""


@dataclass(slots=True)
class StepNode:
    """It starts when all of `after` have ended, and lasts its duration."""

    after: list[int]
    duration: int | None = None
    """An index into `StepGraph.durations`."""
    joins_sets: bool = False
    """Whether it also waits for the other replica sets."""
    background: int | None = None
    """The last call launched before it, which slows its computes while it runs."""

    @property
    def needs(self) -> list[int]:
        """The nodes whose times must be known first."""
        return self.after if self.background is None else [*self.after, self.background]


@dataclass
class StepGraph:
    """Each role is followed once. Its replica sets differ only in the numbers put into a walk."""

    nodes: dict[int, StepNode]
    """Each comes after those that it waits for. The last is the end of the step."""
    durations: list[Duration]


def step_graph(workload: Workload) -> StepGraph:
    builder = _GraphBuilder(workload)
    ends = [_RoleTracer(builder, role).trace(x) for role, x in enumerate(workload.programs)]
    end = builder.add(StepNode([node for nodes in ends for node in nodes]))
    order = [*(x for x in _in_order(builder.nodes) if x != end), end]
    return StepGraph({x: builder.nodes[x] for x in order}, list(builder.durations))


class _Reach(NamedTuple):
    """Whom a call on some groups waits for."""

    other_sets: bool
    other_roles: bool


class _GraphBuilder:
    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.nodes = [StepNode([])]
        self.durations: dict[Duration, int] = {}
        self._meetings: dict[Hashable, int] = {}
        self.reach = cache(self._reach)

    def add(self, node: StepNode) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def duration(self, duration: Duration) -> int:
        return self.durations.setdefault(duration, len(self.durations))

    def meeting(self, key: Hashable) -> int:
        """A node that several roles refer to. Whichever comes first makes it."""
        if key not in self._meetings:
            self._meetings[key] = self.add(StepNode([]))
        return self._meetings[key]

    def _reach(self, groups: ProcessGroups) -> _Reach:
        """The groups of one `ProcessGroups` are alike in this, so the first speaks for all."""
        ranks, workload = groups.ranks[0], self.workload
        return _Reach(*(bool(np.ptp(x[ranks])) for x in (workload.replica_set, workload.role)))


@dataclass
class _Sum:
    """The ops since the last node."""

    compute_s: float = 0.0
    calls: Counter[tuple[Collective, float]] = field(default_factory=Counter)

    def add(self, other: "_Sum", times: int = 1) -> None:
        self.compute_s += other.compute_s * times
        for key, count in other.calls.items():
            self.calls[key] += count * times


class _RoleTracer:
    """Adds one role's nodes. Ops that wait for nothing are summed into one."""

    def __init__(self, builder: _GraphBuilder, role: int) -> None:
        self._builder, self._role = builder, role
        self._now = START
        self._pending = _Sum()
        self._streams: dict[str, int] = {}
        """The last background call on each stream."""
        self._tags: dict[Hashable, int] = {}
        self._launched: int | None = None
        self._counts: Counter[Hashable] = Counter()
        self._sums: dict[Block, _Sum | None] = {}
        self._busy_streams: set[str] = set()

    def trace(self, program: Program) -> list[int]:
        """Returns the nodes with which the role ends."""
        self._busy_streams = {groups.stream for groups in program.step.launched}
        if program.step_ops is None:  # it decides as it goes, so only its totals are known
            calls = Counter({(call, 0.0): count for call, count in program.step.calls.items()})
            self._pending = _Sum(program.step.compute_s, +calls)
        else:
            self._follow(program.step_ops)
        return [self._flush(), *self._streams.values()]

    def _follow(self, ops: Iterable[Op]) -> None:
        for op in ops:
            match op:
                case Compute():
                    self._pending.compute_s += op.seconds
                case Communicate() if self._is_local(op.collective):
                    self._pending.calls[_with_beside(op)] += 1
                case Communicate():
                    self._now = self._call(*_with_beside(op))
                case Block():
                    self._repeat(op, 1)
                case Repeat():
                    self._repeat(op.block, op.times)
                case Launch():
                    node = self._tags[op.tag] = self._call(op.collective)
                    self._streams[op.collective.groups.stream] = node
                    if not self._builder.reach(op.collective.groups).other_roles:
                        self._launched = node
                case Send():
                    node = self._tags[op] = self._call(op.collective)
                    self._streams[op.collective.groups.stream] = node
                    self._builder.nodes[self._mailbox(op)].after.append(node)
                case Receive():
                    self._wait_for(self._mailbox(op))
                case Wait():
                    self._wait_for(self._tags[op.tag])

    def _is_local(self, call: Collective) -> bool:
        return not (
            any(self._builder.reach(call.groups)) or call.groups.stream in self._busy_streams
        )

    def _repeat(self, block: Block, times: int) -> None:
        if (total := self._sum(block)) is not None:
            self._pending.add(total, times)
        else:
            for _ in range(times):
                self._follow(block.ops)

    def _sum(self, block: Block) -> _Sum | None:
        """A block's total, or None if something in it waits."""
        if block not in self._sums:
            tally, self._sums[block] = block.tally, None
            if not tally.breaks and all(map(self._is_local, tally.calls)):
                outer, self._pending = self._pending, _Sum()
                for op, times in Counter(block.ops).items():
                    if isinstance(op, Block):
                        self._repeat(op, times)
                    else:
                        self._follow([op] * times)
                self._sums[block], self._pending = self._pending, outer
        return self._sums[block]

    def _flush(self) -> int:
        """Make a node of the pending ops. Returns the node after which the chip is free."""
        pending, builder = self._pending, self._builder
        if pending.compute_s or pending.calls:
            calls = tuple((*key, count) for key, count in pending.calls.items())
            duration = builder.duration(Duration(self._role, pending.compute_s, calls))
            background = self._launched if builder.workload.interference else None
            self._now = builder.add(StepNode([self._now], duration, background=background))
            self._pending = _Sum()
        return self._now

    def _wait_for(self, node: int) -> None:
        self._now = self._builder.add(StepNode([self._flush(), node]))
        if node == self._launched:
            self._launched = None

    def _call(self, call: Collective, beside_s: float = 0.0) -> int:
        """A call that waits for the calls before it on its stream, and then for its group."""
        builder, groups = self._builder, call.groups
        after = [self._flush(), self._streams.get(groups.stream, START)]
        reach = _Reach(False, False) if call.op == "send" else builder.reach(groups)
        if reach.other_roles:
            meeting = builder.meeting(self._numbered(groups))
            builder.nodes[meeting].after += after
            after = [meeting]
        duration = builder.duration(Duration(self._role, 0.0, ((call, beside_s, 1),)))
        return builder.add(StepNode(after, duration, reach.other_sets))

    def _mailbox(self, op: Send | Receive) -> int:
        """The node at which the n-th send with these groups and this tag has arrived."""
        *_, count = self._numbered((isinstance(op, Send), op.collective.groups, op.tag))
        return self._builder.meeting((op.collective.groups, op.tag, count))

    def _numbered(self, key: Hashable) -> tuple[Hashable, int]:
        self._counts[key] += 1
        return key, self._counts[key]


def _with_beside(op: Communicate) -> tuple[Collective, float]:
    return op.collective, op.beside.seconds if op.beside else 0.0


def _in_order(nodes: list[StepNode]) -> list[int]:
    """The nodes, each after those that it waits for."""
    sorter = TopologicalSorter({index: node.needs for index, node in enumerate(nodes)})
    try:
        return list(sorter.static_order())
    except CycleError:
        raise ScenarioError("the ranks of this job wait for each other for ever.") from None
