"""The short summary of a result that the command prints and a notebook shows."""

from collections.abc import Callable, Iterator
from typing import Any

from sim.tables.record import Record
from sim.views import formats as f
from sim.views.measures import MOST_JOBS_IN_FULL
from sim.views.rendering import render
from sim.views.sites import chips_in_words, rank_memory
from sim.views.text.sections import LabelledText, SummarySection, summary_text

_MOST_ROWS = 12
_BAR = 30

JobRow = dict[str, Any]


def as_text(record: Record) -> str:
    return summary_text(_headline(record), sections(record), record.notes)


def as_html(record: Record) -> str:
    return render(
        "notebook.html", headline=_headline(record), sections=sections(record), notes=record.notes
    )


def failures(record: Record, unless_expected: bool = False) -> list[str]:
    """A line for each missed expectation and each failed job.

    `unless_expected` leaves out the jobs whose `status` is checked by an expectation.
    """
    missed = record.checks[~record.checks["passed"]]
    failed = record.jobs[record.jobs["status"] == "failed"]
    if unless_expected:
        failed = failed[~failed["name"].map("jobs.{}.status".format).isin(record.checks["path"])]
    lines = [
        f"{where}: {message}" if where else message
        for where, message in zip(missed["where"], missed["message"], strict=True)
    ]
    lines += [
        f'job "{job["name"]}" failed: {job["reason"]}' for job in f.records(failed[:_MOST_ROWS])
    ]
    if len(failed) > _MOST_ROWS:
        lines.append(f"and {f.counted(len(failed) - _MOST_ROWS, 'more job')} failed")
    return [f.printable(line) for line in lines]


def _headline(record: Record) -> str:
    return f"{record.summary['name']}: {chips_in_words(record.scenario.cluster)}"


def sections(record: Record, bars: bool = True) -> list[SummarySection]:
    """The summary's tables. `bars` draws the ledger's shares in block characters."""
    cluster = [SummarySection("Cluster", list(_cluster(record))), _sites(record)]
    ledger = _ledger(record, bars)
    if len(record.jobs) <= MOST_JOBS_IN_FULL:
        found = [*(_job(record, job) for job in f.records(record.jobs)), ledger, *cluster]
    elif record.scenario.campaign:
        found = [*cluster, users_section(record), _job_table(record), ledger]
    else:
        found = [_job_table(record), ledger, *cluster]
    found.append(_checks(record))
    return [section for section in found if section.rows]


def users_section(record: Record) -> SummarySection:
    """It has no rows if no job has a `user`."""
    users = record.users if record.users["user"].notna().any() else record.users[:0]
    total_s = record.summary["chips"] * record.summary["simulated_s"] or 1.0
    priced = users["cost_usd"].notna().any()
    rows = [
        [
            "(none)" if f.is_missing(user["user"]) else user["user"],
            f.cell("jobs", user["jobs"]),
            f.percent(user["chip_s"] / total_s),
            f.cell("wait_p95_s", user["wait_p95_s"]),
            *[f.cell("cost_usd", user["cost_usd"])] * bool(priced),
        ]
        for user in f.records(users[:_MOST_ROWS])
    ]
    title = (
        "Users" if len(rows) == len(users) else f"The {len(rows)} largest of {len(users):,} users"
    )
    header = ["user", "jobs", "of chip time", "95% start within", *["cost"] * bool(priced)]
    return SummarySection(title, rows, header, "<>>>>")


def _job(record: Record, job: JobRow) -> SummarySection:
    spec = next((spec for spec in record.scenario.jobs if spec.name == job["name"]), None)
    what = str(getattr(spec, "op", job["kind"]))
    if job["chips"]:
        what += f" on {'up to ' * (job['kind'] == 'service')}{f.counted(job['chips'], 'chip')}"
    lines = [*_KINDS.get(job["kind"], _timed)(record, job, spec)]
    lines.append(("sites", _fill("{}", job, "sites")))
    if record.scenario.campaign:
        lines += _campaign_lines(record, job)
    elif abs(job["slowdown"] - 1) >= 0.0005:
        lines.append(("slowdown", f"{job['slowdown']:.3f} × its time alone on healthy chips"))
    per_token = _fill("{} per million tokens", job, "cost_per_million_tokens_usd")
    total = _fill("{}", job, "cost_usd") if record.scenario.campaign or not per_token else ""
    lines.append(("cost", _joined(total if job["chips"] else "", per_token)))
    lines.append(("reason", job["reason"] if isinstance(job["reason"], str) else ""))
    title = f'Job "{job["name"]}": {what}, {job["status"]}'
    return SummarySection(title, [line for line in lines if line[1]])


def _model(job: JobRow, spec: Any) -> Iterator[LabelledText]:
    name = spec.model.name if spec and spec.model.name != "model" else ""
    yield "model", _joined(name, _fill("{} parameters", job, "parameters"))
    yield "layout", _fill("{}", job, "layout")


def _memory(record: Record, job: JobRow) -> LabelledText:
    room = f.size(rank_memory(record.scenario.cluster, job))
    return "memory", _fill(f"{{}} of {room} on the fullest rank", job, "memory_bytes")


def _training(record: Record, job: JobRow, spec: Any) -> Iterator[LabelledText]:
    yield from _model(job, spec)
    yield "step time", _fill("{} ({} tokens/s)", job, "step_time_s", "tokens_per_s")
    ends = ("step_time_low_s", "step_time_high_s")
    yield "likely range", _fill("{} to {} a step on a real machine", job, *ends)
    yield "MFU", _fill("{}", job, "mfu")
    yield "utilisation", _fill("{} of its chips' time is spent computing", job, "utilisation")
    if job["all_reduce_time_s"] > 0:
        times = ("all_reduce_time_s", "all_reduce_exposed_s")
        yield "all-reduce", _fill("{} a step, of which {} is exposed", job, *times)
    yield _memory(record, job)


def _inference(record: Record, job: JobRow, spec: Any) -> Iterator[LabelledText]:
    yield from _model(job, spec)
    for label, stem in (("first token", "ttft"), ("later tokens", "tpot")):
        tail = _fill("{} at the 99th percentile", job, f"{stem}_p99_s")
        yield label, _joined(_fill("{} at the median", job, f"{stem}_s"), tail)
    yield "throughput", _fill("{} tokens/s", job, "tokens_per_s")
    yield _memory(record, job)


def _communicating(record: Record, job: JobRow, spec: Any) -> Iterator[LabelledText]:
    calls = record.collectives[record.collectives["job"] == job["name"]]
    yield "size", f.size(spec.size) if spec else ""
    yield "algorithm", ", ".join(calls["algorithm"].dropna().unique())
    yield "time", _fill("{}", job, "time_s")
    yield "bus bandwidth", _fill("{}", job, "bus_bandwidth_bytes_per_s")


def _timed(record: Record, job: JobRow, spec: Any) -> Iterator[LabelledText]:
    if not record.scenario.campaign and job["end_s"] >= job["start_s"]:
        yield "time", f.duration(job["end_s"] - job["start_s"])
    yield "utilisation", _fill("{} of its chips' time is spent computing", job, "utilisation")


_KINDS: dict[str, Callable[[Record, JobRow, Any], Iterator[LabelledText]]] = {
    "training": _training,
    "inference": _inference,
    "service": lambda record, job, spec: iter(()),
    "collective": _communicating,
    "transfer": _communicating,
}


def _campaign_lines(record: Record, job: JobRow) -> Iterator[LabelledText]:
    yield "waited", f.duration(job["wait_s"]) if job["wait_s"] > 0 else ""
    yield "goodput", _fill("{}", job, "goodput")
    yield "served", _fill("{} of the chip time that it asked for", job, "served")
    yield "interruptions", _fill("{}", job, "interruptions") * (job["kind"] != "service")
    yield "preemptions", _fill("{}", job, "preemptions") if job["preemptions"] else ""
    if job["repair_wait_s"] > 0:
        yield "without chips", _fill("{} waiting for repairs", job, "repair_wait_s")
    levels = f.records(record.checkpoints[record.checkpoints["job"] == job["name"]])
    if len(levels) > 1:
        for level in levels:
            where = "storage" if f.is_missing(level["survives"]) else "memory"
            every = _fill("every {}, {} each", level, "interval_s", "save_s")
            yield f"saves to {where}", every and f"{every}; {f.counted(level['resumes'], 'resume')}"
    else:
        saves = ("checkpoint_interval_s", "checkpoint_save_s")
        yield "checkpoints", _fill("every {}, {} each", job, *saves)
    if job["kind"] == "training":
        yield "steps done", _fill("{}", job, "steps_done")
    date = "" if f.is_missing(job["end_date"]) else f"on {job['end_date']:%Y-%m-%d}"
    yield "ended", _joined(_fill("after {}", job, "end_s"), date)


def _job_table(record: Record) -> SummarySection:
    jobs = record.jobs
    statuses = ", ".join(f"{n:,} {status}" for status, n in jobs["status"].value_counts().items())
    title = f"{len(jobs):,} jobs: {statuses}"
    if len(jobs) > _MOST_ROWS:
        held = record.breakdown.groupby("job")["chip_s"].sum()
        jobs = jobs.loc[jobs["name"].map(held).astype(float).fillna(0).nlargest(5).index]
        title += ". The five that used most chip time"
    headers = {"name": "job", "kind": "kind", "status": "status", "chips": "chips"}
    if record.scenario.campaign:
        headers |= {"wait_s": "waited", "end_s": "ended", "goodput": "goodput", "served": "served"}
    else:
        headers |= {"time_s": "time", "bus_bandwidth_bytes_per_s": "bus bandwidth"}
        headers |= {"ttft_s": "first token", "slowdown": "slowdown"}
    headers |= {"step_time_s": "step time", "mfu": "MFU"}
    shown = [column for column in headers if column in jobs and jobs[column].notna().any()]
    rows = [[f.cell(column, job[column]) for column in shown] for job in f.records(jobs)]
    return SummarySection(
        title, rows, [headers[column] for column in shown], "<<<" + ">" * len(shown)
    )


def _ledger(record: Record, bars: bool) -> SummarySection:
    lines = record.breakdown.groupby("category")["chip_s"].sum().sort_values(ascending=False)
    shares = lines[lines > 0] / lines.sum()
    rows = [
        (str(category), f.percent(share), "█" * round(share * _BAR) * bars)
        for category, share in shares[shares >= 0.0005].items()
    ]
    return SummarySection("Where the chips' time goes", rows if len(rows) > 1 else [], align="<>")


def _cluster(record: Record) -> Iterator[LabelledText]:
    totals = record.summary
    links = record.links[record.links["carried_bytes"] > 0]
    if len(links):
        link = f.records(links.nlargest(1, "utilisation"))[0]
        name = link["kind"] if link["name"] == link["kind"] else f"{link['kind']} {link['name']}"
        loads = ("capacity_bytes_per_s", "utilisation", "peak_utilisation")
        yield "busiest link", name + _fill(" ({}): {} used, {} at its peak", link, *loads)
    lines = {
        "chip time": _fill("{} computing, {} held by jobs", totals, "utilisation", "allocation"),
        "goodput": _fill("{}", totals, "goodput") if len(record.jobs) > MOST_JOBS_IN_FULL else "",
        "failures": _fill("{}", totals, "failures") if totals.get("failures") else "",
        "waits": _fill("95% within {}", totals, "wait_p95_s") if len(record.jobs) > 1 else "",
        "skipped rows": _fill("{}", totals, "skipped_rows") if totals.get("skipped_rows") else "",
        "cost": _fill("{}", totals, "cost_usd"),
        "purchase": _fill("{}", totals, "capex_usd"),
        "power": _fill("{} at the peak, {} in all", totals, "peak_power_w", "energy_j"),
        "swing": _fill("{} within a step", totals, "power_swing_w")
        * bool(totals.get("power_swing_w")),
        "simulated": _fill("{} in {}", totals, "simulated_s", "wall_s")
        + f" ({totals['method']}, {'exact' if totals['exact'] else 'an estimate'}, "
        + f"{f.counted(totals['agents'], 'agent' if record.scenario.campaign else 'cohort')})",
    }
    yield from ((label, text) for label, text in lines.items() if text)


def _sites(record: Record) -> SummarySection:
    headers = {"site": "site", "system": "system", "chips": "chips", "utilisation": "computing"}
    headers |= {"peak_power_w": "power", "cost_usd": "cost"}
    rows = [[f.cell(x, site[x]) for x in headers] for site in f.records(record.sites)]
    return SummarySection("Sites", rows if len(rows) > 1 else [], [*headers.values()], "<<>>>>")


def _checks(record: Record) -> SummarySection:
    passed = record.checks["passed"]
    rows = [("met", f"{passed.sum()} of {len(passed)}")] if len(passed) else []
    rows += [("MISSED", message) for message in record.checks["message"][~passed]]
    return SummarySection("Expectations", rows)


def _fill(template: str, row: JobRow, *columns: str) -> str:
    """The template with these columns' values in it, or nothing if any is missing."""
    if any(f.is_missing(row.get(column)) for column in columns):
        return ""
    return template.format(*(f.cell(column, row[column]) for column in columns))


def _joined(*parts: str) -> str:
    return ", ".join(part for part in parts if part)
