"""The line of waiting jobs, and what a policy may do about it."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from heapq import heappop, heappush
from typing import TYPE_CHECKING

import numpy as np

from sim.campaign.backlog import Backlog
from sim.campaign.job import Run
from sim.fabric.arrays import NO_INTS, Ints
from sim.fabric.placement import FreeChips

if TYPE_CHECKING:
    from sim.campaign.world import World


class Room:
    """The chips that a waiting job would find if others ended or started.

    For most jobs a count says it all. One that has a shape or names its chips needs the chips.
    """

    def __init__(self, line: "Line", run: Run) -> None:
        self._run, self._spares = run, line.spares(run)
        pool, placement = line.pool, run.submission.job.placement
        self.extra = pool.free.count - run.submission.chips - self._spares
        """How many are more than it needs."""
        choosy = isinstance(placement, tuple) or (placement == "packed" and run.grain > 1)
        self._chips = FreeChips(pool.fabric, pool.free.mask) if choosy else None

    @property
    def enough(self) -> bool:
        return self.extra >= 0 and (not self._chips or self._run.fits(self._chips, self._spares))

    def gain(self, other: Run) -> None:
        self.extra += other.chips.held
        if self._chips:
            self._chips.add(other.chips.chips())

    def can_spare(self, chips: Ints) -> bool:
        """Give these chips up, if enough are left without them."""
        self.extra -= len(chips)
        if self._chips:
            self._chips.remove(chips)
        if not (enough := self.enough):
            self.extra += len(chips)
            if self._chips:
                self._chips.add(chips)
        return enough


class Line:
    """Jobs that wait and jobs that hold chips, indexed so that a decision is cheap however many.

    A turn is a job's place in the order of submission. Waiting jobs stand in lanes.
    """

    def __init__(self, world: "World", lane: Callable[[Run], Hashable]) -> None:
        self._world, self._lane, self.pool = world, lane, world.pool
        self.by_turn = sorted(world.runs, key=lambda run: run.submission.submit_s)
        self.turn = {run: turn for turn, run in enumerate(self.by_turn)}
        self.waiting: dict[Run, None] = {}
        self._lanes: dict[Hashable, list[int]] = defaultdict(list)
        self.backlog = Backlog([run.submission.chips for run in self.by_turn])
        self.running: dict[Run, float] = {}
        """With the time at which each is expected to end."""
        self._ends: list[tuple[float, int]] = []
        self.on_change: Callable[[Run, int], None] = lambda run, change: None
        """Told that a job got its chips (1) or gave them back (-1)."""

    @property
    def now(self) -> float:
        return self._world.env.now

    def join(self, run: Run) -> None:
        turn = self.turn[run]
        self.waiting[run] = None
        heappush(self._lanes[self._lane(run)], turn)
        self.backlog.add(turn, self.limit_s(run))

    def leave(self, run: Run) -> None:
        """Forget a job, whether it waits or runs."""
        if run in self.running:
            del self._ends[bisect_left(self._ends, (self.running.pop(run), self.turn[run]))]
            self.on_change(run, -1)
        elif run in self.waiting:
            del self.waiting[run]
            self.backlog.remove(self.turn[run])

    def fronts(self) -> list[Run]:
        """The first job of each lane."""
        for key, turns in list(self._lanes.items()):
            while turns and self.by_turn[turns[0]] not in self.waiting:
                heappop(turns)
            if not turns:
                del self._lanes[key]
        return [self.by_turn[turns[0]] for turns in self._lanes.values()]

    def ending(self) -> Iterator[tuple[float, Run]]:
        """The running jobs, the soonest to end first. One that is overdue may end now."""
        now, runs = self.now, self.by_turn
        return ((end if end > now else now, runs[turn]) for end, turn in self._ends)

    @property
    def repaired_s(self) -> float:
        """By when all chips that are in repair will be back."""
        return self._world.hardware.last_repair_s

    def spares(self, run: Run) -> int:
        """The spares that a job starts with: fewer than it asks if the rest are out of service."""
        most = self.pool.fabric.chips - self.pool.down - run.submission.chips
        return max(min(run.submission.job.spares, most), 0)

    def limit_s(self, run: Run) -> float:
        """How long it is expected to hold its chips from now on."""
        return run.submission.limit_s or self._world.pricer.length_s(run, run.position)

    def start(self, run: Run, allowed: Callable[[Ints], bool] | None = None) -> bool:
        """Start a waiting job, if it fits and the chips that it would get are `allowed`."""
        pool, spares = self.pool, self.spares(run)
        if not run.fits(pool.free, spares):
            return False
        chips = run.choose(pool.free)
        reserve = self._reserve(run, chips, spares) if spares else NO_INTS
        claim = np.concatenate([chips, reserve]) if spares else chips
        if allowed and not allowed(claim):
            return False
        self.leave(run)
        pool.claim(claim, run.index)
        run.start(chips, reserve)
        self._expect(run)
        self._world.started(run)
        return True

    def preempt(self, run: Run) -> None:
        self.leave(run)
        run.preempt()
        self.join(run)

    def replan(self, run: Run) -> None:
        """A job that has no `limit` of its own was set back, and so will end later."""
        if run.submission.limit_s is None:
            self.leave(run)
            self._expect(run)

    def _expect(self, run: Run) -> None:
        self.running[run] = end = self.now + self.limit_s(run)
        insort(self._ends, (end, self.turn[run]))
        self.on_change(run, 1)

    def _reserve(self, run: Run, chips: Ints, spares: int) -> Ints:
        free = self.pool.free
        free.remove(chips)
        whole = spares % run.grain == 0 and spares <= free.usable(run.grain)
        reserve = free.packed(spares, run.grain if whole else 1, near=chips[:: run.grain])
        free.add(chips)
        return reserve
