"""`ultrasim run`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from sim.cli.options import ScenarioArgument, SetOption, overrides
from sim.cli.terminal import fail_on, progress_bar, say, say_saved
from sim.spec.errors import ScenarioError


def command(
    scenario: ScenarioArgument,
    settings: SetOption = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save the result in this folder.")
    ] = None,
    csv: Annotated[bool, typer.Option("--csv", help="Save the tables as CSV too.")] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the summary, jobs and notes, as JSON.")
    ] = False,
) -> None:
    """Simulate a scenario and print a summary."""
    from sim.inputs.scenarios.loading import load

    if csv and out is None:
        raise ScenarioError("--csv saves tables in a folder. Name one with --out DIR.")
    loaded = load(scenario, overrides(settings))

    from sim.api import run
    from sim.tables import storage
    from sim.views.text.summary import failures

    if out is not None:
        storage.check_destination(out)
    with progress_bar() as progress:
        result = run(loaded, progress=progress)
    try:
        if out is not None:
            result.save(out, csv=csv)
    finally:
        if as_json:
            answer = {
                "summary": result.summary,
                "jobs": result.jobs.to_dict("records"),
                "notes": result.notes,
            }
            # Indenting is slow, and nobody reads thousands of jobs.
            indent = 2 if len(result.jobs) < 1000 else None
            say(json.dumps(storage.plain_data(answer), indent=indent))
        else:
            say(str(result))
    if out is not None and not as_json:
        say_saved(out)
    fail_on(failures(result))
