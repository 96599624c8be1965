"""`ultrasim sweep`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from sim.cli.options import (
    ScenarioArgument,
    SchedulerOption,
    SetOption,
    WorkersOption,
    assignments,
    overrides,
)
from sim.cli.terminal import name_shortfalls, say, studying
from sim.spec.errors import ScenarioError

_RANGE = re.compile(r"(\d{1,18})\.\.(\d{1,18})")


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
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Run a scenario over a grid of values. A stopped sweep resumes."""
    from sim.inputs.scenarios.loading import load
    from sim.studies.sweep.grid import sweep
    from sim.views.text.sweep_table import sweep_table

    loaded = load(scenario, overrides(settings))
    grid = assignments("--vary", vary, "[{}]", "cluster.chips=64,128")
    grid.update({path: _expanded(values) for path, values in grid.items()})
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


def _expanded(values: list[Any]) -> Any:
    """`0..9` is the ten whole numbers from 0 to 9."""
    found = _RANGE.fullmatch(str(values[0])) if len(values) == 1 else None
    return range(int(found[1]), int(found[2]) + 1) if found else values
