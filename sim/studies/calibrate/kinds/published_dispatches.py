"""The shipped times of kernels that send DeepSeek-V3's tokens to their experts, and back."""

from collections.abc import Hashable, Mapping
from typing import Any

import pandas as pd

from sim.api import run as simulate
from sim.inputs.scenarios import catalog
from sim.spec.base import Progress
from sim.studies.calibrate.error_tables import summarise_errors
from sim.studies.calibrate.kind import ErrorReport
from sim.studies.calibrate.predictor import ticker

TABLE = "moe_dispatch"
_TOKENS = 4096
"""On each rank, in every row."""


def validate(progress: Progress | None) -> ErrorReport:
    runs = pd.read_csv(catalog.shipped(f"analysis/measurements/{TABLE}.csv"))
    tick, predicted = ticker(progress, "Replaying dispatches", len(runs)), []
    for run in runs.to_dict("records"):
        predicted.append(_predicted_s(run))
        tick()
    runs = runs.drop(columns=["where", "notes"]).assign(predicted_s=predicted)
    runs["error"] = runs["predicted_s"] / runs["time_s"] - 1
    return ErrorReport(
        TABLE,
        "Dispatch and combine kernels, to which nothing is fitted",
        runs,
        [summarise_errors(runs, "series", "median", "worst")],
        [f"The median error is {runs['error'].abs().median():.1%}."],
    )


def _predicted_s(run: Mapping[Hashable, Any]) -> float:
    """The call's time in a step of one layer, with a rank on each chip."""
    limit = {} if pd.isna(run["max_domains"]) else {"max_domains": int(run["max_domains"])}
    job = {
        "name": "layer",
        "model": {"base": "deepseek-v3", "layers": 1, "dense_layers": 0},
        "seq_len": _TOKENS,
        "micro_batches": 1,
        "parallel": {"ep": run["chips"]},
        "dispatch": {"deduplicate": bool(run["deduplicate"]), "precision": "fp8"} | limit,
        "overlap_gradients": False,
        "check_memory": False,
    }
    cluster = {"system": run["system"], "chips": run["chips"]}
    calls = simulate({"cluster": cluster, "jobs": [job]}).collectives
    return float(calls["time_s"][calls["purpose"] == run["purpose"]].mean())
