"""The power that each site draws over time."""

import numpy as np
from matplotlib.axes import Axes

from sim.tables.record import Record
from sim.views import formats as f
from sim.views.plots import style
from sim.views.plots.style import NewAxes, NothingToPlot

_MOST_SITES = len(style.SERIES)


def power(record: Record, new: NewAxes) -> Axes:
    table, totals = record.power, record.summary
    if table.empty:
        raise NothingToPlot(
            "No power is known. Give the cluster a `power_per_node`."
            if totals["peak_power_w"] is None
            else "This result has no power over time. Run its scenario again."
        )
    ax, (unit, unit_name) = new(3.6), style.time_unit(totals["simulated_s"])
    times = np.union1d(table["start_s"], table["end_s"])
    floor, legend = np.zeros(len(times)), []
    for index, (site, rows) in enumerate(table.groupby("site", sort=False)):
        watts = rows["power_w"].to_numpy()[rows["start_s"].searchsorted(times, "right") - 1]
        colour = style.SERIES[index] if index < _MOST_SITES else style.GREY
        ax.fill_between(
            times / unit, floor, floor := floor + watts, step="post", color=colour, lw=0
        )
        if index <= _MOST_SITES:
            legend.append(
                style.patch(colour, style.short(site, 20) if index < _MOST_SITES else "others")
            )
    rated = float(record.sites["peak_power_w"].sum())
    line = ax.axhline(rated, color=style.INK, linewidth=1, linestyle="--")
    ax.set(xlim=(0, times[-1] / unit), ylim=(0, 1.06 * rated or 1), xlabel=unit_name)
    style.ticks(ax.yaxis, lambda watts: f.cell("power_w", watts))
    subtitle = "With cooling. Nodes draw their rated power unless `idle_power_per_node` is set."
    if swing := totals.get("power_swing_w"):
        subtitle = f"With cooling. Within a step it swings by up to {f.cell('power_w', swing)}."
    if unknown := [x for x in record.sites["site"] if x not in set(table["site"])]:
        which = style.short(", ".join(unknown), 40)
        subtitle = f"With cooling, but without {which}, whose `power_per_node` is not known."
    legend = [*(legend if len(legend) > 1 else []), (line, "rated")]
    return style.finish(ax, "Power over time", subtitle, grid="y", legend=legend)
