"""Which of a job's replica sets may set its pace, when they differ."""

from typing import NamedTuple

import numpy as np

from sim.campaign.step_cost.sized_step import SizedStep
from sim.campaign.step_cost.slowed_cliques import SlowedClique
from sim.fabric.arrays import Floats

_CANDIDATES = 8
"""How many of the replica sets with the most work are walked."""
_COUPLED_SETS = 2
"""The same for each stage, where sets wait for each other, besides that with the slowest chip."""


class Speeds(NamedTuple):
    """Those of the slowest chips. Where there are no chips, they are infinite."""

    by_slot: Floats
    by_stage: Floats
    """A row for each replica set."""


def slowest_sets(
    sized: SizedStep, times: Floats, speeds: Speeds, slowed: list[SlowedClique]
) -> list[tuple[Floats, Floats]]:
    """The few replica sets of which one sets the pace: the fields of `StepInputs` for each."""
    stages, by_stage = len(sized.compute_s), speeds.by_stage
    with np.errstate(divide="ignore", invalid="ignore"):
        work = sized.compute_s / by_stage
        extras: dict[int, Floats] = {}
        for clique in slowed:
            columns = sized.calls_of[clique.owner]
            extra = (np.array(clique.times).T[:3] - times[:, columns]).clip(0)
            stage = sized.stage[columns.start]
            if clique.slot is not None:
                # Its calls have time to spare if another slot of its stage computes for longer.
                spare = (
                    work[clique.replica_set, stage]
                    - sized.compute_s[stage] / speeds.by_slot[clique.slot]
                )
                extra *= np.fmax(1 - spare / (extra[0] @ sized.counts[columns]), 0.0)
            known = extras.setdefault(clique.replica_set, np.zeros(times.shape))
            known[:, columns] = np.fmax(known[:, columns], extra)
    for index, extra in extras.items():
        work[index] += np.bincount(sized.stage, extra[0] * sized.counts, stages)
    score = work.max(axis=1) * max(sized.micro_batches - 1, 1) + work.sum(axis=1)
    if sized.coupled:  # the sets wait for each other in every layer, so any may hold a stage up
        busiest = np.argsort(-work, axis=0, kind="stable")[:_COUPLED_SETS]
        among = np.unique([*busiest, by_stage.argmin(axis=0)])
        picks = among[np.argsort(-score[among], kind="stable")]
    else:
        picks = np.unique(-score, return_index=True)[1][:_CANDIDATES]
    states = [
        (by_stage[index, :, None], (times + extras.get(index, 0.0))[..., None])
        for index in picks.tolist()
        if score[index]  # it has not been dropped
    ]
    if sized.coupled:
        all_speeds, all_times = zip(*states, strict=True)
        return [(np.concatenate(all_speeds, axis=-1), np.concatenate(all_times, axis=-1))]
    return states
