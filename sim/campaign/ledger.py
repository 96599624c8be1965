"""A job's chip time by category, which becomes its rows of the `breakdown` table."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from sim.fabric.arrays import Floats, Ints


@dataclass(slots=True)
class WorkStretch:
    """A time for which a job ran at one pace on the same chips: a row of the `steps` table."""

    start_s: float
    end_s: float
    chips: int
    first: float
    """The job's progress at `start_s`: steps, or a fixed job's seconds."""
    last: float
    """Its progress at `end_s`."""
    pace: float
    sites: tuple[int, ...]
    """Its `chips`, by site."""
    useful_s: float = 0.0
    """The work that was never rolled back, in healthy full-size seconds. Set on closing."""
    compute_s: float = 0.0
    """The chip time in which it computed that work. Set on closing."""
    active_s: float = 0.0
    """The same with the work that was lost."""


class JobLedger:
    """Time spent standing still goes straight into its category.

    Running time is kept as stretches. It is split into compute, slowdown and lost work only when
    the job ends, because until then any of it may still be rolled back.
    """

    def __init__(self) -> None:
        self.chip_s: dict[str, float] = defaultdict(float)
        self.stretches: list[WorkStretch] = []
        self._moves: list[tuple[int, Ints | None, int, Sequence[int]]] = []
        """After so many stretches, chips of some replica groups went to work (1) or left it (-1).
        With no chips, the group as a whole rejoined or stopped."""
        self._changed_at = 0
        """After how many stretches its running chips last changed."""
        self.borrowed = 0
        """How many replacements came from another site than the chips that they replaced."""

    def add_stretch(self, stretch: WorkStretch) -> None:
        """Record running time. It extends the last stretch if nothing has changed since."""
        last = self.stretches[-1] if self._changed_at < len(self.stretches) else None
        continuation = stretch.start_s, stretch.first, stretch.pace
        if last and (last.end_s, last.last, last.pace) == continuation:
            last.end_s, last.last = stretch.end_s, stretch.last
        else:
            self.stretches.append(stretch)

    def add_move(self, chips: Ints, change: int, groups: Sequence[int] = ()) -> None:
        """Record that these chips went to work (1) or left it (-1). `groups` has each bundle's."""
        self._moves.append((len(self.stretches), chips, change, groups))
        if not groups:  # a group's chips move only while it is stopped
            self._changed_at = len(self.stretches)

    def add_turn(self, group: int, change: int) -> None:
        """Record that a replica group rejoined (1) or stopped (-1)."""
        self._moves.append((len(self.stretches), None, change, (group,)))
        self._changed_at = len(self.stretches)

    def close(
        self,
        progress: float,
        chips: int,
        pace: float,
        shares: Mapping[str, float],
        compute_s: Floats,
    ) -> None:
        """Split up the running time of a job that ends with this much progress.

        Healthy and on all of its `chips`, it runs at `pace` and spends its time in `shares`.
        Each chip's compute time is added to `compute_s`, which covers the whole cluster.
        """
        compute_share, chip_s = shares.get("compute", 0.0), self.chip_s
        overheads = 0.0
        # Backwards: a stretch's work was kept only up to where the later stretches began.
        for stretch in reversed(self.stretches):
            spent = (stretch.end_s - stretch.start_s) * stretch.chips
            done = stretch.last - stretch.first
            kept = min(max(progress - stretch.first, 0.0), done)
            progress = min(progress, stretch.first)
            lost = spent * (1 - kept / done) if done else 0.0
            ideal = kept * pace * chips
            compute = min(ideal * compute_share, spent - lost)
            excess = spent - lost - ideal
            excess *= excess > 1e-9 * spent
            chip_s["lost_work"] += lost
            chip_s["slowdown"] += excess
            overheads += spent - lost - excess - compute
            chip_s["compute"] += compute
            stretch.useful_s = min(kept * pace, (spent - lost) / stretch.chips)
            stretch.compute_s = compute
            stretch.active_s = min(done * pace * chips * compute_share, spent)
        rest = {name: share for name, share in shares.items() if name != "compute" and share}
        for name, share in (rest or {"compute": 1.0}).items():
            chip_s[name] += overheads * share / (sum(rest.values()) or 1.0)
        self.credit_chips(compute_s)

    def credit_chips(self, compute_s: Floats) -> None:
        """Add each chip's share of the stretches' compute.

        A chip earns the running total of one chip's compute when it leaves work, less that when it
        went to work. A replica group has a total of its own, which stands still while it does.
        """
        earned = list(accumulate((x.compute_s / x.chips for x in self.stretches), initial=0.0))
        behind: dict[int, float] = defaultdict(float)
        stopped: set[int] = set()
        for index, moved, change, groups in self._moves:
            total = earned[index]
            if moved is None:
                behind[groups[0]] += change * total
                stopped ^= {groups[0]}
            elif total and groups:
                own = [total * (x not in stopped) - behind[x] for x in groups]
                compute_s[moved] -= change * np.repeat(own, len(moved) // len(own))
            elif total:
                np.add.at(compute_s, moved, -change * total)
        self._moves = []
