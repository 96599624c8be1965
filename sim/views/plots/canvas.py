"""Where a plot is drawn: on a new figure, or on axes that may hold other plots already.

Plots of lines go on top of others of their kind, in other colours and with one legend. Any other
plot gets a panel of its own below what is there.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotParams, SubplotSpec

from sim.spec.errors import ScenarioError
from sim.views.plots import style
from sim.views.plots.fonts import use_fonts
from sim.views.plots.style import NewAxes, NothingToPlot

_HELD = "ultrasim_plots"
"""The attribute of axes that lists the plots that were asked to go on them."""


class _DrawnPlot(NamedTuple):
    kind: str
    name: str
    """Of the scenario."""
    ax: Axes
    place: SubplotSpec | None
    """Where its axes lay when it was drawn."""
    height: float
    title: str
    legend: list[tuple[Artist, str]]
    """Without the entries of its details."""


def draw(
    plot: Callable[[NewAxes], Axes], ax: Axes | None, kind: str, name: str, overlay: str = ""
) -> Axes:
    """`overlay` is the title for several plots of this `kind` at once, if they can lie together."""
    held: list[_DrawnPlot] = getattr(ax, _HELD, [])
    under = [x for x in held if overlay and x.kind == kind and x.legend]
    limits = (under[0].ax.get_xlim(), under[0].ax.get_ylim()) if under else None
    heights = []

    def new(height: float) -> Axes:
        heights.append(height)
        if ax is None:
            from matplotlib import pyplot

            return pyplot.figure(figsize=(style.WIDTH, height), layout="constrained").add_subplot()
        _make_room(ax)
        return under[0].ax if under else _panel(ax, held, height) if held else ax

    try:
        drawn = plot(new)
    except NothingToPlot as why:
        under = []
        drawn = _blank(new(1.0), str(why))
    legend = [x for x in style.legend_of(drawn) if x[0].get_gid() != style.DETAIL]
    held = [
        *held,
        _DrawnPlot(
            kind, name, drawn, drawn.get_subplotspec(), heights[0], drawn.get_title("left"), legend
        ),
    ]
    for axes in (ax or drawn, drawn):
        setattr(axes, _HELD, held)
    if under and limits:
        _merge(drawn, [*under, held[-1]], overlay, limits)
    _name_panels(held)
    for axes in {x.ax for x in held}:
        use_fonts(axes)
    return drawn


def _blank(ax: Axes, why: str) -> Axes:
    ax.set_axis_off()
    where: dict[str, Any] = {"ha": "center", "va": "center", "transform": ax.transAxes}
    ax.text(0.5, 0.5, why, color=style.MUTED, wrap=True, parse_math=False, **where)
    return ax


def _figure_of(ax: Axes) -> Figure:
    figure = ax.get_figure(root=True)
    assert figure
    return figure


def _make_room(ax: Axes) -> None:
    """Titles and legends lie outside the axes, so a figure with no layout is given one."""
    figure = _figure_of(ax)
    untouched = vars(figure.subplotpars) == vars(SubplotParams())
    if figure.get_layout_engine() is None and untouched and ax.get_subplotspec():
        figure.set_layout_engine("tight")


def _panel(ax: Axes, held: list[_DrawnPlot], height: float) -> Axes:
    """New axes below those that hold plots. The figure grows by their height."""
    panels = {x.ax: x.height for x in held}
    spec, figure = held[0].place, _figure_of(ax)
    if spec is None:
        raise ScenarioError("these axes hold a plot already. Give the next one axes of its own.")
    rows = spec.subgridspec(len(panels) + 1, 1, height_ratios=[*panels.values(), height])
    for row, panel in enumerate(panels):
        twins = [x for x in figure.axes if x.get_subplotspec() == panel.get_subplotspec()]
        for axes in twins:
            axes.set_subplotspec(rows[row])
    figure.set_figheight(figure.get_figheight() + height)
    figure.set_layout_engine("constrained")
    return ax.figure.add_subplot(rows[-1])


def _names(plots: list[_DrawnPlot]) -> list[str]:
    names = [style.short(x.name, 24) for x in plots]
    return [f"{x} ({n + 1})" if names.count(x) > 1 else x for n, x in enumerate(names)]


def _merge(ax: Axes, plots: list[_DrawnPlot], title: str, limits: Any) -> None:
    """One title, one legend and limits for all, and none of the details."""
    for artist in ax.get_children():
        if artist.get_gid() == style.DETAIL:
            artist.remove()
    (left, right), (bottom, top) = limits
    ax.set_xlim(min(left, ax.get_xlim()[0]), max(right, ax.get_xlim()[1]))
    ax.set_ylim(min(bottom, ax.get_ylim()[0]), max(top, ax.get_ylim()[1]))
    named = zip(plots, _names(plots), strict=True)
    legend = [(x, f"{name}, {label}") for plot, name in named for x, label in plot.legend]
    style.finish(ax, title, legend=legend, columns=2)


def _name_panels(held: list[_DrawnPlot]) -> None:
    """Where panels have one title, each says whose it is."""
    for title in {x.title for x in held} - {""}:
        same = [x for x in held if x.title == title]
        if len({x.ax for x in same}) > 1:
            for plot, name in zip(same, _names(same), strict=True):
                style.retitle(plot.ax, f"{name}: {plot.title}")
