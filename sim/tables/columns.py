"""The columns of the result tables: their order and their types."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from sim.tables import campaign_columns, workload_columns


def _table(text: str = "", whole: str = "", real: str = "", order: str = "") -> dict[str, str]:
    types = dict.fromkeys(text.split(), "object") | dict.fromkeys(whole.split(), "int64")
    types |= dict.fromkeys(real.split(), "float64")
    return {name: types[name] for name in order.split()} | types


_REPLAY = {
    "jobs": _table(
        "name kind user status reason",
        "chips",
        "submit_s start_s end_s wait_s step_time_s tokens_per_s parameters flops_per_step mfu "
        "utilisation all_reduce_time_s all_reduce_exposed_s memory_bytes time_s "
        "bus_bandwidth_bytes_per_s slowdown cost_usd cost_per_million_tokens_usd energy_j",
        order="name kind user chips",
    )
    | {"sites": "object"},
    "steps": _table("job", "step", "start_s end_s"),
    "chips": _table("job", "chip", "compute_s utilisation", order="chip"),
    "collectives": _table(
        "job op axis purpose algorithm levels binding_link",
        "stage ranks",
        "size_bytes bus_bandwidth_bytes_per_s time_s queued_s peer_wait_s count exposed_s "
        "latency_s transfer_s wire_bound_s site_link_bytes island",
        order="job op axis purpose stage algorithm ranks",
    ),
    "links": _table(
        "kind name", "count", "capacity_bytes_per_s carried_bytes utilisation peak_utilisation"
    ),
    "link_load": _table("", "link", "start_s end_s bytes_per_s"),
    "breakdown": _table("job category", "", "chip_s"),
    "memory": _table("job part", "stage", "size_bytes", order="job stage"),
    "events": _table("kind job component", "", "time_s factor", order="time_s"),
    "timeline": _table("job stream name", "rank", "start_s end_s", order="job rank"),
    "blame": _table("job component kind cause", "", "factor delay_s share"),
    "sites": _table("site system", "chips", "utilisation peak_power_w energy_j cost_usd"),
    "power": _table("site", "", "start_s end_s power_w"),
    "bill": _table("item", "count", "price_usd power_w"),
    "approximations": _table("name job detail"),
    "checks": _table("path where message", "", "value min max") | {"passed": "bool"},
}

COLUMNS: dict[str, dict[str, str]] = {
    name: _REPLAY.get(name, {})
    | workload_columns.COLUMNS.get(name, {})
    | campaign_columns.COLUMNS.get(name, {})
    for name in _REPLAY | workload_columns.COLUMNS | campaign_columns.COLUMNS
}
"""Table to column to dtype."""
TableData = Sequence[Mapping[str, Any]] | Mapping[str, Any]
"""Rows, or whole columns."""


def frame(table: str, data: TableData = ()) -> pd.DataFrame:
    """A table from rows or from whole columns. What they leave out is missing, or a count of 0."""
    types = COLUMNS[table]
    if not len(data):
        return _empty(table).copy()
    if isinstance(data, Mapping):
        given = dict(data)
    else:
        names = {name for row in data for name in row}
        given = {name: [row.get(name) for row in data] for name in names}
    if unknown := given.keys() - types.keys():
        raise KeyError(f"{table} has no column {sorted(unknown)}")
    length = max(map(len, given.values()), default=0)
    return pd.DataFrame(
        {name: _column(given.get(name), length, dtype) for name, dtype in types.items()}, copy=False
    )


@cache
def _empty(table: str) -> pd.DataFrame:
    return frame(table, {name: [] for name in COLUMNS[table]})


def _column(values: Any, length: int, dtype: str) -> Any:
    if dtype == "float64":  # the commonest, and numpy makes it ten times faster
        return np.full(length, np.nan) if values is None else np.array(values, np.float64)
    missing = 0 if dtype == "int64" else None
    return pd.Series([missing] * length if values is None else values, dtype=dtype)
