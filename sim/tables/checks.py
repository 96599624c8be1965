"""Checks a result against its scenario's `expect`."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sim.spec.expect import Bound
from sim.spec.names import quote, suggest
from sim.tables.columns import frame


def check(
    expect: Mapping[str, Bound],
    summary: Mapping[str, Any],
    jobs: pd.DataFrame,
    where: Callable[[str], str],
    readable: Callable[[str, Any], str],
) -> pd.DataFrame:
    """The `checks` table.

    `where` gives the file and line of an expectation, and `readable` a value with its unit.
    """
    rows = []
    for path, bound in expect.items():
        low, high = bound.interval(path)
        try:
            value = _look_up(path, summary, jobs)
            passed, found = _meets(value, bound, path), f"is {_shown(value)}"
            if isinstance(value, float) and readable(path, value) != readable("", value):
                found += f" ({readable(path, value)})"
        except LookupError as error:
            value, passed, found = None, False, f"is missing ({error.args[0].rstrip('.')})"
        rows.append(
            {
                "path": path,
                "where": where(path),
                "value": float(value) if isinstance(value, numbers.Real) else None,
                "min": low if math.isfinite(low) else None,
                "max": high if math.isfinite(high) else None,
                "passed": passed,
                "message": f"{path} {found}; expected {expected(bound)}",
            }
        )
    return frame("checks", rows)


def job_column(path: str, names: Sequence[str]) -> tuple[str | None, str]:
    """The job that an expectation is about, or None for the summary, and its column or key."""
    table, _, key = path.partition(".")
    if table == "summary":
        return None, key
    name, _, key = key.rpartition(".")
    by_index = name not in names and name.isdecimal() and len(name) < 10 and int(name) < len(names)
    return names[int(name)] if by_index else name, key


def _look_up(path: str, summary: Mapping[str, Any], jobs: pd.DataFrame) -> Any:
    names = jobs["name"].tolist()
    name, key = job_column(path, names)
    if name is None:
        values = summary
    else:
        if name not in names:
            raise LookupError(f"no job is called {quote(name)}. {suggest(name, names)}")
        row = jobs.iloc[names.index(name)]
        values = {str(column): value for column, value in row.items()}
    if key not in values:
        raise LookupError(f"there is no {quote(key)}. {suggest(key, values)}")
    value = values[key]
    if pd.isna(value):
        reason = values.get("reason")
        raise LookupError(reason if isinstance(reason, str) and reason else "this run has none")
    return value.item() if isinstance(value, np.generic) else value


def _meets(value: Any, bound: Bound, path: str) -> bool:
    exact = bound.exact(path)
    if isinstance(exact, bool):
        return value is exact
    if exact is not None:
        return str(value) == exact
    if isinstance(value, pd.Timestamp):
        value = value.timestamp()
    low, high = bound.interval(path)
    return isinstance(value, numbers.Real) and low <= float(value) <= high


def expected(bound: Bound) -> str:
    """A bound in words."""
    parts = [
        f"{word}{_shown(limit)}"
        for word, limit in (("at least ", bound.min), ("at most ", bound.max), ("", bound.value))
        if limit is not None
    ]
    within = f" within {bound.within * 100:g}%" if bound.within else ""
    return " and ".join(parts) + within


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return quote(value)
    return (
        f"{value:.{12 if value.is_integer() else 6}g}" if isinstance(value, float) else str(value)
    )
