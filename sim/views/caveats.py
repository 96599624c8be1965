"""What a reader should know about a scenario's inputs: which are assumed, and which unvalidated."""

from collections.abc import Iterator

from sim.spec.base import Sourced
from sim.spec.cluster import Cluster
from sim.spec.scenario import Scenario
from sim.spec.software import Software
from sim.spec.training import TrainingJob
from sim.views import formats as f

_REACH = 8
"""A job up to this many times the largest measured run counts as validated."""
_IDEAL = (
    "The cluster names no `software`, so it is ideal: kernels run at their peak, with no overhead. "
    "A real stack is slower. `ultrasim list software` has those that were fitted to real runs."
)


def caveats(scenario: Scenario) -> list[str]:
    """The notes of a result that follow from its scenario alone."""
    cluster = scenario.cluster
    notes = [
        note
        for job in scenario.jobs
        if isinstance(job, TrainingJob)
        for note in _unvalidated(job, job.software or cluster.software, cluster)
    ]
    notes += [_IDEAL] * _ideal_unasked(scenario)
    notes += [entry.caveat for _, entry in _catalog_entries(scenario) if entry.caveat]
    assumed = [path for path, basis, _ in figure_sources(scenario) if basis == "assumed"]
    if assumed := list(dict.fromkeys(assumed)):
        listed = ", ".join(assumed[:4]) + (", ..." if len(assumed) > 4 else "")
        notes.append(
            f"It rests on {f.counted(len(assumed), 'assumed figure')} ({listed}); "
            "`ultrasim explain` gives the reasons."
        )
    return notes


def figure_sources(scenario: Scenario) -> list[tuple[str, str, str]]:
    """The path, the basis and the source of each catalog figure that a scenario uses."""
    sources = (
        (prefix + path, source.basis, source.source)
        for prefix, entry in _catalog_entries(scenario)
        for path, source in entry.sources.items()
    )
    return list(dict.fromkeys(sources))


def _catalog_entries(scenario: Scenario) -> list[tuple[str, Sourced]]:
    """The catalog entries that a scenario uses, with the paths that lead to them."""
    cluster = scenario.cluster
    entries: list[tuple[str, Sourced]] = [("", cluster)]
    if computing := [job for job in scenario.jobs if hasattr(job, "model")]:
        entries.append(("chip.", cluster.chip))
        for job in computing:
            entries.append(("software.", getattr(job, "software", None) or cluster.software))
            entries.append(("model.", job.model))
    return entries


def _ideal_unasked(scenario: Scenario) -> bool:
    """Whether some job computes on ideal software only because nothing else was named."""
    unnamed = (
        hasattr(job, "model") and not getattr(job, "software", None) for job in scenario.jobs
    )
    return "software" not in scenario.cluster.model_fields_set and any(unnamed)


def _unvalidated(job: TrainingJob, software: Software, cluster: Cluster) -> Iterator[str]:
    """Where a job lies beyond the runs that its software profile was fitted to."""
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
