"""What a reader should know about a scenario's inputs: which are assumed, and which unvalidated."""

from typing import NamedTuple

from sim.spec.base import Source, Sourced
from sim.spec.scenario import Scenario
from sim.spec.training import TrainingJob
from sim.views import formats as f
from sim.workloads.training.confidence import doubts

_IDEAL = (
    "The cluster names no `software`, so it is ideal: kernels run at their peak, with no overhead. "
    "A real stack is slower. `ultrasim list software` has those that were fitted to real runs."
)


class CatalogEntry(NamedTuple):
    path: str
    """Leads to it in an override."""
    prefix: str
    """Of its figures' names in notes."""
    figures: Sourced


def caveats(scenario: Scenario) -> list[str]:
    """The notes of a result that follow from its scenario alone."""
    notes = _doubts(scenario)
    assumed = [path for path, basis, _ in figure_sources(scenario) if basis == "assumed"]
    if assumed := list(dict.fromkeys(assumed)):
        listed = ", ".join(assumed[:4]) + (", ..." if len(assumed) > 4 else "")
        notes.append(
            f"It rests on {f.counted(len(assumed), 'assumed figure')} ({listed}); "
            "`ultrasim explain` gives the reasons."
        )
    return notes


def largest_doubt(scenario: Scenario) -> list[str]:
    """The first of the caveats, if there is any but for assumed figures."""
    return _doubts(scenario)[:1]


def _doubts(scenario: Scenario) -> list[str]:
    """The largest first: an ideal stack, an extrapolation to the chip, and then any other."""
    cluster = scenario.cluster
    found = [
        doubt
        for job in scenario.jobs
        if isinstance(job, TrainingJob)
        for doubt in doubts(job, cluster, job.chips_held(cluster.chips))
    ]
    found.sort(key=lambda doubt: (f"on {cluster.chip.name} " not in doubt.note, -doubt.factor))
    notes = [_IDEAL] * _ideal_unasked(scenario) + [doubt.note for doubt in found]
    return notes + [entry.caveat for _, _, entry in catalog_entries(scenario) if entry.caveat]


def figure_sources(scenario: Scenario) -> list[tuple[str, str, str]]:
    """The path, the basis and the source of each catalog figure that a scenario uses."""
    sources = (
        (prefix + path, source.basis, source.source + _range(source))
        for _, prefix, entry in catalog_entries(scenario)
        for path, source in entry.sources.items()
    )
    return list(dict.fromkeys(sources))


def _range(source: Source) -> str:
    return f" (from {source.range.p10} to {source.range.p90})" if source.range else ""


def catalog_entries(scenario: Scenario) -> list[CatalogEntry]:
    """Those that a scenario uses."""
    cluster = scenario.cluster
    entries = [CatalogEntry("cluster", "", cluster)]
    if computing := [job for job in scenario.jobs if hasattr(job, "model")]:
        entries.append(CatalogEntry("cluster.chip", "chip.", cluster.chip))
        for job in computing:
            own, at = getattr(job, "software", None), f"jobs.{job.name}"
            software = (own or cluster.software).on(cluster.chip.generation)
            entries.append(
                CatalogEntry(f"{at if own else 'cluster'}.software", "software.", software)
            )
            entries.append(CatalogEntry(f"{at}.model", "model.", job.model))
    if scenario.campaign:
        entries.append(CatalogEntry("campaign", "campaign.", scenario.campaign))
    return entries


def _ideal_unasked(scenario: Scenario) -> bool:
    """Whether some job computes on ideal software only because nothing else was named."""
    unnamed = (
        hasattr(job, "model") and not getattr(job, "software", None) for job in scenario.jobs
    )
    return "software" not in scenario.cluster.model_fields_set and any(unnamed)
