"""What the reader of a campaign's result should know, in sentences."""

import math
from collections.abc import Iterator, Sequence

from sim.campaign.failures.sources import FailureSources
from sim.campaign.job_state import CampaignJob
from sim.spec.campaign import Campaign
from sim.spec.failures import FaultLog
from sim.spec.names import quote
from sim.spec.scenario import Scenario
from sim.workloads.training.memory import memory
from sim.workloads.training.programs import step_notes

_MOST_LINES = 8


def notes(
    scenario: Scenario, campaign: Campaign, jobs: Sequence[CampaignJob], sources: FailureSources
) -> Iterator[str]:
    started = [job for job in jobs if not math.isnan(job.start_s)]
    yield from _advice(started, sources, scenario.cluster.chips)
    for template in dict.fromkeys(job.submission.template for job in started):
        if template and not template.job.check_memory:
            yield from step_notes(template.step, memory(template.step))
    for source in dict.fromkeys(x.failure.source for x in sources.hazards if x.failure.source):
        yield f"Failure rates: {source}"
    if scenario.timeline_ranks:
        yield "A campaign has no timeline, so `timeline_ranks` does nothing here."
    if campaign.job_log and campaign.job_log.rows and (steps := campaign.job_log.rows.steps):
        yield f"Rows of the job log that are parts or steps of its jobs: {steps:,}."
    yield from sources.notes
    for path, cause, lines in skipped_rows(campaign):
        rows = "1 row" if len(lines) == 1 else f"{len(lines):,} rows"
        listed = ", ".join(map(str, lines[:_MOST_LINES])) + (", ..." if lines[_MOST_LINES:] else "")
        yield f"{path}: left out {rows} (line{'s' * (len(lines) > 1)} {listed}): {cause}."


def skipped_rows(campaign: Campaign) -> Iterator[tuple[str, str, Sequence[int]]]:
    """The rows that were left out of the job log and the fault log: path, cause and lines."""
    if (jobs := campaign.job_log) and jobs.rows:
        yield from ((jobs.path, cause, lines) for cause, lines in jobs.rows.skipped.items())
    if isinstance(faults := campaign.failures, FaultLog) and faults.rows:
        yield from ((faults.log, cause, lines) for cause, lines in faults.rows.skipped.items())


def _advice(jobs: Sequence[CampaignJob], sources: FailureSources, chips: int) -> Iterator[str]:
    """About spares and checkpoints, for jobs that have run on a cluster of so many `chips`."""
    needs_repairs = any(
        x.failure.repair and not x.failure.factor and x.takes_out != "nothing"
        for x in sources.hazards
        if x.component != "software"
    )

    def waits_for_repairs(job: CampaignJob) -> bool:
        needs_every_chip = job.submission.chips == chips and not job.submission.elastic
        return bool(job.repair_wait_s or (needs_repairs and needs_every_chip))

    if bare := [job for job in jobs if not job.submission.job.spares and waits_for_repairs(job)]:
        yield (
            f"{_names(bare)} had neither spares nor free chips to take, so each failure waits "
            "for a repair. Add `spares`, or use `recovery: {policy: elastic}`."
        )
    if short := [job for job in jobs if job.submission.job.spares and job.repair_wait_s]:
        yield f"{_names(short)} ran out of usable spares, and waited for repairs."
    if never := [x for x in jobs if x.submission.job.checkpoint and x.plan.interval_s == math.inf]:
        yield f"{_names(never)} made no checkpoints: `auto` found no random failures to fear."


def _names(jobs: Sequence[CampaignJob]) -> str:
    others = f" and {len(jobs) - 1:,} more" if jobs[1:] else ""
    return f"Job {quote(jobs[0].name)}{others}"
