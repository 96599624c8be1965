"""What every report has, in the order in which it is read, and its HTML."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sim.spec.scenario import Scenario
from sim.views.caveats import figure_sources
from sim.views.plots.style import WIDTH, NewAxes, NothingToPlot
from sim.views.rendering import render
from sim.views.text.sections import SummarySection

_POINTS_PER_INCH = 72
_ADVICE = re.compile(r"(?<=[.;]) `ultrasim .*")


class Tile(NamedTuple):
    figure: str
    label: str
    range: str = ""


class Finding(NamedTuple):
    """A sentence of the answer, and the figures that are shown in tiles below it."""

    sentence: str
    tiles: Sequence[Tile] = ()


class _InlineSvg(NamedTuple):
    name: str
    title: str
    view_box: str
    drawing: str
    """What is inside matplotlib's `svg` element, with the text already escaped."""


@dataclass
class ReportPage:
    name: str
    description: str
    question: Sequence[SummarySection]
    findings: Sequence[Finding]
    shortfalls: Sequence[str]
    """Missed expectations, failed jobs, and runs that gave no answer."""
    doubts: Sequence[str]
    """The largest, in a sentence or two each."""
    plots: Mapping[str, Callable[[NewAxes], Axes]]
    """By the id that each has in the page. Those with nothing to plot are left out."""
    tables: Sequence[SummarySection]
    notes: Sequence[str]
    scenarios: Sequence[Scenario]
    """Whose assumed figures are listed."""
    method: Sequence[str]
    answer_tables: Sequence[SummarySection] = ()
    approximations: Sequence[tuple[str, str, str]] = ()

    def html(self) -> str:
        sources = list(dict.fromkeys(x for one in self.scenarios for x in figure_sources(one)))
        return render(
            "report.html",
            page=self,
            # Commands are for whoever ran it, and come again among the notes.
            doubts=[_ADVICE.sub("", doubt).rstrip(".;") + "." for doubt in self.doubts],
            plots=list(_drawn(self.plots)),
            assumed=[(path, why) for path, basis, why in sources if basis == "assumed"],
            sourced=[(path, basis, why) for path, basis, why in sources if basis != "assumed"],
        )


def _drawn(plots: Mapping[str, Callable[[NewAxes], Axes]]) -> Iterator[_InlineSvg]:
    for name, plot in plots.items():
        try:
            yield _svg(name, plot)
        except NothingToPlot:
            continue


def _svg(name: str, plot: Callable[[NewAxes], Axes]) -> _InlineSvg:
    """A plot whose labels stay text, so that the browser's fonts can draw any language."""
    figure, out = Figure(layout="constrained"), io.StringIO()

    def new(height: float) -> Any:
        figure.set_size_inches(WIDTH, height)
        return figure.add_subplot()

    settings = {"svg.fonttype": "none", "svg.hashsalt": name}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        title = plot(new).get_title("left")
        blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(out, format="svg", metadata=blank)
    width, height = figure.get_size_inches() * _POINTS_PER_INCH
    drawing = out.getvalue().partition("<svg ")[2].partition(">")[2].rpartition("</svg>")[0]
    return _InlineSvg(name, title, f"0 0 {width:g} {height:g}", drawing)
