"""Times against textbook closed forms, known pitfalls and ASTRA-sim."""

import csv
import math
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from collectives.benches import (
    CHIP,
    NIC,
    PORTED,
    dimension,
    everyone,
    nodes,
    plan,
    planner_of,
    run,
    seconds,
    switch,
    torus,
)

import sim

HOP, RATE, SIZE = 1e-6, 100e9, 6e8
WHOLE = SIZE / RATE


def rounds(n):
    return math.ceil(math.log2(n))


# Steps, and buffers through a port (Thakur, Rabenseifner and Gropp 2005; Sanders et al. 2009).
CLOSED_FORMS = {
    ("ring", "all_reduce"): lambda n: (2 * (n - 1), 2 * (n - 1) / n),
    ("ring", "reduce_scatter"): lambda n: (n - 1, (n - 1) / n),
    ("ring", "all_gather"): lambda n: (n - 1, (n - 1) / n),
    ("ring", "all_to_all"): lambda n: (n - 1, (n - 1) / n),
    ("ring", "broadcast"): lambda n: (n - 1, 1),
    ("ring", "send_recv"): lambda n: (1, 1),
    ("multi_ring", "all_reduce"): lambda n: (2 * (n - 1), 2 * (n - 1) / n),
    ("mesh", "all_reduce"): lambda n: (2, 2 * (n - 1) / n),
    ("mesh", "all_to_all"): lambda n: (1, (n - 1) / n),
    ("halving_doubling", "all_reduce"): lambda n: (2 * rounds(n), 2 * (n - 1) / n),
    ("halving_doubling", "all_gather"): lambda n: (rounds(n), (n - 1) / n),
    ("in_switch", "all_reduce"): lambda n: (2, 1),
}


@pytest.mark.parametrize(("algorithm", "op"), CLOSED_FORMS)
def test_closed_forms_on_a_switch(algorithm, op):
    for n in (2, 3, 5, 6, 7, 12, 24, 64):
        steps, buffers = CLOSED_FORMS[algorithm, op](n)
        found = seconds(switch(n, reduces=True), op, SIZE, algorithm)
        assert found == pytest.approx(steps * HOP + buffers * WHOLE, rel=1e-9)


@pytest.mark.parametrize("n", [8, 64, 1024])
def test_the_double_tree_has_a_rings_bandwidth_and_a_logarithmic_latency(n):
    expected = 2 * math.log2(n) * HOP + 2 * WHOLE
    assert seconds(switch(n), "all_reduce", SIZE, "tree") == pytest.approx(expected, rel=1e-9)


def test_brucks_all_to_all_sends_half_the_buffer_in_each_round():
    found = seconds(switch(16), "all_to_all", SIZE, "halving_doubling")
    assert found == pytest.approx(4 * (HOP + WHOLE / 2), rel=1e-9)


@pytest.mark.parametrize(
    ("cluster", "op", "size", "expected"),
    [
        (switch(8), "all_reduce", 3, 14e-6 + 5.25e-11),
        (switch(8), "reduce_scatter", 0, 7e-6),
        (switch(1), "all_reduce", 1e9, 0),
        (switch(6), "all_reduce", 6e8, 10.01e-3),
        (switch(8, latency=0), "all_reduce", 1e9, 17.5e-3),
        (switch(8, latency=0, bandwidth="50 GB/s"), "all_reduce", 1e9, 35e-3),
        (switch(8, latency=0), "all_gather", 1e9, 8.75e-3),
        (switch(8, latency=0), "all_gather", 8e18, 7e7),
    ],
)
def test_pitfalls_of_other_simulators(cluster, op, size, expected):
    result = run(cluster, op, size, "ring")
    assert result.jobs["time_s"][0] == pytest.approx(expected, rel=1e-9)
    assert (result.links["carried_bytes"].sum() > 0) == (size > 0 and cluster["chips"] > 1)


def test_a_ring_over_two_sites_pays_the_long_hop_only_where_it_crosses():
    tiers = [{"name": "site", "nodes": 256, "latency": "5 ms"}]
    nic = {"bandwidth": "100 GB/s", "latency": "1 us"}
    cluster = {"chip": CHIP, "chips": 512, "nic": nic, "tiers": tiers}
    expected = 2 * 511 * (1e-6 + 5e-3 * 2 / 512)
    assert run(cluster, "all_reduce", 0, "ring").jobs["time_s"][0] == pytest.approx(expected)


def test_two_ranks_in_two_domains_use_their_nics():
    call = run(nodes(2), "all_reduce", 1e9, "ring", placement=[0, 4]).collectives.iloc[0]
    assert (call["time_s"], call["binding_link"]) == (pytest.approx(0.1 + 20e-6), "nic")


with (Path(__file__).parents[2] / "analysis/measurements/astra_sim.csv").open() as file:
    ASTRA = list(csv.DictReader(file))


@pytest.mark.parametrize("row", ASTRA, ids=lambda row: f"{row['dims']}-{row['size_bytes']}")
def test_astra_sim(row):
    columns = (row[key].split("x") for key in ("topology", "dims", "bw_GiBps", "latency_ns"))
    scale_up = [  # its switch hop costs the latency twice
        dimension(
            f"d{i}", kind.lower(), n, f"{rate} GiB/s", f"{float(ns) * (1 + (kind == 'Switch'))} ns"
        )
        for i, (kind, n, rate, ns) in enumerate(zip(*columns, strict=True))
    ]
    cluster = {"chip": CHIP, "chips": row["ranks"], "scale_up": scale_up}
    result = run(cluster, "all_reduce", row["size_bytes"], ["ring"] * len(scale_up))
    assert result.jobs["time_s"][0] * 1e9 == pytest.approx(float(row["network_ns"]), rel=1e-3)


def wired(*dimensions):
    return {"chip": CHIP, "chips": math.prod(x["size"] for x in dimensions), "scale_up": dimensions}


ULTRASERVER = wired(*torus(4, 4)["scale_up"], dimension("z", "ring", 4, "50 GB/s"))
GRID = sim.domain_from_graph(nx.grid_2d_graph(4, 4, periodic=True), "100 GB/s", "1 us")


@pytest.mark.parametrize(
    ("cluster", "links"),
    [
        (torus(4, 4), 4),
        (torus(7), 2),
        (torus(5, 7), 4),
        (torus(2, 4), 3),
        (torus(4, 6, 5), 6),
        (ULTRASERVER, 5),
        (wired(dimension("m", "full_mesh", 8)), 7),
        (wired(dimension("m", "full_mesh", 4), dimension("s", "switch", 2)), 4),
        (wired(*GRID), 4),
    ],
)
def test_multi_ring_fills_every_link_of_every_chip(cluster, links):
    n = cluster["chips"]
    expected = 2 * (n - 1) * (HOP + WHOLE / n / links)
    assert seconds(cluster, "all_reduce", SIZE, "multi_ring") == pytest.approx(expected, rel=1e-9)


def test_multi_ring_leaves_through_every_nic_and_a_single_ring_through_one():
    for algorithm, nics in (("multi_ring", 4), ("ring", 1)):
        terms = plan(nodes(3), "all_reduce", SIZE, algorithm)[2]
        assert terms.transfer_s == pytest.approx(2 * 11 / 12 * SIZE / (nics * 10e9), rel=1e-9)
        assert terms.latency_s == pytest.approx(22 * (0.75e-6 + 0.25 * 10e-6), rel=1e-9)


def test_kangaring_takes_half_the_steps_for_the_same_bytes():
    cluster = torus(4, 4) | {
        "chip": CHIP | {"on_chip": {"bandwidth": "9 TB/s"}},
        "ranks_per_chip": 4,
    }
    terms = plan(cluster, "all_gather", SIZE, "kangaring")[2]
    assert terms.latency_s == pytest.approx(31 * HOP / 2)  # every other hop stays on its chip
    assert terms.transfer_s == pytest.approx(31 / 32 * WHOLE / 4)


def test_halving_doubling_finds_the_hypercube_in_a_torus():
    found = seconds(torus(4, 4), "all_gather", SIZE, "halving_doubling")
    assert found == pytest.approx(4 * HOP + 15 / 16 * WHOLE, rel=1e-9)


def test_levels_run_in_turn_or_pipelined():
    inside, across = 2 * 3 / 4 * WHOLE, 2 * 7 / 8 * (SIZE / 4) / 10e9
    latency = 6 * HOP + 14 * 10e-6
    for pipelined, transfer in ((False, inside + across), (True, across)):
        cluster = nodes(8, library={"pipelined": pipelined})
        found = run(cluster, "all_reduce", SIZE, ["ring", "ring"]).jobs["time_s"][0]
        assert found == pytest.approx(latency + transfer, rel=1e-9)


def test_uneven_sites_put_the_same_bytes_on_each_uplink():
    tiers = [{"name": "site", "nodes": [4, 2, 1], "uplink": "1 GB/s", "latency": "5 ms"}]
    mapping = {"scale_up": "mesh", "nic": "mesh", "site": "mesh"}
    terms = plan(nodes(7, tiers=tiers), "all_reduce", SIZE, mapping)[2]
    stages = (3 / 4 * WHOLE, 3 / 4 * SIZE / 40e9, 2 / 3 * SIZE / 1e9)  # the largest site is slowest
    assert terms.transfer_s == pytest.approx(2 * sum(stages), rel=1e-9)
    assert terms.latency_s == pytest.approx(2 * (1e-6 + 10e-6 + 5.01e-3), rel=1e-9)
    assert terms.binding_link == "site"


def test_an_all_to_all_is_bound_by_an_oversubscribed_trunk():
    cluster = nodes(8, tiers=[{"name": "pod", "nodes": 2, "oversubscription": 4}])
    call = run(cluster, "all_to_all", SIZE, "mesh").collectives.iloc[0]
    crossing = 8 * 24 / 32 * SIZE / 20e9
    assert (call["transfer_s"], call["wire_bound_s"]) == pytest.approx((crossing, crossing))


def random_call(seed):
    rng = np.random.default_rng(seed)
    scale_up = [
        dimension(name, str(rng.choice(["ring", "switch", "full_mesh"])), int(rng.integers(1, 5)))
        | {"bandwidth": f"{rng.integers(20, 200)} GB/s", "latency": f"{rng.random() * 3} us"}
        for name in "xy"
    ]
    tiers = [{"name": "pod", "nodes": int(rng.integers(1, 4)), "oversubscription": 3}]
    cluster = {"chip": PORTED, "chips": 40, "scale_up": scale_up, "nic": NIC, "tiers": tiers}
    planner = planner_of(cluster | {"ranks_per_chip": int(rng.integers(1, 3))})
    endpoints = everyone(planner)[: rng.integers(2, 41)]
    if seed % 2:
        endpoints = rng.permutation(everyone(planner))[: len(endpoints)]
    op = str(rng.choice(["all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast"]))
    return planner, op, 10 ** rng.uniform(2, 10), endpoints


@pytest.mark.parametrize("seed", range(40))
def test_auto_is_the_fastest_and_nothing_beats_the_wires(seed):
    planner, op, size, endpoints = random_call(seed)
    times = {}
    for name in (
        "auto",
        "ring",
        "multi_ring",
        "kangaring",
        "mesh",
        "halving_doubling",
        "tree",
        "hierarchical",
    ):
        try:
            choice = planner.choose(op, size, name, endpoints)
        except sim.ScenarioError:
            continue
        terms = planner.terms(planner.flows(choice, endpoints), size)
        assert terms.transfer_s >= planner.wire_bound(op, size, endpoints) * (1 - 1e-9), name
        times[name] = terms.time_s
    assert times.pop("auto") == pytest.approx(min(times.values()), rel=1e-8)
