"""What a system's library adds to the wires, and how it picks algorithms."""

import networkx as nx
import numpy as np
import pytest
from collectives.benches import CHIP, PORTED, nodes, plan, run, seconds, switch, torus

import sim
from sim.collectives import algorithms
from sim.inputs.scenarios import catalog
from sim.inputs.scenarios.loading import load_cluster

RING = 14e-6 + 17.5e-3
"""An all-reduce of 1 GB on a switch of eight."""


def protocol(**keys):
    return {"protocols": {"only": keys}}


@pytest.mark.parametrize(
    ("library", "expected"),
    [
        ({"launch": "1 ms"}, RING + 1e-3),
        ({"startup": {"ring": "2 ms", "mesh": "5 ms"}}, RING + 2e-3),
        ({"floor": {"ring": "10 ms"}}, 20e-3),
        ({"floor": {"ring": "1 ms"}}, RING),
        ({"overlap": "50%"}, RING - 7e-6),
        ({"efficiency": {"ring": {"scale_up": 0.5}, "all_reduce": {"scale_up": 0.7}}}, 50.014e-3),
        (protocol(step={"scale_up": "10 us", "nic": "1 s"}), RING + 140e-6),
        (protocol(efficiency={"scale_up": "70%", "nic": "1%"}), 25.014e-3),
    ],
)
def test_each_overhead(library, expected):
    result = run(switch(8) | {"library": library}, "all_reduce", 1e9, "ring")
    assert result.jobs["time_s"][0] == pytest.approx(expected, rel=1e-9)


def test_no_rank_sends_faster_than_the_gap():
    cluster = nodes(3, library=protocol(gap="1 ms"))
    assert seconds(cluster, "all_gather", 0, "multi_ring") == pytest.approx(11e-3)
    assert seconds(cluster, "all_to_all", 0, "mesh") == pytest.approx(8e-3 + 10e-6)
    assert seconds(cluster, "send", 0, endpoints=[0, 4]) == pytest.approx(1e-3 + 10e-6)


@pytest.mark.parametrize(
    ("algorithm", "ranks", "port_bytes_per_s"),
    [("mesh", 4, 100e9), ("ring", 4, 100e9), ("multi_ring", 4, 100e9), ("mesh", 8, 50e9)],
)
def test_inside_a_chip_one_channel_has_its_share_of_the_port(algorithm, ranks, port_bytes_per_s):
    chip = CHIP | {"on_chip": {"bandwidth": "400 GB/s", "ranks": 4}}
    cluster = {
        "chip": chip,
        "chips": 1,
        "ranks_per_chip": ranks,
        "library": {"channel_share": 0.25},
    }
    expected = 1e9 * (ranks - 1) / ranks / port_bytes_per_s
    assert seconds(cluster, "all_gather", 1e9, algorithm) == pytest.approx(expected)
    assert seconds(cluster, "send", 1e9, endpoints=[0, 1]) == pytest.approx(1e9 / port_bytes_per_s)


@pytest.mark.parametrize(("efficiency", "share"), [(0.9, 0.2), (0.25, 0.2), (0.1, 0.1)])
def test_a_channels_share_is_a_ceiling_on_the_efficiency_and_not_a_factor(efficiency, share):
    library = protocol(efficiency={"on_chip": efficiency}) | {"ring_share": 0.2}
    cluster = {"chip": PORTED, "chips": 1, "ranks_per_chip": 4, "library": library}
    assert seconds(cluster, "all_gather", 4e9, "ring") == pytest.approx(3 / 400 / share, rel=1e-4)


def test_parallel_rings_between_chips_fill_the_port():
    cluster = switch(2, bandwidth="1 TB/s", latency=0) | {"chip": PORTED, "ranks_per_chip": 4}
    cluster["library"] = {"channel_share": 0.25}
    for algorithm, rate in (("multi_ring", 400e9), ("ring", 100e9)):
        assert seconds(cluster, "all_gather", 8e9, algorithm) == pytest.approx(7e9 / rate, rel=1e-3)


def test_a_call_sends_no_more_out_of_a_domain_than_its_channels_can():
    cluster = nodes(2, library={"max_egress": "20 GB/s"})  # of 40
    assert seconds(cluster, "all_gather", 8e10, "multi_ring") == pytest.approx(3.5, rel=1e-3)
    one_each = seconds(cluster, "all_gather", 8e10, "multi_ring", endpoints=[0, 4])
    assert one_each == pytest.approx(4, rel=1e-3)  # one NIC of 10 GB/s is below the limit
    assert seconds(cluster, "all_to_all", 8e10, "mesh") == pytest.approx(4, rel=1e-3)


def test_only_a_tree_through_the_nics_pays_its_step():
    cluster, heads = nodes(2, library=protocol(tree_step="1 ms")), [0, 4]
    assert seconds(cluster, "all_reduce", 0, "tree", heads) == pytest.approx(2e-3 + 20e-6)
    assert seconds(cluster, "all_reduce", 0, "ring", heads) == pytest.approx(20e-6)
    assert seconds(cluster, "all_reduce", 0, "tree", [0, 1]) == pytest.approx(2e-6)


@pytest.mark.parametrize("system", ["dgx-h100", "hgx-h800", "p5", "p5en", "p6-b200", "gb200-nvl72"])
@pytest.mark.parametrize("domains", [2, 4, 16])
def test_a_large_all_to_all_between_gpus_reaches_48_gb_per_s_a_nic(system, domains):
    chips = domains * load_cluster({"system": system}).dimensions[0].size
    rate = sim.collective("all_to_all", system, chips, sizes=4e9)["algorithm_bandwidth_bytes_per_s"]
    assert rate[0] == pytest.approx(domains / (domains - 1) * 48e9, rel=0.06)


def test_trn1_runs_one_ring_across_nodes_only_for_large_calls():
    table = sim.collective("all_reduce", "trn1", 32, sizes=["1 MB", "1 GB"], ranks_per_chip=2)
    assert list(table["algorithm"]) == ["hierarchical", "multi_ring"]


def test_streamed_rounds_use_their_links_at_once():
    cluster = torus(4, 4) | {"library": {"streamed": True}}
    assert seconds(cluster, "all_gather", 1e9, "halving_doubling") == pytest.approx(4e-6 + 5e-3)


def test_each_call_takes_its_fastest_protocol():
    protocols = {"lean": {"efficiency": {"scale_up": 0.5}}, "wide": {"step": {"scale_up": "9 us"}}}
    cluster = switch(8) | {"library": {"protocols": protocols}}
    for op, endpoints in (("all_reduce", None), ("send", [0, 1])):
        picks = [plan(cluster, op, size, "ring", endpoints)[0].protocol for size in (1e3, 1e9)]
        assert picks == ["lean", "wide"]


def test_the_first_rule_that_matches_and_serves_decides():
    rules = [
        {"ops": ["all_gather"], "use": ["tree"]},
        {"spans": ["both"], "use": ["hierarchical"]},
        {"spans": ["network"], "max_ranks": 2, "use": ["tree"]},
        {"spans": ["network"], "max_size": "1 MB", "use": ["halving_doubling"]},
        {"use": ["ring"]},
    ]

    def picked(count, op, size):
        return plan(nodes(count, library={"rules": rules}), op, size)[0].detail

    assert picked(2, "all_reduce", 1e9) == "s: ring, nic: tree"
    assert picked(4, "all_gather", 4e6) == "s: ring, nic: halving_doubling"  # a quarter crosses
    assert picked(4, "all_reduce", 5e6) == "s: ring, nic: ring"


@pytest.mark.parametrize("ranks_per_chip", [1, 4])
def test_trn2_follows_neurons_documented_thresholds(ranks_per_chip):
    sizes = ["900 kB", "2 MB", "50 MB", "60 MB"]
    table = sim.collective("all_reduce", "trn2", sizes=sizes, ranks_per_chip=ranks_per_chip)
    assert list(table["algorithm"]) == ["mesh", "halving_doubling", "halving_doubling", "kangaring"]


@pytest.mark.parametrize("system", catalog.entries("system"))
def test_every_system_runs_every_op_and_says_where_its_figures_come_from(system):
    chips = 12 if system == "inf2" else 72
    for op in ("all_reduce", "all_gather", "all_to_all", "broadcast", "send_recv"):
        table = sim.collective(op, system, chips, sizes=[1e3, 1e9])
        assert (table["time_s"] > table["wire_bound_s"]).all()
        assert table["time_s"].is_monotonic_increasing
    cluster = load_cluster({"system": system})
    given = ("scale_up", "nic", "tiers", "power_per_node", "price_per_node_hour")
    assert {key for key in given if getattr(cluster, key)} <= cluster.sources.keys()
    assert any(path.startswith("library") for path in cluster.sources)


@pytest.mark.parametrize(
    ("alias", "gigabits"),
    [
        ("trn1.32xlarge", 800),
        ("trn1n.32xlarge", 1600),
        ("trn2.48xlarge", 3200),
        ("p4d.24xlarge", 400),
    ],
)
def test_instance_names_give_their_published_network(alias, gigabits):
    nic = load_cluster({"system": alias}).nic
    assert nic.count * nic.bandwidth * 8 == gigabits * 1e9


@pytest.mark.parametrize(
    ("cluster", "algorithm", "message"),
    [
        (nodes(2), ["ring"], "it lists 1 and the group spans 2 levels: s, nic"),
        (nodes(2), ["tree", "ring"], "tree cannot be its s level: it has no reduce_scatter"),
        (nodes(2), {"nics": "ring"}, 'unknown level "nics". Did you mean "nic"'),
        (switch(1), "rign", 'unknown algorithm "rign". Did you mean "ring"'),
        (switch(4), "in_switch", "one switch that has `reduces: true`. These can: ring,"),
        (switch(4), [1], "1 is not an algorithm"),
        (switch(4) | {"chips": 8}, "auto", "this cluster has no NICs"),
        (torus(4, reduces=True), "auto", "only a `switch` can reduce"),
        (switch(4) | {"library": {"rules": [{"use": ["fast"]}]}}, "ring", 'algorithm "fast"'),
        (switch(4) | {"library": {"startup": {"Ring": 0}}}, "ring", 'write "Ring" as "ring"'),
    ],
)
def test_refusals(cluster, algorithm, message):
    with pytest.raises(sim.ScenarioError) as refusal:
        run(cluster, "all_reduce", 1e6, algorithm)
    assert message in str(refusal.value)


def test_other_spellings_of_an_algorithm():
    for name in ("RDH", "Halving-Doubling"):
        assert (
            run(switch(4), "all_reduce", 1, name).collectives["algorithm"][0] == "halving_doubling"
        )


@pytest.fixture
def add():
    yield sim.add_algorithm
    algorithms.ALGORITHMS.pop("mine", None)


def test_one_function_adds_an_algorithm(add):
    def backwards(op, group):
        n = group.size
        if op in ("reduce_scatter", "all_gather"):
            return [sim.Phase(np.arange(n), (np.arange(n) - 1) % n, 1 / n, steps=n - 1)]
        return None

    add("mine", backwards)
    assert run(switch(8), "all_reduce", 1e9, "mine").jobs["time_s"][0] == pytest.approx(RING)
    as_level = seconds(nodes(3), "all_reduce", 1e9, ("mine", "mine"))
    assert as_level == pytest.approx(seconds(nodes(3), "all_reduce", 1e9, ("ring", "ring")))
    with pytest.raises(sim.ScenarioError, match="it has no all_to_all"):
        run(switch(8), "all_to_all", 1e9, "mine")
    with pytest.raises(sim.ScenarioError, match="is taken"):
        add("Ring", backwards)


@pytest.mark.parametrize(
    ("phase", "message"),
    [
        ((0, 1), "a tuple where"),
        (sim.Phase([0], [1, 2]), "two lists of one length"),
        (sim.Phase([0], [4]), "from 0 to 3"),
        (sim.Phase([0], [1], -1), "share"),
        (sim.Phase(steps=0), "0 steps"),
    ],
)
def test_a_phase_that_makes_no_sense_is_refused(add, phase, message):
    add("mine", lambda op, group: [phase])
    with pytest.raises(sim.ScenarioError, match=message):
        run(switch(4), "all_reduce", 1e6, "mine")


def test_a_domain_goes_to_networkx_and_back():
    graph = sim.domain_graph("trn2")
    assert nx.is_isomorphic(graph, nx.hypercube_graph(4))
    assert sorted(graph[0]) == [1, 3, 4, 12]
    again = {"chip": CHIP, "chips": 16, "scale_up": sim.domain_from_graph(graph)}
    original = torus(4, 4, bandwidth="128 GB/s")
    for op in ("all_to_all", "all_reduce"):
        assert seconds(again, op, 1e9, "mesh") == pytest.approx(seconds(original, op, 1e9, "mesh"))


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (lambda: nx.Graph([("a", "b"), ("c", "d")]), 'no path joins "a" and "c"'),
        (lambda: nx.DiGraph([(0, 1)]), "undirected"),
        (lambda: nx.path_graph(3), "Pass `bandwidth`"),
        (lambda: sim.domain_graph("trn2-ultraserver"), "do not all have the same"),
        (lambda: sim.domain_graph("p5"), "wiring: switch"),
    ],
)
def test_a_graph_that_is_no_domain_is_refused(graph, message):
    with pytest.raises(sim.ScenarioError, match=message):
        sim.domain_from_graph(graph())


def test_auto_foresees_that_its_like_share_a_trunk():
    """Alone, one group would take the mesh across a thin trunk; sixteen at once must not."""
    job = {"name": "train", "model": "llama-3.1-8b", "seq_len": 1024, "micro_batches": 1}
    job["parallel"] = {"tp": 16, "zero": 1}
    times = []
    for ratio in (1, 2, 4, 8, 16, 32):
        tiers = [{"name": "pod", "nodes": 8, "oversubscription": ratio}]
        scenario = {"cluster": {"system": "trn2", "chips": 384, "tiers": tiers}, "jobs": [job]}
        times.append(sim.run(scenario).jobs["all_reduce_time_s"][0])
    ringed = sim.run(scenario, {"jobs.train.algorithms": {"dp": "ring"}})
    assert times == sorted(times)
    assert times[-1] <= ringed.jobs["all_reduce_time_s"][0] * (1 + 1e-9)
