"""Runs an algorithm on real arrays, to check that the sends which load the links do the job."""

import math
from collections import defaultdict
from itertools import permutations

import numpy as np

from sim.collectives.hierarchy import LevelOp, Subgroups
from sim.collectives.phase import Move, Phase
from sim.collectives.planner import Choice, Planner
from sim.fabric.arrays import Floats, Ints

_OFF_GRID = (3 - math.sqrt(5)) / 2
"""Element e lies at (e + this) / length. Being irrational, that is never a shard's boundary."""


def execute(planner: Planner, choice: Choice, endpoints: Ints, inputs: Floats) -> Floats:
    """What each rank ends with, a row each, given a row of `inputs` each.

    Rows are as in MPI: a rank gives an all-gather its own slice, and gets its own from a
    reduce-scatter. Raises ValueError if a phase moves other data than its sends declare.
    """
    n, op = len(endpoints), choice.op
    if n == 1:
        return inputs.copy()
    hierarchy = planner.selector(op, endpoints).hierarchy
    level_ops = hierarchy.level_ops(op, choice.levels)
    if op == "all_to_all":
        return _all_to_all(level_ops, inputs.reshape(n, n, -1)).reshape(n, -1)
    ranks, owners = np.arange(n), hierarchy.owners(choice.levels)
    place = np.argsort(owners)
    if op == "all_gather":
        state = np.full((n, *inputs.shape), np.nan)
        state[ranks, place] = inputs
    else:
        state = inputs.reshape(n, n, -1)[:, owners].astype(np.float64)
    state = np.ascontiguousarray(state)
    for level_op in level_ops:
        for subgroups, phases in level_op.work:
            for phase in phases:
                _run(subgroups, phase, state.reshape(n, -1))
    return state[ranks, place] if op == "reduce_scatter" else state[:, place].reshape(n, -1)


def _steps(phase: Phase, n: int, scale: int = 1) -> list[list[Move]]:
    """The moves of each step. Raises ValueError unless they add up to the phase's sends."""
    if phase.moves is None:
        raise ValueError("a phase needs `moves` to be executed")
    steps = [list(phase.moves(step)) for step in range(phase.steps)]
    pairs = list(permutations(range(n), 2))
    if phase.sources is not None:
        pairs = list(zip(np.asarray(phase.sources), np.asarray(phase.targets), strict=True))
    unmoved: dict[tuple[int, int], float] = defaultdict(float)
    for pair, share in zip(pairs, np.broadcast_to(phase.share, len(pairs)), strict=True):
        unmoved[pair] += share * phase.steps
    for moves in steps:
        for source, target, start, stop in moves:
            unmoved[source, target] -= (stop - start) * scale
    for (source, target), left in unmoved.items():
        if abs(left) > 1e-9:
            raise ValueError(f"the sends from {source} to {target} differ from the moves by {left}")
    return steps


def _run(subgroups: Subgroups, phase: Phase, state: Floats) -> None:
    """Apply a phase to `state`, a row for each rank. All sends of a step read before any writes."""

    def element(place: float) -> int:
        return math.ceil(place * len(state[0]) - _OFF_GRID)

    for moves in _steps(phase, subgroups.members.shape[2]):
        arriving = []
        for i, (origin, width) in enumerate(zip(subgroups.starts, subgroups.widths, strict=True)):
            rows = subgroups.members[:, i]
            for source, target, start, stop in moves:
                part = slice(element(origin + width * start), element(origin + width * stop))
                if part.stop > part.start:
                    arriving.append((rows[:, target], part, state[rows[:, source], part]))
        for targets, part, data in arriving:
            state[targets, part] = data + state[targets, part] if phase.adds else data


def _all_to_all(level_ops: list[LevelOp], blocks: Floats) -> Floats:
    """Track where each block is. A level moves it to the member in its destination's cell."""
    n = len(blocks)
    at = np.repeat(np.arange(n), n).reshape(n, n)
    for level_op in level_ops:
        column = np.empty(n, np.int64)
        for subgroups, _ in level_op.work:
            column[subgroups.members] = np.arange(subgroups.members.shape[2])
        began = at.copy()
        for subgroups, phases in level_op.work:
            width = subgroups.members.shape[2]
            for moves in (step for phase in phases for step in _steps(phase, width, width)):
                before = at.copy()
                for row in subgroups.members.reshape(-1, width):
                    for source, target, start, stop in moves:
                        for block in range(round(start * width**2), round(stop * width**2)):
                            mine = (began == row[block // width]) & (column == block % width)
                            at[mine & (before == row[source])] = row[target]
    arrived = np.where((at == np.arange(n))[..., None], blocks, np.nan)
    return arrived.transpose(1, 0, 2)
