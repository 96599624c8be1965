"""`ultrasim report`."""

from pathlib import Path
from typing import Annotated

import typer

from sim.cli.terminal import say
from sim.spec.errors import ScenarioError


def command(
    folders: Annotated[
        list[Path],
        typer.Argument(
            metavar="DIR...",
            help="The `--out` of a run, a sweep, a comparison or a forecast; or several results.",
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The page to write; by default DIR/report.html, or ./report.html for several.",
        ),
    ] = None,
    trace: Annotated[
        bool, typer.Option("--trace", help="Also write DIR/trace.json, which Perfetto opens.")
    ] = False,
) -> None:
    """Write one HTML page that works offline: the question, the answer and its largest doubt."""
    from sim.api import load_result
    from sim.studies.sweep.store import kind_in
    from sim.tables.storage import write_text

    studies = [folder for folder in folders if kind_in(folder)]
    if studies and (folders[1:] or trace):
        what = "a report of several folders compares" if folders[1:] else "--trace takes"
        raise ScenarioError(
            f"{what} the results of `ultrasim run --out`, but {studies[0]} holds a "
            f"{kind_in(studies[0])}. `ultrasim report {studies[0]}` makes its page."
        )
    results = [] if studies else [load_result(folder) for folder in folders]
    out = out or Path("." if folders[1:] else folders[0], "report.html")
    written = results[0].save_report(out) if len(results) == 1 else write_text(out, _page(folders))
    say(f"Wrote {written}")
    for folder, result in zip(folders, results if trace else (), strict=False):
        say(f"Wrote {result.save_trace(folder / 'trace.json')}")


def _page(folders: list[Path]) -> str:
    """Of a forecast, a sweep, or a comparison."""
    from sim.studies.compare import comparison
    from sim.studies.forecast import load_forecast
    from sim.studies.sweep.runner import PointRunner
    from sim.studies.sweep.store import kind_in, read_sweep
    from sim.views.report.forecast import forecast_page
    from sim.views.report.study import study_page

    if folders[1:]:
        return study_page(comparison(folders, None, PointRunner()))
    if kind_in(folders[0]) == "forecast":
        return forecast_page(load_forecast(folders[0]))
    return study_page(read_sweep(folders[0]))
