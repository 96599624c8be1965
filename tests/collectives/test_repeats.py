"""The shortcuts for large groups give what routing every send gives, or are reported."""

from itertools import combinations

import numpy as np
import pytest
from collectives.benches import CHIP, NIC, PORTED, dimension, everyone, plan, planner_of, torus

from sim.collectives import selection
from sim.collectives.algorithms import channels
from sim.fabric.routing import repeats

TIERS = [
    {"name": "pod", "nodes": 4, "oversubscription": 2},
    {"name": "site", "nodes": [12, 20, 48], "oversubscription": 8, "latency": "1 ms"},
]
ALGORITHMS = [
    "multi_ring",
    "halving_doubling",
    "tree",
    {"scale_up": "kangaring", "nic": "halving_doubling"},
    {"on_chip": "mesh", "x": "mesh", "nic": "mesh", "site": "ring"},
    {"nic": "tree"},
]


def shortcuts(flows):
    return {name for flow in flows for name in flow.approximations}


def planned(seed, algorithm, op="all_reduce"):
    rng = np.random.default_rng(seed)
    cluster = torus(4, 2) | {"chip": PORTED, "nic": NIC, "tiers": TIERS}
    cluster |= {"chips": int(rng.choice([144, 157])), "ranks_per_chip": 1 + seed % 2}
    # A node of two chips makes tier groups that cut through domains.
    planner = planner_of(cluster | {"chips_per_node": int(rng.choice([2, 4, 8]))})
    fabric, endpoints = planner.fabric, everyone(planner)
    down = frozenset(
        [int(rng.integers(40)), int(fabric.nics.ids(np.array(1), 1))] if seed % 3 == 0 else []
    )
    choice = planner.choose(op, 1e8, algorithm, endpoints)
    return planner, choice, planner.flows(choice, endpoints, down)


@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=str)
@pytest.mark.parametrize("seed", range(6))
def test_repeated_sends_load_the_links_as_listed_ones_do(monkeypatch, seed, algorithm):
    _, _, listed = planned(seed, algorithm)
    monkeypatch.setattr(repeats, "FEW_SENDS", 0)
    _, _, repeated = planned(seed, algorithm)
    for one, other in zip(listed, repeated, strict=True):
        np.testing.assert_array_equal(one.links, other.links)
        np.testing.assert_allclose(one.load, other.load, rtol=1e-9)
        assert (one.latency_s, one.lead) == pytest.approx((other.latency_s, other.lead), rel=1e-9)
        assert one.blocked == other.blocked


@pytest.mark.parametrize("algorithm", ["auto", "halving_doubling", ALGORITHMS[3]], ids=str)
@pytest.mark.parametrize("seed", [1, 2, 4])
def test_a_large_group_has_the_same_choice_and_flows(monkeypatch, seed, algorithm):
    planner, choice, flows = planned(seed, algorithm)
    for module, name, value in (
        (repeats, "FEW_SENDS", 0),
        (selection, "LARGE_GROUP", 0),
        (selection, "_SAMPLE_DOMAINS", 4),
    ):
        monkeypatch.setattr(module, name, value)
    _, large_choice, large = planned(seed, algorithm)
    assert large_choice == choice
    assert len(large) == len(flows)
    assert not shortcuts(large)
    assert planner.terms(large, 1e8)[:3] == pytest.approx(planner.terms(flows, 1e8)[:3], rel=1e-9)


@pytest.mark.parametrize(
    ("domains", "inside", "expected"),
    [(64, "multi_ring", set()), (65, "multi_ring", {"shared_phases"}), (65, "ring", set())],
)
def test_too_many_arrangements_of_a_domain_are_reported(domains, inside, expected):
    pairs = list(combinations(range(16), 2))[:domains]
    endpoints = [16 * domain + chip for domain, pair in enumerate(pairs) for chip in pair]
    cluster = torus(4, 4) | {"chips": 16 * domains, "nic": NIC}
    _, flows, _ = plan(cluster, "all_reduce", 1e8, {"scale_up": inside, "nic": "ring"}, endpoints)
    assert shortcuts(flows) == expected


@pytest.mark.parametrize(("cycles", "expected"), [(10, set()), (9, {"fewer_rings"})])
def test_a_mesh_that_gets_too_few_rings_is_reported(monkeypatch, cycles, expected):
    # Ten cycles fill a full mesh of 11 chips: each link then carries 2/11 of the buffer.
    monkeypatch.setattr(channels, "_MOST_HOPS", 11 * cycles)
    monkeypatch.setattr(channels, "_grid", channels._grid.__wrapped__)
    cluster = {"chip": CHIP, "chips": 11, "scale_up": [dimension("m", "full_mesh", 11)]}
    _, flows, terms = plan(cluster, "all_reduce", 1e9, "multi_ring")
    assert shortcuts(flows) == expected
    assert terms.transfer_s == pytest.approx(2 / 11 * 1e9 / 100e9 * 10 / cycles)
