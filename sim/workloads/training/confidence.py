"""How far a real machine's step may be from the predicted one."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from sim.spec.cluster import Cluster
from sim.spec.software import FEWEST_RUNS, Software, StepError
from sim.spec.training import TrainingJob
from sim.workloads.training.passes import Passes
from sim.workloads.training.planned import compute_seconds

_REACH = 8
"""A job up to this many times the largest measured run counts as validated."""
# How many times longer or shorter a step may be for each doubt. docs/accuracy.md has the reasons.
_NO_ERRORS, _OTHER_CHIP, _LARGER, _OTHER_FEATURE = 1.15, 1.25, 1.1, 1.4


class Doubt(NamedTuple):
    """A way in which a job lies beyond the runs that its software profile was compared with."""

    note: str
    factor: float


def doubts(job: TrainingJob, cluster: Cluster, chips: int) -> Iterator[Doubt]:
    software, chip = job.software or cluster.software, cluster.chip.name
    if software.is_ideal:
        return
    error, largest = _error(job, software, chip), software.measured_on.get(chip)
    advice = "`ultrasim calibrate` fits it to your own runs or kernels."
    if error and error.runs < FEWEST_RUNS:
        runs = "1 run" if error.runs == 1 else f"{error.runs} runs"
        yield Doubt(
            f"Step times on {chip} are an extrapolation, so go by their range: the {software.name} "
            f"profile has been compared with {runs} there, too few to validate it. {advice}",
            1.0,
        )
    elif not (error or largest):
        fitted = f"on {' and '.join(software.measured_on)}" if software.measured_on else "to no run"
        yield Doubt(
            f"Step times on {chip} are an extrapolation that no measurement validates: the "
            f"{software.name} profile was fitted {fitted}. {advice}",
            _OTHER_CHIP,
        )
    if chips > _REACH * (largest := largest or max(software.measured_on.values(), default=chips)):
        yield Doubt(
            f"No measurement validates step times at this size: the largest run that "
            f"{software.name} was compared with had {largest:,} chips.",
            _LARGER,
        )
    features = {
        "mixtures of experts": job.model.routed and chip not in software.expert_errors,
        "vision towers": job.model.vision,
        "diffusion models": job.model.diffusion,
        "the zero-bubble schedule": job.parallel.schedule == "zero_bubble",
        "micro-scaled formats": job.precision.startswith("mx"),
        "sparsity": job.sparsity,
    }
    if software.measured_on and (used := [name for name, present in features.items() if present]):
        note = f"The {software.name} profile was fitted to no run with {' or '.join(used)}"
        yield Doubt(f"{note} on {chip}.", _OTHER_FEATURE)


def _error(job: TrainingJob, software: Software, chip: str) -> StepError | None:
    experts = software.expert_errors.get(chip) if job.model.routed else None
    return experts or software.errors.get(chip)


def profile_error(job: TrainingJob, cluster: Cluster, chips: int) -> tuple[float, float] | None:
    """Real steps over predicted ones, four times in five: the profile's errors and its doubts."""
    software = job.software or cluster.software
    if software.is_ideal:
        return None
    own = _error(job, software, cluster.chip.name)
    known = [own] if own else list(software.errors.values())
    low = min((error.low for error in known), default=1 / _NO_ERRORS)
    high = max((error.high for error in known), default=_NO_ERRORS)
    # Doubts are taken to be independent, so their logarithms add in quadrature.
    more = [math.log(doubt.factor) for doubt in doubts(job, cluster, chips)]
    return math.exp(-math.hypot(math.log(low), *more)), math.exp(math.hypot(math.log(high), *more))


def step_range(passes: Passes, chips: int) -> tuple[float, float] | None:
    """The factors on a step's time between which a real one falls four times in five.

    Where too few runs validate the profile, the low end is also what its best kernels would give.
    A forecast draws those kernels' efficiencies themselves, beside `profile_error`.
    """
    step = passes.step
    if (error := profile_error(step.job, step.cluster, chips)) is None:
        return None
    (low, high), software = error, step.software
    own = software.errors.get(step.cluster.chip.name)
    if not (own and own.runs >= FEWEST_RUNS):
        best = _at_best(software.on(step.cluster.chip.generation))
        low = min(low, _compute_s(Passes(replace(step, software=best))) / _compute_s(passes))
    return low, high


def _at_best(software: Software) -> Software:
    """The profile with each efficiency at the top of its `range`."""
    best = {
        name: max(source.range.ends[1], getattr(software, name))
        for name, source in software.sources.items()
        if source.range and name.endswith("_efficiency") and name in Software.model_fields
    }
    return software.model_copy(update=best)


def _compute_s(passes: Passes) -> float:
    """Of one microbatch's passes through every layer."""
    layers = Counter(chain.from_iterable(passes.step.chunks))
    return sum(
        count * compute_seconds(passes.layer(layer, kind))
        for layer, count in layers.items()
        for kind in ("forward", "backward")
    )
