"""The shipped tables of training steps: which profile is fitted to which, and how it is checked."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from sim.inputs.measurements.step_runs import StepRun, read_step_runs
from sim.inputs.scenarios import catalog
from sim.spec.base import Progress
from sim.studies.calibrate.catalog_files import CatalogFile
from sim.studies.calibrate.kind import ErrorReport, MeasurementKind
from sim.studies.calibrate.kinds import published_dispatches, steps
from sim.studies.calibrate.kinds.step_predictor import StepPredictor, fitted_paths
from sim.studies.calibrate.predictor import compare_all, ticker
from sim.studies.calibrate.profiles import (
    by_profile,
    software_of,
    with_constants,
    with_software,
    written,
)


class _StepTable(NamedTuple):
    title: str
    held_out_by: Callable[[StepRun], str] | None
    """None if its runs are too few for that, or nothing is fitted to them."""
    fitted: bool = True


def _model(run: StepRun) -> str:
    return run.model


def _size(run: StepRun) -> str:
    return f"{run.scenario.cluster.chips} chips"


_TRAINIUM, _EXPERTS = "training_trainium", "training_moe"
_TABLES = {
    _TRAINIUM: _StepTable("Step times on Trainium2", None),
    "training": _StepTable("Step times", _model),
    "training_large": _StepTable("Step times at size", _size),
    _EXPERTS: _StepTable("Mixtures of experts", _model),
    "layouts": _StepTable("Many layouts of the same jobs", _model),
    "memory": _StepTable("Peak memory on Trainium2, to which nothing is fitted", None, False),
}
_OTHER_STACKS = ("megatron-2024", "llama3")
"""These sources ran stacks that have no profile. They are predicted with the nearest one, and
count in its errors, but would drag its constants away from its own runs."""
_UNKNOWN_DISPATCHER = ("dgxc-2505", "dgxc-2505-gb200", "bridge-h100", "bridge-blackwell")
"""These do not say how their tokens travel. They are reported, and count in no profile."""


def shipped_runs(tables: Iterable[str]) -> list[StepRun]:
    paths = (catalog.shipped(f"analysis/measurements/{table}.csv") for table in tables)
    return [run for path in paths for run in read_step_runs(path)[0]]


def _fitted_runs() -> dict[StepRun, str]:
    """Each run of the tables to which profiles are fitted, with its table."""
    fitted = (name for name, table in _TABLES.items() if table.fitted)
    runs = ((run, name) for name in fitted for run in shipped_runs([name]))
    return {run: name for run, name in runs if run.source not in _UNKNOWN_DISPATCHER}


def _predictor(
    runs: Sequence[StepRun], tick: Callable[[], None], groups: Sequence[str | None] | None = None
) -> StepPredictor:
    """It fits those constants that the profile's own file marks, but not to kernels."""
    software = software_of(runs[0])
    own = catalog.document("software", software.name).get("sources", {})
    generations = {f"generations.{run.scenario.cluster.chip.generation}" for run in runs}
    paths = [
        path
        for path in fitted_paths(software)
        if own.get(path, {}).get("basis") == "fitted"
        and path.rpartition(".")[0] in ("", *generations)
    ]
    return StepPredictor(runs, tick, groups, paths, _OTHER_STACKS + _UNKNOWN_DISPATCHER)


def validate(name: str, held_out: bool, progress: Progress | None) -> ErrorReport:
    table, runs = _TABLES[name], shipped_runs([name])
    if name == _TRAINIUM:
        runs = [_under_its_system_s_profile(run) for run in runs] + runs
    if not (held_out and table.held_out_by):
        frame = steps.predict(runs, progress=progress)
    else:
        others = [run for run, source in _fitted_runs().items() if source not in (name, _EXPERTS)]
        groups = [group for group in by_profile(runs + others) if group[0] in runs]
        tick = ticker(progress, "Replaying measured runs", sum(map(len, groups)) + len(runs))
        labels = {run: table.held_out_by(run) for run in runs}
        predictors = (_predictor(x, tick, [labels.get(run) for run in x]) for x in groups)
        frame = compare_all(predictors, cross_validated=True)
        frame = frame[frame["held_out_s"].notna()].reset_index(drop=True)
    found = steps.report(frame)._replace(name=name, title=table.title)
    if name == _TRAINIUM:
        found.remarks[:1] = [
            "neuron is fitted to none of these. The other profiles are fitted to their own runs, "
            "which are too few to validate them."
        ]
    if name == "training_large":
        found.remarks.append(_jitter_remark())
    return found


def _under_its_system_s_profile(run: StepRun) -> StepRun:
    software = run.scenario.cluster.software
    return replace(with_software(run, software), source=f"{run.source}, under {software.name}")


def _jitter_remark() -> str:
    spread = pd.read_csv(catalog.shipped("analysis/measurements/jitter.csv"))
    excess = spread["mean_over_median"] - 1
    return (
        f"MLPerf's times are medians. Over {spread['steps'].sum():,} of its steps, a run's mean is "
        f"{excess.min():.2%} to {excess.max():.2%} above its median."
    )


def refit_profiles(names: Iterable[str], progress: Progress | None = None) -> dict[Path, str]:
    """The text of these shipped profiles, with their constants and their errors made again."""
    tables, texts = _fitted_runs(), {}
    trainium = [run for run, table in tables.items() if table == _TRAINIUM]
    tick = ticker(progress, "Fitting software profiles", 2 * len(tables))
    found: dict[str, dict[str, float]] = {}
    for name in sorted(names, key=lambda name: "base" in catalog.document("software", name)):
        runs = [x for x in tables if x.sound and software_of(x).name == name]
        if not runs:
            continue
        own = catalog.document("software", name)
        inherited = {k: x for k, x in found.get(own.get("base"), {}).items() if k not in own}
        software = with_constants(software_of(runs[0]), inherited)
        file = CatalogFile(path := catalog.entries("software")[name])
        predictor = _predictor([with_software(run, software) for run in runs], tick)
        start = predictor.typical(predictor.all_runs)
        fitted = found[name] = start | predictor.fit_twice(start)
        for key, value in fitted.items():
            file.set(key.split("."), written(key, value))
        file.set(["measured_on"], steps.largest_runs(runs))

        by = [_TABLES[tables[run]].held_out_by for run in runs]
        errors = []
        if all(by):
            folds = [label(run) for label, run in zip(by, runs, strict=True) if label]
            errors.append(steps.error_keys(runs, predictor.held_out_ratios(start, folds)))
        if _runs_on(trainium, name):
            # Nothing can be held out, so the range spans what every public stack reaches.
            others = _predictor([with_software(run, software) for run in trainium], tick)
            ratios = 1 / (1 + others.compare(fitted, others.all_runs)["error"].to_numpy())
            errors.append(steps.error_keys(trainium, ratios))
        for key, by_chip in chain.from_iterable(keys.items() for keys in errors):
            for chip, error in by_chip.items():
                file.set([key, chip], error)
        texts[path] = file.text()
    return texts


def _runs_on(runs: Sequence[StepRun], profile: str) -> bool:
    """Whether this is the profile of one of these runs, or of their system."""
    return any(profile in (software_of(x).name, x.scenario.cluster.software.name) for x in runs)


KIND = MeasurementKind(
    name="steps",
    title="Step times",
    fits="software",
    recognises=None,
    read=lambda path, flags: read_step_runs(path, system=flags.system, software=flags.software),
    error_table=steps.error_table,
    validate=lambda runs, held_out, progress: steps.report(steps.predict(runs, held_out, progress)),
    calibrate=lambda runs, _, progress: steps.calibrate(runs, progress),
    entry_name=lambda runs, _: software_of(runs[0]).name,
    shipped={table: partial(validate, table) for table in _TABLES}
    | {published_dispatches.TABLE: lambda _, progress: published_dispatches.validate(progress)},
    refit_catalog=lambda progress: refit_profiles(catalog.entries("software"), progress),
)
