"""Matches nodes across ranks: the members of one collective, or a send and its receive."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from sim.spec.errors import ScenarioError
from sim.spec.trace import Node

NodeRef = tuple[int, int]
"""A rank, and a position in its list of nodes."""

_SAME_SIZE_OPS = ("all_reduce", "reduce_scatter", "broadcast")
"""The collectives in which all ranks must give the same size."""


@dataclass(frozen=True, eq=False)
class TraceCall:
    """One collective or send, with the nodes that take part in it."""

    op: str
    """A collective's `op`, or `send`."""
    size_bytes: float
    """The whole buffer."""
    ranks: tuple[int, ...]
    """The group's ranks or, for a send, its source and its target."""
    stream: str
    callers: tuple[NodeRef, ...]
    receiver: NodeRef | None = None


def label(node: Node) -> str:
    return f'node {node.id} ("{node.name}")'


def match(traces: Sequence[Sequence[Node]], groups: Mapping[str, Sequence[int]]) -> list[TraceCall]:
    """All calls of a trace. The n-th call on a group or tag in one file is the n-th in the others.

    Members of a group that have no trace, as under `replicate`, are assumed to make the same calls.
    """
    listed: dict[tuple[str, str, int, int], list[int]] = defaultdict(list)
    for rank, nodes in enumerate(traces):
        for position, node in enumerate(nodes):
            if node.kind not in ("compute", "host"):
                listed[node.kind, node.channel, rank, node.peer].append(position)
    callers: dict[str, dict[int, list[int]]] = defaultdict(dict)
    calls: list[TraceCall] = []
    for (kind, channel, rank, peer), positions in listed.items():
        if kind == "collective":
            callers[channel][rank] = positions
        elif kind == "send":
            receives = [
                (peer, position) for position in listed.get(("receive", channel, peer, rank), ())
            ]
            for index, position in enumerate(positions):
                size, ends = traces[rank][position].size_bytes, (rank, peer)
                receiver = receives[index] if index < len(receives) else None
                calls.append(
                    TraceCall("send", size, ends, f"send {peer}", ((rank, position),), receiver)
                )
        elif len(positions) > (sent := len(listed.get(("send", channel, peer, rank), ()))):
            raise ScenarioError(
                f"rank {rank} would wait for ever in {label(traces[rank][positions[sent]])}: it "
                f"receives {len(positions):,} messages with tag {channel} from rank {peer}, which "
                f"sends {sent:,}. A trace may be cut off, or be of another run."
            )
    for name, members in callers.items():
        calls += _collectives(traces, name, tuple(groups[name]), members)
    return calls


def _collectives(
    traces: Sequence[Sequence[Node]],
    name: str,
    ranks: tuple[int, ...],
    positions: Mapping[int, list[int]],
) -> Iterator[TraceCall]:
    group = f'group "{name}"' if name else "the group of all ranks"
    if outsiders := positions.keys() - set(ranks):
        rank = min(outsiders)
        raise ScenarioError(
            f"rank {rank} calls {label(traces[rank][positions[rank][0]])} on {group}, which does "
            "not list it. Check the file of groups."
        )
    counts = {rank: len(positions.get(rank, ())) for rank in ranks if rank < len(traces)}
    fewest, most = min(counts, key=counts.__getitem__), max(counts, key=counts.__getitem__)
    if counts[fewest] < counts[most]:
        node = traces[most][positions[most][counts[fewest]]]
        raise ScenarioError(
            f"rank {fewest} never joins the {node.op} that rank {most} calls in {label(node)}, "
            f"which would be a deadlock: it makes {counts[fewest]:,} of the {counts[most]:,} calls "
            f"on {group}. Its trace may be cut off, or be of another run."
        )
    for index in range(counts[most]):
        callers = tuple((rank, positions[rank][index]) for rank in counts)
        first, *_ = nodes = [traces[rank][position] for rank, position in callers]
        for (rank, _), node in zip(callers, nodes, strict=True):
            if node.op != first.op or (
                node.op in _SAME_SIZE_OPS and node.size_bytes != first.size_bytes
            ):
                raise ScenarioError(
                    f"call {index + 1} on {group} is {_describe(first)} on rank {callers[0][0]}, "
                    f"but {_describe(node)} on rank {rank}, which would be a deadlock. The ranks "
                    "of a group must make the same calls in the same order."
                )
        size = max(node.size_bytes for node in nodes)
        size *= len(ranks) if first.op == "all_gather" else 1
        yield TraceCall(first.op, size, ranks, f"group {name or 'all'}", callers)


def _describe(node: Node) -> str:
    return f"{node.op} of {node.size_bytes:,.0f} B in {label(node)}"
