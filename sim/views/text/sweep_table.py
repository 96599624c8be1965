"""The few columns of a sweep that fit a terminal."""

from typing import Any

import pandas as pd

from sim.tables.intervals import half_interval
from sim.views import formats as f
from sim.views.standings import Standing, label_columns, label_text, standings
from sim.views.text.sections import SummarySection

_MOST_ROWS = 60


def sweep_table(table: pd.DataFrame) -> str:
    """A table for each job. Where `seed` is varied, it has means with their intervals."""
    parts = []
    for standing in (found := standings(table)):
        section = sweep_section(standing, _MOST_ROWS)
        text = f.text_table(section.rows, section.header, section.align)
        if len(standing.points) > _MOST_ROWS:
            text += f"\nand {f.counted(len(standing.points) - _MOST_ROWS, 'more row')}"
        parts.append(f"{f.printable(section.title)}\n" * (len(found) > 1) + text)
    return "\n\n".join(parts) + f"\n{means_remark(found)}" * ("seed" in label_columns(table))


def sweep_section(standing: Standing, most: int) -> SummarySection:
    """A row for each of the first `most` points, headed by the table's own column names."""
    columns, labels = standing.dated_columns, standing.labels
    if standing.ends:  # the whole cost is shown
        columns = [column for column in columns if column != "cost_per_million_tokens_usd"]
    rows = [
        [*(label_text(point[x]) for x in labels), *(_cell(standing, point, x) for x in columns)]
        for point in standing.points[:most]
    ]
    return SummarySection(
        standing.title, rows, labels + columns, "<" * len(labels) + ">" * len(columns)
    )


def means_remark(found: list[Standing]) -> str:
    seeds = max((len(point["runs"]) for x in found for point in x.points), default=0)
    return f"Means of up to {seeds} seeds, with 95% confidence intervals."


def _cell(standing: Standing, point: dict[str, Any], column: str) -> str:
    text, runs = standing.cell(point, column), point["runs"][column]
    if column == "end_date" or runs.count() < 2 or f.is_missing(standing.value(point, column)):
        return text
    half = half_interval(runs.mean(), runs.sem(), runs.count(), 0.95)
    return f"{text} ± {f.cell(column, float(half))}"
