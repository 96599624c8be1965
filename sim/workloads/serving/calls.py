"""The collectives and sends of an iteration, at a fixed ladder of batch sizes.

The engine routes every call before it starts, so a batch takes the calls of the nearest rung.
"""

import bisect
import math
from functools import cache
from typing import NamedTuple

import numpy as np

from sim.workloads.layout import AXIS, Circle
from sim.workloads.program import Block, Collective, Communicate, ProcessGroups
from sim.workloads.serving.deployment import Deployment

_RUNGS_AN_OCTAVE = 8
_TOKEN_ID_BYTES = 4


class Rung(NamedTuple):
    """What one stage does, apart from computing, in an iteration of about this many tokens."""

    tokens: int
    block: Block
    repeats: int
    """How often an iteration goes through `block`."""
    send: Collective | None
    """To the next stage; from the last, the sampled tokens to the first."""


class Ladder:
    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self.sizes = _sizes(deployment)
        self._groups = cache(self._new_groups)
        self._pairs = cache(self._new_pairs)
        self._rung = cache(self._new_rung)
        self.nearest = cache(self._nearest)

    def _nearest(self, stage: int, tokens: int) -> Rung:
        above = bisect.bisect_left(self.sizes, tokens)
        either = self.sizes[max(above - 1, 0) : above + 1]
        return self._rung(stage, min(either, key=lambda size: abs(size - tokens)))

    def _new_rung(self, stage: int, tokens: int) -> Rung:
        job, costs = self._deployment.job, self._deployment.stages[stage]
        repeats = math.gcd(*costs.exchanges.values())
        ops: list[Communicate] = []
        for (circle, op, token_bytes, purpose), count in costs.exchanges.items():
            algorithm = job.algorithms.get("ep" if circle == "ep" else "tp", "auto")
            size = token_bytes * tokens
            call = Collective(self._groups(circle, stage), op, size, purpose, stage, algorithm)
            ops += [Communicate(call)] * (count // repeats)
        send = None
        if (pp := self._deployment.layout.pp) > 1:
            last = stage == pp - 1
            size = _TOKEN_ID_BYTES if last else costs.stream_bytes
            purpose = "tokens" if last else "activations"
            send = Collective(self._pairs(stage), "send", size * tokens, purpose, stage)
        return Rung(tokens, Block(tuple(ops)), repeats, send)

    def _new_groups(self, circle: Circle, stage: int) -> ProcessGroups:
        return ProcessGroups(
            self._deployment.layout.groups(circle, stage), AXIS[circle], AXIS[circle]
        )

    def _new_pairs(self, stage: int) -> ProcessGroups:
        layout = self._deployment.layout
        ends = [layout.stage_ranks(end % layout.pp) for end in (stage, stage + 1)]
        stream = "pp_forward" if stage < layout.pp - 1 else "pp_backward"
        return ProcessGroups(np.stack(ends, 1), "pp", stream)


def _sizes(deployment: Deployment) -> list[int]:
    """A geometric series, and the sizes of a batch of like requests, which are then exact."""
    job, demand, replicas = deployment.job, deployment.demand, deployment.layout.dp
    batch = min(-(-job.max_batch // deployment.lanes), -(-job.requests.count // replicas))
    most = min(deployment.limits.tokens, batch * int(demand.final.max()))
    steps = range(int(math.log2(most) * _RUNGS_AN_OCTAVE) + 1)
    prompt = int(demand.prompt[0])
    exact = (min(size, most) for size in (batch, prompt, batch * prompt, most))
    return sorted({round(2 ** (step / _RUNGS_AN_OCTAVE)) for step in steps}.union(exact))
