"""A training step as one program for each pipeline stage."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain

from sim.spec.cluster import Cluster
from sim.spec.training import TrainingJob
from sim.workloads.layout import GroupKind
from sim.workloads.models.shapes import Layer, forward_flops, parameters
from sim.workloads.program import (
    Block,
    Findings,
    Launch,
    Op,
    Program,
    Receive,
    Send,
    Wait,
    Workload,
)
from sim.workloads.training.memory import check_fit, gib, memory, rank_capacity
from sim.workloads.training.ops import PipelineSends, StageGroups, StageOps
from sim.workloads.training.passes import Passes, PlannedCall, in_pass_order
from sim.workloads.training.schedules import ChunkPass, pass_order
from sim.workloads.training.step import Step, settle


def training(job: TrainingJob, cluster: Cluster, chips: int) -> Workload:
    """The workload of a training job: a rank's role is its pipeline stage."""
    step = settle(job, cluster, chips)
    passes = Passes(step)
    stages = memory(step)
    if job.check_memory:
        check_fit(step, stages)
    layout, steps = step.layout, step.steps or 1
    return Workload(
        tuple(Program.repeating(ops, steps) for ops in step_ops(passes, StageGroups(layout))),
        role=layout.index("pp"),
        replica_set=layout.index("dp", layout.replicas_per_set),
        findings=lambda step_s: _findings(passes, chips, stages, step_s),
        steps=steps,
        micro_batches=step.micro_batches,
        coupled=job.parallel.zero >= 2,
        interference=step.software.interference,
    )


def step_ops(passes: Passes, groups: StageGroups) -> list[list[Op]]:
    """Each stage's ops in one step."""
    sends = PipelineSends(passes.step, groups)
    ops_of = cache(lambda stage: StageOps(passes, groups, stage))
    return [
        _ProgramWriter(passes, ops_of(groups.stand_in(stage)), sends, stage).ops()
        for stage in range(passes.step.layout.pp)
    ]


def last_ops(passes: Passes, groups: StageGroups, made: StageOps) -> list[Op]:
    """The end of the first stage's step: its last pass and what follows, without their sends."""
    return _ProgramWriter(passes, made, PipelineSends(passes.step, groups), 0).last_ops()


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


class _ProgramWriter:
    """Writes one stage's program."""

    def __init__(self, passes: Passes, made: StageOps, sends: PipelineSends, stage: int) -> None:
        self.passes, self.step, self.stage = passes, passes.step, stage
        self.made, self.sends = made, sends

    def ops(self) -> list[Op]:
        """One step: any weight prefetch, the schedule's passes, gradient sync, the optimiser."""
        step, stage = self.step, self.stage
        order = pass_order(
            step.job.parallel.schedule,
            stage,
            step.layout.pp,
            step.virtual_stages,
            step.micro_batches,
        )
        plain = {x: self._with_transfers(x, self._block(x)) for x in set(order)}
        bodies = [plain[chunk_pass] for chunk_pass in order]
        opening: list[Op] = []
        closing = self._tied_exchange() + self._closing(order, bodies)
        if step.prefetch and (weights := self.passes.weight_buckets(stage)):
            opening = self._prefetch_weights(weights, order, bodies)
        return [*opening, *chain.from_iterable(bodies), *closing]

    def last_ops(self) -> list[Op]:
        kind = self.passes.kinds[-1]
        order = [(kind, chunk) for chunk in reversed(range(self.step.virtual_stages))]
        bodies: list[list[Op]] = [[self._block(order[-1])] for _ in order]
        closing = self._closing(order, bodies)
        blocks = [op for op in bodies[-1] if isinstance(op, Block)]
        launches = any(isinstance(op, Launch) for block in blocks for op in block.ops)
        return [*blocks, *(op for op in closing if launches or not isinstance(op, Wait))]

    def _closing(self, order: Sequence[ChunkPass], bodies: list[list[Op]]) -> list[Op]:
        """What follows the last pass: the gradients' sync, the optimiser, the weights' gather."""
        step, stage, passes = self.step, self.stage, self.passes
        closing: list[Op] = []
        if (gradients := passes.gradient_buckets(stage)) and step.overlap_gradients:
            closing.append(self._launch_gradients(gradients, order, bodies))
        else:
            closing += self._blocking(gradients)
        closing.append(self.made.op(passes.optimiser(stage)))
        return closing if step.prefetch else closing + self._blocking(passes.weight_buckets(stage))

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
                    Launch(self.made.collective(call), "gradients") for call in due_buckets(layer)
                ]
            bodies[last[chunk_pass]] = self._with_transfers(chunk_pass, Block(tuple(ops)))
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
                    launches.append(Launch(self.made.collective(call), len(launches)))
                ops += [Wait(len(launches) - 1), block] if needed else [block]
            bodies[order.index(chunk_pass)] = self._with_transfers(chunk_pass, Block(tuple(ops)))
        return launches

    def _blocking(self, buckets: dict[GroupKind, tuple[PlannedCall, int]]) -> list[Op]:
        return [Block((self.made.op(call),) * count) for call, count in buckets.values()]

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

    def _layers(self, chunk_pass: ChunkPass) -> tuple[Layer, ...]:
        return self.step.chunks[self._chunk_index(chunk_pass)]

    def _layer_blocks(self, chunk_pass: ChunkPass) -> Iterator[tuple[Layer, Op]]:
        layers = in_pass_order(self._layers(chunk_pass), chunk_pass[0])
        return zip(layers, self._block(chunk_pass).ops, strict=True)

    def _block(self, chunk_pass: ChunkPass) -> Block:
        return self.made.chunk(self._layers(chunk_pass), chunk_pass[0])

    def _with_transfers(self, chunk_pass: ChunkPass, block: Block) -> list[Op]:
        """A pass's block, between the receive of its input and the send of its output."""
        body: list[Op] = [block] if block.ops else []
        if chunk_pass[0] == "weights":
            return body
        index, direction = self._chunk_index(chunk_pass), 1 if chunk_pass[0] == "forward" else -1
        if arriving := self.sends.activations(index - direction, index):
            body.insert(0, Receive(arriving, index))
        if leaving := self.sends.activations(index, index + direction):
            body.append(Send(leaving, index + direction))
        return body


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
        self.seen, self.made = dict.fromkeys(buckets, 0), dict.fromkeys(buckets, 0)

    def __call__(self, layer: Layer) -> list[PlannedCall]:
        held, due = self.step.held(layer), []
        for group, (call, count) in self.buckets.items():
            self.seen[group] += held.get(group, 0)
            full, part = divmod(self.seen[group] * count, self.totals[group])
            reached = full + (part > 0 and not self.completed)
            due += [call] * (reached - self.made[group])
            self.made[group] = reached
        return due
