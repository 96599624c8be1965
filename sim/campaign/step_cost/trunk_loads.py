"""What the calls of one job put on each trunk."""

from collections.abc import Sequence

import numpy as np

from sim.campaign.step_cost.routing import LOAD_UNITS, Routing


class TrunkLoads:
    """Each owner's load on each way of each trunk. Way 2 * n leaves group n, and the next enters.

    A level is a load rounded to the resolution of a step's time. Few moves change any level.
    """

    def __init__(self, routing: Routing, step_bytes: Sequence[float], quantum_s: float) -> None:
        """`step_bytes` has the bytes of each owner's calls in a step, on one group."""
        self._capacity = (routing.trunk_capacity.repeat(2) * LOAD_UNITS).tolist()
        self._ways_of = [slice(2 * x.start, 2 * x.stop) for x in routing.outlines.trunks_of]
        self.level_s = [quantum_s / max(x, 1.0) for x in step_bytes]
        """For each owner: the seconds for each byte of its typical call that a level stands for."""
        self._loads = [[0] * len(self._capacity) for _ in step_bytes]
        self._levels = [[0] * len(self._capacity) for _ in step_bytes]
        self.levels = np.zeros((len(step_bytes), len(self._capacity)))

    def add(self, owner: int, way: int, load: int, *, both: bool = False) -> bool:
        """To one way, or to `both` of a trunk. Returns whether that changed a level."""
        loads, levels = self._loads[owner], self._levels[owner]
        loads[way] = loads[way + both] = load = loads[way] + load
        level = round(load / self._capacity[way] / self.level_s[owner])
        if level == levels[way]:
            return False
        levels[way] = levels[way + both] = level
        self.levels[owner, way : way + both + 1] = level
        return True

    def worst_s(self, owner: int) -> tuple[float, ...]:
        """For each tier: the seconds for a byte of the owner's typical call on the worst trunk."""
        levels, level_s = self._levels[owner], self.level_s[owner]
        return tuple([max(levels[ways]) * level_s for ways in self._ways_of])

    def busy_s(self, owner: int, way: int, health: float) -> float:
        """The same on one way. Where it is slow, a load too small for a level can matter."""
        if health == 1:
            return self._levels[owner][way] * self.level_s[owner]
        load = self._loads[owner][way] / self._capacity[way]
        return load / health if health else np.inf if load else 0.0
