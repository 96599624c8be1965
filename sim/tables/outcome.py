"""What a simulation hands back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from sim.tables.approximations import Approximation


@dataclass
class Outcome:
    """The measurements of a replay or a campaign, before costs and expectations are added."""

    summary: dict[str, Any]
    """At least `simulated_s`, `method`, `agents`, `utilisation` and `allocation`."""
    tables: Mapping[str, pd.DataFrame]
    """Made by `columns.frame`. A table that is left out is empty."""
    notes: list[str] = field(default_factory=list)
    """Sentences that whoever reads the result should know."""
    approximations: list[Approximation] = field(default_factory=list)
    """The result is exact only if there are none."""
