"""`ultrasim report`."""

from pathlib import Path
from typing import Annotated

import typer

from sim.cli.terminal import say


def command(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A result that `run --out DIR` saved.")
    ],
    trace: Annotated[
        bool, typer.Option("--trace", help="Also write DIR/trace.json, which Perfetto opens.")
    ] = False,
) -> None:
    """Write DIR/report.html: the answer, plots and assumptions on one page that works offline."""
    from sim.api import load_result

    result = load_result(folder)
    say(f"Wrote {result.save_report(folder / 'report.html')}")
    if trace:
        say(f"Wrote {result.save_trace(folder / 'trace.json')}")
