"""Times that no replay of a layout can beat, from the cheapest to work out to the tightest.

All follow the first rank of each stage, and give every collective the fabric to itself.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property

from sim.collectives.planner import Planner
from sim.engine.placement import place
from sim.fabric.arrays import Ints
from sim.fabric.health import chip_speeds
from sim.fabric.routing.symmetry import shapes
from sim.fabric.topology import Fabric
from sim.spec.library import Algorithm
from sim.spec.scenario import Scenario
from sim.spec.training import TrainingJob
from sim.studies.plan.space import Candidate
from sim.workloads.build import workload
from sim.workloads.layout import AXIS, GroupKind, Layout
from sim.workloads.program import (
    Block,
    Collective,
    Communicate,
    Compute,
    Launch,
    Op,
    Receive,
    Send,
    Wait,
)
from sim.workloads.training.passes import Passes, PlannedCompute
from sim.workloads.training.sizing import Price, least_step_time
from sim.workloads.training.step import Step, settle


class Bounds:
    """Lower bounds on the step time of a job's layouts, in its place in a replay.

    The fabric is built on first use, as `computing` alone dismisses most numbers of chips.
    """

    def __init__(self, scenario: Scenario, index: int, job: TrainingJob) -> None:
        self._scenario, self._index, self._job = scenario, index, job
        self._cluster = cluster = scenario.cluster
        self._chips = scenario.jobs[index].chips_held(cluster.chips)
        self.ranks = self._chips * cluster.ranks_per_chip
        self._speeds = chip_speeds(cluster.chips, scenario.variation, scenario.seed)
        self._top_speed = max(float(self._speeds.max()), 1.0)
        software = job.software or cluster.software
        # What is taken out depends on more than a family has in common, and only ever adds time.
        unhindered = software.model_copy(update={"thrashing": 0.0, "host_time_per_peer": 0.0})
        self._unhindered = job.model_copy(update={"software": unhindered})
        self._models: dict[int, Ints] = {}
        self._shapes: dict[tuple[Layout, int, GroupKind], int] = {}
        self._prices: dict[Hashable, float] = {}

    @cached_property
    def _planner(self) -> Planner:
        return Planner(Fabric(self._cluster))

    @cached_property
    def _endpoints(self) -> Ints:
        fabric, scenario = self._planner.fabric, self._scenario
        return fabric.endpoints(place(fabric, scenario.jobs, scenario.seed)[self._index])

    def step(self, layout: Candidate) -> Step:
        return settle(layout.applied(self._job), self._cluster, self._chips)

    def computing(self, family: Candidate, known: dict[Hashable, float]) -> float:
        """A family's compute, spread evenly over the stages."""
        expert_tp = math.gcd(family.tp, family.dp * family.tp * family.cp // family.ep)
        key = (family.tp, family.cp, family.ep, expert_tp, family.micro_batch, family.recompute)
        if key not in known:
            step = self._lightest(family)
            steady = replace(step, software=step.software.model_copy(update={"jitter": 0.0}))
            known[key] = _through_the_model(steady, lambda *_: 0.0)
        return self._spread(family, known[key]) / self._top_speed

    def exchanging(self, family: Candidate) -> float:
        """The same, with the collectives inside its layers as on the best-placed stage."""
        step = self._lightest(family)
        price = self._price(step)

        @cache
        def stages(circle: GroupKind) -> Iterable[int]:
            return {self._shape(step.layout, x, circle): x for x in range(family.pp)}.values()

        def least(_: int, circle: GroupKind, op: str, size_bytes: float) -> float:
            return min(price(stage, circle, op, size_bytes) for stage in stages(circle))

        return self._spread(family, _through_the_model(step, least)) / self._fastest(step)

    def pipelined(self, layout: Candidate) -> float:
        """`staged`, under whichever stage of ZeRO: as if keeping the replicas alike were free."""
        job = layout._replace(zero=1).applied(self._unhindered)
        step = settle(job, self._cluster, self._chips)
        price = self._price(step)

        def inside(stage: int, circle: GroupKind, op: str, size_bytes: float) -> float:
            return 0.0 if AXIS[circle] == "dp" else price(stage, circle, op, size_bytes)

        # Later stages of ZeRO have fewer gradients to clear, so the optimiser does not count.
        optimiser = max(x.seconds for x in map(Passes(step).optimiser, range(layout.pp)))
        return (least_step_time(step, inside) - optimiser) / self._fastest(step)

    def staged(self, step: Step) -> float:
        """The busiest stage's work and collectives, with the pipeline's filling and draining."""
        return least_step_time(step, self._price(step)) / self._fastest(step)

    def critical_path(self, step: Step) -> float:
        """The longest chain of operations that wait for each other."""
        built = workload(step.job, self._cluster, self._chips)

        @cache
        def flight(call: Collective) -> float:
            shape = self._shape_of(call.groups.ranks[0])
            return self._alone(shape, call.op, call.size_bytes, call.algorithm)

        programs = [program.ops(lambda: 0.0) for program in built.programs]
        return _longest_chain(programs, flight, built.interference) / self._fastest(step)

    def _lightest(self, family: Candidate) -> Step:
        job = family.applied(self._unhindered)
        job = job.model_copy(update={"parallel": job.parallel.model_copy(update={"split": "even"})})
        return settle(job, self._cluster, self._chips)

    def _spread(self, family: Candidate, seconds: float) -> float:
        """Every microbatch passes through the whole model, and one alone has no help in that."""
        alone = 0.0 if self._job.parallel.schedule == "zero_bubble" else 1.0
        return seconds * max(family.micro_batches(self._job) / family.pp, alone)

    def _fastest(self, step: Step) -> float:
        """The most by which `variation` can hasten the ranks that are followed."""
        if self._top_speed == 1:
            return 1.0
        firsts = [step.layout.groups("tp", x, first=True)[0, 0] for x in range(step.layout.pp)]
        chips = self._planner.fabric.chip_of(self._endpoints[firsts])
        return max(float(self._speeds[chips].max()), 1.0)

    def _price(self, step: Step) -> Price:
        def price(stage: int, circle: GroupKind, op: str, size_bytes: float) -> float:
            algorithm = step.job.algorithms.get(AXIS[circle], "auto")
            return self._alone(self._shape(step.layout, stage, circle), op, size_bytes, algorithm)

        return cache(price)

    def _shape(self, layout: Layout, stage: int, circle: GroupKind) -> int:
        key = (layout, stage, circle)
        if key not in self._shapes:
            self._shapes[key] = self._shape_of(layout.groups(circle, stage, first=True)[0])
        return self._shapes[key]

    def _shape_of(self, ranks: Ints) -> int:
        group = self._endpoints[ranks]
        shape = int(shapes(self._planner.fabric, group[None])[0])
        self._models.setdefault(shape, group)
        return shape

    def _alone(self, shape: int, op: str, size_bytes: float, algorithm: Algorithm) -> float:
        key = (shape, op, size_bytes, str(algorithm))
        if key not in self._prices:
            planner, group = self._planner, self._models[shape]
            flows = planner.flows(planner.choose(op, size_bytes, algorithm, group), group)
            self._prices[key] = planner.terms(flows, size_bytes).time_s
        return self._prices[key]


def _through_the_model(step: Step, price: Price) -> float:
    """One microbatch's passes through every layer."""
    passes, total = Passes(step), 0.0
    for layer, times in sum(step.chunk_counts, Counter()).items():
        for item in (item for kind in passes.kinds for item in passes.layer(layer, kind)):
            if isinstance(item, PlannedCompute):
                total += times * item.seconds
            else:
                total += times * max(price(0, *item[:3]), item.beside.seconds if item.beside else 0)
    return total


def _longest_chain(
    programs: list[Iterable[Op]], flight: Callable[[Collective], float], interference: float
) -> float:
    """When the last program ends, if each call takes its `flight` once its stream is free."""
    mail: dict[Hashable, deque[float]] = defaultdict(deque)
    ends = [0.0]

    @cache
    def length(op: Op) -> float:
        if isinstance(op, Communicate):
            seconds = flight(op.collective)
            return max(seconds, op.beside.seconds + interference * seconds if op.beside else 0.0)
        if isinstance(op, Block):
            return sum(map(length, op.ops))
        return op.seconds if isinstance(op, Compute) else 0.0

    def opened(ops: Iterable[Op]) -> Iterator[Op]:
        for op in ops:
            yield from opened(op.ops) if isinstance(op, Block) and op.tally.breaks else (op,)

    def walk(ops: Iterable[Op]) -> Iterator[bool]:
        """Yields when it must wait for a send."""
        now, free, done = 0.0, defaultdict[str, float](float), dict[Hashable, float]()
        for op in opened(ops):
            match op:
                case Launch() | Send():
                    groups = op.collective.groups
                    end = free[groups.stream] = max(now, free[groups.stream]) + flight(
                        op.collective
                    )
                    if isinstance(op, Send):
                        mail[groups, op.tag].append(end)
                    else:
                        done[op.tag] = end
                case Wait():
                    now = max(now, done[op.tag])
                case Receive():
                    while not (box := mail[op.collective.groups, op.tag]):
                        yield True
                    now = max(now, box.popleft())
                case _:
                    now += length(op)
        ends.append(now)

    walks = [walk(ops) for ops in programs]
    while walks:
        walks = [one for one in walks if next(one, False)][::-1]
    return max(ends)
