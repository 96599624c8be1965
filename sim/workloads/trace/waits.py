"""Where a rank's program must wait, and whether its fixed order can hold a ready node up."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sim.spec.trace import Node
from sim.workloads.trace.matching import NodeRef, TraceCall
from sim.workloads.trace.order import Dispatch, queues_behind

_COMMUNICATION = ("collective", "send", "receive")


class ProgramEntry(NamedTuple):
    dispatch: Dispatch
    dependencies: list[int]
    """The nodes that must end first and that no earlier entry has waited for."""


def with_dependencies(
    rank: int, nodes: Sequence[Node], order: Sequence[Dispatch], calls: Mapping[NodeRef, TraceCall]
) -> Iterator[ProgramEntry]:
    """Host ops and receives are not dispatched, so a node inherits their dependencies."""
    ended: set[int] = set()
    for dispatch in order:
        position, found = dispatch.position, []
        pending = [x for x in nodes[position].after if not queues_behind(calls, rank, position, x)]
        while pending:
            if (other := pending.pop()) not in ended:
                ended.add(other)
                found.append(other)
                if nodes[other].kind in ("host", "receive"):
                    pending += nodes[other].after
        yield ProgramEntry(dispatch, found)


def is_forced(nodes: Sequence[Node], entries: Sequence[ProgramEntry]) -> bool:
    """Whether this order gives the dependency graph's own times, however long each node takes.

    It does if every node depends on all the computes and waits that come before it in the program,
    since the program then never delays a node that is ready. The test errs only towards False.
    """
    if any(node.kind == "host" and node.seconds for node in nodes):
        return False  # the chip's waits for the host come from the dry run
    if not any(node.kind in _COMMUNICATION for node in nodes):
        return True  # computes alone take as long in any order
    blocking = 0  # the computes and waits so far
    implied = [0] * len(nodes)  # how many of the first of those must be over for a node to end

    def inherited(position: int) -> int:
        return max((implied[other] for other in nodes[position].after), default=0)

    for dispatch, dependencies in entries:
        for other in reversed(dependencies):
            implied[other] = max(implied[other], inherited(other))
        if inherited(dispatch.position) < blocking:
            return False
        waits = [other for other in dependencies if nodes[other].kind in _COMMUNICATION]
        if len(waits) == 1 and implied[waits[0]] == blocking:
            implied[waits[0]] += 1
        blocking += len(waits) + (nodes[dispatch.position].kind == "compute")
        implied[dispatch.position] = blocking
    return True
