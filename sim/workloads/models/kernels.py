"""A roofline model of kernels: the longer of compute time and HBM time, plus the launch time."""

from dataclasses import dataclass

from sim.spec.chip import VALUE_BYTES, Precision, Sparsity
from sim.spec.cluster import Cluster
from sim.spec.errors import ScenarioError
from sim.spec.software import Software
from sim.workloads.models.shapes import Matrix, Scores

_TILE = 128
"""A fused attention kernel skips masked scores in squares of this side."""
_UNFUSED_PASSES = 6.5
"""How often unfused attention moves a score through HBM: QKᵀ writes it (1), the softmax and the
dropout each read and write it (4), the dropout's mask is half its size (0.5), and the product with
V reads it (1)."""
_DMA_PASSES = {"all_gather": 1.5, "reduce_scatter": 2.0, "all_reduce": 3.5, "all_to_all": 2.0}
"""How often a rank reads or writes each byte of a collective in HBM. The first three are those of
Neuron's most frugal algorithm (Neuron SDK, neuron-runtime/explore/intranode-collective-comm.rst).
"""


@dataclass(frozen=True)
class Device:
    """The speeds that one rank reaches under a software profile."""

    software: Software
    wide_rate: float
    """FLOP/s of a very large product in the format of the activations."""
    linear_rate: float
    """The same in the format of the linear layers."""
    sparse_rate: float
    """The same with the job's weight sparsity."""
    attention_rate: float
    bandwidth: float
    value_bytes: float
    """The size of an activation."""
    linear_bytes: float
    """The size of a linear layer's weight as a product reads it."""

    def product(self, matrix: Matrix, rows: float, *, sparse: bool = True) -> float:
        """Seconds to multiply `rows` rows by each copy of `matrix`."""
        inputs, outputs = matrix.inputs, matrix.outputs
        rate, weight_bytes = self.wide_rate, self.value_bytes
        if matrix.narrow:
            rate, weight_bytes = self.sparse_rate if sparse else self.linear_rate, self.linear_bytes
        edges = rows * (inputs + outputs)
        flops = 2 * rows * inputs * outputs
        flops += 2 * self.software.half_rate_side * (edges + inputs * outputs)
        moved = edges * self.value_bytes + inputs * outputs * weight_bytes
        seconds = matrix.copies * max(flops / rate, moved / self.bandwidth)
        return seconds + self.software.kernel_launch

    def streaming(self, size_bytes: float, kernels: int = 1) -> float:
        """Seconds for memory-bound kernels that move `size_bytes` through HBM in all."""
        return size_bytes / self.bandwidth + kernels * self.software.kernel_launch

    def arithmetic(self, size_bytes: float, kernels: int = 1) -> float:
        """The same for kernels that compute on each value, and do not just move it."""
        return self.streaming(size_bytes / self.software.elementwise_efficiency, kernels)

    def elementwise(self, values: float, kernels: int) -> float:
        moved = values * self.value_bytes * self.software.elementwise_passes
        return self.arithmetic(moved, kernels)

    def dma_stall(self, op: str, size_bytes: float, ranks: int) -> float:
        """Seconds for which kernels wait while a collective beside them has the DMA engines."""
        passes = _DMA_PASSES[op] * (ranks - 1) / ranks if self.software.shares_dma else 0.0
        return passes * size_bytes / self.bandwidth

    def attention(self, scores: Scores, queries: float, keys: float, *, flash: bool) -> float:
        """Seconds for the forward pass of `queries` tokens in sequences of `keys` tokens."""
        flops = scores.flops(queries, keys)
        if not (flash or self.software.always_fuses_attention):
            moved = scores.heads * queries * keys * self.value_bytes * _UNFUSED_PASSES
            return flops / self.wide_rate + self.streaming(moved, 4)
        if flash and self.software.real_kernels:
            flops *= _unmasked(scores, keys)
        values = scores.heads * (scores.key_dim + scores.value_dim) + scores.kv_values
        seconds = max(
            flops / self.attention_rate, queries * values * self.value_bytes / self.bandwidth
        )
        return seconds + self.software.kernel_launch


def _unmasked(scores: Scores, keys: float) -> float:
    """The share of the scores that a kernel has to compute."""
    if not scores.causal:
        return 1.0
    reach = min(scores.window or keys, keys) / keys
    seen = scores.windowed * (reach - reach**2 / 2) + (1 - scores.windowed) / 2
    return min(1.0, seen + _TILE / (2 * keys))


def device(
    cluster: Cluster, software: Software, precision: Precision, sparsity: Sparsity | None = None
) -> Device:
    """The speeds of one rank of `cluster`. A format that its chip lacks is refused."""
    chip, ranks = cluster.chip, cluster.ranks_per_chip
    if precision not in chip.flops:
        raise ScenarioError(
            f"{chip.name} has no {precision}. Use one of {', '.join(chip.flops)}, or give its "
            f"rate as cluster.chip.flops.{precision}.",
            ("precision",),
        )
    if sparsity and (sparsity not in chip.sparse_flops or precision == "fp32"):
        lacks = f"{sparsity} sparsity" + (" in fp32" if sparsity in chip.sparse_flops else "")
        raise ScenarioError(f"{chip.name} has no {lacks}. Leave out `sparsity`.", ("sparsity",))
    narrow = VALUE_BYTES[precision] < 2
    halves: tuple[Precision, ...] = ("bf16", "fp16") if narrow else ()
    wide = next((half for half in halves if half in chip.flops), precision)

    def rate(kind: Precision) -> float:
        share = chip.sustained.get(kind, chip.sustained.get("bf16", 1.0))
        return chip.flops[kind] / ranks * (share if software.real_kernels else 1.0)

    software = software.on(chip.generation)
    efficiency = software.matmul_efficiency
    wide_rate = rate(wide) * efficiency
    linear_rate = rate(precision) * efficiency * (software.narrow_efficiency if narrow else 1.0)
    linear_rate = max(linear_rate, min(wide_rate, rate(precision) * efficiency))
    gain = chip.sparse_flops[sparsity] / chip.flops[precision] if sparsity else 1.0
    return Device(
        software,
        wide_rate,
        linear_rate,
        linear_rate * max(gain, 1.0),
        rate(wide) * software.attention_efficiency,
        chip.memory_bandwidth / ranks * software.memory_efficiency,
        max(VALUE_BYTES[precision], 2),
        VALUE_BYTES[precision],
    )
