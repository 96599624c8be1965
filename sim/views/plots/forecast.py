"""`forecast.plot`: the distribution of a column, and the tornado of what moves it."""

import math
from datetime import UTC, datetime, time
from functools import partial

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from sim.spec.errors import ScenarioError
from sim.spec.names import quote, suggest
from sim.tables.checks import job_column
from sim.tables.forecasts import CHANCE, ForecastRecord, listed_jobs, rows_of, values_of
from sim.views import formats as f
from sim.views.measures import label_of
from sim.views.outlook import Outlook, cause_name, outlooks, shown
from sim.views.plots import canvas, style
from sim.views.plots.style import NewAxes, NothingToPlot

_MOST_BARS = 10
_BACKING = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1}
_LEVELS = {"p10": 0.1, "p50": 0.5, "p90": 0.9}


class ForecastPlots:
    """Each method draws on `ax`, or on a new figure, and returns the axes.

    By default they show the first job's answer: its end in a campaign, and its step in a replay.
    """

    def __init__(self, record: ForecastRecord) -> None:
        self._record = record

    def distribution(
        self, job: str | None = None, column: str | None = None, *, ax: Axes | None = None
    ) -> Axes:
        """The share of the draws at or below each value, against any `expect` on it."""
        outlook = self._outlook(job, column)
        column = outlook.column(column)
        plot = partial(distribution, outlook, column)
        kind, title = f"distribution of {column}", f'Forecasts of "{label_of(column)}"'
        return canvas.draw(plot, ax, kind, self._record.scenario.name, title)

    def tornado(
        self, job: str | None = None, column: str | None = None, *, ax: Axes | None = None
    ) -> Axes:
        """How far each unknown moves the median, from where it is low to where it is high."""
        outlook = self._outlook(job, column)
        plot = partial(tornado, outlook, outlook.column(column))
        return canvas.draw(plot, ax, "tornado", self._record.scenario.name)

    def __repr__(self) -> str:
        return "Plots: distribution(), tornado()"

    def _outlook(self, job: str | None, column: str | None) -> Outlook:
        record = self._record
        names = listed_jobs(record.scenario, record.draws)
        if job is not None and job not in names:
            raise ScenarioError(f"there is no job {quote(job)}. {suggest(str(job), names)}")
        if str(column).startswith("summary."):
            return Outlook(record, None)
        if job is None and not (column and names):
            return outlooks(record)[0]
        return Outlook(record, job or names[0])


def distribution(outlook: Outlook, column: str, new: NewAxes) -> Axes:
    record, row = outlook.record, outlook.quantiles[column]
    values = values_of(record.scenario, rows_of(record.draws, outlook.job), outlook.job, column)
    known = np.sort(values[np.isfinite(values)])
    if not len(known):
        raise NothingToPlot(f"{outlook.title} never ends in any draw.")
    limits = _limits(outlook, column)
    low, high = (x([*known, *(limit for limit, _ in limits)]) for x in (min, max))
    margin = 0.06 * (high - low or abs(high) or 1.0)
    ax = new(4.2)
    scale = _value_axis(ax, outlook, column, low - margin, high + margin)
    colour = next(style.colours(ax))
    xs = scale(np.array([low - margin, *known, high + margin]))
    shares = np.array([0, *range(1, len(known) + 1), len(known)]) / len(values)
    (curve,) = ax.step(xs, shares, where="post", color=colour, linewidth=2)
    ax.fill_between(xs, shares, step="post", color=colour, alpha=0.08, gid=style.DETAIL)
    write = outlook.day if column == "end_s" else partial(shown, column)
    legend: list[tuple[Artist, str]] = [(curve, f"median {write(row['p50'])}")]
    for level, share in _LEVELS.items():
        if math.isfinite(row[level]):
            ends = np.nan_to_num([row[f"{level}.{x}"] for x in ("low", "high")], nan=row[level])
            ends = ends.clip(low - margin, high + margin)
            ax.plot(scale(ends), [share] * 2, color=style.INK, linewidth=1, gid=style.DETAIL)
            ax.plot(scale(row[level]), share, "o", color=colour, markeredgecolor="white")
            text = f"{level}: {write(row[level])}"
            style.note(
                ax, text, (scale(row[level]), share), (6, -13), gid=style.DETAIL, bbox=_BACKING
            )
    for limit, label in limits:
        line = ax.axvline(float(scale(limit)), color=style.RED, linestyle="--", linewidth=1.3)
        legend.append((line, label))
    ax.set(
        ylim=(0, 1.02),
        ylabel="chance of ending by then" if column == "end_s" else "chance of at most this",
    )
    style.ticks(ax.yaxis, style.share)
    about = f"{f.counted(len(values), 'draw')}. "
    about += "The line through a dot is where that quantile is 95% sure to be."
    if lost := len(values) - len(known):
        about += f" {lost:,} never end or were refused, so the curve stops short."
    whose = "the cluster" if outlook.job is None else f'job "{style.short(outlook.job)}"'
    title = (
        f"When {whose} ends" if column == "end_s" else f"Forecast for {whose}: {label_of(column)}"
    )
    return style.finish(ax, title, about, grid="y", legend=legend, columns=2)


def _limits(outlook: Outlook, column: str) -> list[tuple[float, str]]:
    """Each limit that `expect` sets on the column, with its label."""
    scenario, found = outlook.record.scenario, []
    names, start = [job.name for job in scenario.jobs], outlook.date(0)
    chances = dict(zip(*(outlook.record.chances[x] for x in ("path", "chance")), strict=True))
    for path, bound in scenario.expect.items():
        job, key = job_column(path, names)
        zero = 0.0
        if key == "end_date" and start:
            key, zero = "end_s", datetime.combine(start, time(), UTC).timestamp()
        if job != outlook.job or (key if job else path) != column:
            continue
        for word, limit in zip(("at least", "at most"), bound.interval(path), strict=True):
            if math.isfinite(limit := limit - zero):
                what = f"{word} {f.cell(column, limit)}"
                if column == "end_s" and word == "at most":
                    what = f"deadline {outlook.day(limit)}"
                found.append((limit, f"{what}: met in {chances[path]:.0%}"))
    return found


def _value_axis(ax: Axes, outlook: Outlook, column: str, low: float, high: float) -> np.poly1d:
    """Set up the x axis for a column's values. Returns what turns those into its coordinates."""
    from matplotlib import dates

    if column == "end_s" and (start := outlook.date(0)) and outlook.date(high):
        scale = np.poly1d([1 / 86400, dates.date2num(start)])  # type: ignore[no-untyped-call]
        locator = dates.AutoDateLocator(minticks=4, maxticks=8)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        daily = "%Y-%m-%d" if high - low > 5 * 86400 else "%m-%d %H:%M"
        ax.xaxis.set_major_formatter(dates.DateFormatter(daily))  # type: ignore[no-untyped-call]
    elif f.is_time(column):
        unit_s, unit = style.time_unit(high, ax)
        scale = np.poly1d([1 / unit_s, 0])
        ax.set_xlabel(unit)
    else:
        scale = np.poly1d([1, 0])
        ax.xaxis.set_major_locator(MaxNLocator(6))
        style.ticks(ax.xaxis, lambda value: f.cell(column, float(value)))
    ax.set_xlim(float(scale(low)), float(scale(high)))
    return scale


def tornado(outlook: Outlook, column: str, new: NewAxes) -> Axes:
    causes, middle = outlook.causes(column)[:_MOST_BARS], outlook.quantiles[column]["p50"]
    if not causes:
        raise NothingToPlot(f'No unknown was seen to move "{label_of(column)}".')
    finite = [
        x for x in (middle, *(c[end] for c in causes for end in ("low", "high"))) if x < math.inf
    ]
    low, high = min(finite, default=0.0), max(finite, default=1.0)
    margin = 0.22 * (high - low or abs(high) or 1.0)
    ax = new(2.0 + 0.46 * len(causes))
    scale = _value_axis(ax, outlook, column, low - margin, high + margin)
    write = outlook.day if column == "end_s" else partial(shown, column)
    edge = high + margin / 3  # where a bar to "never" stops
    middle = min(middle, edge)
    for place, cause in enumerate(causes):
        colours = {"low": style.BLUE, "high": style.ORANGE}
        # Where both ends lie on one side, the nearer is drawn over the further.
        for end in sorted(colours, key=lambda end: -abs(min(cause[end], edge) - middle)):
            left, right = sorted(scale([middle, min(cause[end], edge)]))
            ax.barh(place, right - left, 0.62, left, color=colours[end])
        least, most = sorted((cause["low"], cause["high"]))
        at = scale([min(least, middle), min(max(most, middle), edge)])
        style.note(ax, write(least), (at[0], place), (-4, 0), ha="right", va="center")
        style.note(ax, write(most), (at[1], place), (4, 0), va="center")
    ax.axvline(float(scale(middle)), color=style.INK, linewidth=1)
    ranges = {x["path"]: x for x in f.records(outlook.record.unknowns)}
    labels = []
    for cause in causes:
        own = ranges.get(cause["path"])
        given = (
            ""
            if cause["path"] == CHANCE or not own
            else f.span(own["low"], own["high"])
            if own["low"]
            else own["distribution"]
        )
        about = "; ".join(
            filter(None, (style.short(given, 30), f"{cause['share']:.0%} of the spread"))
        )
        labels.append(f"{style.short_path(cause_name(cause['path']))}\n{about}")
    ax.set_yticks(range(len(causes)), labels)
    ax.set_ylim(len(causes) - 0.5, -0.5)
    whose = "the cluster" if outlook.job is None else f'job "{style.short(outlook.job, 20)}"'
    title = (
        f"What moves the end of {whose}"
        if column == "end_s"
        else f"What moves {whose}: {label_of(column)}"
    )
    legend = [
        style.patch(style.BLUE, "the unknown is low"),
        style.patch(style.ORANGE, "it is high"),
    ]
    about = "The median, with one unknown held at its p10 or its p90."
    return style.finish(ax, title, about, legend=legend)
