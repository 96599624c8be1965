"""The order in which each rank issues its nodes.

A chip runs its program in order, but a trace is a graph. So the graph is walked once with rough
times: a free chip takes the first compute in its file that is ready, and a call is issued as soon
as it is ready. All ranks' orders come from that one walk, so they cannot deadlock. Only the order
is kept; the engine gives the times.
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
from sim.workloads.trace.matching import Call, Place, label

_MAX_LISTED = 12
_PHASES = {"host": 1, "compute": 2}
"""Within an instant, all that can end or be issued does so before the chip picks a compute."""


class Issue(NamedTuple):
    turn: int
    place: int
    stall_s: float = 0.0
    """If above 0, not the node itself, but how long the chip waits for the host to issue it."""


def check_acyclic(nodes: Sequence[Node], where: str) -> None:
    if all(other < place for place, node in enumerate(nodes) for other in node.after):
        return
    try:
        graphlib.TopologicalSorter({n: node.after for n, node in enumerate(nodes)}).prepare()
    except graphlib.CycleError as error:
        names = [label(nodes[place]) for place in error.args[1]]
        shown = names if len(names) <= _MAX_LISTED else [*names[: _MAX_LISTED - 2], "...", names[0]]
        raise ScenarioError(
            f"{where} has a dependency cycle, in which each node must end before the next: "
            f"{' -> '.join(shown)}. Remove one of these dependencies."
        ) from None


class _Rank:
    def __init__(self, index: int, nodes: Sequence[Node]) -> None:
        self.index, self.nodes = index, nodes
        self.unmet = [len(node.after) + (node.kind == "receive") for node in nodes]
        self.successors: list[list[int]] = [[] for _ in nodes]
        for place, node in enumerate(nodes):
            for other in node.after:
                self.successors[other].append(place)
        self.turn = [0] * len(nodes)
        """When the last thing ended that the chip has to wait for before a node."""
        self.without_host_s = [0.0] * len(nodes)
        """When a node would be ready if the host took no time."""
        self.ready: dict[str, list[int]] = {kind: [] for kind in _PHASES}
        self.busy = dict.fromkeys(_PHASES, False)
        self.free_s = 0.0
        """Until when the chip is known to be occupied."""
        self.streams: dict[str, tuple[int, float]] = defaultdict(lambda: (0, 0.0))
        """The turn of each stream's latest call, and when it ends."""
        self.issues: list[Issue] = []


class Walk:
    """`seconds` gives the rough time of a compute, of a host's operation or of a call."""

    def __init__(
        self,
        traces: Sequence[Sequence[Node]],
        calls: Mapping[Place, Call],
        seconds: Callable[[Node | Call], float],
    ) -> None:
        self._ranks = [_Rank(index, nodes) for index, nodes in enumerate(traces)]
        self._calls, self._seconds = calls, seconds
        self._absent = {call: dict(call.callers) for call in dict.fromkeys(calls.values())}
        self._events: list[tuple[float, int, int, Callable[[], None]]] = []
        self._turns, self._now_s = count(1), 0.0

    def orders(self) -> list[list[Issue]]:
        """For each rank, its computes and calls."""
        for rank in self._ranks:
            for place in [place for place, unmet in enumerate(rank.unmet) if not unmet]:
                self._ready(rank, place)
        while self._events:
            self._now_s, _, _, happen = heapq.heappop(self._events)
            happen()
        if any(any(rank.unmet) for rank in self._ranks):
            raise self._deadlock()
        return [sorted(rank.issues, key=lambda issue: issue.turn) for rank in self._ranks]

    def _at(self, time_s: float, happen: Callable[[], None], phase: int = 0) -> None:
        heapq.heappush(self._events, (time_s, phase, next(self._turns), happen))

    def _meet(self, rank: _Rank, place: int, without_host_s: float) -> None:
        """One more of a node's needs is met."""
        rank.without_host_s[place] = max(rank.without_host_s[place], without_host_s)
        rank.unmet[place] -= 1
        if not rank.unmet[place]:
            self._ready(rank, place)

    def _ready(self, rank: _Rank, place: int) -> None:
        kind = rank.nodes[place].kind
        if kind in _PHASES:
            heapq.heappush(rank.ready[kind], place)
            if not rank.busy[kind]:
                rank.busy[kind] = True
                self._at(self._now_s, partial(self._pick, rank, kind), _PHASES[kind])
        elif kind == "receive":
            self._at(self._now_s, partial(self._end, rank, place))
        else:
            self._stall(rank, place)
            call = self._calls[rank.index, place]
            del self._absent[call][rank.index]
            if not self._absent[call]:
                self._start(call)

    def _stall(self, rank: _Rank, place: int) -> None:
        if (stall_s := self._now_s - max(rank.free_s, rank.without_host_s[place])) > 0:
            rank.turn[place], rank.free_s = next(self._turns), self._now_s
            rank.issues.append(Issue(rank.turn[place], place, stall_s))

    def _pick(self, rank: _Rank, kind: str) -> None:
        rank.busy[kind] = bool(rank.ready[kind])
        if rank.busy[kind]:
            place = heapq.heappop(rank.ready[kind])
            end_s = self._now_s + self._seconds(rank.nodes[place])
            if kind == "compute":
                self._stall(rank, place)
                rank.issues.append(Issue(next(self._turns), place))
                rank.free_s = end_s
            self._at(end_s, partial(self._end, rank, place))
            self._at(end_s, partial(self._pick, rank, kind), _PHASES[kind])

    def _start(self, call: Call) -> None:
        """Every caller is ready, so the call takes its place on its stream."""
        queued_s = max(self._ranks[index].streams[call.stream][1] for index, _ in call.callers)
        end_s = max(self._now_s, queued_s) + self._seconds(call)
        for index, place in call.callers:
            rank = self._ranks[index]
            turn = max(rank.turn[place], rank.streams[call.stream][0])
            rank.streams[call.stream] = turn, end_s
            rank.issues.append(Issue(turn, place))
            for other in rank.successors[place]:
                if queues_behind(self._calls, index, other, place):
                    self._at(self._now_s, partial(self._meet, rank, other, self._now_s))
            self._at(end_s, partial(self._end, rank, place))
        if call.receiver:
            index, place = call.receiver
            self._at(end_s, partial(self._meet, self._ranks[index], place, end_s))

    def _end(self, rank: _Rank, place: int) -> None:
        kind, turn = rank.nodes[place].kind, next(self._turns)
        time_s = rank.without_host_s[place] if kind in ("host", "receive") else self._now_s
        for other in rank.successors[place]:
            if kind in _PHASES or not queues_behind(self._calls, rank.index, other, place):
                rank.turn[other] = turn
                self._meet(rank, other, time_s)

    def _deadlock(self) -> ScenarioError:
        waits = []
        for call, absent in self._absent.items():
            for index, place in call.callers if absent else ():
                if index not in absent:
                    node = label(self._ranks[index].nodes[place])
                    waits.append((index, f"in {call.op} {node} for rank {next(iter(absent))}"))
            if absent and call.receiver and self._ranks[call.ranks[1]].unmet[call.receiver[1]] == 1:
                node = label(self._ranks[call.ranks[1]].nodes[call.receiver[1]])
                waits.append((call.ranks[1], f"in receive {node} for rank {call.ranks[0]}"))
        firsts = sorted(dict(reversed(waits)).items())
        listed = "; ".join(f"rank {rank} waits {wait}" for rank, wait in firsts[:_MAX_LISTED])
        return ScenarioError(
            f"the trace is in a deadlock: {listed}{'; ...' * (len(firsts) > _MAX_LISTED)}. The "
            "ranks' dependencies must let them make their calls in one order."
        )


def queues_behind(calls: Mapping[Place, Call], rank: int, later: int, earlier: int) -> bool:
    """Whether two nodes are calls on one stream, which keeps them in order without the chip."""
    one, other = calls.get((rank, later)), calls.get((rank, earlier))
    return bool(one and other and one.stream == other.stream)
