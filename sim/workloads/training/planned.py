"""Computes and collectives as plain values, and the ways to run one beside the other.

They name no ranks, so equal ones compare equal. `ops.py` turns them into ops.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from sim.workloads.layout import GroupKind


class PlannedCompute(NamedTuple):
    """A `Compute`, as a value."""

    seconds: float
    name: str
    deferrable_s: float = 0.0
    """The part of it that the next call does not need: routed experts' weight gradients."""


class PlannedCall(NamedTuple):
    """A blocking collective on every group of one kind. `beside` is computed while it runs."""

    group: GroupKind
    op: str
    size_bytes: float
    purpose: str
    beside: PlannedCompute | None = None


PlannedOp = PlannedCompute | PlannedCall
_Planned = TypeVar("_Planned", bound=PlannedOp)


def host_bound(floor: float, planned: list[PlannedOp]) -> list[PlannedOp]:
    """Pad `planned` to last at least `floor`, the time that the host needs to issue it.

    The padding runs beside the collectives, if there are any, since the host works on during them.
    """
    slack = floor - compute_seconds(planned)
    if slack <= 0:
        return planned
    size = sum(op.size_bytes for op in planned if isinstance(op, PlannedCall))
    if not size:
        return [*planned, PlannedCompute(slack, "host")]
    return [
        op._replace(
            beside=PlannedCompute(compute_seconds([op]) + slack * op.size_bytes / size, "host")
        )
        if isinstance(op, PlannedCall)
        else op
        for op in planned
    ]


def overlapped(
    calls: Sequence[PlannedCall], planned: Sequence[PlannedOp], name: str
) -> Sequence[PlannedOp]:
    """Overlap the computes of `planned` with `calls`, split in proportion to the calls' sizes."""
    if not calls:
        return planned
    seconds = sum(op.seconds for op in planned if isinstance(op, PlannedCompute))
    size = sum(call.size_bytes for call in calls)
    return [
        *(
            call._replace(
                beside=PlannedCompute(
                    compute_seconds([call]) + seconds * call.size_bytes / size, name
                )
            )
            for call in calls
        ),
        *(op for op in planned if isinstance(op, PlannedCall)),
    ]


def interleaved(forward: Iterable[PlannedOp], backward: Iterable[PlannedOp]) -> Iterator[PlannedOp]:
    """Two microbatches' passes as a pair: while one is in an all-to-all, the other computes.

    Each goes on as far as its own next all-to-all. In a mixture of experts, the backward dispatch
    thus meets the forward attention, the forward dispatch the experts' backward pass, the backward
    combine their forward pass, and the forward combine the backward attention. The experts' weight
    gradients are shared between the two calls in the middle, to match their sizes.
    """
    (ahead, ahead_calls), (back, back_calls) = _at_all_to_alls(forward), _at_all_to_alls(backward)
    yield from back[0]
    deferred: list[PlannedOp] = []
    for index in range(max(len(ahead), len(back))):
        yield from overlapped(_at(back_calls, index), _at(ahead, index) + deferred, "layer forward")
        calls, ops, deferred = _at(ahead_calls, index), _at(back, index + 1), []
        if calls and (following := _at(back_calls, index + 1)):
            share = calls[0].size_bytes / (calls[0].size_bytes + following[0].size_bytes)
            ops, deferred = _deferring(ops, share, _at(ahead, index + 1))
        yield from overlapped(calls, ops, "layer backward")


def _at_all_to_alls(
    planned: Iterable[PlannedOp],
) -> tuple[list[list[PlannedOp]], list[list[PlannedCall]]]:
    """The runs of ops between the experts' all-to-alls, and the call after each but the last."""
    runs: list[list[PlannedOp]] = [[]]
    calls: list[list[PlannedCall]] = []
    for op in planned:
        if isinstance(op, PlannedCall) and op.group == "ep":
            calls.append([op])
            runs.append([])
        else:
            runs[-1].append(op)
    return runs, calls


def _at(lists: list[list[_Planned]], index: int) -> list[_Planned]:
    return lists[index] if index < len(lists) else []


def _deferring(
    ops: list[PlannedOp], share: float, later: list[PlannedOp]
) -> tuple[list[PlannedOp], list[PlannedOp]]:
    """What stays of `ops` and what joins `later`, to leave as near `share` of both as it can."""
    computes = [op for op in ops if isinstance(op, PlannedCompute)]
    seconds = compute_seconds(computes)
    others = sum(op.seconds for op in later if isinstance(op, PlannedCompute))
    moved = min(seconds - share * (seconds + others), sum(op.deferrable_s for op in computes))
    if moved <= 0:
        return ops, []
    calls = [op for op in ops if isinstance(op, PlannedCall)]
    name = computes[0].name
    return [PlannedCompute(seconds - moved, name), *calls], [PlannedCompute(moved, name)]


def compute_seconds(planned: Iterable[PlannedOp]) -> float:
    computes = (op if isinstance(op, PlannedCompute) else op.beside for op in planned)
    return sum(compute.seconds for compute in computes if compute)
