"""The load on the links, and the bandwidth that collectives reach."""

from functools import cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from sim.collectives.ops import bus_factor
from sim.collectives.planner import Planner
from sim.collectives.solo import SoloTimer
from sim.engine.placement import place
from sim.engine.routed_jobs import build_job
from sim.fabric.arrays import Ints
from sim.fabric.fleet import Fleet
from sim.tables.record import Record
from sim.views import formats as f
from sim.views.links import family_name
from sim.views.plots import style
from sim.views.plots.style import NewAxes, NothingToPlot
from sim.workloads.program import Collective

_MOST_ROWS = 16
_LARGEST_CURVE = 1 << 15
"""A group of more ranks takes too long to route at every size, and gets only its point."""


def links(record: Record, new: NewAxes) -> Axes:
    table = record.links
    if not (table["carried_bytes"] > 0).any():
        raise NothingToPlot(
            "A campaign does not meter links. Run the scenario without `campaign` to see a step."
            if record.scenario.campaign
            else "No link carried any traffic."
        )
    table = table.assign(load=table["utilisation"] * table["count"])
    families = table.groupby(["kind", "name", "capacity_bytes_per_s"], sort=False).agg(
        count=("count", "sum"),
        load=("load", "sum"),
        busiest=("utilisation", "max"),
        peak=("peak_utilisation", "max"),
    )
    rows = f.records(families.reset_index().nlargest(_MOST_ROWS, "busiest").sort_index())
    ax, places = new(1.8 + 0.34 * len(rows)), np.arange(len(rows))
    widths = {
        (style.FAINT, "highest peak"): [row["peak"] for row in rows],
        (style.SKY, "busiest link, over the run"): [row["busiest"] for row in rows],
        (style.BLUE, "mean link, over the run"): [row["load"] / row["count"] for row in rows],
    }
    bars = [ax.barh(places, width, 0.7, color=colour) for (colour, _), width in widths.items()]
    _, busiest, mean = (list(map(f.percent, width)) for width in widths.values())
    labels = [a if a == b else f"{a}; the busiest {b}" for a, b in zip(mean, busiest, strict=True)]
    ax.bar_label(bars[1], labels, padding=4, fontsize=9, color=style.INK)
    ax.set_yticks(places, list(map(_family_label, rows)))
    room = max(row["busiest"] / (1 - 0.017 * len(x)) for row, x in zip(rows, labels, strict=True))
    ax.set(xlim=(0, max(room, 1)), ylim=(len(rows) - 0.5, -0.5), xlabel="share of capacity")
    ax.set_xticks(np.linspace(0, 1, 6))
    style.ticks(ax.xaxis, style.share)
    legend = [style.patch(*key) for key in reversed(widths)]
    return style.finish(ax, "Load on the links", "Each direction counts as a link.", legend=legend)


def _family_label(row: dict[str, Any]) -> str:
    what = family_name(row["kind"], style.short(row["name"], 20))
    return f"{what}: {row['count']:,} × {f.rate(row['capacity_bytes_per_s'])}"


def bus_bandwidth(record: Record, new: NewAxes, job: str | None = None) -> Axes:
    calls = record.collectives
    calls = calls[(calls["bus_bandwidth_bytes_per_s"] > 0) & (job is None or calls["job"] == job)]
    if calls.empty:
        raise NothingToPlot(
            "A campaign does not list collectives. Run the scenario without `campaign`."
            if record.scenario.campaign
            else "No collective moved any data."
        )
    calls = calls.assign(total_s=calls["time_s"] * calls["count"])
    calls = calls.sort_values("total_s", ascending=False, kind="stable")
    kinds = list(calls.groupby(["job", "op", "axis", "ranks"], sort=False))[: len(style.SERIES)]
    lowest = int(min(np.log2(max(calls["size_bytes"].min(), 1.0)), 12))
    highest = int(max(np.log2(calls["size_bytes"].max()) + 2, 32))
    sizes = [2.0**n for n in range(lowest, highest + 1, max((highest - lowest) // 20, 1))]
    ax, curves, legend = new(4.4), _Curves(record), []
    for (_, same), colour in zip(kinds, style.colours(ax), strict=False):
        call = f.records(same[:1])[0]
        if (curve := curves.alone(call, sizes)) is not None:
            ax.plot(sizes, curve, color=colour, linewidth=1.5)
        points = same["size_bytes"], same["bus_bandwidth_bytes_per_s"]
        ax.scatter(*points, s=36, color=colour, edgecolors="white", linewidths=0.7, zorder=3)
        whose = f"{style.short(call['job'], 16)}: " * (calls["job"].nunique() > 1)
        axis = f"{call['axis']} " * (call["purpose"] not in ("collective", "transfer"))
        label = f"{whose}{axis}{call['op']}, {f.counted(call['ranks'], 'rank')}"
        legend.append((Line2D([], [], color=colour, marker="o"), label))
    low, high = ax.dataLim.intervaly
    ax.set(xlim=(sizes[0] / 1.5, sizes[-1] * 1.5), ylim=(low / 2, high * 2))
    ax.set(xscale="log", yscale="log", xlabel="size of the buffer", ylabel="bus bandwidth")
    ax.set_xticks(2.0 ** np.arange(-(-lowest // 4) * 4, highest + 1, 4))
    ax.set_xticks([], minor=True)
    style.ticks(ax.xaxis, f.size)
    style.ticks(ax.yaxis, f.rate)
    key = "Dots: in this run. Lines: the same group alone on healthy links."
    columns = 2 if calls["job"].nunique() > 1 else 3
    return style.finish(ax, "Bus bandwidth by size", key, grid="xy", legend=legend, columns=columns)


class _Curves:
    """Finds the process groups behind the rows of `collectives`, and times them at other sizes."""

    def __init__(self, record: Record) -> None:
        self._scenario, self._fleet = record.scenario, Fleet(record.scenario.cluster)
        self._timers = {x: SoloTimer(Planner(x)) for x in self._fleet.fabrics}
        self._chips = place(self._fleet, record.scenario.jobs, record.scenario.seed)
        self._calls = cache(self._calls_of)

    def alone(self, row: dict[str, Any], sizes: list[float]) -> list[float] | None:
        op = "send" if row["op"] == "send_recv" else row["op"]
        found = [
            (call, group, timer)
            for call, group, timer in self._calls(row["job"])
            if call.op in (op, row["op"])
            and (call.groups.axis, call.stage, len(group))
            == (row["axis"], row["stage"], row["ranks"])
        ]
        if not found or row["ranks"] > _LARGEST_CURVE:
            return None
        call, group, timer = found[0]
        factor = 1.0 if call.op == "send" else bus_factor(call.op, len(group))
        shape = timer.shape(group)
        calls = (timer.call(shape, call.op, size, call.algorithm) for size in sizes)
        return [x * factor / (y.terms.time_s or np.nan) for x, y in zip(sizes, calls, strict=True)]

    def _calls_of(self, name: str) -> list[tuple[Collective, Ints, SoloTimer]]:
        """A job's calls, each with the endpoints of its first group."""
        jobs = self._scenario.jobs
        number = [job.name for job in jobs].index(name)
        return [
            (call, part.endpoints[call.groups.ranks[0]], self._timers[part.fabric])
            for part in build_job(self._fleet, jobs[number], number, self._chips[number])
            for call in dict.fromkeys(x for y in part.workload.programs for x in y.step.calls)
            if call is not part.workload.exchange
        ]
