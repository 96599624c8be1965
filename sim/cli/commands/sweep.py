"""`ultrasim sweep`."""

from pathlib import Path
from typing import Annotated

import typer

from sim.cli.options import (
    ScenarioArgument,
    SchedulerOption,
    SetOption,
    VaryOption,
    WorkersOption,
    overrides,
    varied,
)
from sim.cli.terminal import name_shortfalls, say, studying
from sim.spec.errors import ScenarioError


def command(
    scenario: ScenarioArgument,
    out: Annotated[
        Path,
        typer.Option(metavar="DIR", help="Keep the points and the table here; resume from here."),
    ],
    vary: VaryOption = None,
    settings: SetOption = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Run a scenario over a grid of values. A stopped sweep resumes."""
    from sim.inputs.scenarios.loading import load
    from sim.studies.sweep.grid import sweep
    from sim.views.text.sweep_table import sweep_table

    loaded = load(scenario, overrides(settings))
    grid = varied(vary)
    with studying(out) as progress:
        table = sweep(
            loaded, grid, workers=workers, scheduler=scheduler, out=out, progress=progress
        )

    if (table["error"] != "").all():
        raise ScenarioError(f"every point was refused. The first: {table['error'][0]}")
    say(sweep_table(table))
    say(f"\nAll columns are in {out / 'sweep.csv'} and {out / 'sweep.parquet'}.")
    say(f"`ultrasim report {out}` makes a page of it.")
    if name_shortfalls(table, "point"):
        raise typer.Exit(1)
