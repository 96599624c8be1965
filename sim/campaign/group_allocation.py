"""The chips of a job under the `replica` policy, whose groups stop and rejoin one by one."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import islice
from typing import Literal

import numpy as np
from simpy import Event

from sim.campaign.allocation import Allocation
from sim.campaign.grants import Grant
from sim.campaign.home_sites import NOWHERE, HomeSites
from sim.campaign.ledger import JobLedger
from sim.campaign.pool import ChipPool
from sim.campaign.submissions import Submission
from sim.campaign.zone import Zone
from sim.fabric.arrays import Bools, Ints

GroupActivity = Literal["detection", "waiting", "restart"]
"""What a stopped group is doing. Each is also a category of the ledger."""


class GroupAllocation(Allocation):
    """Each of its replica sets is a group. None is dropped: one that lacks chips is stopped.

    The other groups are running, and do whatever the job does. A stopped group keeps its chips,
    unless it waits and another that waits can be made whole with some of them.

    Its step is priced as if all groups ran, so `take_moves` goes on showing a gap's last chips
    until they, or the gap, are used again.
    """

    def __init__(
        self, pool: ChipPool, submission: Submission, grant: Grant, ledger: JobLedger
    ) -> None:
        self.stopped: dict[int, GroupActivity] = {}
        self.waiting: dict[int, None] = {}
        """The stopped groups that wait for chips, in the order in which they began to."""
        self.absent: set[int] = set()
        """The stopped groups that no fault stopped: the job has not had the chips for them."""
        self.timers: dict[int, Event] = {}
        """What ends the detection or the restart of each group. Any other timer is out of date."""
        self.stopped_chips: dict[GroupActivity, int] = {"detection": 0, "waiting": 0, "restart": 0}
        self._group_chips = [0] * submission.replica_sets[0]
        self._group_sites = [Counter[int]() for _ in self._group_chips]
        self._zone_of_group: dict[int, Zone] = {}
        self._waiting_in: dict[Zone, dict[int, None]] = defaultdict(dict)
        self._running_chips = 0
        self._united = False
        """Whether the whole job has stopped, and has yet to find enough chips."""
        self._shown_gaps: set[int] = set()
        self._shown_in: dict[int, int] = {}
        """The gap that still shows each chip."""
        super().__init__(pool, submission, grant, ledger)
        for zone in self._zones:
            self._resize(zone, len(zone.sets))
            self._zone_of_group |= dict.fromkeys(zone.sets, zone)
        self.absent.update(self._incomplete)
        self._stop_incomplete()

    @property
    def running(self) -> int:
        return self._running_chips

    @property
    def _incomplete(self) -> list[int]:
        return [group for zone in self._zones for group in zone.gaps]

    def chips_running(self) -> Ints:
        runs = self._runs[self._sets_of(np.arange(len(self._slots)))]
        return self._slots[runs & self._filled].ravel()

    def running_among(self, chips: Ints) -> Ints:
        chips = self.at_work_among(chips)
        return np.compress(self._runs[self._groups_of(chips)], chips)

    def groups_on(self, chips: Ints) -> list[int]:
        """The groups of these chips at work, in order."""
        return sorted(set(self._groups_of(chips).tolist()))

    def share_state(self) -> None:
        self.holders.restore([x for x in range(self.full_sets) if x not in self.stopped])

    def enter(self, group: int, activity: GroupActivity) -> None:
        """Stop a group, or move a stopped one on."""
        if before := self.stopped.get(group):
            self._end_activity(group, before)
        self.stopped[group] = activity
        self.stopped_chips[activity] += self._group_chips[group]
        if activity == "waiting":
            self.waiting[group] = self._waiting_in[self._zone_of_group[group]][group] = None
        if not before:
            self._turn(group, -1)

    def rejoin(self, group: int) -> None:
        """A stopped group has its peers' state, and runs again."""
        self.holders.restore([group])
        self.absent.discard(group)
        self._run(group)

    def reunite(self) -> None:
        """The whole job has stopped, so all groups do the same again."""
        self._united = True
        for group in list(self.stopped):
            self._run(group)

    def release(self) -> None:
        self.reunite()
        super().release()

    def fill(self, fewest_sets: int, room: int) -> bool:
        """For a job that has stopped as a whole. It restarts without the groups that have gaps."""
        self._fill({zone: list(zone.gaps) for zone in self._zones}, room)
        if enough := self.full_sets - len(self._incomplete) >= fewest_sets:
            self._united = False
            self.absent.intersection_update(self._incomplete)
            self._stop_incomplete()
        return enough

    def fill_waiting(self, room: int) -> list[int]:
        """Make as many of the waiting groups whole as it can, and return those."""
        return self._fill(self._waiting_in, room)

    def _fill(self, groups: Mapping[Zone, Collection[int]], room: int) -> list[int]:
        """It splits a group between sites only to make all whole, or if too few would run."""
        whole, chips, size = [], self._group_chips, self._slots_per_set
        for zone, own in groups.items():
            lacking = {group: size - chips[group] // self.bundle for group in own if chips[group]}
            missing = sum(lacking.values()) + (len(own) - len(lacking)) * size
            room = self._gather(zone, lacking, missing, room)
            if anew := zone.spares.bundles // size:  # hundreds may wait for a delivery
                lacking |= dict.fromkeys(islice((x for x in own if not chips[x]), anew), size)
            if self._homes and missing > zone.spares.bundles:
                whole += (made := self._fill_by_site(zone, self._homes, lacking))
                if self.full_sets - len(self._incomplete) >= self._submission.fewest_sets:
                    continue
                lacking = {group: len(zone.gaps[group]) for group in lacking if group not in made}
            whole += self._make_whole(zone, lacking)
        return whole

    def _fill_by_site(self, zone: Zone, homes: HomeSites, lacking: dict[int, int]) -> list[int]:
        """Groups take the spares of their own site, and the chips of other groups there. Those that
        are left are made anew wherever there are enough."""
        by_site: dict[int, dict[int, int]] = defaultdict(dict)
        for group, bundles in lacking.items():
            by_site[homes.of_set[group]][group] = bundles
        whole = []
        for site, own in by_site.items():
            if site != NOWHERE:
                whole += self._make_whole(zone, own, site)
        for group in by_site.get(NOWHERE, ()):  # those that started at several sites
            if self._group_chips[group] and not (
                homes.wanted(zone.gaps.get(group, ())) - zone.spares.by_site()
            ):
                self._occupy(zone, zone.gaps.pop(group, []), [group])
                whole.append(group)
        if zone.spares.bundles >= self._slots_per_set:
            left = sorted(lacking.keys() - whole, key=lambda x: (self._group_chips[x], x))
            moved = homes.place(left, zone.spares.by_site())
            for group in moved:
                self._empty(zone, group, self._slots_per_set)
            self._occupy(zone, [slot for group in moved for slot in zone.gaps.pop(group)], moved)
            whole += moved
        return whole

    def _make_whole(
        self, zone: Zone, lacking: dict[int, int], site: int | None = None
    ) -> list[int]:
        """Those that lack least go first. They take the spares at this site or at any, and then the
        chips of those that lack most."""
        ready = zone.spares.bundles if site is None else zone.spares.by_site()[site]
        surplus = ready - sum(lacking.values())
        if not (count := len(lacking) + min(surplus // self._slots_per_set, 0)):
            return []
        groups = sorted(lacking, key=lacking.__getitem__)
        whole, donors = groups[:count], groups[count:]
        slots = [slot for group in whole for slot in zone.gaps.pop(group, ())]
        while (short := len(slots) - ready) > 0:
            ready += self._empty(zone, donors.pop(), short)
        self._occupy(zone, slots, whole)
        return whole

    def _lacking(self, zone: Zone) -> tuple[int, int]:
        if self._united:
            return super()._lacking(zone)
        waiting = self._waiting_in[zone]
        have = sum(self._group_chips[x] for x in waiting) // self.bundle + zone.spares.bundles
        return have, max(len(waiting) * self._slots_per_set - have, 0)

    @property
    def _fewest_waiting(self) -> int:
        return self._submission.fewest_sets if self._united else 1

    def _shed(self, zone: Zone, chips: int) -> None:
        """The emptiest groups that wait go first, then other stopped ones, then the last."""
        order = sorted(
            (x for x in zone.sets if self._group_chips[x]),
            key=lambda x: (x not in self.waiting, x not in self.stopped, self._group_chips[x], -x),
        )
        for group in order[: -(-chips // self._submission.set_chips)]:
            if not (self._united or group in self.waiting):
                self.enter(group, "waiting")
                self.absent.add(group)
            self.holders.leave([group])
            self._empty(zone, group, self._slots_per_set)

    def _empty(self, zone: Zone, group: int, bundles: int) -> int:
        """Turn up to so many bundles of a waiting group into spares. Returns how many."""
        slots = self._slots_of([group])[0]
        if given := slots[self._filled[slots]][-bundles:].tolist():
            zone.gaps.setdefault(group, []).extend(given)
            self._vacate(zone, given)
        return len(given)

    def _stop_incomplete(self) -> None:
        self.holders.leave(self._incomplete)
        for group in sorted(self._incomplete):
            self.enter(group, "waiting")

    def _run(self, group: int) -> None:
        self._end_activity(group, self.stopped.pop(group))
        self._turn(group, 1)

    def _end_activity(self, group: int, activity: GroupActivity) -> None:
        self.stopped_chips[activity] -= self._group_chips[group]
        if activity == "waiting":
            del self.waiting[group], self._waiting_in[self._zone_of_group[group]][group]
        else:
            self.timers.pop(group, None)

    def _turn(self, group: int, change: int) -> None:
        self._runs[group] = change > 0
        self._running_chips += change * self._group_chips[group]
        for site, chips in self._group_sites[group].items():
            self.running_at[site] += change * chips
        self._ledger.add_turn(group, change)
        if self._pool.slowdowns:
            self.find_slowdowns()

    def _groups_of(self, chips: Ints) -> Ints:
        return self._sets_of(self.positions(chips) // self.bundle)

    def split_bundles(self, bundle: int) -> None:
        self.moves += 1
        self._shown_gaps, self._shown_in = set(), {}
        super().split_bundles(bundle)

    def _report_gaps(self, slots: list[int], chips: Ints) -> None:
        if self._submission.template:
            self._shown_gaps.update(slots)
            for slot, some in zip(slots, chips.reshape(len(slots), -1).tolist(), strict=True):
                self._shown_in.update(dict.fromkeys(some, slot))

    def _report_filled(self, slots: list[int], chips: Ints) -> None:
        if not self._submission.template:
            return
        shown, shown_in = self._shown_gaps, self._shown_in
        rows = zip(slots, chips.reshape(len(slots), -1).tolist(), strict=True)
        changed = {x for x, some in rows if x not in shown or some != self._slots[x].tolist()}
        hidden = shown.intersection([*slots, *map(shown_in.get, chips.tolist())])
        for slot in hidden:
            shown.remove(slot)
            for chip in self._slots[slot].tolist():
                del shown_in[chip]
        if changed := changed | hidden.difference(slots):
            self.moves += 1
            self._unreported |= changed

    def _reported_gaps(self, slots: Ints) -> Bools:
        shown = np.fromiter(map(self._shown_gaps.__contains__, slots.tolist()), np.bool_)
        return ~(self._filled[slots] | shown)

    def _book(self, chips: Ints, change: int, slots: list[int] | None) -> None:
        if slots is None:
            slots = np.flatnonzero(self._filled).tolist()
        width, count, change_chips = self._consecutive_slots, self.full_sets, change * self.bundle
        groups = [slot // width % count for slot in slots]
        self._ledger.add_move(chips, change, groups)
        sites = map(self._fleet.site_at, chips[:: self.bundle].tolist())
        for group, site in zip(groups, sites, strict=True):
            self._group_chips[group] += change_chips
            self._group_sites[group][site] += change_chips
            if activity := self.stopped.get(group):
                self.stopped_chips[activity] += change_chips
            else:
                self._running_chips += change_chips
                self.running_at[site] += change_chips
