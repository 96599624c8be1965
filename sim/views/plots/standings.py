"""One figure of a job at each point of a sweep, or in each case of a comparison."""

import math
import numbers
from collections import defaultdict
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from sim.views import formats as f
from sim.views.measures import label_of
from sim.views.plots import style
from sim.views.plots.style import NewAxes, NothingToPlot
from sim.views.standings import Standing, label_text

_MOST_BARS = 24
_FEWEST_ON_A_LINE = 4
_MOST_TICKS = 10
_LOG_FROM = 8
"""Values that span this factor get a logarithmic axis."""


def by_point(standing: Standing, column: str, new: NewAxes) -> Axes:
    """Lines along a varied number, if there are enough of its values; and otherwise bars."""
    points = standing.points
    if len(points) < 2 or all(math.isnan(standing.value(x, column)) for x in points):
        raise NothingToPlot("There is nothing to compare.")
    counts = {
        path: len({x[path] for x in points})
        for path in standing.labels
        if all(isinstance(x[path], numbers.Real) and not f.is_missing(x[path]) for x in points)
    }
    along = max(counts, key=counts.__getitem__, default=None)
    title = f"{style.short(standing.title, 40)}: {label_of(column)}"
    if along and _FEWEST_ON_A_LINE <= counts[along] >= len(points) / len(style.SERIES):
        return _lines(standing, column, along, new(3.8), title)
    return _bars(standing, column, new(1.3 + 0.36 * min(len(points), _MOST_BARS)), title)


def _bars(standing: Standing, column: str, ax: Axes, title: str) -> Axes:
    points, reach, ranged = standing.points[:_MOST_BARS], 0.0, False
    for place, point in enumerate(points):
        value = 0.0 if math.isnan(known := standing.value(point, column)) else known
        ax.barh(place, value, 0.62, color=style.SKY)
        if ends := standing.likely(point, column):
            ax.plot(ends, [place] * 2, "|-", color=style.INK, linewidth=1)
        end, ranged = max(value, *ends or [0]), ranged or bool(ends)
        text = standing.cell(point, column) + (f"  ({f.between(column, *ends)})" if ends else "")
        style.note(
            ax,
            point["fate"] if math.isnan(known) and point["fate"] else text,
            (end, place),
            (5, 0),
            va="center",
        )
        reach = max(reach, end / (1 - 0.011 * len(text)))
    labels = [", ".join(label_text(point[x]) for x in standing.labels) for point in points]
    ax.set_yticks(range(len(points)), [style.short(label, 40) for label in labels])
    ax.set(xlim=(0, reach or 1), ylim=(len(points) - 0.5, -0.5))
    _measure_axis(ax.xaxis, column, reach)
    about = [f"By {', '.join(map(style.short_path, standing.labels))}."] * (
        standing.labels != ["case"]
    )
    about += ["The line is the likely range."] * ranged
    about += [f"The first {len(points)} of {len(standing.points):,}."] * (
        len(standing.points) > len(points)
    )
    return style.finish(ax, title, " ".join(about))


def _lines(standing: Standing, column: str, along: str, ax: Axes, title: str) -> Axes:
    others = [path for path in standing.labels if path != along]
    series: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for point in sorted(standing.points, key=lambda point: point[along]):
        series[", ".join(label_text(point[x]) for x in others)].append(point)
    legend: list[tuple[Artist, str]] = []
    for (name, points), colour in zip(series.items(), style.SERIES, strict=False):
        values = [standing.value(point, column) for point in points]
        (line,) = ax.plot([x[along] for x in points], values, "o-", color=colour, markersize=4)
        legend.append((line, style.short(name, 40)))
    xs = sorted({point[along] for point in standing.points})
    if 0 < xs[0] * _LOG_FROM <= xs[-1] and xs[len(xs) // 2] < xs[-1] * 0.4:
        ax.set_xscale("log")
    if len(xs) <= _MOST_TICKS:
        ax.set_xticks(xs)
        ax.set_xticks([], minor=True)
    style.ticks(ax.xaxis, f.count)
    top = 1.08 * ax.dataLim.ymax
    ax.set(ylim=(0, top or 1), xlabel=style.short_path(along, 80))
    _measure_axis(ax.yaxis, column, top)
    about = f"A line for each {', '.join(map(style.short_path, others))}." * bool(others)
    about += f" The first {len(legend)} of {len(series)}." * (len(series) > len(legend))
    return style.finish(ax, title, about, grid="y", legend=legend * bool(others))


def _measure_axis(axis: Any, column: str, top: float) -> None:
    """Ticks at round numbers of the unit that they are written in."""
    unit = style.time_unit(top)[0] if f.is_time(column) else 1.0
    values = MaxNLocator(6).tick_values(0, top / unit or 1)
    axis.set_ticks([x * unit for x in values if x * unit <= top])
    style.ticks(axis, lambda value: f.cell(column, float(value)) if value else "0")
