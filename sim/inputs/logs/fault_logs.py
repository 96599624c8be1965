"""Fault logs: the JSON of the InfiniteHBD trace, and plain CSV."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sim.inputs.files.delimited import listed, read_table
from sim.inputs.files.documents import read_document
from sim.inputs.files.table import TEXT, BadCell, Table, TableRow
from sim.inputs.files.text import read_text
from sim.inputs.files.tree import place_of
from sim.inputs.logs.columns import A_DATE_S, MAX_SECONDS, LogColumns
from sim.inputs.logs.skipped import SkippedRows
from sim.spec.errors import ScenarioError
from sim.spec.names import plain, quote

_PARTS = ("node", "chip", "nic")
_COLUMNS = {
    "node": ("node_id", "host", "hostname", "server", "instance", "instance_id"),
    "chip": ("chip_id",),
    "nic": ("nic_id",),
    "component": (),
    "index": ("component_id", "target", "id"),
    "start": ("start_time", "fault_start", "failed", "down", "time", "timestamp", "date"),
    "end": ("end_time", "fault_end", "repaired", "up"),
    "duration": ("repair", "repair_time", "downtime"),
    "factor": (),
    "cause": ("fault_type", "class", "reason", "type"),
    "event_time": (),
    "event_type": ("event",),
}
_BEGINS = {"faultstart": True, "start": True, "down": True}
_BEGINS |= {"faultend": False, "end": False, "up": False}

_FaultKeys = dict[str, Any]
"""The keys of a `LoggedFault`."""


class _FaultEvent(NamedTuple):
    """The start or the end of a fault."""

    time_s: float
    begins: bool
    fault: _FaultKeys
    detail: str


def resolve_fault_log(value: dict[str, Any]) -> dict[str, Any]:
    """The keys of `failures` with the log's `rows` added, unless they are there."""
    path, rows = value["log"], value.get("rows")
    if isinstance(rows, dict) and rows.get("read_from") == path:
        return value
    skipped = SkippedRows(path)
    if path.lower().endswith(".json") or read_text(path).lstrip().startswith(("[", "{")):
        faults = _from_json(path, skipped)
    else:
        faults = _from_table(read_table(path, _COLUMNS), skipped)
    if not faults:
        raise skipped.nothing_left("fault that can be read")
    faults.sort(key=lambda fault: fault["start_s"])
    rows = {"read_from": path, "faults": faults, "skipped": skipped.lines}
    if (first := faults[0]["start_s"]) > A_DATE_S:
        rows["epoch_s"] = first
        for fault in faults:
            fault.update({key: fault[key] - first for key in ("start_s", "end_s") if key in fault})
    return value | {"rows": rows}


def _from_json(path: str, skipped: SkippedRows) -> list[_FaultKeys]:
    events = read_document(path)
    if not isinstance(events, list):
        raise ScenarioError(
            f"{path} holds {quote(events)}, but a fault log is a list of events that each have "
            "node_id, event_time and event_type."
        )
    rows, lines, details = [], [], []
    for index, event in enumerate(events):
        place = place_of(events, index)
        keys = {plain(str(key)): x for key, x in event.items()} if isinstance(event, dict) else {}
        kind = keys.get("faulttype")
        levels = {plain(str(key)): x for key, x in kind.items()} if isinstance(kind, dict) else {}
        cells = {
            "node": keys.get("nodeid"),
            "event_time": keys.get("eventtime"),
            "event_type": keys.get("eventtype"),
            "cause": levels.get("class", kind),
        }
        texts = {
            key: str(x).strip() for key, x in cells.items() if isinstance(x, str | int | float)
        }
        rows.append(texts)
        lines.append(place.line if place and place.line else index + 1)
        details.append(str(levels.get("desc", "")))
    headers = {"node": "node_id", "event_time": "event_time", "event_type": "event_type"}
    frame = pd.DataFrame(rows, lines, [*headers, "cause"], dtype=TEXT).fillna("")
    return _from_events(LogColumns(Table(path, ",", headers, {}, [], frame), skipped), details)


def _from_table(table: Table, skipped: SkippedRows) -> list[_FaultKeys]:
    found = table.headers
    if not (found.keys() & {*_PARTS, "component"} and found.keys() & {"start", "event_time"}):
        raise ScenarioError(
            f"{table.path} has the columns {listed([*found.values(), *table.others])}. A fault log "
            "needs `node` (or `chip` or `nic`) and `start`, and usually `end` or `duration`."
        )
    log = LogColumns(table, skipped)
    log.check_times(("start", "end", "event_time"), ("duration",))
    if "event_type" in found or "start" not in found:
        return _from_events(log, [""] * len(log.lines))
    if table.others and not found.keys() & {"end", "duration"}:
        raise ScenarioError(
            f"{table.path} has neither `end` nor `duration`, so each fault would last for ever. "
            f"Rename the column that says ({listed(table.others)}), or add an empty `end`."
        )
    start_s = log.moments("start")
    log.refuse(np.isnan(start_s), "start", "a date or a time")
    end_s, lasts = log.moments("end"), log.durations("duration")
    end_s = np.where(np.isnan(end_s), start_s + np.minimum(lasts, MAX_SECONDS), end_s)
    backwards = log.kept & (end_s < start_s)
    skipped.add(log.lines[backwards].tolist(), "the fault ends before it starts")
    log.kept &= ~backwards
    starts, ends = start_s.tolist(), end_s.tolist()
    return [
        fault | {"start_s": starts[at]} | ({} if math.isnan(ends[at]) else {"end_s": ends[at]})
        for at, fault in _faults(log)
    ]


def _from_events(log: LogColumns, details: list[str]) -> list[_FaultKeys]:
    """A log with one row for each start and one for each end. A bare `event_time` is in days."""
    column, unit = ("event_time", "d") if "event_time" in log.table.headers else ("start", "s")
    begins = log.read("event_type", lambda row, key: _BEGINS.get(plain(row.cells[key][:30])))
    log.refuse(np.isnan(begins), "event_type", "fault_start or fault_end")
    time_s = log.moments(column, unit)
    log.refuse(np.isnan(time_s), column, "a date or a time")
    events = [
        _FaultEvent(float(time_s[at]), bool(begins[at]), fault, details[at])
        for at, fault in _faults(log)
    ]
    return _paired(sorted(events, key=lambda x: (x.time_s, not x.begins)), log.skipped)


def _faults(log: LogColumns) -> Iterator[tuple[int, _FaultKeys]]:
    """The index of each row that is kept, and its fault without the times."""
    for at, row in enumerate(log.table.rows):
        if log.kept[at]:
            try:
                yield at, _fault(log.table, row)
            except BadCell as error:
                log.skipped.add_unreadable([row.line], error)


def _paired(events: Iterable[_FaultEvent], skipped: SkippedRows) -> list[_FaultKeys]:
    """An end closes its component's oldest open fault, preferring one with the same cause."""
    faults = []
    open_faults: dict[tuple[str, str], list[_FaultEvent]] = defaultdict(list)
    for event in events:
        begun = open_faults[event.fault["component"], event.fault["target"]]
        if event.begins:
            event.fault["start_s"] = event.time_s
            faults.append(event.fault)
            begun.append(event)
        elif begun:
            kind = event.fault["cause"], event.detail
            alike = (i for i, x in enumerate(begun[:100]) if (x.fault["cause"], x.detail) == kind)
            begun.pop(next(alike, 0)).fault["end_s"] = event.time_s
        else:
            skipped.add([event.fault["line"]], "the end of a fault that has not started")
    return faults


def _fault(table: Table, row: TableRow) -> _FaultKeys:
    """A row's fault, without its times. A row that names both a node and a chip means the node."""
    part, target = _part(table, row)
    if target.removesuffix(".0").isdecimal():
        target = target.removesuffix(".0")
    elif target.removeprefix("-").isdecimal():
        column = next(x for x in (part, "index", "component") if x in table.headers)
        raise table.bad(row, column, "a name, or a number from 0")
    factor = table.number(row, "factor") or 0.0
    if not 0 <= factor <= 1:
        raise table.bad(row, "factor", "from 0 to 1")
    cause = table.text(row, "cause") or "log"
    return {"line": row.line, "component": part, "target": target, "factor": factor, "cause": cause}


def _part(table: Table, row: TableRow) -> tuple[str, str]:
    """The kind of component and its name: from a `node`, `chip` or `nic` column, or `component`."""
    if columns := [part for part in _PARTS if part in table.headers]:
        part = next((part for part in columns if table.text(row, part)), None)
        if part is None:
            raise table.bad(row, columns[0], "given")
        return part, row.cells[part]
    kind, _, target = (table.text(row, "component") or "").partition(" ")
    target = target.strip() or table.text(row, "index") or ""
    if plain(kind) not in _PARTS or not target:
        raise table.bad(row, "component", "a node, a chip or a NIC and its number, like `node 3`")
    return plain(kind), target
