"""The order in which a pipeline stage runs its passes."""

from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

from sim.spec.training import PipelineSchedule

Pass = Literal["forward", "backward", "weights"]
"""`weights` is the half of the backward pass that zero-bubble puts off: the weights' gradients."""
Turn = tuple[Pass, int]
"""A pass of the next microbatch through one of the stage's chunks."""


def turns(
    schedule: PipelineSchedule, stage: int, stages: int, chunks: int, micro_batches: int
) -> tuple[Turn, ...]:
    """One step of a stage: some forward passes, then one of each in turn, then the rest."""
    rounds = _rounds(stages, micro_batches)
    forward = [chunk for size in rounds for chunk in range(chunks) for _ in range(size)]
    if schedule == "gpipe":
        ahead = len(forward)
    elif chunks == 1:
        ahead = stages - stage - 1
    else:
        ahead = 2 * (stages - stage - 1) + (chunks - 1) * rounds[0]
    order: list[Turn] = [("forward", chunk) for chunk in forward[:ahead]]
    for index, chunk in enumerate(forward):
        if index + ahead < len(forward):
            order.append(("forward", forward[index + ahead]))
        order.append(("backward", chunks - 1 - chunk))
    return tuple(_put_off_weights(order, stage) if schedule == "zero_bubble" else order)


def _rounds(stages: int, micro_batches: int) -> list[int]:
    """How many microbatches pass through a chunk before the next has its turn, largest first.

    A round with fewer microbatches than stages would starve an interleaved pipeline.
    """
    count = max(micro_batches // stages, 1)
    size, larger = divmod(micro_batches, count)
    return [size + 1] * larger + [size] * (count - larger)


def _put_off_weights(order: list[Turn], backlog: int) -> Iterator[Turn]:
    """ZB-H1 (Qi et al. 2023): a stage leaves as many weight passes for the end as it has stages
    before it, which fills the time in which those finish."""
    waiting: deque[Turn] = deque()
    for kind, chunk in order:
        yield kind, chunk
        if kind == "backward":
            waiting.append(("weights", chunk))
            if len(waiting) > backlog:
                yield waiting.popleft()
    yield from waiting


@lru_cache(maxsize=1024)
def in_flight(
    schedule: PipelineSchedule, stage: int, stages: int, chunks: int, micro_batches: int
) -> frozenset[tuple[int, ...]]:
    """The microbatches whose activations each chunk holds, at each moment that may be the peak."""
    if schedule == "gpipe":
        return frozenset({(micro_batches,) * chunks})
    enough = min(micro_batches, stages * (stages + 3) + micro_batches % stages)  # the rest repeat
    frees = "weights" if schedule == "zero_bubble" else "backward"
    held = [0] * chunks
    peaks, rising = set(), False
    for kind, chunk in turns(schedule, stage, stages, chunks, enough):
        if kind == frees and rising:
            peaks.add(tuple(held))
        if kind in ("forward", frees):
            rising = kind == "forward"
            held[chunk] += 1 if rising else -1
    return frozenset(peaks)
