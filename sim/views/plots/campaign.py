"""A campaign over time: goodput, the chips in use, and when each job ran."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from sim.fabric.arrays import Floats
from sim.tables.record import Record
from sim.views import formats as f
from sim.views.plots import style
from sim.views.plots.style import NewAxes, NothingToPlot

_POINTS = 400
_PERIODS = 90
_MOST_MARKS = 300
"""More interruptions than this would be drawn as one solid band."""
_MOST_JOBS = 30


def goodput(record: Record, new: NewAxes, job: str | None = None) -> Axes:
    if not record.scenario.campaign:
        raise NothingToPlot("Goodput is measured over a campaign. Add `campaign` to the scenario.")
    end_s = record.summary["simulated_s"]
    jobs = record.jobs if job is None else record.jobs[record.jobs["name"] == job]
    ran = (jobs["end_s"].fillna(end_s) > jobs["start_s"]) & jobs["goodput"].notna()
    jobs = _largest(record, jobs[ran], len(style.SERIES))
    if jobs.empty:
        raise NothingToPlot("No job ran, other than any service, so there is no goodput.")
    ax, alone = new(3.8), len(jobs) == 1
    unit_s, unit = style.time_unit(end_s, ax)
    legend: list[tuple[Artist, str]] = []
    for row, colour in zip(f.records(jobs), style.colours(ax), strict=False):
        span = row["start_s"], end_s if f.is_missing(row["end_s"]) else row["end_s"]
        stretches = record.steps[record.steps["job"] == row["name"]]
        times = np.linspace(*span, _POINTS + 1)[1:]
        so_far = _useful_s(stretches, times) / (times - span[0])
        (line,) = ax.plot(times / unit_s, so_far, color=colour, linewidth=2)
        name = "since the start" if alone else style.short(row["name"], 20)
        legend.append((line, f"{name}: {f.percent(row['goodput'])}"))
    if alone:
        edges = np.linspace(*span, _PERIODS + 1)
        recent = np.diff(_useful_s(stretches, edges)) / np.diff(edges)
        bars = ax.stairs(recent, edges / unit_s, fill=True, color=style.SKY, alpha=0.35)
        bars.set_gid(style.DETAIL)
        legend.append((bars, f"in each {f.duration(edges[1] - edges[0])}"))
        events = record.events
        stops = events["time_s"][
            (events["kind"] == "interruption") & (events["job"] == row["name"])
        ]
        if 0 < len(stops) <= _MOST_MARKS:
            (marks,) = ax.plot(stops / unit_s, [0.025] * len(stops), "|", color=style.RED, ms=8)
            marks.set_gid(style.DETAIL)
            legend.append((marks, "interruption"))
    ax.set(xlim=(0, end_s / unit_s), ylim=(0, 1.02), xlabel=unit, ylabel="goodput")
    style.ticks(ax.yaxis, style.share)
    about = "Work that was kept, as a share of what the job would do undisturbed."
    if alone:
        about += f" {f.counted(int(row['interruptions']), 'interruption')}."
    title = (
        f'Goodput of job "{style.short(row["name"])}"' if alone else "Goodput of the largest jobs"
    )
    return style.finish(ax, title, about, grid="y", legend=legend, columns=3)


def occupancy(record: Record, new: NewAxes) -> Axes:
    table, end_s = record.occupancy, record.summary["simulated_s"]
    if table.empty or not end_s:
        raise NothingToPlot(
            "Occupancy is measured over a campaign. Add `campaign` to the scenario."
        )
    times = table["time_s"].to_numpy()
    edges = times if len(times) <= _POINTS else np.linspace(0, end_s, _POINTS + 1)

    def mean(column: str) -> Floats:
        area = np.append(0.0, np.cumsum(np.diff(times) * table[column].to_numpy()[:-1]))
        return np.asarray(
            np.diff(np.interp(edges, times, area)) / np.diff(edges).clip(np.finfo(float).tiny)
        )

    ax, (unit_s, unit), chips = new(3.8), style.time_unit(end_s), record.summary["chips"]
    layers = {
        "busy_chips": (style.BLUE, "held by jobs"),
        "idle_chips": (style.FAINT, "idle"),
        "down_chips": (style.RED, "down"),
    }
    if table["undelivered_chips"].any():
        layers["undelivered_chips"] = style.GREY, "yet to arrive"
    below = np.zeros(len(edges) - 1)
    for column, (colour, _) in layers.items():
        ax.stairs(below + mean(column), edges / unit_s, baseline=below, fill=True, color=colour)
        below = below + mean(column)
    legend = [style.patch(*layers[x]) for x in layers if table[x][:-1].any()]
    # On a nearly full cluster, an axis from 0 would squeeze all change into a sliver.
    most_unheld = float(chips - mean("busy_chips").min())
    floor = chips - 5 * most_unheld if 0 < most_unheld < 0.05 * chips else 0.0
    ax.set(xlim=(0, end_s / unit_s), ylim=(floor, chips), xlabel=unit, ylabel="chips")
    ax.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    style.ticks(ax.yaxis, f.count)
    if table["queued_jobs"].any():
        queue, waiting = ax.twinx(), mean("queued_jobs")
        queue.stairs(waiting, edges / unit_s, baseline=None, color=style.ORANGE, linewidth=1.8)
        queue.set(ylim=(0, max(waiting.max(), 1) * 1.05), ylabel="jobs waiting")
        queue.yaxis.set_major_locator(MaxNLocator(6, integer=True))
        style.finish(queue, "")
        legend.append((Line2D([], [], color=style.ORANGE), "jobs waiting (right)"))
    held, down = (mean(x) @ np.diff(edges) / (end_s * chips) for x in ("busy_chips", "down_chips"))
    about = f"On average, jobs and their spares hold {f.percent(held)}"
    about += f", and {f.percent(down)} are down." if down else "."
    about += " The axis does not start at 0." * (floor > 0)
    return style.finish(ax, "Cluster occupancy", about, legend=legend)


def schedule(record: Record, new: NewAxes) -> Axes:
    end_s, jobs = record.summary["simulated_s"], record.jobs
    jobs = jobs[(jobs["status"] != "rejected") & (jobs["submit_s"] < end_s)]
    if jobs.empty:
        raise NothingToPlot("No job ran or waited, so there is no schedule.")
    rows = f.records(_largest(record, jobs, _MOST_JOBS).sort_values("submit_s", kind="stable"))
    ax, (unit_s, unit) = new(1.8 + 0.22 * len(rows)), style.time_unit(end_s)
    for place, row in enumerate(rows):
        end = end_s if f.is_missing(row["end_s"]) else row["end_s"]
        start = end if f.is_missing(row["start_s"]) else row["start_s"]
        stretches = record.steps[record.steps["job"] == row["name"]]
        spans = {
            style.FAINT: np.array([[row["submit_s"], start]]),
            style.ORANGE: np.array([[start, end]]),
            style.BLUE: _joined(stretches[["start_s", "end_s"]].to_numpy(), end_s / 1000),
        }
        for colour, some in spans.items():
            bars = [(a / unit_s, (b - a) / unit_s) for a, b in some.tolist() if b > a]
            ax.broken_barh(bars, (place - 0.35, 0.7), color=colour, linewidth=0)
    labels = [f"{style.short(row['name'], 20)} ({row['chips']:,})" for row in rows]
    ax.set_yticks(range(len(rows)), labels)
    ax.set(
        xlim=(0, end_s / unit_s), ylim=(len(rows) - 0.5, -0.5), xlabel=unit, ylabel="job (chips)"
    )
    states = {style.FAINT: "waiting to start", style.BLUE: "running", style.ORANGE: "stopped"}
    about = f"The {len(rows)} of {len(jobs):,} jobs that used most chip time."
    legend = [style.patch(*state) for state in states.items()]
    return style.finish(ax, "When jobs ran", about * (len(jobs) > len(rows)), legend=legend)


def _largest(record: Record, jobs: pd.DataFrame, most: int) -> pd.DataFrame:
    """The jobs that used most chip time, largest first."""
    held = jobs["name"].map(record.breakdown.groupby("job")["chip_s"].sum()).astype(float)
    return jobs.loc[held.fillna(0).nlargest(most).index]


def _useful_s(stretches: pd.DataFrame, times: Floats) -> Floats:
    """The work that was done by each time and never lost."""
    if stretches.empty:
        return np.zeros(len(times))
    after = stretches["useful_s"].cumsum().to_numpy()
    done = np.stack([after - stretches["useful_s"].to_numpy(), after], axis=1)
    when = stretches[["start_s", "end_s"]].to_numpy()
    return np.asarray(np.interp(times, when.ravel(), done.ravel()))


def _joined(spans: Floats, finest: float) -> Floats:
    """Consecutive spans, without the gaps that are too short to see."""
    gaps = spans[1:, 0] - spans[:-1, 1] > finest
    firsts, lasts = np.append(True, gaps)[: len(spans)], np.append(gaps, True)[: len(spans)]
    return np.stack([spans[firsts, 0], spans[lasts, 1]], axis=1)
