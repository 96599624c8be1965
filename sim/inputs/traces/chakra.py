"""One rank's Chakra execution trace: a series of length-prefixed protobuf messages."""

import gzip
import io
import itertools
import json
import math
import re
import zlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from google.protobuf.proto import parse_length_prefixed

from sim.inputs.files.other_forms import HEAD, refuse_other_form
from sim.inputs.files.text import read_bytes
from sim.spec.errors import ScenarioError
from sim.spec.library import CollectiveOp
from sim.spec.trace import Node

MAX_TRACE_BYTES = 256 << 20

_SCALARS = (
    "double float int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64 bool"
)
_FIELDS: dict[str, dict[int, str]] = {
    "Flags": {1: "repeated bool values"},
    "Inputs": {1: "bytes values"},
    "Attribute": {1: "bytes name", 28: "oneof Flags flags", 29: "oneof bytes text"}
    | {3 + 2 * index: f"oneof {kind} {kind}_value" for index, kind in enumerate(_SCALARS.split())},
    "Metadata": {1: "bytes version", 2: "repeated Attribute attr"},
    "Node": {
        1: "uint64 id",
        2: "bytes name",
        3: "int32 type",
        5: "repeated uint64 data_deps",
        7: "uint64 duration_micros",
        8: "Inputs inputs",
        10: "repeated Attribute attr",
    },
}
"""The part of Chakra's schema that a replay needs."""

_MEMORY, _COMPUTE, _SEND, _RECEIVE, _COLLECTIVE = (2, 3), 4, 5, 6, 7
_BARRIER = 9
_OPS: dict[int, tuple[CollectiveOp, str | None]] = {
    0: ("all_reduce", None),
    1: ("broadcast", "reduce"),
    2: ("all_gather", None),
    3: ("all_gather", "gather"),
    4: ("reduce_scatter", "scatter"),
    5: ("broadcast", None),
    6: ("all_to_all", None),
    7: ("reduce_scatter", None),
    8: ("reduce_scatter", None),
    _BARRIER: ("all_reduce", "barrier"),
}
"""By `comm_type`: the op that is simulated, and the recorded one if that is another."""
_NAME_LENGTH = 80


class RankTrace(NamedTuple):
    nodes: tuple[Node, ...]
    groups: dict[str, tuple[int, ...]]
    """The process groups that it describes."""
    least_ranks: int
    notes: set[str]


@cache
def message_type(name: str) -> Any:
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(name))


@cache
def _pool() -> Any:
    schema = descriptor_pb2.FileDescriptorProto(name="chakra.proto", syntax="proto3")
    for name, fields in _FIELDS.items():
        message = schema.message_type.add(name=name)
        for number, declaration in fields.items():
            *label, kind, key = declaration.split()
            field = message.field.add(name=key, number=number)
            field.label = field.LABEL_REPEATED if label == ["repeated"] else field.LABEL_OPTIONAL
            field.type = getattr(
                field, "TYPE_MESSAGE" if kind in _FIELDS else f"TYPE_{kind.upper()}"
            )
            if kind in _FIELDS:
                field.type_name = f".{kind}"
            if label == ["oneof"]:
                field.oneof_index = 0
        if any(field.HasField("oneof_index") for field in message.field):
            message.oneof_decl.add(name="value")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return pool


def read_rank(path: Path) -> RankTrace:
    """A file's nodes. Only data dependencies count; control dependencies are the call stack."""
    messages = list(_messages(path))
    place = {message.id: index for index, message in enumerate(messages)}
    trace = RankTrace((), {}, 0, set())
    nodes, least = [], 0
    for index, message in enumerate(messages):
        name = _text(message.name)[:_NAME_LENGTH] or f"node {message.id}"
        try:
            if place[message.id] != index:
                raise ValueError("has the id of another node. Give each its own")
            if absent := [other for other in message.data_deps if other not in place]:
                raise ValueError(
                    f"depends on node {absent[0]}, which the file lacks. It may be cut off: copy "
                    "or record it again"
                )
            after = tuple(sorted({place[other] for other in message.data_deps}))
            nodes.append(_node(message, Node(message.id, name, "host", after), trace.notes))
        except ValueError as error:
            raise ScenarioError(f'{path}: node {message.id} ("{name}") {error}.') from None
        if message.type == 1 or "process_group" in name:
            least = max(least, _described_groups(_text(message.inputs.values), trace.groups))
    return trace._replace(nodes=tuple(nodes), least_ranks=least)


def _messages(path: Path) -> Iterator[Any]:
    data = _unpacked(path)
    if not data:
        raise ScenarioError(f"{path} is empty, so it was cut off. Copy or record it again.")
    foreign = f"{path} is not a Chakra trace. Convert it with `chakra_converter`."
    if re.match(rb'\s*[{\[]\s*["{]', data[:64]) and data.rstrip().endswith((b"}", b"]")):
        refuse_json(path, data)
    stream = io.BytesIO(data)
    for count in itertools.count():
        start = stream.tell()
        try:
            message = parse_length_prefixed(message_type("Node" if count else "Metadata"), stream)
        except (DecodeError, ValueError, OverflowError):
            if stream.tell() == len(data):
                where = f"after {count - 1:,} whole nodes" if count else "inside its header"
                raise ScenarioError(
                    f"{path} is cut off {where}, at byte {len(data):,}. Copy or record it again."
                ) from None
            damaged = f"{path} is damaged at byte {start:,}. Copy or record it again."
            raise ScenarioError(damaged if count else foreign) from None
        if message is None:
            return
        if count > 1 and data[start] == 0:
            raise ScenarioError(f"{path} is blank from byte {start:,}, so it was cut off.")
        if count:
            yield message


def refuse_json(path: Path, data: bytes) -> None:
    """Say which kind of trace some JSON is, and how to convert it."""
    advice = "A Chakra trace is protobuf: convert it with `chakra_converter`."
    refuse_other_form(path, _text(data[:HEAD]), advice)


def _unpacked(path: Path) -> bytes:
    data = read_bytes(path, MAX_TRACE_BYTES)
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_TRACE_BYTES + 1)
        except (EOFError, OSError, zlib.error):
            raise ScenarioError(f"{path} is cut off or damaged. Copy it again.") from None
    if len(data) > MAX_TRACE_BYTES:
        raise ScenarioError(
            f"{path} unpacks to more than {MAX_TRACE_BYTES >> 20} MiB. Record fewer steps."
        )
    return data


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


def _node(message: Any, node: Node, notes: set[str]) -> Node:
    values = {
        _text(attribute.name): getattr(attribute, kind)
        for attribute in message.attr
        if (kind := attribute.WhichOneof("value"))
    }

    def number(key: str, default: float | None = None) -> float:
        value = values.get(key, default)
        if not isinstance(value, int | float) or not 0 <= value < 1e30:
            problem = f"has no `{key}`" if value is None else f"has a bad `{key}`"
            raise ValueError(f"{problem}. It needs a number from 0 up")
        return value

    seconds = message.duration_micros * 1e-6
    communicates = message.type in (_SEND, _RECEIVE, _COLLECTIVE)
    if message.type == _COMPUTE or message.type in _MEMORY:
        node = node._replace(kind="host" if values.get("is_cpu_op") else "compute", seconds=seconds)
        if seconds:
            return node
        return node._replace(flops=number("num_ops", 0), size_bytes=number("tensor_size", 0))
    if communicates and values.get("is_cpu_op") and "comm_size" not in values:
        return node._replace(seconds=seconds)  # the call that launches a communication
    if message.type in (_SEND, _RECEIVE):
        if (peer := "comm_dst" if message.type == _SEND else "comm_src") not in values:
            raise ValueError(
                f"has no `{peer}`, so its peer is unknown. Chakra's PyTorch converter writes no "
                f"peer for a send or a receive: add `{peer}` to each, or simulate the run as a "
                "`training` job"
            )
        return node._replace(
            kind="send" if message.type == _SEND else "receive",
            size_bytes=number("comm_size"),
            peer=int(number(peer)),
            channel=_label(values.get("comm_tag", 0)),
        )
    if message.type != _COLLECTIVE:
        if message.type not in (0, 1):
            raise ValueError(f"has type {message.type}, but Chakra's go from 0 to 7")
        return node
    if (code := number("comm_type")) not in _OPS:
        raise ValueError(f"has `comm_type` {code}, but Chakra's go from 0 to {max(_OPS)}")
    op, meant = _OPS[int(code)]
    if meant:
        notes.add(f"each {meant} is played as {'an empty ' * (code == _BARRIER)}{op}")
    group = _label(values.get("pg_name", b""))
    if not group and not all(getattr(values.get("involved_dim"), "values", ())):
        raise ValueError(
            "picks its ranks by `involved_dim`, which depends on another simulator's network. "
            "Give it a `pg_name`"
        )
    size = 0 if code == _BARRIER else number("comm_size")
    return node._replace(kind="collective", size_bytes=size, op=op, channel=group)


def are_ranks(ranks: object) -> bool:
    if not isinstance(ranks, list) or any(type(rank) is not int or rank < 0 for rank in ranks):
        return False
    return len(set(ranks)) == len(ranks)


def _label(value: object) -> str:
    return _text(value)[:_NAME_LENGTH] if isinstance(value, bytes) else str(value)


def _described_groups(text: str, groups: dict[str, tuple[int, ...]]) -> int:
    """Add the groups that PyTorch lists in a node's inputs, and return the size of the largest."""
    largest = 0
    for found in re.findall(r"\{[^{}]*\}", text.replace('\\"', '"')):
        try:
            group = json.loads(found)
            ranks = group["ranks"]
            ranks = json.loads(ranks) if isinstance(ranks, str) else ranks
            if are_ranks(ranks):
                groups[str(group["pg_name"])] = tuple(ranks)
                largest = max(largest, math.floor(group.get("group_size", 0)))
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            continue  # some other input
    return largest
