"""A result as one HTML page that needs no network: the answer, the plots, the assumptions."""

import html
import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from sim.tables.record import Record
from sim.views import formats as f
from sim.views.plots import PLOTS
from sim.views.plots.style import WIDTH, NothingToPlot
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
_FIRST_CAVEATS = 2
_STYLE = """
body{font:15px/1.5 system-ui,sans-serif;color:#1f2933;background:#fff;max-width:900px;
margin:0 auto;padding:32px 20px 48px;overflow-wrap:anywhere}
h1{font-size:28px;line-height:1.2;margin:0}
h2{font-size:19px;margin:40px 0 12px;padding-bottom:6px;border-bottom:1px solid #e4e7eb}
h4{display:none}
.quiet{color:#616e7c;margin:4px 0}
.answer{font-size:19px;margin:24px 0 12px}
.tiles{display:flex;flex-wrap:wrap;gap:10px}
.tiles div{flex:1 1 110px;background:#f0f6fa;border-radius:6px;padding:10px 14px;color:#616e7c;
font-size:13px}
.tiles b{display:block;font-size:21px;color:#1f2933;white-space:nowrap}
.warning,.missed{border-left:4px solid #e69f00;background:#fdf6e6;padding:8px 14px;margin:12px 0}
.missed{border-color:#d55e00;background:#fceee5}
figure{margin:28px 0;break-inside:avoid}
svg{width:100%;height:auto}
table{border-collapse:collapse;font-size:14px}
td,th{padding:3px 20px 3px 0;vertical-align:top;text-align:left;overflow-wrap:break-word}
.sources td{border-top:1px solid #e4e7eb;padding-block:6px}
.sources td:last-child{overflow-wrap:anywhere}
summary{cursor:pointer;margin:14px 0 6px;color:#0072b2}
"""


def page(record: Record) -> str:
    name, scenario = _text(record.summary["name"]), record.scenario
    cluster = scenario.cluster
    on = f"{f.counted(cluster.chips, 'chip')} of {cluster.system or 'an ideal system'}"
    body = [
        f"<h1>{name}</h1>",
        f'<p class="quiet">{_text(scenario.description or on)}</p>',
        *_answer(record),
        "<h2>Plots</h2>",
        *_plots(record),
        "<h2>In figures</h2>",
        _figures(record),
        "<h2>Assumptions</h2>",
        *_assumptions(record),
        f'<p class="quiet">Simulated by ultrasim {_text(record.summary["version"])}, '
        f"with seed {scenario.seed}.</p>",
    ]
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width,initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">\n"
        f'<link rel="icon" href="data:,"><title>{name} · ultrasim</title>\n'
        f"<style>{_STYLE}</style></head>\n<body>\n" + "\n".join(body) + "\n</body></html>\n"
    )


def _answer(record: Record) -> Iterator[str]:
    jobs, totals = record.jobs, record.summary
    if 0 < len(jobs) <= _MOST_ANSWERS:
        for job in f.records(jobs):
            yield f'<p class="answer">{_text(_sentence(record, job))}</p>'
            tiles = _tiles(job if record.scenario.campaign else job | {"cost_usd": None}, _FIGURES)
            yield _row(tiles + _tiles(totals, {"peak_power_w": "peak power"}) * (len(jobs) == 1))
    else:
        counts = jobs["status"].value_counts()
        fates = ", ".join(f"{count:,} {status}" for status, count in counts.items())
        span = f"{f.duration(totals['simulated_s'])} on {f.counted(totals['chips'], 'chip')}"
        sentence = f"{f.counted(len(jobs), 'job')} in {span}" + f": {fates}" * bool(fates)
        yield f'<p class="answer">{_text(sentence)}.</p>'
        yield _row(_tiles(totals, _CLUSTER_FIGURES))
    for line in summary.failures(record):
        yield f'<p class="missed">{_text(line)}</p>'
    if caveats := summary.caveats(record):
        first, rest = " ".join(caveats[:_FIRST_CAVEATS]), len(caveats) - _FIRST_CAVEATS
        more = f' <a href="#notes">{rest} more to keep in mind.</a>' if rest > 0 else ""
        yield f'<p class="warning">{_coded(_text(first))}{more}</p>'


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
        return (
            f"{who} {fate_of}, and keeps {f.percent(job['goodput'])} of its speed through {stops}."
        )
    if job["kind"] == "training":
        step, mfu = f.duration(job["step_time_s"]), f.percent(job["mfu"])
        return f"{who} takes {step} a step, at {mfu} of the chips' peak."
    return f"{who} takes {f.duration(job['end_s'] - job['start_s'])}."


def _tiles(row: dict[str, Any], labels: dict[str, str]) -> list[tuple[str, str]]:
    given = {key: row[key] for key in labels if not f.is_missing(row.get(key))}
    if given.keys() & {"time_s", "ttft_s"}:
        given.pop("step_time_s", None)
    return [
        (f"{value:%Y-%m-%d}" if key == "end_date" else f.cell(key, value), labels[key])
        for key, value in given.items()
    ]


def _row(tiles: list[tuple[str, str]]) -> str:
    shown = "".join(f"<div><b>{_text(x)}</b>{label}</div>" for x, label in tiles[:_MOST_TILES])
    return f'<div class="tiles">{shown}</div>'


def _plots(record: Record) -> Iterator[str]:
    for name in PLOTS:
        if name == "schedule" and (len(record.jobs) < 2 or not record.scenario.campaign):
            continue
        try:
            yield f'<figure id="{name}">{_svg(record, name)}</figure>'
        except NothingToPlot:
            continue


def _svg(record: Record, name: str) -> str:
    """A plot with its text as text, which the browser's fonts draw in any script."""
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
    box, drawing = re.split(r"<svg [^>]*(viewBox=\"[^\"]*\")[^>]*>", out.getvalue(), maxsplit=1)[1:]
    return f'<svg {box} role="img" aria-label="{_text(title)}">{drawing}'


def _figures(record: Record) -> str:
    """The notebook's summary, without the bars that a plot has already shown."""
    figures, listed, notes = re.sub(">█+<", "><", summary.as_html(record)).partition("<ul>")
    return figures + '<ul id="notes">' * bool(listed) + _coded(notes)


def _coded(markup: str) -> str:
    return re.sub(r"`([^`<]+)`", r"<code>\1</code>", markup)


def _assumptions(record: Record) -> Iterator[str]:
    sources = [
        (prefix + path, source.basis, source.source)
        for prefix, entry in summary.catalog_entries(record.scenario)
        for path, source in entry.sources.items()
    ]
    assumed = dict.fromkeys((path, why) for path, basis, why in sources if basis == "assumed")
    others = dict.fromkeys(row for row in sources if row[1] != "assumed")
    if assumed:
        yield "<p>The result rests on these figures, which no source or measurement gives.</p>"
        yield _table(("figure", "why it is assumed"), assumed)
    else:
        yield "<p>The result rests on no figure that the catalog marks as assumed.</p>"
    if others:
        yield "<details><summary>Where the other figures come from</summary>"
        yield _table(("figure", "basis", "source"), others) + "</details>"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head = "".join(f"<th>{cell}</th>" for cell in header)
    body = "".join(f"<tr>{''.join(f'<td>{_text(x)}</td>' for x in row)}</tr>" for row in rows)
    return f'<table class="sources"><tr>{head}</tr>{body}</table>'


def _text(value: object) -> str:
    return html.escape(f.printable(value, keep="\n"))
