"""`result.plot`: a result's tables as matplotlib axes."""

from collections.abc import Callable
from functools import partial
from typing import Any

from matplotlib.axes import Axes

from sim.spec.errors import ScenarioError
from sim.spec.names import choose, quote, suggest
from sim.tables.record import Record
from sim.views.plots import campaign, canvas, link_load, network, operations, power, topology

PLOTS: dict[str, Callable[..., Axes]] = {
    "ledger": operations.ledger,
    "timeline": operations.timeline,
    "goodput": campaign.goodput,
    "occupancy": campaign.occupancy,
    "schedule": campaign.schedule,
    "links": network.links,
    "link_load": link_load.link_load,
    "bus_bandwidth": network.bus_bandwidth,
    "topology": topology.topology,
    "power": power.power,
}
"""Each takes a result and a `NewAxes`, and may raise `NothingToPlot`."""
_OVERLAID = {"goodput": "Goodput", "bus_bandwidth": "Bus bandwidth by size"}
"""The plots of which several can lie on top of each other, and the title that they then have."""


class Plots:
    """Each method draws on `ax`, or on a new figure, and returns the axes.

    Where the result has no data for a plot, the axes say what would give it some. Plots that
    are given the same `ax` share it: lines lie on top of each other, and others get a panel each.
    """

    def __init__(self, record: Record) -> None:
        self._record = record

    def ledger(self, job: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Where the chips' time goes: the whole cluster's, or one job's."""
        return self._draw("ledger", ax, job=job)

    def timeline(
        self,
        job: str | None = None,
        *,
        step: int = 0,
        between: tuple[str, str] | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """What a few ranks do in one step, or `between` two times such as ("1 s", "1.2 s")."""
        return self._draw("timeline", ax, job=job, step=step, between=between)

    def links(self, *, ax: Axes | None = None) -> Axes:
        """The mean and the peak load of the links of each dimension and tier."""
        return self._draw("links", ax)

    def link_load(self, name: str | None = None, *, ax: Axes | None = None) -> Axes:
        """When links were busy or full: the busiest of each kind, or several with this `name`."""
        return self._draw("link_load", ax, name=name)

    def bus_bandwidth(self, job: str | None = None, *, ax: Axes | None = None) -> Axes:
        """What the costliest collectives reached, and would reach alone at other sizes."""
        return self._draw("bus_bandwidth", ax, job=job)

    def goodput(self, job: str | None = None, *, ax: Axes | None = None) -> Axes:
        """A campaign's goodput over time: one job's, or the largest jobs'."""
        return self._draw("goodput", ax, job=job)

    def occupancy(self, *, ax: Axes | None = None) -> Axes:
        """The chips that are held, idle and down over a campaign, and the jobs that wait."""
        return self._draw("occupancy", ax)

    def schedule(self, *, ax: Axes | None = None) -> Axes:
        """When each job waited and ran."""
        return self._draw("schedule", ax)

    def topology(self, site: str | None = None, *, ax: Axes | None = None) -> Axes:
        """The sites and their links; for one site, its domain and the bandwidth at each level."""
        return self._draw("topology", ax, site=site)

    def power(self, *, ax: Axes | None = None) -> Axes:
        """What each site draws over time, against the rated power."""
        return self._draw("power", ax)

    def __call__(self, kind: str = "ledger", **options: Any) -> Axes:
        """The plot with this name: `result.plot("links")` is `result.plot.links()`."""
        try:
            draw: Callable[..., Axes] = getattr(self, choose(kind, PLOTS, "plot"))
        except ValueError as error:
            raise ScenarioError(str(error)) from None
        return draw(**options)

    def __repr__(self) -> str:
        return f"Plots: {', '.join(f'{name}()' for name in PLOTS)}"

    def _draw(self, kind: str, ax: Axes | None, **options: Any) -> Axes:
        names, job = self._record.jobs["name"], options.get("job")
        if job is not None and not (isinstance(job, str) and (names == job).any()):
            raise ScenarioError(f"there is no job {quote(job)}. {suggest(str(job), names)}")
        plot = partial(PLOTS[kind], self._record, **options)
        return canvas.draw(plot, ax, kind, self._record.summary["name"], _OVERLAID.get(kind, ""))
