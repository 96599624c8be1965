"""Puts each rank's nodes in the order in which its program dispatches them.

A trace is a dependency graph, but a program is a list. So the graph is run once with estimated
times: a free chip takes the first ready compute in its file, and a call is dispatched as soon as it
is ready, in the middle of a compute if need be. All ranks' orders come from this one dry run, so
they cannot deadlock. The replay then gives the times.
"""

import graphlib
import heapq
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple

from sim.spec.errors import ScenarioError
from sim.spec.trace import Node
from sim.workloads.trace.matching import NodeRef, TraceCall, label

_MAX_LISTED = 12
_PRIORITY = {"host": 1, "compute": 2}
"""At one instant, nodes end and calls start (0), then the host picks an op, then the chip."""


class Instant(NamedTuple):
    """A point in the dry run. `sequence` orders the events that happen at one time."""

    time_s: float = 0.0
    sequence: int = 0


class Dispatch(NamedTuple):
    """One entry in a rank's order."""

    at: Instant
    """When a compute starts, a call is handed to its stream, or a stall ends."""
    position: int
    """The node's position in the rank's list."""
    stall_s: float = 0.0
    """If above 0, this entry is not the node but the chip's wait for the host to launch it."""


def check_acyclic(nodes: Sequence[Node], where: str) -> None:
    """Refuse a rank's nodes if their dependencies form a cycle, and print the cycle."""
    if all(other < position for position, node in enumerate(nodes) for other in node.after):
        return
    try:
        graphlib.TopologicalSorter({n: node.after for n, node in enumerate(nodes)}).prepare()
    except graphlib.CycleError as error:
        names = [label(nodes[position]) for position in error.args[1]]
        shown = names if len(names) <= _MAX_LISTED else [*names[: _MAX_LISTED - 2], "...", names[0]]
        raise ScenarioError(
            f"{where} has a dependency cycle, in which each node must end before the next: "
            f"{' -> '.join(shown)}. Remove one of these dependencies."
        ) from None


class _RankState:
    """One rank's progress in the dry run. Lists are by node position."""

    def __init__(self, index: int, nodes: Sequence[Node]) -> None:
        self.index, self.nodes = index, nodes
        self.unmet = [len(node.after) + (node.kind == "receive") for node in nodes]
        """How many dependencies are still open. A receive also depends on its send."""
        self.successors: list[list[int]] = [[] for _ in nodes]
        for position, node in enumerate(nodes):
            for other in node.after:
                self.successors[other].append(position)
        self.unblocked = [Instant()] * len(nodes)
        """When the last of a node's dependencies that the chip must wait for ended."""
        self.without_host_s = [0.0] * len(nodes)
        """When a node would be ready if the host took no time."""
        self.ready: dict[str, list[int]] = {kind: [] for kind in _PRIORITY}
        """For the host and for the chip, a heap of the nodes that are ready to run."""
        self.busy = dict.fromkeys(_PRIORITY, False)
        self.free_s = 0.0
        """Until when the chip is known to be occupied."""
        self.streams: dict[str, tuple[Instant, float]] = defaultdict(lambda: (Instant(), 0.0))
        """For each stream, when its latest call was dispatched, and when that call ends."""
        self.dispatches: list[Dispatch] = []


class DryRun:
    """A small event simulation of all ranks. `seconds` estimates the time of a node or a call."""

    def __init__(
        self,
        traces: Sequence[Sequence[Node]],
        calls: Mapping[NodeRef, TraceCall],
        seconds: Callable[[Node | TraceCall], float],
    ) -> None:
        self._ranks = [_RankState(index, nodes) for index, nodes in enumerate(traces)]
        self._calls, self._seconds = calls, seconds
        self._missing = {call: dict(call.callers) for call in dict.fromkeys(calls.values())}
        self._events: list[tuple[float, int, int, Callable[[], None]]] = []
        self._sequence, self._now_s = count(1), 0.0

    def orders(self) -> list[list[Dispatch]]:
        """Run it, and return each rank's computes and calls in order. Refuses a deadlock."""
        for rank in self._ranks:
            for position in [position for position, unmet in enumerate(rank.unmet) if not unmet]:
                self._ready(rank, position)
        while self._events:
            self._now_s, _, _, action = heapq.heappop(self._events)
            action()
        if any(any(rank.unmet) for rank in self._ranks):
            raise self._deadlock()
        return [sorted(rank.dispatches, key=lambda dispatch: dispatch.at) for rank in self._ranks]

    def _instant(self) -> Instant:
        return Instant(self._now_s, next(self._sequence))

    def _at(self, time_s: float, action: Callable[[], None], priority: int = 0) -> None:
        heapq.heappush(self._events, (time_s, priority, next(self._sequence), action))

    def _satisfy(self, rank: _RankState, position: int, without_host_s: float) -> None:
        """Mark one of a node's dependencies as met."""
        rank.without_host_s[position] = max(rank.without_host_s[position], without_host_s)
        rank.unmet[position] -= 1
        if not rank.unmet[position]:
            self._ready(rank, position)

    def _ready(self, rank: _RankState, position: int) -> None:
        kind = rank.nodes[position].kind
        if kind in _PRIORITY:
            heapq.heappush(rank.ready[kind], position)
            if not rank.busy[kind]:
                rank.busy[kind] = True
                self._at(self._now_s, partial(self._pick, rank, kind), _PRIORITY[kind])
        elif kind == "receive":
            self._at(self._now_s, partial(self._end, rank, position))
        else:
            self._add_host_stall(rank, position)
            call = self._calls[rank.index, position]
            del self._missing[call][rank.index]
            if not self._missing[call]:
                self._start(call)

    def _add_host_stall(self, rank: _RankState, position: int) -> None:
        """If the chip has been idle only because of the host, record that wait."""
        if (stall_s := self._now_s - max(rank.free_s, rank.without_host_s[position])) > 0:
            rank.unblocked[position], rank.free_s = self._instant(), self._now_s
            rank.dispatches.append(Dispatch(rank.unblocked[position], position, stall_s))

    def _pick(self, rank: _RankState, kind: str) -> None:
        """Start the first ready node on the host or on the chip, whichever `kind` names."""
        rank.busy[kind] = bool(rank.ready[kind])
        if rank.busy[kind]:
            position = heapq.heappop(rank.ready[kind])
            end_s = self._now_s + self._seconds(rank.nodes[position])
            if kind == "compute":
                self._add_host_stall(rank, position)
                rank.dispatches.append(Dispatch(self._instant(), position))
                rank.free_s = end_s
            self._at(end_s, partial(self._end, rank, position))
            self._at(end_s, partial(self._pick, rank, kind), _PRIORITY[kind])

    def _start(self, call: TraceCall) -> None:
        """Queue a call on its stream, now that all its callers are ready."""
        queued_s = max(self._ranks[index].streams[call.stream][1] for index, _ in call.callers)
        end_s = max(self._now_s, queued_s) + self._seconds(call)
        for index, position in call.callers:
            rank = self._ranks[index]
            at = max(rank.unblocked[position], rank.streams[call.stream][0])
            rank.streams[call.stream] = at, end_s
            rank.dispatches.append(Dispatch(at, position))
            for other in rank.successors[position]:
                if queues_behind(self._calls, index, other, position):
                    self._at(self._now_s, partial(self._satisfy, rank, other, self._now_s))
            self._at(end_s, partial(self._end, rank, position))
        if call.receiver:
            index, position = call.receiver
            self._at(end_s, partial(self._satisfy, self._ranks[index], position, end_s))

    def _end(self, rank: _RankState, position: int) -> None:
        kind, now = rank.nodes[position].kind, self._instant()
        time_s = rank.without_host_s[position] if kind in ("host", "receive") else self._now_s
        for other in rank.successors[position]:
            if kind in _PRIORITY or not queues_behind(self._calls, rank.index, other, position):
                rank.unblocked[other] = now
                self._satisfy(rank, other, time_s)

    def _deadlock(self) -> ScenarioError:
        waits = []
        for call, missing in self._missing.items():
            for index, position in call.callers if missing else ():
                if index not in missing:
                    node = label(self._ranks[index].nodes[position])
                    waits.append((index, f"in {call.op} {node} for rank {next(iter(missing))}"))
            if (
                missing
                and call.receiver
                and self._ranks[call.ranks[1]].unmet[call.receiver[1]] == 1
            ):
                node = label(self._ranks[call.ranks[1]].nodes[call.receiver[1]])
                waits.append((call.ranks[1], f"in receive {node} for rank {call.ranks[0]}"))
        firsts = sorted(dict(reversed(waits)).items())
        listed = "; ".join(f"rank {rank} waits {wait}" for rank, wait in firsts[:_MAX_LISTED])
        return ScenarioError(
            f"the trace is in a deadlock: {listed}{'; ...' * (len(firsts) > _MAX_LISTED)}. The "
            "ranks' dependencies must let them make their calls in one order."
        )


def queues_behind(calls: Mapping[NodeRef, TraceCall], rank: int, later: int, earlier: int) -> bool:
    """Whether two nodes are calls on one stream, which orders them without the chip waiting."""
    one, other = calls.get((rank, later)), calls.get((rank, earlier))
    return bool(one and other and one.stream == other.stream)
