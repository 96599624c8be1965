"""The chips that one job holds: those at work, the gaps that failures left, and its spares."""

from collections.abc import Sequence

import numpy as np

from sim.campaign.grants import Grant
from sim.campaign.home_sites import NOWHERE, HomeSites
from sim.campaign.ledger import JobLedger
from sim.campaign.pool import NOBODY, ChipPool, Slowdown
from sim.campaign.state_holders import StateHolders
from sim.campaign.submissions import Submission
from sim.campaign.zone import Zone
from sim.fabric.arrays import Bools, Ints, members
from sim.fabric.fleet import Area, Fleet


def bundle_on(fleet: Fleet, islands: Sequence[Ints], wanted: int) -> int:
    """A job's bundle on these chips. If they already split its bundles, replacements may too."""
    for chips in (x for x in islands if wanted > 1 and len(x)):
        if np.ptp(fleet.fabric_of(chips[0]).domain_of(chips).reshape(-1, wanted), axis=1).any():
            return 1
    return wanted


class Slots:
    """A job's rank order is a row of slots.

    A slot holds one bundle or is a gap, and belongs to one replica set. Handling a failure costs
    the same however large the job is.
    """

    def __init__(
        self, pool: ChipPool, submission: Submission, grant: Grant, ledger: JobLedger
    ) -> None:
        """If an island's chips are too few, they make its first replica sets."""
        self._pool, self._submission, self._ledger = pool, submission, ledger
        self._owner, self._fleet = submission.index, pool.fleet
        self.bundle = bundle = bundle_on(pool.fleet, grant.islands, submission.bundle)
        self.full_sets, consecutive_chips = submission.replica_sets
        self._consecutive_slots = consecutive_chips // bundle
        self._slots_per_set = submission.chips // bundle // self.full_sets
        self._islands: list[range] = []
        """The replica sets of each."""
        self._zones = self._new_zones()
        self._zone_at = {site: zone for zone in self._zones for site in zone.area.sites}
        self.slowdowns: dict[Slowdown, None] = {}
        """The slowdowns that touch its running chips, and those of site links that it may use."""
        chips = grant.in_order(submission)
        self.at_work = len(chips)
        """How many of its chips are in slots."""
        self.running_at = [0] * len(pool.fleet.spans)
        """`running`, by site."""
        self.moves = 1
        """Counts the changes to its slots. While this stays, `take_moves` has nothing new."""
        self.slowed_moves = 0
        """The same for chips that a slowdown touches."""
        self._unreported: set[int] = set()
        self._runs = np.ones(self.full_sets, np.bool_)
        """Whether each replica set is neither dropped nor stopped."""
        if submission.flexible:
            self.holders = StateHolders(self.full_sets, submission.replicas)
        submission.charge(len(chips) + len(grant.spares))
        pool.claim(chips, self._owner)
        if len(grant.spares):
            pool.claim(grant.spares, self._owner)
            for zone, spares in self._by_zone(grant.spares):
                zone.spares.add(spares)
        for zone, some in self._by_zone(chips):
            zone.at_work = len(some)
        if len(chips) == submission.chips:
            self._slots = chips.reshape(-1, bundle).copy()
            self._filled = np.ones(len(self._slots), np.bool_)
            pool.position[chips] = np.arange(len(chips))
        else:
            self._start_small(chips, grant.islands)
        self._homes = self._new_homes() if len(self._zone_at) > len(self._zones) else None
        self._moved(chips, 1, None)
        if pool.slowdowns and self.may_cross_sites:
            self.find_slowdowns()

    def _new_zones(self) -> list[Zone]:
        sets: dict[Area, list[int]] = {}
        first, size = 0, self._submission.chips // self.full_sets
        for area, chips in self._submission.siting.shares:
            self._islands.append(range(first, first := first + chips // size))
            sets.setdefault(area, []).extend(self._islands[-1])
        return [Zone(self._pool, self._submission, *x, self.bundle) for x in sets.items()]

    def _new_homes(self) -> HomeSites:
        sites = np.where(self._filled, self._fleet.site_of(self._slots[:, 0]), NOWHERE)
        return HomeSites(self._slots_of(list(range(self.full_sets))), sites)

    def _start_small(self, chips: Ints, islands: Sequence[Ints]) -> None:
        bundle = self.bundle
        for sets, some in zip(self._islands, islands, strict=True):
            self._runs[sets.start + len(some) // self._submission.set_chips : sets.stop] = False
        self._slots = np.full((self._submission.chips // bundle, bundle), chips[-1])
        self._filled = self._runs[self._sets_of(np.arange(len(self._slots)))]
        self._slots[self._filled] = chips.reshape(-1, bundle)
        self._pool.position[chips] = np.flatnonzero(self._filled.repeat(bundle))
        for zone in self._zones:
            zone.dropped = {x: None for x in reversed(zone.sets) if not self._runs[x]}
            self.holders.leave(zone.dropped)

    @property
    def replica_sets(self) -> int:
        """How many it runs now, of `full_sets`."""
        return sum([zone.running_sets for zone in self._zones])

    def running_sets(self, island: int) -> int:
        """How many of an island's replica sets are neither dropped nor stopped."""
        sets = self._islands[island]
        return int(np.count_nonzero(self._runs[sets.start : sets.stop]))

    @property
    def spare_chips(self) -> int:
        """Those in service that are not in slots."""
        count = 0
        for zone in self._zones:  # this is asked at every event, and `sum` is slower
            count += zone.spares.count
        return count

    @property
    def held(self) -> int:
        """How many of its chips are in service."""
        return self.at_work + self.spare_chips

    @property
    def owned(self) -> int:
        """Its dead chips included."""
        return self.at_work + sum([zone.spares.count + len(zone.dead) for zone in self._zones])

    @property
    def running(self) -> int:
        """How many of its chips do whatever the job does: all at work, but for stopped groups."""
        return self.at_work

    @property
    def may_cross_sites(self) -> bool:
        return len(self._zone_at) > 1 and self._submission.template is not None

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
        return np.concatenate([self.chips_at_work(), *(x.spares.all() for x in self._zones)])

    def leftovers(self) -> Ints:
        """Its spares that make no whole bundle."""
        return np.concatenate([zone.spares.leftovers() for zone in self._zones])

    def at_work_among(self, chips: Ints) -> Ints:
        """Those of the chips that run this job's ranks."""
        pool = self._pool
        mine: Ints = chips[(pool.owner[chips] == self._owner) & (pool.position[chips] != NOBODY)]
        return mine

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
        self.slowdowns = dict.fromkeys(filter(self.feels, self._pool.slowdowns))

    def feels(self, slowdown: Slowdown) -> bool:
        if slowdown.part.site_link:
            return self.may_cross_sites
        return bool(self.running_among(slowdown.chips).size)

    def lose(self, chips: Ints) -> None:
        """These of its chips, at one site, have gone out of service. Their bundles break up."""
        positions, zone = self._pool.position[chips], self._zone_of(chips)
        zone.dead.update(chips.tolist())
        broken = sorted(set((positions // self.bundle).tolist()))
        if broken and broken[0] == NOBODY:
            zone.spares.remove(chips[positions == NOBODY])
            del broken[0]
        for slot in broken:
            zone.gaps.setdefault(slot // self._consecutive_slots % self.full_sets, []).append(slot)
        self._vacate(zone, broken)

    def regain(self, chips: Ints) -> None:
        """These of its chips, at one site, have been repaired, and become spares."""
        zone = self._zone_of(chips)
        zone.dead.difference_update(chips.tolist())
        zone.spares.add(chips)

    def split_bundles(self, bundle: int) -> None:
        """From now on its slots hold so many chips, which divides what they held."""
        parts = self.bundle // bundle
        self.bundle, self._slots = bundle, self._slots.reshape(-1, bundle)
        self._filled = self._filled.repeat(parts)
        self._consecutive_slots *= parts
        self._slots_per_set *= parts
        for zone in self._zones:
            for slots in zone.gaps.values():
                slots[:] = [slot * parts + part for slot in slots for part in range(parts)]
            zone.spares = zone.spares.split(bundle)
        self._homes = self._homes and self._new_homes()

    def release(self) -> None:
        """Give every chip back to the pool."""
        self._submission.charge(-self.owned)
        chips = self.chips_at_work()
        self._book(chips, -1, None)
        self._pool.release(chips)
        for zone in self._zones:
            if zone.dead or zone.spares.count:
                self._pool.release(np.append(zone.spares.all(), np.fromiter(zone.dead, np.int64)))

    def _zone_of(self, chips: Ints) -> Zone:
        """They are at one site."""
        return self._zone_at[self._fleet.site_at(chips.item(0))]

    def _by_zone(self, chips: Ints) -> list[tuple[Zone, Ints]]:
        if len(self._zones) == 1:
            return [(self._zones[0], chips)]
        numbers = np.zeros(len(self._fleet.spans), np.int64)
        for number, zone in enumerate(self._zones):
            numbers[list(zone.area.sites)] = number
        found = members(numbers[self._fleet.site_of(chips)])
        return [(self._zones[number], chips[rows]) for number, rows in found]

    def _sets_of(self, slots: Ints) -> Ints:
        return slots // self._consecutive_slots % self.full_sets

    def _slots_of(self, sets: list[int]) -> Ints:
        """A row of slots for each of these replica sets."""
        width = self._consecutive_slots
        turn, offset = np.divmod(np.arange(self._slots_per_set), width)
        slots: Ints = (turn * self.full_sets + np.array(sets)[:, None]) * width + offset
        return slots

    def _vacate(self, zone: Zone, slots: list[int]) -> None:
        if not slots:
            return
        chips = self._slots.take(slots, axis=0).ravel()
        for slot in slots:
            self._filled[slot] = False
        self._report_gaps(slots, chips)
        self._pool.position[chips] = NOBODY
        self.at_work -= len(chips)
        zone.at_work -= len(chips)
        zone.spares.add(self._pool.in_service(chips))
        self._moved(chips, -1, slots)

    def _put(self, zone: Zone, slots: list[int], chips: Ints) -> None:
        bundle = self.bundle
        self._report_filled(slots, chips)
        rows, where = chips.reshape(-1, bundle), np.array(slots)
        self._slots[where], self._filled[where] = rows, True
        self._pool.position[rows] = where[:, None] * bundle + np.arange(bundle)
        self.at_work += len(chips)
        zone.at_work += len(chips)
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
        if len(self.running_at) == 1:
            self.running_at[0] += change * len(chips)
            return
        for site, count in enumerate(self._fleet.count_by_site(chips).tolist()):
            self.running_at[site] += change * count
