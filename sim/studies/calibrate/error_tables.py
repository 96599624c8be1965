"""The tables that `validate` and `calibrate` print."""

from collections.abc import Mapping

import pandas as pd

_STATISTICS = {"mean": "mean", "median": "median", "worst": "max"}


def summarise_errors(frame: pd.DataFrame, by: str, *statistics: str) -> pd.DataFrame:
    """For each value of `by`, its runs and the mean, median or worst of each absolute error."""
    errors = frame.filter(like="error").abs().groupby(frame[by], sort=False)
    table = errors.size().to_frame("runs")
    for column in map(str, frame.filter(like="error")):
        for statistic in statistics:
            table[f"{statistic}_{column}"] = errors[column].agg(_STATISTICS[statistic])
    return table.reset_index()


def side_by_side(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    """Two tables of errors as one, with each error before and after a fit."""
    errors = [str(column) for column in before.columns if "error" in column]
    table = before.drop(columns=errors)
    for column in errors:
        table[f"{column}_before"], table[f"{column}_after"] = before[column], after[column]
    return table


def changed_constants(constants: Mapping[str, tuple[str, str]]) -> pd.DataFrame:
    rows = [(path, *values) for path, values in constants.items()]
    return pd.DataFrame(rows, columns=["constant", "before", "after"])
