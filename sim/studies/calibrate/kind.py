"""What `validate` and `calibrate` need to know about a kind of measurement."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from sim.spec.base import Progress


class MeasurementFlags(NamedTuple):
    """What the command line says about the measurements, where their files do not."""

    system: str | None = None
    software: str | None = None
    op: str | None = None
    ranks: int | None = None
    nodes: int | None = None


class ErrorReport(NamedTuple):
    """One section of a command's output."""

    name: str
    """Its runs are saved as NAME-errors.csv."""
    title: str
    runs: pd.DataFrame
    tables: list[pd.DataFrame]
    remarks: list[str]


@dataclass(frozen=True)
class FittedEntry:
    """A system or a software profile, fitted to a user's runs."""

    keys: dict[str, Any]
    """The contents of its file."""
    before: pd.DataFrame
    after: pd.DataFrame
    """The runs, as `Predictor.compare` gives them."""
    constants: dict[str, tuple[str, str]]
    """The old and the new value of each fitted constant, by its dotted path."""
    notes: list[str]


@dataclass(frozen=True, eq=False)
class MeasurementKind:
    """One kind. In `validate` and `shipped`, the bool asks for cross-validation."""

    name: str
    title: str
    fits: str
    """The scenario key whose entry it calibrates: `system` or `software`."""
    recognises: Callable[[Path], bool] | None
    """None for the kind that reads any file that no other recognises."""
    read: Callable[[Path, MeasurementFlags], tuple[Sequence[Any], list[str]]]
    """A file's runs, and notes on what was ignored."""
    error_table: Callable[[pd.DataFrame], pd.DataFrame]
    validate: Callable[[Sequence[Any], bool, Progress | None], ErrorReport]
    calibrate: Callable[[Sequence[Any], MeasurementFlags, Progress | None], FittedEntry]
    entry_name: Callable[[Sequence[Any], MeasurementFlags], str]
    """The name or the path of the entry that `calibrate` starts from."""
    shipped: Mapping[str, Callable[[bool, Progress | None], ErrorReport]]
    """Validates each shipped table of this kind, by the name that `--only` takes."""
    refit_catalog: Callable[[Progress | None], dict[Path, str]]
    """The new text of each catalog file whose constants come from those tables."""
