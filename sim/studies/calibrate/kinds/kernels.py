"""Measured kernels: their errors, and the constants of a software profile fitted to them."""

from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from sim.fabric.arrays import Bools, Floats
from sim.inputs.measurements.kernel_runs import (
    KernelKind,
    KernelRun,
    is_kernel_file,
    read_kernel_runs,
)
from sim.inputs.scenarios import catalog
from sim.spec.errors import ScenarioError
from sim.spec.software import Software
from sim.studies.calibrate.catalog_files import CatalogFile
from sim.studies.calibrate.error_tables import summarise_errors
from sim.studies.calibrate.fitter import FitProblem, fit, one_at_a_time
from sim.studies.calibrate.kind import ErrorReport, FittedEntry, MeasurementKind
from sim.studies.calibrate.predictor import Predictor, compare_all
from sim.studies.calibrate.profiles import CONSTANTS, calibrated_keys, written
from sim.workloads.models.kernels import device
from sim.workloads.models.shapes import Matrix, Scores

_SET_BY: dict[KernelKind, tuple[str, ...]] = {
    "product": ("matmul_efficiency", "narrow_efficiency", "kernel_launch", "half_rate_side"),
    "attention": ("attention_efficiency",),
    "attention_backward": ("attention_backward",),
    "streaming": ("memory_efficiency",),
    "elementwise": ("elementwise_efficiency",),
}
"""The constants that each kind of kernel sets. Each kind rests on those before it."""
_NOISE = 0.08


class KernelPredictor(Predictor[str]):
    """Kernels of one chip under one profile, held out by shape."""

    def __init__(self, runs: Sequence[KernelRun]) -> None:
        cluster = runs[0].cluster
        self.runs, self.software = runs, cluster.software.on(cluster.chip.generation)
        self.groups = [f"{run.op} {_shape(run)}" for run in runs]

    def typical(self, used: Bools) -> dict[str, float]:
        return {name: CONSTANTS[name].prior for names in _SET_BY.values() for name in names}

    def fit(self, start: Mapping[str, float], used: Bools) -> dict[str, float]:
        found: dict[str, float] = {}
        for kind, names in _SET_BY.items():
            runs = [run for run in compress(self.runs, used) if run.kind == kind]
            # Training keeps every rank busy, and a rank that has the chip to itself is faster.
            runs = [run for run in runs if run.whole_chip] or runs
            found |= self._fit_to(runs, names, {**start, **found})
        return found

    def _fit_to(
        self, runs: list[KernelRun], names: Sequence[str], start: dict[str, float]
    ) -> dict[str, float]:
        # A constant that is 0 has no logarithm, so it starts from its typical value.
        priors = {name: start[name] or CONSTANTS[name].prior for name in names}
        problem = FitProblem(
            {name: CONSTANTS[name]._replace(prior=x) for name, x in priors.items()},
            one_at_a_time(lambda trial: self._times(start | trial, runs)),
            np.array([run.time_s for run in runs]),
            _NOISE,
            independent_only=True,
        )
        return fit(problem)

    def compare(self, constants: Mapping[str, float], wanted: Bools) -> pd.DataFrame:
        runs = list(compress(self.runs, wanted))
        frame = pd.DataFrame(
            {
                "source": run.source,
                "chip": run.cluster.chip.name,
                "kernel": run.kind,
                "busy": "every rank" if run.whole_chip else "some ranks",
                "op": run.op,
                "precision": run.precision,
                "shape": _shape(run),
                "time_s": run.time_s,
            }
            for run in runs
        )
        times = self._times(constants, runs)
        return frame.assign(predicted_s=times, error=times / frame["time_s"] - 1)

    def _times(self, constants: Mapping[str, float], runs: Sequence[KernelRun]) -> Floats:
        software = self.software.model_copy(update=dict(constants))
        return np.array([_time_s(run, software) for run in runs])


def _time_s(run: KernelRun, software: Software) -> float:
    rank = device(run.cluster, software, run.precision)
    if run.kind == "product":
        rows, inputs, outputs = run.shape
        return rank.product(Matrix(int(inputs), int(outputs)), rows)
    if run.kind in ("streaming", "elementwise"):
        return (rank.streaming if run.kind == "streaming" else rank.arithmetic)(run.shape[0])
    batch, heads, seq_len, dim = map(int, run.shape)
    scores = Scores(heads, dim, dim, 2 * heads * dim, 2 * heads * dim, run.causal)
    forward_s = rank.attention(scores, batch * seq_len, seq_len, flash=True)
    return forward_s * (software.attention_backward if run.kind == "attention_backward" else 1)


def _shape(run: KernelRun) -> str:
    return " × ".join(f"{side:.0f}" if run.shape[1:] else f"{side:.3g} B" for side in run.shape)


def _by_chip(runs: Sequence[KernelRun]) -> list[list[KernelRun]]:
    groups: dict[tuple[str, str], list[KernelRun]] = {}
    for run in runs:
        groups.setdefault((run.cluster.chip.name, run.cluster.software.name), []).append(run)
    return list(groups.values())


def shipped_runs() -> list[KernelRun]:
    return read_kernel_runs(catalog.shipped("analysis/measurements/kernels.csv"))[0]


def error_table(frame: pd.DataFrame) -> pd.DataFrame:
    """The median and the worst absolute error of each kind of kernel on each chip."""
    kernels = frame["chip"] + " " + frame["kernel"] + ", " + frame["busy"] + " busy"
    return summarise_errors(frame.assign(kernels=kernels), "kernels", "median", "worst")


def validate(runs: Sequence[KernelRun], held_out: bool) -> ErrorReport:
    frame = compare_all(map(KernelPredictor, _by_chip(runs)), held_out)
    remark = "Predictions are for a chip whose ranks are all busy, with no dispatch from the host."
    remarks = [remark] * (not all(run.whole_chip for run in runs))
    return ErrorReport("kernels", "Kernel times", frame, [error_table(frame)], remarks)


def calibrate(runs: Sequence[KernelRun]) -> FittedEntry:
    """Fit the profile's kernel constants, starting from those that it has on this chip."""
    if len(groups := _by_chip(runs)) > 1:
        names = ", ".join(f"{x.cluster.software.name} on {x.cluster.chip.name}" for x, *_ in groups)
        raise ScenarioError(
            f"the kernels are of {names}, and one is fitted at a time. Pick it with --system and "
            "--software."
        )
    predictor = KernelPredictor(runs)
    software, everything = predictor.software, predictor.all_runs
    present = {name: getattr(software, name) for name in predictor.typical(everything)}
    fitted = predictor.fit(present, everything)
    keys = calibrated_keys(software, fitted, runs, "kernels")
    keys["description"] = f"The {software.name} profile, fitted to measured kernels"
    keys |= {name: written(name, value) for name, value in fitted.items()}
    notes = []
    if alone := [name for name in present if name not in fitted]:
        notes.append(f"The kernels say too little about these, so they stay: {', '.join(alone)}.")
    if partly := {x.kind for x in runs} - {x.kind for x in runs if x.whole_chip}:
        notes.append(
            f"These kernels were timed only with some ranks idle: {', '.join(sorted(partly))}. "
            "In training, where all are busy, they may be slower."
        )
    changes = {x: (str(written(x, present[x])), str(keys[x])) for x in fitted}
    before, after = (predictor.compare(x, everything) for x in ({}, fitted))
    return FittedEntry(keys, before, after, changes, notes)


def refit_catalog() -> dict[Path, str]:
    """The text of each shipped profile with a generation's constants marked as fitted."""
    files: dict[Path, CatalogFile] = {}
    for runs in _by_chip(shipped_runs()):
        predictor, cluster = KernelPredictor(runs), runs[0].cluster
        path = catalog.entries("software")[cluster.software.name]
        file = files.setdefault(path, CatalogFile(path))
        for name, value in predictor.fit_afresh(predictor.all_runs).items():
            key = f"generations.{cluster.chip.generation}.{name}"
            if (source := cluster.software.sources.get(key)) and source.basis == "fitted":
                file.set(key.split("."), written(name, value))
    return {path: file.text() for path, file in files.items()}


KIND = MeasurementKind(
    name="kernels",
    title="Kernel times",
    fits="software",
    recognises=is_kernel_file,
    read=lambda path, flags: read_kernel_runs(path, system=flags.system, software=flags.software),
    error_table=error_table,
    validate=lambda runs, held_out, _: validate(runs, held_out),
    calibrate=lambda runs, *_: calibrate(runs),
    entry_name=lambda runs, _: runs[0].cluster.software.name,
    shipped={"kernels": lambda held_out, _: validate(shipped_runs(), held_out)},
    refit_catalog=lambda _: refit_catalog(),
)
