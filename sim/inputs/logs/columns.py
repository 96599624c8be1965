"""Reads a log's table a whole column at a time, which a million rows need.

`Table`'s accessors define what a cell means. Here pandas converts the cells that have the usual
forms, and each other distinct cell goes through the accessor once.
"""

import math
import re
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from sim.inputs.files.dates import YEAR_LAST, read_moment
from sim.inputs.files.table import MISSING, TEXT, BadCell, Table, TableRow
from sim.inputs.logs.skipped import SkippedRows
from sim.spec.errors import ScenarioError
from sim.spec.names import plain, quote
from sim.spec.units import UNITS

MAX_SECONDS = 1e11
"""About 3,000 years. A larger time is in another unit, or is no time."""
A_DATE_S = 20 * 365 * 86400
"""If a log's first entry is later than this, its times count from 1970."""

LogValues = NDArray[np.float64]
"""A number for each row; NaN where the cell is missing or was not read."""
RowMask = NDArray[np.bool_]

_WHOLE = r"[0-9]{1,15}"
_DECIMAL = r"[0-9]{1,15}(?:\.[0-9]{1,20})?"
_AMBIGUOUS = r"[1-9][0-9]{0,2}\.[0-9]{3}"
_DATE = r"(?i:.*(?:\d[-/.] ?\d{1,2}[-/.] ?\d|[a-z]{3}.*\d\d|\d{8}T).*)"
_NO_DATE = r"[0-9]+(?:[.,][0-9]*)?|[0-9]+:[0-9]{2}:[0-9]{2}"
_SPREADSHEET_DAY = r"[34]\d{4}(?:[.,]\d+)?"
_CLOCK = r"(?:[0-9]{1,6}-)?[0-9]{2}:[0-5][0-9]:[0-5][0-9]"
_SHORT_CLOCK = r"\d+:\d\d"
_TOTALS = ("total", "totals", "grandtotal", "sum")


class LogColumns:
    """The columns of a log. A row with a cell that cannot be read is noted, and no longer kept."""

    def __init__(self, table: Table, skipped: SkippedRows) -> None:
        self.table, self.skipped = table, skipped
        self.lines: NDArray[np.int64] = table.cells.index.to_numpy(dtype=np.int64)
        self.kept: RowMask = np.ones(len(self.lines), dtype=bool)
        self._columns = set(table.cells.columns)
        self._matches: dict[tuple[str, str], RowMask] = {}
        for at in np.flatnonzero(np.isin(self.lines, list(table.malformed))):
            line = int(self.lines[at])
            self.kept[at] = False
            skipped.add_unreadable([line], BadCell(f"{line}: {table.malformed[line]}"))
        last = table.cells.iloc[-1] if self.kept[-1:].any() else ()
        if any(plain(cell[:30]) in _TOTALS for cell in last):
            self.kept[-1] = False
            skipped.add([int(self.lines[-1])], "a row of totals")

    def ignore(self, *columns: str) -> None:
        """Treat these columns as absent. They still show whether dates put the day first."""
        self._columns -= set(columns)

    def cells(self, column: str) -> "pd.Series[str]":
        """A column as it is written; empty if the log has no such column."""
        if column in self._columns:
            return self.table.cells[column]
        return pd.Series("", index=self.table.cells.index, dtype=TEXT)

    def texts(self, column: str) -> "pd.Series[str]":
        """A column with `N/A` and the like made empty."""
        cells = self.cells(column)
        return cells.mask(cells.str.lower().isin(MISSING), "")

    def matches(self, column: str, pattern: str) -> RowMask:
        """Which of the kept rows have a cell that matches the whole pattern."""
        if column not in self._columns:
            return np.zeros_like(self.kept)
        if (column, pattern) not in self._matches:
            found = self.cells(column).str.fullmatch(f"(?:{pattern})")
            self._matches[column, pattern] = found.to_numpy(dtype=bool)
        return self.kept & self._matches[column, pattern]

    def read(
        self,
        column: str,
        accessor: Callable[[TableRow, str], float | None],
        where: RowMask | bool = True,
        known: LogValues | None = None,
    ) -> LogValues:
        """Apply an accessor to the rows `where`, but for those whose value is `known` already."""
        values = np.full(len(self.lines), math.nan) if known is None else known
        rows = np.flatnonzero(self.kept & where & np.isnan(values))
        if column not in self._columns or not len(rows):
            return values
        codes, distinct = self.cells(column).iloc[rows].factorize()
        firsts = self.lines[rows[np.unique(codes, return_index=True)[1]]]
        found, bad = np.full(len(distinct), math.nan), np.zeros(len(distinct), dtype=bool)
        first_error = None
        for code, (line, cell) in enumerate(zip(firsts.tolist(), distinct.tolist(), strict=True)):
            try:
                # None becomes NaN.
                found[code] = accessor(TableRow(line, {column: str(cell)}), column)
            except BadCell as error:
                bad[code], first_error = True, first_error or error
        values[rows] = found[codes]
        if first_error:
            self.kept[rows[bad[codes]]] = False
            self.skipped.add_unreadable(self.lines[rows[bad[codes]]].tolist(), first_error)
        return values

    def refuse(self, rows: RowMask, column: str, wanted: str) -> None:
        """Leave out these rows, because their cell in `column` is not what is `wanted`."""
        if len(found := np.flatnonzero(rows & self.kept)):
            error = self.table.bad(self._row(found[0], column), column, wanted)
            self.kept[found] = False
            self.skipped.add_unreadable(self.lines[found].tolist(), error)

    def counts(self, column: str, accessor: Callable[[TableRow, str], int | None]) -> LogValues:
        return self.read(
            column, accessor, known=self._numbers(column, self.matches(column, _WHOLE))
        )

    def durations(self, column: str, unit: str = "s", where: RowMask | bool = True) -> LogValues:
        """Seconds. A bare number is in the header's unit, or else in `unit`."""
        known = self._bare_seconds(column, unit, where)
        if (clocks := self.matches(column, _CLOCK) & where).any():
            codes, distinct = self.cells(column)[clocks].factorize()
            text = ("00" + pd.Series(distinct, dtype=TEXT)).str
            parts = text[:-9], text[-8:-6], text[-5:-3], text[-2:]
            days, hours, minutes, seconds = map(_floats, parts)
            known[clocks] = (((days * 24 + hours) * 60 + minutes) * 60 + seconds)[codes]
        return self.read(
            column, lambda row, _: self.table.quantity(row, column, "time", unit), where, known
        )

    def moments(self, column: str, unit: str = "s", where: RowMask | bool = True) -> LogValues:
        """Seconds since 1970 for dates, or since the log's own zero for other times."""
        dated = self.matches(column, _DATE)
        known = self._bare_seconds(column, unit, ~dated & where)
        if (dated := dated & where).any():
            known[dated] = self._dates(self.cells(column)[dated])
        seconds = self.read(
            column, lambda row, _: self.table.moment(row, column, unit), where, known
        )
        self.refuse(
            ((seconds < 0) | (seconds >= MAX_SECONDS)) & where,
            column,
            "a date since 1970, or a time in seconds from 0. For another unit, add it to the "
            "header, as in `start_ms`",
        )
        return seconds

    def check_times(self, moments: tuple[str, ...], durations: tuple[str, ...]) -> None:
        """Catch times that would be read wrongly although no cell is wrong by itself.

        If they are the minority, their rows are left out. Otherwise the log is refused.
        """
        self._check_one_kind(moments)
        self._check_not_spreadsheet_days(moments)
        for column in (*moments, *durations):
            if (short := self.matches(column, _SHORT_CLOCK)).any():
                if 2 * short.sum() >= self.matches(column, r"\d.*").sum():
                    raise self._error(
                        {column: short},
                        "{} may be hours and minutes, or minutes and seconds. Write HH:MM:SS.",
                    )
                self.refuse(short, column, "HH:MM:SS, to tell hours from minutes")

    def _check_one_kind(self, moments: tuple[str, ...]) -> None:
        dated = {column: self.matches(column, _DATE) for column in moments}
        undated = {column: self.matches(column, _NO_DATE) for column in moments}
        dates, numbers = (sum(map(np.count_nonzero, x.values())) for x in (dated, undated))
        if dates and dates == numbers:
            raise self._error(
                undated, "the time {} is a number, but others are dates. Write them all one way."
            )
        minority, usual = (undated, "date") if dates > numbers else (dated, "number")
        for column, rows in minority.items():
            self.refuse(rows, column, f"a {usual}, as the other times are")

    def _check_not_spreadsheet_days(self, moments: tuple[str, ...]) -> None:
        """A spreadsheet counts days from 1900, so its dates look like some 40,000 seconds."""
        dated = any(self.matches(column, _DATE).any() for column in moments)
        if dated or self.table.units.keys() & set(moments):
            return
        days = {column: self.matches(column, _SPREADSHEET_DAY) for column in moments}
        if any(self.matches(column, r"\d{5}[.,]\d+").any() for column in moments) and all(
            np.array_equal(days[column], self.matches(column, r"\d.*")) for column in days
        ):
            raise self._error(
                days,
                "{} may be seconds or a spreadsheet's date. Format the dates as "
                "YYYY-MM-DD HH:MM:SS, or add a unit to the header, as in `start_s`.",
            )

    def _error(self, rows: dict[str, RowMask], message: str) -> ScenarioError:
        """An error about the first of some cells, which `message` shows at `{}`."""
        column = next(column for column, found in rows.items() if found.any())
        row = self._row(int(rows[column].argmax()), column)
        text = message.format(quote(row.cells[column]))
        return ScenarioError(f"{self.table.path}:{row.line}: {text}")

    def _row(self, at: int, column: str) -> TableRow:
        return TableRow(int(self.lines[at]), {column: self.cells(column).iloc[at]})

    def _numbers(self, column: str, rows: RowMask) -> LogValues:
        values = np.full(len(rows), math.nan)
        if rows.any():
            values[rows] = _floats(self.cells(column)[rows])
        return values

    def _bare_seconds(self, column: str, unit: str, where: RowMask | bool) -> LogValues:
        """The cells that are plain numbers, as seconds."""
        scale = UNITS["time"].get(self.table.units.get(column, unit))
        if scale is None or not (self.kept & where).any():
            return np.full(len(self.lines), math.nan)
        rows = self.matches(column, _DECIMAL) & where
        ambiguous = self.matches(column, _AMBIGUOUS)
        if ambiguous.any() and self.table.mark_for(".") != ".":
            rows &= ~ambiguous
        values = self._numbers(column, rows)
        if scale == 1:
            return values
        # Scaled as whole numbers, so that 1.1 h is 3,960 s and ties between times survive.
        places = self.cells(column)[rows].str.replace(r"^\d+\.?", "", regex=True).str.len()
        shift = 10.0 ** places.to_numpy(dtype=int)
        times, over = scale.as_integer_ratio()
        values[rows] = np.round(values[rows] * shift) * times / (shift * over)
        return values

    def _dates(self, cells: "pd.Series[str]") -> LogValues:
        """Seconds since 1970 for the cells that have the same format as the first."""
        unread = np.full(len(cells), math.nan)
        first = cells.iloc[0]
        year_last = re.search(rf"(?<!\d){YEAR_LAST}", first)
        order = self.table.date_order if year_last else None
        if year_last and not order:
            return unread
        with warnings.catch_warnings(action="ignore"):
            layout = guess_datetime_format(first, dayfirst=order == "day first")
        if not layout or not (expected := read_moment(first, order)):
            return unread
        dates = pd.to_datetime(cells, format=layout, errors="coerce", utc=True, cache=False)
        micros = (dates - pd.Timestamp(0, tz="UTC")) // pd.Timedelta(microseconds=1)
        seconds = micros.to_numpy(dtype=float, na_value=math.nan) / 1e6
        return seconds if seconds[0] == expected.timestamp() else unread


def _floats(cells: "pd.Series[str]") -> LogValues:
    return np.asarray(cells.astype("float64[pyarrow]"), dtype=np.float64)
