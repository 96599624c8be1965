"""The fabric as cohorts see it: groups merged into communicators, and links into classes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sim.engine.cache import CACHE, digest
from sim.engine.routing.link_table import LinkTable
from sim.engine.routing.placed_job import PlacedJob, RoutedGroups, SameShape
from sim.fabric.arrays import (
    NO_INTS,
    Bools,
    Ints,
    among,
    distinct,
    factorize,
    firsts,
    members,
    mixed,
)

# Three kinds of communicator, as bits. A link has the bit of each kind that it can hold back.
_UNBANDED = 1
_INSIDE_BAND = 2
"""Inside replica sets, in a banded job: only trunks and the pacing sets' own links count."""
_BETWEEN_BANDS = 4
"""Between replica sets, in a banded job: all links count but those in `CohortMap.ignored_links`."""


class CohortMap(NamedTuple):
    """How one job's kept ranks are gathered into cohorts."""

    of: Ints
    """Each rank's cohort, counted from 0."""
    pacing: Bools
    """Whether each rank's chip and links set its cohort's pace. All do, unless it is banded."""
    ignored_links: Ints = NO_INTS
    """Slow links, by their place in the link table, that traffic between replica sets ignores."""


@dataclass(eq=False)
class CommunicatorRows:
    """The groups of one `ProcessGroups` that share cohorts, and so make each call together."""

    routed: RoutedGroups
    pacing_rows: Ints
    """The groups that set the pace."""
    callers: list[int]
    """The cohorts that make the calls."""
    receivers: list[int]
    """The cohorts that receive them, if they are sends."""
    kind: int
    shapes: list[SameShape] = field(default_factory=list)
    """Those of the pacing groups."""
    crossings: list[tuple[SameShape, Ints, Ints]] = field(default_factory=list)
    """Wherever a group crosses the link that stands for a class: the class, and the column of
    that link in the group's route."""
    may_detour: list[tuple[SameShape, int]] = field(default_factory=list)
    """The groups that cross a link that they may have to go round, by their place in its shape."""

    @cached_property
    def classes(self) -> Ints:
        """The link classes that it crosses, with repeats."""
        return np.concatenate([NO_INTS, *(classes for _, classes, _ in self.crossings)])


class _Classified(NamedTuple):
    """The part of `LinkClasses` that is kept between runs."""

    of: Ints
    first: Ints
    limits: NDArray[np.uint8]
    communicators: list[list[CommunicatorRows]]
    """By `RoutedGroups`."""

    def size(self) -> int:
        ranks = sum(3 * x[0].routed.kept.endpoints.nbytes for x in self.communicators)
        return self.of.nbytes + ranks + 2000 * sum(map(len, self.communicators))


class LinkClasses:
    """Links of a class have one capacity, the same faults and the same load from each communicator.

    So the first link of each class stands for all, and only those are shared out.
    """

    def __init__(
        self, jobs: Sequence[PlacedJob], table: LinkTable, cohorts: Sequence[CohortMap]
    ) -> None:
        self.table, self._banded = table, not all(x.pacing.all() for x in cohorts)
        maps = (digest(*x) for x in cohorts)
        found = CACHE.get(
            ("classes", table.key, *maps), lambda: self._classify(jobs, cohorts), _Classified.size
        )
        self.of = found.of
        """The class of each link of the table."""
        self.first, self._limits = found.first, found.limits
        """The link that stands for each class. The arrays below have an entry for each class."""
        self.label, self.non_blocking = table.label[self.first], table.non_blocking[self.first]
        by_groups = iter(found.communicators)  # they may be an earlier run's
        self.communicators = [
            [replace(rows, routed=routed) for routed in job.routed for rows in next(by_groups)]
            for job in jobs
        ]
        """By job."""

    def _classify(self, jobs: Sequence[PlacedJob], cohorts: Sequence[CohortMap]) -> _Classified:
        table, colours = self.table, self.table.colours()
        limits = np.full(len(table.ids), _UNBANDED | _BETWEEN_BANDS, np.uint8)
        found: list[tuple[RoutedGroups, Ints, list[CommunicatorRows]]] = []
        for job, cohort_map in zip(jobs, cohorts, strict=True):
            for routed in job.routed:
                of_row, mine = self._gather(job, routed, cohort_map, limits)
                salts = mixed(np.arange(len(mine)), len(found)) | np.uint64(1)
                load_colour = np.zeros(len(routed.links), np.uint64)
                for shape in routed.shapes:
                    load = shape.route.link_colours * shape.route.users.view(np.uint64)
                    edges = salts[of_row[shape.rows], None] * load
                    np.add.at(load_colour, shape.links.ravel(), edges.ravel())
                colours[table.places[routed]] += load_colour
                found.append((routed, of_row, mine))
        if self._banded:
            areas = table.detour_area[(limits & _INSIDE_BAND > 0) & (table.detour_area >= 0)]
            trunks = table.fleet.links.are(table.ids, "trunk", "site_link")
            limits[np.isin(table.detour_area, areas) | trunks] |= _INSIDE_BAND
        limits[table.non_blocking] = 0
        of = factorize(colours + limits)
        first, stands_for = firsts(of), np.full(len(of), -1, np.int32)
        stands_for[first] = np.arange(len(first))
        for routed, of_row, mine in found:
            self._find_crossings(routed, of_row, mine, stands_for, limits)
        return _Classified(of, first, limits[first], [mine for *_, mine in found])

    def limit(self, rows: CommunicatorRows, classes: Ints) -> Bools:
        """Whether each of these classes can hold a communicator back."""
        return self._limits[classes] & rows.kind > 0

    def agents(self) -> Ints:
        """Each class's link agent, by its kind of link, its history and its first user's stage."""
        links = self.table.fleet.links
        kinds = factorize(np.array([family.kind for family in links.families], object))
        kind = kinds[links.family(self.table.ids[self.first])]
        everyone = [(job, rows) for job, some in enumerate(self.communicators) for rows in some]
        first_user = np.full(len(self.first), -1)
        for job, rows in reversed(everyone):
            first_user[rows.classes] = job << 32 | next(iter(rows.routed.calls)).stage
        return factorize(mixed(kind << 32 | self.label) + mixed(first_user, 1))

    def _gather(
        self, job: PlacedJob, routed: RoutedGroups, cohorts: CohortMap, limits: NDArray[np.uint8]
    ) -> tuple[Ints, list[CommunicatorRows]]:
        """Each group's communicator, and those. Marks in `limits` which links hold them back."""
        kind, places = _UNBANDED, self.table.places[routed]
        if cohorts.ignored_links.size and routed not in job.inside_replica_sets:
            kind = _BETWEEN_BANDS
            ignored = cohorts.ignored_links[among(cohorts.ignored_links, places)]
            limits[ignored] &= ~np.uint8(_BETWEEN_BANDS)
        elif not cohorts.pacing.all() and routed in job.inside_replica_sets:
            kind = _INSIDE_BAND
        ranks = routed.kept.members
        pacing, in_cohort = cohorts.pacing[ranks[:, 0]] | (kind != _INSIDE_BAND), cohorts.of[ranks]
        # A cohort may send on one communicator and receive on another.
        of_row = _joined_rows(2 * in_cohort + np.arange(2) if routed.sends else in_cohort)
        found = list(_communicators(routed, of_row, in_cohort, pacing, kind))
        for shape in routed.shapes:
            if self._banded and routed in job.inside_replica_sets:
                limits[places[shape.links[pacing[shape.rows]]]] |= _INSIDE_BAND
            for index in np.flatnonzero(
                np.bincount(of_row[shape.rows], pacing[shape.rows])
            ).tolist():
                found[index].shapes.append(shape)
        return of_row, found

    def _find_crossings(
        self,
        routed: RoutedGroups,
        of_row: Ints,
        found: list[CommunicatorRows],
        stands_for: NDArray[np.int32],
        limits: NDArray[np.uint8],
    ) -> None:
        places = self.table.places[routed]
        local, bypassable = stands_for[places], self.table.bypassable[places]
        bypassable[bypassable] = limits[places[bypassable]] & found[0].kind > 0
        stands = local >= 0
        for shape in routed.shapes:
            row, column = np.divmod(np.flatnonzero(stands[shape.links]), shape.links.shape[1] or 1)
            crossed = local[shape.links[row, column]].astype(np.int64)
            for index, mine in members(of_row[shape.rows[row]]):
                found[index].crossings.append((shape, crossed[mine], column[mine]))
            if bypassable.any():
                for place in np.flatnonzero(bypassable[shape.links].any(axis=1)).tolist():
                    found[of_row[shape.rows[place]]].may_detour.append((shape, place))


def _joined_rows(cohorts: Ints) -> Ints:
    """Number the rows so that those which share a cohort, directly or through others, are equal."""
    if (cohorts == cohorts[:, :1]).all():
        return distinct(cohorts[:, 0])[1]
    size = int(cohorts.max()) + 1
    edges = np.divmod(_kinds_of(cohorts[:, :1] * size + cohorts[:, 1:]), size)
    graph: nx.Graph[int] = nx.Graph(list(zip(*(x.tolist() for x in edges), strict=True)))
    component = np.arange(size)
    for joined in nx.connected_components(graph):
        component[list(joined)] = min(joined)
    return distinct(component[cohorts[:, 0]])[1]


def _kinds_of(values: Ints) -> Ints:
    """The distinct values of a table, sorted. Most of its rows repeat the one before."""
    flat, width = values.ravel(), values.shape[1]
    later = flat[width:]
    return np.sort(pd.unique(np.append(flat[:width], later[later != flat[: len(later)]])))


def _communicators(
    routed: RoutedGroups, of_row: Ints, in_cohort: Ints, pacing: Bools, kind: int
) -> Iterator[CommunicatorRows]:
    """`in_cohort` is that of each of `routed.kept.members`. Of a send, the source calls."""

    def by_communicator(cohorts: Ints) -> dict[int, list[int]]:
        size, found = int(in_cohort.max()) + 1, defaultdict(list)
        for key in _kinds_of(of_row[:, None] * size + cohorts).tolist():
            found[key // size].append(key % size)
        return found

    callers, receivers = map(
        by_communicator, np.hsplit(in_cohort, [1 if routed.sends else in_cohort.shape[1]])
    )
    for index, rows in members(of_row):
        yield CommunicatorRows(routed, rows[pacing[rows]], callers[index], receivers[index], kind)
