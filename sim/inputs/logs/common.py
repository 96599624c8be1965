"""What the readers of job logs and fault logs share."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from sim.inputs.files.delimited import BadCell, Table, TableRow
from sim.spec.errors import ScenarioError
from sim.spec.names import plain, quote

MAX_SECONDS = 1e11
"""About 3,000 years. A larger time is in another unit, or is no time."""

_DATE = re.compile(r"\d[-/.] ?\d{1,2}[-/.] ?\d|[a-z]{3}.*\d\d|\d{8}T", re.IGNORECASE)
_SPREADSHEET_DAY = re.compile(r"[34]\d{4}(?:[.,]\d+)?")
_SHORT_CLOCK = re.compile(r"\d+:\d\d")


class Skipped:
    """The lines of a log that are left out, by cause."""

    def __init__(self, path: str) -> None:
        self._path = path
        self.lines: dict[str, list[int]] = {}
        self._unreadable = ""

    def add(self, line: int, cause: str) -> None:
        self.lines.setdefault(cause, []).append(line)

    def without_totals(self, table: Table) -> list[TableRow]:
        """A table's rows, bar a last one that a spreadsheet has summed."""
        cells = table.rows[-1].cells.values() if table.rows else ()
        if not any(plain(cell[:30]) in ("total", "totals", "grandtotal", "sum") for cell in cells):
            return table.rows
        self.add(table.rows[-1].line, "a row of totals")
        return table.rows[:-1]

    @contextmanager
    def reading(self, line: int) -> Iterator[None]:
        """Leave the line out if a cell of it cannot be read. The first such fault is quoted."""
        try:
            yield
        except BadCell as error:
            fault = error.message.removeprefix(f"{self._path}:").rstrip(".")
            self._unreadable = self._unreadable or f"not readable, as on line {fault}"
            self.add(line, self._unreadable)

    def nothing_left(self, what: str) -> ScenarioError:
        causes = [f"Line {lines[0]}: {cause}." for cause, lines in self.lines.items()]
        advice = " ".join(causes[:3]) or "Check that it is the right file."
        return ScenarioError(f"{self._path} has no {what}. {advice}")


def check_times(table: Table, moments: tuple[str, ...], spans: tuple[str, ...]) -> None:
    """Refuse columns of times that could be read wrongly without any one cell being wrong."""
    examples: dict[bool, tuple[int, str]] = {}
    cells = [(row.line, row.cells.get(column, "")) for column in moments for row in table.rows]
    cells = [(line, cell) for line, cell in cells if cell[:1].isdigit() or _DATE.search(cell)]
    for line, cell in cells:
        if (dated := bool(_DATE.search(cell))) or cell.replace(".", "", 1).isdigit():
            examples.setdefault(dated, (line, cell))
    if len(examples) > 1:
        (line, number), (_, date) = examples[False], examples[True]
        raise ScenarioError(
            f"{table.path}:{line}: the time {quote(number)} is a number, but others are dates, "
            f"such as {quote(date)}. Write them all one way."
        )
    unitless = not table.units.keys() & set(moments)
    serials = unitless and all(_SPREADSHEET_DAY.fullmatch(cell) for _, cell in cells)
    if serials and any(len(cell) > 5 for _, cell in cells):
        raise ScenarioError(
            f"{table.path}:{cells[0][0]}: {quote(cells[0][1])} may be seconds or a spreadsheet's "
            "date. Format the dates as YYYY-MM-DD HH:MM:SS, or add a unit to the header, as in "
            "`start_s`."
        )
    for column in (*moments, *spans):
        for row in table.rows:
            if _SHORT_CLOCK.fullmatch(cell := row.cells.get(column, "")):
                raise ScenarioError(
                    f"{table.path}:{row.line}: {quote(cell)} may be hours and minutes, or minutes "
                    "and seconds. Write it as HH:MM:SS."
                )


def moment(table: Table, row: TableRow, column: str, unit: str = "s") -> float | None:
    """`Table.moment`, but within reason."""
    seconds = table.moment(row, column, unit)
    if seconds is not None and not 0 <= seconds < MAX_SECONDS:
        raise table.bad(row, column, "a date since 1970, or a time in seconds from 0")
    return seconds
