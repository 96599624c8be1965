"""Measured training steps: their errors, and software profiles fitted to them."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from sim.inputs.measurements.step_runs import StepRun, read_step_runs
from sim.inputs.scenarios import catalog
from sim.spec.base import Progress
from sim.studies.calibrate.catalog_files import CatalogFile
from sim.studies.calibrate.error_tables import summarise_errors
from sim.studies.calibrate.kind import ErrorReport, FittedEntry, MeasurementKind
from sim.studies.calibrate.kinds.step_predictor import StepPredictor, fitted_paths, get_constant
from sim.studies.calibrate.predictor import compare_all, ticker
from sim.studies.calibrate.profiles import by_profile, calibrated_keys, only_profile, software_of

_TITLES = {
    "training": "Step times",
    "training_moe": "Mixtures of experts, to which nothing is fitted",
    "layouts": "Many layouts of the same jobs",
}
_FITTED_TABLES = ("training", "layouts")
"""The shipped tables to which the profiles are fitted."""
_FEWEST_LAYOUTS = 8
"""A ranking is judged where one model, size and batch was run in this many ways."""
_POOR_FIT = 0.15
_TIMES = ("host_time_per_layer", "host_time_per_peer", "step_overhead", "kernel_launch")


def shipped_runs(tables: Iterable[str]) -> list[StepRun]:
    paths = (catalog.shipped(f"analysis/measurements/{table}.csv") for table in tables)
    return [run for path in paths for run in read_step_runs(path)[0]]


def predict(
    runs: Sequence[StepRun], cross_validated: bool = False, progress: Progress | None = None
) -> pd.DataFrame:
    """A row for each run. `held_out_s` comes from a fit to the runs of every other model."""
    tick = ticker(progress, "Replaying measured runs", len(runs) * (1 + cross_validated))
    return compare_all((StepPredictor(group, tick) for group in by_profile(runs)), cross_validated)


def error_table(frame: pd.DataFrame) -> pd.DataFrame:
    """The mean and the worst absolute error of each source."""
    table = summarise_errors(frame, "source", "mean", "worst")
    table.insert(2, "models", table["source"].map(frame.groupby("source")["model"].nunique()))
    return table


def ranking_table(frame: pd.DataFrame) -> pd.DataFrame:
    """Where many layouts of one job were measured: whether they are put in the right order, and
    how much slower the one that would be picked ran than the best."""
    predicted = "held_out_s" if "held_out_s" in frame else "predicted_s"
    same_job = ["source", "system", "model", "chips", "seq_len", "global_batch"]
    return pd.DataFrame(
        {
            "model": runs["model"].iloc[0],
            "chips": runs["chips"].iloc[0],
            "layouts": len(runs),
            "rank_correlation": runs["step_time_s"].rank().corr(runs[predicted].rank()),
            "pick_error": runs["step_time_s"].iloc[runs[predicted].argmin()]
            / runs["step_time_s"].min()
            - 1,
            "median_memory_error": (runs["predicted_memory_bytes"] / runs["memory_bytes"] - 1)
            .abs()
            .quantile(0.5),
        }
        for _, runs in frame.groupby(same_job, sort=False)
        if len(runs) >= _FEWEST_LAYOUTS and runs["step_time_s"].nunique() > 1
    )


def validate(runs: Sequence[StepRun], held_out: bool, progress: Progress | None) -> ErrorReport:
    frame = predict(runs, held_out, progress)
    errors = error_table(frame)
    remarks = []
    if len(errors) > 1:
        remarks.append(f"The mean over sources is {errors['mean_error'].mean():.1%}.")
        if held_out:
            remarks[0] += f" Held out, it is {errors['mean_held_out_error'].mean():.1%}."
    if overflowing := list(frame["run"][~frame["fits"]]):
        listed = ", ".join(overflowing[:8]) + (", ..." if len(overflowing) > 8 else "")
        remarks.append(f"These ran, but would be refused as out of memory: {listed}.")
    return ErrorReport("steps", "Step times", frame, [errors, ranking_table(frame)], remarks)


def _validate_shipped(table: str, held_out: bool, progress: Progress | None) -> ErrorReport:
    report = validate(shipped_runs([table]), held_out and table in _FITTED_TABLES, progress)
    return report._replace(name=table, title=_TITLES[table])


def calibrate(runs: Sequence[StepRun], progress: Progress | None = None) -> FittedEntry:
    """Fit the runs' profile to them, starting from its present constants."""
    software = only_profile(runs)
    predictor = StepPredictor(runs, ticker(progress, "Fitting step times", 3 * len(runs)))
    present = {path: get_constant(software, path) for path in fitted_paths(software)}
    before = predictor.compare({}, predictor.all_runs)
    fitted = predictor.fit_twice(present)
    after = predictor.compare(fitted, predictor.all_runs)

    keys = calibrated_keys(software, fitted, runs, "runs")
    keys["description"] = f"The {software.name} profile, fitted to measured step times"
    keys["measured_on"] = _largest_runs(runs)
    for path, value in fitted.items():
        *parents, name = path.split(".")
        holder = keys
        for parent in parents:
            holder = holder.setdefault(parent, {})
        holder[name] = _written(path, value)
    notes = [
        f"{path} is left at {_written(path, value)}: the runs say too little about it."
        for path, value in present.items()
        if path not in fitted
    ]
    if after["error"].abs().mean() > _POOR_FIT:
        notes.append(
            f"The runs are still more than {_POOR_FIT:.0%} off. Check the system, the precision, "
            "and that degrees count ranks: on Neuron, give ranks_per_chip."
        )
    changes = {
        path: (str(_written(path, present[path])), str(_written(path, value)))
        for path, value in fitted.items()
    }
    return FittedEntry(keys, before, after, changes, notes)


def refit_profiles(runs: Sequence[StepRun], progress: Progress | None = None) -> dict[Path, str]:
    """The text of the runs' shipped profiles, fitted again from typical values."""
    tick = ticker(progress, "Fitting software profiles", len(runs))
    texts = {}
    for group in by_profile(runs):
        predictor = StepPredictor(group, tick)
        start = predictor.typical(predictor.all_runs)
        path = catalog.entries("software")[predictor.software.name]
        file = CatalogFile(path)
        for name, value in (start | predictor.fit_twice(start)).items():
            file.set(name.split("."), _written(name, value))
        file.set(["measured_on"], _largest_runs(group))
        texts[path] = file.text()
    return texts


def _largest_runs(runs: Sequence[StepRun]) -> dict[str, int]:
    clusters = sorted((run.scenario.cluster for run in runs), key=lambda cluster: cluster.chips)
    return dict(sorted({cluster.chip.name: cluster.chips for cluster in clusters}.items()))


def _written(path: str, value: float) -> str | float:
    if path not in _TIMES:
        return value
    return f"{value * 1e3:.4g} ms" if value >= 1e-3 else f"{value * 1e6:.4g} us"


KIND = MeasurementKind(
    name="steps",
    title="Step times",
    fits="software",
    recognises=None,
    read=lambda path, flags: read_step_runs(path, system=flags.system, software=flags.software),
    error_table=error_table,
    validate=validate,
    calibrate=lambda runs, _, progress: calibrate(runs, progress),
    entry_name=lambda runs, _: software_of(runs[0]).name,
    shipped={table: partial(_validate_shipped, table) for table in _TITLES},
    refit_catalog=lambda progress: refit_profiles(shipped_runs(_FITTED_TABLES), progress),
)
