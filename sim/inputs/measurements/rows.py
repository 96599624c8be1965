"""What the tables of measurements share: a row that cannot be read is left out and named."""

from collections.abc import Callable
from typing import TypeVar

from sim.inputs.files.table import BadCell, Table, TableRow

MeasuredRun = TypeVar("MeasuredRun")

_MOST_NAMED = 3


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
