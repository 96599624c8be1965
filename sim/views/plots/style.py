"""The look that all plots share. It is set on each axes, so the user's own settings stay."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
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
DETAIL = "detail"
"""The `gid` of what a plot leaves out when others are laid on top of it."""

_SUBTITLE, _LEGEND = "subtitle", "ultrasim_legend"
_PLAIN_9, _BOLD_12 = 0.067, 0.108
"""The inches that a letter takes, on average."""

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


def short_path(path: str, most: int = 42) -> str:
    """A dotted path, cut at its start, which says least."""
    text = f.printable(path)
    return text if len(text) <= most else f"…{text[1 - most :]}"


def time_unit(span_s: float, ax: Axes | None = None) -> tuple[float, str]:
    """The seconds in a unit and its name: that which `ax` has, or one that suits this length."""
    used = [unit for unit in _TIME_UNITS if ax and unit[1] == ax.get_xlabel()]
    return (used or [x for x in _TIME_UNITS if span_s >= 3 * x[0]] or _TIME_UNITS[-1:])[0]


def ticks(axis: Any, write: Callable[[float], str]) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: write(value)))
    axis.set_minor_formatter(NullFormatter())


def share(value: float) -> str:
    return f"{100 * value:.4g}%"


def patch(colour: str, label: str) -> tuple[Artist, str]:
    return Patch(facecolor=colour), label


def colours(ax: Axes) -> Iterator[str]:
    """`SERIES`, with those that the axes' legend has already at the end."""
    used = [
        x.get_color() for x, _ in legend_of(ax) if isinstance(x, Line2D) and x.get_gid() != DETAIL
    ]
    return iter(sorted(SERIES, key=used.count))


def legend_of(ax: Axes) -> list[tuple[Artist, str]]:
    """What `finish` last put in the legend."""
    return list(getattr(ax, _LEGEND, ())) if ax.get_legend() else []


def note(ax: Axes, text: str, at: Any, offset: tuple[float, float], **options: Any) -> None:
    """Small text, some points away from a place in the plot."""
    look: dict[str, Any] = {"textcoords": "offset points", "fontsize": 9, "color": INK}
    ax.annotate(text, at, offset, **look | options)


def retitle(ax: Axes, title: str) -> None:
    """Set the title, above any subtitle."""
    lines = sum(x.get_text().count("\n") + 1 for x in ax.texts if x.get_gid() == _SUBTITLE)
    look: dict[str, Any] = {"fontsize": 12, "weight": "bold", "color": INK, "parse_math": False}
    ax.set_title(_wrapped(ax, title, _BOLD_12), loc="left", pad=8 + 12 * lines, **look)


def _room(ax: Axes) -> float:
    """About how many inches wide the axes will be, once the labels on their left have theirs."""
    figure, spec = ax.get_figure(root=True), ax.get_subplotspec()
    assert figure
    if spec is None:
        return float(ax.bbox.width / figure.dpi)
    whole = spec.get_topmost_subplotspec()
    share = len(whole.colspan) / whole.get_gridspec().ncols
    lines = [line for label in ax.get_yticklabels() for line in label.get_text().split("\n")]
    labels = _PLAIN_9 * max(map(len, lines), default=0) + 0.4
    return max(float(ax.figure.bbox.width / figure.dpi) * share - labels * ax.axison, 1.0)


def _wrapped(ax: Axes, text: str, letter: float) -> str:
    return textwrap.fill(text, max(int(_room(ax) / letter), 12), break_on_hyphens=False)


def finish(
    ax: Axes,
    title: str,
    subtitle: str = "",
    *,
    grid: str = "",
    legend: Sequence[tuple[Artist, str]] = (),
    columns: int = 4,
) -> Axes:
    """Add the titles, a grid along the axes named in `grid`, and a legend below.

    They take the place of any that the axes have, and are folded to fit the axes' width.
    """
    for old in [text for text in ax.texts if text.get_gid() == _SUBTITLE]:
        old.remove()
    if subtitle:
        look = {"xycoords": "axes fraction", "color": MUTED, "gid": _SUBTITLE}
        note(ax, _wrapped(ax, subtitle, _PLAIN_9), (0, 1), (0, 7), **look)
    retitle(ax, title)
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
        fitting = int(_room(ax) / (_PLAIN_9 * max(map(len, labels)) + 0.55))
        box = ax.legend(
            handles,
            labels,
            loc="upper left",
            borderaxespad=0,
            ncols=max(min(columns, fitting), 1),
            frameon=False,
            fontsize=9,
        )
        lowered = ScaledTranslation(0, -0.5, ax.figure.dpi_scale_trans)  # past ticks and label
        box.set_bbox_to_anchor((0, 0), ax.transAxes + lowered)
        setattr(ax, _LEGEND, legend)
    for text in ax.findobj(Text):
        text.set_parse_math(False)  # a name may hold dollar signs
    return ax
