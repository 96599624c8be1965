"""Exact folding: ranks that colour refinement cannot tell apart move in lockstep."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csc_array, csr_array

from sim.engine.cache import CACHE, digest
from sim.engine.folding.budget import cohort_ops
from sim.engine.routing.link_table import LinkTable
from sim.engine.routing.placed_job import PlacedJob
from sim.fabric.arrays import NO_INTS, Bools, Hashes, Ints, factorize, mixed

_NO_HASHES: Hashes = np.empty(0, np.uint64)


def fold(jobs: Sequence[PlacedJob], table: LinkTable, budget: float) -> list[Ints] | None:
    """Each kept rank's cohort, by job, or None if replaying those would cost more than `budget`.

    This is colour refinement (the Weisfeiler-Leman test) on a bipartite graph, with process groups
    on one side and the ranks and links that they use on the other. A colour is a hash. Each side
    mixes in the colours of its neighbours, in turn, until no colour splits any more.
    """
    ranks = np.concatenate([_rank_colours(index, x, table) for index, x in enumerate(jobs)])
    ends = np.cumsum([len(placed.kept.chips) for placed in jobs])

    def affordable(colours: Hashes) -> list[Ints] | None:
        cohorts = [factorize(part) for part in np.split(colours, ends)[:-1]]
        total = sum(cohort_ops(x, part) for x, part in zip(jobs, cohorts, strict=True))
        return cohorts if total <= budget else None

    cohorts = affordable(ranks)
    if cohorts is None or sum(len(x.kept.members) for x in table.places) < 2:
        return cohorts

    def refined() -> Hashes | None:
        to_groups, from_groups, rows, links = _graph(jobs, table)
        columns, count = np.concatenate([ranks, links]), -1
        for turn in itertools.count(1):
            rows = mixed(rows + to_groups @ columns)
            previous, count = count, len(pd.unique(rows))
            if count == previous:
                break
            columns = mixed(columns + from_groups @ rows)
            if turn.bit_count() == 1 and affordable(columns) is None:
                return None
        return columns[: len(ranks)].copy()

    colours = CACHE.get(("fold", table.key, digest(ranks)), refined, lambda _: ranks.nbytes)
    return None if colours is None else affordable(colours)


def _rank_colours(index: int, placed: PlacedJob, table: LinkTable) -> Hashes:
    workload, (chips, role, _) = placed.workload, placed.kept
    if workload.lockstep:
        return mixed(role, index)
    colours = mixed(table.health.chips.of(chips) << 32 | role, index)
    if any(program.step.compute_s for program in workload.programs):
        colours = mixed(colours + table.health.speeds(chips).view(np.uint64))
    return colours


def _graph(
    jobs: Sequence[PlacedJob], table: LinkTable
) -> tuple["csr_array[np.uint64]", "csc_array[np.uint64]", Hashes, Hashes]:
    """The edges from ranks and shared links to groups, those back, and the first colours of both.

    A link that only one group uses cannot split anything later, so it just adds to that colour.
    What stands for several rails counts so many times, so the colours are those of the whole graph.
    """
    users = np.zeros(len(table.ids), np.int32)
    for routed, places in table.places.items():
        used = np.concatenate([shape.links.ravel() for shape in routed.shapes])
        times = np.concatenate([np.tile(x.route.users, len(x.rows)) for x in routed.shapes])
        users[places] += np.bincount(used, times, len(places)).astype(np.int32)
    shared = (users > 1) & ~table.non_blocking
    colours = table.colours()
    # An edge's weight is a hash of what it stands for: a link's load, or a rank's end of a send.
    unshared_colour = colours * ~(shared | table.non_blocking)
    offset, width = 0, sum(len(placed.kept.chips) for placed in jobs)
    column = np.full(len(shared), -1, np.int32)
    column[shared] = np.arange(width, width + np.count_nonzero(shared))
    rows, lengths, columns = [_NO_HASHES], [NO_INTS], [np.empty(0, np.int32)]
    masks, inward, outward = list[Bools](), list[Hashes](), list[Hashes]()
    for placed in jobs:
        for routed in placed.routed:
            places = table.places[routed]
            ranks = (routed.kept.members + offset).astype(np.int32)
            rank_weights = mixed(np.arange(ranks.shape[1]) * routed.sends, len(rows)) | np.uint64(1)
            all_ranks = rank_weights * routed.kept.member_copies.view(np.uint64)
            my_colour, local_column, local_shared = (
                unshared_colour[places],
                column[places],
                shared[places],
            )
            bypassable = table.bypassable[places]
            for shape in routed.shapes:
                edges = shape.route.link_colours * rank_weights[0]
                first = my_colour[shape.links] @ edges + np.uint64(shape.route.colour)
                if bypassable.any():  # its route may change, so it stands alone
                    first += mixed(shape.rows) * bypassable[shape.links].any(axis=1)
                rows.append(mixed(first))
                met = local_shared[shape.links].any(axis=0)
                ends = np.hstack([ranks[shape.rows], local_column[shape.links[:, met]]])
                kept = ends >= 0
                lengths.append(kept.sum(axis=1))
                columns.append(ends[kept])
                all_groups = edges * shape.route.users.view(np.uint64)
                masks.append(kept)
                inward.append(np.concatenate([all_ranks, edges[met]]))
                outward.append(np.concatenate([rank_weights, all_groups[met]]))
        offset += len(placed.kept.chips)
    starts = np.concatenate([[0], np.cumsum(np.concatenate(lengths))]).astype(np.int32)
    extent = (len(starts) - 1, width + int(shared.sum()))
    indices = np.concatenate(columns)
    del columns
    there = _by_edge(inward, masks, len(indices))
    same = all(map(np.array_equal, inward, outward))  # as it is if nothing stands for rails
    back = there if same else _by_edge(outward, masks, len(indices))
    to_groups = csr_array((there, indices, starts), extent)
    from_groups = csc_array((back, indices, starts), extent[::-1])
    return to_groups, from_groups, np.concatenate(rows), colours[shared]


def _by_edge(weights: list[Hashes], masks: list[Bools], edges: int) -> Hashes:
    """Each shape's weights, for those of its groups' edges that its mask keeps.

    This is the largest array of a replay, so it is filled in place.
    """
    found, start = np.empty(edges, np.uint64), 0
    for each, kept in zip(weights, masks, strict=True):
        part = found[start : (start := start + int(np.count_nonzero(kept)))]
        if part.size == kept.size:
            part.reshape(kept.shape)[:] = each
        else:
            part[:] = np.broadcast_to(each, kept.shape)[kept]
    return found
