"""What a simulation hands back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sim.tables.approximations import Approximation


class SiteUse(NamedTuple):
    """A job's chip time at one site. With no job, the time that its free chips were down."""

    site: str
    job: str | None
    chip_s: float
    compute_s: float = 0.0
    """As the ledger has it."""
    active_s: float = 0.0
    """All in which its chips computed, and so drew power. In a campaign, some of that is lost."""


class ChipIntervals(NamedTuple):
    """Times in which some chips of a site compute, or in which free ones are down. They add up."""

    site: str
    start_s: NDArray[np.float64]
    end_s: NDArray[np.float64]
    chips: NDArray[np.float64] | float
    down: bool = False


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
    site_use: list[SiteUse] = field(default_factory=list)
    intervals: list[ChipIntervals] = field(default_factory=list)
    """Those of computing are there only if some site's power follows its work."""
    swing_w: float = 0.0
