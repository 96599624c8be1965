"""Measurements in, a system or a software profile out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from sim.inputs.files.documents import to_yaml
from sim.inputs.measurements.step_runs import StepRun
from sim.inputs.scenarios import catalog
from sim.inputs.scenarios.loading import load_cluster
from sim.spec.base import Progress
from sim.spec.errors import ScenarioError
from sim.studies.calibrate import collective_fit, serving_fit, step_accuracy, step_calibration
from sim.studies.calibrate.measurements import Measurements
from sim.studies.calibrate.step_fit import software_of
from sim.studies.calibrate.validation import Section
from sim.tables.storage import replacing

_HEADER = "# Written by `ultrasim calibrate`.\n"
_REFITS: tuple[Callable[[Progress | None], dict[Path, str]], ...] = (
    lambda _: collective_fit.refit_catalog(),
    step_calibration.refit_catalog,
    serving_fit.refit_catalog,
)
"""Each rests on the constants of those before it."""


@dataclass(frozen=True)
class Calibration:
    kind: str
    """The scenario key that takes the file: `system`, or `software` for step times alone."""
    keys: dict[str, Any]
    sections: list[Section]


def calibrate(measured: Measurements, progress: Progress | None = None) -> Calibration:
    """Fit the collectives first, and then the step times on the system that they give."""
    if measured.inference:
        return _serving(measured, progress)
    sections, steps = [], measured.steps
    system: dict[str, Any] = {}
    if measured.collectives:
        name = _system_of(measured)
        fit = collective_fit.fit(name, measured.collectives)
        errors = (collective_fit.error_table(frame) for frame in (fit.before, fit.after))
        tables = [_side_by_side(*errors), _changes(fit.constants)]
        sections.append(Section("collectives", "Collective times", fit.after, tables, fit.notes))
        system, steps = fit.system, _on_system(steps, name, fit.system)
    if not steps:
        return Calibration("system", system, sections)
    found = step_calibration.calibrate(steps, progress)
    errors = (step_accuracy.error_table(frame) for frame in (found.before, found.after))
    tables = [_side_by_side(*errors), _changes(found.constants)]
    sections.append(Section("steps", "Step times", found.after, tables, found.notes))
    if system:
        return Calibration("system", system | {"software": found.keys}, sections)
    return Calibration("software", found.keys, sections)


def _serving(measured: Measurements, progress: Progress | None) -> Calibration:
    if measured.collectives or measured.steps:
        raise ScenarioError(
            "serving times are fitted by themselves. Calibrate to the other files first, and pass "
            "what that writes as --system or --software."
        )
    found = serving_fit.calibrate(measured.inference, progress)
    errors = (serving_fit.error_table(frame) for frame in (found.before, found.after))
    tables = [_side_by_side(*errors), _changes(found.constants)]
    section = Section("inference", "Serving times", found.after, tables, found.notes)
    return Calibration("software", found.keys, [section])


def destination(measured: Measurements, out: Path | None) -> Path:
    """Where to write. Only an earlier calibration is ever overwritten."""
    profiles = [*map(software_of, measured.steps), *(run.software for run in measured.inference)]
    name = _system_of(measured) if measured.collectives else profiles[0].name
    stem = Path(name).name.removesuffix(".yaml").removesuffix(".yml").removesuffix(".json")
    path = out if out and not out.is_dir() else Path(out or "", f"{stem}-calibrated.yaml")
    if not path.parent.is_dir():
        raise ScenarioError(f"there is no folder {path.parent}. Make it, or give another --out.")
    if measured.collectives and path.resolve() == Path(name).resolve():
        raise ScenarioError(f"the new system starts from {path}, so give --out another file.")
    if path.exists():
        with path.open("rb") as file:
            if not _HEADER.encode().startswith(file.read(len(_HEADER) - 1)):
                raise ScenarioError(
                    f"{path} exists, and is not an earlier calibration. Give --out another file."
                )
    return path


def write(calibration: Calibration, path: Path) -> None:
    with replacing(path) as scratch:
        scratch.write_text(_HEADER + to_yaml(calibration.keys), "utf-8")


def refit_catalog(progress: Progress | None = None) -> list[Path]:
    """Make the shipped constants again, in place. Gives the files that changed."""
    if not catalog.shipped("pyproject.toml").is_file():
        raise ScenarioError("--catalog rewrites the files of a checkout. Run it in one.")
    changed = []
    for refit in _REFITS:
        for path, text in refit(progress).items():
            if text != path.read_text("utf-8"):
                with replacing(path) as scratch:
                    scratch.write_text(text, "utf-8")
                changed.append(path)
        catalog.document.cache_clear()
    return list(dict.fromkeys(changed))


def _system_of(measured: Measurements) -> str:
    names = list(dict.fromkeys(run.system for run in measured.collectives))
    if measured.system is None and len(names) > 1:
        raise ScenarioError(
            f"the runs are on {', '.join(names)}, and one system is fitted at a time. "
            "Pick it with --system."
        )
    return measured.system or names[0]


def _on_system(runs: Sequence[StepRun], name: str, keys: dict[str, Any]) -> list[StepRun]:
    """The runs, with the calibrated library on those that are of this system."""
    library = load_cluster(keys | {"chips": 1}).library if runs else None
    same = {name, catalog.find("system", name)}
    moved = []
    for run in runs:
        cluster = run.scenario.cluster
        if {cluster.system, catalog.find("system", cluster.system or "") or ""} & same:
            cluster = cluster.model_copy(update={"library": library})
        moved.append(replace(run, scenario=run.scenario.model_copy(update={"cluster": cluster})))
    return moved


def _side_by_side(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    errors = [str(column) for column in before.columns if "error" in column]
    table = before.drop(columns=errors)
    for column in errors:
        table[f"{column}_before"], table[f"{column}_after"] = before[column], after[column]
    return table


def _changes(constants: dict[str, tuple[str, str]]) -> pd.DataFrame:
    rows = [(path, *values) for path, values in constants.items()]
    return pd.DataFrame(rows, columns=["constant", "before", "after"])
