"""`ultrasim validate`: the errors of predictions against measurements of every kind."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from sim.spec.base import Progress
from sim.spec.names import choose
from sim.studies.calibrate.kind import ErrorReport
from sim.studies.calibrate.kinds import KINDS, published_steps
from sim.studies.calibrate.measurements import Measurements
from sim.tables.storage import replacing, write_csv

_SHIPPED = {
    name: table for kind in (published_steps.KIND, *KINDS) for name, table in kind.shipped.items()
}
"""Step times come first, as they matter to most readers."""


def validate(
    measured: Measurements, held_out: bool, progress: Progress | None
) -> list[ErrorReport]:
    return [kind.validate(runs, held_out, progress) for kind, runs in measured.runs.items()]


def validate_shipped(
    only: Iterable[str] | None, held_out: bool, progress: Progress | None
) -> list[ErrorReport]:
    """A report for each shipped table, or for those named."""
    names = [choose(name, _SHIPPED, "table") for name in only or _SHIPPED]
    return [_SHIPPED[name](held_out, progress) for name in dict.fromkeys(names)]


def save(reports: Sequence[ErrorReport], folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{report.name}-errors.csv" for report in reports]
    for report, path in zip(reports, paths, strict=True):
        with replacing(path) as scratch:
            write_csv(report.runs, scratch)
    return paths
