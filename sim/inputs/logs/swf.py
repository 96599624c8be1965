"""The Standard Workload Format (SWF): 18 numbers a line, with -1 for what is unknown."""

import io
import math
import re
from collections import Counter
from itertools import islice

import numpy as np
import pandas as pd

from sim.inputs.files.table import TEXT, BadCell
from sim.inputs.logs.skipped import SkippedRows
from sim.spec.names import choose, quote
from sim.spec.numerals import read_numeral

_WIDTH = 18
_CHUNK_LINES = 20_000
_FIELDS = {
    "name": 0,
    "submit_s": 1,
    "runtime_s": 3,
    "allocated": 4,
    "requested": 7,
    "limit_s": 8,
    "status": 10,
    "user": 11,
    "preceding": 16,
    "think_s": 17,
}
"""The index of each field that is read."""
_REGULAR = r"[ \t]*(?:-?[0-9]{1,15}(?:\.[0-9]+)?[ \t]+){17}-?[0-9]+\s*"
"""A line as the format defines it, which numpy reads. Any other is read field by field."""
_UNIX_START = re.compile(r"^;\s*UnixStartTime:\s*(\d{9,10})\b", re.MULTILINE)
"""The header that dates a log."""
_SIZES = ("allocated", "requested")
_PARTIAL_RUN = (2, 3, 4)
"""The statuses of a line that is one stretch of a job that was preempted or swapped out."""


def is_swf(path: str, text: str) -> bool:
    if path.lower().endswith(".swf"):
        return True
    first: list[str] = next(filter(None, map(_fields, text[:1_000_000].split("\n"))), [])
    return len(first) == _WIDTH and all(read_numeral(x) is not None for x in first)


def read_swf(
    path: str, text: str, size_from: str | None, skipped: SkippedRows
) -> tuple[pd.DataFrame, int]:
    """The jobs, indexed by line, and how many other lines are partial runs of them."""
    sizes = [choose(size_from, _SIZES, "size for an SWF log")] if size_from else _SIZES
    rows = _numbers(path, text, skipped)
    rows["size"] = rows[sizes[0]].where(rows[sizes[0]] > 0, rows[sizes[-1]])
    if (fractions := (rows["size"] > 0) & (rows["size"] % 1 != 0)).any():
        line, size = next(iter(rows["size"][fractions].items()))
        first = BadCell(f"{path}:{line}: {size} is not a whole number of processors.")
        skipped.add_unreadable(rows.index[fractions].tolist(), first)
        rows = rows[~fractions]
    jobs = _without_partial_runs(rows)
    jobs["name"] = _labels(jobs["name"])
    if (jobs["preceding"] > 0).any():
        jobs["after"] = _labels(jobs["preceding"]).where(jobs["preceding"] > 0, "")
    jobs["user"] = _labels(jobs["user"]).where(jobs["user"] >= 0, "")
    jobs["priority"] = 0
    if began := _UNIX_START.search(text, 0, 100_000):
        jobs["submit_s"] += (jobs["submit_s"] >= 0) * float(began[1])
    return jobs, len(rows) - len(jobs)


def _fields(line: str) -> list[str]:
    """A line's fields, also if a spreadsheet has put separators between them."""
    line = line.replace('"', "").strip()
    if line.startswith((";", "#")):
        return []
    fields = line.replace(";", " ").replace("|", " ").split()
    return line.replace(",", " ").split() if line.count(",") > len(fields) else fields


def _numbers(path: str, text: str, skipped: SkippedRows) -> pd.DataFrame:
    """The `_FIELDS` by line. A log may lack the last fields, if all of its lines do."""
    head = map(_fields, text[:1_000_000].split("\n")[:2000])
    widths = Counter(len(fields) for fields in head if len(fields) > 4)
    width = _WIDTH if _WIDTH in widths else max(widths, key=widths.__getitem__, default=5)
    numbers = np.full((text.count("\n") + 1, len(_FIELDS)), math.nan)
    file = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")
    for start in range(0, len(numbers), _CHUNK_LINES):
        lines = pd.Series(list(islice(file, _CHUNK_LINES)), dtype=TEXT)
        lines.index += start
        regular = lines.str.fullmatch(_REGULAR)
        if regular.any():
            read = np.loadtxt(lines[regular].tolist(), usecols=list(_FIELDS.values()))
            numbers[lines.index[regular]] = read
        for at, line in zip(lines.index[~regular].tolist(), lines[~regular].tolist(), strict=True):
            try:
                if fields := _fields(line):
                    numbers[at] = _floats(fields, width, f"{path}:{at + 1}")
            except BadCell as error:
                skipped.add_unreadable([at + 1], error)
    return pd.DataFrame(numbers, range(1, len(numbers) + 1), list(_FIELDS), copy=False).dropna()


def _floats(fields: list[str], width: int, where: str) -> list[float]:
    if len(fields) != width:
        raise BadCell(f"{where}: there are {len(fields)} fields, not {width}.")
    numbers = []
    for name, index in _FIELDS.items():
        number = read_numeral(fields[index]) if index < width else -1
        if number is not None and math.isfinite(number):
            numbers.append(float(number))
        elif name in ("status", "requested", "preceding", "think_s"):  # a job can do without them
            numbers.append(-1.0)
        else:
            raise BadCell(f"{where}: field {index + 1}, {quote(fields[index])}, is not a number.")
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
