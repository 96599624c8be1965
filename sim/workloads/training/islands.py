"""Islands, as in DiLoCo: parts of a job that train alone, and exchange their changes in rounds."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

import numpy as np

from sim.collectives.island_exchange import IslandExchange
from sim.spec.cluster import Cluster
from sim.spec.errors import ScenarioError
from sim.spec.training import Islands, TrainingJob
from sim.workloads.layout import lay_out
from sim.workloads.models.shapes import parameters
from sim.workloads.program import (
    Block,
    Collective,
    Launch,
    Op,
    ProcessGroups,
    Program,
    Repeat,
    Wait,
    Workload,
)
from sim.workloads.training.step import micro_batches

_ANY_EXCHANGE = Collective(
    ProcessGroups(np.zeros((1, 1), np.int64), "dp", ""), "all_reduce", 0, "", 0
)


def island_jobs(job: TrainingJob, parts: Sequence[tuple[Cluster, int]]) -> list[TrainingJob]:
    """Each island as a job of its own, on so many chips. Every replica has as many microbatches."""
    parallel = job.parallel.model_copy(update={"dp": None})
    layouts = []
    for index, (cluster, chips) in enumerate(parts):
        try:
            layouts.append(lay_out(parallel, job.model, chips * cluster.ranks_per_chip, job.name))
        except ScenarioError as error:
            raise ScenarioError(f"on island {index}, {error.message}", error.at) from None
    replicas = sum(layout.dp for layout in layouts)
    if job.model.routed:  # by default it follows from an island's size, but all run one layout
        parallel = parallel.model_copy(
            update={"expert_tp": math.gcd(*(x.expert_tp for x in layouts))}
        )
    if job.parallel.dp not in (None, replicas):
        raise ScenarioError(
            f'dp is {job.parallel.dp:,}, but the islands of job "{job.name}" have {replicas:,} '
            f"replicas in all. Leave it out, or use dp {replicas:,}.",
            ("parallel", "dp"),
        )
    each = micro_batches(job, replicas)
    steps = job.steps_asked(each * job.micro_batch * replicas * job.seq_len)
    shared = {"parallel": parallel, "micro_batches": each, "global_batch": None, "steps": steps}
    shared |= {"tokens": None, "placement": "packed" if job.placement == "packed" else "spread"}
    return [job.model_copy(update=shared | {"chips": chips}) for _, chips in parts]


def island_notes(name: str, islands: int, chips: int, asked: int) -> Iterator[str]:
    """Where a job's islands are not what its keys suggest."""
    if islands == 1:
        yield f'Job "{name}" is one island, and so exchanges nothing. Give `islands` a `count`.'
    if chips < asked:
        yield f'Job "{name}" has {chips:,} of {asked:,} chips: its islands are whole replicas.'


def fragment_bytes(job: TrainingJob) -> float:
    assert job.islands
    return parameters(job.model) * job.islands.bits / 8 / job.islands.fragments


def with_rounds(alone: Workload, job: TrainingJob, exchange: IslandExchange) -> Workload:
    """An island's steps, in whole rounds, with its exchanges among them."""
    assert job.islands
    islands, rounds = job.islands, -(-alone.steps // job.islands.sync_every)
    everyone = ProcessGroups(np.arange(len(alone.role), dtype=np.int64)[None], "dp", "islands")
    call = Collective(everyone, "all_reduce", fragment_bytes(job), "outer_gradients", 0, exchange)

    def program(inner: Program) -> Program:
        step = Block(tuple(inner.step_ops or ()))
        calls, launched = inner.step.calls + Counter([call]), inner.step.launched | {everyone}
        totals = replace(inner.step, calls=calls, launched=launched)
        return Program(lambda _: _rounds(islands, rounds, step, call), totals, inner.step_ops)

    return replace(
        alone,
        programs=tuple(map(program, alone.programs)),
        steps=rounds * islands.sync_every,
        exchange=call,
        exchanges=rounds * islands.fragments,
    )


def _rounds(islands: Islands, rounds: int, step: Block, call: Collective) -> Iterator[Op]:
    """A round opens with an exchange, and ends when all of its exchanges have.

    So even the first lasts as long as one in steady state.
    """
    every, marks = islands.sync_every, defaultdict[int, list[Op]](list)
    for fragment in range(islands.fragments):
        offset, tag = fragment * every // islands.fragments, ("fragment", fragment)
        marks[offset].append(Launch(call, tag))
        marks[min(offset + islands.overlap_steps, every)].append(Wait(tag))
    for _ in range(rounds):
        for start, end in pairwise(sorted({*marks, every})):
            yield from sorted(marks[start], key=lambda op: isinstance(op, Wait))
            yield Repeat(step, end - start)
        yield from marks[every]


@lru_cache(256)
def mean_step_s(islands: Islands, step_s: float, exchange_s: float) -> float:
    """The critical path of a round, over its steps. Exchanges go one at a time."""
    now_s = free_s = 0.0
    ends: dict[Hashable, float] = {}
    for op in _rounds(islands, 1, Block(()), _ANY_EXCHANGE):
        match op:
            case Repeat():
                now_s += op.times * step_s
            case Launch():
                ends[op.tag] = free_s = max(now_s, free_s) + exchange_s
            case Wait():
                now_s = max(now_s, ends[op.tag])
    return now_s / islands.sync_every
