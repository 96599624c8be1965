"""What a finished job comes to: its ledger, its row of `jobs` and its rows of `collectives`."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from sim.collectives.ops import bus_factor
from sim.engine.agents import JobState
from sim.engine.clock import ONE, seconds
from sim.engine.cohorts import CallAccount, Cohort
from sim.engine.conditions import Condition
from sim.engine.simulation import Simulation
from sim.engine.teams import Team
from sim.fabric.arrays import Floats
from sim.workloads.program import Collective, ProcessGroups

_SYNCHRONISING = ("all_reduce", "reduce_scatter", "all_gather")


class Accounts:
    """One job's measurements."""

    def __init__(self, simulation: Simulation, index: int) -> None:
        self.simulation, self.job = simulation, simulation.jobs[index]
        self._cohort, self._pacing, _ = simulation.partition.cohorts[index]
        self._cohorts = [chip.cohort for chip in self.job.chips]
        job = self.job
        self.steps = max(len(job.step_ends), 1)
        self.duration = seconds(job.end - job.start)
        self.step_s = None if job.reason else self.duration / self.steps
        self.findings = job.tenant.workload.findings(self.step_s)
        self.ledger: dict[str, float] = {}
        """Chip-seconds by category."""
        self.compute_s = self._fill_ledger()
        """For each of its chips."""

    def _fill_ledger(self) -> Floats:
        simulation, job, cohort = self.simulation, self.job, self._cohort
        if not job.tenant.chips.size:
            return np.zeros(0)
        fabric, health, conditions = (
            simulation.router.fabric,
            simulation.health,
            simulation.network.chips,
        )
        chips = fabric.chip_of(job.tenant.endpoints)
        labels = health.chips.of(chips)
        down = np.array([seconds(x.downtime(job.start, job.end)) for x in conditions])[labels]
        lines: dict[str, Floats] = defaultdict(lambda: np.zeros(len(self._cohorts)))
        for index, member in enumerate(self._cohorts):
            for category, time in member.ledger.items():
                lines[category][index] = seconds(time)
            for call, account in member.calls.items():
                lines[f"exposed_{call.groups.axis}"][index] += seconds(account.exposed)
        compute = lines["compute"][cohort]
        del lines["compute"]
        if job.tenant.workload.lockstep:
            compute = np.array([self._keeping_up(x) for x in conditions])[labels]
            compute /= health.speeds(chips)
        elif simulation.partition.method == "banded":
            # A cohort computes as long as its slowest chip. The others do the same work sooner.
            running = np.array([x.mean(job.start, job.end, while_up=True) for x in conditions])
            speed = health.speeds(chips) * running[labels]
            pace = np.full(len(self._cohorts), np.inf)
            np.minimum.at(pace, cohort[self._pacing], speed[self._pacing])
            compute = np.minimum(compute * pace[cohort] / speed, self.duration - down)
        rest = np.bincount(cohort, np.maximum(self.duration - down - compute, 0.0))
        sizes = np.bincount(cohort)
        explained = sum(lines.values(), np.zeros(len(sizes))) * sizes
        scale = sizes * np.divide(rest, explained, out=np.ones(len(rest)), where=explained > rest)
        totals = {"compute": compute.sum()} | {name: lines[name] @ scale for name in sorted(lines)}
        totals |= {"peer_wait": np.maximum(rest - explained, 0.0).sum(), "down": down.sum()}
        noise = 1e-13 * self.duration * len(cohort)
        self.ledger = {
            name: float(x) / fabric.ranks_per_chip for name, x in totals.items() if x > noise
        }
        per_chip: Floats = compute.reshape(-1, fabric.ranks_per_chip).mean(axis=1)
        return per_chip

    def _keeping_up(self, condition: Condition) -> float:
        """How long a chip in this condition computes to keep up with a job in lockstep."""
        time, total = self.job.start, 0.0
        for length, factor in condition.stretches(self.job.start, self.job.end):
            if factor:
                total += seconds(self._cohorts[0].offered(time, time + length) // ONE) / factor
            time += length
        return total

    def row(self) -> dict[str, Any]:
        job, spec = self.job, self.job.tenant.job
        held = len(job.tenant.chips) * self.duration
        row = {
            "name": spec.name,
            "kind": spec.kind,
            "user": spec.user,
            "chips": len(job.tenant.chips),
            "status": "failed" if job.reason else "finished",
            "reason": job.reason,
            "submit_s": spec.start,
            "start_s": spec.start,
            "end_s": max(seconds(job.end), spec.start),
            "wait_s": 0.0,
            "step_time_s": self.step_s,
            "utilisation": min(self.ledger.get("compute", 0.0) / held, 1.0) if held else 0.0,
        }
        synchronised = [_synchronisation(cohort) for cohort in self._cohorts]
        flight, exposed = (seconds(max(x)) / self.steps for x in zip(*synchronised, strict=True))
        if not job.reason and (flight or spec.kind == "training"):
            row |= {"all_reduce_time_s": flight, "all_reduce_exposed_s": exposed}
        return row | dict(self.findings.job)

    def collectives(self) -> Iterator[dict[str, Any]]:
        totals: dict[Collective, CallAccount] = defaultdict(CallAccount)
        callers: dict[Collective, int] = defaultdict(int)
        for cohort in self._cohorts:
            for call, account in cohort.calls.items():
                totals[call].add(account, cohort.size)
                callers[call] += cohort.size if account.count else 0
        slowest = _slowest_teams(self.job)
        planner = self.simulation.router.planner
        for call in (call for traffic in self.job.tenant.traffic for call in traffic.calls):
            if not (total := totals[call]).count:
                continue
            team, ranks = slowest[call.groups], call.groups.ranks.shape[1]
            traffic, each = team.rows.traffic, callers[call] * self.steps
            plan, time = team.leader(traffic.pattern[call]), seconds(total.flight) / total.count
            terms = planner.terms(plan.flows, call.size_bytes)
            on_the_bus = call.size_bytes * (
                1.0 if call.op == "send" else bus_factor(call.op, ranks)
            )
            yield {
                "job": self.job.tenant.job.name,
                "op": "send_recv" if call.op == "send" else call.op,
                "axis": call.groups.axis,
                "purpose": call.purpose,
                "stage": call.stage,
                "algorithm": plan.choice.name,
                "levels": plan.choice.detail,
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
                "binding_link": self.simulation.network.binding_link(team.legs(call)),
                "wire_bound_s": self.simulation.router.wire_bound(
                    call, team.rows.bundles[0].layout
                ),
            }


def _synchronisation(cohort: Cohort) -> tuple[int, int]:
    """How long its data-parallel calls were in flight, and how much of that it waited."""
    accounts = [
        x
        for call, x in cohort.calls.items()
        if call.groups.axis == "dp" and call.op in _SYNCHRONISING
    ]
    return max(sum(x.flight for x in accounts) - cohort.sync_overlap, 0), sum(
        x.exposed for x in accounts
    )


def _slowest_teams(job: JobState) -> dict[ProcessGroups, Team]:
    slowest: dict[ProcessGroups, tuple[int, Team]] = {}
    for meeting in job.meetings:
        traffic, accounts = meeting.team.rows.traffic, meeting.callers[0].cohort.calls
        flight = sum(accounts[call].flight for call in traffic.calls if call in accounts)
        if traffic.groups not in slowest or flight > slowest[traffic.groups][0]:
            slowest[traffic.groups] = flight, meeting.team
    return {groups: team for groups, (_, team) in slowest.items()}
