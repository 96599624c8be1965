"""`ultrasim calibrate`: measurements in, the file of a system or a software profile out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sim.inputs.files.documents import to_yaml
from sim.inputs.measurements.kernel_runs import KernelRun
from sim.inputs.measurements.step_runs import StepRun
from sim.inputs.scenarios import catalog
from sim.inputs.scenarios.loading import load_cluster
from sim.spec.base import Progress
from sim.spec.errors import ScenarioError
from sim.spec.software import Software
from sim.studies.calibrate.error_tables import changed_constants, side_by_side
from sim.studies.calibrate.kind import ErrorReport
from sim.studies.calibrate.kinds import KINDS, kernels, serving
from sim.studies.calibrate.measurements import Measurements
from sim.studies.calibrate.profiles import software_of, with_software
from sim.tables.storage import replacing

_HEADER = "# Written by `ultrasim calibrate`.\n"


@dataclass(frozen=True)
class Calibration:
    kind: str
    """The scenario key that takes the file: `system`, or `software` if no system was fitted."""
    keys: dict[str, Any]
    sections: list[ErrorReport]


def calibrate(measured: Measurements, progress: Progress | None = None) -> Calibration:
    """Fit the system first, then the profile to kernels, and then the profile to steps."""
    if serving.KIND in measured.runs and len(measured.runs) > 1:
        raise ScenarioError(
            "serving times are fitted by themselves. Calibrate to the other files first, and pass "
            "what that writes as --system or --software."
        )
    fitted: dict[str, dict[str, Any]] = {}
    sections = []
    for kind, runs in measured.runs.items():
        if "system" in fitted and kind is not kernels.KIND:
            runs = _on_system(runs, _entry_name(measured), fitted["system"])
        if "software" in fitted:
            runs = _on_kernels(runs, measured.runs[kernels.KIND], fitted["software"])
        entry = kind.calibrate(runs, measured.flags, progress)
        errors = side_by_side(kind.error_table(entry.before), kind.error_table(entry.after))
        tables = [errors, changed_constants(entry.constants)]
        sections.append(ErrorReport(kind.name, kind.title, entry.after, tables, entry.notes))
        fitted[kind.fits] = entry.keys
    if "system" in fitted:
        return Calibration("system", fitted.pop("system") | fitted, sections)
    return Calibration("software", fitted["software"], sections)


def destination(measured: Measurements, out: Path | None) -> Path:
    """Where to write. Only an earlier calibration is ever overwritten."""
    name = _entry_name(measured)
    stem = Path(name).name.removesuffix(".yaml").removesuffix(".yml").removesuffix(".json")
    path = out if out and not out.is_dir() else Path(out or "", f"{stem}-calibrated.yaml")
    if not path.parent.is_dir():
        raise ScenarioError(f"there is no folder {path.parent}. Make it, or give another --out.")
    if (
        any(kind.fits == "system" for kind in measured.runs)
        and path.resolve() == Path(name).resolve()
    ):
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
    """Fit the shipped constants again, in place. Returns the files that changed."""
    if not catalog.shipped("pyproject.toml").is_file():
        raise ScenarioError("--catalog rewrites the files of a checkout. Run it in one.")
    changed = []
    for kind in KINDS:
        for path, text in kind.refit_catalog(progress).items():
            if text != path.read_text("utf-8"):
                with replacing(path) as scratch:
                    scratch.write_text(text, "utf-8")
                changed.append(path)
        catalog.document.cache_clear()
    return list(dict.fromkeys(changed))


def _entry_name(measured: Measurements) -> str:
    """The system or the profile that the new file starts from."""
    kind, runs = next(iter(measured.runs.items()))
    return kind.entry_name(runs, measured.flags)


def _on_system(runs: Sequence[Any], name: str, keys: dict[str, Any]) -> list[Any]:
    """The runs, with the calibrated library on those that are of this system."""
    library = load_cluster(keys | {"chips": 1}).library
    same = {name, catalog.find("system", name)}
    moved = []
    for run in runs:
        cluster = run.scenario.cluster
        if {cluster.system, catalog.find("system", cluster.system or "") or ""} & same:
            cluster = cluster.model_copy(update={"library": library})
        moved.append(replace(run, scenario=run.scenario.model_copy(update={"cluster": cluster})))
    return moved


def _on_kernels(
    runs: Sequence[StepRun], measured: Sequence[KernelRun], keys: dict[str, Any]
) -> list[StepRun]:
    """The runs under the profile that has been fitted to their chip's kernels."""
    cluster = measured[0].cluster
    for run in runs:
        theirs = software_of(run).name, run.scenario.cluster.chip.name
        if theirs != (cluster.software.name, cluster.chip.name):
            raise ScenarioError(
                f"{run.where}: the run is of {' on '.join(theirs)}, but the kernels are of "
                f"{cluster.software.name} on {cluster.chip.name}. Calibrate to each by itself."
            )
    software = Software.model_validate(keys)
    return [with_software(run, software) for run in runs]
