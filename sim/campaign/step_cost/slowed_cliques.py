"""The times of the calls on the cliques that meet a slow or dead link."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sim.campaign.step_cost.call_times import OutlineCalls, PlacedCalls
from sim.campaign.step_cost.faults import EnclosureFaults, LinkFaults
from sim.campaign.step_cost.outline_routes import CliqueLoads
from sim.fabric.arrays import Floats, Ints

_Pattern = tuple[tuple[int, ...], ...]
"""The endpoints of some slots, counted from the start of their enclosure."""


class SlowedClique(NamedTuple):
    owner: int
    replica_set: int
    """-1 if it joins several."""
    slot: int | None
    """Its slot, if it has only one."""
    times: Floats
    """For each of the figures of `CliqueLoads.times`, a row with an entry for each of its calls."""


def slowed_cliques(calls: PlacedCalls, faults: LinkFaults) -> Iterator[SlowedClique]:
    """The cliques on which these faults make some call slower than `calls` has it."""
    placed, cliques, routing = calls.placed, calls.placed.cliques, calls.placed.routing
    enclosure = placed.first // routing.outlines.enclosure_ranks
    touched = np.isin(enclosure, list(faults.enclosures)).take(cliques.slot)
    health = routing.trunk_health(faults)
    if faults.trunks:
        touched |= ((placed.share > 0) & (health[placed.trunk] < 1)).any(axis=0)
    for clique in sorted(set(cliques.clique[touched].tolist())):
        owner, slots = int(cliques.owner[clique]), cliques.slot[cliques.members_of_clique(clique)]
        if calls.calls[owner]:
            times = _Clique(calls, clique, enclosure).times(faults, health)
            if (times[0] > calls.healthy_s(owner)).any():
                slot = int(slots[0]) if len(slots) == 1 else None
                yield SlowedClique(owner, int(cliques.replica_set[clique]), slot, times)


class _Clique:
    def __init__(self, calls: PlacedCalls, clique: int, enclosure: Ints) -> None:
        """`enclosure` has that of each slot of the job."""
        self._placed, self._routing, self._enclosure = calls.placed, calls.placed.routing, enclosure
        cliques = calls.placed.cliques
        self._owner, self._members = int(cliques.owner[clique]), cliques.members_of_clique(clique)
        self._kind, self._outline = cliques.kinds[self._owner], int(calls.placed.outline[clique])
        self._calls: OutlineCalls = calls.on_outline(self._owner, self._outline)
        self._trunk_s = calls.trunk_s[self._owner]

    def times(self, faults: LinkFaults, trunk_health: Floats) -> Floats:
        slots = self._placed.cliques.slot[self._members]
        places = self._enclosure[slots]
        nic_slowness, inside = 1.0, []
        for place in sorted(faults.enclosures.keys() & set(places.tolist())):
            local, mine = faults.enclosures[place], slots[places == place]
            if local.nics:
                nic_slowness = max(nic_slowness, self._nic_slowness(place, local, mine))
            if local.scale_up and len(self._chips(mine, place)) > 1:
                endpoints = self._placed.endpoints(mine)
                endpoints -= place * self._routing.outlines.enclosure_ranks
                inside.append((local, tuple(sorted(map(tuple, endpoints.tolist())))))
        worst_s = self._worst_trunks(trunk_health)
        times = np.array(self._calls.times(worst_s, nic_slowness))
        rates = self._calls.trunk_s_per_byte(worst_s)
        nic_factor = self._calls.nic_sharing * nic_slowness
        for index, (call, _) in enumerate(self._calls.calls if inside else ()):
            for loads, needs in self._inside(index, inside):
                slow = loads.times(call.size_bytes, nic_factor, rates, needs)
                times[index] = np.maximum(times[index], slow)
        return times.T

    def _worst_trunks(self, health: Floats) -> list[float]:
        """For each tier, how long a step keeps the worst of this clique's trunks busy."""
        found = []
        trunks, shares = (x[:, self._members] for x in (self._placed.trunk, self._placed.share))
        for on, share in zip(trunks, shares, strict=True):
            way = np.arange(len(on)) if self._kind.sends else 0
            with np.errstate(divide="ignore", invalid="ignore"):
                seconds = self._trunk_s[on, way] / health[on]
            found.append(float(seconds.max(initial=0.0, where=share > 0)))
        return found

    def _nic_slowness(self, place: int, local: EnclosureFaults, mine: Ints) -> float:
        """How many times longer its NICs in this enclosure take than its busiest healthy one."""
        share = float(
            np.interp(len(mine), *self._routing.typical(self._kind, self._outline).shares[0])
        )
        if not share:
            return 0.0
        cliques = self._placed.cliques
        theirs = cliques.slot[cliques.members_of_owner(self._owner)]
        sending = self._chips(theirs[self._enclosure[theirs] == place], place)
        factors = tuple(local.nics.items())
        return share * self._routing.faults.nic_slowness(factors, sending, self._chips(mine, place))

    def _inside(
        self, index: int, faulty: list[tuple[EnclosureFaults, _Pattern]]
    ) -> list[tuple[CliqueLoads, list[float]]]:
        """Route a call with each faulty enclosure as the first, and keep each phase's worst need.

        Only routes with equally many phases can be merged in that way.
        """
        routing, (call, _) = self._routing, self._calls.calls[index]
        worst: dict[int, tuple[CliqueLoads, list[float]]] = {}
        for local, pattern in faulty:
            dead = tuple(sorted(link for link, factor in local.scale_up.items() if not factor))
            there = routing.with_pattern(routing.outlines.all[self._outline], pattern)
            loads = routing.router.loads(there, self._kind, call, dead)
            detoured = [phase.inside_s for phase in loads.phases]
            _, before = worst.get(len(detoured), (loads, detoured))
            needs = np.max([before, detoured, loads.inside_with(local.scale_up)], axis=0)
            worst[len(detoured)] = loads, needs.tolist()
        return list(worst.values())

    def _chips(self, slots: Ints, place: int) -> tuple[int, ...]:
        chips = self._placed.chips_of(slots) - place * self._routing.outlines.enclosure_chips
        return tuple(sorted(set(chips.ravel().tolist())))
