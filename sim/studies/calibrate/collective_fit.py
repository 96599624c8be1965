"""Collectives against measurements: their errors, and systems calibrated to them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sim.fabric.arrays import Bools, Floats
from sim.inputs.files.documents import read_document
from sim.inputs.measurements.collective_runs import CollectiveRun, cluster_of, read_collective_runs
from sim.inputs.scenarios import catalog
from sim.spec.errors import ScenarioError
from sim.spec.library import HOPS, Library
from sim.spec.names import quote
from sim.studies.calibrate.collective_constants import (
    FEWEST_RUNS,
    LARGE,
    Bench,
    Constants,
    Key,
    constants_of,
    fitted,
    is_share,
    nested,
)

_MARK = "  # `ultrasim calibrate` writes the rest of this file.\n"
_GUESS_S, _GUESS_SHARE = 1e-6, 0.9
"""Where a fit starts for a constant that a library does not have yet."""


@dataclass(frozen=True)
class Fit:
    system: dict[str, Any]
    """The keys of a system file that has the fitted constants."""
    before: pd.DataFrame
    after: pd.DataFrame
    constants: dict[str, tuple[str, str]]
    """The old and the new value of each fitted constant, by its dotted path."""
    notes: list[str]


@dataclass(frozen=True)
class _Recipe:
    """How some shipped systems get their constants."""

    systems: list[str]
    borrows: list[str]
    start: Constants
    keeps: list[Key]

    def takes(self, run: CollectiveRun) -> bool:
        borrowed = run.system in self.borrows and run.chips <= cluster_of(run.system).node_chips
        return run.system in self.systems or borrowed


def shipped_runs() -> list[CollectiveRun]:
    return read_collective_runs(catalog.shipped("analysis/measurements/collectives.csv"))


def predict(runs: Sequence[CollectiveRun], cross_validated: bool = False) -> pd.DataFrame:
    """Each run beside its prediction. `error` is the signed share by which that is too slow.

    With `cross_validated`, a shipped system's series is predicted by constants fitted to the other
    series among `runs`, from the same start as the shipped constants.
    """
    times, algorithms = Bench(runs).predict()
    for recipe in _recipes() if cross_validated else ():
        rows = np.flatnonzero([recipe.takes(run) for run in runs])
        bench = Bench([runs[row] for row in rows.tolist()])
        for held_out in _folds(bench.runs, recipe):
            constants = recipe.start | fitted(bench, recipe.start, ~held_out, recipe.keeps)
            fold_times, fold_algorithms = bench.predict(constants)
            for i in np.flatnonzero(held_out).tolist():
                times[rows[i]], algorithms[rows[i]] = fold_times[i], fold_algorithms[i]
    return _frame(runs, times, algorithms)


def extrapolated(runs: Sequence[CollectiveRun], system: str, chips: int) -> pd.DataFrame:
    """A shipped system's runs on more than `chips`, predicted by a fit to those on no more."""
    recipe = next(recipe for recipe in _recipes() if system in recipe.systems)
    bench = Bench([run for run in runs if recipe.takes(run)])
    small = np.array([run.chips <= chips for run in bench.runs])
    constants = recipe.start | fitted(bench, recipe.start, small, recipe.keeps)
    return _frame(bench.runs, *bench.predict(constants))[~small].reset_index(drop=True)


def error_table(frame: pd.DataFrame, by: str = "source") -> pd.DataFrame:
    """The median error over all sizes, and the mean error from 64 MiB up."""
    error = frame["error"].abs()
    parts = frame.assign(error=error, large=error.where(frame["size_bytes"] >= LARGE))
    columns = {"rows": ("error", "size"), "median_error": ("error", "median")}
    return parts.groupby(by).agg(**columns, large_error=("large", "mean")).reset_index()


def fit(system: str, runs: Sequence[CollectiveRun]) -> Fit:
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
    bench, old = Bench(mine), constants_of(library)
    new = fitted(bench, _start(library))
    before, after = _frame(mine, *bench.predict()), _frame(mine, *bench.predict(old | new))
    notes = []
    if len(runs) > len(mine):
        notes.append(f"{len(runs) - len(mine):,} runs on other systems were left out.")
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
    files = ", ".join(dict.fromkeys(run.source for run in mine))
    source = {"basis": "fitted", "source": f"To {len(mine):,} collectives in {files}."}
    keys: dict[str, Any] = {
        "description": f"{system}, with its collectives calibrated",
        "base": name or str(Path(system).resolve()),
        "library": nested({key: _written(key, value) for key, value in new.items()}),
        "sources": {".".join(("library", *key)): dict(source) for key in new},
    }
    changes = {
        ".".join(key): (_written(key, old.get(key, "efficiency" in key)), _written(key, value))
        for key, value in new.items()
    }
    return Fit(keys, before, after, changes, notes)


def refit_catalog() -> dict[Path, str]:
    """The text of each shipped system that has fitted constants, with those made again."""
    runs, texts = shipped_runs(), {}
    for recipe in _recipes():
        bench = Bench([run for run in runs if recipe.takes(run)])
        constants = fitted(bench, recipe.start, keeps=recipe.keeps)
        for system in recipe.systems:
            path = catalog.entries("system")[system]
            head, mark, _ = path.read_text("utf-8").partition(_MARK)
            if mark:
                texts[path] = head + mark + _as_yaml(recipe.start, constants)
    return texts


def _recipes() -> list[_Recipe]:
    document = read_document(catalog.shipped("analysis/measurements/collective_fits.yaml"))
    starts = {
        name: {key: x for key, x in constants_of(Library.model_validate(keys)).items() if x}
        for name, keys in document["starts"].items()
    }
    return [
        _Recipe(
            entry["systems"],
            entry.get("borrows", []),
            {key: x for name in entry["start"] for key, x in starts[name].items()},
            [tuple(path.split(".")) for path in entry.get("keeps", [])],
        )
        for entry in document["fits"]
    ]


def _folds(runs: Sequence[CollectiveRun], recipe: _Recipe) -> Iterator[Bools]:
    for series in dict.fromkeys(run.series for run in runs if run.system in recipe.systems):
        yield np.array([run.series == series and run.system in recipe.systems for run in runs])


def _start(library: Library) -> Constants:
    """The library's constants, with guesses for those that it leaves at their ideal."""
    start: Constants = {("launch",): _GUESS_S}
    for name in library.protocols or ["fitted"]:
        start |= {("protocols", name, "step", hop): _GUESS_S for hop in HOPS}
        start |= {("protocols", name, "efficiency", hop): _GUESS_SHARE for hop in HOPS}
    return start | {key: value for key, value in constants_of(library).items() if value}


def _written(key: Key, value: float) -> str:
    if is_share(key):
        return f"{value * 100:.4g}%"
    return f"{value * 1e6:.6g} us"


def _as_yaml(start: Constants, found: Constants) -> str:
    """A library's constants, one a line. Those that were not fitted say so."""

    def lines(tree: dict[str, Any], indent: str) -> Iterator[str]:
        for key, value in tree.items():
            if isinstance(value, dict):
                yield f"{indent}{key}:\n"
                yield from lines(value, indent + "  ")
            else:
                yield f"{indent}{key}: {value}\n"

    texts = {
        key: _written(key, value) + "  # not fitted" * (key not in found)
        for key, value in (start | found).items()
    }
    return "".join(lines(nested(texts), "  "))


def _frame(runs: Sequence[CollectiveRun], times: Floats, algorithms: list[str]) -> pd.DataFrame:
    columns = ("series", "source", "system", "op", "chips", "size_bytes", "time_s")
    frame = pd.DataFrame({name: [getattr(run, name) for run in runs] for name in columns})
    return frame.assign(predicted_s=times, error=times / frame["time_s"] - 1, algorithm=algorithms)
