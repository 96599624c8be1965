"""The columns of the result tables: their order and their types."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd


def _typed(dtype: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), dtype)


text, whole, real = (partial(_typed, dtype) for dtype in ("object", "int64", "float64"))

COLUMNS: dict[str, dict[str, str]] = {
    "jobs": text("name kind user")
    | whole("chips")
    | text("status reason")
    | real("submit_s start_s end_s wait_s step_time_s tokens_per_s parameters flops_per_step")
    | real("mfu utilisation all_reduce_time_s all_reduce_exposed_s memory_bytes time_s")
    | real("bus_bandwidth_bytes_per_s slowdown cost_usd cost_per_million_tokens_usd energy_j")
    | text("sites layout")
    | real("step_time_low_s step_time_high_s")
    # Of inference jobs:
    | real("ttft_s ttft_p90_s ttft_p99_s tpot_s tpot_p90_s tpot_p99_s")
    | real("latency_s latency_p90_s latency_p99_s requests_per_s mean_batch")
    | real("iteration_s cache_tokens peak_cache_share")
    # In a campaign, though serving counts its `preemptions` too:
    | real("preemptions goodput interruptions bounded_slowdown steps_done repair_wait_s")
    | real("checkpoint_interval_s checkpoint_save_s domains")
    | {"end_date": "datetime64[s]"}
    | {"corrupted": "bool"}
    | real("served"),
    "steps": text("job") | whole("step") | real("start_s end_s steps chips useful_s"),
    "chips": whole("chip") | text("job") | real("compute_s utilisation"),
    "collectives": text("job op axis purpose")
    | whole("stage")
    | text("algorithm")
    | whole("ranks")
    | text("levels binding_link")
    | real("size_bytes bus_bandwidth_bytes_per_s time_s queued_s peer_wait_s count exposed_s")
    | real("latency_s transfer_s wire_bound_s site_link_bytes island"),
    "links": text("kind name")
    | whole("count")
    | real("capacity_bytes_per_s carried_bytes utilisation peak_utilisation"),
    "link_load": whole("link") | real("start_s end_s bytes_per_s"),
    "breakdown": text("job category") | real("chip_s"),
    "memory": text("job") | whole("stage") | text("part") | real("size_bytes"),
    "events": real("time_s")
    | text("kind job component")
    | real("factor")
    | text("cause")
    | real("chips"),
    "timeline": text("job") | whole("rank") | text("stream name") | real("start_s end_s"),
    "blame": text("job component kind cause") | real("factor delay_s share"),
    "sites": text("site system")
    | whole("chips")
    | real("utilisation peak_power_w energy_j cost_usd"),
    "power": text("site") | real("start_s end_s power_w"),
    "bill": text("item") | whole("count") | real("price_usd power_w"),
    "approximations": text("name job detail"),
    "checks": text("path where message") | real("value min max") | {"passed": "bool"},
    "requests": text("job")
    | whole("request replica prompt_tokens output_tokens preemptions")
    | real("arrival_s start_s first_token_s end_s wait_s ttft_s tpot_s latency_s"),
    "users": text("user") | whole("jobs") | real("chip_s wait_p95_s cost_usd"),
    "checkpoints": text("job")
    | whole("level")
    | text("survives")
    | real("interval_s save_s restart_s")
    | whole("saves resumes"),
    "occupancy": real("time_s")
    | whole("busy_chips idle_chips down_chips running_jobs queued_jobs")
    | real("fragmentation")
    | whole("undelivered_chips"),
}
"""Table to column to dtype. A count that may be missing is `real`."""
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
