"""`ultrasim import`."""

from pathlib import Path
from typing import Annotated

import typer

from sim.cli.terminal import say


def command(
    file: Annotated[
        Path,
        typer.Argument(
            help="A NxD Training YAML, Megatron-LM arguments, the JSON of `aws ec2 "
            "describe-instance-topology`, or a Slurm topology."
        ),
    ],
    system: Annotated[
        str | None, typer.Option(help="The hardware: a catalog name or a file.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="The model: a catalog name or a config.json.")
    ] = None,
    chips: Annotated[int | None, typer.Option(min=1, help="How many chips train it.")] = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="Take an EC2 topology that has more pages to come.")
    ] = False,
) -> None:
    """Print the scenario or the cluster that another tool's file describes."""
    from sim.inputs.importers.convert import convert
    from sim.inputs.importers.draft import ImportOptions

    say(convert(file, ImportOptions(system, model, chips, partial)))
