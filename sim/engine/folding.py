"""Exact folding: ranks that colour refinement cannot tell apart move in lockstep."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from sim.engine.effort import of_cohorts
from sim.engine.layouts import classes
from sim.engine.traffic import Tenant
from sim.engine.wires import Wires
from sim.fabric.arrays import NO_INTS, Hashes, Ints, mixed

_NO_HASHES: Hashes = np.empty(0, np.uint64)


def fold(tenants: Sequence[Tenant], wires: Wires, budget: float) -> list[Ints] | None:
    """Each rank's cohort, by job, or None if replaying the cohorts would cost more than `budget`.

    Rows of groups stand on one side of a graph, and the ranks and links that they use on the
    other. Each side takes on the colours of its neighbours until no colour splits.
    """
    ranks = np.concatenate([_rank_colours(index, x, wires) for index, x in enumerate(tenants)])
    ends = np.cumsum([len(tenant.endpoints) for tenant in tenants])

    def affordable(colours: Hashes) -> list[Ints] | None:
        cohorts = [classes(part) for part in np.split(colours, ends)[:-1]]
        total = sum(of_cohorts(x.workload, part) for x, part in zip(tenants, cohorts, strict=True))
        return cohorts if total <= budget else None

    cohorts = affordable(ranks)
    if cohorts is None or sum(len(x.endpoints) for x in wires.places) < 2:
        return cohorts
    graph, rows, links = _graph(tenants, wires)
    columns, count = np.concatenate([ranks, links]), -1
    for turn in itertools.count(1):
        rows = mixed(rows + graph @ columns)
        previous, count = count, int(classes(rows).max(initial=-1))
        if count == previous:
            break
        columns = mixed(columns + graph.T @ rows)
        if turn.bit_count() == 1 and affordable(columns) is None:
            return None
    return affordable(columns)


def _rank_colours(index: int, tenant: Tenant, wires: Wires) -> Hashes:
    chips, workload = wires.fabric.chip_of(tenant.endpoints), tenant.workload
    if workload.lockstep:
        return mixed(workload.role, index)
    colours = mixed(wires.health.chips.of(chips) << 32 | workload.role, index)
    if any(program.step.compute_s for program in workload.programs):
        colours = mixed(colours + wires.health.speeds(chips).view(np.uint64))
    return colours


def _graph(
    tenants: Sequence[Tenant], wires: Wires
) -> tuple["csr_array[np.uint64]", Hashes, Hashes]:
    """The edges from rows to ranks and shared links, and the first colours of rows and those links.

    A link that one row has to itself cannot split anything later, so it only tints that row.
    """
    users = np.zeros(len(wires.ids), np.int32)
    for traffic, places in wires.places.items():
        used = np.concatenate([bundle.links.ravel() for bundle in traffic.bundles])
        users[places] += np.bincount(used, minlength=len(places))
    shared = (users > 1) & ~wires.slack
    colours = wires.colours()
    tint = colours * ~(shared | wires.slack)
    offset, width = 0, sum(len(tenant.endpoints) for tenant in tenants)
    column = np.full(len(shared), -1, np.int32)
    column[shared] = np.arange(width, width + np.count_nonzero(shared))
    rows, lengths, columns, weights = [_NO_HASHES], [NO_INTS], [np.empty(0, np.int32)], [_NO_HASHES]
    for tenant in tenants:
        for traffic in tenant.traffic:
            places, size = wires.places[traffic], traffic.groups.ranks.shape[1]
            seats = mixed(np.arange(size) * traffic.sends, len(rows)) | np.uint64(1)
            local_tint, local_column, local_shared = tint[places], column[places], shared[places]
            avoidable = wires.avoidable[places]
            for bundle in traffic.bundles:
                edges = bundle.layout.link_colours * seats[0]
                first = local_tint[bundle.links] @ edges + np.uint64(bundle.layout.colour)
                if avoidable.any():  # its route may change, so it stands alone
                    first += mixed(bundle.rows) * avoidable[bundle.links].any(axis=1)
                rows.append(mixed(first))
                seated = (traffic.groups.ranks[bundle.rows] + offset).astype(np.int32)
                met = local_shared[bundle.links].any(axis=0)
                ends = np.hstack([seated, local_column[bundle.links[:, met]]])
                kept = ends >= 0
                lengths.append(kept.sum(axis=1))
                columns.append(ends[kept])
                weights.append(
                    np.broadcast_to(np.concatenate([seats, edges[met]]), ends.shape)[kept]
                )
        offset += len(tenant.endpoints)
    starts = np.concatenate([[0], np.cumsum(np.concatenate(lengths))]).astype(np.int32)
    shape = (len(starts) - 1, width + int(shared.sum()))
    graph = csr_array((np.concatenate(weights), np.concatenate(columns), starts), shape)
    return graph, np.concatenate(rows), colours[shared]
