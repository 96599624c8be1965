"""`ultrasim calibrate`."""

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
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where to write it; by default NAME-calibrated.yaml."),
    ] = None,
    catalog: Annotated[
        bool,
        typer.Option(
            "--catalog", help="In a checkout: refit the shipped constants to the shipped runs."
        ),
    ] = False,
) -> None:
    """Fit a system to collective times, or a software profile to kernels and steps."""
    from sim.studies.calibrate import calibration
    from sim.studies.calibrate.kind import MeasurementFlags
    from sim.studies.calibrate.measurements import read_measurements
    from sim.views.text import accuracy

    if catalog:
        if files or any(flag is not None for flag in (system, software, op, ranks, nodes, out)):
            raise ScenarioError("--catalog refits what is shipped, and takes nothing else.")
        with progress_bar() as progress:
            changed = calibration.refit_catalog(progress)
        say("\n".join(f"Rewrote {path}" for path in changed) or "The constants are as shipped.")
        return
    if not files:
        raise ScenarioError("name the measurements: ultrasim calibrate FILE... --system NAME")
    measured = read_measurements(files, MeasurementFlags(system, software, op, ranks, nodes))
    for note in measured.notes:
        warn(note)
    path = calibration.destination(measured, out)
    with progress_bar() as progress:
        result = calibration.calibrate(measured, progress)
    calibration.write(result, path)
    say("\n\n".join(accuracy.as_text(s.title, s.tables, s.remarks) for s in result.sections))
    say(f"\nWrote {path}. Use it in a scenario as `{result.kind}: {path}`.")
