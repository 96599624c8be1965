"""How much jobs that share trunks slow each other."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sim.campaign.step_cost.estimator import SoloStep
from sim.fabric.arrays import TINY, Floats
from sim.fabric.topology import Fabric


def thin_tiers(fabric: Fabric, named: Iterable[str]) -> list[int]:
    """The tiers in which it matters where a job lies: those that can slow it, and those `named`."""
    names = set(named)
    return [
        index
        for index, tier in enumerate(fabric.cluster.tiers)
        if tier.uplink or tier.oversubscription > 1 or tier.latency or tier.name in names
    ]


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
    def beat(self) -> Hashable:
        """Equal for jobs that are in lockstep, as like jobs are in a replay."""
        return self.solo.template, len(self.solo.sized.calls), float(f"{self.solo.step_s:.6g}")


def steps_together(uses: Mapping[int, TrunkUse], asked: Iterable[int]) -> Iterator[float]:
    """The step of each job that is asked for, among all of these.

    A neighbour in lockstep adds its load to the same calls. Any other is met as often as it would
    be sending if it ran alone, as the arrival theorem has it for a shared server.
    """
    beats: dict[Hashable, list[TrunkUse]] = defaultdict(list)
    for use in uses.values():
        beats[use.beat].append(use)
    totals = {beat: np.sum([x.shares for x in some], axis=0) for beat, some in beats.items()}
    everyone = np.sum(list(totals.values()), axis=0)
    for use in map(uses.__getitem__, asked):
        solo, used = use.solo, use.used
        busy, sending = (everyone - totals[use.beat])[:, used].clip(0.0)
        met = np.minimum(sending, 1.0)
        together = np.sum([x.solo.trunk_s[:, used] for x in beats[use.beat]], axis=0)
        needed = together / np.maximum(solo.crossing_s, TINY)[:, None]
        stretch = (1 - met) * np.maximum(needed, 1.0) + np.maximum(met * needed + busy, met)
        own = np.maximum(solo.trunk_s[:, used] / np.maximum(solo.crossing_s, TINY)[:, None], 1.0)
        stretch = np.where(solo.trunk_s[:, used] > 0, stretch / own, 1.0)
        yield solo.beside(stretch.max(axis=1, initial=1.0))
