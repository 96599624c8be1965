"""What happens to each chip and link over time."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from sim.fabric.arrays import NO_INTS, Bools, Floats, Ints, among, members, rising
from sim.fabric.fleet import Fleet
from sim.spec.errors import ScenarioError
from sim.spec.faults import Component, Fault
from sim.spec.streams import stream

SLOWEST = 0.05
"""No chip is drawn slower than this share of the nominal speed."""


def chip_speeds(chips: int, variation: float, seed: int) -> Floats:
    """Each chip's share of the nominal speed: normal about 1, with `variation` as its deviation."""
    if not variation:
        return np.ones(chips)
    return np.maximum(stream(seed, "variation").normal(1.0, variation, chips), SLOWEST)


class FaultInterval(NamedTuple):
    """A time for which a chip or a link has only `factor` of its speed."""

    start: float
    end: float
    factor: float
    override: int | None = None
    """If given, a script sets the factor, through the declared component with this index."""
    all_or_nothing: bool = False
    """Whether only a factor of 0 counts, as for the links of a chip."""


FaultHistory = tuple[FaultInterval, ...]
"""In the order that they start."""


class FaultHistories:
    """Gives chips, or links, with the same faults the same label. Label 0 has no faults."""

    def __init__(self, intervals: Sequence[tuple[Ints, FaultInterval]]) -> None:
        self.ids = np.unique(np.concatenate([NO_INTS, *(ids for ids, _ in intervals)]))
        """All that have a fault."""
        # Histories form a tree, each extending its parent by one fault, to keep this linear.
        tips = np.zeros_like(self.ids)
        known: dict[tuple[int, FaultInterval], int] = {}
        for ids, interval in sorted(intervals, key=itemgetter(1)):
            places = np.searchsorted(self.ids, ids)
            for tip, rows in members(tips[places]):
                tips[places[rows]] = known.setdefault((tip, interval), len(known) + 1)
        kept, branches = np.union1d([0], tips), list(known)
        self.labels = kept.searchsorted(tips)
        self.histories: list[FaultHistory] = []
        for tip in kept.tolist():
            history = []
            while tip:
                tip, interval = branches[tip - 1]
                history.append(interval)
            self.histories.append(tuple(reversed(history)))

    def of(self, ids: Ints) -> Ints:
        """The label of each id."""
        labels = np.zeros(ids.shape, np.int64)
        if 0 < self.ids.size < ids.size and ids.ndim == 1 and rising(ids):  # look the few up
            known = among(self.ids, ids)
            labels[ids.searchsorted(self.ids[known])] = self.labels[known]
        elif self.ids.size:
            known = among(ids, self.ids)
            labels[known] = self.labels[self.ids.searchsorted(ids[known])]
        return labels

    def shares(self, start: float, end: float) -> tuple[Floats, Floats]:
        """For each label, its mean factor between two times, and the share that it is down."""
        mean, down = np.zeros((2, len(self.histories)))
        for label, history in enumerate(self.histories):
            intervals = [x for x in history if x.start < end and x.end > start]
            times = sorted({start, end, *(t for x in intervals for t in x[:2] if start < t < end)})
            for a, b in itertools.pairwise(times):
                factor = math.prod(x.factor for x in intervals if x.start <= a < x.end)
                mean[label] += (b - a) / (end - start) * factor
                down[label] += (b - a) / (end - start) * (not factor)
        return mean, down

    def steady(self, start: float) -> Bools:
        """For each label, whether it keeps one speed, and is up, from `start` on."""
        return np.array(
            [
                all(
                    x.start <= start and math.isinf(x.end) and x.factor and x.override is None
                    for x in intervals
                )
                for intervals in self.histories
            ]
        )

    @cached_property
    def may_stop(self) -> Ints:
        """The ids that are down at some time, or that a script could take down."""
        stops = [
            any(not x.factor or x.override is not None for x in history)
            for history in self.histories
        ]
        return self.ids[np.flatnonzero(np.array(stops)[self.labels])]


class Health:
    """The speed of each chip, and the history of each chip and link: its faults and overrides."""

    def __init__(
        self,
        fleet: Fleet,
        faults: Sequence[Fault] = (),
        speeds: Floats | None = None,
        declared: Sequence[Component] = (),
    ) -> None:
        self.fleet = fleet
        self.faults, self.declared, self._speeds = tuple(faults), tuple(declared), speeds
        self.covered: list[tuple[Ints, Ints]] = []
        """The chips and the links of each fault, then of each declared component."""
        intervals = [FaultInterval(fault.start, fault.end, fault.factor) for fault in faults]
        intervals += [FaultInterval(0.0, math.inf, 1.0, index) for index in range(len(declared))]
        on_chips, on_links = [], []
        for index, (part, interval) in enumerate(zip((*faults, *declared), intervals, strict=True)):
            try:
                chips, links = fleet.chips_of(part), fleet.links_of(part)
            except ScenarioError as error:
                if interval.override is not None:
                    raise ScenarioError(f"the script declares {part.label}, but {error}") from None
                raise error.under("faults", index) from None
            self.covered.append((chips, links))
            if interval.factor < 1 or interval.override is not None:
                on_chips.append((chips, interval))
                on_links.append((links, interval))
            if chips.size and (not interval.factor or interval.override is not None):
                on_links.append(
                    (
                        fleet.around(chips),
                        interval._replace(all_or_nothing=interval.override is not None),
                    )
                )
        self.chips, self.links = FaultHistories(on_chips), FaultHistories(on_links)

    @property
    def varies(self) -> bool:
        """Whether chips differ in speed even without faults."""
        return self._speeds is not None

    @property
    def perfect(self) -> bool:
        """Whether there is no fault, no variation and nothing that a script could change."""
        return not (self.covered or self.varies)

    @property
    def struck_links(self) -> Ints:
        """The links that a fault or a script names, rather than reaches through a dead chip."""
        return np.concatenate([NO_INTS, *(links for _, links in self.covered)])

    def speeds(self, chips: Ints) -> Floats:
        """Each chip's own share of the nominal speed, apart from faults."""
        return np.ones(len(chips)) if self._speeds is None else self._speeds[chips]
