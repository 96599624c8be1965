"""The collectives and sends of an iteration, for a fixed grid of batch sizes.

The engine routes every call before the replay starts, so their sizes must be known by then. A batch
therefore makes the calls of the nearest size on the grid.
"""

import bisect
import math
from functools import cache
from typing import NamedTuple

from sim.workloads.layout import AXIS, GroupKind
from sim.workloads.program import (
    Block,
    Collective,
    Communicate,
    ProcessGroups,
    Receive,
    Repeat,
    Send,
)
from sim.workloads.serving.deployment import Deployment

_SIZES_PER_DOUBLING = 8
_TOKEN_ID_BYTES = 4


class IterationCalls(NamedTuple):
    """What one stage communicates in an iteration of `tokens` tokens."""

    tokens: int
    collectives: Repeat | None
    send: Send | None
    """Activations to the next stage or, from the last stage, sampled tokens to the first."""


class CallTable:
    """The `IterationCalls` of each stage and grid size. Look them up with `nearest`."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self.sizes = _sizes(deployment)
        self._groups = cache(self._new_groups)
        self._pairs = cache(self._new_pairs)
        self._calls = cache(self._new_calls)
        self.nearest = cache(self._nearest)
        pp = deployment.layout.pp
        sends = (self.nearest((stage - 1) % pp, 1).send for stage in range(pp))
        self.receives = [Receive(send.collective) for send in sends if send]
        """Each stage's wait for the stage before it. A receive matches a send of any size."""

    def _nearest(self, stage: int, tokens: int) -> IterationCalls:
        above = bisect.bisect_left(self.sizes, tokens)
        either = self.sizes[max(above - 1, 0) : above + 1]
        return self._calls(stage, min(either, key=lambda size: abs(size - tokens)))

    def _new_calls(self, stage: int, tokens: int) -> IterationCalls:
        job, costs = self._deployment.job, self._deployment.stages[stage]
        repeats = math.gcd(*costs.collectives.values())
        ops: list[Communicate] = []
        for (group, op, token_bytes, purpose), count in costs.collectives.items():
            algorithm = job.algorithms.get("ep" if group == "ep" else "tp", "auto")
            size = token_bytes * tokens
            call = Collective(self._groups(group, stage), op, size, purpose, stage, algorithm)
            ops += [Communicate(call)] * (count // repeats)
        send = None
        if (pp := self._deployment.layout.pp) > 1:
            last = stage == pp - 1
            size = _TOKEN_ID_BYTES if last else costs.stream_bytes
            purpose = "tokens" if last else "activations"
            send = Send(Collective(self._pairs(stage), "send", size * tokens, purpose, stage))
        return IterationCalls(tokens, Repeat(Block(tuple(ops)), repeats) if ops else None, send)

    def _new_groups(self, group: GroupKind, stage: int) -> ProcessGroups:
        return ProcessGroups(self._deployment.layout.groups(group, stage), AXIS[group], AXIS[group])

    def _new_pairs(self, stage: int) -> ProcessGroups:
        layout = self._deployment.layout
        stream = "pp_forward" if stage < layout.pp - 1 else "pp_backward"
        return ProcessGroups(layout.pairs(stage, (stage + 1) % layout.pp), "pp", stream)


def _sizes(deployment: Deployment) -> list[int]:
    """The grid: a geometric series, plus the sizes that a batch of identical requests has."""
    job, demand, replicas = deployment.job, deployment.demand, deployment.layout.dp
    batch = min(
        -(-job.max_batch // deployment.concurrent_batches), -(-job.requests.count // replicas)
    )
    most = min(deployment.limits.tokens, batch * int(demand.final.max()))
    steps = range(int(math.log2(most) * _SIZES_PER_DOUBLING) + 1)
    prompt = int(demand.prompt[0])
    exact = (min(size, most) for size in (batch, prompt, batch * prompt, most))
    return sorted({round(2 ** (step / _SIZES_PER_DOUBLING)) for step in steps}.union(exact))
