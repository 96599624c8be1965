"""Placement policies, against brute force."""

from itertools import combinations

import numpy as np
import pytest

from sim.fabric.placement import FreeChips
from sim.fabric.topology import Fabric
from sim.spec.cluster import Cluster

RNG = np.random.default_rng(0)


def fabric(chips, domain=4, node=2, tiers=()):
    link = {"name": "x", "wiring": "ring", "size": domain, "bandwidth": "1 GB/s"}
    return Fabric(
        Cluster(
            chips=chips,
            chip={"flops": {"bf16": "1 TFLOPS"}, "memory": "1 GB", "memory_bandwidth": "1 TB/s"},
            chips_per_node=node,
            scale_up=[link] if domain > 1 else [],
            nic={"bandwidth": "1 GB/s"},
            tiers=[{"name": f"tier{i}", "nodes": nodes} for i, nodes in enumerate(tiers)],
        )
    )


def pick(net, policy, count, free, rng):
    return FreeChips(net, free).pick(policy, count, rng)


def only(chips, *free):
    return np.isin(np.arange(chips), free)


SHAPES = [(4, 2, ()), (4, 2, (4, 8)), (1, 1, ()), (1, 1, (8,)), (1, 4, (2,)), (2, 4, ((1, 5, 9),))]


@pytest.mark.parametrize("shape", SHAPES)
def test_packed_jobs_on_an_empty_cluster_count_up_from_zero(shape):
    for count in (1, 3, 8, 30):
        assert pick(fabric(30, *shape), "packed", count, np.ones(30, bool), RNG).tolist() == list(
            range(count)
        )


@pytest.mark.parametrize("shape", SHAPES)
def test_equal_packed_jobs_follow_each_other(shape):
    free = FreeChips(fabric(32, *shape), np.ones(32, bool))
    for first in range(0, 32, 4):
        chips = free.packed(4)
        assert chips.tolist() == list(range(first, first + 4))
        free.remove(chips)


@pytest.mark.parametrize("policy", ["packed", "spread", "random"])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_policy_gives_distinct_free_chips(policy, shape):
    rng, net = np.random.default_rng(1), fabric(43, *shape)
    for _ in range(40):
        free = rng.random(43) < rng.uniform(0.3, 1)
        count = int(rng.integers(1, free.sum() + 1))
        chips = pick(net, policy, count, free, rng)
        assert len(set(chips.tolist())) == len(chips) == count
        assert free[chips].all()


def test_packed_uses_the_fewest_domains_and_keeps_grains_whole():
    rng, net = np.random.default_rng(2), fabric(32, tiers=(4,))
    for _ in range(150):
        bundle, mask = int(rng.choice([1, 2])), rng.random(32) < 0.7
        room = mask.reshape(8, 4).sum(axis=1) // bundle * bundle
        count = int(rng.integers(1, room.sum() // bundle + 1)) * bundle
        fewest = next(k for k in range(9) if max(map(sum, combinations(room, k))) >= count)
        chips = FreeChips(net, mask).packed(count, bundle)
        assert len(set(chips // 4)) == fewest
        assert (np.ptp((chips // 4).reshape(-1, bundle), axis=1) == 0).all()


def test_packed_then_uses_the_fewest_groups():
    rng, net = np.random.default_rng(3), fabric(64, tiers=(8,))
    for _ in range(100):
        domains = rng.random(16) < 0.6
        need = int(rng.integers(1, domains.sum() + 1))
        room = domains.reshape(4, 4).sum(axis=1)
        fewest = next(k for k in range(5) if max(map(sum, combinations(room, k))) >= need)
        chips = pick(net, "packed", 4 * need, np.repeat(domains, 4), rng)
        assert len(set(chips // 16)) == fewest


def test_a_small_job_leaves_whole_domains_and_nodes_whole():
    free = only(12, 0, 1, 2, 3, 4, 5, 7, 8, 9, 10, 11)
    assert pick(fabric(12), "packed", 1, free, RNG).tolist() == [7]
    assert pick(fabric(12), "packed", 2, free, RNG).tolist() == [4, 5]


def test_spread_reaches_every_group():
    chips = pick(fabric(64, tiers=(8,)), "spread", 4, np.ones(64, bool), RNG)
    assert (chips // 16).tolist() == [0, 1, 2, 3]


def test_fragmentation_is_the_share_outside_whole_domains():
    assert FreeChips(fabric(10), only(10, 0, 1, 2, 3, 4, 7, 8, 9)).fragmentation == 0.25


@pytest.mark.parametrize("shuffled", [False, True])
def test_thousands_of_chips_are_counted_by_domain(shuffled):
    free = FreeChips(fabric(8000), np.ones(8000, bool))
    chips = np.arange(1, 6001)
    free.remove(np.random.default_rng(0).permutation(chips) if shuffled else chips)
    # In domains of 4, that leaves chip 0, chips 6001 to 6003, and 499 whole domains.
    assert (free.count, free.usable(4), free.usable(3)) == (2000, 499 * 4, 500 * 3)
