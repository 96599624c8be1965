"""`ultrasim explain`."""

from pathlib import Path
from typing import Annotated

import typer

from sim.cli.options import SetOption, overrides
from sim.cli.terminal import fail_on, progress_bar, say
from sim.spec.errors import ScenarioError


def command(
    scenario: Annotated[
        str,
        typer.Argument(
            metavar="SCENARIO", help="A file, a shipped name, or a folder that `run --out` wrote."
        ),
    ],
    settings: SetOption = None,
    job: Annotated[str | None, typer.Option(metavar="NAME", help="Explain only this job.")] = None,
) -> None:
    """Show where the time and the memory go, what binds each collective, and what is assumed."""
    from sim.api import load_result, run
    from sim.tables.storage import SCENARIO
    from sim.views.text.explain import explain
    from sim.views.text.summary import failures

    if not Path(scenario, SCENARIO).is_file():
        with progress_bar() as progress:
            result = run(scenario, overrides(settings), progress=progress)
    elif settings:
        raise ScenarioError(f"--set cannot change the saved result in {scenario}. Name a scenario.")
    else:
        result = load_result(scenario)
    say(explain(result, job))
    fail_on(failures(result))
