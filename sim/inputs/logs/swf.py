"""The Standard Workload Format (SWF): 18 numbers a line, with -1 for what is unknown."""

import math
from array import array
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from operator import itemgetter

import numpy as np
import pandas as pd

from sim.inputs.files.table import TEXT, BadCell
from sim.inputs.logs.skipped import SkippedRows
from sim.spec.errors import ScenarioError
from sim.spec.names import choose, quote
from sim.spec.numerals import read_numeral

_WIDTH = 18
_FIELDS = {
    "name": 0,
    "submit_s": 1,
    "runtime_s": 3,
    "allocated": 4,
    "requested": 7,
    "limit_s": 8,
    "status": 10,
    "user": 11,
}
"""The index of each field that is read."""
_SIZES = ("allocated", "requested")
_PARTIAL_RUN = (2, 3, 4)
"""The statuses of a line that is one stretch of a job that was preempted or swapped out."""


def is_swf(path: str, text: str) -> bool:
    if path.lower().endswith(".swf"):
        return True
    _, first = next(_lines(text[:1_000_000]), (0, []))
    return len(first) == _WIDTH and all(read_numeral(x) is not None for x in first)


def read_swf(
    path: str, text: str, size_from: str | None, skipped: SkippedRows
) -> tuple[pd.DataFrame, int]:
    """The jobs, indexed by line, and how many other lines are partial runs of them."""
    try:
        sizes = [choose(size_from, _SIZES, "size for an SWF log")] if size_from else _SIZES
    except ValueError as error:
        raise ScenarioError(str(error)) from None
    rows = _numbers(path, text, skipped)
    rows["size"] = rows[sizes[0]].where(rows[sizes[0]] > 0, rows[sizes[-1]])
    if (fractions := (rows["size"] > 0) & (rows["size"] % 1 != 0)).any():
        line, size = next(iter(rows["size"][fractions].items()))
        first = BadCell(f"{path}:{line}: {size} is not a whole number of processors.")
        skipped.add_unreadable(rows.index[fractions].tolist(), first)
        rows = rows[~fractions]
    jobs = _without_partial_runs(rows)
    jobs["name"] = _labels(jobs["name"])
    jobs["user"] = _labels(jobs["user"]).where(jobs["user"] >= 0, "")
    jobs["priority"] = 0
    return jobs, len(rows) - len(jobs)


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and fields, also if a spreadsheet has put separators between them."""
    for number, line in enumerate(text.replace('"', "").split("\n"), start=1):
        line = line.strip()
        if not line.startswith((";", "#")):
            fields = line.replace(";", " ").replace("|", " ").split()
            if "," in line and line.count(",") > len(fields):
                fields = line.replace(",", " ").split()
            if fields:
                yield number, fields


def _numbers(path: str, text: str, skipped: SkippedRows) -> pd.DataFrame:
    """The `_FIELDS` of each line. A log may lack the last fields, if all of its lines do."""
    widths = Counter(
        len(fields) for _, fields in islice(_lines(text[:1_000_000]), 2000) if len(fields) > 4
    )
    width = _WIDTH if _WIDTH in widths else max(widths, key=widths.__getitem__, default=5)
    pick, unknown = itemgetter(*_FIELDS.values()), ["-1"] * (_WIDTH - width)
    lines, numbers = array("q"), array("d")
    for line, fields in _lines(text):
        try:
            if len(fields) != width:
                raise BadCell(f"{path}:{line}: there are {len(fields)} fields, not {width}.")
            fields += unknown
            numbers.fromlist(_floats(pick(fields), path, line))
            lines.append(line)
        except BadCell as error:
            skipped.add_unreadable([line], error)
    table = np.frombuffer(numbers).reshape(-1, len(_FIELDS))
    return pd.DataFrame(table, np.array(lines), list(_FIELDS), copy=False)


def _floats(fields: tuple[str, ...], path: str, line: int) -> list[float]:
    try:
        if math.isfinite(sum(numbers := list(map(float, fields)))):
            return numbers
    except ValueError:
        pass  # a decimal comma, perhaps
    numbers = []
    for (name, index), field in zip(_FIELDS.items(), fields, strict=True):
        number = read_numeral(field)
        if number is not None and math.isfinite(number):
            numbers.append(float(number))
        elif name in ("status", "requested"):  # a job can do without them
            numbers.append(-1.0)
        else:
            raise BadCell(f"{path}:{line}: field {index + 1}, {quote(field)}, is not a number.")
    return numbers


def _without_partial_runs(rows: pd.DataFrame) -> pd.DataFrame:
    """One row for each job: its summary line, or else the sum of its partial runs."""
    partial = rows["status"].isin(_PARTIAL_RUN) & (rows["name"] >= 0)
    if not partial.any():
        return rows
    parts = rows[partial & ~rows["name"].isin(rows["name"][~partial])]
    by_job = parts.clip(lower=0).groupby("name")
    summed = parts.assign(
        runtime_s=by_job["runtime_s"].transform("sum"), size=by_job["size"].transform("max")
    )
    return pd.concat([rows[~partial], summed.drop_duplicates("name")]).sort_index()


def _labels(numbers: "pd.Series[float]") -> "pd.Series[str]":
    return numbers.clip(-1e18, 1e18).round().astype("int64[pyarrow]").astype(TEXT)
