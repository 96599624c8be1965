"""Dates and clock durations as people and their tools write them.

dateutil parses dates. It guesses freely, so it only gets text that has the shape of a date, and is
told whether the day or the month comes first.
"""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Literal

from dateutil import parser, tz

DateOrder = Literal["day first", "month first"]

YEAR_LAST = r"(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?(\d{4}|\d\d)"
"""A date such as 01/02/2027, whose first two numbers may be in either order."""

_YEAR_LAST = re.compile(YEAR_LAST)
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DATE = re.compile(
    rf"\d{{4}}[-/.] ?\d{{1,2}}[-/.] ?\d|\d{{8}}(?!\d)|{YEAR_LAST}|.*(?:{_MONTHS})", re.IGNORECASE
)
_DAMAGED_TIME = re.compile(r"\d{3}:|:(?!\d\d(?!\d))")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", re.IGNORECASE)
_CLOCK = re.compile(r"(?:(\d{1,6})(?:-| days?,? ))?(?:(\d{1,7}):)?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")
_REWRITES = [
    (re.compile(pattern, re.IGNORECASE), replacement, timedelta(seconds=seconds))
    for pattern, replacement, seconds in (
        (r"^(\d{1,4})[-/.] ?(\d{1,2})[-/.] ?(\d{1,4})(?:[T_, -]+|$)", r"\1/\2/\3 ", 0),
        (r"^([^:]*\d)[-_](?=\d{1,2}:)", r"\1 ", 0),
        (r"(?:UTC|GMT) ?(?=[-+]\d)", "", 0),  # dateutil reads GMT+2 as POSIX does, as 2 h behind
        (r"(?<=[T ])24:(?=\d\d)", "23:", 3600),
        (r"(?<=\d:\d\d):60\b", ":59", 1),
    )
]
"""Forms that dateutil refuses or misreads: each with its replacement, and the time to add back."""


class _FixedCentury(parser.parserinfo):
    """Reads a two-digit year as 1969 to 2068, as strptime does, whatever today's date is."""

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year if century_specified or year > 99 else 1969 + (year - 69) % 100


_PARSER = parser.parser(_FixedCentury())


def read_clock(text: str) -> float | None:
    """The seconds in `[DAYS-]HH:MM:SS` or `MM:SS`, as Slurm writes a duration."""
    found = _CLOCK.fullmatch(text)
    if not found or (found[1] and not found[2]):
        return None
    days, hours, minutes, seconds = found.groups("0")
    return ((int(days) * 24 + int(hours)) * 60 + int(minutes)) * 60 + float(
        seconds.replace(",", ".")
    )


def date_order(text: str) -> DateOrder | None:
    """Which of day and month comes first, if this date shows it. Dotted dates put the day first."""
    found = _YEAR_LAST.match(text)
    if not found:
        return None
    if int(found[3]) > 12:
        return "month first"
    return "day first" if int(found[1]) > 12 or found[2] == "." else None


def read_moment(text: str, order: DateOrder | None = None) -> datetime | None:
    """The instant that the text names, in UTC unless it has an offset; None if it is no date.

    Raises ValueError for a date such as 01/02/2027, unless `order` settles it.
    """
    text = _WEEKDAY.sub("", text.strip())
    if len(text) > 64 or not _DATE.match(text) or _DAMAGED_TIME.search(text):
        return None
    year_last = _YEAR_LAST.match(text)
    order = (date_order(text) or order) if year_last else None
    later = timedelta()
    for pattern, replacement, added in _REWRITES:
        text, count = pattern.subn(replacement, text)
        later += added * count
    try:
        # dateutil takes a missing year, month or day from `default`, so two defaults expose it.
        first, second = (
            _PARSER.parse(text, default, dayfirst=order == "day first", tzinfos=_zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
        )
        moment = (first + later).astimezone(UTC) if first == second else None
    except (ValueError, ArithmeticError):
        return None
    if moment and year_last and not order and int(year_last[1]) != int(year_last[3]):
        raise ValueError(
            f'"{year_last[0]}" may have the day or the month first. Write dates as YYYY-MM-DD.'
        )
    return moment


def _zone(name: str | None, offset: int | None) -> tzinfo:
    """A date's time zone. A name such as CST or IST is refused, since it stands for several."""
    if name and offset is None:
        raise ValueError(f"unknown time zone {name}")
    return tz.tzoffset(None, offset or 0)
