"""The fabric as cohorts see it: rows merged into teams, and links into classes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from sim.engine.layouts import classes
from sim.engine.traffic import Bundle, Tenant, Traffic
from sim.engine.wires import Wires
from sim.fabric.arrays import NO_INTS, Bools, Ints, distinct, firsts, members, mixed

_ALL, _PACED, _BETWEEN = 1, 2, 4


class Cohorts(NamedTuple):
    """How one job's ranks are gathered."""

    of: Ints
    """Each rank's cohort, counted from 0."""
    pacing: Bools
    """Whether each rank's chip and links set its cohort's pace."""
    excused: Ints = NO_INTS
    """The links of the wires that do not hold back its traffic between units."""


@dataclass(eq=False)
class Rows:
    """The rows of one `ProcessGroups` whose cohorts meet, and so make each call together."""

    traffic: Traffic
    rows: Ints
    """Those that set the pace."""
    callers: list[int]
    """The cohorts that make the calls."""
    targets: list[int]
    """The cohorts that receive them, if they are sends."""
    heeds: int
    """The links that can hold it back have this bit set in `Quotient.heeded`."""
    bundles: list[Bundle] = field(default_factory=list)
    """Those that `rows` are in."""
    crossings: list[tuple[Bundle, Ints, Ints]] = field(default_factory=list)
    """Each time that a row crosses the link that stands for a class: the class, and the column."""
    exposed: list[tuple[Bundle, int]] = field(default_factory=list)
    """The rows that cross a link that they may have to go round, by their place in their bundle."""


class Quotient:
    """Links of a class have one capacity, one history and the same load from every team.

    Every row adds its load to all its links. In a band, though, a team is held back only by trunks
    and by the links of the units that set the pace.
    """

    def __init__(
        self, tenants: Sequence[Tenant], wires: Wires, gathered: Sequence[Cohorts]
    ) -> None:
        self.wires, partly = wires, not all(x.pacing.all() for x in gathered)
        self.teams: list[list[Rows]] = [[] for _ in tenants]
        """By job."""
        colours, heeded = wires.colours(), np.full(len(wires.ids), _ALL | _BETWEEN, np.uint8)
        found: list[tuple[Traffic, Ints, list[Rows]]] = []
        for tenant, (cohort, pacing, excused), teams in zip(
            tenants, gathered, self.teams, strict=True
        ):
            for traffic in tenant.traffic:
                heeds = _ALL
                if excused.size and traffic not in tenant.inside_units:
                    heeds, places = _BETWEEN, wires.places[traffic]
                    heeded[places[np.isin(places, excused)]] &= ~np.uint8(_BETWEEN)
                elif not pacing.all() and traffic in tenant.inside_units:
                    heeds = _PACED
                paced = pacing[traffic.groups.ranks[:, 0]] | (heeds != _PACED)
                seats = cohort[traffic.groups.ranks]
                team = _meetings(2 * seats + np.arange(2) if traffic.sends else seats)
                mine = list(_teams(traffic, team, cohort, paced, heeds))
                places, tint = wires.places[traffic], np.zeros(len(traffic.links), np.uint64)
                team_colours = mixed(np.arange(len(mine)), len(found)) | np.uint64(1)
                for bundle in traffic.bundles:
                    edges = team_colours[team[bundle.rows], None] * bundle.layout.link_colours
                    np.add.at(tint, bundle.links.ravel(), edges.ravel())
                    if partly and traffic in tenant.inside_units:
                        heeded[places[bundle.links[paced[bundle.rows]]]] |= _PACED
                    for index in np.unique(team[bundle.rows[paced[bundle.rows]]]).tolist():
                        mine[index].bundles.append(bundle)
                colours[places] += tint
                found.append((traffic, team, mine))
                teams += mine
        if partly:
            zones = wires.zone[(heeded & _PACED > 0) & (wires.zone >= 0)]
            trunks = wires.fabric.links.are(wires.ids, "trunk")
            heeded[np.isin(wires.zone, zones) | trunks] |= _PACED
        heeded[wires.slack] = 0
        colours += heeded
        self.of: Ints = classes(colours)
        """The class of each link of the wires."""
        self.first = firsts(self.of)
        """The link that stands for each class."""
        self.heeded = heeded[self.first]
        stands_for = np.full(len(wires.ids), -1)
        stands_for[self.first] = np.arange(len(self.first))
        for traffic, team, mine in found:
            self._cross(traffic, team, mine, stands_for)

    def binds(self, team: Rows, classes: Ints) -> Bools:
        """Whether each of these classes of links can hold the team back."""
        return self.heeded[classes] & team.heeds > 0

    def _cross(self, traffic: Traffic, team: Ints, teams: list[Rows], stands_for: Ints) -> None:
        places = self.wires.places[traffic]
        local, avoidable = stands_for[places], self.wires.avoidable[places]
        avoidable[avoidable] = self.binds(teams[0], self.of[places[avoidable]])
        for bundle in traffic.bundles:
            crossed = local[bundle.links]
            row, column = np.nonzero(crossed >= 0)
            for index, mine in members(team[bundle.rows[row]]):
                teams[index].crossings.append(
                    (bundle, crossed[row[mine], column[mine]], column[mine])
                )
            if avoidable.any():
                for place in np.flatnonzero(avoidable[bundle.links].any(axis=1)).tolist():
                    teams[team[bundle.rows[place]]].exposed.append((bundle, place))


def _meetings(cohorts: Ints) -> Ints:
    """Number the rows so that those joined by a cohort, directly or not, are alike."""
    leader = np.arange(int(cohorts.max()) + 1)
    while True:
        seen = leader[cohorts]
        lowest = seen.min(axis=1)
        if (seen == lowest[:, None]).all():
            return distinct(lowest)[1]
        np.minimum.at(leader, cohorts.ravel(), np.repeat(lowest, cohorts.shape[1]))


def _teams(traffic: Traffic, team: Ints, cohort: Ints, paced: Bools, heeds: int) -> Iterator[Rows]:
    def seated(ranks: Ints) -> dict[int, list[int]]:
        size, found = int(cohort.max()) + 1, defaultdict(list)
        for key in np.sort(pd.unique((team[:, None] * size + cohort[ranks]).ravel())).tolist():
            found[key // size].append(key % size)
        return found

    callers, targets = (
        seated(traffic.callers),
        seated(traffic.groups.ranks[:, traffic.callers.shape[1] :]),
    )
    for index, rows in members(team):
        yield Rows(traffic, rows[paced[rows]], callers[index], targets[index], heeds)
