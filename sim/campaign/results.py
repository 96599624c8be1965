"""A finished campaign, as tables."""

import datetime
import math
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sim.campaign.history import EventRow, OccupancyRow
from sim.campaign.job_state import CampaignJob
from sim.campaign.pool import ChipPool
from sim.campaign.service import ServiceState
from sim.fabric.arrays import Floats
from sim.tables.approximations import Approximation
from sim.tables.columns import COLUMNS, frame

BRIEF_S = 10.0
"""For `bounded_slowdown`, no job counts as shorter than this."""
_LAST_DATE = np.datetime64("9999-12-31", "s")


class CampaignRecord(NamedTuple):
    """What a simulation leaves behind. Every job's ledger is closed."""

    end_s: float
    jobs: Sequence[CampaignJob]
    events: list[EventRow]
    occupancy: list[OccupancyRow]
    compute_s: Floats
    """For each chip."""
    pool: ChipPool
    approximations: list[Approximation]


def tables(record: CampaignRecord, start_date: datetime.date | None) -> dict[str, pd.DataFrame]:
    occupancy = frame("occupancy", _columns(OccupancyRow._fields, record.occupancy))
    names = np.array([*(job.name for job in record.jobs), None], object)
    real = record.pool.fleet.mask()
    compute_s = np.maximum(record.compute_s[real], 0.0)
    chips = {
        "chip": np.arange(len(compute_s)),
        "job": names[record.pool.last_job[real]],
        "compute_s": compute_s,
        "utilisation": np.minimum(compute_s / (record.end_s or 1.0), 1.0),
    }
    memory = [
        {"job": job.name, **row} for job in record.jobs if job.healthy for row in job.healthy.memory
    ]
    return {
        "jobs": _jobs(record, start_date),
        "steps": _steps(record.jobs),
        "chips": frame("chips", chips),
        "breakdown": _breakdown(record.jobs, occupancy),
        "checkpoints": _checkpoints(record.jobs),
        "memory": frame("memory", memory),
        "events": frame("events", _columns(EventRow._fields, _events(record))),
        "occupancy": occupancy,
    }


def summary(record: CampaignRecord, found: dict[str, pd.DataFrame], method: str) -> dict[str, Any]:
    jobs, ledger = found["jobs"], found["breakdown"]
    whole = record.pool.total * record.end_s or 1.0
    span = (jobs["end_s"].fillna(record.end_s) - jobs["start_s"]) * jobs["chips"]
    span = span[jobs["kind"] != "service"]
    waits = jobs["wait_s"].dropna()
    banded = any(x.name == "banding" for x in record.approximations)
    return {
        "simulated_s": float(record.end_s),
        "method": "banded" if banded else "folded" if method == "auto" else method,
        "agents": int(jobs["start_s"].count()),
        "utilisation": min(
            float(ledger["chip_s"][ledger["category"] == "compute"].sum() / whole), 1.0
        ),
        "allocation": min(float(ledger["chip_s"][ledger["job"].notna()].sum() / whole), 1.0),
        "goodput": float((jobs["goodput"] * span).sum() / span.sum()) if span.sum() else None,
        "failures": sum(row.kind == "failure" for row in record.events),
        "interruptions": int(jobs["interruptions"].sum()),
        "wait_p95_s": float(waits.quantile(0.95)) if len(waits) else None,
        "rejected_jobs": int((jobs["status"] == "rejected").sum()),
    }


def _columns(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> dict[str, Any]:
    return {name: list(map(itemgetter(index), rows)) for index, name in enumerate(names)}


def _events(record: CampaignRecord) -> list[EventRow]:
    """Rejections are known from the outset, but are dated by the submission."""
    rejections = [
        EventRow(min(job.submission.submit_s, record.end_s), "reject", job.name)
        for job in record.jobs
        if job.status == "rejected"
    ]
    return sorted(rejections + record.events, key=itemgetter(0))


def _jobs(record: CampaignRecord, start_date: datetime.date | None) -> pd.DataFrame:
    jobs = frame("jobs", [_job(job, record.end_s) for job in record.jobs])
    if (fleet := record.pool.fleet).site_graph:
        names, held = np.array([x.name for x in fleet.spans]), record.pool.held_s[:-1]
        jobs["sites"] = pd.Series([", ".join(names[x > 0]) or None for x in held], dtype=object)
    if start_date:
        start = np.datetime64(start_date, "s")
        seconds = jobs["end_s"].round().to_numpy()
        dated = seconds <= (_LAST_DATE - start).astype(np.int64)
        offsets = np.where(dated, seconds, 0).astype("timedelta64[s]")
        jobs["end_date"] = np.where(dated, start + offsets, np.datetime64("NaT", "s"))
    return jobs


def _job(job: CampaignJob, now: float) -> dict[str, Any]:
    submission, plan, stretches = job.submission, job.plan, job.ledger.stretches
    row: dict[str, Any] = {
        "name": job.name,
        "kind": submission.job.kind,
        "user": submission.user,
        "chips": submission.chips,
        "status": job.status,
        "reason": job.reason or None,
        "submit_s": submission.submit_s,
        "end_s": job.end_s,
        "interruptions": job.interruptions,
        "preemptions": job.preemptions,
        "corrupted": job.corruptions > 0,
        "goodput": 0.0 if job.status == "failed" else None,
    }
    if plan.saves:
        level = min(plan.levels, key=lambda level: level.interval_s)
        row |= {"checkpoint_interval_s": level.interval_s, "checkpoint_save_s": level.save.seconds}
    if isinstance(job, ServiceState) and job.status != "rejected" and submission.submit_s < now:
        asked = job.asked_chip_s
        row["served"] = min(job.ledger.chip_s["compute"] / asked, 1.0) if asked else 1.0
    if math.isnan(job.start_s):
        return row
    span_s = (now if math.isnan(job.end_s) else job.end_s) - job.start_s
    useful_s, held = sum(x.useful_s for x in stretches), sum(job.ledger.chip_s.values())
    row |= {
        "start_s": job.start_s,
        "wait_s": job.start_s - submission.submit_s,
        "goodput": min(useful_s / span_s, 1.0) if span_s else float(job.status == "finished"),
        "utilisation": job.ledger.chip_s["compute"] / held if held else None,
        "repair_wait_s": job.repair_wait_s,
        "domains": job.domains,
    }
    if isinstance(job, ServiceState):
        row["goodput"] = None
    if job.status == "finished":
        length_s = max(submission.length * job.healthy_pace, BRIEF_S)
        row["bounded_slowdown"] = max((job.end_s - submission.submit_s) / length_s, 1.0)
    if done := sum(x.last - x.first for x in stretches):
        running_s = sum(
            (x.last - x.first) * x.pace if x.pace < math.inf else x.end_s - x.start_s
            for x in stretches
        )
        row["slowdown"] = running_s / done / job.healthy_pace
    if job.healthy:
        slowdown = row.get("slowdown", 1.0)
        row = dict(job.healthy.columns) | row
        stretch = job.healthy_pace * slowdown / row["step_time_s"]
        row |= {x: row[x] * stretch for x in ("step_time_low_s", "step_time_high_s") if x in row}
        row["step_time_s"] = job.healthy_pace * slowdown
        row["steps_done"] = job.whole_steps
        row |= {name: row[name] / slowdown for name in ("tokens_per_s", "mfu") if name in row}
    return row


def _steps(jobs: Sequence[CampaignJob]) -> pd.DataFrame:
    rows = [
        (
            job.name,
            index,
            x.start_s,
            x.end_s,
            x.last - x.first if job.submission.template else None,
            x.chips,
            x.useful_s,
        )
        for job in jobs
        for index, x in enumerate(job.ledger.stretches)
    ]
    return frame(
        "steps", _columns(("job", "step", "start_s", "end_s", "steps", "chips", "useful_s"), rows)
    )


def _checkpoints(jobs: Sequence[CampaignJob]) -> pd.DataFrame:
    rows = [
        (
            job.name,
            index,
            level.spec.survives,
            level.interval_s if level.interval_s < math.inf else None,
            level.save.seconds,
            level.restart.seconds,
            job.checkpoints.saves[index],
            job.checkpoints.resumes[index],
        )
        for job in jobs
        for index, level in enumerate(job.plan.levels)
    ]
    return frame("checkpoints", _columns(list(COLUMNS["checkpoints"]), rows))


def _breakdown(jobs: Sequence[CampaignJob], occupancy: pd.DataFrame) -> pd.DataFrame:
    rows: list[tuple[str | None, str, float]] = [
        (job.name, category, chip_s)
        for job in jobs
        for category, chip_s in job.ledger.chip_s.items()
        if chip_s > 0
    ]
    lasted = np.diff(occupancy["time_s"])
    for category in ("idle", "down", "undelivered"):
        if chip_s := float(lasted @ occupancy[f"{category}_chips"].to_numpy()[:-1]):
            rows.append((None, category, chip_s))
    return frame("breakdown", _columns(("job", "category", "chip_s"), rows))
