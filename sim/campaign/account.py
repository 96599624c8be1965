"""Where a job's chip time went."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from sim.fabric.arrays import Floats, Ints


@dataclass(slots=True)
class Stretch:
    """Steps at one pace on the same chips. Positions count steps, or a fixed job's seconds."""

    start_s: float
    end_s: float
    chips: int
    first: float
    last: float
    pace: float
    useful_s: float = 0.0
    """What was never lost, at healthy full-size speed. Known once the account is closed."""


class Account:
    """A job's ledger. Running time is split up only at the end, when it is known what was lost."""

    def __init__(self) -> None:
        self.lines: dict[str, float] = defaultdict(float)
        self.stretches: list[Stretch] = []
        self._moves: list[tuple[int, Ints, int]] = []

    def ran(self, stretch: Stretch) -> None:
        last = self.stretches[-1] if self._moves[-1][0] < len(self.stretches) else None
        goes_on = stretch.start_s, stretch.first, stretch.pace
        if last and (last.end_s, last.last, last.pace) == goes_on:
            last.end_s, last.last = stretch.end_s, stretch.last
        else:
            self.stretches.append(stretch)

    def moved(self, chips: Ints, change: int) -> None:
        """These chips went to work (1) or left it (-1)."""
        self._moves.append((len(self.stretches), chips, change))

    def close(
        self,
        position: float,
        chips: int,
        pace: float,
        shares: Mapping[str, float],
        compute_s: Floats,
    ) -> None:
        """Book the stretches of a job that ends at `position`, and credit its chips' `compute_s`.

        Healthy and on all of its `chips`, it runs at `pace` and spends its time in `shares`.
        """
        computing, lines = shares.get("compute", 0.0), self.lines
        others = 0.0
        credits = []
        for stretch in reversed(self.stretches):
            spent = (stretch.end_s - stretch.start_s) * stretch.chips
            done = stretch.last - stretch.first
            kept = min(max(position - stretch.first, 0.0), done)
            position = min(position, stretch.first)
            wasted = spent * (1 - kept / done) if done else 0.0
            ideal = kept * pace * chips
            compute = min(ideal * computing, spent - wasted)
            excess = spent - wasted - ideal
            excess *= excess > 1e-9 * spent
            lines["lost_work"] += wasted
            lines["slowdown"] += excess
            others += spent - wasted - excess - compute
            lines["compute"] += compute
            stretch.useful_s = min(kept * pace, (spent - wasted) / stretch.chips)
            credits.append(compute / stretch.chips)
        rest = {line: share for line, share in shares.items() if line != "compute" and share}
        for line, share in (rest or {"compute": 1.0}).items():
            lines[line] += others * share / (sum(rest.values()) or 1.0)
        earned = list(accumulate(reversed(credits), initial=0.0))
        for index, moved, change in self._moves:
            if earned[index]:
                np.add.at(compute_s, moved, -change * earned[index])
        self._moves = []
