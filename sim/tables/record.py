"""The data of a `Result`, which views and storage read without importing `sim.api`."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from sim.spec.scenario import Scenario
from sim.tables.columns import COLUMNS


@dataclass(eq=False, repr=False)
class Record:
    """A scenario and its result. Each table is also an attribute: `record.jobs`."""

    scenario: Scenario
    summary: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    notes: list[str] = field(default_factory=list)
    """The caveats: every sentence that the summary shows under *Keep in mind*."""

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in COLUMNS:
            raise AttributeError(f"no table or attribute {name!r}; tables: {', '.join(COLUMNS)}")
        return self.tables[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *COLUMNS]
