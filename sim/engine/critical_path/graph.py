"""One step of a job's programs, as a graph of what waits for what."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cache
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
_NO_TIME = 0
"""The index of the empty duration."""


class Duration(NamedTuple):
    """Ops in a row that wait for nothing outside their own stage and replica set."""

    role: int
    compute_s: float
    """At a healthy chip's speed, apart from the computes beside calls."""
    calls: tuple[tuple[Collective, float, int], ...]
    """Each call, the seconds of compute beside it, and how often it is made."""


class StepNode(NamedTuple):
    """It starts when two earlier nodes, which may be one, have ended, and lasts its duration."""

    first: int
    second: int
    duration: int
    """An index into `StepGraph.durations`."""
    joins_sets: bool = False
    """Whether it also waits for the other replica sets."""
    background: int | None = None
    """The last call launched before it, which slows its computes while it runs."""


@dataclass
class StepGraph:
    """Each role is followed once. Its replica sets differ only in the numbers put into a walk."""

    nodes: list[StepNode]
    """They count from 1, after `START`. The last is the end of the step."""
    durations: list[Duration]


def step_graph(workload: Workload) -> StepGraph:
    builder = _GraphBuilder(workload)
    ends = [_RoleTracer(builder, role).trace(x) for role, x in enumerate(workload.programs)]
    end = builder.add(_Draft([node for nodes in ends for node in nodes]))
    drafts, nodes, final = builder.nodes, list[StepNode](), {START: START}
    for index in _in_order(drafts):
        draft = drafts[index]
        first, *others = {final[x] for x in draft.after} - {START} or {START}
        idle = draft.duration == _NO_TIME and not draft.joins_sets
        for other in others if idle else others[1:]:
            nodes.append(StepNode(first, other, _NO_TIME))
            first = len(nodes)
        if not idle:
            second = others[0] if others else first
            background = None if draft.background is None else final[draft.background]
            nodes.append(StepNode(first, second, draft.duration, draft.joins_sets, background))
            first = len(nodes)
        final[index] = first
    nodes.append(StepNode(final[end], final[end], _NO_TIME))
    return StepGraph(nodes, list(builder.durations))


@dataclass(slots=True)
class _Draft:
    """A `StepNode` that may wait for any number of nodes, some of which are traced later."""

    after: list[int]
    duration: int = _NO_TIME
    joins_sets: bool = False
    background: int | None = None


class _Reach(NamedTuple):
    """Whom a call on some groups waits for."""

    other_sets: bool
    other_roles: bool


@dataclass(slots=True)
class _Sum:
    """Computes and blocking calls in a row."""

    compute_s: float = 0.0
    calls: dict[tuple[Collective, float], int] = field(default_factory=dict)
    """How often each call is made, with so many seconds of compute beside it."""

    def add(self, other: "_Sum", times: int) -> None:
        self.compute_s += other.compute_s * times
        calls = self.calls
        for key, count in other.calls.items():
            calls[key] = calls.get(key, 0) + count * times

    def add_call(self, op: Communicate, times: int = 1) -> None:
        key = _with_beside(op)
        self.calls[key] = self.calls.get(key, 0) + times

    def duration(self, role: int = 0) -> Duration:
        return Duration(role, self.compute_s, tuple((*key, n) for key, n in self.calls.items()))


class BlockSums:
    """Sums each block once. `waits` says whether a call on some groups waits for other clocks."""

    def __init__(self, waits: Callable[[ProcessGroups], bool] = lambda _: False) -> None:
        self._waits = waits
        self._sums: dict[Block, _Sum | None] = {}

    def __call__(self, block: Block) -> _Sum | None:
        """None if anything in it waits, or runs in the background."""
        if block not in self._sums:
            self._sums[block] = self._new_sum(block)
        return self._sums[block]

    def _new_sum(self, block: Block) -> _Sum | None:
        total = _Sum()
        for op, times in Counter(block.ops).items():
            if isinstance(op, Compute):
                total.compute_s += op.seconds * times
            elif isinstance(op, Communicate) and not self._waits(op.collective.groups):
                total.add_call(op, times)
            elif isinstance(op, Block) and (inner := self(op)) is not None:
                total.add(inner, times)
            else:
                return None
        return total


class _GraphBuilder:
    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.nodes = [_Draft([])]
        self.durations = {Duration(0, 0.0, ()): _NO_TIME}
        self._meetings: dict[Hashable, int] = {}
        self.reach = cache(self._reach)
        self.total = BlockSums(lambda groups: any(self.reach(groups)))

    def add(self, node: _Draft) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def duration(self, duration: Duration) -> int:
        return self.durations.setdefault(duration, len(self.durations))

    def meeting(self, key: Hashable) -> int:
        """A node that several roles refer to. Whichever comes first makes it."""
        if key not in self._meetings:
            self._meetings[key] = self.add(_Draft([]))
        return self._meetings[key]

    def _reach(self, groups: ProcessGroups) -> _Reach:
        """The groups of one `ProcessGroups` are alike in this, so the first speaks for all."""
        ranks, workload = groups.ranks[0], self.workload
        return _Reach(
            *(
                len(ranks) > 1 and bool(np.ptp(x[ranks]))
                for x in (workload.replica_set, workload.role)
            )
        )


class _RoleTracer:
    """Adds one role's nodes. Ops that wait for nothing are summed into one."""

    def __init__(self, builder: _GraphBuilder, role: int) -> None:
        self._builder, self._role = builder, role
        self._latest = [START]
        """The nodes after which the chip is free, but for the pending ops."""
        self._pending = _Sum()
        self._streams: dict[str, int] = {}
        """The last background call on each stream, until the role has waited for it."""
        self._tags: dict[Hashable, int] = {}
        self._launched: int | None = None
        self._counts: Counter[Hashable] = Counter()

    def trace(self, program: Program) -> list[int]:
        """Returns the nodes with which the role ends."""
        if program.step_ops is None:  # it decides as it goes, so only its totals are known
            calls = {(call, 0.0): count for call, count in program.step.calls.items() if count}
            self._pending = _Sum(program.step.compute_s, calls)
        else:
            self._follow(program.step_ops)
        return [self._flush(), *self._streams.values()]

    def _follow(self, ops: Iterable[Op]) -> None:
        for op in ops:
            match op:
                case Compute():
                    self._pending.compute_s += op.seconds
                case Communicate() if self._is_local(op.collective):
                    self._pending.add_call(op)
                case Communicate():
                    self._latest = [self._call(*_with_beside(op))]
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
        return not (any(self._builder.reach(call.groups)) or call.groups.stream in self._streams)

    def _repeat(self, block: Block, times: int) -> None:
        total, busy = self._builder.total(block), self._streams
        if total is None or any(call.groups.stream in busy for call, _ in total.calls):
            for _ in range(times):
                self._follow(block.ops)
        else:
            self._pending.add(total, times)

    def _flush(self) -> int:
        """Make a node of the pending ops. Returns the node after which the chip is free."""
        pending, builder = self._pending, self._builder
        if pending.compute_s or pending.calls:
            duration = builder.duration(pending.duration(self._role))
            background = self._launched if builder.workload.interference else None
            self._latest = [builder.add(_Draft(self._latest, duration, background=background))]
            self._pending = _Sum()
        elif len(self._latest) > 1:
            self._latest = [builder.add(_Draft(self._latest))]
        return self._latest[0]

    def _wait_for(self, node: int) -> None:
        self._latest = [self._flush(), node]
        if node == self._launched:
            self._launched = None
        self._streams = {stream: last for stream, last in self._streams.items() if last != node}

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
        node = builder.add(_Draft(after, duration, reach.other_sets))
        # A call with a compute beside it ends for all its ranks when the slowest has computed.
        return (
            builder.add(_Draft([node], joins_sets=True)) if beside_s and reach.other_sets else node
        )

    def _mailbox(self, op: Send | Receive) -> int:
        """The node at which the n-th send with these groups and this tag has arrived."""
        *_, count = self._numbered((isinstance(op, Send), op.collective.groups, op.tag))
        return self._builder.meeting((op.collective.groups, op.tag, count))

    def _numbered(self, key: Hashable) -> tuple[Hashable, int]:
        self._counts[key] += 1
        return key, self._counts[key]


def _with_beside(op: Communicate) -> tuple[Collective, float]:
    return op.collective, op.beside.seconds if op.beside else 0.0


def _in_order(nodes: list[_Draft]) -> list[int]:
    """The nodes, each after those that it waits for. Several times faster than `graphlib`."""
    waiting, followers = [], [list[int]() for _ in nodes]
    for index, node in enumerate(nodes):
        needs = node.after if node.background is None else [*node.after, node.background]
        waiting.append(len(needs))
        for other in needs:
            followers[other].append(index)
    order = [index for index, count in enumerate(waiting) if not count]
    for index in order:  # it grows as nodes become ready
        for follower in followers[index]:
            waiting[follower] -= 1
            if not waiting[follower]:
                order.append(follower)
    if len(order) < len(nodes):
        raise ScenarioError("the ranks of this job wait for each other for ever.")
    return order
