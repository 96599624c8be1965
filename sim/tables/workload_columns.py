"""The tables and columns that only some workloads fill: table to column to dtype."""

COLUMNS: dict[str, dict[str, str]] = {"jobs": {"layout": "object"}}
