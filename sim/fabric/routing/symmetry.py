"""Groups that lie alike on the fabric: one is routed, and the others follow by arithmetic."""

import numpy as np

from sim.fabric.arrays import Hashes, Ints, distinct, mixed, modulo
from sim.fabric.topology import Fabric


def shapes(fabric: Fabric, groups: Ints) -> Hashes:
    """A hash of each row of endpoints, equal where a shift of the fabric maps one row onto another.

    It covers the order of the endpoints, what each shares with the next, and how far apart they
    are inside a domain.
    """
    domain, width = fabric.domain, groups.shape[1]
    order = np.arange(width)
    if not (groups[:, 1:] > groups[:, :-1]).all():
        order = np.argsort(groups, axis=1)
        groups = np.take_along_axis(groups, order, axis=1)
    chips = fabric.chip_of(groups)
    tiers = [fabric.group_of(tier, chips) for tier in range(len(fabric.trunks))]
    domains = fabric.domain_of(chips)
    shared = np.zeros_like(chips)
    for owner in (chips, fabric.nic_of(chips), fabric.node_of(chips), domains, *tiers):
        shared[:, 1:] = 2 * shared[:, 1:] + (owner[:, 1:] == owner[:, :-1])
    code = mixed(shared) + (order * width + np.arange(width)).astype(np.uint64)
    together = domains[:, 1:] == domains[:, :-1]
    if together.any():
        before, after = chips[:, :-1][together], chips[:, 1:][together]
        place = _shifted(fabric, np.zeros_like(before), before, after)
        if not domain.regular:
            place += domain.chips * (before % domain.chips)
        code[:, 1:][together] += mixed(place, 1)
    nics, node = fabric.node_nics, fabric.node_chips
    if nics % node and node % nics:
        code += mixed(chips * nics % node, 2)
    for tier, (trunks, group) in enumerate(zip(fabric.trunks, tiers, strict=True)):
        if np.ptp(trunks.capacity):
            code += mixed(np.asarray(trunks.capacity), 3 + tier)[group]
    if fabric.site_graph:  # no shift takes one site onto another
        code += mixed(fabric.site_graph.site_of(chips), -3)
    return np.asarray(mixed(code).sum(axis=1), np.uint64)


def rough_shapes(fabric: Fabric, groups: Ints) -> Hashes:
    """A hash of only about how many members of each row share a chip, a node, a domain or a group.

    Translating between rows that agree in this alone gives their loads on average.
    """
    chips = np.sort(fabric.chip_of(groups), axis=1)
    tiers = [fabric.group_of(tier, chips) for tier in range(len(fabric.trunks))]
    code = mixed(np.full(len(groups), groups.shape[1]), 9)
    for owner in (chips, fabric.node_of(chips), fabric.domain_of(chips), *tiers):
        apart = np.count_nonzero(np.diff(owner, axis=1), axis=1)
        sharing = groups.shape[1] - 1 - apart
        scale = np.where(apart < sharing, -np.log2(1 + apart) - 2, np.log2(1 + sharing) / 2)
        code = mixed(code + np.ceil(scale).astype(np.int64).view(np.uint64))
    if graph := fabric.site_graph:
        sites = graph.site_of(chips)
        code += (mixed(sites, -3) * (np.diff(sites, axis=1, prepend=-1) > 0)).sum(axis=1)
    return code


def translate(fabric: Fabric, links: Ints, model: Ints, groups: Ints) -> Ints:
    """The links that each row of `groups` uses where `model`, of the same shape, uses `links`."""
    if len(groups) == 1 and np.array_equal(groups[0], model):
        return links[None, :]
    order = np.argsort(model)
    model, groups = model[order], groups[:, order]
    chips, their_chips = fabric.chip_of(model), fabric.chip_of(groups)
    moved = np.empty((len(groups), len(links)), np.int64)
    for index, part in fabric.links.by_family(links):
        family, some = fabric.links.families[index], links[part]
        owner = family.owner(some)
        if family.kind == "site_link":
            shift = np.zeros_like(owner)
        elif family.kind == "scale_up":  # a link follows the first member in its domain
            anchor = np.searchsorted(fabric.domain_of(chips), fabric.domain_of(owner))
            leads, lead = distinct(anchor)
            shift = their_chips[:, leads] - chips[leads]
            if modulo(shift, fabric.domain.chips).any():
                new = their_chips[:, anchor]
                base = fabric.domain_of(new) * fabric.domain.chips
                shift = base + _shifted(fabric, owner, chips[anchor], new) - owner
            elif len(leads) > 1:
                shift = shift[:, lead]
        else:  # a link follows the middle one of the members that use it
            old, new = fabric.owners(family, model), fabric.owners(family, groups)
            last = np.searchsorted(old, owner, side="right") - 1
            shift = (new - old)[:, (np.searchsorted(old, old[last]) + last) // 2]
        moved[:, part] = family.shifted(some, shift)
    return moved


def _shifted(fabric: Fabric, chips: Ints, old: Ints, new: Ints) -> Ints:
    """Where in their domain `chips` land under the cyclic shift that takes `old` to `new`."""
    domain = fabric.domain
    place = np.zeros_like(new)
    for size, stride in zip(domain.sizes, domain.strides, strict=True):
        place += modulo(new // stride + (chips // stride - old // stride), size) * stride
    return place
