"""How much jobs that share trunks slow each other."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from sim.campaign.step_cost.estimator import SoloStep
from sim.fabric.arrays import TINY, Floats

_Key = TypeVar("_Key")
_ROUNDING = 1e-12
"""What may be left of a sum of shares when the same shares are taken away."""


@dataclass
class TrunkUse:
    """What a job, when it runs alone, does to each trunk."""

    solo: SoloStep

    @cached_property
    def used(self) -> list[int]:
        """The ways of trunks that it loads."""
        used: list[int] = np.flatnonzero(self.solo.trunk_s.any(axis=0)).tolist()
        return used

    @cached_property
    def shares(self) -> Floats:
        """Two rows: the share of each one's capacity that it takes, and of the time it sends."""
        solo = self.solo
        sending_s = np.minimum(solo.crossing_s @ (solo.trunk_s > 0), solo.step_s)
        shares: Floats = np.array([solo.trunk_s.sum(axis=0), sending_s]) / solo.step_s
        return shares

    @cached_property
    def programs(self) -> Hashable:
        """Equal for jobs that make the same calls at the same points of their steps."""
        return self.solo.template, len(self.solo.sized.calls), self.solo.sized.micro_batches

    @cached_property
    def busiest_s(self) -> float:
        """How long it keeps its busiest trunk busy in a step."""
        return float(self.solo.trunk_s.sum(axis=0).max())

    def keeps_step_with(self, other: "TrunkUse") -> bool:
        """Like jobs lock to each other if a shared trunk can hold the faster back far enough."""
        gap_s = abs(self.solo.step_s - other.solo.step_s)
        return gap_s <= min(self.busiest_s, other.busiest_s)


def steps_together(
    uses: Mapping[_Key, TrunkUse], asked: Iterable[_Key], trunks_of: Sequence[slice]
) -> Iterator[float]:
    """The step of each job that is asked for, among all of these. `trunks_of` is by tier.

    A neighbour in lockstep adds its load to the same calls. Any other is met as often as it would
    be sending if it ran alone, as the arrival theorem has it for a shared server.
    """
    alike: dict[Hashable, list[TrunkUse]] = defaultdict(list)
    for use in uses.values():
        alike[use.programs].append(use)
    everyone = np.sum([use.shares for use in uses.values()], axis=0)
    for use in map(uses.__getitem__, asked):
        in_lockstep = list(filter(use.keeps_step_with, alike[use.programs]))
        others = everyone - np.sum([x.shares for x in in_lockstep], axis=0)
        others[others < _ROUNDING] = 0.0
        yield _step_beside(use.solo, [x.solo for x in in_lockstep], others, trunks_of)


def _step_beside(
    solo: SoloStep, in_lockstep: list[SoloStep], others: Floats, trunks_of: Sequence[slice]
) -> float:
    """`in_lockstep` includes the job. `others` has the sum of the `shares` of the rest."""
    sized, state, trunk_s, mine = solo.sized, solo.state, solo.trunk_s, solo.trunk_s > 0
    tier_starts = np.array([2 * trunks.start for trunks in trunks_of])
    worst_s = np.maximum.reduceat(trunk_s, tier_starts, axis=1)
    if len(in_lockstep) > 1:
        trunk_s = np.sum([x.trunk_s for x in in_lockstep], axis=0) * mine
        if not np.array_equal(trunk_s, solo.trunk_s):
            alone_s, worst_s = worst_s, np.maximum.reduceat(trunk_s, tier_starts, axis=1)
            state = solo.uncontended.plus(solo.delays.between(alone_s, worst_s))
            state = sized.contended(state, trunk_s)
    busy, met = others[0], np.minimum(others[1], 1.0)
    # While the others are met, they take their share of a trunk for as long as its calls cross.
    crossing_s = np.maximum(solo.crossing_s, worst_s.max(axis=1))[:, None]
    crowded_s = (trunk_s + crossing_s * busy / np.maximum(met, TINY)) * mine
    way, owner = ((crowded_s - crossing_s) * met).clip(0.0).argmax(axis=1), np.arange(len(mine))
    met_s, tier = worst_s.copy(), tier_starts.searchsorted(way, "right") - 1
    met_s[owner, tier] = np.round(crowded_s[owner, way] / sized.quantum_s) * sized.quantum_s
    extra = solo.delays.between(worst_s, np.maximum(met_s, worst_s), met[way])
    return sized.step_s(state.plus(extra))
