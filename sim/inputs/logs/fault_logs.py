"""_FaultKeys logs: the JSON of the InfiniteHBD trace, and plain CSV."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from sim.inputs.files.delimited import BadCell, Table, TableRow, read_table
from sim.inputs.files.documents import read_document
from sim.inputs.files.text import read_text
from sim.inputs.files.tree import place_of
from sim.inputs.logs.common import MAX_SECONDS, Skipped, check_times, moment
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
_A_DATE_S = 20 * 365 * 86400
"""A log whose first fault is later than this has dates, and its time 0 is that fault."""

_FaultKeys = dict[str, Any]
"""The keys of a `LoggedFault`."""


class _Edge(NamedTuple):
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
    skipped = Skipped(path)
    if path.lower().endswith(".json") or read_text(path).lstrip().startswith(("[", "{")):
        faults = _from_json(path, skipped)
    else:
        faults = _from_table(read_table(path, _COLUMNS), skipped)
    if not faults:
        raise skipped.nothing_left("fault that can be read")
    faults.sort(key=lambda fault: fault["start_s"])
    if (first := faults[0]["start_s"]) > _A_DATE_S:
        for fault in faults:
            fault.update({key: fault[key] - first for key in ("start_s", "end_s") if key in fault})
    return value | {"rows": {"read_from": path, "faults": faults, "skipped": skipped.lines}}


def _from_json(path: str, skipped: Skipped) -> list[_FaultKeys]:
    events = read_document(path)
    if not isinstance(events, list):
        raise ScenarioError(
            f"{path} holds {quote(events)}, but a fault log is a list of events that each have "
            "node_id, event_time and event_type."
        )
    rows, details = [], []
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
        rows.append(TableRow(place.line if place and place.line else index + 1, texts))
        details.append(str(levels.get("desc", "")))
    headers = {"node": "node_id", "event_time": "event_time", "event_type": "event_type"}
    return _from_events(Table(path, ",", headers, {}, [], rows), details, skipped)


def _from_table(table: Table, skipped: Skipped) -> list[_FaultKeys]:
    found = table.headers
    if not (found.keys() & {*_PARTS, "component"} and found.keys() & {"start", "event_time"}):
        has = ", ".join(map(quote, [*found.values(), *table.others][:20]))
        raise ScenarioError(
            f"{table.path} has the columns {has}. A fault log needs `node` (or `chip` or `nic`) "
            "and `start`, and usually `end` or `duration`."
        )
    table.rows = skipped.without_totals(table)
    check_times(table, ("start", "end", "event_time"), ("duration",))
    if "event_type" in found or "start" not in found:
        return _from_events(table, [""] * len(table.rows), skipped)
    if table.others and not found.keys() & {"end", "duration"}:
        raise ScenarioError(
            f"{table.path} has neither `end` nor `duration`, so each fault would last for ever. "
            f"Rename the column that says ({', '.join(map(quote, table.others[:8]))}), or add an "
            "empty `end`."
        )
    faults = []
    for row in table.rows:
        with skipped.reading(row.line):
            fault, start_s = _fault(table, row), moment(table, row, "start")
            if start_s is None:
                raise table.bad(row, "start", "a date or a time")
            end_s, lasts = moment(table, row, "end"), table.quantity(row, "duration", "time", "s")
            if end_s is None and lasts is not None:
                end_s = start_s + min(lasts, MAX_SECONDS)
            if end_s is not None and end_s < start_s:
                raise BadCell(f"{table.path}:{row.line}: the fault ends before it starts.")
            faults.append(
                fault | {"start_s": start_s} | ({} if end_s is None else {"end_s": end_s})
            )
    return faults


def _from_events(table: Table, details: list[str], skipped: Skipped) -> list[_FaultKeys]:
    """A row for each start and each end. A bare `event_time` is in days."""
    column, unit = ("event_time", "d") if "event_time" in table.headers else ("start", "s")
    edges = []
    for row, detail in zip(table.rows, details, strict=True):
        with skipped.reading(row.line):
            begins = _BEGINS.get(plain((table.text(row, "event_type") or "")[:30]))
            if begins is None:
                raise table.bad(row, "event_type", "fault_start or fault_end")
            if (time_s := moment(table, row, column, unit)) is None:
                raise table.bad(row, column, "a date or a time")
            edges.append(_Edge(time_s, begins, _fault(table, row), detail))
    return _paired(sorted(edges, key=lambda edge: (edge.time_s, not edge.begins)), skipped)


def _paired(edges: Iterable[_Edge], skipped: Skipped) -> list[_FaultKeys]:
    """An end closes the oldest open fault of its part, and of its own kind if there is one."""
    faults = []
    open_faults: dict[tuple[str, str], list[_Edge]] = defaultdict(list)
    for edge in edges:
        begun = open_faults[edge.fault["component"], edge.fault["target"]]
        if edge.begins:
            edge.fault["start_s"] = edge.time_s
            faults.append(edge.fault)
            begun.append(edge)
        elif begun:
            kind = edge.fault["cause"], edge.detail
            alike = (i for i, x in enumerate(begun[:100]) if (x.fault["cause"], x.detail) == kind)
            begun.pop(next(alike, 0)).fault["end_s"] = edge.time_s
        else:
            skipped.add(edge.fault["line"], "the end of a fault that has not started")
    return faults


def _fault(table: Table, row: TableRow) -> _FaultKeys:
    """A row's keys, but for its times. If it names a node, it is about the whole node."""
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
    """What failed, and which: from a column of its own, or else from `component`."""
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
