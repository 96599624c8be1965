"""Predictions held against measurements of every kind."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from sim.inputs.measurements.collective_runs import CollectiveRun
from sim.inputs.measurements.serving_runs import InferenceRun
from sim.inputs.measurements.step_runs import StepRun
from sim.spec.base import Progress
from sim.spec.errors import ScenarioError
from sim.spec.names import choose
from sim.studies.calibrate import collective_fit, serving_fit, step_accuracy
from sim.studies.calibrate.measurements import Measurements
from sim.tables.storage import replacing, write_csv


class Section(NamedTuple):
    """What was found for one kind of measurement."""

    name: str
    title: str
    runs: pd.DataFrame
    """One row for each measurement."""
    tables: list[pd.DataFrame]
    remarks: list[str]


def validate(measured: Measurements, held_out: bool, progress: Progress | None) -> list[Section]:
    sections = []
    if measured.collectives:
        sections.append(_collectives(measured.collectives, held_out))
    if measured.steps:
        sections.append(_steps("steps", "Step times", measured.steps, held_out, progress))
    if measured.inference:
        sections.append(_inference(measured.inference, held_out, progress))
    return sections


def validate_shipped(
    only: Iterable[str] | None, held_out: bool, progress: Progress | None
) -> list[Section]:
    """A section for each shipped table, or for those named."""
    try:
        names = [choose(name, _SHIPPED, "table") for name in only or _SHIPPED]
    except ValueError as error:
        raise ScenarioError(str(error)) from None
    return [_SHIPPED[name](held_out, progress) for name in dict.fromkeys(names)]


def save(sections: Sequence[Section], folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{section.name}-errors.csv" for section in sections]
    for section, path in zip(sections, paths, strict=True):
        with replacing(path) as scratch:
            write_csv(section.runs, scratch)
    return paths


def _steps(
    name: str, title: str, runs: Sequence[StepRun], held_out: bool, progress: Progress | None
) -> Section:
    frame = step_accuracy.predict(runs, cross_validated=held_out, progress=progress)
    errors = step_accuracy.error_table(frame)
    remarks = []
    if len(errors) > 1:
        remarks.append(f"The mean over sources is {errors['mean_error'].mean():.1%}.")
        if held_out:
            remarks[0] += f" Held out, it is {errors['mean_held_out_error'].mean():.1%}."
    if overflowing := list(frame["run"][~frame["fits"]]):
        listed = ", ".join(overflowing[:8]) + (", ..." if len(overflowing) > 8 else "")
        remarks.append(f"These ran, but would be refused as out of memory: {listed}.")
    return Section(name, title, frame, [errors, step_accuracy.ranking_table(frame)], remarks)


def _shipped_steps(name: str, title: str, held_out: bool, progress: Progress | None) -> Section:
    runs = step_accuracy.shipped_runs([name])
    return _steps(name, title, runs, held_out and name in step_accuracy.FITTED_TABLES, progress)


def _collectives(runs: list[CollectiveRun], held_out: bool) -> Section:
    frame = collective_fit.predict(runs, cross_validated=held_out)
    title = "Collective times" + (", each series held out" if held_out else "")
    sizes = frame["error"].abs()
    remarks = [f"The median over all sizes is {sizes.median():.1%}."]
    return Section("collectives", title, frame, [collective_fit.error_table(frame)], remarks)


def _inference(runs: list[InferenceRun], held_out: bool, progress: Progress | None) -> Section:
    frame = serving_fit.predict(runs, cross_validated=held_out, progress=progress)
    return Section("inference", "Serving times", frame, [serving_fit.error_table(frame)], [])


_SHIPPED: dict[str, Callable[[bool, Progress | None], Section]] = {
    "training": partial(_shipped_steps, "training", "Step times"),
    "training_moe": partial(
        _shipped_steps, "training_moe", "Mixtures of experts, to which nothing is fitted"
    ),
    "layouts": partial(_shipped_steps, "layouts", "Many layouts of the same jobs"),
    "collectives": lambda held_out, _: _collectives(collective_fit.shipped_runs(), held_out),
    "inference": lambda *options: _inference(serving_fit.shipped_runs(), *options),
}
