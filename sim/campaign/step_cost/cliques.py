"""A job's process groups, by the slots that they join. They stay the same as its chips change.

A slot is some consecutive ranks that are always replaced together, such as a tensor-parallel group.
A clique is some slots, with all the groups of one `ProcessGroups` that join them: so the
data-parallel groups of a stage are one clique, however many they are. A member is one slot's place
in one clique.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sim.fabric.arrays import NO_INTS, Ints, distinct, factorize, firsts
from sim.workloads.program import Collective, ProcessGroups, Workload

GroupCalls = tuple[tuple[Collective, int], ...]
"""The calls on one `ProcessGroups`, and how often a rank makes each in a step."""


@dataclass(frozen=True, eq=False)
class CliqueKind:
    """How the groups of some cliques are built from their slots."""

    offsets: Ints
    """A row for each group of a clique: which ranks of each of its slots are in that group."""
    sends: bool
    typical: Collective
    """The call that moves the most on them. It shows how their load is spread."""
    count: int
    """How many such cliques one `ProcessGroups` has."""

    @cached_property
    def key(self) -> Hashable:
        return self.sends, self.offsets.shape, self.offsets.tobytes()


@dataclass(frozen=True, eq=False)
class JobCliques:
    """A job's cliques, by owner: a `ProcessGroups`, known by its place in `calls_by_groups`."""

    slot_ranks: int
    kinds: list[CliqueKind]
    """For each owner."""
    owner: list[int]
    replica_set: list[int]
    """For each clique; -1 if it joins several."""
    slots: list[list[int]]
    """For each clique, in rank order."""
    members: list[list[tuple[int, int]]]
    """For each slot: the cliques that it is in, and its place in each."""


def calls_by_groups(workload: Workload) -> dict[Hashable, GroupCalls]:
    """The calls on each `ProcessGroups`, under a key that is the same with fewer replica sets."""
    found: dict[ProcessGroups, dict[Collective, int]] = defaultdict(dict)
    for program in workload.programs:
        for call, count in program.step.calls.items():
            found[call.groups][call] = count
    keyed: dict[Hashable, GroupCalls] = defaultdict(tuple)
    first_set = np.flatnonzero(workload.replica_set == 0)
    for groups, calls in found.items():
        ranks = groups.ranks[0]
        in_first_set = first_set.searchsorted(ranks[workload.replica_set[ranks] == 0]).tobytes()
        roles = workload.role[ranks[[0, -1]]].tolist()
        keyed[groups.stream, *roles, in_first_set] += tuple(calls.items())
    return dict(keyed)


def find_cliques(workload: Workload, slot_ranks: int) -> JobCliques:
    """If some groups would cut slots of this size unevenly, each rank is a slot."""
    kinds: list[CliqueKind] = []
    alike: dict[Hashable, CliqueKind] = {}
    slots, sets = [], [NO_INTS]
    for calls in calls_by_groups(workload).values():
        typical, _ = max(calls, key=lambda pair: pair[0].size_bytes * pair[1])
        if (found := _cliques_of(typical.groups.ranks, slot_ranks)) is None:
            return find_cliques(workload, 1)
        offsets, rows, joined = found
        kind = CliqueKind(offsets, typical.op == "send", typical, len(joined))
        kinds.append(alike.setdefault((kind.key, joined.shape, typical.op), kind))
        of_rank = workload.replica_set[typical.groups.ranks[rows]]
        sets.append(np.where(np.ptp(of_rank, axis=1), -1, of_rank[:, 0]))
        slots.append(joined)
    by_clique = [row for x in slots for row in x.tolist()]
    members: list[list[tuple[int, int]]] = [[] for _ in range(len(workload.role) // slot_ranks)]
    for clique, row in enumerate(by_clique):
        for member, slot in enumerate(row):
            members[slot].append((clique, member))
    owner = np.repeat(np.arange(len(slots)), [len(x) for x in slots]).tolist()
    replica_set = np.concatenate(sets).tolist()
    return JobCliques(slot_ranks, kinds, owner, replica_set, by_clique, members)


def _cliques_of(ranks: Ints, slot_ranks: int) -> tuple[Ints, Ints, Ints] | None:
    """The offsets, each clique's first row and its slots; None if the cliques are not all alike."""
    slot, offset = np.divmod(ranks, slot_ranks)
    member = factorize(slot[0])
    clique = distinct(slot[:, 0])[1]
    rows = firsts(clique)
    slots = slot[rows][:, firsts(member)]
    if np.ptp(np.bincount(member)) or np.ptp(np.bincount(clique)):
        return None
    if not np.array_equal(slots[clique][:, member], slot):
        return None
    return offset[clique == 0][:, member == 0], rows, slots
