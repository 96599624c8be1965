"""What a finished job comes to: its ledger, its row of `jobs` and its rows of `collectives`."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from sim.collectives.ops import bus_factor
from sim.engine.clock import ONE, seconds
from sim.engine.cohort import CallCounters, Cohort
from sim.engine.health import PartHealth
from sim.engine.job import ReplayedJob
from sim.engine.routing.placed_job import RoutedGroups
from sim.engine.sharing.communicator import Communicator
from sim.engine.simulation import Simulation
from sim.fabric.arrays import Floats
from sim.fabric.topology import Fabric
from sim.workloads.program import Collective, ProcessGroups

_SYNCHRONISING = ("all_reduce", "reduce_scatter", "all_gather")


class JobMetrics:
    """One job's measurements, from the counters of its cohorts."""

    def __init__(self, simulation: Simulation, index: int) -> None:
        self.simulation, self.job = simulation, simulation.jobs[index]
        self._cohorts = [chip.cohort for chip in self.job.agents]
        job = self.job
        self.steps = max(len(job.barrier.step_ends), 1)
        self.duration = seconds(job.end - job.start)
        self.step_s = None if job.failure else self.duration / self.steps
        self.findings = job.placed.workload.findings(self.step_s)
        self.ledger: dict[str, float] = {}
        """Chip-seconds by category."""
        self.compute_s = self._fill_ledger()
        """The seconds that each of its kept ranks computed."""

    def _fill_ledger(self) -> Floats:
        """Fill `ledger`, and return each kept rank's compute time.

        Compute and downtime are each rank's own. The cohort's other lines share what is left, and
        any time that they do not explain was spent waiting for peers.
        """
        simulation, job = self.simulation, self.job
        (cohort, pacing, _), chips = job.cohorts, job.placed.kept.chips
        if not job.placed.chips.size:
            return np.zeros(0)
        fabric, health, chip_health = (
            job.placed.fabric,
            simulation.health,
            simulation.chip_health,
        )
        labels = health.chips.of(chips)
        down = np.array([seconds(x.downtime(job.start, job.end)) for x in chip_health])[labels]
        lines: dict[str, Floats] = defaultdict(lambda: np.zeros(len(self._cohorts)))
        for index, member in enumerate(self._cohorts):
            for category, time in member.ledger.items():
                lines[category][index] = seconds(time)
            for call, counted in member.calls.items():
                lines[f"exposed_{call.groups.axis}"][index] += seconds(counted.exposed)
        compute = lines["compute"][cohort]
        del lines["compute"]
        if job.placed.workload.lockstep:
            compute = np.array([self._keeping_up(x) for x in chip_health])[labels]
            compute /= health.speeds(chips)
        elif simulation.partition.method == "banded":
            # A cohort computes as long as its slowest chip. The others do the same work sooner.
            running = np.array([x.mean(job.start, job.end, while_up=True) for x in chip_health])
            speed = health.speeds(chips) * running[labels]
            slowest = np.full(len(self._cohorts), np.inf)
            np.minimum.at(slowest, cohort[pacing], speed[pacing])
            compute = np.minimum(compute * slowest[cohort] / speed, self.duration - down)
        copies = job.placed.rails.weights(len(cohort))
        rest = np.bincount(cohort, np.maximum(self.duration - down - compute, 0.0) * copies)
        sizes = np.array([member.size for member in self._cohorts])
        explained = sum(lines.values(), np.zeros(len(sizes))) * sizes
        scale = sizes * np.divide(rest, explained, out=np.ones(len(rest)), where=explained > rest)
        totals = {"compute": (compute * copies).sum()}
        totals |= {name: lines[name] @ scale for name in sorted(lines)}
        totals["peer_wait"] = np.maximum(rest - explained, 0.0).sum()
        totals["down"] = (down * copies).sum()
        noise = 1e-13 * self.duration * len(job.placed.endpoints)
        self.ledger = {
            name: float(x) / fabric.ranks_per_chip for name, x in totals.items() if x > noise
        }
        return compute

    def _keeping_up(self, health_of_chip: PartHealth) -> float:
        """How long a chip with this health computes in a `fixed` job, which its slowest paces."""
        time, total = self.job.start, 0.0
        for length, factor in health_of_chip.intervals(self.job.start, self.job.end):
            if factor:
                total += (
                    seconds(self._cohorts[0].speed.work_between(time, time + length) // ONE)
                    / factor
                )
            time += length
        return total

    def row(self) -> dict[str, Any]:
        job, spec = self.job, self.job.placed.job
        held = len(job.placed.chips) * self.duration
        row = {
            "name": spec.name,
            "kind": spec.kind,
            "user": spec.user,
            "chips": len(job.placed.chips),
            "sites": self.simulation.fleet.site_names(job.placed.chips),
            "status": "failed" if job.failure else "finished",
            "reason": job.failure,
            "submit_s": spec.start,
            "start_s": spec.start,
            "end_s": max(seconds(job.end), spec.start),
            "wait_s": 0.0,
            "step_time_s": self.step_s,
            "utilisation": min(self.ledger.get("compute", 0.0) / held, 1.0) if held else 0.0,
        }
        synchronised = [_synchronisation(cohort) for cohort in self._cohorts]
        flight, exposed = (seconds(max(x)) / self.steps for x in zip(*synchronised, strict=True))
        if not job.failure and (flight or spec.kind == "training"):
            row |= {"all_reduce_time_s": flight, "all_reduce_exposed_s": exposed}
        return row | dict(self.findings.job)

    def collectives(self) -> Iterator[dict[str, Any]]:
        totals: dict[Collective, CallCounters] = defaultdict(CallCounters)
        callers: dict[Collective, int] = defaultdict(int)
        for cohort in self._cohorts:
            for call, counted in cohort.calls.items():
                totals[call].add(counted, cohort.size)
                callers[call] += cohort.size if counted.count else 0
        slowest = _slowest_communicators(self.job)
        router = self.simulation.routers[self.job.placed.fabric]
        for call in (call for routed in self.job.placed.routed for call in routed.calls):
            if not (total := totals[call]).count:
                continue
            communicator, ranks = slowest[call.groups], call.groups.ranks.shape[1]
            routed, each = communicator.rows.routed, callers[call] * self.steps
            route, time = (
                communicator.slowest_route(routed.pattern[call]),
                seconds(total.in_flight) / total.count,
            )
            terms = router.planner.terms(route.flows, call.size_bytes)
            on_the_bus = call.size_bytes * (
                1.0 if call.op == "send" else bus_factor(call.op, ranks)
            )
            yield {
                "job": self.job.placed.job.name,
                "op": "send_recv" if call.op == "send" else call.op,
                "axis": call.groups.axis,
                "purpose": call.purpose,
                "stage": call.stage,
                "algorithm": route.choice.name,
                "levels": route.choice.detail,
                "ranks": ranks,
                "size_bytes": call.size_bytes,
                "bus_bandwidth_bytes_per_s": on_the_bus / time if time else 0.0,
                "time_s": time,
                "queued_s": seconds(total.queued) / total.count,
                "peer_wait_s": seconds(total.peer_wait) / total.count,
                "count": total.count / each,
                "exposed_s": seconds(total.exposed) / each,
                "latency_s": terms.latency_s,
                "transfer_s": terms.transfer_s,
                "site_link_bytes": _between_sites(router.fabric, routed, call),
                "binding_link": communicator.binding_link(call),
                "wire_bound_s": router.wire_bound(call, communicator.rows.shapes[0].route),
            }


def _between_sites(fabric: Fabric, routed: RoutedGroups, call: Collective) -> float:
    """The bytes that one call of all of its groups puts on site links, when they are healthy."""
    total = 0.0
    for shape in routed.shapes if fabric.site_graph else ():
        crosses = fabric.links.are(shape.route.links, "site_link")
        for phase in shape.route.calls[routed.pattern[call]].phases:
            total += len(shape.rows) * float(phase.payload[crosses[phase.columns]].sum())
    return total * call.size_bytes


def _synchronisation(cohort: Cohort) -> tuple[int, int]:
    """How long its data-parallel calls were in flight, and how much of that it waited."""
    counters = [
        x
        for call, x in cohort.calls.items()
        if call.groups.axis == "dp" and call.op in _SYNCHRONISING
    ]
    return max(sum(x.in_flight for x in counters) - cohort.dp_overlap, 0), sum(
        x.exposed for x in counters
    )


def _slowest_communicators(job: ReplayedJob) -> dict[ProcessGroups, Communicator]:
    slowest: dict[ProcessGroups, tuple[int, Communicator]] = {}
    for meeting in job.rendezvous:
        routed, counters = meeting.communicator.rows.routed, meeting.callers[0].calls
        flight = sum(counters[call].in_flight for call in routed.calls if call in counters)
        if routed.groups not in slowest or flight > slowest[routed.groups][0]:
            slowest[routed.groups] = flight, meeting.communicator
    return {groups: communicator for groups, (_, communicator) in slowest.items()}
