"""What a reader should know about a scenario's inputs: which are assumed, and which unvalidated."""

from sim.spec.base import Source, Sourced
from sim.spec.scenario import Scenario
from sim.spec.training import TrainingJob
from sim.views import formats as f
from sim.workloads.training.confidence import doubts

_IDEAL = (
    "The cluster names no `software`, so it is ideal: kernels run at their peak, with no overhead. "
    "A real stack is slower. `ultrasim list software` has those that were fitted to real runs."
)


def caveats(scenario: Scenario) -> list[str]:
    """The notes of a result that follow from its scenario alone."""
    cluster = scenario.cluster
    notes = [
        doubt.note
        for job in scenario.jobs
        if isinstance(job, TrainingJob)
        for doubt in doubts(job, cluster, job.chips_held(cluster.chips))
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
        (prefix + path, source.basis, source.source + _range(source))
        for prefix, entry in _catalog_entries(scenario)
        for path, source in entry.sources.items()
    )
    return list(dict.fromkeys(sources))


def _range(source: Source) -> str:
    return f" (from {source.range.p10} to {source.range.p90})" if source.range else ""


def _catalog_entries(scenario: Scenario) -> list[tuple[str, Sourced]]:
    """The catalog entries that a scenario uses, with the paths that lead to them."""
    cluster = scenario.cluster
    entries: list[tuple[str, Sourced]] = [("", cluster)]
    if computing := [job for job in scenario.jobs if hasattr(job, "model")]:
        entries.append(("chip.", cluster.chip))
        for job in computing:
            software = getattr(job, "software", None) or cluster.software
            entries.append(("software.", software.on(cluster.chip.generation)))
            entries.append(("model.", job.model))
    return entries


def _ideal_unasked(scenario: Scenario) -> bool:
    """Whether some job computes on ideal software only because nothing else was named."""
    unnamed = (
        hasattr(job, "model") and not getattr(job, "software", None) for job in scenario.jobs
    )
    return "software" not in scenario.cluster.model_fields_set and any(unnamed)
