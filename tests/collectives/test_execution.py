"""The sends that load the links, run on real arrays, must give every rank the right data."""

import networkx as nx
import numpy as np
import pytest
from collectives.benches import (
    NIC,
    PORTED,
    dimension,
    everyone,
    nodes,
    planner_of,
    switch,
    torus,
)

from sim.collectives.execute import execute
from sim.spec.errors import ScenarioError
from sim.spec.library import OPS

SUMS = ("all_reduce", "reduce_scatter", "all_gather", "broadcast")
SERVES = {
    "ring": OPS,
    "multi_ring": SUMS,
    "kangaring": SUMS,
    "mesh": (*SUMS, "all_to_all"),
    "halving_doubling": (*SUMS, "all_to_all"),
    "tree": ("all_reduce", "broadcast"),
    "in_switch": SUMS,
    "hierarchical": OPS,
    "auto": OPS,
}
CALLS = [(algorithm, op) for algorithm, ops in SERVES.items() for op in ops]


def check(planner, op, algorithm, endpoints=None, each=29):
    """The one checker. What MPI defines for each op is worked out with numpy alone."""
    endpoints = everyone(planner) if endpoints is None else endpoints
    n = len(endpoints)
    length = each if op == "all_gather" else n * each
    data = np.random.default_rng(n).integers(1, 10**9, (n, length)).astype(float)
    expected = {
        "all_reduce": lambda: np.tile(data.sum(axis=0), (n, 1)),
        "reduce_scatter": lambda: data.sum(axis=0).reshape(n, -1),
        "all_gather": lambda: np.tile(data.ravel(), (n, 1)),
        "all_to_all": lambda: data.reshape(n, n, -1).transpose(1, 0, 2).reshape(n, -1),
        "broadcast": lambda: np.tile(data[0], (n, 1)),
        "send_recv": lambda: np.roll(data, 1, axis=0),
    }[op]()
    choice = planner.choose(op, 1e6, algorithm, endpoints)
    np.testing.assert_array_equal(execute(planner, choice, endpoints, data), expected)


@pytest.mark.parametrize(("algorithm", "op"), CALLS)
def test_every_rank_ends_with_the_right_data(algorithm, op):
    planner = planner_of(switch(24, reduces=True))
    for ranks in (1, 2, 3, 5, 6, 7, 12, 16, 24):
        if ranks < 16 or algorithm not in ("multi_ring", "kangaring"):
            check(planner, op, algorithm, np.arange(ranks))


PETERSEN = dimension("g", "graph", 10, edges=list(nx.petersen_graph().edges))
CUBE = dimension("g", "graph", 8, edges=[(a, a ^ b) for a in range(8) for b in (1, 2, 4) if a & b])
WIRINGS = {
    "torus": torus(4, 4),
    "odd torus": torus(3, 3),
    "full mesh": switch(4) | {"scale_up": [dimension("m", "full_mesh", 4)]},
    "graph": switch(8) | {"scale_up": [CUBE]},
    "graph with no Hamiltonian cycle": switch(10) | {"scale_up": [PETERSEN]},
    "cores": torus(2, 2) | {"chip": PORTED, "ranks_per_chip": 4},
    "nodes of cores": nodes(2, chip=PORTED, ranks_per_chip=2),
    "part-filled node": nodes(3) | {"chips": 11},
}


@pytest.mark.parametrize("wiring", WIRINGS)
@pytest.mark.parametrize("algorithm", ["kangaring", "halving_doubling", "hierarchical"])
def test_algorithms_that_look_at_the_wiring(wiring, algorithm):
    planner = planner_of(WIRINGS[wiring])
    for op in ("reduce_scatter", "all_gather", "broadcast"):
        check(planner, op, algorithm)


@pytest.mark.parametrize("op", [*SUMS, "all_to_all"])
def test_a_list_of_levels(op):
    cluster = torus(3, 2) | {"chips": 18, "nic": NIC}
    check(planner_of(cluster), op, ("ring", "mesh", "halving_doubling"))


@pytest.mark.parametrize("op", SUMS)
def test_uneven_sites_reduce_within_themselves_first(op):
    cluster = nodes(6, tiers=[{"name": "site", "nodes": [3, 1, 2]}])
    mapping = {"scale_up": "kangaring", "nic": "halving_doubling", "site": "ring"}
    check(planner_of(cluster), op, mapping)


@pytest.mark.parametrize("seed", range(40))
def test_any_ranks_in_any_order_with_any_levels(seed):
    rng = np.random.default_rng(seed)
    tiers = [{"name": "pod", "nodes": 2}, {"name": "site", "nodes": [1, 3]}]
    cluster = torus(2, 3) | {"chips": 22, "chip": PORTED, "nic": NIC, "tiers": tiers}
    planner = planner_of(cluster | {"ranks_per_chip": int(rng.integers(1, 3))})
    endpoints = rng.permutation(everyone(planner))[: rng.integers(2, 15)]
    levels = [x for x in ("on_chip", "x", "scale_up", "nic", "pod", "site") if rng.random() < 0.5]
    names = ["ring", "multi_ring", "kangaring", "mesh", "halving_doubling", "auto"]
    mapping = {level: str(rng.choice(names)) for level in levels}
    check(planner, SUMS[seed % 4], mapping or "multi_ring", endpoints)


@pytest.mark.parametrize(
    ("algorithm", "op"), [(a, op) for a in SERVES for op in OPS if op not in SERVES[a]]
)
def test_the_other_pairs_are_refused_with_those_that_serve(algorithm, op):
    with pytest.raises(ScenarioError) as refusal:
        check(planner_of(switch(6, reduces=True)), op, algorithm)
    why, able = str(refusal.value).split("These can: ")
    assert f"{algorithm} cannot serve this {op} of 6 ranks, because it has no {op}" in why
    assert set(able.rstrip(".").split(", ")) == {a for a in SERVES if op in SERVES[a]}
