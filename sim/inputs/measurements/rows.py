"""What the tables of measurements share: some kinds of cell, and notes on rows left out."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from sim.inputs.files.table import BadCell, Table, TableRow
from sim.spec.errors import ScenarioError
from sim.spec.names import quote

MeasuredRun = TypeVar("MeasuredRun")

MAX_RUNS = 10_000
MOST_NAMED = 3
"""How many bad rows a message spells out."""
_FLAGS = dict.fromkeys(("1", "1.0", "true", "yes", "y", "on"), True) | dict.fromkeys(
    ("0", "0.0", "false", "no", "n", "off"), False
)


def check_length(table: Table, noun: str) -> None:
    if not 0 < (rows := len(table.rows)) <= MAX_RUNS:
        raise ScenarioError(f"{table.path} has {rows:,} {noun}. Give from 1 to {MAX_RUNS:,}.")


def positive_count(table: Table, row: TableRow, column: str, default: int | None = None) -> int:
    number = table.count(row, column)
    if (number := default if number is None else number) is None or number < 1:
        raise table.bad(row, column, "a whole number above 0")
    return number


def flag(table: Table, row: TableRow, column: str) -> bool | None:
    text = table.text(row, column)
    if text is not None and text.lower() not in _FLAGS:
        raise table.bad(row, column, "1 or 0, true or false")
    return None if text is None else _FLAGS[text.lower()]


def entry_named(table: Table, row: TableRow, column: str) -> str | None:
    """A catalog name, or a path from the table's folder."""
    text = table.text(row, column)
    is_path = text and text.lower().endswith((".yaml", ".yml", ".json"))
    return str(Path(table.path).parent / text) if text and is_path else text


def read_each_row(
    table: Table, read: Callable[[TableRow], MeasuredRun]
) -> tuple[list[MeasuredRun], list[str]]:
    """The runs, and a note on any rows that were left out. If all are, the first one's error."""
    runs, errors = [], []
    for row in table.rows:
        try:
            runs.append(read(row))
        except BadCell as error:
            errors.append(error)
    if errors and not runs:
        raise errors[0]
    return runs, left_out_note([error.message for error in errors])


def ignored_note(table: Table) -> list[str]:
    """A note on the columns that no reader knows, if there are any."""
    others = ", ".join(map(quote, table.others))
    return [f"{table.path}: these columns were ignored: {others}."] if others else []


def left_out_note(causes: list[str]) -> list[str]:
    """A note on some rows, given the place and cause of each. Empty if there are none."""
    rows = "1 row" if len(causes) == 1 else f"{len(causes):,} rows"
    among = ", among them" * (len(causes) > MOST_NAMED)
    return [f"Left out {rows}{among}: {' '.join(causes[:MOST_NAMED])}"] if causes else []
