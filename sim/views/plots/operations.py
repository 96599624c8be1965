"""Where the time goes: the ledger, and the timeline of a step."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba

from sim.engine.metrics.timeline import MAX_OPS
from sim.fabric.arrays import Floats
from sim.spec.errors import ScenarioError
from sim.spec.names import quote
from sim.spec.units import parse
from sim.tables.record import Record
from sim.views import formats as f
from sim.views.plots import style
from sim.views.plots.style import NewAxes, NothingToPlot

_KINDS_OF_TIME = {
    "computing": (style.BLUE, ("compute",)),
    "communicating": (style.ORANGE, ("exposed",)),
    "waiting for other chips": (style.SKY, ("bubble", "peer_wait")),
    "unused": (style.GREY, ("idle", "spare", "undelivered")),
    "failures and precautions": (style.RED, ("",)),
}
"""Each with its colour, and the prefixes of its ledger categories."""
_MEANINGS = {
    "exposed_tp": "tensor-parallel traffic",
    "exposed_cp": "context-parallel traffic",
    "exposed_ep": "expert traffic",
    "exposed_dp": "data-parallel traffic",
    "exposed_pp": "sends between stages",
    "bubble": "waiting for another stage",
    "peer_wait": "waiting for slower peers",
    "idle": "nothing to do",
    "undelivered": "chips that had yet to arrive",
    "lost_work": "done again after a failure",
    "waiting": "for chips to be repaired",
    "slowdown": "by faults or other jobs",
}
_COMPUTE = {"forward": style.SKY, "backward": style.BLUE, "other compute": style.MUTED}
_STREAMS = {
    "tp": ("tensor-parallel", style.ORANGE),
    "cp": ("context-parallel", "#8c6d31"),
    "ep": ("experts", style.PINK),
    "pp": ("pipeline sends", style.GREEN),
    "dp": ("data-parallel", style.RED),
}
_FINEST = 1 / 700
"""Operations and gaps narrower than this share of the plot are merged into one paler bar."""
_MOST_RANKS = 32


def ledger(record: Record, new: NewAxes, job: str | None = None) -> Axes:
    table = record.breakdown if job is None else record.breakdown[record.breakdown["job"] == job]
    lines = table.groupby("category")["chip_s"].sum().sort_values(ascending=False)
    if not lines.sum() > 0:
        raise NothingToPlot("No chip time has passed, so there is no ledger.")
    shares = (lines / lines.sum()).loc[lambda share: share > 1e-6]
    kinds = [
        next(kind for kind, (_, starts) in _KINDS_OF_TIME.items() if str(line).startswith(starts))
        for line in shares.index
    ]
    ax, rows = new(1.9 + 0.3 * len(shares)), np.arange(len(shares))
    bars = ax.barh(rows, shares, 0.7, color=[_KINDS_OF_TIME[kind][0] for kind in kinds])
    labels = [f"{f.percent(x)}   {_MEANINGS.get(str(line), '')}" for line, x in shares.items()]
    ax.bar_label(bars, [label.strip() for label in labels], padding=4, fontsize=9, color=style.INK)
    ax.set_yticks(rows, list(shares.index))
    widest = max(x / (1 - 0.013 * len(label)) for x, label in zip(shares, labels, strict=True))
    ax.set(xlim=(0, widest), ylim=(len(rows) - 0.5, -0.5), xlabel="share of chip time")
    ax.set_xticks([x for x in ax.get_xticks() if x <= min(widest, 1) + 1e-9])
    style.ticks(ax.xaxis, style.share)
    chips = f.counted(record.summary["chips"], "chip")
    whose = f"{chips} for {f.duration(record.summary['simulated_s'])}"
    return style.finish(
        ax,
        "Where the chips' time goes",
        whose if job is None else f'Job "{style.short(job)}"',
        legend=[style.patch(_KINDS_OF_TIME[kind][0], kind) for kind in dict.fromkeys(kinds)],
        columns=3,
    )


def timeline(
    record: Record,
    new: NewAxes,
    job: str | None = None,
    step: int = 0,
    between: tuple[str, str] | None = None,
) -> Axes:
    table = record.timeline if job is None else record.timeline[record.timeline["job"] == job]
    if table.empty:
        raise NothingToPlot(
            "A campaign has no timeline. Run the scenario without `campaign` to see a step."
            if record.scenario.campaign
            else "No rank's operations were recorded. `timeline_ranks` picks the ranks to follow."
        )
    job = str(table["job"].iloc[0])
    start, end = _window(record, job, step, between)
    mine = table[table["job"] == job]
    recorded = mine.groupby("rank")["end_s"].agg(["size", "max"])
    full = recorded["max"][recorded["size"] >= MAX_OPS]
    job_end = record.jobs["end_s"][record.jobs["name"] == job].iloc[0]
    if cut := bool(len(full) and full.max() < min(0.99 * job_end, end)):
        end = float(full.min())
        if end <= start:
            raise NothingToPlot(
                f"The timeline is full after {f.duration(end)}. Pick an earlier time."
            )
    ranks = list(mine["rank"].unique()[:_MOST_RANKS])
    shown = mine[mine["rank"].isin(ranks) & (mine["end_s"] > start) & (mine["start_s"] < end)]
    shown = shown.assign(kind=_kinds(shown))
    streams = [x for x in _STREAMS if (shown["kind"] == x).any()]
    colours = _COMPUTE | {stream: _STREAMS[stream][1] for stream in streams}
    unit_s, unit = style.time_unit(end - start)
    ax = new(1.9 + len(ranks) * min(0.3 + 0.05 * len(streams), 5.5 / len(ranks)) + 0.3)
    thin = 0.4 / max(len(streams), 2)
    for (rank, kind), spans in shown.groupby(["rank", "kind"]):
        top, height = ranks.index(rank) - 0.42, 0.84 - thin * len(streams)
        if kind in streams:
            top, height = top + height + thin * streams.index(str(kind)), thin
        times = spans[["start_s", "end_s"]].to_numpy().clip(start, end) / unit_s
        bars = _merged(times, (end - start) / unit_s * _FINEST)
        corners = [
            [(a, top), (b, top), (b, top + height), (a, top + height)] for a, b, _ in bars.tolist()
        ]
        shades = [to_rgba(colours[str(kind)], 0.15 + 0.85 * busy) for busy in bars[:, 2]]
        ax.add_collection(PolyCollection(corners, facecolors=shades, linewidths=0))
    ax.set_yticks(range(len(ranks)), [f"rank {rank:,}" for rank in ranks])
    ax.set(xlim=(start / unit_s, end / unit_s), ylim=(len(ranks) - 0.5, -0.5), xlabel=unit)
    present = [kind for kind in _COMPUTE if (shown["kind"] == kind).any()]
    legend = [
        style.patch(colours[x], "compute" if present == ["other compute"] else x) for x in present
    ]
    trains = (record.jobs["kind"][record.jobs["name"] == job] != "collective").all()
    legend += [style.patch(colours[x], _STREAMS[x][0] if trains else "collective") for x in streams]
    what = "What some ranks do" if between else f"Step {step}, {f.duration(end - start)}"
    what = f"The first {f.duration(end - start)}, as far as it was recorded" if cut else what
    key = "Thick bars compute and thin bars communicate; pale is part busy, and white is waiting."
    return style.finish(ax, f'{what}: job "{style.short(job)}"', key, legend=legend)


def _window(
    record: Record, job: str, step: int, between: tuple[str, str] | None
) -> tuple[float, float]:
    if between is not None:
        try:
            start, end = (parse("time", time) for time in between)
        except (TypeError, ValueError) as error:
            raise ScenarioError(f'between: give two times, like ("1 s", "2 s"). {error}') from None
        if end <= start:
            raise ScenarioError("between: the second time must come after the first.")
        return start, end
    steps = record.steps[record.steps["job"] == job]
    if step not in range(max(len(steps), 1)):
        raise ScenarioError(
            f"job {quote(job)} has steps 0 to {max(len(steps) - 1, 0)}, and none {quote(step)}."
        )
    spans = steps.iloc[[step]] if len(steps) else record.timeline[record.timeline["job"] == job]
    start, end = float(spans["start_s"].min()), float(spans["end_s"].max())
    if end <= start:
        raise NothingToPlot("That step takes no time.")
    return start, end


def _kinds(spans: pd.DataFrame) -> "pd.Series[str]":
    """The key in `_COMPUTE` or `_STREAMS` of each operation."""

    def computing(name: str) -> str:
        last = name.rpartition(" ")[2]
        return {"recompute": "backward"}.get(last, last if last in _COMPUTE else "other compute")

    def carrying(stream: str) -> str:
        return stream[:2] if stream[:2] in _STREAMS else "dp"

    computes = spans["stream"] == "compute"
    return spans["name"].map(computing).where(computes, spans["stream"].map(carrying))


def _merged(times: Floats, finest: float) -> Floats:
    """Spans merged into bars wide enough to see: the start, the end, and the busy share."""
    starts, ends = times[np.argsort(times[:, 0], kind="stable")].T
    reach = np.maximum.accumulate(ends)
    firsts = np.flatnonzero(np.append(True, starts[1:] - reach[:-1] > finest))
    left = starts[firsts]
    right = np.maximum(np.maximum.reduceat(ends, firsts), left + finest / 2)
    busy = np.add.reduceat(ends - starts, firsts) / (right - left)
    return np.stack([left, right, np.minimum(busy, 1.0)], axis=1)
