"""A table's cells, and how one becomes a number, a quantity or a date."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from sim.inputs.files.dates import YEAR_LAST, DateOrder, date_order, read_clock, read_moment
from sim.spec.errors import ScenarioError
from sim.spec.names import quote
from sim.spec.numerals import NUMERAL, Mark, decimal_mark, is_ambiguous, is_simple, read_numeral
from sim.spec.units import MAX_COUNT, parse, parse_number

TEXT = pd.StringDtype("pyarrow")
"""The type of cells. Arrow holds a million short strings in a fifth of Python's memory."""
MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"}
"""Cells that have no value, in lower case."""

_QUANTITY = re.compile(rf"({NUMERAL}) ?(\D*)")
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．", "0123456789.")
_ONES = str.maketrans("23456789", "1" * 8)


class BadCell(ScenarioError):
    """One cell cannot be read. A reader may skip its row and go on; other errors are fatal."""


class TableRow(NamedTuple):
    line: int
    cells: dict[str, str]
    """By the reader's name for each column."""


@dataclass
class Table:
    """The rows of a file. Each accessor gives None for a cell that is empty, `N/A` or the like."""

    path: str
    separator: str
    headers: dict[str, str]
    """The header of each column that was found, as the file spells it."""
    units: dict[str, str]
    """The unit that a header carries, as in `runtime (h)` or `runtime_h`."""
    others: list[str]
    """The headers that match no column."""
    cells: pd.DataFrame
    """Text, indexed by line, with the reader's names for the columns."""
    malformed: dict[int, str] = field(default_factory=dict)
    """The lines whose cells may have shifted to other columns, each with the reason."""

    @cached_property
    def rows(self) -> list[TableRow]:
        names = list(self.cells.columns)
        columns = [self.cells[name].tolist() for name in names]
        return [
            TableRow(line, dict(zip(names, cells, strict=True)))
            for line, *cells in zip(self.cells.index.tolist(), *columns, strict=True)
        ]

    def text(self, row: TableRow, column: str) -> str | None:
        if row.line in self.malformed:
            raise BadCell(f"{self.path}:{row.line}: {self.malformed[row.line]}.")
        cell = row.cells.get(column, "")
        return None if cell.lower() in MISSING else cell

    def number(self, row: TableRow, column: str) -> float | None:
        """A plain number. `50%` is 0.5."""
        cell = self.text(row, column)
        if cell is None:
            return None
        digits, unit = self._split(row, column, cell, "a number")
        try:
            percent = "%" in (unit, self.units.get(column))
            return parse("share", digits + "%") if percent else parse_number(digits + unit)
        except ValueError:
            raise self.bad(row, column, "a number") from None

    def count(self, row: TableRow, column: str) -> int | None:
        """A whole number."""
        cell = self.text(row, column)
        if cell and is_ambiguous(cell) and self._mark is None and not cell.endswith(".000"):
            return int(cell.replace(",", "").replace(".", ""))
        number = self.number(row, column)
        if number is not None and not (number.is_integer() and abs(number) <= MAX_COUNT):
            raise self.bad(row, column, "a whole number")
        return None if number is None else int(number)

    def quantity(self, row: TableRow, column: str, kind: str, unit: str = "") -> float | None:
        """A quantity of a kind in `UNITS`. A bare number is in the header's unit, else in `unit`.

        A time may also be written as on a clock: `1-02:30:00`.
        """
        cell = self.text(row, column)
        if cell is None:
            return None
        if kind == "time" and ":" in cell and (seconds := read_clock(cell)) is not None:
            return seconds
        digits, written = self._split(row, column, cell, f"a {kind}")
        try:
            return parse(kind, f"{digits} {written or self.units.get(column, unit)}")
        except ValueError as error:
            raise BadCell(f"{self.path}:{row.line}: {self.headers[column]}: {error}") from None

    def moment(self, row: TableRow, column: str, unit: str = "s") -> float | None:
        """Seconds since 1970 for a date, or since the file's own zero for a number or a time."""
        cell = self.text(row, column)
        if cell is None:
            return None
        try:
            moment = None if is_simple(cell) else read_moment(cell, self.date_order)
        except ValueError as error:
            raise ScenarioError(f"{self.path}:{row.line}: {error}") from None
        if moment is not None:
            return moment.timestamp()
        try:
            return self.quantity(row, column, "time", unit)
        except BadCell:
            raise self.bad(row, column, "a date, such as 2027-03-01 14:30:00, or a time") from None

    def bad(self, row: TableRow, column: str, wanted: str) -> BadCell:
        """The error for a cell that is not what is `wanted`, such as "a number"."""
        header, cell = self.headers.get(column, column), row.cells.get(column, "")
        return BadCell(f"{self.path}:{row.line}: {header} is {quote(cell)}, but must be {wanted}.")

    def mark_for(self, numeral: str) -> Mark | None:
        """The decimal mark with which to read a numeral such as 1.500, if the file settles it."""
        usual = self.separator == "," or (self.separator != ";" and "." in numeral)
        return self._mark or ("." if usual else None)

    @cached_property
    def date_order(self) -> DateOrder | None:
        """Whether the file's dates put the day or the month first, if those that show it agree."""
        days = {day for x in self._matching(f"^{YEAR_LAST}") for day in x.str[:12].unique()}
        orders = set(map(date_order, days)) - {None}
        return orders.pop() if len(orders) == 1 else None

    def _split(self, row: TableRow, column: str, cell: str, wanted: str) -> tuple[str, str]:
        """A cell's number, with a decimal point and no grouping, and the unit after it."""
        found = _QUANTITY.fullmatch(cell.translate(_FULL_WIDTH))
        mark = self.mark_for(found[1]) if found and is_ambiguous(found[1]) else "."
        if mark is None:
            raise ScenarioError(
                f"{self.path}:{row.line}: {quote(cell)} may have a decimal mark or a thousands "
                "separator, and the rest of the file does not settle which. "
                "Save it with commas between cells, decimal points and no thousands separators."
            )
        number = read_numeral(found[1], mark) if found else None
        if found is None or number is None:
            raise self.bad(row, column, wanted)
        return f"{number:e}", found[2]

    @cached_property
    def _mark(self) -> Mark | None:
        """The file's decimal mark, if the numbers that show it agree."""
        shapes: set[str] = set()  # only zeros and the count of digits matter, so few are left
        for cells in self._matching(r"^[^a-zA-Z:]*[.,][^:]*$"):
            shapes.update("\0".join(cells.tolist()).translate(_ONES).split("\0"))
        numerals = (found[1] for shape in shapes if (found := _QUANTITY.fullmatch(shape)))
        marks = set(map(decimal_mark, numerals)) - {None}
        return marks.pop() if len(marks) == 1 else None

    def _matching(self, pattern: str) -> list["pd.Series[str]"]:
        return [cells[cells.str.match(pattern)] for _, cells in self.cells.items()]
