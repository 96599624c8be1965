"""`ultrasim forecast`."""

from pathlib import Path
from typing import Annotated

import typer

from sim.cli.options import ScenarioArgument, SchedulerOption, SetOption, WorkersOption, overrides
from sim.cli.terminal import fail_on, say, say_saved, studying


def command(
    scenario: ScenarioArgument,
    draws: Annotated[int, typer.Option(metavar="N", help="How many runs to make.")] = 200,
    catalog: Annotated[
        bool,
        typer.Option(help="Also draw the software profile's error and the catalog's ranges."),
    ] = True,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep the draws and the tables here; resume from here."),
    ] = None,
    settings: SetOption = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Give the range of the answer, the chance of meeting each `expect`, and what matters most."""
    from sim.inputs.scenarios.loading import load

    loaded = load(scenario, overrides(settings))

    from sim.studies.forecast import forecast
    from sim.views.outlook import misses

    with studying(out) as progress:
        found = forecast(
            loaded,
            draws=draws,
            catalog=catalog,
            workers=workers,
            scheduler=scheduler,
            out=out,
            progress=progress,
        )
    say(str(found))
    if out is not None:
        say_saved(out)
    fail_on(misses(found))
