"""Tables as people save them: any separator, title rows, decimal commas, any spelling."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sim.inputs.files.dates import Order, date_order, read_clock, read_moment
from sim.inputs.files.text import read_text
from sim.spec.errors import ScenarioError
from sim.spec.names import plain, quote
from sim.spec.numerals import NUMERAL, Mark, decimal_mark, is_ambiguous, is_simple, read_numeral
from sim.spec.units import MAX_COUNT, UNITS, parse, parse_number

MAX_ROWS = 2_000_000

_SEPARATORS = ",;\t| "
_TITLE_ROWS = 50
_MISSING = {"-", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"}
_WITH_UNIT = re.compile(r"(.+?)(?: ?[(\[]([^()\[\]]+)[)\]]|[ _]([^\W_]+))")
_QUANTITY = re.compile(rf"({NUMERAL}) ?(\D*)")


class BadCell(ScenarioError):
    """One cell cannot be read. A reader may count its row and go on; other errors are fatal."""


class TableRow(NamedTuple):
    line: int
    cells: dict[str, str]
    """By the reader's name for the column. Columns that it did not ask for are left out."""
    surplus: bool = False
    """Whether the row has more cells than the header, so that they may have shifted."""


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
    rows: list[TableRow]

    def text(self, row: TableRow, column: str) -> str | None:
        if row.surplus:
            raise BadCell(
                f"{self.path}:{row.line}: the row has more cells than the header. "
                f"Put quotes round any cell that has {quote(self.separator)} in it."
            )
        cell = row.cells.get(column)
        return None if not cell or cell.lower() in _MISSING else cell

    def number(self, row: TableRow, column: str) -> float | None:
        """A plain number. `50%` is 0.5."""
        cell = self.text(row, column)
        if cell is None:
            return None
        if column not in self.units and is_simple(cell) and not is_ambiguous(cell):
            return float(cell)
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
        scale = UNITS[kind].get(self.units.get(column, unit))
        if scale and is_simple(cell) and not is_ambiguous(cell):
            return float(Decimal(cell) * scale)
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
            moment = None if is_simple(cell) else read_moment(cell, self._order)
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

    def _split(self, row: TableRow, column: str, cell: str, wanted: str) -> tuple[str, str]:
        """A cell's number, with a decimal point and no grouping, and the unit after it."""
        found = _QUANTITY.fullmatch(cell)
        mark: Mark | None = "."
        if found and is_ambiguous(found[1]):
            usual = self.separator == "," or (self.separator != ";" and "." in found[1])
            mark = self._mark or ("." if usual else None)
        if found and mark is None:
            raise ScenarioError(
                f"{self.path}:{row.line}: {quote(cell)} may have a decimal mark or a thousands "
                "separator, and the rest of the file does not settle which. "
                "Save it with commas between cells, decimal points and no thousands separators."
            )
        number = read_numeral(found[1], mark) if found and mark else None
        if found is None or number is None:
            raise self.bad(row, column, wanted)
        return f"{number:e}", found[2]

    def _cells(self) -> Iterator[str]:
        return (cell for row in self.rows for cell in row.cells.values() if not cell.isdigit())

    @cached_property
    def _mark(self) -> Mark | None:
        """The file's decimal mark, if the numbers that show it agree."""
        numerals = (found[1] for cell in self._cells() if (found := _QUANTITY.fullmatch(cell)))
        marks = set(map(decimal_mark, numerals)) - {None}
        return marks.pop() if len(marks) == 1 else None

    @cached_property
    def _order(self) -> Order | None:
        orders = set(map(date_order, self._cells())) - {None}
        return orders.pop() if len(orders) == 1 else None


def read_table(
    path: str | Path, columns: Mapping[str, Sequence[str]], required: Sequence[str] = ()
) -> Table:
    """Read the table in a file.

    `columns` maps the reader's name for each column to its other spellings, best first. The header
    is the first row that names the most of them. Empty rows, `#` comments, rules and repeats of the
    header are passed over.
    """
    text = read_text(path)
    if text.count("\n") > MAX_ROWS:
        raise ScenarioError(f"{path} has more than {MAX_ROWS:,} rows. Use a part of it.")
    try:
        separator, line, header = _find_header(text, columns)
        found = _match_header(header, columns, f"{path}:{line}")
        if not found or any(name not in found for name in required):
            raise ScenarioError(_missing(f"{path}:{line}", header, columns, required, found))
        rows = [
            TableRow(
                number,
                {name: cells[at] for name, (at, _) in found.items() if at < len(cells)},
                any(cells[len(header) :]),
            )
            for number, cells in _records(text, separator)
            if number > line and cells != header and not _is_filler(cells)
        ]
    except csv.Error as error:
        raise ScenarioError(f"{path}:{error}. Look for a quote that is never closed.") from None
    taken = {at for at, _ in found.values()}
    return Table(
        str(path),
        separator,
        {name: header[at] for name, (at, _) in found.items()},
        {name: unit for name, (_, unit) in found.items() if unit},
        [cell for at, cell in enumerate(header) if cell and at not in taken],
        rows,
    )


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line and its cells."""
    lines = io.StringIO(text).readlines()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            more = reader.line_num - line
            if more and (more > 20 or "".join(lines[line - 1 : line + more]).count('"') % 2):
                raise csv.Error("a cell runs on past the end of the line")
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"{line}: {error}") from None


def _is_filler(cells: list[str]) -> bool:
    return not "".join(cells).strip("-=:+") or (cells[0].startswith("#") and not any(cells[2:]))


def _find_header(text: str, columns: Mapping[str, Sequence[str]]) -> tuple[str, int, list[str]]:
    """The separator, the header's line and its cells."""
    known = {plain(word) for name, others in columns.items() for word in (name, *others)}
    best: tuple[str, int, list[str]] = (",", 1, [])
    most = (0, False)
    for line, row in enumerate(islice(io.StringIO(text), _TITLE_ROWS), start=1):
        for separator in _SEPARATORS:
            cells = next(_records(row[:100_000], separator), (1, []))[1]
            named = {plain(name) for cell in cells for name, _ in _readings(cell)} & known
            score = (len(named), any(cells))
            if score > most and (separator != " " or not set(row) & set(_SEPARATORS[:-1])):
                best, most = (separator, line, cells), score
    return best


def _readings(header: str) -> list[tuple[str, str]]:
    """A header as it stands, and as a name followed by a unit."""
    found = _WITH_UNIT.fullmatch(header) if len(header) < 100 else None
    unit = (found[2] or found[3]).strip() if found else ""
    if found and any(unit in units or unit.lower() in units for units in UNITS.values()):
        return [(header[:100], ""), (found[1], unit)]
    return [(header[:100], "")]


def _match_header(
    header: list[str], columns: Mapping[str, Sequence[str]], where: str
) -> dict[str, tuple[int, str]]:
    """The index and the unit of each column that the header has."""
    offered: dict[str, list[tuple[int, str]]] = {}
    for at, cell in enumerate(header):
        for name, unit in _readings(cell):
            offered.setdefault(plain(name), []).append((at, unit))
    found = {}
    for name, others in columns.items():
        matches = next((offered[key] for w in (name, *others) if (key := plain(w)) in offered), [])
        if len(matches) > 1:
            first, second = (quote(header[at]) for at, _ in matches[:2])
            raise ScenarioError(f"{where}: {first} and {second} both give {name}. Remove one.")
        if matches:
            found[name] = matches[0]
    return found


def _missing(
    where: str,
    header: list[str],
    columns: Mapping[str, Sequence[str]],
    required: Sequence[str],
    found: Mapping[str, object],
) -> str:
    lacking = [name for name in required or columns if name not in found]
    wanted = "; ".join(" or ".join((name, *columns[name][:3])) for name in lacking)
    has = ", ".join(quote(cell) for cell in header[:20] if cell) or "nothing"
    return f"{where}: the header has {has}. Add or rename a column for each of: {wanted}."
