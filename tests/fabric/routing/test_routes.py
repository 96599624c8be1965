"""Routes against every shortest path that networkx lists, and against sums done on paper."""

import itertools
from collections import Counter

import networkx as nx
import numpy as np
import pytest

from sim.fabric.routing import sends
from sim.fabric.routing.all_pairs import route_all_pairs
from sim.fabric.topology import Fabric
from sim.spec.cluster import Cluster
from sim.spec.errors import ScenarioError
from sim.spec.faults import Component

CHIP = {"flops": {"bf16": "1 TFLOPS"}, "memory": "1 GB", "memory_bandwidth": "1 TB/s"}
KITE = [[0, 1], [0, 2], [1, 3], [2, 3], [3, 4], [1, 2]]


def dimensions(*shapes):
    return [
        {"name": f"d{i}", "wiring": wiring, "size": size, "bandwidth": "1 GB/s"}
        | {"latency": f"{i + 1} us"}
        | ({"edges": KITE} if wiring == "graph" else {})
        for i, (wiring, size) in enumerate(shapes)
    ]


def fabric(chips, **keys):
    return Fabric(Cluster.model_validate({"chips": chips, "chip": CHIP, **keys}))


DOMAINS = [
    [("ring", 4), ("ring", 4), ("ring", 2)],
    [("ring", 5), ("ring", 6)],
    [("switch", 4), ("ring", 3)],
    [("full_mesh", 6), ("switch", 2)],
    [("switch", 6)],
    [("graph", 5), ("ring", 4)],
]


@pytest.mark.parametrize("broken", [False, True])
@pytest.mark.parametrize("shapes", DOMAINS)
def test_a_send_is_split_evenly_over_its_shortest_paths(shapes, broken):
    size = int(np.prod([n for _, n in shapes]))
    net = fabric(2 * size, scale_up=dimensions(*shapes))
    graph, down = net.domain.graph.copy(), frozenset()
    if broken and shapes[0][0] != "switch":
        graph.remove_edge(0, 1)
        down = frozenset(net.links_of(Component(link=(size, size + 1))).tolist())
    for source, target in itertools.permutations(range(0, size, 1 + size // 12), 2):
        paths = list(nx.all_shortest_paths(graph, source, target))
        load, latency = Counter(), 0.0
        for u, v in (hop for path in paths for hop in itertools.pairwise(path)):
            d = graph[u][v]["dimension"]
            latency += (d + 1) * 1e-6 / len(paths)
            for link in net.links.hops(d, np.array([u + size]), np.array([v + size])):
                load[link[0]] += 1 / len(paths)
        route = sends.route(net, np.array([source + size]), np.array([target + size]), 1.0, down)
        assert dict(zip(route.links, route.load, strict=True)) == pytest.approx(dict(load))
        assert route.mean_latency_s == pytest.approx(latency)
        assert not route.blocked


@pytest.mark.parametrize("seed", range(40))
def test_counting_all_pairs_equals_listing_them(seed):
    rng = np.random.default_rng(seed)
    shapes = DOMAINS[seed % len(DOMAINS)]
    size, ranks = int(np.prod([n for _, n in shapes])), int(rng.choice([1, 2]))
    net = fabric(
        4 * size,
        chip=CHIP | {"on_chip": {"bandwidth": "1 GB/s", "latency": "1 ns"}},
        ranks_per_chip=ranks,
        scale_up=dimensions(*shapes),
        chips_per_node=size // 2,
        nic={"count": int(rng.integers(1, 8)), "bandwidth": "1 GB/s", "latency": "9 us"},
        tiers=[{"name": "pod", "nodes": [2, 4, 2], "latency": "20 us"}],
    )
    everyone = np.arange(4 * size * ranks)
    width = int(rng.choice([shapes[0][1], size, 2 * size])) * ranks
    groups = (rng.permutation(everyone) if seed % 4 == 0 else everyone).reshape(-1, width)
    down = frozenset(net.links_of(Component(link=(0, 1))).tolist() if seed % 5 == 0 else ())
    pairs = np.array([pair for row in groups for pair in itertools.permutations(row, 2)])
    listed, counted = sends.route(net, *pairs.T, 0.5, down), route_all_pairs(net, groups, 0.5, down)
    assert counted.links.tolist() == listed.links.tolist()
    assert counted.load == pytest.approx(listed.load)
    assert counted.longest_latency_s == pytest.approx(listed.longest_latency_s)
    assert counted.mean_latency_s == pytest.approx(listed.mean_latency_s)


def by_name(net, route):
    rows = zip(*net.links.locate(route.links), route.load, strict=True)
    return {(net.links.families[i].name, owner, port): load for i, owner, port, load in rows}


@pytest.fixture
def tiered():
    return fabric(
        28,
        chips_per_node=4,
        nic={"count": 3, "bandwidth": "10 GB/s", "latency": "15 us"},
        tiers=[
            {"name": "pod", "nodes": 2, "oversubscription": 2},
            {"name": "site", "nodes": [4, 3], "oversubscription": 4, "latency": "1 ms"},
        ],
    )


def test_a_path_between_sites_crosses_two_nics_and_each_tier_once(tiered):
    route = sends.route(tiered, np.array([1]), np.array([24]), 3.0)
    # Chip 1 of 4 owns the stretch from 0.75 to 1.5 of its node's three NICs.
    assert by_name(tiered, route) == pytest.approx(
        {("nic", 0, 0): 1, ("nic", 1, 0): 2, ("nic", 18, 1): 3}
        | {("pod", 0, 0): 3, ("pod", 3, 1): 3, ("site", 0, 0): 3, ("site", 1, 1): 3}
    )
    assert route.longest_latency_s == pytest.approx(1.015e-3)
    assert tiered.links.capacity(route.links[3:]).tolist() == [30e9, 30e9, 30e9, 22.5e9]


def test_traffic_moves_to_a_nodes_other_nics_until_none_is_left(tiered):
    def route(component):
        down = frozenset(tiered.links_of(component).tolist())
        return sends.route(tiered, np.array([0]), np.array([4]), 2.0, down)

    assert by_name(tiered, route(Component(nic=0))) == {
        ("nic", 1, 0): 1,
        ("nic", 2, 0): 1,
        ("nic", 3, 1): 2,
    }
    assert route(Component(node=0)).blocked


@pytest.mark.parametrize(
    ("component", "message"),
    [
        ({"chip": 28}, "no chip 28: they are numbered 0 to 27"),
        ({"node": 7}, "no node 7"),
        ({"nic": 21}, "no nic 21"),
        ({"link": [0, 1]}, "no scale-up link joins chips 0 and 1"),
        ({"uplink": ["pod", 4]}, "no pod 4"),
        ({"group": ["rack", 0]}, "Its tiers are: pod, site"),
    ],
)
def test_a_component_that_does_not_exist_is_refused(tiered, component, message):
    with pytest.raises(ScenarioError, match=message):
        [find(Component(**component)) for find in (tiered.chips_of, tiered.links_of)]
