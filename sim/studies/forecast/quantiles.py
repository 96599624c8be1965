"""Quantiles of the draws and chances among them, each with how sure it is."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sim.fabric.arrays import Floats
from sim.inputs.scenarios import loading
from sim.spec.scenario import Scenario
from sim.studies.sweep.store import PointResult
from sim.tables.checks import expected, job_column
from sim.tables.forecasts import TO_THE_END, ForecastColumn, finished, has_length, table_of

LEVELS = {"p10": 0.1, "p50": 0.5, "p90": 0.9}
_TAIL = 0.025
"""Intervals are for 95%."""


def quantile(values: Floats, share: float) -> float:
    """As numpy's default, but infinite where one of the two draws that it lies between is."""
    ordered, rank = np.sort(values), share * (len(values) - 1)
    below, above = ordered[math.floor(rank)], ordered[math.ceil(rank)]
    if below == above or math.isinf(above):
        return float(above)
    return float(below + (above - below) * (rank % 1))


def quantiles(columns: Sequence[ForecastColumn], draws: int) -> pd.DataFrame:
    """Each interval is between two order statistics, and holds for any distribution.

    It takes the draws to be independent. Quasi-random ones usually come closer than it says.
    """
    from scipy.stats import binom

    ranks = {
        f"{name}.{side}": int(binom.ppf(tail, draws, share)) - (side == "low")
        for name, share in LEVELS.items()
        for side, tail in (("low", _TAIL), ("high", 1 - _TAIL))
    }
    rows = []
    for job, column, values in columns:
        ordered = np.sort(values)
        row: dict[str, Any] = {name: quantile(values, share) for name, share in LEVELS.items()}
        row |= {name: ordered[rank] for name, rank in ranks.items() if 0 <= rank < draws}
        rows.append({"job": job, "column": column} | row)
    return table_of("quantiles", rows)


def chances(
    scenario: Scenario, answers: Sequence[PointResult], draws: pd.DataFrame
) -> pd.DataFrame:
    """A draw that is refused meets nothing. Intervals are Clopper and Pearson's."""
    return table_of("chances", list(_chance_rows(scenario, answers, draws)))


def _chance_rows(
    scenario: Scenario, answers: Sequence[PointResult], draws: pd.DataFrame
) -> Iterator[dict[str, Any]]:
    from scipy.stats import binomtest

    names = [job.name for job in scenario.jobs]
    for path, bound in scenario.expect.items():
        met = np.array([not x["error"] and path not in x["misses"] for x in answers])
        name, column = job_column(path, names)
        if name is not None and column in TO_THE_END and has_length(scenario, name):
            met &= finished(draws, name)
        chance, total = float(met.mean()), len(met)
        sure = binomtest(int(met.sum()), total).proportion_ci(1 - 2 * _TAIL)
        message = f"{path} is {expected(bound)} in {met.sum():,} of {total:,} draws ({chance:.0%})"
        if bound.chance:
            message += f"; expected in {bound.chance * 100:g}%"
        if not met.any() and (
            misses := [x["misses"][path] for x in answers if path in x["misses"]]
        ):
            message += f". In one, {misses[0].rpartition('; expected ')[0]}"
        yield {
            "path": path,
            "chance": chance,
            "chance.low": sure.low,
            "chance.high": sure.high,
            "required": bound.chance,
            "passed": chance >= (bound.chance or 0.0) - 1e-12,
            "where": loading.where(scenario, "expect", path),
            "message": message,
        }
