"""What happens to each chip and link over time."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from sim.fabric.arrays import NO_INTS, Bools, Floats, Ints, among, members
from sim.fabric.topology import Fabric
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


class Spell(NamedTuple):
    """A time for which something keeps `factor` of its speed."""

    start: float
    end: float
    factor: float
    dial: int = -1
    """If not -1, a script sets the factor, through the declared component with this index."""
    all_or_nothing: bool = False
    """Whether only a factor of 0 counts, as for the links of a chip."""


Timeline = tuple[Spell, ...]
"""In the order that they start."""


class Timelines:
    """Labels things by their whole history. Label 0 is healthy throughout."""

    def __init__(self, spells: Sequence[tuple[Ints, Spell]]) -> None:
        self.ids = np.unique(np.concatenate([NO_INTS, *(ids for ids, _ in spells)]))
        """Everything that has a spell."""
        # Histories form a tree, so that one which only leads to a longer one is never spelled out.
        tips = np.zeros_like(self.ids)
        known: dict[tuple[int, Spell], int] = {}
        for ids, spell in sorted(spells, key=itemgetter(1)):
            places = np.searchsorted(self.ids, ids)
            for tip, rows in members(tips[places]):
                tips[places[rows]] = known.setdefault((tip, spell), len(known) + 1)
        kept, branches = np.union1d([0], tips), list(known)
        self.labels = kept.searchsorted(tips)
        self.timelines: list[Timeline] = []
        for tip in kept.tolist():
            history = []
            while tip:
                tip, spell = branches[tip - 1]
                history.append(spell)
            self.timelines.append(tuple(reversed(history)))

    def of(self, ids: Ints) -> Ints:
        """The label of each id."""
        labels = np.zeros(ids.shape, np.int64)
        if self.ids.size:
            known = among(ids, self.ids)
            labels[known] = self.labels[self.ids.searchsorted(ids[known])]
        return labels

    def shares(self, start: float, end: float) -> tuple[Floats, Floats]:
        """For each label, its mean factor between two times, and the share that it is down."""
        mean, down = np.zeros((2, len(self.timelines)))
        for label, timeline in enumerate(self.timelines):
            spells = [x for x in timeline if x.start < end and x.end > start]
            times = sorted({start, end, *(t for x in spells for t in x[:2] if start < t < end)})
            for a, b in itertools.pairwise(times):
                factor = math.prod(x.factor for x in spells if x.start <= a < x.end)
                mean[label] += (b - a) / (end - start) * factor
                down[label] += (b - a) / (end - start) * (not factor)
        return mean, down

    def steady(self, start: float) -> Bools:
        """For each label, whether it keeps one speed, and is up, from `start` on."""
        return np.array(
            [
                all(
                    x.start <= start and math.isinf(x.end) and x.factor and x.dial < 0
                    for x in spells
                )
                for spells in self.timelines
            ]
        )

    @cached_property
    def may_stop(self) -> Ints:
        """The ids that are down at some time, or that a script could take down."""
        stops = [any(not x.factor or x.dial >= 0 for x in timeline) for timeline in self.timelines]
        return self.ids[np.flatnonzero(np.array(stops)[self.labels])]


class Health:
    """Scripted faults, and components that a script controls, as timelines of chips and links."""

    def __init__(
        self,
        fabric: Fabric,
        faults: Sequence[Fault] = (),
        speeds: Floats | None = None,
        declared: Sequence[Component] = (),
    ) -> None:
        self.faults, self.declared, self._speeds = tuple(faults), tuple(declared), speeds
        self.covered: list[tuple[Ints, Ints]] = []
        """The chips and the links of each fault, then of each declared component."""
        spells = [Spell(fault.start, fault.end, fault.factor) for fault in faults]
        spells += [Spell(0.0, math.inf, 1.0, dial) for dial in range(len(declared))]
        on_chips, on_links = [], []
        for index, (part, spell) in enumerate(zip((*faults, *declared), spells, strict=True)):
            try:
                chips, links = fabric.chips_of(part), fabric.links_of(part)
            except ScenarioError as error:
                if spell.dial >= 0:
                    raise ScenarioError(f"the script declares {part.label}, but {error}") from None
                raise error.under("faults", index) from None
            self.covered.append((chips, links))
            if spell.factor < 1 or spell.dial >= 0:
                on_chips.append((chips, spell))
                on_links.append((links, spell))
            if chips.size and (not spell.factor or spell.dial >= 0):
                on_links.append(
                    (fabric.links.around(chips), spell._replace(all_or_nothing=spell.dial >= 0))
                )
        self.chips, self.links = Timelines(on_chips), Timelines(on_links)

    @property
    def struck_links(self) -> Ints:
        """The links that a fault or a script names, rather than reaches through a dead chip."""
        return np.concatenate([NO_INTS, *(links for _, links in self.covered)])

    def speeds(self, chips: Ints) -> Floats:
        """Each chip's own share of the nominal speed, apart from faults."""
        return np.ones(len(chips)) if self._speeds is None else self._speeds[chips]
