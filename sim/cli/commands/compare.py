"""`ultrasim compare`."""

from pathlib import Path
from typing import Annotated

import typer

from sim.cli.options import SchedulerOption, SetOption, WorkersOption, overrides
from sim.cli.terminal import name_shortfalls, say, say_saved, studying
from sim.spec.errors import ScenarioError


def command(
    cases: Annotated[
        list[str],
        typer.Argument(metavar="A B...", help="Scenarios, or the folders of saved results."),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the table here, as a sweep's.")
    ] = None,
    settings: SetOption = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Show scenarios or results side by side, with the inputs in which they differ."""
    if len(cases) < 2:
        raise ScenarioError("name two or more scenarios or results, as in: ultrasim compare A B.")
    from sim.studies.compare import comparison
    from sim.studies.sweep.runner import PointRunner
    from sim.views.text.comparison import comparison_text

    with studying(out) as progress:
        runner = PointRunner(workers, scheduler)
        record = comparison(cases, overrides(settings), runner, out, progress)
    if (record.table["error"] != "").all():
        raise ScenarioError(f"every case was refused. The first: {record.table['error'][0]}")
    say(comparison_text(record))
    if out is not None:
        say_saved(out)
    if name_shortfalls(record.table, "case"):
        raise typer.Exit(1)
