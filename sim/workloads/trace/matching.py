"""Which nodes of different ranks are one collective, or one send and its receive."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from sim.spec.errors import ScenarioError
from sim.spec.trace import Node

Place = tuple[int, int]
"""A rank, and a place in its list of nodes."""

_EVEN = ("all_reduce", "reduce_scatter", "broadcast")
"""The ops in which every rank gives the same size."""


@dataclass(frozen=True, eq=False)
class Call:
    op: str
    """A collective's `op`, or `send`."""
    size_bytes: float
    """The whole buffer."""
    ranks: tuple[int, ...]
    """Of a send, its source and its target."""
    stream: str
    callers: tuple[Place, ...]
    receiver: Place | None = None


def label(node: Node) -> str:
    return f'node {node.id} ("{node.name}")'


def match(traces: Sequence[Sequence[Node]], groups: Mapping[str, Sequence[int]]) -> list[Call]:
    """The n-th call on a group or a tag in one file is the n-th in the others.

    Members of a group that have no trace are taken to do as the others do.
    """
    listed: dict[tuple[str, str, int, int], list[int]] = defaultdict(list)
    for rank, nodes in enumerate(traces):
        for place, node in enumerate(nodes):
            if node.kind not in ("compute", "host"):
                listed[node.kind, node.channel, rank, node.peer].append(place)
    callers: dict[str, dict[int, list[int]]] = defaultdict(dict)
    calls: list[Call] = []
    for (kind, channel, rank, peer), places in listed.items():
        if kind == "collective":
            callers[channel][rank] = places
        elif kind == "send":
            receives = [(peer, place) for place in listed.get(("receive", channel, peer, rank), ())]
            for index, place in enumerate(places):
                size, ends = traces[rank][place].size_bytes, (rank, peer)
                receiver = receives[index] if index < len(receives) else None
                calls.append(Call("send", size, ends, f"send {peer}", ((rank, place),), receiver))
        elif len(places) > (sent := len(listed.get(("send", channel, peer, rank), ()))):
            raise ScenarioError(
                f"rank {rank} would wait for ever in {label(traces[rank][places[sent]])}: it "
                f"receives {len(places):,} messages with tag {channel} from rank {peer}, which "
                f"sends {sent:,}. A trace may be cut off, or be of another run."
            )
    for name, members in callers.items():
        calls += _collectives(traces, name, tuple(groups[name]), members)
    return calls


def _collectives(
    traces: Sequence[Sequence[Node]],
    name: str,
    ranks: tuple[int, ...],
    places: Mapping[int, list[int]],
) -> Iterator[Call]:
    group = f'group "{name}"' if name else "the group of all ranks"
    if strangers := places.keys() - set(ranks):
        rank = min(strangers)
        raise ScenarioError(
            f"rank {rank} calls {label(traces[rank][places[rank][0]])} on {group}, which does not "
            "list it. Check the file of groups."
        )
    counts = {rank: len(places.get(rank, ())) for rank in ranks if rank < len(traces)}
    fewest, most = min(counts, key=counts.__getitem__), max(counts, key=counts.__getitem__)
    if counts[fewest] < counts[most]:
        node = traces[most][places[most][counts[fewest]]]
        raise ScenarioError(
            f"rank {fewest} never joins the {node.op} that rank {most} calls in {label(node)}, "
            f"which would be a deadlock: it makes {counts[fewest]:,} of the {counts[most]:,} calls "
            f"on {group}. Its trace may be cut off, or be of another run."
        )
    for index in range(counts[most]):
        callers = tuple((rank, places[rank][index]) for rank in counts)
        first, *_ = nodes = [traces[rank][place] for rank, place in callers]
        for (rank, _), node in zip(callers, nodes, strict=True):
            if node.op != first.op or (node.op in _EVEN and node.size_bytes != first.size_bytes):
                raise ScenarioError(
                    f"call {index + 1} on {group} is {_words(first)} on rank {callers[0][0]}, but "
                    f"{_words(node)} on rank {rank}, which would be a deadlock. The ranks of a "
                    "group must make the same calls in the same order."
                )
        size = max(node.size_bytes for node in nodes)
        size *= len(ranks) if first.op == "all_gather" else 1
        yield Call(first.op, size, ranks, f"group {name or 'all'}", callers)


def _words(node: Node) -> str:
    return f"{node.op} of {node.size_bytes:,.0f} B in {label(node)}"
