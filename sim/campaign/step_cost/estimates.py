"""The cost of a step, pieced together from a few steps that are cheap to simulate.

Each thing that slows a job has a curve, simulated at a few points and interpolated between them.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from sim.campaign.step_cost.cache_keys import FeltSlowdown, chip_factors, stage_speeds
from sim.campaign.template import JobTemplate
from sim.fabric.arrays import Floats, Ints
from sim.fabric.topology import Fabric
from sim.spec.faults import Fault
from sim.spec.training import TrainingJob

if TYPE_CHECKING:
    from sim.engine.step_cost import StepCost

Simulate = Callable[
    [Sequence[tuple[TrainingJob, Ints]], Sequence[Fault], Floats | None], list["StepCost"]
]

_SLOWER = math.sqrt(2)
"""How much slower each point of a curve is than the one before."""
_SMALLER = 0.9
"""How much smaller each simulated size of an elastic job is than the one before."""


@dataclass(eq=False)
class StepSample:
    """A job's healthy step in one place. It stands for all places of the same shape."""

    template: JobTemplate
    chips: Ints
    cost: "StepCost"
    points: dict[Hashable, float] = field(default_factory=dict)
    """Other steps that were simulated here, each over the healthy one."""


class StepEstimator:
    """Each method gives a step's time over the healthy step's."""

    def __init__(self, fabric: Fabric, simulate: Simulate) -> None:
        self._fabric, self._simulate = fabric, simulate

    def resized(self, sample: StepSample, sets: int) -> float:
        """On fewer replica sets. Time is linear in the fullest replica's microbatches."""
        template = sample.template
        above = below = template.replica_sets
        # Failures take whole nodes, and a size that splits one would get slower collectives.
        node = self._fabric.node_chips
        stride = node // math.gcd(node, template.consecutive_chips)
        while below > sets:
            smaller = min(int(below * _SMALLER), below - 1)
            above, below = below, max(smaller // stride * stride or smaller, template.fewest_sets)
        if below == sets:
            return self._at_size(sample, sets)
        total = template.step.micro_batches * template.replica_sets
        fewer, mine, more = (-(-total // n) for n in (above, sets, below))
        along = (
            (mine - fewer) / (more - fewer) if more > fewer else (above - sets) / (above - below)
        )
        return _between(
            lambda: self._at_size(sample, above), lambda: self._at_size(sample, below), along
        )

    def slowed(
        self, sample: StepSample, felt: list[FeltSlowdown], uneven: tuple[float, float]
    ) -> float:
        """With slow chips, and a variation that `unevenness` has summed up."""
        usual, worst = uneven
        _, positions, factors = chip_factors(felt)
        if len(factors):
            if not factors.min():
                return math.inf
            others, slowest = unevenness(sample.template, positions, factors, 1.0)
            usual, worst = usual * others, max(worst, usual * slowest)
        everywhere = self._curve(sample, "all chips", usual)
        return everywhere * self._curve(sample, "one stage", worst / usual)

    def cut(self, sample: StepSample, felt: list[FeltSlowdown]) -> float:
        """With slow or dead NICs and scale-up links. A step goes at the pace of the worst."""
        left: dict[tuple[Hashable, str], float] = {}
        for slowdown, _, _ in felt:
            part = slowdown.part
            if part.link:
                link = self._fabric.links.between(*part.link)[:1]
                key: Hashable = ("link", int(self._fabric.links.locate(link)[0][0]))
            elif part.nic is not None:
                key = "nic"
            elif part.kind in ("node", "group") and self._fabric.node_nics:
                key = "node"
            else:
                continue
            left[key, part.label] = left.get((key, part.label), 1.0) * slowdown.factor
        cases = dict.fromkeys((key, factor) for (key, _), factor in left.items())
        slowdowns = (self._curve(sample, key, 1 / x if x else math.inf) for key, x in cases)
        return max(slowdowns, default=1.0)

    def crowded(self, sample: StepSample, tier: int, times: float) -> float:
        """With a tier's trunks so many times slower."""
        return self._curve(sample, ("trunks", tier), times) if times < math.inf else math.inf

    def _at_size(self, sample: StepSample, sets: int) -> float:
        if sets == sample.template.replica_sets:
            return 1.0
        if ("sets", sets) not in sample.points:
            job = sample.template.resized(sets)
            (cost,) = self._simulate([(job, sample.chips[: job.chips])], (), None)
            sample.points["sets", sets] = cost.step_s / sample.cost.step_s
        return sample.points["sets", sets]

    def _curve(self, sample: StepSample, what: Hashable, times: float) -> float:
        """With something so many times slower. The time is close to linear in that."""
        if times == math.inf:
            return self._point(sample, what, times)
        index = math.floor(math.log(times, _SLOWER) + 1e-9)
        low, high = _SLOWER**index, _SLOWER ** (index + 1)
        along = (times - low) / (high - low)
        return _between(
            lambda: self._point(sample, what, low), lambda: self._point(sample, what, high), along
        )

    def _point(self, sample: StepSample, what: Hashable, times: float) -> float:
        if times == 1:
            return 1.0
        if (what, times) not in sample.points:
            faults, speeds = self._damage(sample, what, 1 / times)
            (cost,) = self._simulate([(sample.template.job, sample.chips)], faults, speeds)
            sample.points[what, times] = cost.step_s / sample.cost.step_s
        return sample.points[what, times]

    def _damage(
        self, sample: StepSample, what: Hashable, factor: float
    ) -> tuple[list[Fault], Floats | None]:
        """Faults or speeds that stand for `what`. Where it can, it keeps the replicas alike."""
        fabric, template = self._fabric, sample.template
        stages = template.stage_of(np.arange(template.chips))
        # The last stage has the head as well, so a middle one is the usual case.
        stage = sample.chips[stages == (template.step.layout.pp - 1) // 2]
        chip = int(stage[0])
        match what:
            case "nic":
                return [Fault(nic=int(fabric.nic_of(stage[:1])[0]), factor=factor)], None
            case "node":
                first = chip // fabric.node_chips * fabric.node_nics
                return [Fault(nic=first + n, factor=factor) for n in range(fabric.node_nics)], None
            case ("link", int(dimension)):
                others = [
                    x
                    for x in fabric.domain.neighbours(chip, dimension).tolist()
                    if x < fabric.chips
                ]
                return [Fault(link=(chip, other), factor=factor) for other in others[:1]], None
            case ("trunks", int(tier)):
                groups, name = (
                    np.unique(fabric.group_of(tier, sample.chips)),
                    fabric.trunks[tier].name,
                )
                return [
                    Fault(uplink=(name, group), factor=factor) for group in groups.tolist()
                ], None
        speeds = np.ones(fabric.chips)
        speeds[stage if what == "one stage" else sample.chips] = factor
        return [], speeds


def unevenness(
    template: JobTemplate, positions: Ints, speeds: Floats, rest: float
) -> tuple[float, float]:
    """How many times slower the worst replica set's stages are: most of them, and its slowest."""
    times = 1 / stage_speeds(template, positions, speeds, rest)
    if template.job.parallel.zero >= 2:  # the replicas wait for each other in every layer
        times = times.max(axis=0, keepdims=True)
    slowest, total = times.max(axis=1), times.sum(axis=1)
    worst = np.argmax((template.step.micro_batches - 1) * slowest + total)
    stages = times.shape[1]
    others = (
        (total[worst] - slowest[worst]) / (stages - 1) if stages > 1 else min(slowest[worst], 1.0)
    )
    return float(others), float(slowest[worst])


def _between(low: Callable[[], float], high: Callable[[], float], along: float) -> float:
    """Interpolate, without asking for an end that has no weight."""
    if along < 1e-6:
        return low()
    return high() if along > 1 - 1e-6 else low() * (1 - along) + high() * along
