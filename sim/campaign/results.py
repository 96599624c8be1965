"""A finished campaign, as tables."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sim.campaign.job import Run
from sim.campaign.world import Census, Entry, World
from sim.tables.columns import frame

BRIEF_S = 10.0
"""For `bounded_slowdown`, no job counts as shorter than this."""
_LAST_DATE = np.datetime64("9999-12-31", "s")


def tables(world: World) -> dict[str, pd.DataFrame]:
    occupancy = frame("occupancy", _columns(Census._fields, world.occupancy))
    names = np.array([*(run.name for run in world.runs), None], object)
    compute_s = np.maximum(world.compute_s, 0.0)
    chips = {
        "chip": np.arange(len(compute_s)),
        "job": names[world.last_job],
        "compute_s": compute_s,
        "utilisation": np.minimum(compute_s / (world.env.now or 1.0), 1.0),
    }
    memory = [
        {"job": run.name, **row} for run in world.runs if run.healthy for row in run.healthy.memory
    ]
    return {
        "jobs": _jobs(world),
        "steps": _steps(world.runs),
        "chips": frame("chips", chips),
        "breakdown": _breakdown(world.runs, occupancy),
        "memory": frame("memory", memory),
        "events": frame("events", _columns(Entry._fields, _events(world))),
        "occupancy": occupancy,
    }


def summary(world: World, found: dict[str, pd.DataFrame]) -> dict[str, Any]:
    jobs, ledger = found["jobs"], found["breakdown"]
    whole = world.fabric.chips * world.env.now or 1.0
    span = (jobs["end_s"].fillna(world.env.now) - jobs["start_s"]) * jobs["chips"]
    waits, pricer, asked = jobs["wait_s"].dropna(), world.pricer, world.scenario.method
    return {
        "simulated_s": float(world.env.now),
        "method": "banded" if pricer.banded else "folded" if asked == "auto" else asked,
        "agents": int(jobs["start_s"].count()),
        "utilisation": min(
            float(ledger["chip_s"][ledger["category"] == "compute"].sum() / whole), 1.0
        ),
        "allocation": min(float(ledger["chip_s"][ledger["job"].notna()].sum() / whole), 1.0),
        "goodput": float((jobs["goodput"] * span).sum() / span.sum()) if span.sum() else None,
        "failures": world.hardware.failures,
        "interruptions": int(jobs["interruptions"].sum()),
        "wait_p95_s": float(waits.quantile(0.95)) if len(waits) else None,
        "rejected_jobs": int((jobs["status"] == "rejected").sum()),
    }


def _columns(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> dict[str, Any]:
    return {name: [row[index] for row in rows] for index, name in enumerate(names)}


def _events(world: World) -> list[Entry]:
    """Rejections are known from the outset, but are dated by the submission."""
    rejections = [
        Entry(
            min(run.submission.submit_s, world.env.now), "reject", run.name, None, None, None, None
        )
        for run in world.runs
        if run.status == "rejected"
    ]
    return sorted(rejections + world.events, key=lambda entry: entry.time_s)


def _jobs(world: World) -> pd.DataFrame:
    jobs = frame("jobs", [_job(run, world.env.now) for run in world.runs])
    if day := world.campaign.start_date:
        start = np.datetime64(day, "s")
        seconds = jobs["end_s"].round().to_numpy()
        dated = seconds <= (_LAST_DATE - start).astype(np.int64)
        offsets = np.where(dated, seconds, 0).astype("timedelta64[s]")
        jobs["end_date"] = np.where(dated, start + offsets, np.datetime64("NaT", "s"))
    return jobs


def _job(run: Run, now: float) -> dict[str, Any]:
    submission, routine, stretches = run.submission, run.routine, run.account.stretches
    row: dict[str, Any] = {
        "name": run.name,
        "kind": submission.job.kind,
        "user": submission.user,
        "chips": submission.chips,
        "status": run.status,
        "reason": run.reason or None,
        "submit_s": submission.submit_s,
        "end_s": run.end_s,
        "interruptions": run.interruptions,
        "preemptions": run.preemptions,
        "goodput": 0.0 if run.status == "failed" else None,
    }
    if routine.interval_s < math.inf:
        row |= {"checkpoint_interval_s": routine.interval_s, "checkpoint_save_s": routine.save_s}
    if math.isnan(run.start_s):
        return row
    span_s = (now if math.isnan(run.end_s) else run.end_s) - run.start_s
    useful_s, held = sum(x.useful_s for x in stretches), sum(run.account.lines.values())
    row |= {
        "start_s": run.start_s,
        "wait_s": run.start_s - submission.submit_s,
        "goodput": min(useful_s / span_s, 1.0) if span_s else float(run.status == "finished"),
        "utilisation": run.account.lines["compute"] / held if held else None,
        "repair_wait_s": run.repair_wait_s,
        "domains": run.domains,
    }
    if run.status == "finished":
        length_s = max(submission.length * run.healthy_pace, BRIEF_S)
        row["bounded_slowdown"] = max((run.end_s - submission.submit_s) / length_s, 1.0)
    if done := sum(x.last - x.first for x in stretches):
        running_s = sum(
            (x.last - x.first) * x.pace if x.pace < math.inf else x.end_s - x.start_s
            for x in stretches
        )
        row["slowdown"] = running_s / done / run.healthy_pace
    if run.healthy:
        slowdown = row.get("slowdown", 1.0)
        row = dict(run.healthy.columns) | row
        row["step_time_s"] = run.healthy_pace * slowdown
        row["steps_done"] = math.floor(run.position + 1e-9)
        row |= {name: row[name] / slowdown for name in ("tokens_per_s", "mfu") if name in row}
    return row


def _steps(runs: Sequence[Run]) -> pd.DataFrame:
    rows = [
        (
            run.name,
            index,
            x.start_s,
            x.end_s,
            x.last - x.first if run.template else None,
            x.chips,
            x.useful_s,
        )
        for run in runs
        for index, x in enumerate(run.account.stretches)
    ]
    return frame(
        "steps", _columns(("job", "step", "start_s", "end_s", "steps", "chips", "useful_s"), rows)
    )


def _breakdown(runs: Sequence[Run], occupancy: pd.DataFrame) -> pd.DataFrame:
    rows: list[tuple[str | None, str, float]] = [
        (run.name, line, chip_s)
        for run in runs
        for line, chip_s in run.account.lines.items()
        if chip_s > 0
    ]
    lasted = np.diff(occupancy["time_s"])
    for line in ("idle", "down"):
        if chip_s := float(lasted @ occupancy[f"{line}_chips"].to_numpy()[:-1]):
            rows.append((None, line, chip_s))
    return frame("breakdown", _columns(("job", "category", "chip_s"), rows))
