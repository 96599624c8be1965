"""A training step as one program for each pipeline stage."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain

import numpy as np

from sim.spec.cluster import Cluster
from sim.spec.training import TrainingJob
from sim.workloads.layout import AXIS, Circle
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
from sim.workloads.training.memory import check_fit, memory
from sim.workloads.training.passes import Call, Item, Passes, Work
from sim.workloads.training.schedules import Pass, Turn, turns
from sim.workloads.training.step import Step, settle


def training(job: TrainingJob, cluster: Cluster, chips: int) -> Workload:
    step = settle(job, cluster, chips)
    passes = Passes(step)
    stages = memory(step)
    if job.check_memory:
        check_fit(step, stages)
    layout, steps, sends = step.layout, step.steps or 1, _Sends(step)
    return Workload(
        tuple(
            Program.repeating(_Stage(passes, sends, stage).ops(), steps)
            for stage in range(layout.pp)
        ),
        role=layout.index("pp"),
        replica_set=layout.index("dp") // layout.unit_replicas,
        findings=lambda step_s: _findings(step, chips, stages, step_s),
        steps=steps,
        micro_batches=step.micro_batches,
        alternating=job.parallel.schedule != "gpipe" and step.virtual_stages == 1,
        coupled=job.parallel.zero >= 2,
        interference=step.software.interference,
    )


def _findings(
    step: Step, chips: int, stages: list[dict[str, float]], step_s: float | None
) -> Findings:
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
    return Findings(columns, {"memory": rows})


class _Sends:
    """The sends between stages, which the programs at both ends share."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self._groups: dict[tuple[int, int, Pass], ProcessGroups] = {}
        self._sends: dict[tuple[ProcessGroups, str], Collective] = {}

    def activations(self, source: int, target: int) -> Collective | None:
        """The send from one chunk to the next or the last, if it leaves a stage."""
        step, pp = self.step, self.step.layout.pp
        if pp == 1 or not 0 <= min(source, target) < len(step.chunks) - 1:
            return None
        job = step.job
        values = job.micro_batch * job.seq_len / step.layout.cp * job.model.hidden * step.cut.stream
        kind: Pass = "forward" if source < target else "backward"
        purpose = "activations" if source < target else "activation_gradients"
        return self._send(source % pp, target % pp, kind, values * step.job.value_bytes, purpose)

    def embedding(self, source: int, target: int) -> Collective:
        """Half of the exchange by which the two ends sum a tied embedding's gradient."""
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


class _Stage:
    """Writes one stage's program. Whatever recurs is built once."""

    def __init__(self, passes: Passes, sends: _Sends, stage: int) -> None:
        self.passes, self.step, self.sends, self.stage = passes, passes.step, sends, stage
        self._groups = cache(self._new_groups)
        self._collective = cache(self._new_collective)
        self._op = cache(self._new_op)
        self._layer = cache(self._new_layer)

    def ops(self) -> list[Op]:
        step, stage, passes = self.step, self.stage, self.passes
        order = turns(
            step.job.parallel.schedule,
            stage,
            step.layout.pp,
            step.virtual_stages,
            step.micro_batches,
        )
        usual = {turn: self._turn(turn, self._pass(turn)) for turn in set(order)}
        bodies = [usual[turn] for turn in order]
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
        self, buckets: dict[Circle, tuple[Call, int]], order: Sequence[Turn], bodies: list[list[Op]]
    ) -> Wait:
        """In each chunk's last pass, launch a bucket after the layer that fills it."""
        last = {turn: at for at, turn in enumerate(order) if turn[0] == self.passes.kinds[-1]}
        meter = _Meter(self.step, self.stage, buckets, whole=True)
        for turn in sorted(last, key=last.__getitem__):
            ops: list[Op] = []
            for layer, block in self._pass(turn):
                ops.append(block)
                ops += [Launch(self._collective(*call[:4]), "gradients") for call in meter(layer)]
            bodies[last[turn]] = self._framed(turn, ops)
        return Wait("gradients")

    def _prefetch_weights(
        self, buckets: dict[Circle, tuple[Call, int]], order: Sequence[Turn], bodies: list[list[Op]]
    ) -> list[Op]:
        """Launch every bucket at once. A layer's first forward pass waits for those it needs."""
        launches: list[Op] = []
        meter = _Meter(self.step, self.stage, buckets, whole=False)
        for chunk in range(self.step.virtual_stages):
            turn: Turn = ("forward", chunk)
            ops: list[Op] = []
            for layer, block in self._pass(turn):
                needed = meter(layer)
                for call in needed:
                    launches.append(Launch(self._collective(*call[:4]), len(launches)))
                ops += [Wait(len(launches) - 1), block] if needed else [block]
            bodies[order.index(turn)] = self._framed(turn, ops)
        return launches

    def _blocking(self, buckets: dict[Circle, tuple[Call, int]]) -> list[Op]:
        return [Block((self._op(call),) * count) for call, count in buckets.values()]

    def _tied_exchange(self) -> list[Op]:
        other = self.step.layout.pp - 1 - self.stage
        if not self.step.tied or min(self.stage, other) > 0 or other == self.stage:
            return []
        return [
            Send(self.sends.embedding(self.stage, other), "embedding"),
            Receive(self.sends.embedding(other, self.stage), "embedding"),
        ]

    def _index(self, turn: Turn) -> int:
        return turn[1] * self.step.layout.pp + self.stage

    def _pass(self, turn: Turn) -> list[tuple[Layer, Block]]:
        layers = self.passes.chunk(self._index(turn), turn[0])
        return [(layer, self._layer(items)) for layer, items in layers]

    def _turn(self, turn: Turn, layers: Iterable[tuple[Layer, Block]]) -> list[Op]:
        return self._framed(turn, [block for _, block in layers])

    def _framed(self, turn: Turn, ops: list[Op]) -> list[Op]:
        """A pass, between the receive that it waits for and the send of its result."""
        body: list[Op] = [Block(tuple(ops))] if ops else []
        if turn[0] == "weights":
            return body
        index, way = self._index(turn), 1 if turn[0] == "forward" else -1
        if arriving := self.sends.activations(index - way, index):
            body.insert(0, Receive(arriving, index))
        if leaving := self.sends.activations(index, index + way):
            body.append(Send(leaving, index + way))
        return body

    def _new_layer(self, items: tuple[Item, ...]) -> Block:
        return Block(tuple(self._op(i) for i in items if isinstance(i, Call) or i.seconds))

    def _new_op(self, item: Item) -> Op:
        if isinstance(item, Work):
            return Compute(*item)
        beside = Compute(*item.beside) if item.beside and item.beside.seconds else None
        return Communicate(self._collective(*item[:4]), beside)

    def _new_collective(self, circle: Circle, op: str, size: float, purpose: str) -> Collective:
        algorithm = self.step.job.algorithms.get(AXIS[circle], "auto")
        return Collective(self._groups(circle), op, size, purpose, self.stage, algorithm)

    def _new_groups(self, circle: Circle) -> ProcessGroups:
        return ProcessGroups(
            self.step.layout.groups(circle, self.stage), AXIS[circle], AXIS[circle]
        )


class _Meter:
    """Told of a stage's layers in turn, gives the buckets that each completes or, if not `whole`,
    reaches into."""

    def __init__(
        self, step: Step, stage: int, buckets: dict[Circle, tuple[Call, int]], *, whole: bool
    ) -> None:
        self.step, self.buckets, self.whole = step, buckets, whole
        self.totals = step.stage_parameters[stage]
        self.seen: Counter[Circle] = Counter()

    def __call__(self, layer: Layer) -> list[Call]:
        before = list(self._counts())
        self.seen.update(self.step.held(layer))
        calls = (call for call, _ in self.buckets.values())
        due = zip(calls, before, self._counts(), strict=True)
        return [call for call, old, new in due for _ in range(new - old)]

    def _counts(self) -> Iterator[int]:
        for circle, (_, count) in self.buckets.items():
            full, part = divmod(self.seen[circle] * count, self.totals[circle])
            yield full + (part > 0 and not self.whole)
