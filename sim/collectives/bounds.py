"""A lower bound on a collective's time that holds for any algorithm.

Partition the group by rank, chip, domain, tier group or site. The bytes that must leave each part
cannot go faster than the links out of it. The bound is the largest over these partitions, without
latency.
"""

import numpy as np

from sim.collectives.group import Group
from sim.fabric.arrays import NO_INTS, Floats, Ints, distinct
from sim.fabric.routing.sends import nic_loads, nics_of


def seconds_per_byte(op: str, group: Group) -> float:
    """The bound, for each byte of the collective's size."""
    fabric = group.fabric
    if group.size < 2:
        return 0.0
    chips, chip_of = distinct(group.chips)
    _, domain_of = distinct(fabric.domain_of(chips))
    outward = _nic_capacity(group, chips) if domain_of.max() else np.zeros(len(chips))
    inward, in_switch = _scale_up_capacity(group, chips, domain_of)
    partitions = [(chip_of, inward + outward, in_switch)]
    if fabric.ports and len(chips) == 1:
        ports = np.ones(group.size) * fabric.ports.capacity
        partitions.append((np.arange(group.size), ports, False))
    partitions.append(
        (domain_of[chip_of], np.bincount(domain_of, outward).astype(np.float64), False)
    )
    for tier, trunks in enumerate(fabric.trunks):
        owners, group_of = distinct(fabric.group_of(tier, chips))
        if len(distinct(domain_of * len(owners) + group_of)[0]) == domain_of.max() + 1:
            capacity, graph = trunks.capacities(owners), fabric.site_graph
            if graph and trunks is fabric.trunks[-1]:
                capacity = graph.capacity_out(distinct(graph.site_of(chips))[0])
            partitions.append((group_of[chip_of], capacity, False))
    return max(_partition_bound(op, *partition) for partition in partitions)


def _partition_bound(op: str, part: Ints, capacity: Floats, in_switch: bool) -> float:
    """`part` gives each member's part, and `capacity` each part's bandwidth in one direction."""
    if len(capacity) < 2 or not capacity.all():
        return 0.0
    inside = np.bincount(part).astype(np.float64)
    outside = 1 - inside / len(part)
    crossing = {
        "reduce_scatter": outside,
        "all_gather": outside,
        "all_to_all": inside * outside,
    }.get(op, np.ones(len(capacity)))
    each = float(np.max(crossing / capacity))
    # Unless a switch helps, k parts need k - 1 messages to spread a byte, and as many to sum it.
    passes = {"all_reduce": 2, "reduce_scatter": 1, "all_gather": 1}.get(op, 0) * (not in_switch)
    return max(each, passes * (len(capacity) - 1) / float(capacity.sum()))


def _nic_capacity(group: Group, chips: Ints) -> Floats:
    """Each chip's share of the bandwidth of the NICs that these chips use."""
    fabric = group.fabric
    links, _ = nic_loads(fabric, (chips, np.ones(len(chips))), (NO_INTS, np.empty(0)), NO_INTS)
    nics = nics_of(fabric)
    nodes, node_of = distinct(fabric.node_of(chips))
    used = np.bincount(np.searchsorted(nodes, nics.owner(links) // fabric.node_nics))
    capacity: Floats = (used * nics.capacity / np.bincount(node_of))[node_of]
    return capacity


def _scale_up_capacity(group: Group, chips: Ints, domain_of: Ints) -> tuple[Floats, bool]:
    """Each chip's bandwidth towards the others of its domain, and whether a switch reduces."""
    domain = group.fabric.domain
    capacity, in_switch = np.zeros(len(chips)), False
    for d, dimension in enumerate(domain.dimensions):
        places, _ = distinct(domain_of * dimension.size + domain.coordinate(chips, d))
        others = np.bincount(places // dimension.size)[domain_of] - 1
        if dimension.wiring == "full_mesh":
            links = others
        elif dimension.wiring == "switch":
            links = others.clip(max=1)
        else:
            links = (others > 0) * domain.ports[d]
        capacity += links * dimension.bandwidth
        in_switch |= dimension.reduces and bool(others.any())
    return capacity, in_switch
