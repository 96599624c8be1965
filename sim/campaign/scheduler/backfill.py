"""EASY backfill, which plans round maintenance, deliveries and the falls in services' demand."""

import math
import sys
from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import islice
from operator import itemgetter

from sim.campaign.deliveries import DeliveryCalendar
from sim.campaign.grants import hidden
from sim.campaign.job_state import CampaignJob
from sim.campaign.pool import NOBODY, ChipPool
from sim.campaign.scheduler.allocator import Allocator
from sim.campaign.scheduler.queue import JobQueue, limit_s
from sim.campaign.scheduler.reservation import Reservation
from sim.campaign.scheduler.services import Services
from sim.campaign.windows import MaintenanceWindows
from sim.fabric.arrays import NO_INTS, Ints

MOST_WINDOWS = 1000
"""How many ends of maintenance windows a plan looks through."""
_SOON = 1 + 1e-12
"""Times whose ratio is less than this are the same but for rounding."""


class Backfill:
    """As `fifo`, but a job jumps ahead if that cannot delay the head of the queue.

    A job gets chips that no maintenance takes before its limit. One that jumps ahead must have
    those. The head waits for them only if it would lose its work, and if they can ever be had.
    """

    def __init__(
        self,
        queue: JobQueue,
        pool: ChipPool,
        allocator: Allocator,
        services: Services,
        windows: MaintenanceWindows,
        deliveries: DeliveryCalendar,
    ) -> None:
        self._queue, self._pool, self._allocator = queue, pool, allocator
        self._services, self._windows, self._deliveries = services, windows, deliveries
        self._avoids: tuple[CampaignJob | None, float, bool] = None, 0.0, False
        """The last job given to `_avoids_windows`, until when the answer holds, and the answer."""

    def __call__(self) -> None:
        queue = self._queue
        queue.waits_for_maintenance = False
        while (head := queue.head()) and self._start_head(head):
            pass
        if head and len(queue.queued) > 1 and queue.backfill_index.has(self._pool.free.count):
            # Other jobs of its user must leave it room in their quota.
            head.submission.charge(head.submission.least_held)
            self._fill_behind(head)
            head.submission.charge(-head.submission.least_held)

    def _start_head(self, head: CampaignJob) -> bool:
        if not self._windows.entries:
            return self._allocator.start(head)
        if not head.submission.fits(self._pool.free, self._allocator.spares(head)):
            return False
        if self._start_clear(head):
            return True
        self._queue.waits_for_maintenance = self._avoids_windows(head)
        return not self._queue.waits_for_maintenance and self._allocator.start(head)

    def _fill_behind(self, head: CampaignJob) -> None:
        queue, free, index = self._queue, self._pool.free, self._queue.backfill_index
        start_s, reservation = self._reserve(head)
        gap_s, turn = start_s * _SOON - queue.now, queue.turn[head]
        while (found := index.first(turn, free.count, gap_s, reservation.extra)) is not None:
            turn, job = found, queue.by_turn[found]
            self._start_clear(job, None if limit_s(job) <= gap_s else reservation)

    def _start_clear(self, job: CampaignJob, beside: Reservation | None = None) -> bool:
        """Start a job on chips that no maintenance will take, and a reservation does not need."""
        allowed, most = (beside.give_up, beside.extra) if beside else (None, sys.maxsize)
        if not self._windows.entries:
            return self._allocator.start(job, allowed, most)
        now = self._queue.now
        with hidden(self._pool.free, self._windows.during(now, now + limit_s(job))):
            return self._allocator.start(job, allowed, most)

    def _reserve(self, head: CampaignJob) -> tuple[float, Reservation]:
        """When the head of the queue will fit, and the chips that will be free then."""
        pool, start_s, tracked = self._pool, self._queue.now, bool(self._windows.entries)
        spares, resting = self._allocator.spares(head), NO_INTS
        reservation = Reservation.to_start(pool, head, spares, tracked=tracked)
        if tracked:
            # Chips under maintenance count as free, since each time that is tried hides its own.
            resting = pool.delivered(self._windows.during(start_s, start_s))
            resting = resting[(pool.outages[resting] > 0) & pool.surviving.mask[resting]]
            reservation.add(resting[pool.owner[resting] == NOBODY])
        for end_s, freed in self._releases():
            if end_s > start_s * _SOON and reservation.enough:
                found_s = self._clear_time(head, reservation, start_s, end_s)
                if found_s is not None:
                    return found_s, reservation
            if isinstance(freed, CampaignJob):
                reservation.add_job(freed)
                if len(resting):
                    reservation.add(resting[pool.owner[resting] == freed.submission.index])
            else:
                reservation.add(freed)
            start_s = end_s
        if reservation.enough:
            found_s = self._clear_time(head, reservation, start_s, math.inf)
            if found_s is not None:
                return found_s, reservation
            reservation.extra = -1
        return max(start_s, pool.last_repair_s), reservation

    def _releases(self) -> Iterable[tuple[float, CampaignJob | Ints]]:
        """In order, the jobs that will end and the chips that services or deliveries will bring."""
        ends = self._queue.by_expected_end()
        if not (self._services.all or self._pool.undelivered):
            return ends
        others = sorted([*self._services.falls(), *self._deliveries.coming()], key=itemgetter(0))
        return merge(ends, others, key=itemgetter(0))

    def _clear_time(
        self, head: CampaignJob, reservation: Reservation, after: float, before: float
    ) -> float | None:
        """The first time at which maintenance leaves the head enough. It takes the rest out."""
        if not self._windows.entries or after == math.inf:
            return after
        length_s = limit_s(head) if self._avoids_windows(head) else 0.0
        for time in self._times(after, before):
            if reservation.give_up(self._windows.during(time, time + length_s)):
                return time
        return None

    def _avoids_windows(self, job: CampaignJob) -> bool:
        """Whether a job would lose its work to maintenance, and could run between the windows."""
        if job.plan.levels or job.submission.flexible:
            return False
        now, surviving, windows = self._queue.now, self._pool.surviving, self._windows
        if self._avoids[0] is not job or self._avoids[1] < now:
            self._avoids = job, next(windows.ends(now, math.inf), math.inf), False
            for time in self._times(now, math.inf):
                with hidden(surviving, windows.during(time, time + limit_s(job))):
                    fits = job.submission.fits(surviving, job.submission.job.spares)
                if fits:
                    self._avoids = job, time, True
                    break
        return self._avoids[2]

    def _times(self, after: float, before: float) -> Iterator[float]:
        yield after
        yield from islice(self._windows.ends(after, before), MOST_WINDOWS)
