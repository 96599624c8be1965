"""A result as one HTML page that needs no network: the answer, the plots, the assumptions."""

import io
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.figure import Figure

from sim.tables.record import Record
from sim.views import formats as f
from sim.views.caveats import figure_sources
from sim.views.plots import PLOTS
from sim.views.plots.style import WIDTH, NothingToPlot
from sim.views.rendering import render
from sim.views.text import summary

_MOST_ANSWERS = 3
"""With more jobs than this, the answer is about the cluster."""
_FIGURES = {
    "end_date": "ends on",
    "goodput": "goodput",
    "cost_usd": "cost",
    "step_time_s": "step time",
    "ttft_s": "to the first token",
    "tpot_s": "for each later token",
    "time_s": "time",
    "bus_bandwidth_bytes_per_s": "bus bandwidth",
    "mfu": "MFU",
    "tokens_per_s": "tokens a second",
    "cost_per_million_tokens_usd": "per million tokens",
}
_CLUSTER_FIGURES = {
    "allocation": "held by jobs",
    "utilisation": "spent computing",
    "wait_p95_s": "wait, 95th percentile",
    "cost_usd": "cost",
    "peak_power_w": "peak power",
}
_MOST_TILES = 5
_POINTS_PER_INCH = 72


class _Finding(NamedTuple):
    """A sentence at the top of the page, and the figures that are shown in tiles below it."""

    sentence: str
    tiles: list[tuple[str, str]]


class _InlineSvg(NamedTuple):
    name: str
    title: str
    view_box: str
    drawing: str
    """What is inside matplotlib's `svg` element, with the text already escaped."""


def page(record: Record) -> str:
    scenario, cluster = record.scenario, record.scenario.cluster
    on = f"{f.counted(cluster.chips, 'chip')} of {cluster.system or 'an ideal system'}"
    sources = figure_sources(scenario)
    return render(
        "report.html",
        name=record.summary["name"],
        description=scenario.description or on,
        findings=_findings(record),
        failures=summary.failures(record),
        notes=record.notes,
        plots=_plots(record),
        sections=summary.sections(record, bars=False),  # a plot shows the ledger
        approximations=[
            (row["name"], "all" if f.is_missing(row["job"]) else row["job"], row["detail"])
            for row in f.records(record.approximations)
        ],
        assumed=[(path, why) for path, basis, why in sources if basis == "assumed"],
        sourced=[(path, basis, why) for path, basis, why in sources if basis != "assumed"],
        version=record.summary["version"],
        seed=scenario.seed,
    )


def _findings(record: Record) -> Iterator[_Finding]:
    jobs, totals = record.jobs, record.summary
    if 0 < len(jobs) <= _MOST_ANSWERS:
        for job in f.records(jobs):
            tiles = _tiles(job if record.scenario.campaign else job | {"cost_usd": None}, _FIGURES)
            tiles += _tiles(totals, {"peak_power_w": "peak power"}) * (len(jobs) == 1)
            yield _Finding(_sentence(record, job), tiles[:_MOST_TILES])
    else:
        counts = jobs["status"].value_counts()
        fates = ", ".join(f"{count:,} {status}" for status, count in counts.items())
        span = f"{f.duration(totals['simulated_s'])} on {f.counted(totals['chips'], 'chip')}"
        sentence = f"{f.counted(len(jobs), 'job')} in {span}" + f": {fates}" * bool(fates)
        yield _Finding(f"{sentence}.", _tiles(totals, _CLUSTER_FIGURES))


def _sentence(record: Record, job: dict[str, Any]) -> str:
    who = f'Job "{job["name"]}"' + f" on {f.counted(job['chips'], 'chip')}" * (job["chips"] > 0)
    if job["status"] in ("failed", "rejected", "queued"):
        fate = {"failed": "failed", "rejected": "was rejected", "queued": "is still queued"}
        why = f": {job['reason']}" if isinstance(job["reason"], str) else ""
        return f"{who} {fate[job['status']]}{why.rstrip('.')}."
    if record.scenario.campaign:
        fate_of = f"ends after {f.duration(job['end_s'])}"
        if job["status"] == "running":
            fate_of = f"runs for all {f.duration(record.summary['simulated_s'] - job['start_s'])}"
        stops = f.counted(int(job["interruptions"]), "interruption")
        kept = f"keeps {f.percent(job['goodput'])} of its speed through {stops}"
        return f"{who} {fate_of}, and {kept}.{_likely(job)}"
    if job["kind"] == "training":
        step, mfu = f.duration(job["step_time_s"]), f.percent(job["mfu"])
        return f"{who} takes {step} a step, at {mfu} of the chips' peak.{_likely(job)}"
    return f"{who} takes {f.duration(job['end_s'] - job['start_s'])}."


def _likely(job: dict[str, Any]) -> str:
    if f.is_missing(job.get("step_time_low_s")):
        return ""
    low, high = f.duration(job["step_time_low_s"]), f.duration(job["step_time_high_s"])
    return f" On a real machine a step would likely take {low} to {high}."


def _tiles(row: dict[str, Any], labels: dict[str, str]) -> list[tuple[str, str]]:
    given = {key: row[key] for key in labels if not f.is_missing(row.get(key))}
    if given.keys() & {"time_s", "ttft_s"}:
        given.pop("step_time_s", None)
    return [
        (f"{value:%Y-%m-%d}" if key == "end_date" else f.cell(key, value), labels[key])
        for key, value in given.items()
    ]


def _plots(record: Record) -> Iterator[_InlineSvg]:
    for name in PLOTS:
        if name == "schedule" and (len(record.jobs) < 2 or not record.scenario.campaign):
            continue
        try:
            yield _svg(record, name)
        except NothingToPlot:
            continue


def _svg(record: Record, name: str) -> _InlineSvg:
    """A plot whose labels stay text, so that the browser's fonts can draw any language."""
    figure, out = Figure(layout="constrained"), io.StringIO()

    def new(height: float) -> Any:
        figure.set_size_inches(WIDTH, height)
        return figure.add_subplot()

    settings = {"svg.fonttype": "none", "svg.hashsalt": name}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        title = PLOTS[name](record, new).get_title("left")
        blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(out, format="svg", metadata=blank)
    width, height = figure.get_size_inches() * _POINTS_PER_INCH
    drawing = out.getvalue().partition("<svg ")[2].partition(">")[2].rpartition("</svg>")[0]
    return _InlineSvg(name, title, f"0 0 {width:g} {height:g}", drawing)
