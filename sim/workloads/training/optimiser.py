"""The optimiser's state and its update.

Muon (Jordan et al. 2024) updates the weight matrices between the embedding and the head. It has one
moment where Adam has two, and makes each matrix's update orthogonal. Adam updates the rest.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from sim.spec.training import TrainingJob
from sim.workloads.layout import GroupKind
from sim.workloads.models.kernels import Device
from sim.workloads.models.shapes import Cut, Layer, Matrix, parameters, stack
from sim.workloads.training.planned import PlannedCall, PlannedCompute, PlannedOp
from sim.workloads.training.step import Step

_MOMENT_BYTES = 4
_NEWTON_SCHULZ_STEPS = 5

_Shapes = Counter[tuple[int, int]]
"""How many matrices have each shape: their shorter side, and their longer."""


def state_bytes(step: Step, stage: int) -> float:
    """What a rank of this stage keeps for the optimiser."""
    muon = sum(
        _values(shapes) / step.sharers(group, 1) for group, shapes in _held(step, stage).items()
    )
    return step.share(stage, 1) * _adam_bytes(step.job) - muon * _MOMENT_BYTES


def checkpoint_bytes(job: TrainingJob) -> float:
    """One copy of the weights and of the optimiser's state."""
    layers = stack(job.model, Cut()).layers if job.optimiser == "muon" else ()
    muon = sum(_values(shapes) for layer in layers for _, shapes in _matrices(layer))
    return parameters(job.model) * (job.value_bytes + _adam_bytes(job)) - muon * _MOMENT_BYTES


def optimiser_ops(step: Step, rank: Device, stage: int) -> list[PlannedOp]:
    """The update, which apart from Muon's products is bound by memory bandwidth.

    Clipping and the optimiser each read the gradients. It rewrites its state and the weights, and
    the gradients are then zeroed.
    """
    moved = step.share(stage, 1) * (2 * step.gradient_bytes + step.job.value_bytes)
    moved += 2 * state_bytes(step, stage) + step.share(stage, 2) * step.gradient_bytes
    planned: list[PlannedOp] = []
    for group, shapes in _held(step, stage).items():
        planned += _orthogonalised(step, rank, group, shapes)
    seconds = rank.arithmetic(moved) + step.software.step_overhead
    return [*planned, PlannedCompute(seconds, "optimiser")]


def _orthogonalised(step: Step, rank: Device, group: GroupKind, shapes: _Shapes) -> list[PlannedOp]:
    """The ranks that share the state take whole matrices each, and wait for the busiest.

    ZeRO-3 keeps a slice of every matrix on every rank, so the slices go to that rank and back.
    """
    sharers = step.sharers(group, 1)
    each = {shape: _newton_schulz_s(rank, *shape) for shape in shapes}
    mean_s = sum(each[shape] * count for shape, count in shapes.items()) / sharers
    compute = PlannedCompute(max(mean_s, *each.values()), "newton_schulz optimiser")
    if step.sharers(group, 3) == 1:
        return [compute]
    size = _values(shapes) / sharers * step.job.value_bytes
    exchange = PlannedCall(group, "all_to_all", size, "updates")
    return [exchange, compute, exchange]


def _newton_schulz_s(rank: Device, short: int, long: int) -> float:
    """Each step computes A = X Xᵀ, then A², then a sum of the two times X."""
    products = ((long, short), (short, short), (short, long))
    step_s = sum(rank.product(Matrix(*sides, narrow=False), short) for sides in products)
    return _NEWTON_SCHULZ_STEPS * step_s


def _adam_bytes(job: TrainingJob) -> float:
    """For each parameter: two moments in FP32, and any master weight."""
    return 2 * _MOMENT_BYTES + (0 if job.stochastic_rounding or job.value_bytes == 4 else 4)


def _held(step: Step, stage: int) -> dict[GroupKind, _Shapes]:
    """A rank's matrices that Muon updates, by the kind of group that sums their gradients."""
    found: dict[GroupKind, _Shapes] = defaultdict(Counter)
    for chunk in step.pipeline.chunks_of(stage) if step.job.optimiser == "muon" else ():
        for layer, times in step.chunk_counts[chunk].items():
            for group, shapes in _matrices(layer):
                found[group].update({shape: count * times for shape, count in shapes.items()})
    return found


def _matrices(layer: Layer) -> Iterator[tuple[GroupKind, _Shapes]]:
    for part in layer.parts if layer.name not in ("embedding", "head") else ():
        for inputs, outputs, _, copies, *_ in part.matrices:
            shape = min(inputs, outputs), max(inputs, outputs)
            yield "expert_dp" if part.visits else "dp", Counter({shape: copies})


def _values(shapes: _Shapes) -> int:
    return sum(short * long * count for (short, long), count in shapes.items())
