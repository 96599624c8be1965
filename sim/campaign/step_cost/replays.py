"""`reprice: always`: the jobs that share links are replayed as they stand, at every change."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from sim.campaign.step_cost.routing import Routings
from sim.engine.replay import replay
from sim.fabric.arrays import Ints
from sim.spec.faults import Fault
from sim.spec.scenario import Scenario
from sim.spec.training import TrainingJob

LONGEST_STEPS = 12
"""Neighbours whose steps differ meet only at times, so so many of the slowest's are replayed."""
_MOST_STEPS = 100


class SharedParts:
    """Jobs at work, by index, and the trunks, nodes and domains that they may share."""

    def __init__(self, routings: Routings) -> None:
        self._routings = routings
        self._users: dict[Hashable, dict[int, None]] = defaultdict(dict)
        self._parts: dict[int, list[Hashable]] = {}

    def parts_of(self, chips: Ints) -> list[Hashable]:
        """They are of one kind of hardware."""
        fleet = self._routings.fleet
        fabric, found = fleet.fabric_of(chips[0]), []
        for tier in self._routings.within[fabric.hardware].tiers:
            if len(groups := np.unique(fabric.group_of(tier, chips)).tolist()) > 1:
                found += [(tier, group) for group in groups]
        inner: list[Hashable] = []
        if len(chips) > 1:
            if fabric.node_nics % fabric.node_chips:
                inner += _part_used("node", chips, fabric.node_chips)
            if any(x.wiring in ("ring", "graph") for x in fabric.domain.dimensions):
                inner += _part_used("domain", chips, fabric.domain.chips)
        parts: list[Hashable] = [(fabric.hardware, part) for part in (*found, *inner)]
        return parts + ["site links"] * (len(fleet.sites_of(chips)) > 1)

    def move(self, job: int, parts: list[Hashable]) -> list[int]:
        """Give a job these parts in place of its old ones. Returns the neighbours that it had."""
        old = self._parts.get(job, [])
        for part in old:
            del self._users[part][job]
        had = [other for part in old for other in self._users[part]]
        for part in parts:
            self._users[part][job] = None
        self._parts[job] = parts
        if not parts:
            del self._parts[job]
        return had

    def neighbourhoods(self, jobs: Iterable[int]) -> Iterator[list[int]]:
        """These jobs with their neighbours, and theirs, in sets that do not touch each other."""
        seen: set[Hashable] = set()
        for first in jobs:
            if first in seen:
                continue
            seen.add(first)
            found = [first]
            for job in found:
                for part in self._parts.get(job, ()):
                    if part not in seen:
                        found += [other for other in self._users[part] if other not in seen]
                        seen.update(self._users[part], [part])
            yield sorted(found)


def _part_used(level: str, chips: Ints, size: int) -> list[Hashable]:
    inner, counts = np.unique(chips // size, return_counts=True)
    return [(level, part) for part in inner[counts < size].tolist()]


def drifts(step_s: Sequence[float]) -> bool:
    """Whether jobs with these step times fall out of lockstep."""
    return min(step_s) * (1 + 1e-9) < max(step_s) < math.inf


def mean_steps(
    scenario: Scenario,
    jobs: Sequence[tuple[TrainingJob, Ints]],
    faults: Sequence[Fault],
    step_s: Sequence[float],
) -> list[float]:
    """Each job's mean step while all of them run. `step_s` is that of their first."""
    span_s = max(min(LONGEST_STEPS * max(step_s), _MOST_STEPS * min(step_s)), max(step_s))
    listed = [
        job.model_copy(
            update={
                "name": str(index),
                "placement": tuple(chips.tolist()),
                "steps": min(round(span_s / seconds), _MOST_STEPS),
            }
        )
        for index, ((job, chips), seconds) in enumerate(zip(jobs, step_s, strict=True))
    ]
    changes = {"jobs": tuple(listed), "faults": tuple(faults), "campaign": None}
    steps = replay(scenario.model_copy(update=changes | {"timeline_ranks": ()})).tables["steps"]
    ends = [steps["end_s"][steps["job"] == job.name].to_numpy() for job in listed]
    together_s = min(times[-1] for times in ends)
    counts = [max(int((times <= together_s).sum()), 1) for times in ends]
    return [float(times[count - 1] / count) for times, count in zip(ends, counts, strict=True)]
