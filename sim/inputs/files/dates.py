"""Dates, times of day and clock durations as people and their tools write them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Literal

Order = Literal["day first", "month first"]

_MONTHS = "january february march april may june july august september october november december"
_CLOCK = re.compile(r"(?:(\d{1,6})(?:-| days?,? ))?(?:(\d{1,7}):)?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")
_TIME = re.compile(
    r"(?:^|[T_, -]+)(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)? ?"
    r"(?:Z|UTC|GMT)?(?: ?([-+])(\d\d):?(\d\d)?)?(?= \d{4}$|$)",
    re.IGNORECASE,
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", re.IGNORECASE)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.] ?(\d{1,2})[-/.] ?(\d{1,2})|(\d{4})(\d\d)(\d\d)")
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})\2 ?(\d{4}|\d\d)")
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?"
_MONTH, _YEAR = r"(?P<month>[a-z]{3,9})", r"(?P<year>\d{4}|\d\d)"
_WORDED = [
    re.compile(r"[-/., ]+".join(parts), re.IGNORECASE)
    for parts in ((_DAY, _MONTH, _YEAR), (_MONTH, _DAY, _YEAR))
]


def read_clock(text: str) -> float | None:
    """The seconds in `[DAYS-]HH:MM:SS` or `MM:SS`, as Slurm writes a duration."""
    found = _CLOCK.fullmatch(text)
    if not found or (found[1] and not found[2]):
        return None
    days, hours, minutes, seconds = (float(part.replace(",", ".")) for part in found.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def date_order(text: str) -> Order | None:
    """Which of day and month comes first, if this date shows it. Dotted dates put the day first."""
    found = _YEAR_LAST.match(text)
    if not found:
        return None
    if int(found[3]) > 12:
        return "month first"
    return "day first" if int(found[1]) > 12 or found[2] == "." else None


def read_moment(text: str, order: Order | None = None) -> datetime | None:
    """The instant that the text names, in UTC unless it has an offset; None if it names none.

    Raises ValueError for a date such as 01/02/2027, unless `order` settles it.
    """
    if len(text) > 64:
        return None
    if _ISO.fullmatch(text):  # the usual form, by a short cut
        with suppress(ValueError):
            return datetime.fromisoformat(text).replace(tzinfo=UTC)
    text = _WEEKDAY.sub("", text.strip())
    time = _TIME.search(text)
    day = _read_day(text[: time.start()] + text[time.end() :] if time else text, order)
    if day is None:
        return None
    try:
        midnight = datetime(*day, tzinfo=UTC)
        return midnight + _since_midnight(time) if time else midnight
    except (ValueError, OverflowError):
        return None


def _read_day(text: str, order: Order | None) -> tuple[int, int, int] | None:
    if found := _YEAR_FIRST.fullmatch(text):
        year, month, day = (int(part) for part in found.groups() if part)
        return year, month, day
    if found := _YEAR_LAST.fullmatch(text):
        day, month = int(found[1]), int(found[3])
        order = date_order(text) or order
        if order is None and day != month:
            raise ValueError(
                f'"{text}" may have the day or the month first. Write dates as YYYY-MM-DD.'
            )
        if order == "month first":
            day, month = month, day
        return _year(found[4]), month, day
    for pattern in _WORDED:
        if found := pattern.fullmatch(text):
            for month, name in enumerate(_MONTHS.split(), start=1):
                if name.startswith(found["month"].lower()):
                    return _year(found["year"]), month, int(found["day"])
    return None


def _year(digits: str) -> int:
    return int(digits) if len(digits) == 4 else 1969 + (int(digits) - 69) % 100


def _since_midnight(time: re.Match[str]) -> timedelta:
    hours, minutes, seconds = int(time[1]), int(time[2]), float((time[3] or "0").replace(",", "."))
    if hours > (12 if time[4] else 24) or minutes > 59 or seconds >= 61:
        raise ValueError("no such time of day")
    if time[4]:
        hours = hours % 12 + (12 if time[4].lower() == "p" else 0)
    offset = timedelta(hours=int(time[6] or 0), minutes=int(time[7] or 0))
    local = timedelta(hours=hours, minutes=minutes, seconds=seconds)
    return local + offset if time[5] == "-" else local - offset
