"""The tables and columns that campaigns fill: table to column to dtype."""

COLUMNS: dict[str, dict[str, str]] = {}
