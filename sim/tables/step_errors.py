"""Results as they would be if real steps took some multiple of the predicted time."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

StepErrors = Mapping[str, float]
"""By the name of a training job, its real step over the predicted one."""

_POWERS = dict.fromkeys(("tokens_per_s", "mfu"), -1) | dict.fromkeys(
    (
        "step_time_s",
        "step_time_low_s",
        "step_time_high_s",
        "all_reduce_time_s",
        "all_reduce_exposed_s",
        "cost_usd",
        "energy_j",
        "cost_per_million_tokens_usd",
    ),
    1,
)
"""The columns of `jobs` that go with a power of the step's time."""


def scaled_columns(row: Mapping[str, Any], error: Any) -> dict[str, Any]:
    """Those of a job's columns that change if all of its step takes `error` times as long."""
    return {x: row[x] * error**power for x, power in _POWERS.items() if row.get(x) is not None}


def scaled_replay(
    summary: dict[str, Any], jobs: pd.DataFrame, errors: StepErrors
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The summary and the jobs of a replay. Jobs slow each other as much as they did in it."""
    error = jobs["name"].map(errors).astype(float).fillna(1.0)
    span_s = jobs["end_s"] - jobs["start_s"]
    jobs = jobs.assign(
        **scaled_columns({str(name): jobs[name] for name in jobs}, error),
        end_s=jobs["end_s"] + span_s * (error - 1),
    )
    if not (held := float((jobs["chips"] * span_s).sum())):
        return summary, jobs
    longer = float(jobs["end_s"].max()) / summary["simulated_s"]
    busier = float((jobs["chips"] * span_s * error).sum()) / held / longer
    factors = dict.fromkeys(("simulated_s", "cost_usd", "energy_j"), longer)
    factors |= dict.fromkeys(("utilisation", "allocation"), busier)
    return summary | {x: summary[x] * by for x, by in factors.items() if summary[x]}, jobs
