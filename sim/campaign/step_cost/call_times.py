"""The time of each of a job's calls where its chips are now, on healthy links of its own."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from sim.campaign.step_cost.cliques import JobCliques
from sim.campaign.step_cost.outline_routes import CliqueLoads
from sim.campaign.step_cost.placed_cliques import PlacedCliques
from sim.campaign.step_cost.routing import Routing
from sim.campaign.step_cost.sized_step import SizedStep
from sim.fabric.arrays import Floats

CallFigures = tuple[float, float, float, float]
"""Those of `CliqueLoads.times`."""


class OutlineCalls(NamedTuple):
    """The calls of one `ProcessGroups`, on its cliques of one outline."""

    sizes: list[float]
    loads: list[CliqueLoads]
    typical: CliqueLoads
    trunk_bytes: tuple[float, ...]
    """For each tier: the bytes of typical calls that load a trunk as much as a step does."""
    nic_sharing: float
    """How many such cliques send through one NIC."""

    def trunk_s_per_byte(self, worst_s: Sequence[float]) -> list[float]:
        """From how long a byte of all cliques' typical call takes on this one's worst trunks."""
        return [x / y if y else 0.0 for x, y in zip(worst_s, self.typical.trunk_bytes, strict=True)]

    def times(self, worst_s: Sequence[float], nic_slowness: float = 1.0) -> list[CallFigures]:
        rates, nic_factor = self.trunk_s_per_byte(worst_s), self.nic_sharing * nic_slowness
        pairs = zip(self.loads, self.sizes, strict=True)
        return [loads.times(size, nic_factor, rates) for loads, size in pairs]


class OwnerCalls(NamedTuple):
    """All groups of a `ProcessGroups` call at once here, and as slowly as the worst placed."""

    times: list[CallFigures]
    trunk_bytes: tuple[float, ...]
    """As in `OutlineCalls`."""
    outlines: frozenset[int] = frozenset()


class CallMemo:
    """The calls of a template's cliques on the outlines seen so far. Its jobs share this."""

    def __init__(self, routing: Routing, cliques: JobCliques) -> None:
        self._routing, self.cliques = routing, cliques
        self.on_outline, self.of_owner = cache(self._on_outline), lru_cache(50_000)(self._of_owner)

    def _on_outline(self, sized: SizedStep, owner: int, outline: int) -> OutlineCalls:
        routing, fabric, calls = self._routing, self._routing.fabric, sized.by_groups[owner]
        shape, kind = routing.outlines.all[outline], self.cliques.kinds[owner]
        loads = [routing.router.loads(shape, kind, call) for call, _ in calls]
        typical = routing.typical(kind, outline)
        sizes = [call.size_bytes for call, _ in calls]
        by_call = np.reshape([x.trunk_bytes for x in loads], (len(calls), len(routing.tiers)))
        sent = np.multiply(sizes, [count for _, count in calls]) @ by_call
        pairs = zip(sent.tolist(), typical.trunk_bytes, strict=True)
        trunk_bytes = tuple(x / y if y else 0.0 for x, y in pairs)
        nic_ranks = fabric.node_chips * fabric.ranks_per_chip / max(fabric.node_nics, 1)
        sharing = min(max(nic_ranks / shape.pattern.size, 1.0), kind.count)
        return OutlineCalls(sizes, loads, typical, trunk_bytes, sharing)

    def _of_owner(
        self, sized: SizedStep, owner: int, outlines: frozenset[int], worst_s: tuple[float, ...]
    ) -> OwnerCalls:
        variants = [self.on_outline(sized, owner, x) for x in outlines if x >= 0]
        by_call = zip(*(variant.times(worst_s) for variant in variants), strict=True)
        by_tier = zip((0.0,) * len(worst_s), *(x.trunk_bytes for x in variants), strict=True)
        return OwnerCalls(list(map(max, by_call)), tuple(map(max, by_tier)), outlines)


class TrunkDelays(NamedTuple):
    """Times a job's calls again, where it lay at one moment, on busier trunks."""

    memo: CallMemo
    sized: SizedStep
    owners: tuple[OwnerCalls, ...]

    def between(self, before_s: Floats, after_s: Floats, chance: Floats | None = None) -> Floats:
        """What each call gains in each figure of `StepInputs.times`, rounded.

        Both have how long the worst trunk of each tier is busy for each owner in a step. `chance`
        has the share of each owner's calls that meet `after_s`, if not all do.
        """
        sized, extra = self.sized, np.zeros((len(self.sized.calls), 4))
        for owner in np.flatnonzero((after_s > before_s).any(axis=1)).tolist():
            after, before = (self._times(owner, x[owner].tolist()) for x in (after_s, before_s))
            extra[sized.calls_of[owner]] = np.subtract(after, before)
        if chance is not None:
            extra *= chance[sized.groups, None]
        return sized.rounded(extra.T[:3, :, None])

    def _times(self, owner: int, busy_s: list[float]) -> list[CallFigures]:
        _, trunk_bytes, outlines = self.owners[owner]
        worst_s = tuple(x / y if y else 0.0 for x, y in zip(busy_s, trunk_bytes, strict=True))
        return self.memo.of_owner(self.sized, owner, outlines, worst_s).times


class PlacedCalls:
    """The calls of one job."""

    sized: SizedStep | None = None
    times: Floats = np.zeros((4, 0))
    """For each of the figures of `CliqueLoads.times`, a row with an entry for each call. A change
    makes a new array."""

    def __init__(self, placed: PlacedCliques, memo: CallMemo) -> None:
        self.placed, self.memo = placed, memo
        self.owners = [OwnerCalls([], ())] * len(placed.cliques.kinds)
        self._tier_of = np.repeat(np.array(placed.routing.tier_of, np.int64), 2)
        self.trunk_bytes = np.zeros(placed.trunks.levels.shape)
        """That of each owner, for each way of each trunk."""

    def update(self, sized: SizedStep) -> bool:
        """For the job at this size. Returns whether its times or its trunks may have changed."""
        placed, resized = self.placed, sized is not self.sized
        if not (placed.changed or resized):
            return False
        owners, placed.changed = range(len(self.owners)) if resized else placed.changed, set()
        if resized:
            self.sized, self.times = sized, np.zeros((4, len(sized.calls)))
        times = None
        for owner in owners:
            outlines, old = frozenset(placed.outlines[owner]), self.owners[owner]
            new = self.memo.of_owner(sized, owner, outlines, placed.trunks.worst_s(owner))
            self.owners[owner] = new
            if new.times and (resized or new.times != old.times):
                times = self.times.copy() if times is None else times
                times.T[sized.calls_of[owner]] = new.times
            if new.trunk_bytes != old.trunk_bytes:
                self.trunk_bytes[owner] = np.take(new.trunk_bytes, self._tier_of)
        if times is not None:
            self.times = times
        return True

    def trunk_s(self, health: dict[int, float]) -> Floats:
        """How long each owner keeps each way busy in a step, with these trunks slow."""
        trunks = self.placed.trunks
        per_byte = trunks.levels * np.array(trunks.level_s)[:, None]
        for trunk, factor in health.items():
            for way in (2 * trunk, 2 * trunk + 1):
                per_byte[:, way] = [trunks.busy_s(x, way, factor) for x in range(len(per_byte))]
        busy_s: Floats = per_byte * self.trunk_bytes
        return busy_s
