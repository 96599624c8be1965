"""The chips that a job holds in reserve."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain, groupby

import numpy as np

from sim.fabric.arrays import NO_INTS, Ints
from sim.fabric.fleet import Fleet
from sim.fabric.placement import FreeChips


class SpareChips:
    """Chips in service that a job holds but does not use, by domain.

    They are its own spares, and the survivors of bundles and replica sets that failures broke.
    """

    def __init__(self, bundle: int, domain_chips: int, fleet: Fleet) -> None:
        self.bundle, self._domain_chips, self._fleet = bundle, domain_chips, fleet
        self._chips: dict[int, list[int]] = {}
        self._ready: dict[int, None] = {}
        """The domains that have a whole bundle."""
        self._beside: dict[int, int] = {}
        """How many chips each domain has beside its whole bundles, if any."""
        self._at_site: dict[int, int] = defaultdict(int)
        self.count = self.bundles = 0

    def add(self, chips: Ints) -> None:
        for domain, some in self._by_domain(chips):
            self._set(domain, sorted(chain(self._chips.get(domain, ()), some)))

    def remove(self, chips: Ints) -> None:
        for domain, some in self._by_domain(chips):
            self._set(domain, sorted(set(self._chips[domain]).difference(some)))

    def by_site(self) -> Counter[int]:
        """How many whole bundles each site has."""
        return Counter(self._at_site)

    def split(self, bundle: int) -> "SpareChips":
        """The same chips, in smaller bundles."""
        spares = SpareChips(bundle, self._domain_chips, self._fleet)
        spares.add(np.sort(self.all()))
        return spares

    def take(self, bundles: int, site: int | None = None) -> Ints:
        """Remove whole bundles, each from one domain, at this site or at any."""
        taken: list[int] = []
        there = None if site is None else [x for x in self._ready if self._site_of(x) == site]
        while missing := bundles * self.bundle - len(taken):
            domain = self._ready.popitem()[0] if there is None else there.pop()
            chips = self._chips[domain]
            count = min(missing, len(chips) // self.bundle * self.bundle)
            taken += chips[:count]
            self._set(domain, chips[count:])
        return np.array(taken, np.int64)

    def leftovers(self) -> Ints:
        """The chips that make no whole bundle."""
        return np.fromiter(chain.from_iterable(map(self._leftovers_in, self._beside)), np.int64)

    def completed_by(self, free: FreeChips) -> Ints:
        """The leftovers that would make another bundle with some of these chips."""
        if not (self._beside and free.count):
            return NO_INTS
        domains, counts = (np.fromiter(x, np.int64) for x in (self._beside, self._beside.values()))
        chosen = domains[counts + free.count_in(domains) % self.bundle >= self.bundle].tolist()
        return np.fromiter(chain.from_iterable(map(self._leftovers_in, chosen)), np.int64)

    def first_leftovers(self, count: int) -> list[int]:
        """At least so many if it has them, with the lowest numbers."""
        found: list[int] = []
        for domain in sorted(self._beside):
            if len(found) >= count:
                break
            found += self._leftovers_in(domain)
        return found

    def _leftovers_in(self, domain: int) -> list[int]:
        return self._chips[domain][-self._beside[domain] :]

    def all(self) -> Ints:
        return np.fromiter(chain.from_iterable(self._chips.values()), np.int64)

    def _site_of(self, domain: int) -> int:
        return self._fleet.site_at(domain * self._domain_chips)

    def _by_domain(self, chips: Ints) -> Iterable[tuple[int, Iterable[int]]]:
        listed, size = chips.tolist(), self._domain_chips
        if listed and min(listed) // size == max(listed) // size:  # the usual case, and quicker
            return [(listed[0] // size, listed)]
        return groupby(listed, size.__rfloordiv__)

    def _set(self, domain: int, chips: list[int]) -> None:
        before = len(self._chips.pop(domain, ()))
        bundles, beside = divmod(len(chips), self.bundle)
        self.count += len(chips) - before
        if chips:
            self._chips[domain] = chips
        if gained := bundles - before // self.bundle:
            self.bundles += gained
            self._at_site[self._site_of(domain)] += gained
        if bundles:
            self._ready[domain] = None
        else:
            self._ready.pop(domain, None)
        if beside:
            self._beside[domain] = beside
        else:
            self._beside.pop(domain, None)
