"""The chips that one job holds: those at work, the gaps that failures left, and its spares."""

from itertools import islice

import numpy as np

from sim.campaign.ledger import JobLedger
from sim.campaign.pool import NOBODY, ChipPool, Slowdown
from sim.campaign.spares import SpareChips
from sim.campaign.state_holders import StateHolders
from sim.campaign.submissions import Submission
from sim.fabric.arrays import NO_INTS, Bools, Ints
from sim.fabric.topology import Fabric


def bundle_on(fabric: Fabric, chips: Ints, wanted: int) -> int:
    """A job's bundle on these chips. If they already split its bundles, replacements may too."""
    split = wanted > 1 and np.ptp(fabric.domain_of(chips).reshape(-1, wanted), axis=1).any()
    return 1 if split else wanted


class Allocation:
    """A job's chips. It gets a free chip by giving up a useless one, unless it is given `room`.

    The job's rank order is a row of slots. A slot holds one bundle or is a gap, and belongs to one
    replica set. An elastic job drops the sets that it cannot fill; a `restart` job counts as a
    single set. Handling a failure costs the same however large the job is.
    """

    def __init__(
        self, pool: ChipPool, submission: Submission, chips: Ints, spares: Ints, ledger: JobLedger
    ) -> None:
        """`chips` are in rank order. If they are too few, they make its first replica sets."""
        self._pool, self._submission, self._ledger = pool, submission, ledger
        self._owner = submission.index
        self.bundle = bundle = bundle_on(pool.fabric, chips, submission.bundle)
        self.full_sets, consecutive_chips = submission.replica_sets
        self._consecutive_slots = consecutive_chips // bundle
        self._slots_per_set = submission.chips // bundle // self.full_sets
        self._gaps: dict[int, list[int]] = {}
        """The empty slots of each replica set that has not been dropped."""
        self._dropped: dict[int, None] = {}
        self._dead: set[int] = set()
        self.spares = SpareChips(bundle, pool.fabric.domain.chips)
        self.slowdowns: dict[Slowdown, None] = {}
        """The slowdowns that touch its running chips."""
        self.at_work = len(chips)
        """How many of its chips are in slots."""
        self.moves = 1
        """Counts the changes to its slots. While this stays, `take_moves` has nothing new."""
        self.slowed_moves = 0
        """The same for chips that a slowdown touches."""
        self._unreported: set[int] = set()
        if submission.flexible:
            self.holders = StateHolders(self.full_sets, submission.replicas)
        submission.charge(len(chips) + len(spares))
        pool.claim(chips, self._owner)
        if len(spares):
            pool.claim(spares, self._owner)
            self.spares.add(spares)
        if len(chips) == submission.chips:
            self._slots = chips.reshape(-1, bundle).copy()
            self._filled = np.ones(len(self._slots), np.bool_)
            pool.position[chips] = np.arange(len(chips))
        else:
            self._start_small(chips)
        self._moved(chips, 1, None)

    def _start_small(self, chips: Ints) -> None:
        sets, bundle = len(chips) // self._submission.set_chips, self.bundle
        self._slots = np.full((self._submission.chips // bundle, bundle), chips[-1])
        self._filled = self._sets_of(np.arange(len(self._slots))) < sets
        self._slots[self._filled] = chips.reshape(-1, bundle)
        self._pool.position[chips] = np.flatnonzero(self._filled.repeat(bundle))
        self._dropped = dict.fromkeys(reversed(range(sets, self.full_sets)))
        self.holders.leave(self._dropped)

    @property
    def replica_sets(self) -> int:
        """How many it runs now, of `full_sets`."""
        return self.full_sets - len(self._dropped)

    @property
    def held(self) -> int:
        """How many of its chips are in service."""
        return self.at_work + self.spares.count

    @property
    def owned(self) -> int:
        """Its dead chips included."""
        return self.held + len(self._dead)

    @property
    def running(self) -> int:
        """How many of its chips do whatever the job does: all at work, but for stopped groups."""
        return self.at_work

    @property
    def missing_spares(self) -> int:
        """How many bundles its spares are short of."""
        return max(self._submission.job.spares // self.bundle - self.spares.bundles, 0)

    @property
    def _useless(self) -> int:
        """Its dead chips, and the spares that make no whole bundle."""
        return len(self._dead) + self.spares.count - self.spares.bundles * self.bundle

    def chips_running(self) -> Ints:
        return self.chips_at_work()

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
            chips[self._reported_gaps(slots)] = NOBODY
        return slots, chips

    def chips_held(self) -> Ints:
        """All of its chips that are in service."""
        return np.concatenate([self.chips_at_work(), self.spares.all()])

    def at_work_among(self, chips: Ints) -> Ints:
        """Those of the chips that run this job's ranks."""
        return np.compress(
            (self._pool.owner[chips] == self._owner) & (self._pool.position[chips] != NOBODY), chips
        )

    def running_among(self, chips: Ints) -> Ints:
        return self.at_work_among(chips)

    def positions(self, chips: Ints) -> Ints:
        """Where these chips at work stand in the rank order of the job at full size."""
        return self._pool.position[chips].astype(np.int64)

    def wipe(self, chips: Ints, *, lasting: bool) -> bool:
        """A failure hits these chips at work of a flexible job. Returns whether its state is lost.

        Unless it is `lasting`, no hardware is lost, and it does not add up with later failures.
        """
        positions, template = self.positions(chips), self._submission.template
        replicas = set((template.replicas_on(positions) if template else positions).tolist())
        if not lasting:
            return self.holders.lost_with(replicas)
        self.holders.wipe(replicas)
        return self.holders.lost

    def share_state(self) -> None:
        """All of a flexible job's running replicas have its state."""
        self.holders.restore_all()

    def find_slowdowns(self) -> None:
        self.slowed_moves += 1
        in_force = self._pool.slowdowns
        self.slowdowns = {x: None for x in in_force if self.running_among(x.chips).size}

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
        self._vacate(broken)

    def regain(self, chips: Ints) -> None:
        """These of its chips have been repaired, and become spares."""
        self._dead.difference_update(chips.tolist())
        self.spares.add(chips)

    def can_replace(self, chips: Ints) -> bool:
        """Whether spares and free chips could replace these chips at work."""
        needed = len(np.unique(self._pool.position[chips] // self.bundle))
        return needed <= self.spares.bundles + self._pool.free.usable(self.bundle) // self.bundle

    def fill(self, fewest_sets: int, room: int) -> bool:
        """Fill gaps from spares, then from free chips, to form as many replica sets as it can.

        It may end up with `room` more chips. Returns whether it has at least `fewest_sets`.
        """
        missing = len(self._slots) - self.at_work // self.bundle
        if missing > self.spares.bundles and self._pool.free.count:
            self._swap_in(missing - self.spares.bundles, room, self._slots_per_set)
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

    def replacements_wanted(self, available: int) -> int:
        """How many of so many bundles it would take for dead ones, to make whole replica sets."""
        filled, empty, fewest_sets = self._waiting_part()
        have, missing = filled + self.spares.bundles, empty - self.spares.bundles
        most = have + min(available, missing, self._useless // self.bundle)
        sets = most // self._slots_per_set
        return max(sets * self._slots_per_set - have, 0) if sets >= fewest_sets else 0

    def _waiting_part(self) -> tuple[int, int, int]:
        """Of what waits for chips: its filled slots, its empty ones, and the fewest sets of use."""
        filled = self.at_work // self.bundle
        return filled, len(self._slots) - filled, self._submission.fewest_sets

    def shrink(self, count: int) -> None:
        """Give back so many chips: its spares first, and then those of its last replica sets."""
        while (short := count - self.spares.count) > 0:
            self._shed(short)
        leftovers = self.spares.leftovers()
        chips = np.append(leftovers, np.setdiff1d(self.spares.all(), leftovers)[::-1])[:count]
        self.spares.remove(np.sort(chips))
        self._pool.release(chips)
        self._submission.charge(-count)

    def _shed(self, chips: int) -> None:
        """Turn replica sets into spares, of which up to so many more are needed."""
        self._resize(self.replica_sets - -(-chips // self._submission.set_chips))

    def refill_spares(self, room: int) -> None:
        if self._pool.free.count:
            self._swap_in(self.missing_spares, room, 1)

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
        self._submission.charge(-self.owned)
        chips = self.chips_at_work()
        self._book(chips, -1, None)
        self._pool.release(chips)
        if self._dead or self.spares.count:
            self._pool.release(np.append(self.spares.all(), np.fromiter(self._dead, np.int64)))

    def _resize(self, sets: int) -> None:
        """Drop the replica sets with the most gaps, then the last; or bring some back as gaps."""
        if surplus := max(self.replica_sets - sets, 0):
            worst = sorted(self._gaps, key=lambda x: (len(self._gaps[x]), x))[-surplus:]
            for replica_set in worst:
                del self._gaps[replica_set]
            self._dropped.update(dict.fromkeys(worst))
            if len(worst) < surplus:
                whole = (x for x in reversed(range(self.full_sets)) if x not in self._dropped)
                worst += islice(whole, surplus - len(worst))
                self._dropped.update(dict.fromkeys(worst))
            self.holders.leave(worst)
            slots = self._slots_of(worst)
            self._vacate(slots[self._filled[slots]].tolist())
        elif sets > self.replica_sets:
            back = [self._dropped.popitem()[0] for _ in range(sets - self.replica_sets)]
            self.holders.come_back(back)
            self._gaps.update(zip(back, self._slots_of(back).tolist(), strict=True))

    def _sets_of(self, slots: Ints) -> Ints:
        return slots // self._consecutive_slots % self.full_sets

    def _slots_of(self, sets: list[int]) -> Ints:
        """A row of slots for each of these replica sets."""
        width = self._consecutive_slots
        turn, offset = np.divmod(np.arange(self._slots_per_set), width)
        slots: Ints = (turn * self.full_sets + np.array(sets)[:, None]) * width + offset
        return slots

    def _vacate(self, slots: list[int]) -> None:
        if not slots:
            return
        chips = self._slots.take(slots, axis=0).ravel()
        for slot in slots:
            self._filled[slot] = False
        self._report_gaps(slots, chips)
        self._pool.position[chips] = NOBODY
        self.at_work -= len(chips)
        self.spares.add(self._pool.in_service(chips))
        self._moved(chips, -1, slots)

    def _occupy(self, slots: list[int]) -> None:
        chips, bundle = self.spares.take(len(slots)), self.bundle
        self._report_filled(slots, chips)
        for slot, some in zip(slots, chips.reshape(-1, bundle), strict=True):
            self._slots[slot], self._filled[slot] = some, True
            self._pool.position[some] = np.arange(slot * bundle, (slot + 1) * bundle)
        self.at_work += len(chips)
        self._moved(chips, 1, slots)

    def _report_gaps(self, slots: list[int], chips: Ints) -> None:
        """These chips have left these slots. `take_moves` will say so."""
        self.moves += 1
        self._unreported.update(slots)

    def _report_filled(self, slots: list[int], chips: Ints) -> None:
        """These chips are about to fill these slots."""
        self._report_gaps(slots, chips)

    def _reported_gaps(self, slots: Ints) -> Bools:
        return ~self._filled[slots]

    def _moved(self, chips: Ints, change: int, slots: list[int] | None) -> None:
        self._book(chips, change, slots)
        if change > 0:
            self._pool.last_job[chips] = self._owner
        if self._pool.any_slowed(chips):
            self.find_slowdowns()

    def _book(self, chips: Ints, change: int, slots: list[int] | None) -> None:
        """Chips have entered (1) or left (-1) these slots, or all that are filled."""
        self._ledger.add_move(chips, change)

    def _swap_in(self, bundles: int, room: int, multiple: int) -> None:
        """Get up to so many bundles from the free chips, for as many dead chips and leftovers.

        It may take `room` more chips than it gives up, to reach a `multiple` of bundles in all.
        """
        pool, bundle = self._pool, self.bundle
        useless = self._useless
        if useless + room < bundle:
            return
        # Leftovers count as free while it chooses, since free chips may complete their bundles.
        leftovers = self.spares.leftovers() if bundle > 1 else NO_INTS
        pool.release(leftovers)
        bundles = min(bundles, (useless + room) // bundle, pool.free.usable(bundle) // bundle)
        if bundles > useless // bundle:
            have = self.at_work // bundle + self.spares.bundles
            bundles = max(bundles - (have + bundles) % multiple, useless // bundle)
        count, gaps = bundles * bundle, [slots[0] for slots in self._gaps.values() if slots]
        chosen = pool.free.packed(count, bundle, near=self._slots[gaps, 0])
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
        self._submission.charge(len(new) - len(given_up))
