"""An accelerator."""

from typing import Literal

from sim.spec.base import Sourced, Spec
from sim.spec.units import Bandwidth, Bytes, Count, Flops, Seconds

Precision = Literal["bf16", "fp16", "fp8", "tf32", "fp32", "mxfp8", "mxfp4", "int8"]


class OnChip(Spec):
    """The path between two ranks of one chip."""

    bandwidth: Bandwidth
    """One rank's port, in one direction."""
    latency: Seconds = 0.0


class Chip(Sourced):
    """The figures of one whole chip. Its ranks share them evenly."""

    name: str = "chip"
    flops: dict[Precision, Flops]
    """The dense peak in each number format that the chip has."""
    memory: Bytes
    memory_bandwidth: Bandwidth
    cores: Count | None = None
    """`ranks_per_chip` must divide this."""
    on_chip: OnChip | None = None
    """Without it, the ranks of one chip talk at no cost."""
