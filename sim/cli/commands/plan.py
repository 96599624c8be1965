"""`ultrasim plan`."""

import json
from typing import Annotated, Any

import typer

from sim.cli.options import ScenarioArgument, SetOption, VaryOption, assignments, overrides, varied
from sim.cli.terminal import progress_bar, say, warn


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def command(
    scenario: ScenarioArgument,
    search: Annotated[
        list[str] | None,
        _option("KEYS", "Which keys to search, as in tp,pp or tp=8,16. May be repeated."),
    ] = None,
    deadline: Annotated[
        str | None, _option("T", "Find the fewest chips that end by then: 60 d, or a date.")
    ] = None,
    max_power: Annotated[str | None, _option("W", "The most power, as in 20 MW.")] = None,
    budget: Annotated[str | None, _option("USD", "The most dollars, as in 5e6 or 5M.")] = None,
    objective: Annotated[str, _option("WHAT", "Rank by time, or by the cost of a token.")] = "time",
    vary: VaryOption = None,
    settings: SetOption = None,
    job: Annotated[str | None, _option("NAME", "Which training job, if there are several.")] = None,
    top: Annotated[int, _option("N", "How many rows to show.")] = 10,
    seeds: Annotated[int, _option("N", "Meet the limits on this many draws of the failures.")] = 1,
    time_limit: Annotated[str, _option("T", "Then stop, and show the best so far.")] = "45 s",
    as_json: Annotated[bool, typer.Option("--json", help="Print every column, as JSON.")] = False,
) -> None:
    """Find the best layouts; with a limit, also the chips and spares that meet it."""
    from sim.inputs.scenarios.loading import load

    loaded = load(scenario, overrides(settings))

    from sim.studies.plan import plan
    from sim.tables.storage import plain_data
    from sim.views.text.plan_table import plan_table

    with progress_bar() as progress:
        table = plan(
            loaded,
            _keys(search) if search else None,
            deadline=deadline,
            max_power=max_power,
            budget=budget,
            objective=objective,
            vary=varied(vary),
            job=job,
            top=top,
            seeds=seeds,
            time_limit=time_limit,
            progress=progress,
        )
    text = plan_table(table, sized=(deadline, max_power, budget) != (None, None, None))
    if as_json:
        say(json.dumps(plain_data({"layouts": table.to_dict("records"), **table.attrs}), indent=2))
    if table.empty:
        warn(text)
        raise typer.Exit(1)
    if not as_json:
        say(text)


def _keys(given: list[str]) -> dict[str, Any]:
    bare = (key for text in given if "=" not in text for key in text.replace(",", " ").split())
    valued = [text for text in given if "=" in text]
    return dict.fromkeys(bare) | dict(assignments("--search", valued, "[{}]", "tp=8,16"))
