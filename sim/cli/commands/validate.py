"""`ultrasim validate`."""

from pathlib import Path
from typing import Annotated

import typer

from sim.cli.measuring import (
    FilesArgument,
    NodesOption,
    OpOption,
    RanksOption,
    SoftwareOption,
    SystemOption,
)
from sim.cli.terminal import progress_bar, say, warn
from sim.spec.errors import ScenarioError


def command(
    files: FilesArgument = None,
    system: SystemOption = None,
    software: SoftwareOption = None,
    op: OpOption = None,
    ranks: RanksOption = None,
    nodes: NodesOption = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TABLE",
            help="Only this shipped table: training_trainium, training, training_large, "
            "training_moe, moe_dispatch, layouts, memory, collectives, kernels or inference. "
            "May be repeated.",
        ),
    ] = None,
    cross_validate: Annotated[
        bool,
        typer.Option(
            "--cross-validate", help="Also predict each run from constants fitted without it."
        ),
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save every run's error here, as CSV.")
    ] = None,
) -> None:
    """Compare predictions with measurements: yours, or the published ones that are shipped."""
    from sim.studies.calibrate import validation
    from sim.studies.calibrate.kind import MeasurementFlags
    from sim.studies.calibrate.measurements import read_measurements
    from sim.views.text import accuracy

    if files and only:
        raise ScenarioError("--only picks among the shipped tables. Leave it out, or the files.")
    if not files and any(flag is not None for flag in (system, software, op, ranks, nodes)):
        raise ScenarioError(
            "--system, --software, --op, --ranks and --nodes describe your own measurements. "
            "Name their files."
        )
    if out is not None and out.exists() and not out.is_dir():
        raise ScenarioError(f"{out} is a file. Give --out a folder.")
    with progress_bar() as progress:
        if files:
            measured = read_measurements(
                files, MeasurementFlags(system, software, op, ranks, nodes)
            )
            for note in measured.notes:
                warn(note)
            sections = validation.validate(measured, cross_validate, progress)
        else:
            sections = validation.validate_shipped(only, cross_validate, progress)
    say("\n\n".join(accuracy.as_text(s.title, s.tables, s.remarks) for s in sections))
    if out is not None:
        say(f"\nSaved {', '.join(str(path) for path in validation.save(sections, out))}.")
