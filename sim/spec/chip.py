"""An accelerator."""

from typing import Annotated, Literal

from pydantic import Field

from sim.spec.base import Sourced, Spec
from sim.spec.units import Bandwidth, Bytes, Count, Factor, Flops, Seconds

Precision = Literal["bf16", "fp16", "fp8", "tf32", "fp32", "mxfp8", "mxfp4", "int8"]
Sparsity = Literal["4-of-16"]
Efficiency = Annotated[Factor, Field(gt=0)]

VALUE_BYTES: dict[Precision, float] = {
    "fp32": 4,
    "tf32": 4,
    "bf16": 2,
    "fp16": 2,
    "fp8": 1,
    "int8": 1,
    "mxfp8": 1 + 1 / 32,  # 32 values share a scale of one byte
    "mxfp4": 0.5 + 1 / 32,
}


class OnChip(Spec):
    """The path between two ranks of one chip."""

    bandwidth: Bandwidth
    """One rank's port, in one direction."""
    latency: Seconds = 0.0
    ranks: Count | None = None
    """The most ranks that each get that bandwidth. More share the same DMA engines evenly."""

    def bandwidth_among(self, ranks_per_chip: int) -> float:
        """One rank's port, on a chip that has so many."""
        return self.bandwidth * min(1.0, (self.ranks or ranks_per_chip) / ranks_per_chip)


class Chip(Sourced):
    """The figures of one whole chip. Its ranks share them evenly."""

    name: str = "chip"
    generation: str | None = None
    """Picks the constants of a software profile that differ between generations of chip."""
    flops: Annotated[dict[Precision, Flops], Field(min_length=1)]
    """The dense peak in each number format that the chip has."""
    sparse_flops: dict[Sparsity, Flops] = Field(default_factory=dict)
    """The peak with each pattern of sparse weights that the chip has, in formats up to TF32."""
    sustained: dict[Precision, Efficiency] = Field(default_factory=dict)
    """The share of the peak that a large matmul reaches. Formats not listed use BF16's."""
    memory: Annotated[Bytes, Field(gt=0)]
    memory_bandwidth: Bandwidth
    cores: Count | None = None
    """`ranks_per_chip` must divide this."""
    on_chip: OnChip | None = None
    """Without it, the ranks of one chip talk at no cost."""
