"""A user's measurements, whichever tool wrote them, sorted by kind."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim.spec.errors import ScenarioError
from sim.studies.calibrate.kind import MeasurementFlags, MeasurementKind
from sim.studies.calibrate.kinds import KINDS, collectives, published_steps


@dataclass(frozen=True)
class Measurements:
    flags: MeasurementFlags
    runs: dict[MeasurementKind, list[Any]]
    """Only the kinds that have some, in the order of `KINDS`."""
    notes: list[str]
    """What the readers ignored."""


def read_measurements(files: Sequence[Path], flags: MeasurementFlags) -> Measurements:
    found: dict[MeasurementKind, list[Any]] = {kind: [] for kind in KINDS}
    notes = []
    for path in files:
        # Last first, since a table of kernels may have the columns that mark one of collectives.
        recognised = (x for x in reversed(KINDS) if x.recognises and x.recognises(path))
        kind = next(recognised, published_steps.KIND)
        runs, ignored = kind.read(path, flags)
        found[kind] += runs
        notes += ignored
    found = {kind: runs for kind, runs in found.items() if runs}
    if flags.software and not any(kind.fits == "software" for kind in found):
        raise ScenarioError(
            "--software is for step times and kernels, and no file has any. Leave it out."
        )
    if (flags.op or flags.ranks or flags.nodes) and collectives.KIND not in found:
        raise ScenarioError(
            "--op, --ranks and --nodes are for collective times, and no file has any. "
            "Leave them out."
        )
    return Measurements(flags, found, notes)
