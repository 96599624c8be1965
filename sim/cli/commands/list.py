"""`ultrasim list`."""

from typing import Annotated

import typer

from sim.cli.terminal import say
from sim.spec.errors import ScenarioError
from sim.spec.names import match, quote, suggest
from sim.views.formats import text_table

_HEADINGS = {
    "scenario": "scenarios",
    "system": "systems",
    "chip": "chips",
    "model": "models",
    "software": "software",
    "failures": "failures",
}


def command(
    kind: Annotated[
        str | None, typer.Argument(help=f"Only one of: {', '.join(_HEADINGS.values())}.")
    ] = None,
) -> None:
    """List the shipped scenarios, systems, chips, models, software and failure presets."""
    from sim.inputs.scenarios import catalog

    kinds = [one for one, many in _HEADINGS.items() if kind is None or match(kind, (one, many))]
    if not kinds:
        raise ScenarioError(
            f"the catalog has no {quote(kind)}. {suggest(str(kind), _HEADINGS.values())}"
        )
    for one in kinds:
        rows = [
            (name, catalog.document(one, name).get("description", "").strip())
            for name in catalog.entries(one)
        ]
        say(f"{_HEADINGS[one].capitalize()}\n{text_table(rows, indent='  ')}\n")
    say("`ultrasim show NAME` prints an entry with its sources.")
