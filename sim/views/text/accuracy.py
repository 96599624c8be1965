"""Tables of errors, as text."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from sim.views import formats as f


def as_text(title: str, tables: Sequence[pd.DataFrame], remarks: Sequence[str]) -> str:
    shown = [_table(table) for table in tables if len(table)]
    return "\n".join([title, "\n\n".join(shown), *(f"  {remark}" for remark in remarks)])


def _table(table: pd.DataFrame) -> str:
    columns = [str(column) for column in table.columns]
    rows = [
        [_cell(column, value) for column, value in zip(columns, row.values(), strict=True)]
        for row in table.to_dict("records")
    ]
    align = "".join(">" if table[column].dtype.kind in "if" else "<" for column in columns)
    return f.text_table(rows, [column.replace("_", " ") for column in columns], align, "  ")


def _cell(column: str, value: Any) -> str:
    if "error" in column:
        return f.percent(value)
    return f.figure(value) if isinstance(value, float) else f.cell(column, value)
