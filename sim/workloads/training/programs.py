"""A training step as one program for each pipeline stage."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain

import numpy as np

from sim.spec.cluster import Cluster
from sim.spec.training import TrainingJob
from sim.workloads.layout import AXIS, GroupKind
from sim.workloads.models.shapes import Layer, forward_flops, parameters
from sim.workloads.program import (
    Block,
    Collective,
    Communicate,
    Compute,
    Findings,
    Launch,
    Op,
    ProcessGroups,
    Program,
    Receive,
    Send,
    Wait,
    Workload,
)
from sim.workloads.training.memory import check_fit, gib, memory, rank_capacity
from sim.workloads.training.passes import Passes, PlannedCall, PlannedCompute, PlannedOp
from sim.workloads.training.schedules import ChunkPass, Pass, pass_order
from sim.workloads.training.step import Step, settle


def training(job: TrainingJob, cluster: Cluster, chips: int) -> Workload:
    """The workload of a training job: a rank's role is its pipeline stage."""
    step = settle(job, cluster, chips)
    passes = Passes(step)
    stages = memory(step)
    if job.check_memory:
        check_fit(step, stages)
    layout, steps, sends = step.layout, step.steps or 1, _PipelineSends(step)
    return Workload(
        tuple(
            Program.repeating(_ProgramWriter(passes, sends, stage).ops(), steps)
            for stage in range(layout.pp)
        ),
        role=layout.index("pp"),
        replica_set=layout.index("dp") // layout.replicas_per_set,
        findings=lambda step_s: _findings(passes, chips, stages, step_s),
        steps=steps,
        micro_batches=step.micro_batches,
        alternating=job.parallel.schedule != "gpipe" and step.virtual_stages == 1,
        coupled=job.parallel.zero >= 2,
        interference=step.software.interference,
    )


def _findings(
    passes: Passes, chips: int, stages: list[dict[str, float]], step_s: float | None
) -> Findings:
    step = passes.step
    job, cluster = step.job, step.cluster
    flops = 3 * forward_flops(job.model, job.seq_len) * step.global_batch
    columns = {
        "parameters": parameters(job.model),
        "flops_per_step": flops,
        "memory_bytes": max(sum(parts.values()) for parts in stages),
        "layout": step.layout.describe(
            cluster.ranks_per_chip,
            cluster.node_chips,
            cluster.domain_chips,
            packed=job.placement == "packed",
        ),
    }
    if step_s:
        columns["mfu"] = flops / (step_s * chips * cluster.chip.flops[job.precision])
        columns["tokens_per_s"] = step.tokens / step_s
    rows = [
        {"stage": stage, "part": part, "size_bytes": size}
        for stage, parts in enumerate(stages)
        for part, size in parts.items()
    ]
    return Findings(columns, {"memory": rows}, memory_notes(step, stages), passes.approximations())


def memory_notes(step: Step, stages: list[dict[str, float]]) -> list[str]:
    """A warning if the job does not fit in memory, which `check_memory: false` allows."""
    needed, capacity = max(sum(parts.values()) for parts in stages), rank_capacity(step)
    if needed <= capacity:
        return []
    return [
        f'Job "{step.job.name}" does not fit in memory: a rank needs {gib(needed)} and has '
        f"{gib(capacity)}. It ran only because of `check_memory: false`."
    ]


class _PipelineSends:
    """The sends between stages. The sender's and the receiver's programs need the same objects."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self._groups: dict[tuple[int, int, Pass], ProcessGroups] = {}
        self._sends: dict[tuple[ProcessGroups, str], Collective] = {}

    def activations(self, source: int, target: int) -> Collective | None:
        """The send between two adjacent chunks. None without a pipeline, or past either end."""
        step, pp = self.step, self.step.layout.pp
        if pp == 1 or not 0 <= min(source, target) < len(step.chunks) - 1:
            return None
        job = step.job
        values = job.micro_batch * job.seq_len / step.layout.cp * job.model.hidden * step.cut.stream
        kind: Pass = "forward" if source < target else "backward"
        purpose = "activations" if source < target else "activation_gradients"
        return self._send(source % pp, target % pp, kind, values * step.job.value_bytes, purpose)

    def embedding(self, source: int, target: int) -> Collective:
        """One direction of the exchange that sums a tied embedding's gradient over both ends."""
        step = self.step
        size = step.tied * step.gradient_bytes
        size /= step.layout.sizes["dp"] if step.job.parallel.zero >= 2 else 1
        kind: Pass = "forward" if source < target else "backward"
        return self._send(source, target, kind, size, "tied_embedding")

    def _send(self, source: int, target: int, kind: Pass, size: float, purpose: str) -> Collective:
        if (source, target, kind) not in self._groups:
            pairs = np.stack([self.step.layout.stage_ranks(end) for end in (source, target)], 1)
            self._groups[source, target, kind] = ProcessGroups(pairs, "pp", f"pp_{kind}")
        groups = self._groups[source, target, kind]
        send = Collective(groups, "send", size, purpose, source)
        return self._sends.setdefault((groups, purpose), send)


class _ProgramWriter:
    """Writes one stage's program. Ops that recur are one object, so the engine fuses them once."""

    def __init__(self, passes: Passes, sends: _PipelineSends, stage: int) -> None:
        self.passes, self.step, self.sends, self.stage = passes, passes.step, sends, stage
        self._groups = cache(self._new_groups)
        self._collective = cache(self._new_collective)
        self._op = cache(self._new_op)
        self._layer = cache(self._new_layer)

    def ops(self) -> list[Op]:
        """One step: any weight prefetch, the schedule's passes, gradient sync, the optimiser."""
        step, stage, passes = self.step, self.stage, self.passes
        order = pass_order(
            step.job.parallel.schedule,
            stage,
            step.layout.pp,
            step.virtual_stages,
            step.micro_batches,
        )
        plain = {
            chunk_pass: self._plain_pass(chunk_pass, self._layer_blocks(chunk_pass))
            for chunk_pass in set(order)
        }
        bodies = [plain[chunk_pass] for chunk_pass in order]
        gradients, weights = passes.gradient_buckets(stage), passes.weight_buckets(stage)
        opening: list[Op] = []
        closing = self._tied_exchange()
        if gradients and step.overlap_gradients:
            closing.append(self._launch_gradients(gradients, order, bodies))
        else:
            closing += self._blocking(gradients)
        closing.append(self._op(passes.optimiser(stage)))
        if weights and step.prefetch:
            opening = self._prefetch_weights(weights, order, bodies)
        else:
            closing += self._blocking(weights)
        return [*opening, *chain.from_iterable(bodies), *closing]

    def _launch_gradients(
        self,
        buckets: dict[GroupKind, tuple[PlannedCall, int]],
        order: Sequence[ChunkPass],
        bodies: list[list[Op]],
    ) -> Wait:
        """Rewrite each chunk's last pass in `bodies` to launch gradient buckets as they fill.

        Returns the wait for all of them.
        """
        last = {
            chunk_pass: at
            for at, chunk_pass in enumerate(order)
            if chunk_pass[0] == self.passes.kinds[-1]
        }
        due_buckets = _BucketCounter(self.step, self.stage, buckets, completed=True)
        for chunk_pass in sorted(last, key=last.__getitem__):
            ops: list[Op] = []
            for layer, block in self._layer_blocks(chunk_pass):
                ops.append(block)
                ops += [
                    Launch(self._collective(*call[:4]), "gradients") for call in due_buckets(layer)
                ]
            bodies[last[chunk_pass]] = self._with_transfers(chunk_pass, ops)
        return Wait("gradients")

    def _prefetch_weights(
        self,
        buckets: dict[GroupKind, tuple[PlannedCall, int]],
        order: Sequence[ChunkPass],
        bodies: list[list[Op]],
    ) -> list[Op]:
        """Rewrite each chunk's first pass in `bodies` to wait for the weights that a layer needs.

        Returns the launches of all the buckets, which open the step.
        """
        launches: list[Op] = []
        due_buckets = _BucketCounter(self.step, self.stage, buckets, completed=False)
        for chunk in range(self.step.virtual_stages):
            chunk_pass: ChunkPass = ("forward", chunk)
            ops: list[Op] = []
            for layer, block in self._layer_blocks(chunk_pass):
                needed = due_buckets(layer)
                for call in needed:
                    launches.append(Launch(self._collective(*call[:4]), len(launches)))
                ops += [Wait(len(launches) - 1), block] if needed else [block]
            bodies[order.index(chunk_pass)] = self._with_transfers(chunk_pass, ops)
        return launches

    def _blocking(self, buckets: dict[GroupKind, tuple[PlannedCall, int]]) -> list[Op]:
        return [Block((self._op(call),) * count) for call, count in buckets.values()]

    def _tied_exchange(self) -> list[Op]:
        other = self.step.layout.pp - 1 - self.stage
        if not self.step.tied or min(self.stage, other) > 0 or other == self.stage:
            return []
        return [
            Send(self.sends.embedding(self.stage, other), "embedding"),
            Receive(self.sends.embedding(other, self.stage), "embedding"),
        ]

    def _chunk_index(self, chunk_pass: ChunkPass) -> int:
        """The chunk's index in the whole model."""
        return chunk_pass[1] * self.step.layout.pp + self.stage

    def _layer_blocks(self, chunk_pass: ChunkPass) -> list[tuple[Layer, Block]]:
        layers = self.passes.chunk(self._chunk_index(chunk_pass), chunk_pass[0])
        return [(layer, self._layer(planned)) for layer, planned in layers]

    def _plain_pass(self, chunk_pass: ChunkPass, layers: Iterable[tuple[Layer, Block]]) -> list[Op]:
        return self._with_transfers(chunk_pass, [block for _, block in layers])

    def _with_transfers(self, chunk_pass: ChunkPass, ops: list[Op]) -> list[Op]:
        """A pass's ops, between the receive of its input and the send of its output."""
        body: list[Op] = [Block(tuple(ops))] if ops else []
        if chunk_pass[0] == "weights":
            return body
        index, direction = self._chunk_index(chunk_pass), 1 if chunk_pass[0] == "forward" else -1
        if arriving := self.sends.activations(index - direction, index):
            body.insert(0, Receive(arriving, index))
        if leaving := self.sends.activations(index, index + direction):
            body.append(Send(leaving, index + direction))
        return body

    def _new_layer(self, planned: tuple[PlannedOp, ...]) -> Block:
        return Block(
            tuple(self._op(op) for op in planned if isinstance(op, PlannedCall) or op.seconds)
        )

    def _new_op(self, planned: PlannedOp) -> Op:
        if isinstance(planned, PlannedCompute):
            return Compute(*planned)
        beside = Compute(*planned.beside) if planned.beside and planned.beside.seconds else None
        return Communicate(self._collective(*planned[:4]), beside)

    def _new_collective(self, group: GroupKind, op: str, size: float, purpose: str) -> Collective:
        algorithm = self.step.job.algorithms.get(AXIS[group], "auto")
        return Collective(self._groups(group), op, size, purpose, self.stage, algorithm)

    def _new_groups(self, group: GroupKind) -> ProcessGroups:
        return ProcessGroups(self.step.layout.groups(group, self.stage), AXIS[group], AXIS[group])


class _BucketCounter:
    """Called with a stage's layers in order, returns the buckets' calls that each makes due.

    With `completed`, a bucket is due at the layer that fills it, as gradients are. Otherwise it is
    due at the first layer that needs any of it, as weights are.
    """

    def __init__(
        self,
        step: Step,
        stage: int,
        buckets: dict[GroupKind, tuple[PlannedCall, int]],
        *,
        completed: bool,
    ) -> None:
        self.step, self.buckets, self.completed = step, buckets, completed
        self.totals = step.stage_parameters[stage]
        self.seen: Counter[GroupKind] = Counter()

    def __call__(self, layer: Layer) -> list[PlannedCall]:
        before = list(self._counts())
        self.seen.update(self.step.held(layer))
        calls = (call for call, _ in self.buckets.values())
        due = zip(calls, before, self._counts(), strict=True)
        return [call for call, old, new in due for _ in range(new - old)]

    def _counts(self) -> Iterator[int]:
        for group, (_, count) in self.buckets.items():
            full, part = divmod(self.seen[group] * count, self.totals[group])
            yield full + (part > 0 and not self.completed)
