"""Measured collectives: their errors, and systems fitted to them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sim.inputs.measurements.collective_runs import (
    CollectiveRun,
    cluster_of,
    is_collective_file,
    read_collective_runs,
)
from sim.inputs.scenarios import catalog
from sim.spec.errors import ScenarioError
from sim.spec.library import HOPS, Library
from sim.spec.names import quote
from sim.studies.calibrate.error_tables import summarise_errors
from sim.studies.calibrate.kind import ErrorReport, FittedEntry, MeasurementFlags, MeasurementKind
from sim.studies.calibrate.kinds.collective_fits import refit_catalog, shipped_fits, shipped_runs
from sim.studies.calibrate.kinds.collective_predictor import (
    FEWEST_RUNS,
    LARGE_BYTES,
    CollectivePredictor,
)
from sim.studies.calibrate.kinds.collective_times import (
    LibraryConstants,
    constants_of,
    nested,
    written,
)
from sim.studies.calibrate.predictor import compare_all

_GUESS_S, _GUESS_SHARE = 1e-6, 0.9
"""Where a fit starts for a constant that a library does not have yet."""


def predict(runs: Sequence[CollectiveRun], cross_validated: bool = False) -> pd.DataFrame:
    """Each run beside its prediction. `error` is the signed share by which that is too slow.

    With `cross_validated`, a shipped system's series is predicted by constants fitted to the other
    series among `runs`, from the same start as the shipped constants.
    """
    frame = compare_all([CollectivePredictor(runs)], cross_validated=False)
    for shipped in shipped_fits() if cross_validated else ():
        if any(run.system in shipped.systems and run.fittable for run in runs):
            held_out = shipped.predictor(runs).hold_out()
            rows = np.flatnonzero([shipped.takes(run) for run in runs])[held_out.index]
            frame.update(held_out.set_axis(rows)[["predicted_s", "error", "algorithm"]])
    return frame


def extrapolated(runs: Sequence[CollectiveRun], system: str, chips: int) -> pd.DataFrame:
    """A shipped system's runs on more than `chips`, predicted by a fit to those on no more."""
    predictor = next(x for x in shipped_fits() if system in x.systems).predictor(runs)
    small = np.array([run.chips <= chips for run in predictor.runs])
    return predictor.compare(predictor.fit_afresh(small), ~small)


def error_table(frame: pd.DataFrame, by: str = "source") -> pd.DataFrame:
    """The median error over all sizes, and the mean error from 64 MiB up."""
    large = frame["error"].where(frame["size_bytes"] >= LARGE_BYTES)
    table = summarise_errors(frame, by, "median").rename(columns={"runs": "rows"})
    table["large_error"] = summarise_errors(frame.assign(error=large), by, "mean")["mean_error"]
    return table.sort_values(by, ignore_index=True)


def validate(runs: Sequence[CollectiveRun], held_out: bool) -> ErrorReport:
    frame = predict(runs, held_out)
    title = "Collective times" + (", each series held out" if held_out else "")
    remarks = [f"The median over all sizes is {frame['error'].abs().median():.1%}."]
    return ErrorReport("collectives", title, frame, [error_table(frame)], remarks)


def calibrate(system: str, runs: Sequence[CollectiveRun]) -> FittedEntry:
    """Fit a system's constants to runs on it, starting from those that it has."""
    library = cluster_of(system).library
    name = catalog.find("system", system) if not Path(system).is_file() else None
    mine = [
        replace(run, system=system)
        for run in runs
        if run.system == system or (name and catalog.find("system", run.system) == name)
    ]
    if not mine:
        others = ", ".join(dict.fromkeys(run.system for run in runs))
        raise ScenarioError(f"none of the runs is on {quote(system)}. They are on: {others}.")
    predictor, old = CollectivePredictor(mine), constants_of(library)
    new = predictor.fit(_start(library), predictor.all_runs)
    before, after = (predictor.compare(x, predictor.all_runs) for x in ({}, old | new))
    notes = []
    if len(runs) > len(mine):
        notes.append(f"{len(runs) - len(mine):,} runs on other systems were left out.")
    if unfittable := sum(not run.fittable for run in mine):
        notes.append(f"{unfittable:,} runs of grade C are reported, but were not fitted.")
    if alone := [".".join(key) for key, value in old.items() if value and key not in new]:
        notes.append(
            f"Too little data to fit these, so they are left alone: {', '.join(alone)}. "
            f"A constant needs {FEWEST_RUNS} runs that depend on it."
        )
    elif not new:
        notes.append(f"Too little data: a constant needs {FEWEST_RUNS} runs that depend on it.")
    if error_table(after.assign(source=""))["large_error"].max() > 0.15:
        notes.append(
            "Large sizes are still more than 15% off. Check that the system's links, and the "
            "ranks and nodes, are those of the runs."
        )
    files = ", ".join(dict.fromkeys(run.source for run in mine if run.fittable))
    source = {"basis": "fitted", "source": f"To {len(mine) - unfittable:,} collectives in {files}."}
    keys: dict[str, Any] = {
        "description": f"{system}, with its collectives calibrated",
        "base": name or str(Path(system).resolve()),
        "library": nested({key: written(key, value) for key, value in new.items()}),
        "sources": {".".join(("library", *key)): dict(source) for key in new},
    }
    changes = {
        ".".join(key): (written(key, old.get(key, "efficiency" in key)), written(key, value))
        for key, value in new.items()
    }
    return FittedEntry(keys, before, after, changes, notes)


def _start(library: Library) -> LibraryConstants:
    """The library's constants, with guesses for those that it leaves at their ideal."""
    start: LibraryConstants = {("launch",): _GUESS_S}
    for name in library.protocols or ["fitted"]:
        start |= {("protocols", name, "step", hop): _GUESS_S for hop in HOPS}
        start |= {("protocols", name, "efficiency", hop): _GUESS_SHARE for hop in HOPS}
    return start | {key: value for key, value in constants_of(library).items() if value}


def _system_of(runs: Sequence[CollectiveRun], flags: MeasurementFlags) -> str:
    names = list(dict.fromkeys(run.system for run in runs))
    if flags.system is None and len(names) > 1:
        raise ScenarioError(
            f"the runs are on {', '.join(names)}, and one system is fitted at a time. "
            "Pick it with --system."
        )
    return flags.system or names[0]


def _read(path: Path, flags: MeasurementFlags) -> tuple[list[CollectiveRun], list[str]]:
    return read_collective_runs(
        path, system=flags.system, op=flags.op, ranks=flags.ranks, nodes=flags.nodes
    )


KIND = MeasurementKind(
    name="collectives",
    title="Collective times",
    fits="system",
    recognises=is_collective_file,
    read=_read,
    error_table=error_table,
    validate=lambda runs, held_out, _: validate(runs, held_out),
    calibrate=lambda runs, flags, _: calibrate(_system_of(runs, flags), runs),
    entry_name=_system_of,
    shipped={"collectives": lambda held_out, _: validate(shipped_runs(), held_out)},
    refit_catalog=lambda _: refit_catalog(),
)
