"""A training step as one program for each pipeline stage."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain

from sim.spec.cluster import Cluster
from sim.spec.training import TrainingJob
from sim.workloads.memory import fullest_bytes, gib, memory_rows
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
from sim.workloads.training.confidence import step_range
from sim.workloads.training.dispatch import dispatch_notes
from sim.workloads.training.memory import check_fit, memory
from sim.workloads.training.ops import PipelineSends, StageGroups, StageOps
from sim.workloads.training.passes import Buckets, LayersPass, Passes, in_pass_order
from sim.workloads.training.planned import PlannedCall
from sim.workloads.training.schedules import ChunkPass, Turn, turns
from sim.workloads.training.step import Step, settle

_CONVERGENCE = (
    "Convergence is not modelled: islands may need more tokens than synchronous training for the "
    "same loss."
)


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
        coupled=job.parallel.zero >= 2 and not layout.shard,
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
        "memory_bytes": fullest_bytes(stages),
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
        if factors := step_range(passes, chips):
            columns["step_time_low_s"], columns["step_time_high_s"] = (step_s * x for x in factors)
    rows = {"memory": memory_rows(stages)}
    return Findings(columns, rows, step_notes(step, stages), passes.approximations())


def step_notes(step: Step, stages: list[dict[str, float]]) -> list[str]:
    notes = _memory_notes(step, stages) + dispatch_notes(step.job, step.software)
    return notes + [_CONVERGENCE] * bool(step.job.islands)


def _memory_notes(step: Step, stages: list[dict[str, float]]) -> list[str]:
    """A warning if the job does not fit in memory, which `check_memory: false` allows."""
    needed, capacity = fullest_bytes(stages), step.cluster.rank_memory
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
        self._chunks = self.step.pipeline.chunks_of(stage)

    def ops(self) -> list[Op]:
        """One step: any weight prefetch, the schedule's passes, gradient sync, the optimiser."""
        order = turns(self.step.pipeline, self.stage)
        plain = {turn: self._with_transfers(turn, self._block(turn)) for turn in set(order)}
        bodies = [plain[turn] for turn in order]
        opening: list[Op] = []
        closing = self._tied_exchange() + self._closing(order, bodies)
        if self.step.prefetch and (weights := self.passes.weight_buckets(self.stage)):
            opening = self._prefetch_weights(weights, order, bodies)
        return [*opening, *chain.from_iterable(bodies), *closing]

    def last_ops(self) -> list[Op]:
        pipeline = self.step.pipeline
        kind = pipeline.ways[-1][-1]
        order: list[Turn] = [((kind, chunk),) for chunk in reversed(range(pipeline.chunks))]
        bodies: list[list[Op]] = [[self._block(order[-1])] for _ in order]
        closing = self._closing(order, bodies)
        blocks = [op for op in bodies[-1] if isinstance(op, Block)]
        ops = chain(*(block.ops for block in blocks), closing)
        tags = {op.tag for op in ops if isinstance(op, Launch)}
        return [*blocks, *(op for op in closing if not isinstance(op, Wait) or op.tag in tags)]

    def _closing(self, order: Sequence[Turn], bodies: list[list[Op]]) -> list[Op]:
        """What follows the last pass: the gradients' sync, the optimiser, the weights' gather."""
        step, stage, passes = self.step, self.stage, self.passes
        gradients, shards = passes.gradient_buckets(stage), passes.shard_buckets(stage)
        if (gradients or shards) and step.overlap_gradients:
            closing = self._launch_gradients(gradients, shards, order, bodies)
        else:
            closing = self._blocking(gradients) + self._blocking(shards)
        closing += map(self.made.op, passes.optimiser(stage))
        return closing if step.prefetch else closing + self._blocking(passes.weight_buckets(stage))

    def _launch_gradients(
        self, gradients: Buckets, shards: Buckets, order: Sequence[Turn], bodies: list[list[Op]]
    ) -> list[Op]:
        """Rewrite each chunk's last pass in `bodies` to launch gradient buckets as they fill.

        The buckets of `shards` follow a layer later, which gives the shard group the time to
        reduce them. Returns the ops that finish both. No chunk's last pass is one of a pair.
        """
        last = {
            x: at for at, ((kind, x), *_) in enumerate(order) if kind in ("backward", "weights")
        }
        due_gradients, due_shards = (
            _BucketCounter(self.step, self.stage, x, completed=True) for x in (gradients, shards)
        )
        reducing: list[PlannedCall] = []
        for at in sorted(last.values()):
            ops: list[Op] = []
            launched: list[PlannedCall] = []
            for layer, block in self._layer_blocks(order[at]):
                ops += [*self.made.stall(launched if block.ops else ()), block]
                filled = due_gradients(layer)
                ops += self._launches(filled, "gradients") + self._launches(reducing, "shards")
                launched, reducing = filled + reducing, due_shards(layer)
            bodies[at] = self._with_transfers(order[at], Block(tuple(ops)))
        closing: list[Op] = [Wait("gradients")] * bool(gradients)
        return closing + self._launches(reducing, "shards") + [Wait("shards")] * bool(shards)

    def _launches(self, calls: list[PlannedCall], tag: str) -> list[Op]:
        return [Launch(self.made.collective(call), tag) for call in calls]

    def _prefetch_weights(
        self, buckets: Buckets, order: Sequence[Turn], bodies: list[list[Op]]
    ) -> list[Op]:
        """Rewrite each chunk's first pass in `bodies` to wait for the weights that a layer needs.

        Returns the launches of all the buckets, which open the step.
        """
        launches: list[Op] = []
        due_buckets = _BucketCounter(self.step, self.stage, buckets, completed=False)
        for chunk in range(self.step.pipeline.chunks):
            turn: Turn = (("forward", chunk),)
            ops: list[Op] = []
            for layer, block in self._layer_blocks(turn):
                needed = due_buckets(layer)
                for call in needed:
                    launches.append(Launch(self.made.collective(call), len(launches)))
                if needed:  # the first buckets arrive before any kernel runs
                    ops += self.made.stall(needed) if len(launches) > len(needed) else []
                    ops.append(Wait(len(launches) - 1))
                ops.append(block)
            bodies[order.index(turn)] = self._with_transfers(turn, Block(tuple(ops)))
        return launches

    def _blocking(self, buckets: Buckets) -> list[Op]:
        return [Block((self.made.op(call),) * count) for call, count in buckets.values()]

    def _tied_exchange(self) -> list[Op]:
        last = self.step.head_stage
        if not (self.step.tied and last and self.stage in (0, last)):
            return []
        other = last - self.stage
        return [
            Send(self.sends.embedding(self.stage, other), "embedding"),
            Receive(self.sends.embedding(other, self.stage), "embedding"),
        ]

    def _layers(self, chunk_pass: ChunkPass) -> LayersPass:
        kind, chunk = chunk_pass
        return self.step.chunks[self._chunks[chunk]], kind

    def _layer_blocks(self, turn: Turn) -> Iterator[tuple[Layer, Block]]:
        """Of a turn that has one pass."""
        blocks = (op for op in self._block(turn).ops if isinstance(op, Block))
        return zip(in_pass_order(*self._layers(*turn)), blocks, strict=True)

    def _block(self, turn: Turn) -> Block:
        first, *paired = map(self._layers, turn)
        return self.made.pair(first, *paired) if paired else self.made.chunk(*first)

    def _with_transfers(self, turn: Turn, block: Block) -> list[Op]:
        """A turn's block, between the receives of its inputs and the sends of its outputs."""
        body: list[Op] = [block] if block.ops else []
        for kind, chunk in (x for x in turn if x[0] != "weights"):
            index, direction = self._chunks[chunk], 1 if kind == "forward" else -1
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

    def __init__(self, step: Step, stage: int, buckets: Buckets, *, completed: bool) -> None:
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
