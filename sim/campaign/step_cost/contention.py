"""How much a job's calls slow each other where they share a trunk or a stage's NICs."""

from collections.abc import Sequence

import numpy as np

from sim.engine.critical_path.graph import Duration
from sim.fabric.arrays import Bools, Floats
from sim.workloads.program import Collective

_BINS = 512


def activity(
    durations: Sequence[Duration],
    log: Sequence[tuple[int, Floats, Floats]],
    call_s: dict[Collective, float],
    groups_of: dict[Collective, int],
    groups: int,
) -> Floats:
    """From the log of a walk: the share of each part of the step that each `ProcessGroups` calls.

    Calls inside a run of ops are spread evenly over it.
    """
    which = np.array([entry[0] for entry in log])
    start, end = np.array([(began[0], ended[0]) for _, began, ended in log]).T
    running = np.zeros((len(durations), _BINS + 2))
    for times, sign in ((start, 1.0), (end, -1.0)):
        whole, part = np.divmod(times * (_BINS / end.max()), 1.0)
        np.add.at(running, (which, whole.astype(np.int64)), sign * (1 - part))
        np.add.at(running, (which, whole.astype(np.int64) + 1), sign * part)
    spent = np.bincount(which, end - start, len(durations))
    mean_s = spent / np.maximum(np.bincount(which, minlength=len(durations)), 1)
    shares = np.zeros((groups, len(durations)))
    for index, duration in enumerate(durations):
        for call, _, count in duration.calls if mean_s[index] else ():
            shares[groups_of[call], index] += count * call_s[call] / mean_s[index]
    active: Floats = shares @ running.cumsum(axis=1)[:, :_BINS]
    return active.clip(0.0, 1.0)


def stretches(active: Floats, own: Floats, mean: Floats, may_meet: Bools) -> Floats:
    """How many times longer each `ProcessGroups` takes to move its bytes, given when all call.

    `own` has the share of each link that it needs while it moves bytes there, and `mean` the same
    over its whole calls. While more is needed than a link has, all on it slow down in proportion.
    """
    found = np.ones(len(own))
    for index in np.flatnonzero(own.any(axis=1) & active.any(axis=1)).tolist():
        links = np.flatnonzero(own[index])
        others = np.flatnonzero(may_meet[index] & mean[:, links].any(axis=1))
        if others.size:
            needed = own[index, links] + active[others].T @ mean[np.ix_(others, links)]
            progress = active[index] / np.maximum(needed.max(axis=1), 1.0)
            found[index] = active[index].sum() / progress.sum()
    return found
