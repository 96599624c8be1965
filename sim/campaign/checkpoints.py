"""How often a job saves at each level and what that costs, with each `auto` worked out."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from sim.campaign.parts import PartOf, part_finder
from sim.campaign.storage import StateTransfer, TransferDirection, storage_bandwidth
from sim.campaign.submissions import Submission
from sim.fabric.arrays import Ints
from sim.fabric.fleet import Area, Fleet
from sim.fabric.topology import Fabric
from sim.spec.campaign import Checkpoint
from sim.spec.errors import Location, ScenarioError
from sim.spec.names import quote

RAREST_S = 1000 * 365 * 86400.0
"""`auto` does not fear that failures overlap in every replica, if that happens less often."""


def daly_interval(cost_s: float, mtbf_s: float) -> float:
    """Daly's higher-order optimum for the running time between saves that each cost `cost_s`."""
    if cost_s >= 2 * mtbf_s or mtbf_s == math.inf:
        return mtbf_s
    ratio = cost_s / (2 * mtbf_s)
    return math.sqrt(2 * cost_s * mtbf_s) * (1 + math.sqrt(ratio) / 3 + ratio / 9) - cost_s


class CrashRate(NamedTuple):
    """How often failures of one kind and extent crash a job."""

    rate: float
    chips: Ints
    """What the first such part of the cluster takes out."""
    repair_s: float = 0.0
    silent: bool = False
    hardware: bool = True


class CheckpointLevel(NamedTuple):
    """One level of a job's checkpoints, as numbers."""

    spec: Checkpoint
    interval_s: float
    """Infinite if it makes no checkpoints."""
    save: StateTransfer
    stall_s: float
    """How long each save stops the job."""
    restart: StateTransfer
    part_of: PartOf | None
    """For a level in peers' memory, the kind of part of which it survives the loss of one."""

    def survives(self, chips: Ints) -> bool:
        """Whether it outlasts a failure that takes out these chips, which are in order."""
        return self.part_of is None or self.part_of(chips.item(0)) == self.part_of(chips.item(-1))


class CheckpointPlan(NamedTuple):
    """A job's checkpoints and restarts."""

    levels: tuple[CheckpointLevel, ...]
    restart: StateTransfer
    """When it does not go back to a checkpoint."""
    rejoin_s: float
    """The restart of one replica group."""
    chip_bandwidth: float
    """One chip's share of its node's NICs. Infinite if there are none."""

    @property
    def saves(self) -> bool:
        return any(level.interval_s < math.inf for level in self.levels)

    def level_before(self, chips: Ints) -> int:
        """The level to save at before these chips are taken away: the quickest that survives."""
        levels = self.levels
        return min(
            range(len(levels)), key=lambda x: (not levels[x].survives(chips), levels[x].save[0])
        )


class CheckpointPlanner:
    """Makes each job's plan, and refuses an `auto` or a `survives` that cannot be worked out."""

    def __init__(
        self, fleet: Fleet, crash_rates: Callable[[Mapping[Fabric, int]], list[CrashRate]]
    ) -> None:
        """`crash_rates` says how often each kind of failure crashes a job of so many chips."""
        self._fleet, self._crash_rates = fleet, crash_rates
        self._plans: dict[Hashable, CheckpointPlan] = {}

    def plan(self, job: Submission) -> CheckpointPlan:
        if (key := (job.at, job.chips, job.siting.shares)) not in self._plans:
            try:
                self._plans[key] = self._new_plan(job)
            except ScenarioError as error:
                raise error.under(*job.at) from None
        return self._plans[key]

    def _new_plan(self, job: Submission) -> CheckpointPlan:
        specs, listed = job.job.checkpoint_levels, isinstance(job.job.checkpoint, tuple)
        levels = [
            self._level(job, spec, ("checkpoint", index) if listed else ("checkpoint",))
            for index, spec in enumerate(specs)
        ]
        if any(spec.interval == "auto" for spec in specs):
            levels = list(map(_with_interval, levels, self._rates(job, levels)))
        has_peers = job.in_groups or any(spec.survives for spec in specs)
        restart = self._transfer(
            job,
            job.job.recovery.restart,
            None,
            None if has_peers and self._lacking_storage(job) else "read",
            ("recovery", "restart"),
        )
        rejoin_s = restart.seconds
        if job.in_groups and restart.size_bytes:
            rejoin_s = restart.size_bytes / (self._chip_bandwidth(job) * max(job.set_chips, 1))
        return CheckpointPlan(tuple(levels), restart, rejoin_s, self._chip_bandwidth(job))

    def _level(self, job: Submission, spec: Checkpoint, at: Location) -> CheckpointLevel:
        where: Location = (*at, "survives")
        part_of = part_finder(self._fleet, spec.survives, where) if spec.survives else None
        save = self._transfer(job, spec.save, spec, None if part_of else "write", (*at, "save"))
        seconds, where = spec.restart, (*at, "restart")
        if seconds is None:
            seconds, where = job.job.recovery.restart, ("recovery", "restart")
        restart = self._transfer(job, seconds, spec, None if part_of else "read", where)
        interval_s = math.inf if spec.interval == "auto" else spec.interval
        stall_s = spec.stall if spec.background else save.seconds
        return CheckpointLevel(spec, interval_s, save, stall_s, restart, part_of)

    def _transfer(
        self,
        job: Submission,
        seconds: float | str,
        level: Checkpoint | None,
        stored: TransferDirection | None,
        at: Location,
    ) -> StateTransfer:
        if isinstance(seconds, float):
            return StateTransfer(seconds)
        size, rate = state_bytes(job, level), self._chip_bandwidth(job) * job.chips
        if size is None:
            message = f"a fixed job has no model, so `{at[-1]}: auto` needs `checkpoint.size`."
        elif stored and not (lacking := self._lacking_storage(job)):
            for site, chips in self._chips_by_site(job).items():
                if storage := self._fleet.spans[site].cluster.storage:
                    rate = min(rate, storage_bandwidth(storage, stored) * job.chips / chips)
            return StateTransfer(size / rate, size, stored)
        elif stored and self._fleet.cluster.sites:
            message = f"`{at[-1]}: auto` needs `storage` at site {quote(lacking[0])}."
        elif stored or rate == math.inf:
            message = f"`{at[-1]}: auto` needs the cluster's `{'storage' if stored else 'nic'}`."
        else:
            return StateTransfer(size / rate, size)
        raise ScenarioError(f"{message} Add that, or give a time.", at)

    def _areas(self, job: Submission) -> list[Area]:
        return job.areas or self._fleet.areas(job.job.sites)

    def _chip_bandwidth(self, job: Submission) -> float:
        sites = (self._fleet.spans[area.sites[0]].cluster for area in self._areas(job))
        return min(
            x.nic.count * x.nic.bandwidth / x.node_chips if x.nic else math.inf for x in sites
        )

    def _lacking_storage(self, job: Submission) -> list[str]:
        spans = (self._fleet.spans[site] for area in self._areas(job) for site in area.sites)
        return [span.name for span in spans if not span.cluster.storage]

    def _chips_by_site(self, job: Submission) -> Counter[int]:
        """If it filled the largest of its sites first."""
        found, spans = Counter[int](), self._fleet.spans
        for area, chips in job.siting.shares:
            for site in sorted(area.sites, key=lambda x: -spans[x].cluster.chips):
                found[site] += (taken := min(chips, spans[site].cluster.chips - found[site]))
                chips -= taken
        return +found

    def _rates(self, job: Submission, levels: Sequence[CheckpointLevel]) -> list[float]:
        """How often failures need each level. One needs the cheapest that survives it."""
        rates = [0.0] * len(levels)
        by_cost = sorted(range(len(levels)), key=lambda x: (levels[x].stall_s, levels[x].save[0]))
        by_fabric = Counter[Fabric]()
        for area, chips in job.siting.shares:
            by_fabric[self._fleet.fabrics[area.hardware]] += chips
        crashes = self._crash_rates(by_fabric)
        for crash in _rollbacks(job, crashes) if job.in_groups else crashes:
            for index in by_cost:
                overwritten = crash.silent and levels[index].part_of
                if not overwritten and levels[index].survives(crash.chips):
                    rates[index] += crash.rate
                    break
        return rates


def state_bytes(job: Submission, level: Checkpoint | None) -> float | None:
    """The level's own `size`, or else another level's, or else the model's. None if unknown."""
    for spec in (level, *job.job.checkpoint_levels):
        if spec and spec.size is not None:
            return spec.size
    if job.job.kind == "fixed":
        return None
    return job.template.state_bytes if job.template else 0.0


def _with_interval(level: CheckpointLevel, rate: float) -> CheckpointLevel:
    if level.spec.interval != "auto":
        return level
    interval_s = daly_interval(level.stall_s, 1 / rate if rate else math.inf)
    return level._replace(interval_s=max(interval_s, level.save.seconds * level.spec.background))


def _rollbacks(job: Submission, crashes: Sequence[CrashRate]) -> Iterator[CrashRate]:
    """Those that send a `replica` job back: silent ones, and any that leave no replica whole."""
    recovery, template = job.job.recovery, job.template
    away_s = recovery.detect + (0.0 if recovery.restart == "auto" else recovery.restart)
    hardware = [x for x in crashes if x.hardware and not x.silent]
    # How many replicas are without their state on average, if that were a small number.
    lasting = [x for x in hardware if x.repair_s]
    away = sum(x.rate * (away_s + x.repair_s * (not job.job.spares)) for x in lasting)
    yield from (x for x in crashes if x.silent)
    for crash in hardware:
        positions = crash.chips[: job.chips] - crash.chips[0]
        positions = positions[positions < job.chips]
        hit = len(set(template.replicas_on(positions).tolist())) if template else len(positions)
        parts = -(-job.replicas // max(hit, 1))
        rate = crash.rate * (away / (parts + away)) ** (parts - 1)
        if parts == 1 or rate * RAREST_S > 1:
            yield crash._replace(rate=rate)
