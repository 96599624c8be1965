"""Job logs that have a header: Slurm's `sacct -P`, and CSV."""

import re
from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from sim.inputs.files.delimited import (
    Header,
    find_header,
    listed,
    match_header,
    read_rows,
    readings,
)
from sim.inputs.files.other_forms import refuse_other_form
from sim.inputs.files.table import Table, TableRow
from sim.inputs.logs import sacct
from sim.inputs.logs.columns import LogColumns, LogValues
from sim.inputs.logs.skipped import SkippedRows
from sim.spec.errors import ScenarioError
from sim.spec.names import match, plain, quote, suggest
from sim.spec.units import UNITS

_NODES = ("nodes", "NNodes", "AllocNodes", "num_nodes", "node_count", "instances", "ReqNodes")
_ALIASES = {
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
_SUPERSEDED = {"chips": ("nodes", "tres"), "nodes": ("chips", "tres"), "end": ("runtime",)}
"""If the user maps one of these columns, those that would stand in for it are not looked for."""
_RESOURCES = {"cpus": ("cpu", ("NCPUS", "AllocCPUS")), "gpus": ("gres/gpu", ())}
"""Everyday words for `size_from`: the resource in AllocTRES, and sacct's own columns for it."""
_NO_LIMIT = r"(?i:unlimited|partition.?limit|invalid|infinite)"


def read_job_table(
    path: str, text: str, size_from: str | None, columns: Mapping[str, str], skipped: SkippedRows
) -> tuple[pd.DataFrame, bool, int]:
    """The jobs by line; whether sizes count nodes; how many other rows are steps or parts of them.

    `columns` maps our names to the file's own headers.
    """
    if size_from and (twice := columns.keys() & {"chips", "nodes"}):
        raise ScenarioError(f"`size_from` and `columns.{min(twice)}` both give the size. Keep one.")
    resource = size_from if size_from and "/" in size_from else None
    counted, others = _RESOURCES.get(plain(size_from or ""), (None, ()))
    own = {size_from: others} if size_from and not resource and size_from not in _ALIASES else {}
    header, found = _find_columns(path, text, _ALIASES | own, columns)
    if counted and size_from not in found:
        resource = counted
    offered = ["tres"] if resource else [size_from] if size_from else ["chips", "nodes", "tres"]
    size = next((column for column in offered if column in found), "")
    from_sacct = sacct.wrote(header, "id" in found)
    _check_columns(path, text, header, set(found), size, size_from, from_sacct)
    table = (sacct.read_rows if from_sacct else read_rows)(path, text, header, found)
    log = LogColumns(table, skipped)
    steps = sacct.steps(log) if from_sacct else np.zeros_like(log.kept)
    log.kept &= ~steps
    if all((log.texts(column) != "")[log.kept].all() for column in ("submit", "runtime")):
        log.ignore("start", "end")
    log.check_times(("submit", "start", "end"), () if from_sacct else ("runtime", "limit"))
    jobs = pd.DataFrame(
        _times(log)
        | {
            "size": _sizes(log, size, resource or "node"),
            "priority": log.counts("priority", table.count),
            "limit_s": _limits(log),
            "name": _names(log, by_id=from_sacct and "name" not in columns),
            "user": log.texts("user"),
        },
        copy=False,
    )
    jobs = sacct.join_components(jobs, log) if from_sacct else jobs[log.kept]
    in_nodes = not resource and (
        size in ("tres", "nodes") or plain(table.headers[size]) in map(plain, _NODES)
    )
    return jobs, in_nodes, int(steps.sum() + log.kept.sum()) - len(jobs)


def _find_columns(
    path: str, text: str, aliases: Mapping[str, tuple[str, ...]], columns: Mapping[str, str]
) -> tuple[Header, dict[str, tuple[int, str]]]:
    """The header, and the index and unit of each column: as `columns` says, or else by alias."""
    header = find_header(text, {**aliases, "mapped": tuple(columns.values())})
    mapped = {}
    for name, wanted in columns.items():
        if (cell := match(wanted, header.cells)) is None:
            raise ScenarioError(
                f"{path}:{header.line}: `columns.{name}` is {quote(wanted)}, but the header has no "
                f"such column. {suggest(wanted, (quote(x)[1:-1] for x in header.cells if x))}"
            )
        unit = readings(cell)[-1][1]
        mapped[name] = header.cells.index(cell), unit if unit.lower() in UNITS["time"] else ""
    taken = {plain(readings(header.cells[at])[-1][0]) for at, _ in mapped.values()}
    unused = {*mapped, *(other for name in mapped for other in _SUPERSEDED.get(name, ()))}
    rest = {
        name: [alias for alias in others if name == "id" or plain(alias) not in taken]
        for name, others in aliases.items()
        if name not in unused
    }
    return header, match_header(path, header, rest) | mapped


def _check_columns(
    path: str,
    text: str,
    header: Header,
    found: set[str],
    size: str,
    size_from: str | None,
    from_sacct: bool,
) -> None:
    if from_sacct and header.separator == " ":
        raise ScenarioError(
            f"{path} has columns of fixed width, in which an empty cell cannot be told. "
            "Run sacct with -P."
        )
    needs = {
        "`submit`": found & {"submit", "start"},
        "`runtime`, or `start` and `end`": "runtime" in found or {"start", "end"} <= found,
        f"the size: {quote(size_from)}"
        if size_from
        else "the size: `chips` or `nodes` (NNodes), or the one that `size_from` names": size,
    }
    if lacking := [need for need, met in needs.items() if not met]:
        refuse_other_form(path, text, "Save the log as CSV.")
        raise ScenarioError(
            f"{path}:{header.line}: the header has {listed(header.cells)}. It needs a column for "
            f"{'; for '.join(lacking)}. Name the file's own under `columns`, as in "
            "`columns: {submit: creation_time}`."
        )


def _times(log: LogColumns) -> dict[str, LogValues]:
    """Each job's submit time and run time. `start` and `end` are read only where needed."""
    submit_s, runtime_s = log.moments("submit"), log.durations("runtime")
    start_s = log.moments("start", where=np.isnan(submit_s) | np.isnan(runtime_s))
    end_s = log.moments("end", where=np.isnan(runtime_s))
    log.refuse(np.isnan(runtime_s) & (end_s < start_s), "end", "no earlier than the start")
    return {
        "submit_s": np.where(np.isnan(submit_s), start_s, submit_s),
        "runtime_s": np.where(np.isnan(runtime_s), end_s - start_s, runtime_s),
    }


def _sizes(log: LogColumns, column: str, resource: str) -> LogValues:
    if column == "tres":
        return log.read(column, partial(_resource, log.table, resource))
    return log.counts(column, partial(_count, log.table))


def _count(table: Table, row: TableRow, column: str) -> int | None:
    """sacct writes 2,048 as 2K, and rounds unless it is run with --noconvert."""
    if thousands := re.fullmatch(r"(\d{1,6}(?:\.\d+)?)K", row.cells[column]):
        return round(float(thousands[1]) * 1024)
    return table.count(row, column)


def _resource(table: Table, name: str, row: TableRow, column: str) -> int | None:
    """A count out of a cell such as `cpu=192,gres/neuron=16,node=1`.

    A cluster that tracks resources only by type lists `gres/gpu:h100=8`, and those are summed.
    """
    pairs = (item.partition("=") for item in row.cells[column].split(","))
    counts = {key.strip().lower(): count for key, _, count in pairs}
    name = name.lower()
    keys = [name] if name in counts else [key for key in counts if key.startswith(f"{name}:")]
    return sum(_count(table, TableRow(row.line, {column: counts[x]}), column) or 0 for x in keys)


def _limits(log: LogColumns) -> LogValues:
    minutes = plain(log.table.headers.get("limit", "")) == "timelimitraw"
    return log.durations("limit", "min" if minutes else "s", ~log.matches("limit", _NO_LIMIT))


def _names(log: LogColumns, by_id: bool) -> "pd.Series[str]":
    """Each job's name, or else its id, or else its line."""
    first, second = (log.texts(column) for column in (("id", "name") if by_id else ("name", "id")))
    names = first.mask(first == "", second)
    if (names == "").any():
        lines = pd.Series(log.lines, names.index, "int64[pyarrow]").astype(names.dtype)
        names = names.mask(names == "", "line-" + lines)
    return names
