"""Confidence intervals over the seeds of a sweep."""

from collections.abc import Sequence

import pandas as pd

from sim.spec.errors import ScenarioError
from sim.spec.names import quote, suggest
from sim.studies.sweep.points import as_text
from sim.tables.intervals import half_interval


def intervals(
    table: pd.DataFrame, columns: Sequence[str] | str | None = None, confidence: float = 0.95
) -> pd.DataFrame:
    """The mean over seeds of each numeric column of a sweep, with Student's interval for it.

    There is one row for each job and each point of the grid without its `seed`. A column `X` gives
    `X` (the mean), `X.low` and `X.high`; with fewer than two values the last two are missing.
    `seeds` counts the runs. Refused points are left out.
    """
    if not {"seed", "name", "error"} <= set(table):
        raise ScenarioError("intervals need a sweep that varies `seed`, like {'seed': range(10)}.")
    if not 0 < confidence < 1:
        raise ScenarioError(f"confidence must lie between 0 and 1, like 0.95, not {confidence}.")
    names = [str(column) for column in table]
    varied = names[: names.index("name") + 1]
    table = table[table["error"].fillna("") == ""]
    numeric = [c for c in names[len(varied) :] if table[c].dtype.kind in "if"]
    wanted = [columns] if isinstance(columns, str) else list(columns or ())
    for column in set(wanted) - set(numeric):
        raise ScenarioError(
            f"there is no numeric column {quote(column)}. {suggest(column, numeric)}"
        )
    wanted = wanted or [column for column in numeric if table[column].notna().any()]

    varied.remove("seed")
    point = pd.Series([as_text(row) for row in table[varied].to_numpy().tolist()], table.index)
    groups = table[wanted].groupby(point, sort=False)
    mean = groups.mean()
    half = half_interval(mean, groups.sem(), groups.count(), confidence)
    figures = {"seeds": groups.size().to_numpy()}
    for column in wanted:
        figures[column] = mean[column].to_numpy()
        figures[f"{column}.low"] = (mean[column] - half[column]).to_numpy()
        figures[f"{column}.high"] = (mean[column] + half[column]).to_numpy()
    labels = table.loc[~point.duplicated(), varied].reset_index(drop=True)
    return pd.concat([labels, pd.DataFrame(figures)], axis="columns")
