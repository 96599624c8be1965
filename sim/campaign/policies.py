"""Who starts next. Each policy is set up for a line, and gives the function that serves it."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

from sim.campaign.job import Run
from sim.campaign.line import Line, Room
from sim.spec.campaign import Scheduler

Serve = Callable[[], None]
"""Called at the end of each instant at which jobs wait and chips or jobs have come or gone."""


def fifo(line: Line, scheduler: Scheduler) -> Serve:
    """In order of submission. A job that does not fit holds up all behind it."""

    def serve() -> None:
        while line.waiting and line.start(line.fronts()[0]):
            pass

    return serve


def backfill(line: Line, scheduler: Scheduler) -> Serve:
    """EASY: as `fifo`, but a job jumps ahead if that cannot delay the head of the line."""
    in_order = fifo(line, scheduler)

    def serve() -> None:
        in_order()
        free, backlog = line.pool.free, line.backlog
        if len(line.waiting) < 2 or not backlog.has(free.count):
            return
        head = line.fronts()[0]
        reserved_s, room = _reservation(line, head)
        window_s, turn = reserved_s * (1 + 1e-12) - line.now, line.turn[head]
        while (found := backlog.first(turn, free.count, window_s, room.extra)) is not None:
            turn, run = found, line.by_turn[found]
            line.start(run, None if line.limit_s(run) <= window_s else room.can_spare)

    return serve


def _reservation(line: Line, head: Run) -> tuple[float, Room]:
    """When the head of the line will fit, and the chips that will be free then."""
    room, reserved_s = Room(line, head), line.now
    for end_s, run in line.ending():
        if end_s > reserved_s * (1 + 1e-12) and room.enough:
            break
        room.gain(run)
        reserved_s = end_s
    return (reserved_s if room.enough else max(reserved_s, line.repaired_s)), room


def priority(line: Line, scheduler: Scheduler) -> Serve:
    """The highest priority first. It preempts lower ones if that, and only that, makes room."""
    running: dict[int, dict[Run, None]] = defaultdict(dict)

    def track(run: Run, change: int) -> None:
        peers = running[run.submission.priority]
        if change > 0:
            peers[run] = None
        else:
            del peers[run]

    def victims(head: Run) -> list[Run]:
        """The lowest priorities, and of those the latest to start. None is stopped in vain."""
        levels = sorted(level for level in running if level < head.submission.priority)
        room, chosen = Room(line, head), []
        for run in (run for level in levels for run in reversed(running[level])):
            room.gain(run)
            chosen.append(run)
            if room.enough:
                return [run for run in reversed(chosen) if not room.can_spare(run.chips.chips())]
        return []

    def serve() -> None:
        while line.waiting:
            head = max(line.fronts(), key=lambda run: run.submission.priority)
            if not line.start(head):
                for run in victims(head):
                    line.preempt(run)
                if not line.start(head):
                    return

    line.on_change = track
    return serve


@dataclass
class _Use:
    """A user's chip time, of which each second counts half after a half-life."""

    half_life: float
    chips: int = 0
    chip_s: float = 0.0
    as_of: float = 0.0

    def at(self, now: float) -> float:
        lifetime = self.half_life / math.log(2)
        self.chip_s -= (self.chips * lifetime - self.chip_s) * math.expm1(
            (self.as_of - now) / lifetime
        )
        self.as_of = now
        return self.chip_s


def fair_share(line: Line, scheduler: Scheduler) -> Serve:
    """The oldest job of the user who has had the least, for their share."""
    uses: dict[str | None, _Use] = defaultdict(lambda: _Use(scheduler.half_life))

    def track(run: Run, change: int) -> None:
        use = uses[run.submission.user]
        use.at(line.now)
        use.chips += change * (run.submission.chips + run.submission.job.spares)

    def standing(run: Run) -> tuple[float, float, int]:
        use, share = uses[run.submission.user], scheduler.shares.get(run.submission.user or "", 1.0)
        return use.at(line.now) / share, use.chips / share, line.turn[run]

    def serve() -> None:
        while line.waiting and line.start(min(line.fronts(), key=standing)):
            pass

    line.on_change = track
    return serve


class Policy(NamedTuple):
    set_up: Callable[[Line, Scheduler], Serve]
    lane: Callable[[Run], Hashable] = lambda run: None
    """Jobs of one lane wait in order of submission; `Line.fronts` has the first of each."""


POLICIES = {
    "fifo": Policy(fifo),
    "backfill": Policy(backfill),
    "priority": Policy(priority, lambda run: run.submission.priority),
    "fair_share": Policy(fair_share, lambda run: run.submission.user),
}
