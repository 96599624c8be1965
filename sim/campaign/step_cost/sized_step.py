"""A job's programs at one size, and the memo of their critical paths."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from sim.campaign.step_cost import contention
from sim.campaign.step_cost.cliques import GroupCalls, calls_by_groups
from sim.engine.critical_path.walk import CriticalPath
from sim.fabric.arrays import Floats
from sim.workloads.program import Workload

RESOLUTION = 2e-3
"""Each kind of call's time in a step is rounded to this share of the healthy step."""
_ROUNDS = 4
"""How often, at most, a step is walked again with the contention that the last walk showed."""
_MOST_REMEMBERED = 20_000


class StepInputs(NamedTuple):
    """All that a walk depends on, and so its cache key. The last axis is for replica sets.

    There are several only if they wait for each other in every layer. The slowest comes first.
    """

    speeds: Floats
    """A row for each stage."""
    times: Floats
    """For each of the first three figures of `CliqueLoads.times`, a row for each call."""

    def key(self) -> bytes:
        return self.speeds.tobytes() + self.times.tobytes()


class SizedStep:
    """The programs of a job on some of its replica sets, and the walks of them so far."""

    def __init__(self, built: Workload, keys: list[Hashable]) -> None:
        """`keys` are those of `calls_by_groups` at full size, whose order the cliques follow."""
        found = calls_by_groups(built)
        self.by_groups: list[GroupCalls] = [found.get(key, ()) for key in keys]
        self.calls = [call for calls in self.by_groups for call, _ in calls]
        self.counts = np.array([count for calls in self.by_groups for _, count in calls])
        self.groups = np.repeat(np.arange(len(keys)), [len(calls) for calls in self.by_groups])
        self.starts = self.groups.searchsorted(np.arange(len(keys) + 1))
        self.stage = np.array(
            [built.role[call.groups.ranks[0, 0]] for call in self.calls], np.int64
        )
        self.compute_s = np.array([program.step.compute_s for program in built.programs])
        self.micro_batches, self.coupled = built.micro_batches, built.coupled
        self._path = CriticalPath(built)
        self._walked: dict[bytes, float] = {}
        self._stretched: dict[bytes, Floats] = {}
        # The NICs of each stage, out and in, count as two more links.
        self._nics = np.zeros((len(keys), len(built.programs), 2))
        blocking = np.full(len(keys), -1)
        for call, index, stage in zip(self.calls, self.groups, self.stage, strict=True):
            target = built.role[call.groups.ranks[0, -1]]
            self._nics[index, stage, 0] = self._nics[index, target, 1] = 1.0
            blocking[index] = -1 if call.groups in built.programs[stage].step.launched else stage
        self._may_meet = (blocking[:, None] != blocking) | (blocking < 0)
        np.fill_diagonal(self._may_meet, False)

    def step_s(self, states: list[StepInputs]) -> list[float]:
        """The step of each, as if there were no other replica sets. New ones are walked at once."""
        if len(self._walked) > _MOST_REMEMBERED:
            self._walked, self._stretched = {}, {}
        keys = [state.key() for state in states]
        if new := {key: x for key, x in zip(keys, states, strict=True) if key not in self._walked}:
            call_s = np.hstack([state.times[0] for state in new.values()])
            speeds = np.hstack([state.speeds for state in new.values()])
            ends = self._walk(call_s, speeds)
            self._walked.update(zip(new, [ends.max()] if self.coupled else ends, strict=True))
        return [float(self._walked[key]) for key in keys]

    def _walk(
        self, call_s: Floats, speeds: Floats, log: list[tuple[int, Floats, Floats]] | None = None
    ) -> Floats:
        by_call = dict(zip(self.calls, call_s, strict=True))
        return self._path.walk(by_call, speeds, together=self.coupled, log=log)

    def per_step(self, times: Floats) -> Floats:
        """Times of single calls, added up over a step for each `ProcessGroups`."""
        return np.bincount(self.groups, times * self.counts, len(self.by_groups)).astype(float)

    def stretches(self, state: StepInputs, trunk_s: Floats) -> Floats:
        """How many times longer each `ProcessGroups` moves bytes, for the job's other calls.

        `trunk_s` has how long each keeps each shared trunk busy in a step.
        """
        key = state.key() + trunk_s.tobytes()
        if key not in self._stretched:
            flight, network, nic = (self.per_step(row)[:, None] for row in state.times[..., 0])
            busy = np.hstack([trunk_s, nic * self._nics.reshape(len(nic), -1)])
            own, mean = (np.minimum(busy / np.maximum(x, 1e-300), 1.0) for x in (network, flight))
            groups_of = dict(zip(self.calls, self.groups.tolist(), strict=True))
            stretch = np.ones(len(busy))
            for _ in range(_ROUNDS if own.any() else 0):
                times = self.stretched(state, stretch).times[0]
                log: list[tuple[int, Floats, Floats]] = []
                step_s = self._walk(times, state.speeds, log).max()
                call_s = dict(zip(self.calls, times[:, 0].tolist(), strict=True))
                active = contention.activity(self._path.durations, log, call_s, groups_of, len(own))
                before, stretch = stretch, contention.stretches(active, own, mean, self._may_meet)
                if (np.abs(stretch - before) * network.ravel()).max() < RESOLUTION * step_s:
                    break
            self._stretched[key] = stretch
        return self._stretched[key]

    def stretched(self, state: StepInputs, stretch: Floats) -> StepInputs:
        times = state.times.copy()
        times[:2] += times[1] * (stretch[self.groups, None] - 1)
        return StepInputs(state.speeds, times)
