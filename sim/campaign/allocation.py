"""The chips that one job holds: those at work, the gaps that failures left, and its spares."""

from collections.abc import Callable, Iterable
from itertools import chain, groupby

import numpy as np

from sim.campaign.pool import NOBODY, ChipPool, Slowdown
from sim.campaign.submissions import Submission
from sim.fabric.arrays import NO_INTS, Ints
from sim.fabric.topology import Fabric


class SpareChips:
    """Chips in service that a job holds but does not use, by domain.

    They are its own spares, and the survivors of bundles and replica sets that failures broke.
    """

    def __init__(self, bundle: int, domain_chips: int) -> None:
        self._bundle, self._domain_chips = bundle, domain_chips
        self._chips: dict[int, list[int]] = {}
        self._ready: dict[int, None] = {}
        """The domains that have a whole bundle."""
        self.count = self.bundles = 0

    def add(self, chips: Ints) -> None:
        for domain, some in self._by_domain(chips):
            self._set(domain, sorted(chain(self._chips.get(domain, ()), some)))

    def remove(self, chips: Ints) -> None:
        for domain, some in self._by_domain(chips):
            self._set(domain, sorted(set(self._chips[domain]).difference(some)))

    def take(self, bundles: int) -> Ints:
        """Remove whole bundles, each from one domain."""
        taken: list[int] = []
        while missing := bundles * self._bundle - len(taken):
            domain, _ = self._ready.popitem()
            chips = self._chips[domain]
            count = min(missing, len(chips) // self._bundle * self._bundle)
            taken += chips[:count]
            self._set(domain, chips[count:])
        return np.array(taken, np.int64)

    def leftovers(self) -> Ints:
        """The chips that make no whole bundle."""
        ends = (chips[len(chips) - len(chips) % self._bundle :] for chips in self._chips.values())
        return np.fromiter(chain.from_iterable(ends), np.int64)

    def all(self) -> Ints:
        return np.fromiter(chain.from_iterable(self._chips.values()), np.int64)

    def _by_domain(self, chips: Ints) -> Iterable[tuple[int, Iterable[int]]]:
        listed, size = chips.tolist(), self._domain_chips
        if listed and min(listed) // size == max(listed) // size:  # the usual case, and quicker
            return [(listed[0] // size, listed)]
        return groupby(listed, size.__rfloordiv__)

    def _set(self, domain: int, chips: list[int]) -> None:
        before = len(self._chips.pop(domain, ()))
        self.count += len(chips) - before
        self.bundles += len(chips) // self._bundle - before // self._bundle
        if chips:
            self._chips[domain] = chips
        if len(chips) >= self._bundle:
            self._ready[domain] = None
        else:
            self._ready.pop(domain, None)


def bundle_on(fabric: Fabric, chips: Ints, wanted: int) -> int:
    """A job's bundle on these chips. If they already split its bundles, replacements may too."""
    split = wanted > 1 and np.ptp(fabric.domain_of(chips).reshape(-1, wanted), axis=1).any()
    return 1 if split else wanted


class Allocation:
    """A job's chips. Their number never changes: it gets a free chip by giving up a useless one.

    The job's rank order is a row of slots. A slot holds one bundle or is a gap, and belongs to one
    replica set. An elastic job drops the sets that it cannot fill; any other job counts as a single
    set. Handling a failure costs the same however large the job is.
    """

    def __init__(
        self,
        pool: ChipPool,
        submission: Submission,
        chips: Ints,
        spares: Ints,
        on_move: Callable[[Ints, int], None],
    ) -> None:
        """`on_move` is called with chips that go to work (1) or leave it (-1)."""
        self._pool, self._owner, self._on_move = pool, submission.index, on_move
        self.bundle = bundle = bundle_on(pool.fabric, chips, submission.bundle)
        self.full_sets, consecutive_chips = submission.replica_sets
        self._consecutive_slots = consecutive_chips // bundle
        self._slots = chips.reshape(-1, bundle).copy()
        self._filled = np.ones(len(self._slots), np.bool_)
        self._slots_per_set = len(self._slots) // self.full_sets
        self._gaps: dict[int, list[int]] = {}
        """The empty slots of each replica set that has not been dropped."""
        self._dropped: list[int] = []
        self._dead: set[int] = set()
        self.spares = SpareChips(bundle, pool.fabric.domain.chips)
        self.slowdowns: dict[Slowdown, None] = {}
        """The slowdowns that touch its chips at work."""
        self.at_work = len(chips)
        """How many of its chips run ranks."""
        self.moves = 0
        """How often chips have gone to work or left it. While this stays, so do its chips."""
        self.slowed_moves = 0
        """The same for chips that a slowdown touches."""
        self._unreported: set[int] = set()
        pool.claim(chips, self._owner)
        if len(spares):
            pool.claim(spares, self._owner)
            self.spares.add(spares)
        pool.position[chips] = np.arange(len(chips))
        self._moved(chips, 1)

    @property
    def replica_sets(self) -> int:
        """How many it runs now, of `full_sets`."""
        return self.full_sets - len(self._dropped)

    @property
    def held(self) -> int:
        """How many of its chips are in service."""
        return self.at_work + self.spares.count

    def chips_at_work(self) -> Ints:
        """In rank order."""
        complete = self.at_work == self._slots.size
        return (self._slots if complete else self._slots[self._filled]).ravel()

    def take_moves(self, *, everything: bool = False) -> tuple[Ints, Ints]:
        """The slots that changed since this was last called, and a row of chips for each.

        A gap has `NOBODY`.
        """
        moved, self._unreported = self._unreported, set()
        slots = np.arange(len(self._slots)) if everything else np.fromiter(moved, np.int64)
        chips = self._slots.take(slots, axis=0)
        if self.at_work < self._slots.size:
            chips[~self._filled[slots]] = NOBODY
        return slots, chips

    def chips_held(self) -> Ints:
        """All of its chips that are in service."""
        return np.concatenate([self.chips_at_work(), self.spares.all()])

    def at_work_among(self, chips: Ints) -> Ints:
        """Those of the chips that run this job's ranks."""
        return np.compress(
            (self._pool.owner[chips] == self._owner) & (self._pool.position[chips] != NOBODY), chips
        )

    def positions(self, chips: Ints) -> Ints:
        """Where these chips at work stand in the rank order of the job at full size."""
        return self._pool.position[chips].astype(np.int64)

    def lose(self, chips: Ints) -> None:
        """These of its chips have gone out of service. The bundles that they were in break up."""
        positions = self._pool.position[chips]
        self._dead.update(chips.tolist())
        broken = sorted(set((positions // self.bundle).tolist()))
        if broken and broken[0] == NOBODY:
            self.spares.remove(chips[positions == NOBODY])
            del broken[0]
        for slot in broken:
            self._gaps.setdefault(slot // self._consecutive_slots % self.full_sets, []).append(slot)
        if broken:
            self._vacate(broken)

    def regain(self, chips: Ints) -> None:
        """These of its chips have been repaired, and become spares."""
        self._dead.difference_update(chips.tolist())
        self.spares.add(chips)

    def can_replace(self, chips: Ints) -> bool:
        """Whether spares and free chips could replace these chips at work."""
        needed = len(np.unique(self._pool.position[chips] // self.bundle))
        return needed <= self.spares.bundles + self._pool.free.usable(self.bundle) // self.bundle

    def fill(self, fewest_sets: int) -> bool:
        """Fill gaps from spares, then from free chips, to form as many replica sets as it can.

        Returns whether that makes at least `fewest_sets`.
        """
        missing = len(self._slots) - self.at_work // self.bundle
        if missing > self.spares.bundles and self._pool.free.count:
            self._swap_in(missing - self.spares.bundles)
        formable = (self.at_work // self.bundle + self.spares.bundles) // self._slots_per_set
        sets = min(formable, self.full_sets)
        if sets >= fewest_sets:
            self._resize(sets)
        slots: list[int] = []
        while self._gaps and (available := self.spares.bundles - len(slots)):
            replica_set, gaps = self._gaps.popitem()
            slots += gaps[-available:]
            del gaps[-available:]
            if gaps:
                self._gaps[replica_set] = gaps
        if slots:
            self._occupy(sorted(slots))
        return sets >= fewest_sets

    def split_bundles(self, bundle: int) -> None:
        """From now on its slots hold so many chips, which divides what they held."""
        parts, spares = self.bundle // bundle, self.spares.all()
        self.bundle, self._slots = bundle, self._slots.reshape(-1, bundle)
        self._filled = self._filled.repeat(parts)
        self._consecutive_slots *= parts
        self._slots_per_set *= parts
        for slots in self._gaps.values():
            slots[:] = [slot * parts + part for slot in slots for part in range(parts)]
        self.spares = SpareChips(bundle, self._pool.fabric.domain.chips)
        self.spares.add(np.sort(spares))

    def release(self) -> None:
        """Give every chip back to the pool."""
        chips = self.chips_at_work()
        self._on_move(chips, -1)
        self._pool.release(chips)
        if self._dead or self.spares.count:
            self._pool.release(np.append(self.spares.all(), np.fromiter(self._dead, np.int64)))

    def _resize(self, sets: int) -> None:
        """Drop the replica sets that have the most gaps, or bring dropped ones back as gaps."""
        if surplus := max(self.replica_sets - sets, 0):
            worst = sorted(self._gaps, key=lambda x: (len(self._gaps[x]), x))[-surplus:]
            for replica_set in worst:
                del self._gaps[replica_set]
            self._dropped += worst
            slots = self._slots_of(worst)
            self._vacate(slots[self._filled[slots]].tolist())
        elif sets > self.replica_sets:
            back = [self._dropped.pop() for _ in range(sets - self.replica_sets)]
            self._gaps.update(zip(back, self._slots_of(back).tolist(), strict=True))

    def _slots_of(self, sets: list[int]) -> Ints:
        """A row of slots for each of these replica sets."""
        width = self._consecutive_slots
        turn, offset = np.divmod(np.arange(self._slots_per_set), width)
        slots: Ints = (turn * self.full_sets + np.array(sets)[:, None]) * width + offset
        return slots

    def _vacate(self, slots: list[int]) -> None:
        chips = self._slots.take(slots, axis=0).ravel()
        for slot in slots:
            self._filled[slot] = False
        self._unreported.update(slots)
        self._pool.position[chips] = NOBODY
        self.at_work -= len(chips)
        self.spares.add(self._pool.in_service(chips))
        self._moved(chips, -1)

    def _occupy(self, slots: list[int]) -> None:
        chips, bundle = self.spares.take(len(slots)), self.bundle
        for slot, some in zip(slots, chips.reshape(-1, bundle), strict=True):
            self._slots[slot], self._filled[slot] = some, True
            self._pool.position[some] = np.arange(slot * bundle, (slot + 1) * bundle)
        self._unreported.update(slots)
        self.at_work += len(chips)
        self._moved(chips, 1)

    def _moved(self, chips: Ints, change: int) -> None:
        self.moves += 1
        self._on_move(chips, change)
        if change > 0:
            self._pool.last_job[chips] = self._owner
        if self._pool.any_slowed(chips):
            in_force, self.slowed_moves = self._pool.slowdowns, self.slowed_moves + 1
            self.slowdowns = {x: None for x in in_force if self.at_work_among(x.chips).size}

    def _swap_in(self, bundles: int) -> None:
        """Get up to so many bundles from the free chips, for as many dead chips and leftovers."""
        pool = self._pool
        # Leftovers count as free while it chooses, since free chips may complete their bundles.
        leftovers = self.spares.leftovers() if self.bundle > 1 else NO_INTS
        pool.release(leftovers)
        count = min(bundles * self.bundle, pool.free.usable(self.bundle))
        gaps = [slots[0] for slots in self._gaps.values()]
        chosen = pool.free.packed(count, self.bundle, near=self._slots[gaps, 0])
        pool.claim(leftovers, self._owner)
        if not count:
            return
        new = chosen[pool.owner[chosen] == NOBODY]
        pool.claim(new, self._owner)
        self.spares.add(new)
        # Sorted, so that the chips that it keeps lie together and make bundles after a repair.
        dead = np.fromiter(self._dead, np.int64)
        given_up = np.sort(np.append(np.setdiff1d(leftovers, chosen), dead))[: len(new)]
        self.spares.remove(pool.in_service(given_up))
        self._dead.difference_update(given_up.tolist())
        pool.release(given_up)
