"""Neighbours whose steps differ in length, so that their bursts of traffic meet only at times."""

import math
from collections.abc import Sequence

from sim.fabric.arrays import Ints
from sim.spec.faults import Fault
from sim.spec.scenario import Scenario
from sim.spec.training import TrainingJob

LONGEST_STEPS = 12
"""How many steps of the slowest job are replayed."""
_MOST_STEPS = 100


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
    from sim.engine.replay import replay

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
