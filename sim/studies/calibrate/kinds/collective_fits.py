"""How the shipped systems get their library's constants, as collective_fits.yaml says."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim.inputs.files.documents import read_document
from sim.inputs.measurements.collective_runs import CollectiveRun, cluster_of, read_collective_runs
from sim.inputs.scenarios import catalog
from sim.spec.library import Library
from sim.studies.calibrate.catalog_files import CatalogFile
from sim.studies.calibrate.kinds.collective_predictor import CollectivePredictor
from sim.studies.calibrate.kinds.collective_times import (
    TUNABLE_KEYS,
    LibraryConstants,
    LibraryPath,
    constants_of,
    written,
)


def shipped_runs() -> list[CollectiveRun]:
    return read_collective_runs(catalog.shipped("analysis/measurements/collectives.csv"))[0]


def shipped_constants(system: str) -> LibraryConstants:
    """Those that are not 0."""
    return _above_zero(cluster_of(system).library)


@dataclass(frozen=True)
class ShippedFit:
    """An entry of collective_fits.yaml, which says what its fields mean."""

    systems: list[str]
    borrows: list[str]
    start: LibraryConstants
    copies: Mapping[str, list[str]]
    keeps: list[str]
    only: list[str]
    lends: Mapping[str, list[str]]

    def takes(self, run: CollectiveRun) -> bool:
        borrowed = run.system in self.borrows and run.chips <= cluster_of(run.system).node_chips
        return run.system in self.systems or borrowed

    def predictor(
        self,
        runs: Sequence[CollectiveRun],
        constants_on: Callable[[str], LibraryConstants] = shipped_constants,
    ) -> CollectivePredictor:
        """`constants_on` gives the constants of a system that this fit `copies` from."""
        start = dict(self.start)
        for system, names in self.copies.items():
            start |= _among(constants_on(system), names)
        free = _among(start, self.only or TUNABLE_KEYS).keys() - _among(start, self.keeps).keys()
        taken = [run for run in runs if self.takes(run)]
        return CollectivePredictor(taken, start, start.keys() - free, self.systems)


def shipped_fits() -> list[ShippedFit]:
    document = read_document(catalog.shipped("analysis/measurements/collective_fits.yaml"))
    starts = {
        name: _above_zero(Library.model_validate(keys)) for name, keys in document["starts"].items()
    }
    return [
        ShippedFit(
            entry["systems"],
            entry.get("borrows", []),
            {key: x for name in entry["start"] for key, x in starts[name].items()},
            entry.get("copies", {}),
            entry.get("keeps", []),
            entry.get("only", []),
            entry.get("lends", {}),
        )
        for entry in document["fits"]
    ]


def refit_catalog() -> dict[Path, str]:
    """The text of each shipped system that has fitted constants, with those made again."""
    runs = shipped_runs()
    made: dict[str, LibraryConstants] = {}
    texts: dict[Path, str] = {}
    for shipped in shipped_fits():
        predictor = shipped.predictor(runs, made.__getitem__)
        start = predictor.typical(predictor.all_runs)
        fitted = predictor.fit(start, predictor.all_runs)
        made |= dict.fromkeys(shipped.systems, start | fitted)
        holds = dict.fromkeys(shipped.systems, shipped.only or TUNABLE_KEYS) | dict(shipped.lends)
        for system, names in holds.items():
            path = catalog.entries("system")[system]
            own = fitted if system in shipped.systems else {}
            if text := _rewritten(path, _among(start | fitted, names), own):
                texts[path] = text
    return texts


def _rewritten(path: Path, constants: LibraryConstants, fitted: LibraryConstants) -> str | None:
    """A system's file with these constants in place of its own; None if it inherits them all."""
    file = CatalogFile(path)
    library: dict[str, Any] = file.keys.get("library", {})
    if not (own := library.keys() & set(TUNABLE_KEYS)):
        return None
    for key in own:
        del library[key]
    for name, value in constants.items():
        file.set(("library", *name), written(name, value), "" if name in fitted else "not fitted")
    return file.text()


def _above_zero(library: Library) -> LibraryConstants:
    return {path: value for path, value in constants_of(library).items() if value}


def _among(constants: LibraryConstants, names: Iterable[str]) -> LibraryConstants:
    """Those at or under these dotted paths."""
    roots: list[LibraryPath] = [tuple(name.split(".")) for name in names]
    return {
        path: value
        for path, value in constants.items()
        if any(path[: len(root)] == root for root in roots)
    }
