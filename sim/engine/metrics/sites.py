"""What the chips of each site did in a replay, and when: all that costs and power rest on."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from sim.engine.clock import seconds
from sim.engine.cohort import Cohort, TimedOp
from sim.engine.job import ReplayedJob
from sim.engine.metrics.jobs import JobMetrics
from sim.engine.metrics.timeline import MAX_OPS
from sim.engine.simulation import Simulation
from sim.fabric.arrays import Floats, Ints, among, distinct
from sim.tables.outcome import ChipIntervals, SiteUse


def record_computes(simulation: Simulation) -> None:
    """Before a run: if power follows work, have every cohort keep the times of its ops."""
    if _power_varies(simulation):
        for chip in (chip for job in simulation.jobs for chip in job.agents):
            chip.cohort.timeline_room = MAX_OPS


def site_use(measured: Sequence[JobMetrics], down: Sequence[ChipIntervals]) -> Iterator[SiteUse]:
    for metrics in (x for x in measured if x.job.placed.chips.size):
        spans, name = metrics.simulation.fleet.spans, metrics.job.placed.job.name
        site, chips = _kept_ranks(metrics)
        held, computed = np.bincount(site, chips), np.bincount(site, chips * metrics.compute_s)
        for index in np.flatnonzero(held).tolist():
            chip_s, compute_s = float(held[index] * metrics.duration), float(computed[index])
            yield SiteUse(spans[index].name, name, chip_s, compute_s, compute_s)
    yield from (SiteUse(x.site, None, float(np.sum(x.chips * (x.end_s - x.start_s)))) for x in down)


def down_intervals(simulation: Simulation) -> Iterator[ChipIntervals]:
    """When chips that no job holds are down: all that are, less those of each job."""
    fleet, histories = simulation.fleet, simulation.health.chips
    spans = [(histories.ids, 0, simulation.end, 1.0)]
    for job in simulation.jobs if histories.ids.size else ():
        spans.append(
            (job.placed.chips[among(job.placed.chips, histories.ids)], job.start, job.end, -1.0)
        )
    for chips, start, end, sign in spans:
        kinds, which = distinct(histories.of(chips) * len(fleet.spans) + fleet.site_of(chips))
        for kind, count in zip(kinds.tolist(), np.bincount(which).tolist(), strict=True):
            label, site = divmod(kind, len(fleet.spans))
            parts = list(simulation.chip_health[label].intervals(start, end))
            bounds = seconds(start) + np.cumsum([0.0, *(seconds(length) for length, _ in parts)])
            if (down := np.flatnonzero([not factor for _, factor in parts])).size:
                times = bounds[down], bounds[down + 1]
                yield ChipIntervals(fleet.spans[site].name, *times, sign * count, down=True)


def compute_intervals(measured: Sequence[JobMetrics]) -> Iterator[ChipIntervals]:
    """When chips compute, if power follows work.

    A cohort's chips all follow its own times, scaled to their share of the ledger. What it did not
    keep is spread evenly over the time that it did not.
    """
    for metrics in measured if _power_varies(measured[0].simulation) else ():
        job, spans = metrics.job, metrics.simulation.fleet.spans
        if not job.placed.chips.size:
            continue
        site, chips = _kept_ranks(metrics)
        cells, which = distinct(job.cohorts.of * len(spans) + site)
        of_segment = cache(lambda segment: _computes(segment.ops))
        for cell, chip_s in zip(
            cells.tolist(), np.bincount(which, chips * metrics.compute_s), strict=True
        ):
            cohort, name = job.agents[cell // len(spans)].cohort, spans[cell % len(spans)].name
            fused = (seconds(at) + of_segment(x) for at, x in cohort.timed_segments)
            kept = np.concatenate([_computes(cohort.timed_ops), *fused]).clip(max=seconds(job.end))
            unkept = _unkept(job, cohort, kept)
            kept_s, unkept_s = (float(np.diff(x).sum()) for x in (kept, unkept))
            whole_s = max(seconds(cohort.ledger["compute"]) if unkept_s else 0.0, kept_s)
            share = kept_s / whole_s if kept_s else 0.0
            for times, time_s, part in ((kept, kept_s, share), (unkept, unkept_s, 1 - share)):
                if time_s and part:
                    yield ChipIntervals(name, times[:, 0], times[:, 1], chip_s * part / time_s)


def _power_varies(simulation: Simulation) -> bool:
    return any(span.cluster.power_follows_work for span in simulation.fleet.spans)


def _kept_ranks(metrics: JobMetrics) -> tuple[Ints, Floats]:
    """The site of each, and the chips that it stands for."""
    placed = metrics.job.placed
    chips = placed.rails.weights(len(placed.kept.chips)) / placed.fabric.ranks_per_chip
    return metrics.simulation.fleet.site_of(placed.kept.chips), chips


def _computes(ops: Sequence[TimedOp]) -> Floats:
    """A row with the start and the end of each."""
    times = [(seconds(start), seconds(end)) for start, end, what in ops if isinstance(what, tuple)]
    return np.reshape(times, (-1, 2))


def _unkept(job: ReplayedJob, cohort: Cohort, kept: Floats) -> Floats:
    """When a cohort has no record: in repeated steps, and after it ran out of room."""
    last_s = float(kept.max(initial=seconds(job.start)))
    skipped = [(seconds(a), seconds(b)) for a, b in job.repeater.skipped] if job.repeater else []
    if job.failure or not cohort.timeline_room:
        skipped = [*(x for x in skipped if x[1] <= last_s), (last_s, seconds(job.end))]
    return np.reshape(skipped, (-1, 2))
