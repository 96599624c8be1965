"""Results on disk: a folder of Parquet tables, the resolved scenario and a manifest."""

import errno
import json
import math
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sim.spec.errors import ScenarioError
from sim.spec.names import quote
from sim.tables.columns import COLUMNS, frame
from sim.tables.record import Record

FORMAT_VERSION = 1
MANIFEST = "result.json"
SCENARIO = "scenario.json"

_FORMAT = "ultrasim result"
_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_DERIVED = {"report.html", "trace.json"}
"""Files that other commands make from a result, and that a new result makes stale."""


def save(record: Record, folder: str | os.PathLike[str], csv: bool = False) -> Path:
    """Write a result. It is atomic: the folder ends with all of it, or is left as it was."""
    target = check_destination(folder)
    with writing(folder):
        target.parent.mkdir(parents=True, exist_ok=True)
    with writing(folder), _scratch(target) as scratch:
        new = scratch / "new"
        new.mkdir()
        for name, table in record.tables.items():
            table.to_parquet(new / f"{name}.parquet", index=False)
            if csv:
                write_csv(table, new / f"{name}.csv")
        (new / SCENARIO).write_text(record.scenario.model_dump_json(indent=1), encoding="utf-8")
        manifest = {
            "format": _FORMAT,
            "format_version": FORMAT_VERSION,
            "summary": plain_data(record.summary),
            "notes": record.notes,
            "tables": list(record.tables),
        }
        (new / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
        _keep_other_files(target, new)
        _swap(new, target, scratch / "old")
    return Path(folder)


def check_destination(folder: str | os.PathLike[str]) -> Path:
    """The real path of a folder that a result may be saved to: new, empty or a result."""
    if not os.fspath(folder) or "\0" in os.fspath(folder):
        raise ScenarioError("name a folder to save the result in.")
    target = Path(folder).expanduser().resolve()
    if target.exists() and not target.is_dir():
        raise ScenarioError(f"{folder} is a file. Name a new folder to save the result in.")
    if target.exists() and any(target.iterdir()):
        try:
            _manifest(target, folder)
        except _NotAResult:
            raise ScenarioError(
                f"{folder} holds files and is not a saved result, so it is left alone. "
                "Name a new folder."
            ) from None
    if Path.cwd().is_relative_to(target):
        raise ScenarioError(
            f"saving would replace {folder}, which you are working in. Name a folder inside it."
        )
    return target


def read(
    folder: str | os.PathLike[str],
) -> tuple[dict[str, Any], dict[str, pd.DataFrame], list[str]]:
    """The summary, the tables and the notes of a saved result. An older one has fewer tables."""
    path = Path(folder).expanduser()
    manifest = _manifest(path, folder)
    saved = (name for name in COLUMNS if name in manifest["tables"])
    tables = {name: _conformed(read_parquet(path / f"{name}.parquet"), name) for name in saved}
    return manifest["summary"], tables, manifest["notes"]


def read_json(path: Path) -> dict[str, Any]:
    """The mapping in a JSON file; empty if the file is missing or damaged."""
    try:
        data = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


def read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow

    try:
        return pd.read_parquet(path)
    except (OSError, ValueError, pyarrow.ArrowException):
        raise ScenarioError(f"{path} is missing or damaged. Run the scenario again.") from None


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    safe = table.rename(columns=_escape_formula)
    for column in safe.columns:
        if safe[column].dtype.kind == "O":
            safe[column] = safe[column].map(_escape_formula, na_action="ignore")
    safe.to_csv(path, index=False)


def write_text(path: str | os.PathLike[str], text: str) -> Path:
    """Write a text file atomically."""
    if "\0" in os.fspath(path):
        raise ScenarioError(f"cannot write {quote(os.fspath(path))}. Name a file in a folder.")
    with replacing(Path(path).expanduser()) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")
    return Path(path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file to write, which atomically replaces `path` if the block succeeds."""
    with writing(path), _scratch(path) as scratch:
        yield scratch / path.name
        os.replace(scratch / path.name, path)


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[None]:
    """Report a failed write under the name that the user gave, not that of a scratch file."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        advice = "Free some space there, or write elsewhere" if full else "Check the path"
        raise ScenarioError(f"cannot write {path}: {cause}. {advice}.") from None


def plain_data(value: Any) -> Any:
    """Values from tables as JSON holds them, with None for what is missing or infinite."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(item) for item in value]
    if isinstance(value, np.generic):
        return plain_data(value.item())
    if value is pd.NaT or value is pd.NA:
        return None
    return value.isoformat() if isinstance(value, pd.Timestamp) else value


class _NotAResult(ScenarioError):
    pass


def _manifest(path: Path, label: object) -> dict[str, Any]:
    manifest = read_json(path / MANIFEST)
    if manifest.get("format") != _FORMAT:
        raise _NotAResult(
            f"{label} is not a saved result: it has no readable {MANIFEST}. "
            "Make one with `ultrasim run SCENARIO --out DIR`."
        )
    if (version := manifest.get("format_version")) != FORMAT_VERSION:
        raise ScenarioError(
            f"{label} was saved in format version {version}, and this ultrasim knows only version "
            f"{FORMAT_VERSION}. Upgrade to a newer ultrasim, or use another folder."
        )
    shapes = {"summary": dict, "notes": list, "tables": list}
    if not all(isinstance(manifest.get(key), shape) for key, shape in shapes.items()) or not all(
        isinstance(name, str) for name in manifest["tables"]
    ):
        raise _NotAResult(f"{Path(str(label), MANIFEST)} is damaged. Run the scenario again.")
    return manifest


def _conformed(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """A table with today's columns and types: Parquet forgets some, and releases add columns."""
    columns = {
        column: table[column].astype(object).where(table[column].notna(), None).tolist()
        if dtype == "object"
        else table[column].to_numpy()
        for column, dtype in COLUMNS[name].items()
        if column in table
    }
    try:
        known = frame(name, columns)
    except (TypeError, ValueError):
        raise ScenarioError(f"{name}.parquet is damaged. Run the scenario again.") from None
    return known.assign(**{str(column): table[column] for column in table if column not in known})


def _escape_formula(cell: Any) -> Any:
    risky = isinstance(cell, str) and (
        cell.lstrip().startswith(_FORMULA_STARTS) or cell.startswith(("\t", "\r"))
    )
    return f"'{cell}" if risky else cell


@contextmanager
def _scratch(beside: Path) -> Iterator[Path]:
    """A hidden folder on the same file system, so that renaming out of it is atomic."""
    scratch = Path(tempfile.mkdtemp(prefix=f".{beside.name[:40]}.", dir=beside.parent))
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _keep_other_files(old: Path, new: Path) -> None:
    """Copy whatever the user has put in a result's folder into the one that replaces it."""
    ours = {f"{name}.{suffix}" for name in COLUMNS for suffix in ("parquet", "csv")}
    ours |= {MANIFEST, SCENARIO, *_DERIVED}
    if old.exists():
        shutil.copytree(
            old,
            new,
            symlinks=True,
            ignore=lambda folder, _: ours if Path(folder) == old else (),
            dirs_exist_ok=True,
        )


def _swap(new: Path, target: Path, old: Path) -> None:
    try:
        if target.exists():
            target.rename(old)
        new.rename(target)
    except BaseException:
        if old.exists() and not target.exists():
            old.rename(target)
        raise
