"""A system's collective library: how it picks algorithms, and the overheads that it adds."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field

from sim.spec.base import Spec
from sim.spec.chip import Efficiency
from sim.spec.names import match, quote
from sim.spec.units import Bandwidth, Bytes, Count, Factor, Name, Seconds

CollectiveOp = Literal[
    "all_reduce", "reduce_scatter", "all_gather", "all_to_all", "broadcast", "send_recv"
]
OPS: tuple[CollectiveOp, ...] = get_args(CollectiveOp)
Hop = Literal["on_chip", "scale_up", "nic"]
HOPS: tuple[Hop, ...] = get_args(Hop)
GroupExtent = Literal["chip", "domain", "network", "both"]

_OTHER_NAMES = {"rdh": "halving_doubling", "hier": "hierarchical", "nvls": "in_switch"}
"""As nccom-test and NCCL print them."""


def _algorithm(value: Any) -> Any:
    def name(item: Any) -> str:
        if not isinstance(item, str):
            raise ValueError(
                f"{quote(item)} is not an algorithm. Give a name such as `ring`, a list with a "
                "name for each level, or a mapping from level to name."
            )
        return _OTHER_NAMES.get(match(item, _OTHER_NAMES) or "", item)

    if isinstance(value, dict):
        return {str(level): name(item) for level, item in value.items()}
    return tuple(map(name, value)) if isinstance(value, list | tuple) else name(value)


Algorithm = Annotated[str | tuple[str, ...] | dict[str, str], BeforeValidator(_algorithm)]
"""One name, one for each level that the group spans, or a mapping from level to name."""


class Protocol(Spec):
    """A wire protocol, such as NCCL's LL or Simple. Each call takes the fastest for its size."""

    step: dict[Hop, Seconds] = Field(default_factory=dict)
    """The overhead of each phase (a ring step, say) beyond link latency, by the kind of hop."""
    gap: Seconds = 0.0
    """The time that a rank needs for each message through a NIC, as in LogP. It is added to each
    phase that uses a NIC, and limits the message rate of rings and meshes."""
    tree_step: Seconds = 0.0
    """What each step of a tree through the NICs adds to `step`: a chunk must arrive whole before
    it is passed on."""
    efficiency: dict[Hop, Efficiency] = Field(default_factory=dict)
    """The share of a link's bandwidth that carries payload, by the kind of link."""


class Rule(Spec):
    """What `auto` means for some calls. A condition that is left out always holds."""

    ops: tuple[CollectiveOp, ...] | None = None
    spans: tuple[GroupExtent, ...] | None = None
    """Where the ranks lie: on one `chip`, in one `domain`, one to a domain across the `network`,
    or `both` several to a domain and across the network."""
    max_size: Bytes | None = None
    max_ranks: Count | None = None
    use: Annotated[tuple[Algorithm, ...], Field(min_length=1)]
    """The fastest of these is taken. If none can serve the group, the next rule is tried."""


class Library(Spec):
    """The default is ideal: no overheads, and `auto` picks the fastest algorithm."""

    launch: Seconds = 0.0
    """The overhead of every call, before its first phase."""
    startup: dict[Name, Seconds] = Field(default_factory=dict)
    """Further overhead of a call, by algorithm."""
    floor: dict[Name, Seconds] = Field(default_factory=dict)
    """By algorithm, the least time of a pass round its rings, however small the data."""
    pipelined: bool = False
    """Whether the levels of a hierarchical collective run at once, and not in turn."""
    streamed: bool = False
    """Whether an algorithm cuts its data in chunks, so that all of its phases run at once."""
    overlap: Factor = 0.0
    """The share of a ring's latency that hides behind its transfer."""
    protocols: dict[Name, Protocol] = Field(default_factory=dict)
    """By name. With none, phases have no overhead and links carry their full bandwidth."""
    efficiency: dict[Name, dict[Hop, Efficiency]] = Field(default_factory=dict)
    """A factor on the protocol's efficiency for an `op` or an algorithm, by kind of link."""
    channel_share: Efficiency | None = None
    """The most of a rank's on-chip port that one channel fills, since each has only some of the
    rank's DMA engines. Parallel rings between chips have several channels; all else has one."""
    ring_share: Efficiency | None = None
    """The same for the `ring` algorithm, whose one channel has only one peer."""
    max_egress: Bandwidth | None = None
    """The most that one call sends out of a domain, since its channels cannot use every NIC of a
    large one. It does not hold for `all_to_all` and sends, in which each rank uses its own NIC."""
    cores_as_ranks: Count = 1
    """The ranks on each chip in nccom-test's output, if the output does not show another number."""
    rules: tuple[Rule, ...] = ()
    """The first that matches decides. A call that matches none takes the fastest algorithm."""
