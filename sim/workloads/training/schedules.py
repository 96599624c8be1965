"""Pipeline schedules: the order in which a stage runs its forward and backward passes.

A chunk is a run of consecutive layers. A stage has one, or several if the pipeline is interleaved.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import Literal, NamedTuple

from sim.spec.training import PipelineSchedule

Pass = Literal["forward", "backward", "inputs", "weights"]
"""A backward pass may be split in two: `inputs` computes the gradients that the chunk before needs,
and `weights` those of the weights, which can wait."""
ChunkPass = tuple[Pass, int]
"""One microbatch's pass through a chunk, which is numbered within its stage."""
Turn = tuple[ChunkPass, ...]
"""What a stage runs between its receives and its sends: one pass, or a pair. A pair is one
microbatch's forward pass and another's backward pass."""

_WHOLE: tuple[Pass, ...] = ("forward", "backward")
_SPLIT: tuple[Pass, ...] = ("forward", "inputs", "weights")


class Pipeline(NamedTuple):
    """All that the order of a step's passes depends on."""

    schedule: PipelineSchedule
    stages: int
    chunks: int
    """On each stage."""
    micro_batches: int
    paired: bool = False
    """Whether `1f1b` and `zero_bubble` run pairs. `dualpipe_v` always does."""

    @property
    def ways(self) -> tuple[tuple[Pass, ...], ...]:
        """The passes that may take a microbatch through a chunk. The last microbatch's are last."""
        split = {"zero_bubble": (_SPLIT,), "dualpipe_v": (_WHOLE, _SPLIT)}
        return split.get(self.schedule, (_WHOLE,))

    def chunks_of(self, stage: int) -> range:
        """A stage's chunks, by their index in the whole model."""
        total = self.stages * self.chunks
        in_a_v = self.schedule == "dualpipe_v"
        return range(stage, total, total - 1 - 2 * stage if in_a_v else self.stages)[: self.chunks]

    def stage_of(self, chunk: int) -> int:
        if self.schedule == "dualpipe_v":
            return min(chunk, 2 * self.stages - 1 - chunk)
        return chunk % self.stages


def turns(pipeline: Pipeline, stage: int) -> tuple[Turn, ...]:
    """A stage's passes in one step."""
    if pipeline.schedule == "dualpipe_v":
        return tuple(_dualpipe_v(pipeline, stage))
    if pipeline.schedule == "zero_bubble":
        return tuple(_defer_weight_passes(_in_turn(pipeline, stage, "inputs"), stage))
    return tuple(_in_turn(pipeline, stage, "backward"))


@lru_cache(maxsize=4096)
def after_last_backward(pipeline: Pipeline, stage: int) -> tuple[ChunkPass, ...]:
    """The passes that a stage still has to run once it has sent its last gradients back."""
    if pipeline.ways[-1] == _WHOLE:
        return ()
    order = tuple(chain.from_iterable(turns(pipeline, stage)))
    return order[len(order) - order[::-1].index(("inputs", 0)) :]


def _in_turn(pipeline: Pipeline, stage: int, backward: Pass) -> Iterator[Turn]:
    """Warm-up forwards, forward and backward in turn, cool-down."""
    schedule, stages, chunks, micro_batches, paired = pipeline
    rounds = _rounds(stages, micro_batches)
    forward = [chunk for size in rounds for chunk in range(chunks) for _ in range(size)]
    if schedule == "gpipe":
        warmup = len(forward)
    elif chunks == 1 and not paired:
        warmup = stages - stage - 1
    else:
        # A pair sends only at its end, so it too needs two microbatches for each later stage. One
        # more keeps the passes of the last stage's pairs from being of the same microbatch.
        warmup = 2 * (stages - stage - 1) + (chunks - 1) * rounds[0] + paired
    yield from ((("forward", chunk),) for chunk in forward[:warmup])
    for index, chunk in enumerate(forward):
        back: Turn = ((backward, chunks - 1 - chunk),)
        if index + warmup < len(forward):
            ahead: Turn = (("forward", forward[index + warmup]),)
            yield from [ahead + back] if paired else [ahead, back]
        else:
            yield back


def _rounds(stages: int, micro_batches: int) -> list[int]:
    """Microbatches go through a stage's chunks in rounds. Returns their sizes, largest first.

    The remainder is spread over the rounds, because one with fewer microbatches than stages would
    starve an interleaved pipeline.
    """
    count = max(micro_batches // stages, 1)
    size, larger = divmod(micro_batches, count)
    return [size + 1] * larger + [size] * (count - larger)


def _defer_weight_passes(order: Iterable[Turn], deferred: int) -> Iterator[Turn]:
    """Insert the weight passes of ZB-H1 (Qi et al. 2023), each `deferred` backward passes late.

    Stage s defers s of them, which fills its bubble while the earlier stages finish the step.
    """
    waiting: deque[Turn] = deque()
    for turn in order:
        yield turn
        kind, chunk = turn[-1]
        if kind == "inputs":
            waiting.append((("weights", chunk),))
            if len(waiting) > deferred:
                yield waiting.popleft()
    yield from waiting


def _dualpipe_v(pipeline: Pipeline, stage: int) -> list[Turn]:
    """DeepSeek's DualPipeV. Chunk 0 is on the way down the stages, and chunk 1 on the way back."""
    later, so_far = pipeline.stages - stage - 1, stage + 1
    forward, backward, inputs, weights = (
        [((kind, chunk),) for chunk in (0, 1)] for kind in (*_WHOLE, *_SPLIT[1:])
    )
    order: list[Turn] = [forward[0]] * (2 * later)
    order += [forward[0], forward[1]] * so_far
    order += [inputs[1], weights[1], forward[1]] * later
    pairs: list[Turn] = [forward[0] + backward[1], forward[1] + backward[0]]
    steady = pairs * (pipeline.micro_batches - 2 * pipeline.stages + so_far)
    if not later:  # at the bottom of the V, the first forward pass need not wait for a gradient
        steady[:1] = [forward[0], backward[1]]
    order += steady + [backward[1], pairs[1]] * later
    # The second half of what follows puts off its weights' gradients, to fill the last bubble.
    draining = [1, 0] * so_far
    order += [backward[chunk] for chunk in draining[:so_far]]
    order += [inputs[chunk] for chunk in draining[so_far:]]
    waiting = [weights[chunk] for chunk in draining[so_far:] + [0] * later]
    for turn in waiting[:later]:
        order += [turn, inputs[0]]
    return order + waiting[later:]


@lru_cache(maxsize=1024)
def in_flight(pipeline: Pipeline, stage: int) -> frozenset[tuple[int, ...]]:
    """At each local peak of memory, how many microbatches' activations each chunk holds."""
    schedule, stages, chunks, micro_batches, _ = pipeline
    if schedule == "gpipe":
        return frozenset({(micro_batches,) * chunks})
    # Further microbatches only repeat the steady state, so they add no new peak.
    enough = min(micro_batches, stages * (stages + 3) + micro_batches % stages)
    held = [0] * chunks
    peaks, rising = set(), False
    for kind, chunk in chain.from_iterable(turns(pipeline._replace(micro_batches=enough), stage)):
        if kind == "inputs":  # the weights' gradients still need the activations
            continue
        if rising and kind != "forward":
            peaks.add(tuple(held))
        rising = kind == "forward"
        held[chunk] += 1 if rising else -1
    return frozenset(peaks)
