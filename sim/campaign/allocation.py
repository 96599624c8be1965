"""How a job fills its gaps, drops replica sets, refills its spares and gives chips back."""

from collections.abc import Collection, Sequence
from itertools import chain, islice

import numpy as np

from sim.campaign.home_sites import HomeSites
from sim.campaign.slots import Slots
from sim.campaign.zone import Zone
from sim.fabric.arrays import Ints
from sim.fabric.fleet import Area
from sim.fabric.fleet_chips import FleetChips
from sim.fabric.placement import share_out


class Allocation(Slots):
    """A job's chips. It gets a free chip by giving up a useless one, unless it is given `room`.

    An elastic job drops the replica sets that it cannot fill; a `restart` job needs all.
    """

    @property
    def missing_spares(self) -> int:
        """How many bundles its spares are short of."""
        have = sum([zone.spares.bundles for zone in self._zones])
        return max(self._submission.job.spares // self.bundle - have, 0)

    def can_replace(self, chips: Ints) -> bool:
        """Whether spares and free chips could replace these chips at work, at one site."""
        needed = len(np.unique(self._pool.position[chips] // self.bundle))
        zone = self._zone_of(chips) if needed else self._zones[0]
        return needed <= zone.spares.bundles + zone.bundles_among(self._pool.free)

    def fill(self, fewest_sets: int, room: int) -> bool:
        """Fill gaps from spares, then from free chips, to form as many replica sets as it can.

        It may end up with `room` more chips. Returns whether it has at least `fewest_sets`. It
        splits a set between sites only to have all of them, or that many.
        """
        formable, size = [], self._slots_per_set
        for zone in self._zones:
            missing = len(zone.sets) * size - zone.at_work // self.bundle
            room = self._gather(zone, zone.gaps, missing, room)
            formable.append(min(zone.bundles // size, len(zone.sets)))
        enough = sum(formable) >= fewest_sets
        for zone, sets in zip(self._zones, formable, strict=True):
            if enough and self._homes and sets < len(zone.sets):
                self._resize_by_site(zone, self._homes)
                if self.replica_sets < fewest_sets:
                    self._resize(zone, sets)
            elif enough:
                self._resize(zone, sets)
            slots: list[int] = []
            while zone.gaps and (available := zone.spares.bundles - len(slots)):
                replica_set, gaps = zone.gaps.popitem()
                slots += gaps[-available:]
                del gaps[-available:]
                if gaps:
                    zone.gaps[replica_set] = gaps
            self._occupy(zone, slots)
        return enough and self.replica_sets >= fewest_sets

    def usable(self, chips: FleetChips) -> int:
        """How many bundles of these chips would go to the replica sets that wait for some."""
        return sum(min(zone.bundles_among(chips), self._lacking(zone)[1]) for zone in self._zones)

    def replacements_wanted(self, chips: FleetChips | None = None) -> int:
        """How many bundles it would take for dead ones, of these chips or of any, to make whole
        replica sets."""
        sets = wanted = 0
        for zone in self._zones:
            have, missing = self._lacking(zone)
            if chips:
                missing = min(missing, zone.bundles_among(chips))
            most = (have + min(missing, zone.useless // self.bundle)) // self._slots_per_set
            sets, wanted = sets + most, wanted + max(most * self._slots_per_set - have, 0)
        return wanted if sets >= self._fewest_waiting else 0

    def could_run_on(self, chips: FleetChips) -> int:
        """How many of these chips it could have at work, if it had none."""
        size = self._slots_per_set * self.bundle
        room = (zone.bundles_among(chips) // self._slots_per_set for zone in self._zones)
        return size * sum(map(min, room, (len(zone.sets) for zone in self._zones)))

    def _lacking(self, zone: Zone) -> tuple[int, int]:
        """Of what waits for chips: the bundles that it has, spares included, and those it lacks."""
        return zone.bundles, max(len(zone.sets) * self._slots_per_set - zone.bundles, 0)

    @property
    def _fewest_waiting(self) -> int:
        """The fewest of the replica sets that wait which are of use."""
        return self._submission.fewest_sets

    def shrink(self, count: int, areas: Sequence[Area]) -> None:
        """Give back so many chips: its spares first, and then those of its last replica sets.

        They come from the zones that lie within these areas.
        """
        zones = self._zones_within(areas)
        while (short := count - sum(zone.spares.count for zone in zones)) > 0:
            self._shed(next(zone for zone in reversed(zones) if zone.at_work), short)
        for zone in zones:
            leftovers = zone.spares.leftovers()
            chips = np.append(leftovers, np.setdiff1d(zone.spares.all(), leftovers)[::-1])[:count]
            zone.spares.remove(np.sort(chips))
            self._pool.release(chips)
            self._submission.charge(-len(chips))
            count -= len(chips)

    def held_within(self, areas: Sequence[Area]) -> int:
        """How many chips it could `shrink` by there, if it needed none."""
        return sum(zone.at_work + zone.spares.count for zone in self._zones_within(areas))

    def _zones_within(self, areas: Sequence[Area]) -> list[Zone]:
        sites = {site for area in areas for site in area.sites}
        return [zone for zone in self._zones if sites.issuperset(self._sites_used(zone))]

    def _sites_used(self, zone: Zone) -> Collection[int]:
        if len(zone.area.sites) == 1:
            return zone.area.sites
        used = self._fleet.sites_of(self.chips_held())
        return [site for site in zone.area.sites if site in used]

    def _shed(self, zone: Zone, chips: int) -> None:
        """Turn replica sets into spares, of which up to so many more are needed."""
        self._resize(zone, max(zone.running_sets - -(-chips // self._submission.set_chips), 0))

    def refill_spares(self, room: int) -> None:
        """Each of its sites gets a share, and then any zone what is still missing."""
        if not self._pool.free.count or not (room or any(x.useless for x in self._zones)):
            return
        if len(self._zone_at) > 1:
            wanted, ones = self._submission.job.spares // self.bundle, [1] * len(self.running_at)
            for site, share in enumerate(share_out(wanted, self.running_at, ones)):
                if zone := self._zone_at.get(site):
                    short = min(share - zone.spares.by_site()[site], self.missing_spares)
                    room = zone.swap_in(self._fleet.area_of(site), short, room, 1, self._near)
        for zone in self._zones:
            room = zone.swap_in(zone.area, self.missing_spares, room, 1, self._near)

    def _resize(self, zone: Zone, sets: int) -> None:
        """Drop the replica sets with the most gaps, then the last; or bring some back as gaps."""
        if surplus := max(zone.running_sets - sets, 0):
            worst = sorted(zone.gaps, key=lambda x: (len(zone.gaps[x]), x))[-surplus:]
            whole = (x for x in reversed(zone.sets) if x not in zone.dropped and x not in zone.gaps)
            self._drop(zone, [*worst, *islice(whole, surplus - len(worst))])
        elif sets > zone.running_sets:
            self._bring_back(zone, list(islice(reversed(zone.dropped), sets - zone.running_sets)))
        self._drop_small_islands(zone)

    def _resize_by_site(self, zone: Zone, homes: HomeSites) -> None:
        """Keep as many replica sets as it can without splitting any between sites."""
        while True:
            ready, wanted = zone.spares.by_site(), homes.wanted(chain(*zone.gaps.values()))
            if not (short := (wanted - ready).keys()):
                break
            there = (x for x, gaps in zone.gaps.items() if short & homes.wanted(gaps).keys())
            self._drop(zone, [max(there, key=lambda x: (len(zone.gaps[x]), x))])
        ready.subtract(wanted)
        if back := homes.place(reversed(zone.dropped), ready):
            self._bring_back(zone, back)
        self._drop_small_islands(zone)

    def _bring_back(self, zone: Zone, sets: list[int]) -> None:
        for replica_set in sets:
            del zone.dropped[replica_set]
            self._runs[replica_set] = True
        self.holders.come_back(sets)
        zone.gaps.update(zip(sets, self._slots_of(sets).tolist(), strict=True))

    def _drop_small_islands(self, zone: Zone) -> None:
        """An island with too few replica sets to hold its shards runs none."""
        if not (self._islands[1:] and self._submission.elastic and self._submission.template):
            return
        for index, island in enumerate(self._submission.template.islands):
            sets = self._islands[index]
            if 0 < self.running_sets(index) < island.fewest_sets and sets[0] in zone.sets:
                self._drop(zone, [x for x in sets if self._runs[x]])

    def _drop(self, zone: Zone, sets: list[int]) -> None:
        for replica_set in sets:
            zone.gaps.pop(replica_set, None)
            zone.dropped[replica_set], self._runs[replica_set] = None, False
        self.holders.leave(sets)
        slots = self._slots_of(sets)
        self._vacate(zone, slots[self._filled[slots]].tolist())
        if self._homes:
            self._homes.forget(sets)

    def _gather(self, zone: Zone, sets: Collection[int], missing: int, room: int) -> int:
        """Swap free chips in for `missing` bundles, which include the gaps of these replica sets.

        A free bundle at a gap's own site comes before a spare at another. Returns the room left.
        """
        if not self._pool.free.count or zone.useless + room < self.bundle:
            return room
        if self._homes:
            ready, gaps = zone.spares.by_site(), (x for one in sets for x in zone.gaps.get(one, ()))
            for site, wanted in self._homes.wanted(gaps).items():
                if (short := wanted - ready[site]) > 0:
                    room = zone.swap_in(self._fleet.area_of(site), short, room, 1, self._near)
        if (short := missing - zone.spares.bundles) > 0:
            multiple = 1 if self._homes else self._slots_per_set
            room = zone.swap_in(zone.area, short, room, multiple, self._near)
        return room

    def _near(self, zone: Zone) -> Ints:
        """A chip that was in a gap, for each replica set that has any."""
        return self._slots[[slots[0] for slots in zone.gaps.values() if slots], 0]

    def _occupy(self, zone: Zone, slots: list[int], sets: Collection[int] | None = None) -> None:
        """Fill gaps from the spares. The replica sets that stand still, which are these or all,
        also change chips of another site back for those of their own."""
        if not slots:
            return
        if self._homes is None:
            self._put(zone, sorted(slots), zone.spares.take(len(slots)))
            return
        away = np.array(self._homes.could_return(zone.spares.by_site()), np.int64)
        away = away[self._filled[away]]
        if sets is not None and len(away):
            away = away[np.isin(self._sets_of(away), list(sets))]
        self._vacate(zone, away.tolist())
        before = self._homes.borrowed
        given = self._homes.assign([*slots, *away.tolist()], zone.spares.by_site())
        self._ledger.borrowed += self._homes.borrowed - before
        for site, some in given.items():
            self._put(zone, sorted(some), zone.spares.take(len(some), site))
