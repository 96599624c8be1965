"""Programs as plain data: what each rank of a job does, in order.

Operations compare by identity. The engine routes each `ProcessGroups` once and fuses each `Block`
once, so a workload builds them once and uses the same objects in every layer, microbatch and step.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, repeat

import numpy as np
from numpy.typing import NDArray

from sim.collectives.planner import CallAlgorithm


@dataclass(frozen=True, eq=False)
class ProcessGroups:
    """Equally large groups of a job's ranks, one a row, that all make the same calls.

    A rank is in at most one row. For sends each row is (source, target), and a rank is the source
    of at most one row and the target of at most one.
    """

    ranks: NDArray[np.int64]
    axis: str
    """`tp`, `cp`, `ep`, `dp` or `pp`; it picks the ledger line of exposed time."""
    stream: str
    """The collective engine that carries these calls, in order, on each rank."""


@dataclass(frozen=True, eq=False)
class Collective:
    """One kind of call, and one row of the `collectives` table."""

    groups: ProcessGroups
    op: str
    """A collective's `op`, or `send` for pairs."""
    size_bytes: float
    purpose: str
    stage: int = 0
    algorithm: CallAlgorithm = "auto"


@dataclass(frozen=True, eq=False, slots=True)
class Compute:
    """Keep the rank busy for `seconds` at a healthy chip's speed."""

    seconds: float
    name: str


@dataclass(frozen=True, eq=False, slots=True)
class Communicate:
    """Run a collective and wait for it. `beside` computes from the moment that it starts."""

    collective: Collective
    beside: Compute | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Launch:
    """Queue a collective on its engine and go on."""

    collective: Collective
    tag: Hashable


@dataclass(frozen=True, eq=False, slots=True)
class Wait:
    """Wait for the latest `Launch` with this tag, and so for all before it on its stream.

    The tag may also be a `Send` itself.
    """

    tag: Hashable


@dataclass(frozen=True, eq=False, slots=True)
class Send:
    """Queue a send and go on. It never waits for its receive."""

    collective: Collective
    tag: Hashable = None


@dataclass(frozen=True, eq=False, slots=True)
class Receive:
    """Wait for the next send that has the same `ProcessGroups` and tag, whatever its size."""

    collective: Collective
    tag: Hashable = None


@dataclass(frozen=True, eq=False, slots=True)
class Sleep:
    """Do nothing until the clock reads `until_s`."""

    until_s: float


@dataclass(frozen=True, eq=False, slots=True)
class EndStep:
    """Wait, at no cost, for every rank of the job. This ends a row of the `steps` table."""


@dataclass(frozen=True, eq=False)
class Block:
    """Operations that recur together, such as a microbatch's pass through a stage.

    Blocks may nest. Within one, a stretch of `Compute` and `Communicate` can be fused, so a
    program is fast to replay when few other operations break its blocks up.
    """

    ops: tuple["Op", ...]

    @cached_property
    def tally(self) -> "Tally":
        return tally(self.ops)


@dataclass(frozen=True, eq=False, slots=True)
class Repeat:
    """Play a block several times. One that fuses whole costs no more to replay than once."""

    block: Block
    times: int


Op = Compute | Communicate | Launch | Wait | Send | Receive | Sleep | EndStep | Block | Repeat


@dataclass
class Tally:
    """The totals of some operations."""

    compute_s: float = 0.0
    calls: Counter[Collective] = field(default_factory=Counter)
    """How often each collective is called, or each send made."""
    launched: set[ProcessGroups] = field(default_factory=set)
    """The groups whose calls run in the background."""
    breaks: int = 0
    """The operations that cannot be fused."""


def tally(ops: Iterable[Op]) -> Tally:
    total = Tally()
    for op, times in Counter(ops).items():
        match op:
            case Compute():
                total.compute_s += op.seconds * times
            case Communicate():
                total.calls[op.collective] += times
                total.compute_s += op.beside.seconds * times if op.beside else 0.0
            case Block() | Repeat():
                inner = op.tally if isinstance(op, Block) else op.block.tally
                times *= 1 if isinstance(op, Block) else op.times
                total.compute_s += inner.compute_s * times
                total.calls.update({call: n * times for call, n in inner.calls.items()})
                total.launched |= inner.launched
                total.breaks += inner.breaks * times
            case Launch() | Send():
                total.calls[op.collective] += times
                total.launched.add(op.collective.groups)
                total.breaks += times
            case _:
                total.breaks += times
    return total


Clock = Callable[[], float]
"""Reads the simulated time in seconds."""


@dataclass(frozen=True, eq=False)
class Program:
    """What the ranks of one role do."""

    ops: Callable[[Clock], Iterable[Op]]
    """Called once for each cohort. A generator may read the clock to decide what comes next."""
    step: Tally
    """One step's totals. They may be estimates, but `calls` and `launched` must be complete."""
    step_ops: Sequence[Op] | None = None
    """One step's ops, if every step is the same and is known beforehand."""

    @staticmethod
    def repeating(step: Sequence[Op], steps: int) -> "Program":
        """`step`, followed by an `EndStep`, `steps` times."""
        ops = (*step, EndStep())
        return Program(lambda _: chain.from_iterable(repeat(ops, steps)), tally(ops), ops)


Row = Mapping[str, object]


@dataclass(frozen=True)
class Findings:
    """What a workload adds to the result, once the engine knows how long it took."""

    job: Row = field(default_factory=dict)
    """Columns of its row in `jobs`."""
    rows: Mapping[str, Sequence[Row]] = field(default_factory=dict)
    """Rows of other tables, by table, without their `job` column."""
    notes: Sequence[str] = ()
    """Sentences that whoever reads the result should know."""
    approximations: Mapping[str, str] = field(default_factory=dict)
    """The `detail` of each shortcut that its programs took, by `name`."""
    approximations_if_disturbed: Mapping[str, str] = field(default_factory=dict)
    """The same for those that matter only if links are shared or speeds change during the run."""


@dataclass(frozen=True, eq=False)
class Workload:
    """A job, ready to replay. Rank r runs on the job's chip r // ranks_per_chip."""

    programs: tuple[Program, ...]
    role: NDArray[np.int64]
    """For each rank, the index of its program."""
    replica_set: NDArray[np.int64]
    """For each rank, its replica set, counted from 0. They are alike, and are what gets banded."""
    findings: Callable[[float | None], Findings]
    """Takes the mean time of a step, or None if the job failed."""
    steps: int = 1
    micro_batches: int = 1
    """How many microbatches pass through the stages in a training step."""
    coupled: bool = False
    """Whether the replica sets wait for each other in every layer, as under ZeRO-3."""
    lockstep: bool = False
    """Whether its ranks only compute, and wait for each other at every instant."""
    may_run_ahead: bool = False
    """Whether a program may be read ahead of the others, as far as its receives allow. It must
    then launch nothing, and make collective calls only within its role."""
    interference: float = 0.0
    """The share of a rank's compute speed that a collective beside it takes while it runs."""
    exchange: Collective | None = None
    """Of an island: the call in which it meets the others. Its programs are then only `Launch` and
    `Wait` for that, and a `Repeat` for each run of steps."""
    exchanges: int = 0
    """How often it makes that call in all."""
    repeats_steps: bool = False
    """Whether a step that is like one already played is counted, and not played."""
