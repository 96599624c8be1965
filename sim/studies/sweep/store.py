"""A sweep's folder: the table, and each finished point under a key made from its scenario."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import pandas as pd

from sim.spec.errors import ScenarioError
from sim.spec.scenario import Scenario
from sim.studies.sweep.points import as_text
from sim.tables.storage import replacing, write_csv, writing
from sim.version import VERSION

FORMAT_VERSION = 1
_MANIFEST = "sweep.json"
_FORMAT = "ultrasim sweep"


def key_of(scenario: Scenario) -> str:
    """A point's cache key: a hash of its resolved scenario and ultrasim's version."""
    text = scenario.model_dump_json(exclude={"sweep", "cases"})
    return hashlib.sha256(f"{VERSION} {text}".encode()).hexdigest()[:32]


class SweepFolder:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser()
        manifest = self.folder / _MANIFEST
        if self.folder.is_file() or any(self.folder.glob("[!.]*")):
            found = _read(manifest)
            if found.get("format") != _FORMAT:
                raise ScenarioError(
                    f"{folder} holds something other than a sweep, so it is left alone. "
                    "Name a new folder."
                )
            if found.get("format_version") != FORMAT_VERSION:
                raise ScenarioError(
                    f"{folder} is in format version {found.get('format_version')}, and this "
                    f"ultrasim knows only version {FORMAT_VERSION}. Upgrade, or name a new folder."
                )
        with writing(folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            _write(manifest, {"format": _FORMAT, "format_version": FORMAT_VERSION})
            (self.folder / "points").mkdir(exist_ok=True)

    def get(self, key: str) -> dict[str, Any] | None:
        """A finished point; None if it is missing or damaged, so that it is run again."""
        answer = _read(self._path(key))
        return answer if answer.keys() == {"jobs", "summary", "missed", "error"} else None

    def put(self, key: str, answer: dict[str, Any]) -> None:
        _write(self._path(key), answer)

    def write(self, name: str, table: pd.DataFrame | None) -> None:
        """Save a table as Parquet and as CSV, or remove an earlier one if there is none."""
        parquet, csv = (self.folder / f"{name}.{suffix}" for suffix in ("parquet", "csv"))
        if table is None:
            parquet.unlink(missing_ok=True)
            csv.unlink(missing_ok=True)
            return
        table = table.assign(**{str(column): _uniform(table[column]) for column in table})
        with replacing(parquet) as path:
            table.to_parquet(path, index=False)
        with replacing(csv) as path:
            write_csv(table, path)

    def _path(self, key: str) -> Path:
        return self.folder / "points" / f"{key}.json"


def _uniform(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """A column of mixed or nested values becomes text, since Parquet wants one type."""
    if column.dtype != object or set(map(type, column.dropna())) in ({str}, {bool}):
        return column
    return column.map(as_text, na_action="ignore")


def _read(path: Path) -> dict[str, Any]:
    try:
        data = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


def _write(path: Path, data: dict[str, Any]) -> None:
    with replacing(path) as new:
        new.write_text(json.dumps(data), encoding="utf-8")
