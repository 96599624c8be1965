"""The arguments that `calibrate` and `validate` share."""

from pathlib import Path
from typing import Annotated

import typer

FilesArgument = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[FILE]...",
        help="Output of nccom-test or nccl-tests, or a CSV of step, kernel, collective or serving "
        "times.",
        show_default=False,
    ),
]
SystemOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The system that was measured: a catalog name or a path."),
]
SoftwareOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The profile that was measured; by default the system's."),
]
OpOption = Annotated[
    str | None, typer.Option("--op", metavar="OP", help="The collective, if a file does not say.")
]
RanksOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Its ranks in all, if a file does not say.")
]
NodesOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Its nodes, if a file does not say.")
]
