"""`ultrasim sweep`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from sim.cli.options import ScenarioArgument, SetOption, assignments, overrides
from sim.cli.terminal import progress_bar, say, warn
from sim.spec.errors import ScenarioError
from sim.views.formats import counted

_RANGE = re.compile(r"(\d{1,18})\.\.(\d{1,18})")
_MOST_NAMED = 5


def command(
    scenario: ScenarioArgument,
    out: Annotated[
        Path,
        typer.Option(metavar="DIR", help="Keep the points and the table here; resume from here."),
    ],
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH=A,B",
            help="The values of a path, as in cluster.chips=64,128 or seed=0..9. May be repeated.",
        ),
    ] = None,
    settings: SetOption = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Local processes; by default, one a core.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler instead.")
    ] = None,
) -> None:
    """Run a scenario over a grid of values. A stopped sweep resumes."""
    from sim.inputs.scenarios.loading import load
    from sim.studies.sweep.runner import sweep
    from sim.views.text.sweep_table import sweep_table

    loaded = load(scenario, overrides(settings))
    grid = assignments("--vary", vary, "[{}]", "cluster.chips=64,128")
    grid.update({path: _expanded(values) for path, values in grid.items()})
    try:
        with progress_bar() as progress:
            table = sweep(
                loaded, grid, workers=workers, scheduler=scheduler, out=out, progress=progress
            )
    except KeyboardInterrupt:
        warn(f"Stopped. Finished points are in {out}; the same command goes on from there.")
        raise

    refused = table["error"][table["error"] != ""]
    if len(refused) == len(table):
        raise ScenarioError(f"every point was refused. The first: {refused.iloc[0]}")
    means = None
    if "seed" in table:
        from sim.studies.sweep.intervals import intervals

        means = intervals(table)
    say(sweep_table(table, means))
    say(f"\nAll columns are in {out / 'sweep.csv'} and {out / 'sweep.parquet'}.")
    _name_some(f"{counted(len(refused), 'point')} refused", refused)
    _name_some("Missed", missed := table["missed"][table["missed"] != ""])
    _name_some("Failed", failed := table["reason"][table["status"] == "failed"])
    if len(missed) or len(failed):
        raise typer.Exit(1)


def _expanded(values: list[Any]) -> Any:
    """`0..9` is the ten whole numbers from 0 to 9."""
    found = _RANGE.fullmatch(str(values[0])) if len(values) == 1 else None
    return range(int(found[1]), int(found[2]) + 1) if found else values


def _name_some(title: str, messages: Any) -> None:
    if len(messages):
        lines = [f"  {message}" for message in messages.unique()[:_MOST_NAMED]]
        warn("\n".join([f"{title}:", *lines]))
