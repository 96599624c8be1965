"""The chips of one job: those at work, the gaps that failures left, and its reserve."""

from collections.abc import Callable, Iterable
from itertools import chain, groupby

import numpy as np

from sim.campaign.pool import NOBODY, Pool
from sim.fabric.arrays import NO_INTS, Ints

Moved = Callable[[Ints, int], None]
"""Told that chips went to work (1) or left it (-1)."""


class Reserve:
    """Working chips that a job holds but does not use, by domain."""

    def __init__(self, grain: int, domain_chips: int) -> None:
        self._grain, self._domain_chips = grain, domain_chips
        self._chips: dict[int, list[int]] = {}
        self._ready: dict[int, None] = {}
        """The domains that have a whole grain."""
        self.count = self.grains = 0

    def add(self, chips: Ints) -> None:
        for domain, some in self._by_domain(chips):
            self._set(domain, sorted(chain(self._chips.get(domain, ()), some)))

    def remove(self, chips: Ints) -> None:
        for domain, some in self._by_domain(chips):
            self._set(domain, sorted(set(self._chips[domain]).difference(some)))

    def take(self, grains: int) -> Ints:
        """Remove whole grains, each from one domain."""
        taken: list[int] = []
        while missing := grains * self._grain - len(taken):
            domain, _ = self._ready.popitem()
            chips = self._chips[domain]
            count = min(missing, len(chips) // self._grain * self._grain)
            taken += chips[:count]
            self._set(domain, chips[count:])
        return np.array(taken, np.int64)

    def scraps(self) -> Ints:
        """The chips that make no whole grain."""
        ends = (chips[len(chips) - len(chips) % self._grain :] for chips in self._chips.values())
        return np.fromiter(chain.from_iterable(ends), np.int64)

    def all(self) -> Ints:
        return np.fromiter(chain.from_iterable(self._chips.values()), np.int64)

    def _by_domain(self, chips: Ints) -> Iterable[tuple[int, Iterable[int]]]:
        return groupby(chips.tolist(), self._domain_chips.__rfloordiv__)

    def _set(self, domain: int, chips: list[int]) -> None:
        before = len(self._chips.pop(domain, ()))
        self.count += len(chips) - before
        self.grains += len(chips) // self._grain - before // self._grain
        if chips:
            self._chips[domain] = chips
        if len(chips) >= self._grain:
            self._ready[domain] = None
        else:
            self._ready.pop(domain, None)


class Holding:
    """A job's claim on the pool. It never changes in size: free chips are got by swapping.

    The layout is a row of slots in rank order. A slot is one grain, which is whole or a gap, and
    belongs to one unit. Nothing here costs more on a larger job or cluster, bar `layout`.
    """

    def __init__(
        self,
        pool: Pool,
        owner: int,
        chips: Ints,
        spares: Ints,
        *,
        grain: int,
        units: int,
        unit_run: int,
        moved: Moved,
    ) -> None:
        self._pool, self._owner, self._moved = pool, owner, moved
        self.grain, self.full_units, self._run = grain, units, unit_run // grain
        self._slots = chips.reshape(-1, grain).copy()
        self._whole = np.ones(len(self._slots), np.bool_)
        self._unit_slots = len(self._slots) // units
        self._gaps: dict[int, list[int]] = {}
        """By unit, for the units that are not dissolved."""
        self._dissolved: list[int] = []
        self._dead: set[int] = set()
        self.reserve = Reserve(grain, pool.fabric.domain.chips)
        if len(spares):
            self.reserve.add(spares)
        self.at_work = len(chips)
        pool.place[chips] = np.arange(len(chips))
        moved(chips, 1)

    @property
    def units(self) -> int:
        return self.full_units - len(self._dissolved)

    @property
    def held(self) -> int:
        """Its chips that are in service."""
        return self.at_work + self.reserve.count

    def layout(self) -> Ints:
        """The chips at work, in rank order."""
        return (
            self._slots if self.at_work == self._slots.size else self._slots[self._whole]
        ).ravel()

    def chips(self) -> Ints:
        """All of its chips that are in service."""
        return np.concatenate([self.layout(), self.reserve.all()])

    def lose(self, chips: Ints) -> None:
        """These chips of its claim have gone out of service."""
        places = self._pool.place[chips]
        self._dead.update(chips.tolist())
        self.reserve.remove(chips[places == NOBODY])
        broken = sorted(set((places[places != NOBODY] // self.grain).tolist()))
        for slot in broken:
            self._gaps.setdefault(slot // self._run % self.full_units, []).append(slot)
        if broken:
            self._vacate(np.array(broken))

    def regain(self, chips: Ints) -> None:
        """These chips of its claim have been repaired."""
        self._dead.difference_update(chips.tolist())
        self.reserve.add(chips)

    def can_replace(self, chips: Ints) -> bool:
        """Whether there is a stand-in at hand for each of these chips at work."""
        needed = len(np.unique(self._pool.place[chips] // self.grain))
        return needed <= self.reserve.grains + self._pool.free.usable(self.grain) // self.grain

    def fill(self, fewest_units: int) -> bool:
        """Form as many units as it can. Returns whether that is at least `fewest_units`."""
        missing = len(self._slots) - self.at_work // self.grain
        if missing > self.reserve.grains and self._pool.free.count:
            self._swap_in(missing - self.reserve.grains)
        formable = (self.at_work // self.grain + self.reserve.grains) // self._unit_slots
        units = min(formable, self.full_units)
        if units >= fewest_units:
            self._resize(units)
        slots: list[int] = []
        while self._gaps and (room := self.reserve.grains - len(slots)):
            unit, gaps = self._gaps.popitem()
            slots += gaps[-room:]
            del gaps[-room:]
            if gaps:
                self._gaps[unit] = gaps
        if slots:
            self._occupy(np.sort(slots))
        return units >= fewest_units

    def release(self) -> None:
        """Give everything back."""
        layout = self.layout()
        self._moved(layout, -1)
        self._pool.release(layout)
        if self._dead or self.reserve.count:
            self._pool.release(np.append(self.reserve.all(), np.fromiter(self._dead, np.int64)))

    def _resize(self, units: int) -> None:
        if surplus := max(self.units - units, 0):
            # Each unit that cannot be formed is one with gaps, the worst first.
            worst = sorted(self._gaps, key=lambda unit: (len(self._gaps[unit]), unit))[-surplus:]
            for unit in worst:
                del self._gaps[unit]
            self._dissolved += worst
            slots = self._slots_of(worst)
            self._vacate(slots[self._whole[slots]])
        elif units > self.units:
            back = [self._dissolved.pop() for _ in range(units - self.units)]
            self._gaps.update(zip(back, self._slots_of(back).tolist(), strict=True))

    def _slots_of(self, units: list[int]) -> Ints:
        """A row for each unit."""
        turn, offset = np.divmod(np.arange(self._unit_slots), self._run)
        slots: Ints = (turn * self.full_units + np.array(units)[:, None]) * self._run + offset
        return slots

    def _vacate(self, slots: Ints) -> None:
        chips = self._slots[slots].ravel()
        self._whole[slots] = False
        self._pool.place[chips] = NOBODY
        self.at_work -= len(chips)
        self.reserve.add(self._pool.working(chips))
        self._moved(chips, -1)

    def _occupy(self, slots: Ints) -> None:
        chips = self.reserve.take(len(slots))
        self._slots[slots] = chips.reshape(-1, self.grain)
        self._whole[slots] = True
        self._pool.place[chips] = (slots[:, None] * self.grain + np.arange(self.grain)).ravel()
        self.at_work += len(chips)
        self._moved(chips, 1)

    def _swap_in(self, grains: int) -> None:
        """Get up to so many grains from the free chips, for as many dead chips and scraps."""
        pool = self._pool
        scraps = self.reserve.scraps() if self.grain > 1 else NO_INTS
        pool.release(scraps)
        count = min(grains * self.grain, pool.free.usable(self.grain))
        gaps = [slots[0] for slots in self._gaps.values()]
        got = pool.free.packed(count, self.grain, near=self._slots[gaps, 0])
        pool.claim(scraps, self._owner)
        if not count:
            return
        fresh = got[pool.owner[got] == NOBODY]
        pool.claim(fresh, self._owner)
        self.reserve.add(fresh)
        # Sorted, so that what it keeps lies together and is whole again after a repair.
        useless = np.sort(np.append(np.setdiff1d(scraps, got), np.fromiter(self._dead, np.int64)))
        given = useless[: len(fresh)]
        self.reserve.remove(pool.working(given))
        self._dead.difference_update(given.tolist())
        pool.release(given)
