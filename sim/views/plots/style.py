"""The look that all plots share. It is set on each axes, so the user's own settings stay."""

from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, NullFormatter
from matplotlib.transforms import ScaledTranslation

from sim.views import formats as f

NewAxes = Callable[[float], Axes]
"""Gives the axes to draw on, from the height in inches that the plot would like."""

WIDTH = 9.0
INK, MUTED, FAINT = "#1f2933", "#616e7c", "#e4e7eb"
BLUE, SKY, GREEN, ORANGE, RED, PINK, GREY = (
    "#0072b2",
    "#56b4e9",
    "#009e73",
    "#e69f00",
    "#d55e00",
    "#cc79a7",
    "#b8c2cc",
)
"""Okabe and Ito's colours, which readers who are colour-blind can tell apart."""
SERIES = (BLUE, ORANGE, GREEN, PINK, RED, SKY)

_TIME_UNITS = (
    (86400.0, "days"),
    (3600.0, "hours"),
    (60.0, "minutes"),
    (1.0, "seconds"),
    (1e-3, "milliseconds"),
    (1e-6, "microseconds"),
)


class NothingToPlot(Exception):
    """The result has no data for a plot. The message says what would give it some."""


def short(name: object, most: int = 32) -> str:
    """A user-given name, made printable and cut to fit a label."""
    text = f.printable(name)
    return text if len(text) <= most else f"{text[: most - 1]}…"


def time_unit(span_s: float) -> tuple[float, str]:
    """The seconds in the unit that suits an axis of this length, and its name."""
    return next((unit for unit in _TIME_UNITS if span_s >= 3 * unit[0]), _TIME_UNITS[-1])


def ticks(axis: Any, write: Callable[[float], str]) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: write(value)))
    axis.set_minor_formatter(NullFormatter())


def share(value: float) -> str:
    return f"{100 * value:.4g}%"


def patch(colour: str, label: str) -> tuple[Artist, str]:
    return Patch(facecolor=colour), label


def finish(
    ax: Axes,
    title: str,
    subtitle: str = "",
    *,
    grid: str = "",
    legend: Sequence[tuple[Artist, str]] = (),
    columns: int = 4,
) -> Axes:
    """Add the titles, a grid along the axes named in `grid`, and a legend below."""
    ax.set_title(
        title, loc="left", fontsize=12, weight="bold", color=INK, pad=20 if subtitle else 8
    )
    if subtitle:
        note = {"xycoords": "axes fraction", "textcoords": "offset points", "fontsize": 9}
        ax.annotate(subtitle, (0, 1), (0, 7), color=MUTED, **note)  # type: ignore[arg-type]
    for side, spine in ax.spines.items():
        spine.set(visible=side in ("left", "bottom"), color=GREY)
    ax.tick_params(which="both", color=GREY, labelcolor=INK, labelsize=9)
    for name, axis in (("x", ax.xaxis), ("y", ax.yaxis)):
        axis.label.set(color=MUTED, fontsize=9)
        if name in grid:
            axis.grid(True, color=FAINT, linewidth=0.8)
    ax.set_axisbelow(True)
    if legend:
        handles, labels = zip(*legend, strict=True)
        box = ax.legend(
            handles,
            labels,
            loc="upper left",
            borderaxespad=0,
            ncols=columns,
            frameon=False,
            fontsize=9,
        )
        lowered = ScaledTranslation(0, -0.5, ax.figure.dpi_scale_trans)  # past ticks and label
        box.set_bbox_to_anchor((0, 0), ax.transAxes + lowered)
    for text in ax.findobj(Text):
        text.set_parse_math(False)  # a name may hold dollar signs
    return ax
