"""The data of a `Result`, which views and storage read without importing `sim.api`."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import pandas as pd

from sim.spec.scenario import Scenario
from sim.tables.columns import COLUMNS


class Record:
    """A scenario and its result. Each table is also an attribute: `record.jobs`."""

    def __init__(
        self,
        scenario: Scenario,
        summary: dict[str, Any],
        tables: Mapping[str, pd.DataFrame],
        notes: list[str] | None = None,
    ) -> None:
        self.scenario, self.summary, self._unread = scenario, summary, tables
        self.notes = notes or []
        """The caveats: every sentence that the summary shows under *Keep in mind*."""

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """All of them, by name. Until this is read, each is built only when it is asked for."""
        return dict(self._unread)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"tables": self.tables, "_unread": {}}

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in COLUMNS:
            raise AttributeError(f"no table or attribute {name!r}; tables: {', '.join(COLUMNS)}")
        return (self.tables if "tables" in vars(self) else self._unread)[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *COLUMNS]
