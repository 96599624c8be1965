"""The rows of a job's islands, merged into those of the job."""

from collections.abc import Mapping, Sequence
from typing import Any

from sim.engine.metrics.jobs import JobMetrics

_SUMMED = ("chips", "tokens_per_s", "flops_per_step")
_LARGEST = (
    "memory_bytes",
    "all_reduce_time_s",
    "all_reduce_exposed_s",
    "step_time_low_s",
    "step_time_high_s",
)


def merged_row(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Of `jobs`. The islands start and end together, and so have one step time."""
    row = dict(rows[0])
    if len(rows) == 1:
        return row
    for column in (*_SUMMED, *_LARGEST):
        if values := [x[column] for x in rows if column in x]:
            row[column] = sum(values) if column in _SUMMED else max(values)
    row["utilisation"] = sum(x["utilisation"] * x["chips"] for x in rows) / row["chips"]
    if "mfu" in row:
        row["mfu"] = row["flops_per_step"] / sum(x["flops_per_step"] / x["mfu"] for x in rows)
    names = (name for x in rows for name in (x["sites"] or "").split(", "))
    row["sites"] = ", ".join(dict.fromkeys(names)) or None
    largest = max(rows, key=lambda x: x["chips"])
    alike = all(x["layout"] == largest["layout"] for x in rows)
    row["layout"] = f"{len(rows)} islands, {'each' if alike else 'the largest'} {largest['layout']}"
    return row


def merged_ledger(islands: Sequence[JobMetrics]) -> dict[str, float]:
    """The chip-seconds of all of them in each category."""
    ledger: dict[str, float] = {}
    for island in islands:
        for category, chip_s in island.ledger.items():
            ledger[category] = ledger.get(category, 0.0) + chip_s
    return ledger


def fullest(islands: Sequence[JobMetrics], rows: Sequence[Mapping[str, Any]]) -> JobMetrics:
    """The island that needs the most memory, by their `rows`. Its findings stand for the job's."""
    return max(zip(islands, rows, strict=True), key=lambda x: x[1].get("memory_bytes", 0))[0]
