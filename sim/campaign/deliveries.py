"""Chips that arrive after the campaign has begun."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from sim.campaign.changes import PendingChanges
from sim.campaign.clock import CampaignClock
from sim.campaign.history import EventLog
from sim.campaign.pool import ChipPool
from sim.fabric.arrays import Ints
from sim.fabric.fleet import Fleet
from sim.tables.deliveries import late_chips


class Arrival(NamedTuple):
    time_s: float
    site: int
    chips: Ints


def arrivals(fleet: Fleet) -> list[Arrival]:
    """In order of time."""
    by_site = late_chips(fleet.cluster)
    found = [
        Arrival(late.at_s, site, span.start + np.arange(late.first, late.stop))
        for site, span in enumerate(fleet.spans)
        for late in by_site[span.name]
    ]
    return sorted(found, key=lambda x: x[:2])


class DeliveryCalendar:
    """Keeps chips out of service until they arrive."""

    def __init__(
        self, clock: CampaignClock, pool: ChipPool, changes: PendingChanges, log: EventLog
    ) -> None:
        self._clock, self._pool, self._changes, self._log = clock, pool, changes, log
        self._arrivals = arrivals(pool.fleet)
        for arrival in self._arrivals:
            pool.hold_back(arrival.chips, arrival.time_s)
            clock.at(arrival.time_s).callbacks.append(partial(self._deliver, arrival))

    def coming(self) -> Iterator[tuple[float, Ints]]:
        """When more chips will come, and which."""
        return ((x.time_s, x.chips) for x in self._arrivals if x.time_s > self._clock.now)

    def arrived_by_site(self) -> list[int]:
        """How many chips each site has so far."""
        counts = [span.cluster.chips for span in self._pool.fleet.spans]
        for arrival in self._arrivals:
            counts[arrival.site] -= len(arrival.chips) * (arrival.time_s > self._clock.now)
        return counts

    def _deliver(self, arrival: Arrival, _: object) -> None:
        fleet = self._pool.fleet
        self._pool.deliver(arrival.chips)
        where = f"site {fleet.spans[arrival.site].name}" if fleet.cluster.sites else None
        self._log.add("delivery", None, where, chips=len(arrival.chips))
        self._changes.reschedule()
