"""The time of each of a job's calls where its chips are now, on healthy links of its own."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sim.campaign.step_cost.cliques import GroupCalls
from sim.campaign.step_cost.outline_routes import CliqueLoads
from sim.campaign.step_cost.placed_cliques import PlacedCliques
from sim.fabric.arrays import Floats


class OutlineCalls(NamedTuple):
    """The calls of one `ProcessGroups`, on its cliques of one outline."""

    calls: GroupCalls
    loads: list[CliqueLoads]
    trunk_bytes: list[float]
    """In a step, on one clique's busiest trunk of each tier."""
    nic_sharing: float
    """How many such cliques send through one NIC."""

    def trunk_s_per_byte(self, worst_s: Sequence[float]) -> list[float]:
        """From how long all cliques keep this one's worst trunk of each tier busy in a step."""
        return [x / y if y else 0.0 for x, y in zip(worst_s, self.trunk_bytes, strict=True)]

    def times(self, worst_s: Sequence[float], nic_slowness: float = 1.0) -> list[tuple[float, ...]]:
        """For each call, the figures of `CliqueLoads.times`."""
        rates, nic_factor = self.trunk_s_per_byte(worst_s), self.nic_sharing * nic_slowness
        pairs = zip(self.loads, self.calls, strict=True)
        return [loads.times(call.size_bytes, nic_factor, rates) for loads, (call, _) in pairs]


class PlacedCalls:
    """All groups of a `ProcessGroups` call at once here, and as slowly as the worst placed."""

    def __init__(self, placed: PlacedCliques) -> None:
        self.placed, self._routing, self._cliques = placed, placed.routing, placed.cliques
        self.calls: Sequence[GroupCalls] = ()
        """By owner, those of the job at its present size."""
        self._on_outline: dict[tuple[GroupCalls, int], OutlineCalls] = {}
        self._times, self._starts = np.zeros((0, 4)), [0]
        self.trunk_s = np.zeros((len(self._cliques.kinds), len(self._routing.trunk_capacity), 2))
        """How long each owner keeps each healthy trunk busy in a step: out of its group, and in."""

    def update(self, calls: Sequence[GroupCalls]) -> Floats:
        """For each of the figures of `CliqueLoads.times`, a row with an entry for each call."""
        owners, self.placed.moved_owners = self.placed.moved_owners, set()
        if calls is not self.calls:
            self.calls, owners = calls, set(range(len(calls)))
            self._starts = np.cumsum([0, *map(len, calls)]).tolist()
            self._times = np.zeros((self._starts[-1], 4))
        for owner in owners:
            present = [x for x, count in self.placed.outlines[owner].items() if count and x >= 0]
            variants = {x: self.on_outline(owner, x) for x in present}
            worst_s = self._load_trunks(owner, variants)
            by_call = zip(*(variant.times(worst_s) for variant in variants.values()), strict=True)
            for row, times in enumerate(by_call, self._starts[owner]):
                self._times[row] = max(times)
        return self._times.T.copy()

    def healthy_s(self, owner: int) -> Floats:
        """The time of each of an owner's calls, as of the last update."""
        return self._times[self._starts[owner] : self._starts[owner + 1], 0]

    def on_outline(self, owner: int, outline: int) -> OutlineCalls:
        calls, routing, fabric = self.calls[owner], self._routing, self._routing.fabric
        if (calls, outline) not in self._on_outline:
            shape, kind = routing.outlines.all[outline], self._cliques.kinds[owner]
            loads = [routing.router.loads(shape, kind, call) for call, _ in calls]
            sizes = [call.size_bytes * count for call, count in calls]
            by_call = np.reshape([x.trunk_bytes for x in loads], (len(calls), len(routing.tiers)))
            nic_ranks = fabric.node_chips * fabric.ranks_per_chip / max(fabric.node_nics, 1)
            cliques = int(np.diff(self._cliques.first_clique)[owner])
            sharing = min(max(nic_ranks / shape.pattern.size, 1.0), cliques)
            found = OutlineCalls(calls, loads, (sizes @ by_call).tolist(), sharing)
            self._on_outline[calls, outline] = found
        return self._on_outline[calls, outline]

    def _load_trunks(self, owner: int, variants: dict[int, OutlineCalls]) -> list[float]:
        """Fill in an owner's `trunk_s`. Returns the most for each tier."""
        placed, capacity, trunk_s = self.placed, self._routing.trunk_capacity, self.trunk_s[owner]
        worst_s = []
        for tier, trunks in enumerate(self._routing.trunks_of):
            if not any(variant.trunk_bytes[tier] for variant in variants.values()):
                trunk_s[trunks] = 0.0
                worst_s.append(0.0)
                continue
            mine = self._cliques.members_of_owner(owner)
            sent = np.zeros(max(variants) + 2)  # the last is for cliques with no chips
            for outline, variant in variants.items():
                sent[outline] = variant.trunk_bytes[tier]
            load = placed.share[tier, mine] * sent.take(
                placed.outline.take(self._cliques.clique[mine])
            )
            on = placed.trunk[tier, mine]
            # A send leaves its first member and enters its second. A collective does both.
            ways = (
                (slice(0, None, 2), slice(1, None, 2))
                if self._cliques.kinds[owner].sends
                else (slice(None),)
            )
            totals = [np.bincount(on[way], load[way], trunks.stop)[trunks] for way in ways]
            seconds = np.array(totals) / capacity[trunks]
            trunk_s[trunks] = seconds.T
            worst_s.append(float(seconds.max()))
        return worst_s
