"""The data of a sweep or a comparison, which views read without importing the studies."""

from typing import NamedTuple

import pandas as pd

from sim.spec.scenario import Scenario


class StudyNotes(NamedTuple):
    notes: list[str]
    doubts: list[str]
    """Those of the notes that are some run's largest doubt."""


class StudyRecord(NamedTuple):
    table: pd.DataFrame
    scenarios: list[Scenario]
    """A sweep's own, or one for each case of a comparison. The first release saved none."""
    notes: list[str]
    doubts: list[str]

    @property
    def is_comparison(self) -> bool:
        return len(self.scenarios) > 1
