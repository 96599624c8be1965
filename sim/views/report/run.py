"""The report of one run."""

from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from typing import Any

from sim.tables.record import Record
from sim.views import formats as f
from sim.views.caveats import largest_doubt
from sim.views.measures import MOST_JOBS_IN_FULL, OF_CLUSTERS, label_of, measures_of
from sim.views.plots import PLOTS
from sim.views.report.page import Finding, ReportPage, Tile
from sim.views.report.question import question
from sim.views.standings import likely_range
from sim.views.text import summary
from sim.views.text.sections import SummarySection

_MOST_TILES = 5
_MOST_ROWS = 20
_FATES = {
    "failed": "failed",
    "rejected": "was rejected",
    "queued": "is still queued",
    "timeout": "timed out",
}
TABLES: dict[str, str] = {"blame": "What slows it", "bill": "What is bought"}
"""The tables of a result that the report shows as they are, if they have rows, and their titles."""


def run_page(record: Record) -> str:
    scenario, totals = record.scenario, record.summary
    queued = bool(scenario.campaign) and len(record.jobs) > 1
    varies = record.power.groupby("site")["power_w"].nunique().gt(1).any()
    wanted = {"schedule": queued, "power": varies}
    how = f"{totals['method']}, {'exactly' if totals['exact'] else 'as an estimate'}"
    users, sections = summary.users_section(record), summary.sections(record, bars=False)
    leads = users in sections
    return ReportPage(
        name=totals["name"],
        description=scenario.description,
        question=[SummarySection("", question(scenario))],
        findings=list(_findings(record)),
        answer_tables=[users] if leads else [],
        shortfalls=summary.failures(record),
        doubts=largest_doubt(scenario),
        plots={x: partial(plot, record) for x, plot in PLOTS.items() if wanted.get(x, True)},
        tables=[*(x for x in sections if x != users), *_tables(record)],  # a plot has the ledger
        notes=record.notes,
        scenarios=[scenario],
        approximations=[
            (row["name"], "all" if f.is_missing(row["job"]) else row["job"], row["detail"])
            for row in f.records(record.approximations)
        ],
        method=[
            f"This is one run of ultrasim {totals['version']} ({how}), with seed {scenario.seed}. "
            "Any range here is that of the step's time alone, four times in five. "
            "`ultrasim forecast` also draws the failures and the assumed figures."
        ],
    ).html()


def _tables(record: Record) -> Iterator[SummarySection]:
    for name, title in TABLES.items():
        table = getattr(record, name).dropna(axis="columns", how="all")
        if len(table) and (name != "bill" or "price_usd" in table):
            rows = [
                [f.cell(*cell) for cell in row.items()] for row in f.records(table[:_MOST_ROWS])
            ]
            align = "".join(">" if table[x].dtype.kind in "if" else "<" for x in table)
            more = f": the first {_MOST_ROWS} of {len(table):,}" * (len(table) > _MOST_ROWS)
            yield SummarySection(title + more, rows, list(table), align)


def _findings(record: Record) -> Iterator[Finding]:
    jobs = record.jobs
    totals = {f"summary.{key}": value for key, value in record.summary.items()}
    if 0 < len(jobs) <= MOST_JOBS_IN_FULL:
        for job in f.records(jobs):
            columns = measures_of(
                job["kind"], bool(record.scenario.campaign), job["status"] != "running"
            )
            tiles = [] if job["status"] in _FATES else _tiles(job, columns, _is_phased(record))
            power = _tiles(totals, ["summary.peak_power_w"]) * (len(jobs) == 1 and bool(tiles))
            yield Finding(_sentence(record, job), tiles[: _MOST_TILES - len(power)] + power)
    else:
        counts = jobs["status"].value_counts()
        fates = ", ".join(f"{count:,} {status}" for status, count in counts.items())
        chips = f.counted(record.summary["chips"], "chip")
        span = f"{f.duration(record.summary['simulated_s'])} on {chips}"
        sentence = f"{f.counted(len(jobs), 'job')} in {span}" + f": {fates}" * bool(fates)
        yield Finding(f"{sentence}.", _tiles(totals, OF_CLUSTERS))


def _sentence(record: Record, job: dict[str, Any]) -> str:
    who = f'Job "{job["name"]}"' + f" on {f.counted(job['chips'], 'chip')}" * (job["chips"] > 0)
    if job["status"] in _FATES:
        why = f": {job['reason']}" if isinstance(job["reason"], str) else ""
        return f"{who} {_FATES[job['status']]}{why.rstrip('.')}."
    if job["kind"] == "service":
        return (
            f'Service "{job["name"]}" gets {f.percent(job["served"])} of the chip time it asks for.'
        )
    if record.scenario.campaign:
        fate = f"ends after {f.duration(job['end_s'])}"
        likely = _likely(job, "end_s", "it would likely take")
        if job["status"] == "running":
            fate = f"is still running after {f.duration(record.summary['simulated_s'])}"
        if job["status"] == "running" or _is_phased(record):
            likely = _likely(job, "step_time_s", "a step would likely take")
        stops = f.counted(int(job["interruptions"]), "interruption")
        stops = f"phased deliveries and {stops}" if _is_phased(record) else stops
        kept = f"keeps {f.percent(job['goodput'])} of its speed through {stops}"
        return f"{who} {fate}, and {kept}.{likely}"
    if job["kind"] == "training":
        step, mfu = f.duration(job["step_time_s"]), f.percent(job["mfu"])
        likely = _likely(job, "step_time_s", "a step would likely take")
        return f"{who} takes {step} a step, at {mfu} of the chips' peak.{likely}"
    return f"{who} takes {f.duration(job['end_s'] - job['start_s'])}."


def _is_phased(record: Record) -> bool:
    """With deliveries, the end and the cost do not scale with the step, nor have its range."""
    return bool(record.scenario.campaign) and record.scenario.cluster.has_deliveries


def _likely(job: dict[str, Any], column: str, words: str) -> str:
    ends = likely_range(job, column)
    return f" On a real machine {words} {f.between(column, *ends)}." if ends else ""


def _tiles(row: dict[str, Any], columns: list[str], phased: bool = False) -> list[Tile]:
    tiles = []
    for column in (x for x in columns if not f.is_missing(row.get(x))):
        ends = None if phased and column != "step_time_s" else likely_range(row, column)
        if column == "end_s" and not f.is_missing(date := row["end_date"]):
            days = [f.cell("end_date", date + timedelta(0, x - row["end_s"])) for x in ends or ()]
            tiles.append(Tile(f.cell("end_date", date), label_of("end_date"), " to ".join(days)))
        else:
            likely = f.between(column, *ends) if ends else ""
            tiles.append(Tile(f.rough(column, row[column]), label_of(column), likely))
    return tiles
