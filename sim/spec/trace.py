"""A trace job, and the recording that it carries."""

import base64
import zlib
from collections.abc import Iterable
from functools import cache
from itertools import pairwise
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, TypeAdapter, model_validator

from sim.spec.errors import ScenarioError
from sim.spec.job import BaseJob
from sim.spec.library import Algorithm, CollectiveOp
from sim.spec.units import Count, Number

MAX_NODES = 3_000_000
MAX_UNPACKED_BYTES = 1 << 30

_Amount = Annotated[float, Field(ge=0, le=1e30)]
_NonNegative = Annotated[int, Field(ge=0)]


class Node(NamedTuple):
    """One operation of one rank."""

    id: int
    name: str
    kind: Literal["compute", "host", "send", "receive", "collective"]
    after: tuple[_NonNegative, ...]
    """The nodes that must end first, by index in the rank's list."""
    seconds: _Amount = 0.0
    flops: _Amount = 0.0
    size_bytes: _Amount = 0.0
    """What a compute moves through memory, or what the rank puts into a call."""
    op: CollectiveOp = "send_recv"
    peer: _NonNegative = 0
    channel: str = ""
    """A collective's group, or a send's tag."""


class Recording(NamedTuple):
    """All ranks' traces, as read from their files."""

    path: str
    """Where it was read from."""
    ranks: Annotated[tuple[tuple[Node, ...], ...], Field(min_length=1)]
    """The nodes of each rank, in the order of its file."""
    groups: dict[str, tuple[_NonNegative, ...]]
    """The ranks of each named process group; empty if it has all ranks."""
    least_ranks: int
    """How many ranks the files refer to, as peers or as members of groups."""
    notes: tuple[str, ...]

    def pack(self) -> str:
        """Traces have millions of nodes, so a scenario holds one as a single short string."""
        return base64.b64encode(zlib.compress(_adapter().dump_json(self), 1)).decode()

    @staticmethod
    def unpack(text: str) -> "Recording":
        try:
            data = zlib.decompressobj().decompress(base64.b64decode(text), MAX_UNPACKED_BYTES)
            recording = _adapter().validate_json(data)
            for nodes in recording.ranks:
                if any(place >= len(nodes) for node in nodes for place in node.after):
                    raise ValueError
        except (ValueError, zlib.error):
            raise ScenarioError(
                "the recording is damaged. Leave it out, so that `path` is read again.",
                ("recording",),
            ) from None
        return recording


@cache
def _adapter() -> TypeAdapter[Recording]:
    return TypeAdapter(Recording)


def absent_ranks(present: Iterable[int], count: int) -> str:
    """The missing ranks below `count`, for a message: "rank 3 is", "ranks 1, 2 are" or nothing."""
    bounds = pairwise([-1, *sorted(rank for rank in present if rank < count), count])
    gaps = [(low + 1, high - 1) for low, high in bounds if high - low > 1]
    if len(gaps) == 1 and gaps[0][0] == gaps[0][1]:
        return f"rank {gaps[0][0]} is"
    words = [
        ", ".join(map(str, range(low, high + 1))) if high - low < 8 else f"{low} to {high}"
        for low, high in gaps[:8]
    ]
    return f"ranks {', '.join(words)}{' and more' * (len(gaps) > 8)} are" if gaps else ""


class TraceJob(BaseJob):
    """A replay of Chakra execution traces."""

    kind: Literal["trace"] = "trace"
    path: str
    """A folder of Chakra `.et` files, one per rank."""
    steps: Count = 1
    """How many times the trace is played."""
    speedup: Annotated[Number, Field(gt=0)] = 1.0
    """How much faster these chips compute than those whose durations were recorded."""
    algorithm: Algorithm = "auto"
    """The algorithm of every collective."""
    replicate: bool = False
    """Whether the trace of one rank stands for every rank, as in plain data parallelism."""
    recording: str = Field("", repr=False)
    """The files' content, packed. `sim.load` fills it in."""

    @model_validator(mode="after")
    def _check_read(self) -> Self:
        if not self.recording:
            raise ScenarioError("the trace has not been read. Use `sim.load`.", ("path",))
        return self
