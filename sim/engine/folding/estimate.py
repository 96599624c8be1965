"""A cheap estimate of how slow each unit of a job is. It ranks units and apportions blame; it never
sets a time."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from sim.engine.routing.link_table import LinkTable
from sim.engine.routing.placed_job import PlacedJob, RoutedGroups
from sim.fabric.arrays import Bools, Floats, Ints

STOPPED = 1e-9
"""Stands for a factor of 0, so that what is down is merely very slow."""
DETOUR = 0.5
"""The share of its speed that traffic is taken to keep on its way round a dead link."""


@dataclass(frozen=True)
class _Strain:
    """Where one phase crosses suspect links. Times are for all of a step's calls."""

    rows: Ints
    links: Ints
    need: Floats
    """The time that the link needs when healthy, with all rows running at once."""
    spare: Floats
    """How much longer the row takes anyway."""

    def extra(self, factors: Floats) -> Floats:
        extra: Floats = np.maximum(self.need * (1 / factors[self.links] - 1) - self.spare, 0.0)
        return extra


class Estimate:
    """One job's step, as a pipeline of stages that each compute and then communicate."""

    def __init__(self, placed: PlacedJob, table: LinkTable, suspect: Bools) -> None:
        self.placed, self.table = placed, table
        workload = placed.workload
        self.roles = len(workload.programs)
        self.units = int(workload.replica_set.max()) + 1
        self.cell: Ints = workload.replica_set * self.roles + workload.role
        """Each rank's unit and role, as one number."""
        self.compute = np.array([program.step.compute_s for program in workload.programs])
        self._healthy: dict[RoutedGroups, Floats] = {}
        self._strains: dict[RoutedGroups, list[_Strain]] = defaultdict(list)
        for routed in placed.routed:
            self._study(routed, suspect[table.places[routed]])

    def _study(self, routed: RoutedGroups, suspect: Bools) -> None:
        places = self.table.places[routed]
        capacity = np.where(self.table.non_blocking[places], np.inf, self.table.capacity[places])
        healthy = self._healthy[routed] = np.zeros(len(routed.endpoints))
        for pattern in set(routed.pattern.values()):
            calls = [(x, n) for x, n in routed.calls.items() if routed.pattern[x] == pattern]
            count, size = sum(n for _, n in calls), sum(x.size_bytes * n for x, n in calls)
            plans = [(shape, shape.route.calls[pattern].phases) for shape in routed.shapes]
            for index in range(max(len(phases) for _, phases in plans)):
                need, crossings = np.zeros(len(places)), []
                for shape, phases in plans:
                    for phase in phases[index : index + 1]:
                        links = shape.links[:, phase.columns]
                        np.add.at(need, links.ravel(), np.tile(phase.busy, len(links)))
                        healthy[shape.rows] += count * phase.flow.latency_s
                        crossings.append((shape.rows, links))
                need *= size / capacity
                for rows, links in crossings:
                    longest = need[links].max(axis=1, initial=0.0)
                    healthy[rows] += longest
                    row, column = np.nonzero(suspect[links])
                    if row.size:
                        hit = links[row, column]
                        strain = _Strain(
                            rows[row], places[hit], need[hit], longest[row] - need[hit]
                        )
                        self._strains[routed].append(strain)

    def rows(self, routed: RoutedGroups, factors: Floats) -> Floats:
        """The seconds a step of each row's calls."""
        rows = self._healthy[routed].copy()
        for strain in self._strains[routed]:
            extra = np.zeros(len(rows))
            np.maximum.at(extra, strain.rows, strain.extra(factors))
            rows += extra
        return rows

    def stages(self, speeds: Floats, factors: Floats) -> tuple[Floats, float]:
        """The seconds a step of each unit and role, and of the longest traffic between units.

        `speeds` has an entry for each rank, and `factors` for each link of the link table.
        """
        slowest = np.full(self.units * self.roles, np.inf)
        np.minimum.at(slowest, self.cell, np.maximum(speeds, STOPPED))
        total, between = np.tile(self.compute, self.units) / slowest, 0.0
        for routed in self._healthy:
            rows = self.rows(routed, factors)
            if routed in self.placed.inside_replica_sets:
                longest = np.zeros(len(total))
                np.maximum.at(longest, self.cell[routed.groups.ranks[:, 0]], rows)
                total += longest
            else:
                between = max(between, float(rows.max()))
        return total.reshape(self.units, self.roles), between

    def pipeline(self, stages: Floats) -> Floats:
        """Each unit's step: one microbatch passes every stage; the rest queue at the slowest.

        A stage that alternates its passes fills part of its wait for later stages with the
        microbatches that it has in flight, so it matters less the earlier it is.
        """
        count, each = (
            self.placed.workload.micro_batches,
            stages / self.placed.workload.micro_batches,
        )
        before = np.cumsum(each, axis=1) - each
        wait = after = each.sum(axis=1, keepdims=True) - before - each
        if self.placed.workload.alternating:
            later = np.arange(self.roles)[::-1]
            filled = np.minimum(later, count - 1) * each / 3  # a forward pass is a third of the two
            wait = (after - filled).clip(0) + (count > later + 1) * (after - 2 * filled).clip(0)
        step: Floats = (before + stages + wait).max(axis=1)
        return step

    def link_delays(self, factors: Floats) -> Floats:
        """The seconds that each link's factor adds to a step's calls, were it the only one."""
        delays = np.zeros(len(factors))
        for strains in self._strains.values():
            for strain in strains:
                links, first = np.unique(strain.links, return_index=True)
                delays[links] += strain.extra(factors)[first]
        return delays
