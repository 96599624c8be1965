"""The few columns of a sweep that fit a terminal."""

import json
from typing import Any

import pandas as pd

from sim.views import formats as f

_MOST_ROWS = 60
_MEASURES: tuple[str, ...] = (
    "step_time_s",
    "mfu",
    "time_s",
    "bus_bandwidth_bytes_per_s",
    "ttft_s",
    "tpot_s",
    "goodput",
    "interruptions",
    "cost_per_million_tokens_usd",
)
_OF_QUEUES = ("summary.utilisation", "summary.allocation", "summary.wait_p95_s")
_MOST_JOBS = 8


def sweep_table(table: pd.DataFrame, means: pd.DataFrame | None) -> str:
    """A sweep's rows or, if it has them, its `means` over seeds with their intervals."""
    shown = table if means is None else means
    names = [str(column) for column in shown]
    labels, measures = names[: names.index("name") + 1], _MEASURES
    jobs = table["name"].nunique()
    if jobs == 1 and len(labels) > 1:
        labels.remove("name")
    elif jobs > _MOST_JOBS:
        labels.remove("name")
        shown = shown[~shown[labels].map(_label).duplicated()] if labels else shown[:1]
        measures = _OF_QUEUES
    columns = [column for column in measures if column in shown and shown[column].notna().any()]
    rows = [
        [*(_label(row[label]) for label in labels), *_figures(row, columns)]
        for row in shown[:_MOST_ROWS].to_dict("records")
    ]
    text = f.text_table(rows, labels + columns, "<" * len(labels) + ">" * len(columns))
    if len(shown) > _MOST_ROWS:
        text += f"\nand {f.counted(len(shown) - _MOST_ROWS, 'more row')}"
    if means is not None:
        text += f"\nMeans of up to {means['seeds'].max()} seeds, with 95% confidence intervals."
    return text


def _label(value: Any) -> str:
    if isinstance(value, dict | list):
        text = json.dumps(value, ensure_ascii=False)
        return text if len(text) <= 40 else f"{text[:37]}..."
    return f.MISSING if f.is_missing(value) else str(value)


def _figures(row: dict[Any, Any], columns: list[str]) -> list[str]:
    if row.get("error"):
        return ["refused"]
    cells = []
    for column in columns:
        high = row.get(f"{column}.high")
        spread = "" if f.is_missing(high) else f" ± {f.cell(column, high - row[column])}"
        cells.append(f.cell(column, row[column]) + spread)
    return cells
