"""How much a job's calls slow each other where they share a trunk or a stage's NICs."""

from collections.abc import Mapping, Sequence

import numpy as np

from sim.engine.critical_path.graph import Duration
from sim.engine.critical_path.walk import Timeline
from sim.fabric.arrays import TINY, Bools, Floats, Ints
from sim.workloads.program import Collective

_BINS = 512
"""A step is cut into this many equal parts."""


class CallsInStep:
    """Which calls each run of ops makes."""

    def __init__(
        self, durations: Sequence[Duration], calls: Mapping[Collective, int], groups: Ints
    ) -> None:
        """`calls` numbers the calls, and `groups` has the `ProcessGroups` of each."""
        rows = [(i, calls[call], n) for i, x in enumerate(durations) for call, _, n in x.calls]
        self._duration, self._call, self._count = np.reshape(rows, (-1, 3)).astype(np.int64).T
        self._groups, self._durations = groups, len(durations)

    def activity(self, timeline: Timeline, call_s: Floats, among: Bools) -> Floats:
        """The share of each part of the step in which each `ProcessGroups` `among` these calls.

        Calls inside a run of ops are spread evenly over it.
        """
        mine = among[self._groups[self._call]]
        call, (used, column) = (
            self._call[mine],
            np.unique(self._duration[mine], return_inverse=True),
        )
        number = np.full(self._durations, -1)
        number[used] = np.arange(len(used))
        which = number[timeline.duration]
        which, start, end = (x[which >= 0] for x in (which, timeline.start_s, timeline.end_s))
        whole, part = np.divmod(np.array([start, end]) * (_BINS / timeline.end_s[-1]), 1.0)
        cell, sign = whole.astype(np.int64) + which * (_BINS + 2), np.array([[1.0], [-1.0]])
        changes = np.bincount(
            np.append(cell, cell + 1),
            np.append(sign * (1 - part), sign * part),
            len(used) * (_BINS + 2),
        )
        mean_s = np.bincount(which, end - start, len(used)) / np.bincount(which, None, len(used))
        shares = np.zeros((int(among.sum()), len(used)))
        row = (among.cumsum() - 1)[self._groups[call]]
        share = self._count[mine] * call_s[call] / np.maximum(mean_s[column], TINY)
        np.add.at(shares, (row, column), share)
        active: Floats = (shares @ changes.reshape(len(used), -1)).cumsum(axis=1)[:, :_BINS]
        return active.clip(0.0, 1.0)


class Overlaps:
    """Which other `ProcessGroups` are calling in each part of the step in which one is.

    While more is needed than a link has, all on it slow down in proportion, but none gets less than
    an equal share of it.
    """

    def __init__(self, active: Floats, may_meet: Bools, own: Floats, mean: Floats) -> None:
        """`own` and `mean` are as for `stretches`, and are those of the NICs."""
        self._rows, bins = (active > 1e-9).nonzero()
        self._share = active[self._rows, bins]
        self._others = active.T[bins] * may_meet[self._rows]
        self._total = np.bincount(self._rows, self._share, len(active))
        self._on_nics = self._slowness(own, mean)

    def stretches(self, own: Floats, mean: Floats) -> Floats:
        """How many times longer each takes to move its bytes, on the NICs and on these trunks.

        `own` has the share of each link that it needs while it moves bytes there, and `mean` the
        same over its whole calls.
        """
        slowness = np.maximum(self._on_nics, self._slowness(own, mean))
        progress = np.bincount(self._rows, self._share / slowness, len(own))
        return np.maximum(self._total / np.maximum(progress, TINY), 1.0)

    def _slowness(self, own: Floats, mean: Floats) -> Floats:
        """In each part, how many times slower it goes for its busiest link."""
        mine, there = own.T[:, self._rows], mean / np.maximum(own, TINY)
        needs, others = np.split(np.hstack([mean, there]).T @ self._others.T, 2)
        slowness: Floats = np.minimum(mine + needs, mine * (1 + others)).max(axis=0, initial=1.0)
        return slowness
