"""`ultrasim show`."""

from typing import Annotated

import typer

from sim.cli.terminal import say
from sim.spec.errors import ScenarioError
from sim.spec.names import quote, suggest


def command(
    name: Annotated[str, typer.Argument(help="A name from `ultrasim list`, or an alias of one.")],
    kind: Annotated[
        str | None,
        typer.Option(help="Where entries share a name, which to show: scenario, system, ..."),
    ] = None,
) -> None:
    """Print a catalog entry as YAML, with the source of each figure."""
    from sim.inputs.files.text import read_text
    from sim.inputs.scenarios import catalog

    if kind is not None and kind not in catalog.KINDS:
        raise ScenarioError(f"--kind {quote(kind)} is not known. {suggest(kind, catalog.KINDS)}")
    kinds = catalog.KINDS if kind is None else (kind,)
    found = [(one, entry) for one in kinds if (entry := catalog.find(one, name))]
    if not found:
        names = [entry for one in kinds for entry in catalog.entries(one)]
        raise ScenarioError(
            f"the catalog has no {quote(name)}. {suggest(name, names)} `ultrasim list` has all."
        )
    for index, (one, entry) in enumerate(found):
        text = (
            read_text(catalog.entries(one)[entry]) if one == "scenario" else _resolved(one, entry)
        )
        say(("---\n" if index else "") + f"# {one} {entry}\n{text.rstrip()}")


def _resolved(kind: str, name: str) -> str:
    """An entry with all that it inherits, and with the chip and software that it names."""
    from sim.inputs.files.documents import to_yaml
    from sim.inputs.scenarios import catalog
    from sim.inputs.scenarios.loading import load_entry

    entry = catalog.document(kind, name) if kind == "failures" else load_entry(kind, name)
    shown = {key: value for key, value in entry.items() if key not in ("system", "aliases")}
    aliases = ", ".join(catalog.aliases(kind, name))
    return (f"# also called {aliases}\n" if aliases else "") + to_yaml(shown)
