"""The memory of a stage's ranks at the peak of a training step."""

import math

from sim.spec.errors import ScenarioError
from sim.workloads.memory import fullest_bytes, gib
from sim.workloads.models.shapes import Layer
from sim.workloads.training.optimiser import state_bytes
from sim.workloads.training.recomputation import Recomputation, recomputation
from sim.workloads.training.schedules import in_flight
from sim.workloads.training.step import Step

_THRASHING_FROM = 0.85
"""The share of memory in use above which the allocator slows compute down."""
_VALUES_PER_SCORE = 2.5
"""Unfused attention saves the softmax, the dropout's output and its half-size mask."""
_OUTER_BYTES = 8
"""An island keeps each weight as it was at the last exchange, and the outer momentum, in FP32."""


def needed(step: Step, stage: int) -> dict[str, float]:
    """A rank's peak bytes on this stage, by part, without the allocator's overhead."""
    chunks = [step.chunk_counts[chunk] for chunk in step.pipeline.chunks_of(stage)]
    layers = {layer for counts in chunks for layer in counts}
    saved = {
        layer: _saved_activations(step, layer, recomputation(step.job, layer)) for layer in layers
    }
    per_chunk = [sum(saved[layer] * n for layer, n in counts.items()) for counts in chunks]
    peaks = in_flight(step.pipeline, stage)
    return {
        "weights": step.share(stage, 3) * step.job.value_bytes,
        "gradients": step.share(stage, 2) * step.gradient_bytes,
        "optimiser": state_bytes(step, stage),
        **({"outer_state": step.share(stage, 1) * _OUTER_BYTES} if step.job.islands else {}),
        "activations": max(
            sum(n * size for n, size in zip(peak, per_chunk, strict=True)) for peak in peaks
        ),
        "buffers": max((_buffers(step, layer, saved[layer]) for layer in layers), default=0.0),
    }


def memory(step: Step) -> list[dict[str, float]]:
    """For each stage, the bytes of each part on one rank, with the allocator's overhead."""
    stages = [needed(step, stage) for stage in range(step.layout.pp)]
    for parts in stages:
        free = max(math.floor(step.cluster.rank_memory - sum(parts.values())), 0)
        if spare := min(step.software.memory_overhead * churned(parts), free):
            parts["allocator"] = spare  # cached blocks, which it frees when memory runs short
    return stages


def churned(parts: dict[str, float]) -> float:
    """The bytes that every microbatch touches. The allocator's overhead is a share of these."""
    return sum(parts.values()) - parts["optimiser"] - parts.get("outer_state", 0.0)


def pressure(step: Step) -> float:
    """Memory pressure on the fullest rank: 0 up to `_THRASHING_FROM`, rising to 1 when full."""
    fill = peak_bytes(step) / step.cluster.rank_memory
    return min(max(fill - _THRASHING_FROM, 0.0) / (1 - _THRASHING_FROM), 1.0)


def peak_bytes(step: Step) -> float:
    """The peak on the fullest rank."""
    return fullest_bytes(memory(step))


def check_fit(step: Step, stages: list[dict[str, float]]) -> None:
    """Refuse a layout whose fullest rank overflows, and show why it does."""
    stage, parts = max(enumerate(stages), key=lambda pair: sum(pair[1].values()))
    if sum(parts.values()) <= step.cluster.rank_memory:
        return
    breakdown = ", ".join(f"{part} {gib(size)}" for part, size in parts.items())
    raise ScenarioError(
        f'job "{step.job.name}" does not fit in memory: a rank of stage {stage} needs '
        f"{gib(sum(parts.values()))} and has {gib(step.cluster.rank_memory)} ({breakdown}). "
        f"Try {_remedies(step, parts)}; `check_memory: false` runs it as it is.",
        ("parallel",),
    )


def _remedies(step: Step, parts: dict[str, float]) -> str:
    """The changes that would shrink the larger of activations and model state, for a message."""
    job, zero = step.job, step.job.parallel.zero
    if parts["activations"] + parts["buffers"] > sum(parts.values()) / 2:
        ways = {
            "a smaller micro_batch": job.micro_batch > 1,
            "`flash_attention: true`": not job.flash_attention
            and "attention" not in job.recomputed,
            "`schedule: 1f1b`": job.parallel.schedule == "gpipe",
            "`recompute: full`": job.recompute != "full",
            "a larger tp or cp": True,
        }
    else:
        ways = {
            f"`zero: {zero + 1}`": zero < 3 and step.layout.sizes["dp"] > 1,
            "a larger shard": step.layout.sizes["dp_across"] > 1,
            "a larger ep": step.layout.ep < job.model.experts,
            "a larger tp or pp": True,
            "more chips": (zero > 0 and not step.layout.shard) or step.layout.dp == 1,
        }
    return ", or ".join(way for way, helps in ways.items() if helps)


def _saved_activations(step: Step, layer: Layer, again: Recomputation) -> float:
    """The bytes that one microbatch's forward pass through a layer saves for the backward pass."""
    values = again.kept(layer)
    for scores in (part.scores for part in layer.parts if part.scores and not again.scores):
        if step.job.flash_attention:
            # Flash attention saves only each row's softmax sum, in FP32.
            values += scores.heads * 4 / step.job.value_bytes
        else:
            values += scores.heads * (scores.span or step.job.seq_len) * _VALUES_PER_SCORE
    return values * step.rank_tokens(layer) * step.job.value_bytes


def _buffers(step: Step, layer: Layer, saved: float) -> float:
    """The temporary bytes that a layer needs while it runs.

    They are its recomputed activations, the head's logits, its unsharded gradients under ZeRO 2 and
    3, and under ZeRO 3 its gathered weights and those of a prefetched layer.
    """
    size = _saved_activations(step, layer, Recomputation()) - saved
    if layer.name == "head":
        logits = sum(m.outputs for part in layer.parts for m in part.matrices if not m.per_sequence)
        size += logits * step.rank_tokens(layer) * step.job.value_bytes
    zero = step.job.parallel.zero
    sharded = sum(n for group, n in step.held(layer).items() if step.layout.sizes[group] > 1)
    size += sharded * step.gradient_bytes * (zero >= 2)
    return size + sharded * step.job.value_bytes * (1 + step.prefetch) * (zero == 3)
