"""What a replay will cost, known before it starts."""

from collections import Counter

import numpy as np

from sim.fabric.arrays import Floats, Ints, firsts
from sim.spec.errors import ScenarioError
from sim.spec.jobs import Job
from sim.spec.scenario import Method
from sim.workloads.program import Groups, Tally, Workload

PER_SECOND = 20_000
"""Roughly the effort that a laptop gets through in a second."""
CHEAP = 5 * PER_SECOND
"""What `auto` will spend to stay exact."""
MOST = 600 * PER_SECOND
"""A run beyond this is refused."""


def role_efforts(workload: Workload, split: bool = False) -> Floats:
    """The effort of replaying one cohort of each role: about its operations that cannot be fused.

    If roles are `split` among cohorts, calls on different groups meet different cohorts, and so
    cannot be fused with each other.
    """
    return np.array([_step_effort(x.step, split) for x in workload.programs]) * float(
        workload.steps
    )


def _step_effort(step: Tally, split: bool) -> float:
    blocking: Counter[Groups] = Counter()
    for call, count in step.calls.items():
        blocking[call.groups] += count * (call.groups not in step.launched)
    switches = blocking.total() - max(blocking.values(), default=0)
    return 12 + step.breaks + (1.5 * switches if split else 0)


def check_steps(workload: Workload, job: Job) -> None:
    """Refuse a job that is too long to replay even with one cohort for each role."""
    if (total := float(role_efforts(workload).sum())) > MOST:
        key = next((key for key in ("tokens", "steps", "repeat") if getattr(job, key, None)), None)
        way_out = "Replay a few steps, or add `campaign` to simulate the whole run."
        raise ScenarioError(
            f'replaying {workload.steps:,} step{"s" * (workload.steps > 1)} of job "{job.name}" '
            f"would take {_duration(total)}. {way_out if workload.steps > 1 else 'Make it smaller.'}",
            (key,) if key else (),
        )


def check(total: float, method: Method) -> None:
    """Refuse a replay that would take too long."""
    if total > MOST:
        way_out = "Use fewer `bands` or fewer steps."
        if method == "unfolded":
            way_out = "Use `method: auto` or `folded`: folding gives the same answer."
        raise ScenarioError(
            f"this {method} replay would take {_duration(total)}. {way_out}", ("method",)
        )


def _duration(effort: float) -> str:
    minutes = effort / PER_SECOND / 60
    return f"about {minutes:.0f} minutes" if minutes < 120 else f"about {minutes / 60:,.0f} hours"


def of_cohorts(workload: Workload, cohort: Ints) -> float:
    """The effort of replaying a job whose ranks are in these cohorts, counted from 0."""
    roles = workload.role[firsts(cohort)]
    return float(role_efforts(workload, len(roles) > len(workload.programs))[roles].sum())
