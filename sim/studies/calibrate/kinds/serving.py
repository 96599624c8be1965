"""Measured serving times: their errors, and a profile's `serving` constants fitted to them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sim.inputs.measurements.serving_runs import (
    InferenceRun,
    is_inference_file,
    read_inference_runs,
)
from sim.inputs.scenarios import catalog
from sim.spec.base import Progress
from sim.studies.calibrate.catalog_files import CatalogFile
from sim.studies.calibrate.error_tables import summarise_errors
from sim.studies.calibrate.kind import ErrorReport, FittedEntry, MeasurementKind
from sim.studies.calibrate.kinds.serving_predictor import (
    CONSTANTS,
    ServingPredictor,
    constant_at,
    present_constants,
    well_measured,
    with_serving_constants,
)
from sim.studies.calibrate.predictor import compare_all, ticker
from sim.studies.calibrate.profiles import by_profile, calibrated_keys, only_profile, software_of


def shipped_runs() -> list[InferenceRun]:
    return read_inference_runs(catalog.shipped("analysis/measurements/inference.csv"))[0]


def predict(
    runs: Sequence[InferenceRun], cross_validated: bool = False, progress: Progress | None = None
) -> pd.DataFrame:
    """A row for each run. The `held_out_` columns come from a fit to every other model."""
    tick = ticker(progress, "Replaying measured batches", len(runs) * (1 + cross_validated))
    predictors = (ServingPredictor(group, tick) for group in by_profile(runs))
    return compare_all(predictors, cross_validated)


def error_table(frame: pd.DataFrame) -> pd.DataFrame:
    """The median absolute errors of each model and, if there are several, of all."""
    if frame["model"].nunique() > 1:
        frame = pd.concat([frame, frame.assign(model="all")], ignore_index=True)
    return summarise_errors(frame, "model", "median")


def validate(
    runs: Sequence[InferenceRun], held_out: bool, progress: Progress | None
) -> ErrorReport:
    frame = predict(runs, held_out, progress)
    return ErrorReport("inference", "Serving times", frame, [error_table(frame)], [])


def calibrate(runs: Sequence[InferenceRun], progress: Progress | None = None) -> FittedEntry:
    """Fit the `serving` constants of the runs' profile, starting from their present values."""
    software, present = only_profile(runs), present_constants(runs)
    predictor = ServingPredictor(runs, ticker(progress, "Fitting serving times", 2 * len(runs)))
    start = {path: value or constant_at(path).prior for path, value in present.items()}
    fitted = predictor.fit(start, predictor.all_runs)
    before, after = (predictor.compare(x, predictor.all_runs) for x in ({}, fitted))

    changes = {
        f"serving.{path}": (_written(path, present[path]), _written(path, value))
        for path, value in fitted.items()
    }
    keys = calibrated_keys(with_serving_constants(software, fitted), changes, runs, "batches")
    keys["serving"]["measured_on"] = _chips(runs)
    notes = []
    if (count := int(np.isfinite(predictor.measured).sum())) < 2 * len(CONSTANTS):
        notes.append(
            f"{count} times cannot tell {len(CONSTANTS)} constants apart, so trust the profile "
            "only near these runs. Add other batch sizes and prompt lengths."
        )
    return FittedEntry(keys, before, after, changes, notes)


def refit_catalog(progress: Progress | None = None) -> dict[Path, str]:
    """The text of each shipped profile that has runs, fitted again from typical values."""
    runs, texts = shipped_runs(), {}
    tick = ticker(progress, "Fitting serving times", len(runs))
    for group in by_profile(runs):
        predictor = ServingPredictor(group, tick)
        path = catalog.entries("software")[predictor.software.name]
        file = CatalogFile(path)
        file.set(["serving", "measured_on"], _chips(well_measured(group)))
        for name, value in predictor.fit_afresh(predictor.all_runs).items():
            file.set(["serving", *name.split(".")], _written(name, value))
        texts[path] = file.text()
    return texts


def _chips(runs: Sequence[InferenceRun]) -> list[str]:
    return sorted({run.scenario.cluster.chip.name for run in runs})


def _written(name: str, value: float) -> str:
    return f"{value * 1e6:.4g} us" if name.endswith("overhead") else f"{value * 100:.4g}%"


KIND = MeasurementKind(
    name="inference",
    title="Serving times",
    fits="software",
    recognises=is_inference_file,
    read=lambda path, flags: read_inference_runs(
        path, system=flags.system, software=flags.software
    ),
    error_table=error_table,
    validate=validate,
    calibrate=lambda runs, _, progress: calibrate(runs, progress),
    entry_name=lambda runs, _: software_of(runs[0]).name,
    shipped={"inference": lambda *options: validate(shipped_runs(), *options)},
    refit_catalog=refit_catalog,
)
