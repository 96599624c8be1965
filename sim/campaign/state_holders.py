"""Which replicas of an `elastic` or `replica` job still hold its state."""

from collections.abc import Collection, Iterable
from copy import deepcopy


class StateHolders:
    """A replica that loses a chip loses its state, and has it again once its replica set runs."""

    def __init__(self, sets: int, replicas: int) -> None:
        self._sets, self._per_set = sets, replicas // sets
        self._away: set[int] = set()
        """The replica sets that the job runs without."""
        self._blank: set[int] = set()
        """Other sets, none of whose replicas has the state."""
        self._wiped: dict[int, set[int]] = {}
        """In the remaining sets, the replicas that lack it."""

    @property
    def lost(self) -> bool:
        return len(self._away) + len(self._blank) == self._sets

    def lost_with(self, replicas: Collection[int]) -> bool:
        """Whether it would be `lost` if these replicas were wiped too."""
        if len(self._away) + len(self._blank) + len(replicas) < self._sets:
            return False
        trial = deepcopy(self)
        trial.wipe(replicas)
        return trial.lost

    def wipe(self, replicas: Iterable[int]) -> None:
        if self._per_set == 1:
            self._blank.update(set(replicas) - self._away)
            return
        for replica in set(replicas):
            if (one := replica // self._per_set) not in self._away and one not in self._blank:
                self._wiped.setdefault(one, set()).add(replica)
                if len(self._wiped[one]) == self._per_set:
                    del self._wiped[one]
                    self._blank.add(one)

    def leave(self, sets: Collection[int]) -> None:
        """The job goes on without these sets."""
        self.restore(sets)
        self._away.update(sets)

    def come_back(self, sets: Collection[int]) -> None:
        """These sets have chips again, but not yet the state."""
        self._away.difference_update(sets)
        self._blank.update(sets)

    def restore(self, sets: Collection[int]) -> None:
        """These sets have the state."""
        self._away.difference_update(sets)
        self._blank.difference_update(sets)
        for one in sets if self._wiped else ():
            self._wiped.pop(one, None)

    def restore_all(self) -> None:
        """All sets that take part have the state."""
        self._blank.clear()
        self._wiped.clear()
