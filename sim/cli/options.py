"""The arguments that several commands take."""

import re
from typing import Annotated, Any

import typer

from sim.spec.errors import ScenarioError
from sim.spec.names import quote

_RANGE = re.compile(r"(\d{1,18})\.\.(\d{1,18})")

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
VaryOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PATH=A,B",
        help="The values of a path, as in cluster.chips=64,128 or seed=0..9. May be repeated.",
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


def varied(given: list[str] | None) -> dict[str, Any]:
    """The paths and values of `--vary PATH=A,B`. `0..9` is the ten whole numbers from 0 to 9."""
    grid = assignments("--vary", given, "[{}]", "cluster.chips=64,128")
    for path, values in grid.items():
        if len(values) == 1 and (found := _RANGE.fullmatch(str(values[0]))):
            grid[path] = range(int(found[1]), int(found[2]) + 1)
    return grid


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
