"""A system's collective library: how it picks algorithms, and what they cost beyond the wires."""

from typing import Literal

from sim.spec.base import Spec

Op = Literal["all_reduce", "reduce_scatter", "all_gather", "all_to_all", "broadcast", "send_recv"]
Algorithm = str | tuple[str, ...] | dict[str, str]
"""One name, one for each level that the group spans, or a mapping from level to name."""


class Library(Spec):
    """The default is ideal: no overheads, and `auto` picks the fastest algorithm."""

    pipelined: bool = False
    """Whether the levels of a hierarchical collective run at once, as one activity."""
