"""The memory of a stage's ranks at the peak of a training step."""

import math

from sim.spec.errors import ScenarioError
from sim.workloads.models.shapes import Layer
from sim.workloads.training.schedules import in_flight
from sim.workloads.training.step import Step

_ROOMY = 0.85
_SCORE_VALUES = 2.5
"""Unfused attention keeps the softmax, the dropout's output and its mask of half the size."""


def needed(step: Step, stage: int) -> dict[str, float]:
    """The bytes of each part that a rank cannot do without."""
    parallel, pp = step.job.parallel, step.layout.pp
    chunks = step.chunk_counts[stage::pp]
    layers = {layer for counts in chunks for layer in counts}
    kept = {layer: _kept(step, layer, step.job.recompute) for layer in layers}
    per_chunk = [sum(kept[layer] * n for layer, n in counts.items()) for counts in chunks]
    peaks = in_flight(parallel.schedule, stage, pp, len(chunks), step.micro_batches)
    return {
        "weights": step.share(stage, 3) * step.job.value_bytes,
        "gradients": step.share(stage, 2) * step.gradient_bytes,
        "optimiser": step.share(stage, 1) * step.job.optimiser_bytes,
        "activations": max(
            sum(n * size for n, size in zip(peak, per_chunk, strict=True)) for peak in peaks
        ),
        "buffers": max((_buffers(step, layer, kept[layer]) for layer in layers), default=0.0),
    }


def memory(step: Step) -> list[dict[str, float]]:
    """For each stage, the bytes of each part on one rank."""
    stages = [needed(step, stage) for stage in range(step.layout.pp)]
    for parts in stages:
        free = max(math.floor(rank_capacity(step) - sum(parts.values())), 0)
        if spare := min(step.software.memory_overhead * churned(parts), free):
            parts["allocator"] = spare  # it gives this back rather than fail
    return stages


def churned(parts: dict[str, float]) -> float:
    """The bytes that each microbatch touches, and of which an allocator keeps spare copies."""
    return sum(parts.values()) - parts["optimiser"]


def pressure(step: Step) -> float:
    """From 0 while the allocator has room on every rank, to 1 when it has none on some rank."""
    return min(max(peak_bytes(step) / rank_capacity(step) - _ROOMY, 0.0) / (1 - _ROOMY), 1.0)


def peak_bytes(step: Step) -> float:
    """The peak on the fullest rank."""
    return max(sum(parts.values()) for parts in memory(step))


def rank_capacity(step: Step) -> float:
    return step.cluster.chip.memory / step.cluster.ranks_per_chip


def check_fit(step: Step, stages: list[dict[str, float]]) -> None:
    """Refuse a layout whose fullest rank overflows, and show why it does."""
    stage, parts = max(enumerate(stages), key=lambda pair: sum(pair[1].values()))
    if sum(parts.values()) <= rank_capacity(step):
        return
    breakdown = ", ".join(f"{part} {gib(size)}" for part, size in parts.items())
    raise ScenarioError(
        f'job "{step.job.name}" does not fit in memory: a rank of stage {stage} needs '
        f"{gib(sum(parts.values()))} and has {gib(rank_capacity(step))} ({breakdown}). "
        f"Try {_remedies(step, parts)}; `check_memory: false` runs it as it is.",
        ("parallel",),
    )


def gib(size: float) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**27 else f"{size / 2**20:.3g} MiB"


def _remedies(step: Step, parts: dict[str, float]) -> str:
    job, zero = step.job, step.job.parallel.zero
    if parts["activations"] + parts["buffers"] > sum(parts.values()) / 2:
        ways = {
            "a smaller micro_batch": job.micro_batch > 1,
            "`flash_attention: true`": not job.flash_attention and job.recompute == "none",
            "`schedule: 1f1b`": job.parallel.schedule == "gpipe",
            "`recompute: full`": job.recompute != "full",
            "a larger tp or cp": True,
        }
    else:
        ways = {
            f"`zero: {zero + 1}`": zero < 3 and step.layout.sizes["dp"] > 1,
            "a larger ep": step.layout.ep < job.model.experts,
            "a larger tp or pp": True,
            "more chips": zero > 0 or step.layout.dp == 1,
        }
    return ", or ".join(way for way, helps in ways.items() if helps)


def _kept(step: Step, layer: Layer, recompute: str) -> float:
    """The bytes that a microbatch leaves in a layer for the backward pass."""
    if recompute == "full" and layer.checkpoint:
        return layer.checkpoint * step.rank_tokens(layer) * step.job.value_bytes
    values = sum(part.kept for part in layer.parts)
    for scores in (part.scores for part in layer.parts if part.scores and recompute == "none"):
        if step.job.flash_attention:
            values += (
                scores.heads * 4 / step.job.value_bytes
            )  # the softmax's sum for each row, in FP32
        else:
            values += scores.heads * (scores.span or step.job.seq_len) * _SCORE_VALUES
    return values * step.rank_tokens(layer) * step.job.value_bytes


def _buffers(step: Step, layer: Layer, kept: float) -> float:
    """What a layer needs only while it runs: what is computed again, the logits before their
    softmax, and under ZeRO its whole gradients and the weights of two layers."""
    size = _kept(step, layer, "none") - kept
    if layer.name == "head":
        logits = sum(m.outputs for part in layer.parts for m in part.matrices if not m.per_sequence)
        size += logits * step.rank_tokens(layer) * step.job.value_bytes
    zero = step.job.parallel.zero
    sharded = sum(n for circle, n in step.held(layer).items() if step.layout.sizes[circle] > 1)
    size += sharded * step.gradient_bytes * (zero >= 2)
    return size + sharded * step.job.value_bytes * (1 + step.prefetch) * (zero == 3)
