"""The load on the links over time."""

import numpy as np
from matplotlib.axes import Axes

from sim.spec.errors import ScenarioError
from sim.spec.names import choose
from sim.tables.record import Record
from sim.views import formats as f
from sim.views.links import busiest_rows, family_name, load_steps
from sim.views.plots import style
from sim.views.plots.style import NewAxes, NothingToPlot

_MOST_STRIPS = 8
_FULL = 0.99
_HEIGHT = 0.8
"""Of a strip, in the distance between two."""


def link_load(record: Record, new: NewAxes, name: str | None = None) -> Axes:
    links = record.links
    if record.link_load.empty:
        raise NothingToPlot(
            "A campaign does not meter links. Run the scenario without `campaign` to see a step."
            if record.scenario.campaign
            else "This result has no load over time. Run its scenario again."
            if links["carried_bytes"].any()
            else "No link carried any traffic."
        )
    used = links[links["carried_bytes"] > 0]
    most = used["name"].nunique()
    if name is not None:
        try:
            used = used[used["name"] == choose(name, used["name"].unique(), "link with traffic")]
        except ValueError as error:
            raise ScenarioError(str(error)) from None
        most = _MOST_STRIPS
    shown = busiest_rows(used, most)
    unit, unit_name = style.time_unit(record.summary["simulated_s"])
    ax, labels = new(1.8 + 0.55 * len(shown)), []
    for strip, (link, row) in enumerate(zip(shown.index, f.records(shown), strict=True)):
        times, rates = load_steps(record, link)
        share, floor = np.minimum(rates / row["capacity_bytes_per_s"], 1.0), len(shown) - 1 - strip
        ax.axhspan(floor, floor + _HEIGHT, color=style.FAINT, linewidth=0)
        for colour, height in ((style.BLUE, share), (style.RED, share * (share >= _FULL))):
            top = floor + _HEIGHT * height
            ax.fill_between(times / unit, floor, top, step="post", color=colour, linewidth=0)
        what = family_name(row["kind"], style.short(row["name"], 20))
        labels.append(f"{what}\n{row['count']:,} × {f.rate(row['capacity_bytes_per_s'])}")
    ax.set_yticks(np.arange(len(shown))[::-1] + _HEIGHT / 2, labels)
    ax.set(xlim=(0, record.summary["simulated_s"] / unit), ylim=(-0.1, len(shown) - 0.1))
    ax.set_xlabel(unit_name)
    legend = [
        style.patch(style.BLUE, "in use"),
        style.patch(style.RED, "full"),
        style.patch(style.FAINT, "capacity"),
    ]
    which = "The busiest link of each kind" if name is None else "The busiest such links"
    subtitle = f"{which}. Calls in quick succession show as their mean."
    return style.finish(ax, "Load on the links over time", subtitle, legend=legend)
