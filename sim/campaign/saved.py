"""The checkpoints that a job has now, and the timetable of each level."""

from collections.abc import Sequence
from typing import NamedTuple

from sim.campaign.checkpoints import CheckpointLevel
from sim.fabric.arrays import Ints


class SavedState(NamedTuple):
    progress: float
    running_s: float
    """The job's running time up to then, without any that was rolled back."""


AT_THE_START = SavedState(0.0, 0.0)


class SavedCheckpoints:
    """Levels are known by their index. Storage keeps every checkpoint, and memory its newest."""

    __slots__ = ("_levels", "begun_s", "newest", "resumes", "saves", "source")

    def __init__(self, levels: Sequence[CheckpointLevel]) -> None:
        self._levels = levels
        self.newest: list[SavedState | None] = [None] * len(levels)
        self.begun_s = [0.0] * len(levels)
        """The running time from which each level's interval counts."""
        self.saves, self.resumes = [0] * len(levels), [0] * len(levels)
        self.source: int | None = None
        """The level that the job last went back to. Missing if it went back to its start."""

    @property
    def progress(self) -> float:
        """That of the newest checkpoint."""
        return max((x.progress for x in self.newest if x), default=0.0)

    def add(self, level: int, state: SavedState) -> None:
        self.newest[level] = max(state, self.newest[level] or state)
        self.saves[level] += 1

    def lose(self, chips: Ints | None = None) -> None:
        """Forget what a failure of these chips destroys, or else all that is in peers' memory."""
        for index, level in enumerate(self._levels):
            if level.part_of and (chips is None or not level.survives(chips)):
                self.newest[index] = None

    def discard_since(self, good: Sequence[SavedState | None]) -> None:
        """Forget the checkpoints that were made since `newest` was `good`."""
        for index, (then, now) in enumerate(zip(good, self.newest, strict=True)):
            if now is not then:
                kept = then and now and not self._levels[index].part_of
                self.newest[index] = min(filter(None, (then, now))) if kept else None

    def go_back(self) -> SavedState:
        """Choose the newest checkpoint, and of equals the quickest. The timetables go back too."""
        found = [
            (-state.progress, self._levels[index].restart.seconds, index, state)
            for index, state in enumerate(self.newest)
            if state
        ]
        *_, self.source, chosen = min(found) if found else (None, AT_THE_START)
        for index, state in enumerate(self.newest):
            # A level in memory that was lost is not made up for at once.
            empty = chosen if self._levels[index].part_of else AT_THE_START
            self.begun_s[index] = min((state or empty).running_s, chosen.running_s)
        return chosen
