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
    system: str = ""
    """With `sites`, whose it is. Sites of one system share their figures."""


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
        (f"on {site.chip.name} " not in doubt.note, -doubt.factor, doubt.note)
        for job in scenario.jobs
        if isinstance(job, TrainingJob)
        for site in cluster.by_site(job.sites).values()
        for doubt in doubts(job, site, job.chips_held(cluster.chips_in(job.sites)))
    ]
    found.sort(key=lambda doubt: doubt[:2])
    notes = [_IDEAL] * _ideal_unasked(scenario) + [note for *_, note in found]
    return notes + [x.figures.caveat for x in catalog_entries(scenario) if x.figures.caveat]


def figure_sources(scenario: Scenario) -> list[tuple[str, str, str]]:
    """The path, the basis and the source of each catalog figure that a scenario uses."""
    sources = (
        (prefix + path, source.basis, source.source + _range(source))
        for _, prefix, entry, _ in catalog_entries(scenario)
        for path, source in entry.sources.items()
    )
    return list(dict.fromkeys(sources))


def _range(source: Source) -> str:
    return f" (from {source.range.p10} to {source.range.p90})" if source.range else ""


def catalog_entries(scenario: Scenario) -> list[CatalogEntry]:
    """Those that a scenario uses."""
    cluster, entries = scenario.cluster, []
    computing = [job for job in scenario.jobs if hasattr(job, "model")]
    for index, (name, site) in enumerate(cluster.by_site().items()):
        here, system = (
            (f"cluster.sites.{index}", site.system or "") if cluster.sites else ("cluster", "")
        )
        jobs = [job for job in computing if name in job.sites or not job.sites]
        entries.append(CatalogEntry(here, "", site, system))
        entries += [CatalogEntry(f"{here}.chip", "chip.", site.chip, system)] * bool(jobs)
        for job in jobs:
            own, at = getattr(job, "software", None), f"jobs.{job.name}"
            software = (own or site.software).on(site.chip.generation)
            path, whose = (at, "") if own else (here, system)
            entries.append(CatalogEntry(f"{path}.software", "software.", software, whose))
            entries.append(CatalogEntry(f"{at}.model", "model.", job.model))
    if scenario.campaign:
        entries.append(CatalogEntry("campaign", "campaign.", scenario.campaign))
    return entries


def _ideal_unasked(scenario: Scenario) -> bool:
    """Whether some job computes on ideal software only because nothing else was named."""
    unnamed = (
        hasattr(job, "model") and not getattr(job, "software", None) for job in scenario.jobs
    )
    sites = scenario.cluster.by_site().values()
    return any("software" not in site.model_fields_set for site in sites) and any(unnamed)
