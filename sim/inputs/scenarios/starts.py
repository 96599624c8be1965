"""Turns a `start` or an `at` that is a date into the seconds since the campaign's `start_date`."""

from datetime import UTC, date, datetime, time
from typing import Any

from sim.inputs.files.tree import Map, Seq
from sim.spec.errors import ScenarioError
from sim.spec.names import quote
from sim.spec.units import parse


def with_starts_as_times(items: Any, start_date: str | None, key: str = "start") -> Any:
    """A list of jobs, faults or the like. Errors are located relative to it."""
    if not isinstance(items, list):
        return items
    items = Seq(items)
    for index, item in enumerate(items):
        try:
            seconds = _since(item.get(key), start_date) if isinstance(item, dict) else None
        except ValueError as error:
            raise ScenarioError(str(error), (index, key)) from None
        if seconds is not None:
            items[index] = Map(item)
            items[index][key] = f"{seconds!r} s"
    return items


def _since(value: object, start_date: str | None) -> float | None:
    """None unless the value is a date."""
    if not isinstance(value, str | date) or _is_a_time(value):
        return None
    from sim.inputs.files.dates import read_moment

    if (moment := read_moment(str(value))) is None:
        return None
    if start_date is None:
        raise ValueError(
            f"{quote(str(value))} is a date, but there is no `start_date` to count from. Add "
            f"`campaign: {{start_date: {moment:%Y-%m-%d}}}`, or give a time such as `2 d`."
        )
    seconds = (
        moment - datetime.combine(date.fromisoformat(start_date), time(), UTC)
    ).total_seconds()
    if seconds < 0:
        raise ValueError(
            f"{quote(str(value))} is before the campaign's `start_date`, {start_date}. "
            "Move one of them."
        )
    return seconds


def _is_a_time(value: object) -> bool:
    try:
        parse("time", value)
    except ValueError:
        return False
    return True
