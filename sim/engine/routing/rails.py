"""Jobs in which all ranks of a domain are alike, so that the first can stand for the rest.

That is the usual layout of a large job. Each of its process groups is either a whole domain, as a
tensor-parallel group is, or runs along a rail: it has the rank at the same place in several
domains. While nothing is slow or down, every rail does what the first does, on NICs of its own and
on the same trunks. So only the first rail is routed and folded.
"""

from collections.abc import Iterable

from sim.engine.cache import CACHE, digest, network_key
from sim.fabric.arrays import Hashes, Ints, factorize, firsts
from sim.fabric.routing.symmetry import shapes
from sim.fabric.topology import Fabric
from sim.workloads.program import Collective, ProcessGroups, Workload


def count_rails(
    fabric: Fabric, workload: Workload, endpoints: Ints, calls: Iterable[Collective]
) -> int:
    """The ranks of a domain, if this job's are all alike on a healthy fabric. Otherwise 1."""
    width = fabric.domain.chips * fabric.ranks_per_chip
    if not (fabric.has_even_rails and _are_whole_domains(endpoints[:, None], width)):
        return 1
    for label in (workload.role, workload.replica_set):
        if (label.reshape(-1, width) != label[::width, None]).any():
            return 1
    for groups, op in {call.groups: call.op for call in calls}.items():
        whole = fills_domains(groups, width)
        columns = groups.ranks.reshape(-1, 1) if whole else groups.ranks
        if (whole and op == "send") or not _are_whole_domains(columns, width):
            return 1
    return width


def fills_domains(groups: ProcessGroups, rails: int) -> bool:
    """Of a job with so many rails: whether these groups are domains, rather than along rails."""
    ranks = groups.ranks
    return ranks.shape[1] == rails and int(ranks[0, -1] - ranks[0, 0]) == rails - 1


def rail_shapes(fabric: Fabric, groups: ProcessGroups, endpoints: Ints, rails: int) -> Hashes:
    """What `shapes` gives for these rows of `endpoints`, worked out on a few of them."""
    if rails > 1 and fills_domains(groups, rails):  # only their trunks can tell domains apart
        kinds = factorize(shapes(fabric, endpoints[:, :1]))
        return shapes(fabric, endpoints[firsts(kinds)])[kinds]
    first = endpoints[::rails]
    key = ("shapes", network_key(fabric.cluster), digest(first))
    return CACHE.get(key, lambda: shapes(fabric, first), lambda x: x.nbytes).repeat(rails)


def _are_whole_domains(columns: Ints, width: int) -> bool:
    """Whether each column is made of runs that count up `width` times from a multiple of that."""
    if not len(columns) or len(columns) % width:
        return False
    runs = columns.reshape(-1, width, columns.shape[1])
    return not (runs[:, 0] % width).any() and bool((runs[:, 1:] - runs[:, :-1] == 1).all())
