"""Job logs: the Standard Workload Format, Slurm's `sacct -P`, and plain CSV."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from sim.inputs.files.delimited import BadCell, Table, TableRow, read_table
from sim.inputs.files.text import read_text
from sim.inputs.logs.common import MAX_SECONDS, Skipped, check_times, moment
from sim.spec.campaign import MAX_JOBS
from sim.spec.errors import ScenarioError
from sim.spec.names import choose, plain, quote
from sim.spec.numerals import read_numeral
from sim.spec.units import MAX_COUNT

_NODES = ("nodes", "NNodes", "AllocNodes", "num_nodes", "node_count", "instances", "ReqNodes")
_COLUMNS = {
    "id": ("JobID", "JobIDRaw", "job_number"),
    "name": ("job", "JobName"),
    "submit": ("submit_time", "submitted", "submission", "arrival", "arrival_time", "time"),
    "start": ("start_time", "started"),
    "end": ("end_time", "ended", "finish", "finish_time"),
    "runtime": ("ElapsedRaw", "Elapsed", "duration", "length", "elapsed_time"),
    "chips": ("size", "num_chips", "accelerators", "gpus", "num_gpus", "processors", "procs"),
    "nodes": _NODES[1:],
    "tres": ("AllocTRES",),
    "limit": ("Timelimit", "TimelimitRaw", "walltime", "requested_time"),
    "user": ("user_name", "user_id", "UID", "owner"),
    "priority": (),
}
_ONLY_SACCT = {plain(x) for x in ("Elapsed", "ElapsedRaw", "NNodes", "AllocNodes", "AllocTRES")}
_COUNTED = {"cpus": ("cpu", ("NCPUS", "AllocCPUS")), "gpus": ("gres/gpu", ())}
"""Everyday words for `size_from`: the resource in AllocTRES, and sacct's own columns for it."""
_STEP = re.compile(r"\d[\d_+]*\.\w+")
_NO_LIMIT = {"unlimited", "partitionlimit", "invalid", "infinite"}
_SWF_SIZES = {"allocated": 4, "requested": 7}
_SWF_FIELDS = 18


class _LoggedJob(NamedTuple):
    name: str
    submit_s: float | None
    runtime_s: float | None
    size: int | None
    limit_s: float | None
    user: str | None
    priority: int


@dataclass
class _JobRows:
    rows: Iterator[tuple[int, Callable[[], _LoggedJob]]]
    """Each job's line, and how to read it."""
    in_nodes: bool = False
    steps: int = 0


def resolve_job_log(value: dict[str, Any]) -> dict[str, Any]:
    """The keys of `job_log` with the file's `rows` added, unless they are there."""
    path, size_from = value["path"], value.get("size_from")
    if size_from is not None and not isinstance(size_from, str):
        raise ScenarioError(f"`size_from` names a column, so it cannot be {quote(size_from)}.")
    rows = value.get("rows")
    if isinstance(rows, dict) and rows.get("read_from") in ([path, size_from], (path, size_from)):
        return value
    text = read_text(path)
    if text.count("\n") > MAX_JOBS:
        raise ScenarioError(f"{path} has more than {MAX_JOBS:,} rows. Use a part of it.")
    jobs, skipped = [], Skipped(path)
    log = _swf(path, text, size_from) if _is_swf(path, text) else _table(path, size_from, skipped)
    for line, read in log.rows:
        with skipped.reading(line):
            job = read()
            if not (job.runtime_s and job.runtime_s > 0 and job.size and job.size > 0):
                skipped.add(line, "never ran, having no run time or no size")
            elif job.submit_s is None or job.submit_s < 0:
                skipped.add(line, "no time of submission")
            elif max(job.submit_s, job.runtime_s) > MAX_SECONDS or job.size > MAX_COUNT:
                skipped.add(line, "a time or a size beyond reason")
            else:
                jobs.append(job)
    if not jobs:
        raise skipped.nothing_left("job that ran")
    columns = dict(zip(_LoggedJob._fields, map(list, zip(*jobs, strict=True)), strict=True))
    first = min(columns["submit_s"])
    columns["submit_s"] = [submit_s - first for submit_s in columns["submit_s"]]
    facts = {"in_nodes": log.in_nodes, "steps": log.steps, "skipped": skipped.lines}
    return value | {"rows": {"read_from": [path, size_from], **facts, **columns}}


def _swf_fields(line: str) -> list[str]:
    """A line's fields, also if a spreadsheet has put separators between them."""
    line = line.replace('"', "").strip()
    if line.startswith((";", "#")):
        return []
    fields = line.replace(";", " ").replace("|", " ").split()
    if line.count(",") > len(fields):
        fields = line.replace(",", " ").split()
    return fields


def _is_swf(path: str, text: str) -> bool:
    if path.lower().endswith(".swf"):
        return True
    lines = (fields for line in text[:1_000_000].split("\n") if (fields := _swf_fields(line)))
    first = next(lines, [])
    return len(first) == _SWF_FIELDS and all(read_numeral(x) is not None for x in first)


def _swf(path: str, text: str, size_from: str | None) -> _JobRows:
    sizes = list(_SWF_SIZES.values())
    if size_from:
        try:
            sizes = [_SWF_SIZES[choose(size_from, _SWF_SIZES, "size for an SWF log")]]
        except ValueError as error:
            raise ScenarioError(str(error)) from None
    lines = text.split("\n")
    widths = Counter(len(x) for line in lines[:2000] if len(x := _swf_fields(line)) > 4)
    width = _SWF_FIELDS if _SWF_FIELDS in widths else max(widths, key=widths.__getitem__, default=5)

    def read(line: int, fields: list[str]) -> _LoggedJob:
        if len(fields) != width:
            raise BadCell(f"{path}:{line}: there are {len(fields)} fields, not {width}.")

        def number(index: int) -> float:
            field = fields[index] if index < width else "-1"
            try:
                found = float(field)
            except ValueError:
                found = float(read_numeral(field) or math.nan)
            if not math.isfinite(found):
                raise BadCell(f"{path}:{line}: field {index + 1}, {quote(field)}, is not a number.")
            return found

        size = next((x for x in map(number, sizes) if x > 0), 0.0)
        if not size.is_integer():
            raise BadCell(f"{path}:{line}: {size} is not a whole number of processors.")
        limit, user = number(8), number(11)
        user_name = f"{user:.0f}" if user >= 0 else None
        name = f"{number(0):.0f}"
        return _LoggedJob(
            name, number(1), number(3), int(size), limit if limit > 0 else None, user_name, 0
        )

    split = ((line, _swf_fields(text)) for line, text in enumerate(lines, start=1))
    return _JobRows((line, partial(read, line, fields)) for line, fields in split if fields)


def _table(path: str, size_from: str | None, skipped: Skipped) -> _JobRows:
    resource = size_from if size_from and "/" in size_from else None
    counted, others = _COUNTED.get(plain(size_from or ""), (None, ()))
    own = {size_from: others} if size_from and not resource and size_from not in _COLUMNS else {}
    table = read_table(path, {**_COLUMNS, **own})
    found = table.headers
    if counted and size_from not in found:
        resource = counted
    sacct = "id" in found and bool(
        _ONLY_SACCT & set(map(plain, found.values())) or table.separator == "|"
    )
    offered = ["tres"] if resource else [size_from] if size_from else ["chips", "nodes", "tres"]
    size = next((column for column in offered if column in found), "")
    _check_columns(table, size, size_from, sacct=sacct)
    table.rows = skipped.without_totals(table)
    check_times(table, ("submit", "start", "end"), () if sacct else ("runtime", "limit"))
    rows = [x for x in table.rows if not (sacct and _STEP.fullmatch(x.cells.get("id", "")))]
    names = ("id", "name") if sacct else ("name", "id")

    def read(row: TableRow) -> _LoggedJob:
        name = table.text(row, names[0]) or table.text(row, names[1]) or f"line-{row.line}"
        submit_s = moment(table, row, "submit")
        runtime_s = table.quantity(row, "runtime", "time", "s")
        if submit_s is None:
            submit_s = moment(table, row, "start")
        if runtime_s is None:
            start_s, end_s = moment(table, row, "start"), moment(table, row, "end")
            runtime_s = None if start_s is None or end_s is None else end_s - start_s
        count = (
            _resource(table, row, resource or "node")
            if size == "tres"
            else _count(table, row, size)
        )
        priority = table.count(row, "priority") or 0
        return _LoggedJob(
            name, submit_s, runtime_s, count, _limit(table, row), table.text(row, "user"), priority
        )

    in_nodes = not resource and (size == "tres" or plain(found[size]) in map(plain, _NODES))
    return _JobRows(
        ((x.line, partial(read, x)) for x in rows), in_nodes, len(table.rows) - len(rows)
    )


def _check_columns(table: Table, size: str, size_from: str | None, *, sacct: bool) -> None:
    found = table.headers
    if sacct and table.separator == " ":
        raise ScenarioError(
            f"{table.path} has columns of fixed width, in which an empty cell cannot be told. "
            "Run sacct with -P."
        )
    lacking = {
        "`submit`": "submit" not in found and "start" not in found,
        "`runtime`, or `start` and `end`": "runtime" not in found
        and not {"start", "end"} <= set(found),
        f"the size: {quote(size_from)}": size_from and not size,
        "the size: `chips` or `nodes` (NNodes), or the one that `size_from` names": not (
            size_from or size
        ),
    }
    if wanted := [what for what, lacks in lacking.items() if lacks]:
        has = ", ".join(map(quote, [*found.values(), *table.others][:20]))
        raise ScenarioError(f"{table.path} has the columns {has}. It needs one for {wanted[0]}.")


def _count(table: Table, row: TableRow, column: str) -> int | None:
    """sacct writes 2,048 as 2K, and rounds unless it is run with --noconvert."""
    if thousands := re.fullmatch(r"(\d{1,6}(?:\.\d+)?)K", row.cells.get(column, "")):
        return round(float(thousands[1]) * 1024)
    return table.count(row, column)


def _resource(table: Table, row: TableRow, name: str) -> int | None:
    """A count out of a cell such as `cpu=192,gres/neuron=16,node=1`."""
    pairs = (item.partition("=") for item in (table.text(row, "tres") or "").split(","))
    count = next((count for key, _, count in pairs if key.strip().lower() == name.lower()), "")
    return _count(table, row._replace(cells={"tres": count}), "tres")


def _limit(table: Table, row: TableRow) -> float | None:
    if plain(row.cells.get("limit", "")[:30]) in _NO_LIMIT:
        return None
    minutes = plain(table.headers.get("limit", "")) == "timelimitraw"
    limit_s = table.quantity(row, "limit", "time", "min" if minutes else "s")
    return limit_s if limit_s and limit_s > 0 else None
