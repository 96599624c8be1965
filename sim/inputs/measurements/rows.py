"""What the tables of measurements share: some kinds of cell, and notes on rows left out."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from sim.inputs.files.table import BadCell, Table, TableRow

MeasuredRun = TypeVar("MeasuredRun")

_MOST_NAMED = 3
_FLAGS = dict.fromkeys(("1", "1.0", "true", "yes", "y", "on"), True) | dict.fromkeys(
    ("0", "0.0", "false", "no", "n", "off"), False
)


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


def left_out_note(causes: list[str]) -> list[str]:
    """A note on some rows, given the place and cause of each. None if there are none."""
    rows = "1 row" if len(causes) == 1 else f"{len(causes):,} rows"
    among = ", among them" * (len(causes) > _MOST_NAMED)
    return [f"Left out {rows}{among}: {' '.join(causes[:_MOST_NAMED])}"] if causes else []
