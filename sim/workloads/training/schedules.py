"""Pipeline schedules: the order in which a stage runs its forward and backward passes.

A chunk is a run of consecutive layers. A stage has one, or several if the pipeline is interleaved.
"""

from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

from sim.spec.training import PipelineSchedule

Pass = Literal["forward", "backward", "weights"]
"""`weights` computes the weights' gradients, which zero-bubble splits from the backward pass."""
ChunkPass = tuple[Pass, int]
"""One microbatch's pass through a chunk, which is numbered within its stage."""


def pass_order(
    schedule: PipelineSchedule, stage: int, stages: int, chunks: int, micro_batches: int
) -> tuple[ChunkPass, ...]:
    """A stage's passes in one step: warm-up forwards, forward and backward in turn, cool-down."""
    rounds = _rounds(stages, micro_batches)
    forward = [chunk for size in rounds for chunk in range(chunks) for _ in range(size)]
    if schedule == "gpipe":
        warmup = len(forward)
    elif chunks == 1:
        warmup = stages - stage - 1
    else:
        warmup = 2 * (stages - stage - 1) + (chunks - 1) * rounds[0]
    order: list[ChunkPass] = [("forward", chunk) for chunk in forward[:warmup]]
    for index, chunk in enumerate(forward):
        if index + warmup < len(forward):
            order.append(("forward", forward[index + warmup]))
        order.append(("backward", chunks - 1 - chunk))
    return tuple(_defer_weight_passes(order, stage) if schedule == "zero_bubble" else order)


@lru_cache(maxsize=4096)
def after_last_backward(
    schedule: PipelineSchedule, stage: int, stages: int, chunks: int, micro_batches: int
) -> tuple[ChunkPass, ...]:
    """The passes that a stage still has to run once it has sent its last gradients back."""
    if schedule != "zero_bubble":
        return ()
    order = pass_order(schedule, stage, stages, chunks, micro_batches)
    return order[len(order) - order[::-1].index(("backward", 0)) :]


def _rounds(stages: int, micro_batches: int) -> list[int]:
    """Microbatches go through a stage's chunks in rounds. Returns their sizes, largest first.

    The remainder is spread over the rounds, because one with fewer microbatches than stages would
    starve an interleaved pipeline.
    """
    count = max(micro_batches // stages, 1)
    size, larger = divmod(micro_batches, count)
    return [size + 1] * larger + [size] * (count - larger)


def _defer_weight_passes(order: list[ChunkPass], deferred: int) -> Iterator[ChunkPass]:
    """Insert the weight passes of ZB-H1 (Qi et al. 2023), each `deferred` backward passes late.

    Stage s defers s of them, which fills its bubble while the earlier stages finish the step.
    """
    waiting: deque[ChunkPass] = deque()
    for kind, chunk in order:
        yield kind, chunk
        if kind == "backward":
            waiting.append(("weights", chunk))
            if len(waiting) > deferred:
                yield waiting.popleft()
    yield from waiting


@lru_cache(maxsize=1024)
def in_flight(
    schedule: PipelineSchedule, stage: int, stages: int, chunks: int, micro_batches: int
) -> frozenset[tuple[int, ...]]:
    """At each local peak of memory, how many microbatches' activations each chunk holds."""
    if schedule == "gpipe":
        return frozenset({(micro_batches,) * chunks})
    # Further microbatches only repeat the steady state, so they add no new peak.
    enough = min(micro_batches, stages * (stages + 3) + micro_batches % stages)
    frees = "weights" if schedule == "zero_bubble" else "backward"
    held = [0] * chunks
    peaks, rising = set(), False
    for kind, chunk in pass_order(schedule, stage, stages, chunks, enough):
        if kind == frees and rising:
            peaks.add(tuple(held))
        if kind in ("forward", frees):
            rising = kind == "forward"
            held[chunk] += 1 if rising else -1
    return frozenset(peaks)
