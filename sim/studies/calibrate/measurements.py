"""A user's measurements, whichever tool wrote them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sim.inputs.measurements.collective_runs import (
    CollectiveRun,
    is_collective_file,
    read_collective_runs,
)
from sim.inputs.measurements.serving_runs import (
    InferenceRun,
    is_inference_file,
    read_inference_runs,
)
from sim.inputs.measurements.step_runs import StepRun, read_step_runs
from sim.spec.errors import ScenarioError


@dataclass
class Measurements:
    system: str | None = None
    """The one that the user named for them."""
    collectives: list[CollectiveRun] = field(default_factory=list)
    steps: list[StepRun] = field(default_factory=list)
    inference: list[InferenceRun] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What the readers passed over."""


def read_measurements(
    files: Sequence[Path],
    system: str | None = None,
    software: str | None = None,
    op: str | None = None,
    ranks: int | None = None,
    nodes: int | None = None,
) -> Measurements:
    """Read files of collective, step and serving times. The arguments say what they do not."""
    found = Measurements(system)
    for path in files:
        if is_collective_file(path):
            found.collectives += read_collective_runs(
                path, system=system, op=op, ranks=ranks, nodes=nodes
            )
        elif is_inference_file(path):
            batches, notes = read_inference_runs(path, system=system, software=software)
            found.inference += batches
            found.notes += notes
        else:
            runs, notes = read_step_runs(path, system=system, software=software)
            found.steps += runs
            found.notes += notes
    if software and not (found.steps or found.inference):
        raise ScenarioError("--software is for step times, and no file has any. Leave it out.")
    if (op or ranks or nodes) and not found.collectives:
        raise ScenarioError(
            "--op, --ranks and --nodes are for collective times, and no file has any. "
            "Leave them out."
        )
    return found
