"""Where a training job lies beyond the runs that its software profile was fitted to."""

from collections.abc import Iterator

from sim.spec.cluster import Cluster
from sim.spec.scenario import Scenario
from sim.spec.software import Software
from sim.spec.training import TrainingJob

_REACH = 8
"""A job up to this many times the largest measured run counts as within its reach."""


def unvalidated(scenario: Scenario) -> list[str]:
    """A sentence for each thing in the scenario's step times that no measurement backs up."""
    cluster = scenario.cluster
    notes = (
        note
        for job in scenario.jobs
        if isinstance(job, TrainingJob)
        for note in _notes(job, job.software or cluster.software, cluster)
    )
    return list(dict.fromkeys(notes))


def _notes(job: TrainingJob, software: Software, cluster: Cluster) -> Iterator[str]:
    if not software.measured_on:
        return
    chip, largest = cluster.chip.name, software.measured_on.get(cluster.chip.name)
    if largest is None:
        yield (
            f"Step times on {chip} are an extrapolation that no measurement validates: the "
            f"{software.name} profile was fitted on {' and '.join(software.measured_on)}. "
            "`ultrasim calibrate` fits it to your own runs."
        )
    elif job.chips_held(cluster.chips) > _REACH * largest:
        yield (
            f"No measurement validates step times at this size: the largest {software.name} run "
            f"on {chip} had {largest:,} chips."
        )
    features = {
        "mixtures of experts": job.model.routed,
        "vision towers": job.model.vision,
        "diffusion models": job.model.diffusion,
        "the zero-bubble schedule": job.parallel.schedule == "zero_bubble",
        "micro-scaled formats": job.precision.startswith("mx"),
        "sparsity": job.sparsity,
    }
    if used := [feature for feature, present in features.items() if present]:
        yield f"The shipped profiles were fitted to no run with {' or '.join(used)}."
