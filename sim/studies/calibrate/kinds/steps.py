"""Measured training steps: their errors, and a software profile fitted to them."""

import math
from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd

from sim.fabric.arrays import Floats
from sim.inputs.measurements.step_runs import StepRun
from sim.spec.base import Progress
from sim.spec.errors import ScenarioError
from sim.spec.software import FEWEST_RUNS
from sim.studies.calibrate.error_tables import summarise_errors
from sim.studies.calibrate.kind import ErrorReport, FittedEntry
from sim.studies.calibrate.kinds.step_predictor import StepPredictor, constant_at, get_constant
from sim.studies.calibrate.predictor import compare_all, ticker
from sim.studies.calibrate.profiles import (
    by_profile,
    calibrated_keys,
    only_profile,
    with_software,
    written,
)

_FEWEST_LAYOUTS = 8
"""A ranking is judged where one model, size and batch was run in this many ways."""
_POOR_FIT = 0.15
_FOLDS = 6
_FEW_RUNS_MARGIN = 1.1
"""Beyond the extremes of too few runs: about what four in five of a validated profile keep to."""


def predict(
    runs: Sequence[StepRun], cross_validated: bool = False, progress: Progress | None = None
) -> pd.DataFrame:
    """A row for each run. `held_out_s` comes from a fit to the runs of every other model."""
    tick = ticker(progress, "Replaying measured runs", len(runs) * (1 + cross_validated))
    return compare_all((StepPredictor(group, tick) for group in by_profile(runs)), cross_validated)


def error_table(frame: pd.DataFrame) -> pd.DataFrame:
    """The mean and the worst absolute error of each source. Its runs of grade C stand apart."""
    frame = frame.assign(
        source=frame["source"].where(frame["sound"], frame["source"] + ", grade C")
    )
    frame = frame[frame["step_time_s"].notna()]
    table = summarise_errors(frame, "source", "mean", "worst")
    table.insert(2, "models", table["source"].map(frame.groupby("source")["model"].nunique()))
    return table


def memory_table(frame: pd.DataFrame) -> pd.DataFrame:
    """The runs of which only the peak memory was measured."""
    runs = frame[frame["step_time_s"].isna()]
    error = runs["predicted_memory_bytes"] / runs["memory_bytes"] - 1
    return runs[["run", "memory_bytes", "predicted_memory_bytes"]].assign(error=error)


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


def report(frame: pd.DataFrame) -> ErrorReport:
    errors, sound = error_table(frame), error_table(frame[frame["sound"]])
    remarks = []
    if len(sound) > 1:
        remarks.append(f"The mean over sources is {sound['mean_error'].mean():.1%}.")
        if "mean_held_out_error" in sound:
            remarks[0] += f" Held out, it is {sound['mean_held_out_error'].mean():.1%}."
    if not frame["sound"].all():
        remarks.append("A run of grade C is a proxy or a known mismatch, and is never fitted.")
    if overflowing := list(frame["run"][~frame["fits"]]):
        listed = ", ".join(overflowing[:8]) + (", ..." if len(overflowing) > 8 else "")
        remarks.append(f"These ran, but would be refused as out of memory: {listed}.")
    tables = [errors, ranking_table(frame), memory_table(frame)]
    return ErrorReport("steps", "Step times", frame, tables, remarks)


def calibrate(runs: Sequence[StepRun], progress: Progress | None = None) -> FittedEntry:
    """Fit the runs' profile to them, starting from its present constants."""
    software, generations = only_profile(runs), {x.scenario.cluster.chip.generation for x in runs}
    if len(generations) == 1:
        software = software.on(*generations)
        runs = [with_software(run, software) for run in runs]
    predictor = StepPredictor(runs, ticker(progress, "Fitting step times", 3 * len(runs)))
    if not (timed := [run for run, used in zip(runs, predictor.timed, strict=True) if used]):
        raise ScenarioError(
            "there is nothing to fit: every run is of grade C, or has no step time."
        )
    present = {path: get_constant(software, path) for path in predictor.paths}
    start = {path: value or constant_at(path).prior for path, value in present.items()}
    before = predictor.compare({}, predictor.all_runs)
    fitted = predictor.fit_twice(start)
    after = predictor.compare(fitted, predictor.all_runs)

    keys = calibrated_keys(software, fitted, runs, "runs")
    keys["description"] = f"The {software.name} profile, fitted to measured step times"
    keys["measured_on"] = largest_runs(timed)
    ratios = 1 / (1 + after["error"].to_numpy()[predictor.timed])
    if len(timed) >= FEWEST_RUNS:
        ratios = predictor.held_out_ratios(start, _folds(runs))
    keys |= error_keys(timed, ratios)
    for path, value in fitted.items():
        *parents, name = path.split(".")
        holder = keys
        for parent in parents:
            holder = holder.setdefault(parent, {})
        holder[name] = written(path, value)
    notes = [
        f"{path} is left at {written(path, value)}: the runs say too little about it."
        for path, value in present.items()
        if path not in fitted
    ]
    if after["error"][predictor.timed].abs().mean() > _POOR_FIT:
        notes.append(
            f"The runs are still more than {_POOR_FIT:.0%} off. Check the system, the precision, "
            "and that degrees count ranks: on Neuron, give ranks_per_chip."
        )
    changes = {
        path: (str(written(path, present[path])), str(written(path, value)))
        for path, value in fitted.items()
    }
    return FittedEntry(keys, before, after, changes, notes)


def _folds(runs: Sequence[StepRun]) -> list[int]:
    """By model, if there are several, and else by run."""
    models, _ = pd.factorize(np.array([run.model for run in runs]))
    return [int(x) % _FOLDS for x in (models if models.any() else range(len(runs)))]


def error_keys(runs: Sequence[StepRun], ratios: Floats) -> dict[str, dict[str, dict[str, float]]]:
    """A profile's `errors` and `expert_errors`, from each run's measured over its predicted time.

    A few runs with experts say less than the dense ones do, and count only if they are all.
    """
    routed = np.array([run.job.model.routed for run in runs], np.bool_)
    dense, experts = (_by_chip(list(compress(runs, x)), ratios[x]) for x in (~routed, routed))
    enough = {chip: error for chip, error in experts.items() if error["runs"] >= FEWEST_RUNS}
    return {"errors": dense, "expert_errors": enough if dense else experts}


def _by_chip(runs: Sequence[StepRun], ratios: Floats) -> dict[str, dict[str, float]]:
    chips, found = np.array([run.scenario.cluster.chip.name for run in runs]), {}
    for chip in sorted(set(chips.tolist())):
        own = ratios[chips == chip]
        if len(own) >= FEWEST_RUNS:
            # A further run is equally likely to take any of the n + 1 places among n errors.
            high = np.exp(np.sort(np.abs(np.log(own)))[math.ceil(0.8 * (len(own) + 1)) - 1])
            low = 1 / high
        else:
            low, high = min(*own, 1) / _FEW_RUNS_MARGIN, max(*own, 1) * _FEW_RUNS_MARGIN
        found[chip] = {"low": float(f"{low:.3g}"), "high": float(f"{high:.4g}"), "runs": len(own)}
    return found


def largest_runs(runs: Sequence[StepRun]) -> dict[str, int]:
    clusters = sorted((run.scenario.cluster for run in runs), key=lambda cluster: cluster.chips)
    return dict(sorted({cluster.chip.name: cluster.chips for cluster in clusters}.items()))
