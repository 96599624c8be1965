"""An index of the waiting jobs by size and limit, so that backfill need not look at each."""

import math
import sys
from bisect import bisect_right
from collections.abc import Sequence
from heapq import heappop, heappush

import numpy as np

from sim.campaign.submissions import Submission

_LONGEST = sys.float_info.max
"""The limit of a job that never ends. An infinite one marks a turn at which no job waits."""
_FIRST_SCAN = 2048
"""How many turns `first` scans at once to begin with. It changes only the speed."""


class BackfillIndex:
    """Jobs are known by their turn: their place in the order of submission."""

    def __init__(self, jobs: Sequence[Submission]) -> None:
        """`jobs` are all that will be submitted, in any order."""
        self._sizes = np.zeros(len(jobs), np.int64)
        self._limits = np.full(len(jobs), math.inf)
        self._quotas = {job.quota.number: job.quota for job in jobs if job.quota}
        self._quota_of = np.zeros(len(jobs), np.int64)
        self._end = 0
        self._distinct_sizes = sorted({job.least_chips for job in jobs})
        self._heaps: list[list[tuple[float, int]]] = [[] for _ in self._distinct_sizes]
        self._shortest = np.full(len(self._distinct_sizes), math.inf)
        """For each distinct size, the least limit among the jobs that wait."""

    def add(self, turn: int, job: Submission, limit_s: float) -> None:
        self._sizes[turn] = size = job.least_chips
        self._limits[turn] = limit_s = min(limit_s, _LONGEST)
        if job.quota:
            self._quota_of[turn] = job.quota.number
        self._end = max(self._end, turn + 1)
        size_class = bisect_right(self._distinct_sizes, size) - 1
        heappush(self._heaps[size_class], (limit_s, turn))
        self._shortest[size_class] = self._heaps[size_class][0][0]

    def remove(self, turn: int) -> None:
        self._limits[turn] = math.inf
        size_class = bisect_right(self._distinct_sizes, self._sizes.item(turn)) - 1
        heap = self._heaps[size_class]
        while heap and self._limits.item(heap[0][1]) != heap[0][0]:
            heappop(heap)
        self._shortest[size_class] = heap[0][0] if heap else math.inf

    def has(self, chips: int, limit_s: float = _LONGEST) -> bool:
        """Whether a job waits that needs at most so many chips, for at most so long."""
        shortest = self._shortest[: bisect_right(self._distinct_sizes, chips)]
        return bool(len(shortest) and shortest.min() <= limit_s)

    def first(self, after: int, chips: int, limit_s: float, extra: int) -> int | None:
        """The next turn whose job fits in `chips` and its quota, and in `limit_s` or `extra`."""
        limit_s, extra = min(limit_s, _LONGEST), min(extra, chips)
        if not (self.has(chips, limit_s) or self.has(extra)):
            return None
        start, width = after + 1, _FIRST_SCAN
        if self._quotas:
            rooms = np.full(max(self._quotas) + 1, chips)
            rooms[list(self._quotas)] = [x.chips - x.held for x in self._quotas.values()]
        while start < self._end:
            sizes, limits = self._sizes[start : start + width], self._limits[start : start + width]
            fit = (limits <= limit_s) & (sizes <= chips)
            if extra > 0:
                fit |= (limits <= _LONGEST) & (sizes <= extra)
            if self._quotas:
                fit &= sizes <= rooms[self._quota_of[start : start + width]]
            if fit[index := int(fit.argmax())]:
                return start + index
            start, width = start + width, min(2 * width, 8 * _FIRST_SCAN)
        return None
