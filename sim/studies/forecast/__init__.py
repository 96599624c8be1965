"""`sim.forecast`: many runs of a scenario with its unknowns drawn, and what they say together.

`unknowns` finds what to draw, from the `distributions`; `draws` draws it; the sweep's runner runs
it; and `quantiles` and `sensitivity` sum it up.
"""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sim.inputs.scenarios import loading
from sim.inputs.scenarios.loading import Overrides, ScenarioSource
from sim.spec.base import Progress
from sim.spec.errors import ScenarioError
from sim.spec.names import quote
from sim.spec.scenario import Scenario
from sim.studies.forecast.distributions import EquallyLikely, LogNormal
from sim.studies.forecast.draws import Sample, sample
from sim.studies.forecast.quantiles import chances, quantiles
from sim.studies.forecast.sensitivity import sensitivity
from sim.studies.forecast.unknowns import Unknown
from sim.studies.sweep.notes import gathered
from sim.studies.sweep.points import MAX_POINTS, as_text
from sim.studies.sweep.runner import PointRunner, point_table
from sim.studies.sweep.store import StudyFolder, read_study
from sim.tables import storage
from sim.tables.forecasts import FORECAST_COLUMNS, ForecastRecord, forecast_columns, table_of
from sim.views import formats as f
from sim.views.text import forecast_summary

if TYPE_CHECKING:
    from sim.views.plots.forecast import ForecastPlots

_NOTABLE_BIAS = 0.05
_DRAWS_PER_UNKNOWN = 4
"""With fewer, the fit misses causes of a few per cent each."""


class Forecast(ForecastRecord):
    """`draws`, `quantiles`, `sensitivity`, `chances` and `unknowns` are DataFrames.

    Printing it, or leaving it last in a notebook's cell, shows a summary for people.
    """

    @property
    def plot(self) -> "ForecastPlots":
        """Its plots: `forecast.plot.distribution()` and `.tornado()`."""
        from sim.views.plots.forecast import ForecastPlots

        return ForecastPlots(self)

    def save_report(self, path: str | os.PathLike[str]) -> Path:
        """Write one HTML file that works offline: the question, the range and what causes it."""
        from sim.views.report.forecast import forecast_page

        return storage.write_text(path, forecast_page(self))

    def __repr__(self) -> str:
        return forecast_summary.as_text(self)

    def _repr_html_(self) -> str:
        return forecast_summary.as_html(self)


def forecast(
    source: ScenarioSource,
    overrides: Overrides | None = None,
    *,
    draws: int = 200,
    catalog: bool = True,
    workers: int | None = None,
    scheduler: str | None = None,
    executor: Any = None,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Forecast:
    """Run a scenario `draws` times, each with its own seed and its `uncertain` values drawn.

    With `catalog`, each training job's step also has its software profile's error, and each
    catalog figure with a `range` is drawn unless the scenario sets it. `workers`, `scheduler`,
    `executor`, `out` and `progress` are as in `sweep`.
    """
    runner = PointRunner(workers, scheduler, executor)
    if isinstance(draws, bool) or draws not in range(1, MAX_POINTS + 1):
        raise ScenarioError(f"draws must be from 1 to {MAX_POINTS:,}, not {quote(draws)}.")
    scenario, draws = loading.load(source, overrides), int(draws)
    with loading.placing_errors(scenario):
        drawn = sample(scenario, draws, catalog)
    store = None if out is None else StudyFolder(out, "forecast")
    loaders = [partial(point.load, scenario) for point in drawn.points]
    answers = runner.run(loaders, store, progress, "draws", drawn.step_errors)
    if all(answer["error"] for answer in answers):
        raise ScenarioError(
            f"every draw was refused. The first: {answers[0]['error']}", placed=True
        )
    table = point_table([point.labels for point in drawn.points], answers)
    columns = list(forecast_columns(scenario, table))
    tables = {
        "draws": table,
        "quantiles": quantiles(columns, draws),
        "sensitivity": sensitivity(scenario, drawn, columns),
        "chances": chances(scenario, answers, table),
        "unknowns": table_of("unknowns", [_described(x) for x in drawn.unknowns.values()]),
    }
    notes = gathered(answers, lambda runs: f"In {len(runs):,} of {draws:,} draws")
    notes.notes[:0] = _own_notes(scenario, drawn, catalog)
    if store:
        store.finish(tables, [scenario], notes)
    return Forecast(scenario, **tables, notes=notes.notes, doubts=notes.doubts)


def load_forecast(folder: str | os.PathLike[str]) -> Forecast:
    """Read a forecast from the folder that was its `out`."""
    saved = read_study(folder, "forecast")
    if len(saved.scenarios) != 1 or not {"draws", *FORECAST_COLUMNS} <= saved.tables.keys():
        raise ScenarioError(f"{Path(folder, 'forecast.json')} is damaged. Run the forecast again.")
    tables = {name: table_of(name, f.records(saved.tables[name])) for name in FORECAST_COLUMNS}
    tables["draws"], (notes, doubts) = saved.tables["draws"], saved.notes
    return Forecast(saved.scenarios[0], **tables, notes=notes, doubts=doubts)


def _described(unknown: Unknown) -> dict[str, Any]:
    """Its row of `unknowns`."""
    found = unknown.distribution
    if isinstance(found, EquallyLikely):
        values = list(map(as_text, found.values))
        name = f"one of {', '.join(values)}"
        ends = [as_text(found.at(x).shown) for x in (0.1, 0.9)] if found.ordered else [None] * 2
    else:
        ends = [f.quantity(found.at(x).shown, found.key.unit) for x in (0.1, 0.9)]
        if isinstance(found, LogNormal):
            name = "log-normal"
        else:
            limits = (
                f.quantity(found.key.nearest(x), found.key.unit) for x in (found.low, found.high)
            )
            name = f"uniform from {' to '.join(limits)}"
    row = {"path": unknown.path, "origin": unknown.origin, "reason": unknown.reason}
    return row | {"distribution": name, "low": ends[0], "high": ends[1]}


def _own_notes(scenario: Scenario, drawn: Sample, catalog: bool) -> Iterator[str]:
    if not drawn.unknowns:
        yield "Only the seed was drawn. List what is not known under `uncertain`."
    if len(drawn.points) < (enough := _DRAWS_PER_UNKNOWN * len(drawn.unknowns)):
        yield (
            f"So few draws may miss a cause, or put its share down to chance. For "
            f"{f.counted(len(drawn.unknowns), 'unknown')}, take at least {enough:,}."
        )
    if not catalog:
        yield "The range leaves out the software profile's own error and the catalog's ranges."
    elif kinds := sorted({job.kind for job in scenario.jobs} & {"inference", "collective"}):
        yield f"The range leaves out the error of the model itself on {' and '.join(kinds)} jobs."
    for error in (x for x in drawn.unknowns.values() if x.origin == "profile"):
        if abs((median := error.distribution.at(0.5).shown) - 1) > _NOTABLE_BIAS:
            yield (
                f"The range of {error.path} is lopsided, as the measured runs are: the median "
                f"draw's step takes {median:.2f} times as long as `ultrasim run` predicts."
            )
    for path in dict.fromkeys(loading.overridden_paths(scenario)):
        if path in scenario.uncertain:
            yield (
                f"{path} is overridden, but is drawn all the same. To hold it, also set "
                f"`uncertain.{path}` to null."
            )
