"""What the reader of a campaign's result should know, in sentences."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from sim.campaign.checkpoints import state_bytes
from sim.campaign.failures.sources import FailureSources
from sim.campaign.job_state import CampaignJob
from sim.campaign.log_clock import clock_notes
from sim.fabric.fleet import Fleet
from sim.spec.campaign import Campaign
from sim.spec.cluster import Cluster
from sim.spec.failures import FaultLog
from sim.spec.names import quote, suggest
from sim.spec.scenario import Scenario
from sim.workloads.training.islands import island_notes
from sim.workloads.training.memory import memory
from sim.workloads.training.programs import step_notes

_MOST_LINES = 8


def notes(
    scenario: Scenario, campaign: Campaign, jobs: Sequence[CampaignJob], sources: FailureSources
) -> Iterator[str]:
    started = [x for x in jobs if not math.isnan(x.start_s) and x.submission.job.kind != "service"]
    yield from _state_notes(started, sources.fleet)
    yield from _advice(started, sources, scenario.cluster.chips)
    yield from _unread_keys(campaign, jobs)
    yield from _site_notes(started, scenario.cluster)
    for template in filter(None, dict.fromkeys(job.submission.template for job in started)):
        for island in dict.fromkeys(template.islands):
            yield from step_notes(island.step, memory(island.step))
    for source in dict.fromkeys(x.failure.source for x in sources.hazards if x.failure.source):
        yield f"Failure rates: {source}"
    if scenario.timeline_ranks:
        yield "A campaign has no timeline, so `timeline_ranks` does nothing here."
    if campaign.job_log and campaign.job_log.rows and (steps := campaign.job_log.rows.steps):
        yield f"Rows of the job log that are parts or steps of its jobs: {steps:,}."
    yield from sources.notes
    yield from clock_notes(campaign)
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
        needs_every_chip = job.submission.chips == chips and not job.submission.flexible
        return bool(
            (job.repair_wait_s and job.interruptions) or (needs_repairs and needs_every_chip)
        )

    bare = [job for job in jobs if not job.submission.job.spares and waits_for_repairs(job)]
    if rigid := [job for job in bare if not job.submission.flexible]:
        yield (
            f"{_names(rigid)} had neither spares nor free chips to take, so each failure waits "
            "for a repair. Add `spares`, or use `recovery: {policy: elastic}`."
        )
    if flexible := [job for job in bare if job.submission.flexible]:
        yield f"{_names(flexible)} had no free chips to take, and waited for repairs. Add `spares`."
    if short := [job for job in jobs if job.submission.job.spares and job.repair_wait_s]:
        yield f"{_names(short)} ran out of usable spares, and waited for repairs."
    idle = [job for job in jobs if any(x.interval_s == math.inf for x in job.plan.levels)]
    if never := [job for job in idle if not job.plan.saves]:
        yield f"{_names(never)} made no checkpoints: `auto` found no random failures to fear."
    if partly := [job for job in idle if job.plan.saves]:
        yield (
            f"{_names(partly)} made no checkpoints at one level: `auto` found no random failures "
            "that need it. Give that level an `interval`."
        )


def _site_notes(jobs: Sequence[CampaignJob], cluster: Cluster) -> Iterator[str]:
    yield from dict.fromkeys(note for job in jobs for note in job.submission.notes)
    training = [job for job in jobs if job.submission.template]
    if found := [job for job in training if job.ledger.borrowed]:
        yield (
            f"{_names(found)} took {sum(job.ledger.borrowed for job in found):,} replacements from "
            "another site, which puts site links inside a replica. More `spares` would avoid that."
        )
    for job in (job.submission for job in training if getattr(job.submission.job, "islands", None)):
        asked = job.job.chips_at_work(cluster.chips_in(job.job.sites))
        yield from island_notes(job.name, len(job.siting.shares), job.chips, asked)


def _state_notes(jobs: Sequence[CampaignJob], fleet: Fleet) -> Iterator[str]:
    """Where a result rests on state that may not be sound, or may not be there."""
    sentences: dict[str, Callable[[CampaignJob], object]] = {
        "ended with silent corruption that was not found yet. The work counts as done, and is "
        "marked `corrupted`.": lambda job: job.corruptions,
        "went on from other replicas after losing chips, though the state is sharded over all "
        "replicas. The result assumes that a copy of each shard survives elsewhere, at no cost in "
        "memory or time.": lambda job: job.kept_by_peers and _has_one_copy(job),
        "would fit in one of the parts that a level of checkpoints `survives`. The result assumes "
        "that peers outside the job hold that level.": partial(_needs_outside_peers, fleet),
        "saved in less time than the state takes through the job's NICs. `save: auto` works the "
        "time out.": _saves_too_fast,
    }
    for sentence, applies in sentences.items():
        if found := [job for job in jobs if applies(job)]:
            yield f"{_names(found)} {sentence}"


def _has_one_copy(job: CampaignJob) -> bool:
    """Whether ZeRO or the experts leave some of a job's state on only one replica."""
    if (template := job.submission.template) is None:
        return False
    if len(template.islands) > 1:  # each has a copy
        return False
    layout = template.islands[0].step.layout
    sharded = template.islands[0].job.parallel.zero > 0 and not layout.shard
    return sharded or layout.replicas_per_set == layout.dp


def _needs_outside_peers(fleet: Fleet, job: CampaignJob) -> bool:
    sites = job.ledger.stretches[0].sites if job.ledger.stretches else ()
    if sum(map(bool, sites)) != 1:
        return False
    first = fleet.spans[sites.index(max(sites))].start
    last = first + max(sites) - 1 if fleet.site_graph else job.submission.chips - 1
    return any(x.part_of and x.part_of(first) == x.part_of(last) for x in job.plan.levels)


def _saves_too_fast(job: CampaignJob) -> bool:
    bandwidth = job.plan.chip_bandwidth * job.submission.chips
    return any(
        0 < x.save.seconds < (state_bytes(job.submission, x.spec) or 0.0) / bandwidth
        for x in job.plan.levels
    )


def _unread_keys(campaign: Campaign, jobs: Sequence[CampaignJob]) -> Iterator[str]:
    """These are not refused, so that one scenario can be swept over the policies."""
    others = [job for job in jobs if not job.submission.in_groups]
    if found := [job for job in others if job.recovery.groups or job.recovery.reconfigure]:
        yield f"{_names(found)} set `groups` or `reconfigure`, which only `policy: replica` reads."
    if found := [x for x in others if x.submission.job.min_chips and not x.submission.flexible]:
        yield f"{_names(found)} set `min_chips`, which `policy: restart` does not read."
    if unknown := sorted(campaign.scheduler.quotas.keys() - {job.submission.user for job in jobs}):
        users = dict.fromkeys(filter(None, (job.submission.user for job in jobs)))
        yield f"User {quote(unknown[0])} has a quota, but no jobs. {suggest(unknown[0], users)}"
    if campaign.scheduler.enforce_limit and not any(job.submission.limit_s for job in jobs):
        yield "`enforce_limit` does nothing here: no job has a `limit`."
    if campaign.failure_scale != 1 and not (
        isinstance(campaign.failures, tuple) and campaign.failures
    ):
        yield "`failure_scale` does nothing here: it scales random failures, not logs or `faults`."


def _names(jobs: Sequence[CampaignJob]) -> str:
    others = f" and {len(jobs) - 1:,} more" if jobs[1:] else ""
    return f"Job {quote(jobs[0].name)}{others}"
