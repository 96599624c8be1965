"""The arguments that several commands take."""

from typing import Annotated, Any

import typer

from sim.spec.errors import ScenarioError
from sim.spec.names import quote

ScenarioArgument = Annotated[
    str,
    typer.Argument(
        metavar="SCENARIO", help="A YAML or JSON file, or a name from `ultrasim list scenarios`."
    ),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="PATH=VALUE",
        help="Override a value, as in cluster.chips=4096. The value is YAML. May be repeated.",
    ),
]
WorkersOption = Annotated[
    int | None, typer.Option(metavar="N", help="Local processes; by default, one a core.")
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler instead.")
]


def overrides(settings: list[str] | None) -> dict[str, Any]:
    """The paths and values of `--set PATH=VALUE`."""
    return assignments("--set", settings, "{}", "cluster.chips=4096")


def assignments(flag: str, given: list[str] | None, shape: str, example: str) -> dict[str, Any]:
    """Each `PATH=TEXT`, with the text put into `shape` and read as YAML."""
    from sim.inputs.files.documents import parse_document
    from sim.inputs.files.tree import Map, Place, merge

    found = Map()
    for assignment in given or ():
        path, equals, text = (part.strip() for part in assignment.partition("="))
        if not (path and equals and text):
            raise ScenarioError(f"{flag} {quote(assignment)}: write it like {flag} {example}.")
        if " #" in f" {text}" and not {"'", '"'} & set(text):
            raise ScenarioError(f"{flag} {quote(assignment)}: # starts a comment. Quote the value.")
        place, one = Place(f"{flag} {path[:200]}"), Map()
        one.put(path, parse_document(shape.format(text), place), place)
        found = merge(found, one)
    return found
