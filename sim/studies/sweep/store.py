"""The folder of a sweep, a comparison or a forecast: its tables, and each finished point."""

import hashlib
import json
import math
import numbers
import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd

from sim.inputs.scenarios.validation import validate
from sim.spec.errors import ScenarioError
from sim.spec.scenario import Scenario
from sim.studies.sweep.points import as_text
from sim.tables.columns import COLUMNS
from sim.tables.step_errors import StepErrors
from sim.tables.storage import read_json, read_parquet, replacing, write_csv, writing
from sim.tables.studies import StudyNotes, StudyRecord
from sim.version import VERSION

FORMAT_VERSION = 1

StudyKind = Literal["sweep", "forecast"]
"""A comparison is kept as a sweep."""
PointResult = dict[str, Any]
"""A point's `jobs` (by column), `summary`, `misses` (by path), `notes`, `doubts` and `error`."""

_KINDS: tuple[StudyKind, ...] = ("sweep", "forecast")
_POINT_KEYS = {"jobs", "summary", "misses", "notes", "doubts", "error"}
_HISTORY = "tables"
"""Holds every table whose rows no later one has, so that nothing is overwritten for good."""


class OtherRowsWarning(UserWarning):
    """A folder's main table lacks rows that another study has put there."""


class SavedStudy(NamedTuple):
    tables: dict[str, pd.DataFrame]
    scenarios: list[Scenario]
    """A comparison has one for each case. The first release saved none, and no notes."""
    notes: StudyNotes


def key_of(scenario: Scenario, step_errors: StepErrors) -> str:
    """A point's cache key: a hash of its resolved scenario and ultrasim's version."""
    text = scenario.model_dump_json(exclude={"sweep", "cases", "uncertain"})
    return _digest(f"{VERSION} {text} {json.dumps(step_errors)}")


def kind_in(folder: str | os.PathLike[str]) -> StudyKind | None:
    """What a folder holds, if it is a sweep or a forecast."""
    path = Path(folder).expanduser()
    found = (x for x in _KINDS if read_json(path / f"{x}.json").get("format") == f"ultrasim {x}")
    return next(found, None)


def read_study(folder: str | os.PathLike[str], kind: StudyKind) -> SavedStudy:
    path = Path(folder).expanduser()
    if kind_in(path) != kind:
        raise ScenarioError(
            f"{folder} is not a saved {kind}: it has no readable {kind}.json. "
            f"Make one with `ultrasim {kind} SCENARIO --out DIR`."
        )
    manifest = _manifest(path, kind)
    if "tables" not in manifest and not (path / "sweep.parquet").exists():
        raise ScenarioError(f"the {kind} in {folder} was stopped. Run it again to finish it.")
    names = manifest.get("tables", ["sweep"])
    scenarios, *notes = (manifest.get(key, []) for key in ("scenarios", *StudyNotes._fields))
    if not all(isinstance(x, list) for x in (names, scenarios, *notes)):
        raise ScenarioError(f"{path / f'{kind}.json'} is damaged. Run the {kind} again.")
    return SavedStudy(
        {str(name): read_parquet(_table(path, name)) for name in names},
        [validate(Scenario, data, str(path / f"{kind}.json")) for data in scenarios],
        StudyNotes(*(list(map(str, some)) for some in notes)),
    )


def read_sweep(folder: str | os.PathLike[str]) -> StudyRecord:
    """A saved sweep or comparison, with any columns that have been added since."""
    saved = read_study(folder, "sweep")
    table = saved.tables.get("sweep", pd.DataFrame())
    if not {"name", "status", "missed", "error"} <= set(table):
        raise ScenarioError(f"{Path(folder, 'sweep.parquet')} is damaged. Run the sweep again.")
    added = {column: math.nan for column in COLUMNS["jobs"] if column not in table}
    return StudyRecord(table.assign(**added), saved.scenarios, *saved.notes)


class StudyFolder:
    def __init__(self, folder: str | os.PathLike[str], kind: StudyKind) -> None:
        if not os.fspath(folder) or "\0" in os.fspath(folder):
            raise ScenarioError(f"name a folder to keep the {kind} in.")
        self.folder = Path(folder).expanduser()
        self._manifest = self.folder / f"{kind}.json"
        self._format = {"format": f"ultrasim {kind}", "format_version": FORMAT_VERSION}
        if in_use := self.folder.is_file() or any(self.folder.glob("[!.]*")):
            if kind_in(self.folder) != kind:
                raise ScenarioError(
                    f"{folder} holds something other than a {kind}, so it is left alone. "
                    "Name a new folder."
                )
            _manifest(self.folder, kind)
        with writing(folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            if not in_use:
                _write(self._manifest, self._format)
            (self.folder / "points").mkdir(exist_ok=True)

    def get(self, key: str) -> PointResult | None:
        """A finished point; None if it is missing or damaged, so that it is run again."""
        answer = read_json(self._path(key))
        return answer if answer.keys() == _POINT_KEYS else None

    def put(self, key: str, answer: PointResult) -> None:
        _write(self._path(key), answer)

    def finish(
        self,
        tables: Mapping[str, pd.DataFrame | None],
        scenarios: Sequence[Scenario],
        notes: StudyNotes,
    ) -> None:
        """Save tables as Parquet and as CSV, and remove those that are None.

        The first is the main one. Warns if the folder has had rows that it lacks.
        """
        saved = {name: _typed(table) for name, table in tables.items() if table is not None}
        main = next(iter(saved))
        with writing(self.folder):
            others = self._keep(main, saved[main])
            for name in tables.keys() - saved.keys():
                _table(self.folder, name).unlink(missing_ok=True)
                _table(self.folder, name).with_suffix(".csv").unlink(missing_ok=True)
        for name, table in saved.items():
            with replacing(_table(self.folder, name)) as path:
                table.to_parquet(path, index=False)
            with replacing(self.folder / f"{name}.csv") as path:
                write_csv(table, path)
        dumps = [scenario.model_dump(mode="json") for scenario in scenarios]
        _write(
            self._manifest,
            self._format | {"tables": [*saved], **notes._asdict(), "scenarios": dumps},
        )
        # A report shows the table that was here before.
        (self.folder / "report.html").unlink(missing_ok=True)
        if others:
            more = f", and {len(others) - 1:,} more there" if others[1:] else ""
            warnings.warn(
                f"{_table(self.folder, main)} now has only the latest rows. The folder had other "
                f"rows, which are kept in {others[0]}{more}.",
                OtherRowsWarning,
                stacklevel=3,
            )

    def _keep(self, name: str, table: pd.DataFrame) -> list[Path]:
        """Add a table to the history, in place of those whose rows it has. Returns the others.

        Each study adds its own before it looks, so of two that end at once, one sees the other.
        """
        history, main = self.folder / _HISTORY, _table(self.folder, name)
        if not history.exists() and main.exists():  # the first release kept no history
            history.mkdir(exist_ok=True)
            main.rename(_table(history, "earlier"))
        history.mkdir(exist_ok=True)
        rows = _rows(table)
        own = _table(history, f"{name}-{_digest(rows.to_csv())[:8]}")
        with replacing(own) as path:
            table.to_parquet(path, index=False)
        others = []
        for path in sorted(set(history.glob("*.parquet")) - {own}):
            with suppress(ScenarioError):  # it is damaged, or another study has just removed it
                if _has_all(rows, _rows(read_parquet(path))):
                    path.unlink(missing_ok=True)
                else:
                    others.append(path)
        return others

    def _path(self, key: str) -> Path:
        return self.folder / "points" / f"{key}.json"


def _manifest(folder: Path, kind: StudyKind) -> dict[str, Any]:
    found = read_json(folder / f"{kind}.json")
    if found.get("format_version") != FORMAT_VERSION:
        raise ScenarioError(
            f"{folder} is in format version {found.get('format_version')}, and this "
            f"ultrasim knows only version {FORMAT_VERSION}. Upgrade, or name a new folder."
        )
    return found


def _table(folder: Path, name: object) -> Path:
    return folder / f"{name}.parquet"


def _rows(table: pd.DataFrame) -> pd.DataFrame:
    """The points that ran, as text that is the same whatever type Parquet gives a column."""

    def text(value: Any) -> str:
        number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        return f"{value:.12g}" if number else str(value)

    ran = table[table["error"] == ""] if "error" in table else table
    ran = ran.drop(columns="summary.wall_s", errors="ignore").dropna(axis="columns", how="all")
    return ran.astype(object).where(ran.notna(), "").map(text)


def _has_all(rows: pd.DataFrame, others: pd.DataFrame) -> bool:
    if not set(others) <= set(rows):
        return False
    own = set(rows[others.columns].itertuples(index=False, name=None))
    return own.issuperset(others.itertuples(index=False, name=None))


def _typed(table: pd.DataFrame) -> pd.DataFrame:
    """A column of mixed or nested values becomes text, since Parquet wants one type."""

    def uniform(column: "pd.Series[Any]") -> "pd.Series[Any]":
        if column.dtype != object or set(map(type, column.dropna())) in ({str}, {bool}):
            return column
        return column.map(as_text, na_action="ignore")

    return table.assign(**{str(column): uniform(table[column]) for column in table})


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]


def _write(path: Path, data: Mapping[str, Any]) -> None:
    with replacing(path) as new:
        new.write_text(json.dumps(data), encoding="utf-8")
