"""The tables of a forecast, and what a draw that was refused or never ended counts as in them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sim.spec.scenario import Scenario
from sim.tables.columns import COLUMNS, real, text

CHANCE = "seed"
"""The path under which `sensitivity` has the spread that comes from chance."""
TO_THE_END = ("end_s", "end_date", "cost_usd", "energy_j")
"""The columns of `jobs` that are not known for a job that has not finished."""

_MORE_IS_BETTER = ("_per_s", "mfu", "goodput", "utilisation", "allocation", "steps_done", "served")
_NOT_FORECAST = ("step_time_low_s", "step_time_high_s", "summary.wall_s", "summary.agents")

FORECAST_COLUMNS = {
    "quantiles": text("job column")
    | real("p10 p50 p90 p10.low p10.high p50.low p50.high p90.low p90.high"),
    "sensitivity": text("job column path") | real("share low high"),
    "chances": text("path")
    | real("chance chance.low chance.high required")
    | {"passed": "bool"}
    | text("where message"),
    "unknowns": text("path origin distribution low high reason"),
}
"""Table to column to dtype. `draws` has a sweep's columns."""


@dataclass(repr=False, eq=False)
class ForecastRecord:
    """The data of a `Forecast`, which views read without importing the studies."""

    scenario: Scenario
    draws: pd.DataFrame
    quantiles: pd.DataFrame
    sensitivity: pd.DataFrame
    chances: pd.DataFrame
    unknowns: pd.DataFrame
    notes: list[str]
    doubts: list[str]
    """Those of the notes that are some draw's largest doubt."""


class ForecastColumn(NamedTuple):
    job: str | None
    """None for a key of the summary."""
    column: str
    values: NDArray[np.float64]
    """One for each draw, and none missing."""


def table_of(name: str, rows: Sequence[Mapping[Any, Any]]) -> pd.DataFrame:
    def column(key: str, dtype: str) -> Any:
        values = [None if pd.isna(row.get(key)) else row[key] for row in rows]
        return pd.Series(values, dtype=dtype)

    return pd.DataFrame({key: column(key, dtype) for key, dtype in FORECAST_COLUMNS[name].items()})


def count_of(draws: pd.DataFrame) -> int:
    return int(draws["draw"].nunique())


def has_length(scenario: Scenario, name: str) -> bool:
    """Whether a job is meant to end. Others run for as long as the campaign does."""
    job = next((job for job in scenario.jobs if job.name == name), None)
    if scenario.campaign and job and job.kind == "training":
        return bool(job.steps or job.tokens)
    return not (job and str(job.kind) == "service")


def finished(draws: pd.DataFrame, name: str) -> NDArray[np.bool_]:
    """For each draw, whether a job finished in it."""
    ended = draws["draw"][(draws["name"] == name) & (draws["status"] == "finished")]
    return np.isin(np.arange(count_of(draws)), ended)


def listed_jobs(scenario: Scenario, draws: pd.DataFrame) -> list[str]:
    """Those that are the same job in every draw: not a log's, and no template of arrivals."""
    ran = set(draws["name"].dropna())
    return [job.name for job in scenario.jobs if job.name in ran]


def forecast_columns(scenario: Scenario, draws: pd.DataFrame) -> Iterator[ForecastColumn]:
    """Every number of the listed jobs and of the summary that some draw has."""
    numbers = [str(x) for x in draws.select_dtypes("number") if x not in _NOT_FORECAST]
    of_jobs = [x for x in numbers if x in COLUMNS["jobs"]]
    for job in (*listed_jobs(scenario, draws), None):
        rows = rows_of(draws, job)
        for column in of_jobs if job else (x for x in numbers if x.startswith("summary.")):
            if rows[column].notna().any() or column == "end_s":
                yield ForecastColumn(job, column, values_of(scenario, rows, job, column))


def values_of(
    scenario: Scenario, rows: pd.DataFrame, job: str | None, column: str
) -> NDArray[np.float64]:
    """A column of one row for each draw, with the worst value in place of each that is unknown."""
    values = rows[column].astype(float)
    if (
        job is not None
        and column in TO_THE_END
        and (column == "end_s" or has_length(scenario, job))
    ):
        values = values.where(rows["status"] == "finished")
    worst = 0.0 if column.endswith(_MORE_IS_BETTER) else math.inf
    return np.asarray(values.fillna(worst), np.float64)


def rows_of(draws: pd.DataFrame, job: str | None) -> pd.DataFrame:
    """One row for each draw: a job's, or any for the summary."""
    rows = draws.drop_duplicates("draw") if job is None else draws[draws["name"] == job]
    return rows.set_index("draw").reindex(range(count_of(draws)))
