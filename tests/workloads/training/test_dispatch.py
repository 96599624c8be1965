"""What each key of `dispatch` sends and hides, worked out on paper."""

from itertools import combinations
from math import comb, log, sqrt

import numpy as np
import pytest

import sim

TOKEN = 1024 * 2
COPIES = 8 * 1024 * TOKEN
"""One copy of a rank's tokens in each of the eight layers."""


def on_nodes(ideal, node, chips, experts, top_k, faults=(), **job):
    """One expert group, on nodes that have a NIC for each chip."""
    switch = {"name": "switch", "wiring": "switch", "size": node, "bandwidth": "100 GB/s"}
    cluster = {"scale_up": [switch], "nic": {"count": node, "bandwidth": "10 GB/s"}}
    model = {"experts": experts, "top_k": top_k}
    parallel = {"ep": len(job["placement"]) if "placement" in job else chips}
    scenario = ideal(chips, cluster=cluster, model=model, parallel=parallel, **job)
    return sim.run(scenario, {"faults": list(faults)})


def carried(result, kind):
    links = result.links[result.links.kind == kind]
    return (links.carried_bytes * links["count"]).sum() / 2  # each byte leaves and enters


def by_tokens(result, plain, kind, plain_copies):
    """The copies of a token on such links in the mean all-to-all. The gradients' bytes cancel."""
    ranks = result.jobs.chips[0]
    return plain_copies + (carried(result, kind) - carried(plain, kind)) / (4 * ranks * COPIES)


def test_a_token_crosses_the_network_once_for_each_domain(ideal):
    """DeepSeek-V3's shape: 8 of 256 experts on 8 nodes of 8."""
    plain = on_nodes(ideal, 8, 64, 256, 8)

    def copies(kind, before, **dispatch):
        return by_tokens(on_nodes(ideal, 8, 64, 256, 8, dispatch=dispatch), plain, kind, before)

    nodes = 8 * (1 - comb(224, 8) / comb(256, 8))
    assert nodes == pytest.approx(5.29, abs=0.005)
    assert copies("nic", 7, deduplicate=True) == pytest.approx(nodes * 7 / 8)
    assert copies("nic", 7, deduplicate=True, max_domains=8) == pytest.approx(nodes * 7 / 8)
    assert copies("nic", 7, deduplicate=True, max_domains=1) == pytest.approx(7 / 8)
    assert 3.6 < copies("nic", 7, deduplicate=True, max_domains=4) * 8 / 7 < 4
    assert copies("nic", 7, precision="fp8") == pytest.approx(7 * (1 + 4 / 128 + 2) / 4)
    # Every copy now ends on a scale-up link, unless it is for the rank that it landed on.
    assert copies("scale_up", 8 * 7 / 64, deduplicate=True) == pytest.approx(8 * 7 / 8)


@pytest.mark.parametrize("limit", [None, 2])
def test_it_counts_the_domains_that_the_ranks_really_lie_in(ideal, limit):
    chips, top_k = [0, 1, 2, 4, 5, 8], 3
    node_of = np.repeat(chips, 2) // 4
    choices = [set(node_of[list(x)]) for x in combinations(range(12), top_k)]
    allowed = [nodes for nodes in choices if len(nodes) <= (limit or 3)]
    crossings = np.mean([len(nodes - {chip // 4}) for nodes in allowed for chip in chips])
    before = top_k * np.mean(node_of[:, None] != node_of)
    plain, fewer = (
        on_nodes(ideal, 4, 12, 12, top_k, placement=chips, dispatch=dispatch)
        for dispatch in ({}, {"deduplicate": True, "max_domains": limit})
    )
    assert by_tokens(fewer, plain, "nic", before) == pytest.approx(crossings)


def test_both_hops_run_at_once_and_a_slow_nic_holds_them_up(ideal):
    def call_s(faults=()):
        result = on_nodes(ideal, 4, 8, 8, 8, faults, dispatch={"deduplicate": True})
        rows = result.collectives.query("axis == 'ep'")
        assert (rows.wire_bound_s <= rows.time_s * (1 + 1e-9)).all()
        return list(rows.time_s)

    once = 1024 * TOKEN / 10e9  # every token goes to the other node
    assert call_s() == pytest.approx([once] * 2, rel=1e-6)
    assert call_s([{"nic": 5, "factor": 0.5}]) == pytest.approx([2 * once] * 2, rel=1e-6)


def test_keys_that_change_nothing_say_so(ideal):
    plain, inside = (
        on_nodes(ideal, 8, 8, 8, 4, dispatch={"deduplicate": x}) for x in (False, True)
    )
    assert inside.jobs.step_time_s[0] == plain.jobs.step_time_s[0]
    limited = on_nodes(ideal, 4, 8, 8, 4, dispatch={"max_domains": 1})
    assert "changes nothing without `dispatch.deduplicate`" in " ".join(limited.notes)


@pytest.mark.parametrize("call_s", [0.001, 0.02, 0.04, 0.2])
def test_a_pair_of_layers_takes_the_sum_of_three_maxima(ideal, call_s):
    """Attention, forward and backward, meets a call each, and the experts' passes meet two."""
    attention, experts = (12 * 1024**3 + 2 * 2 * 1024**2) / 1e12, 2 * 16 * 1024**3 / 1e12
    sent = 2 * 1024 * TOKEN / 2
    scenario = ideal(
        2,
        f"{sent / call_s} B/s",
        model={"experts": 2, "top_k": 2},
        parallel={"ep": 2},
        dispatch={"overlap": True},
        algorithms={"ep": "mesh"},
    )
    two, three = (
        sim.run(scenario, {"jobs.0.micro_batches": n}).jobs.step_time_s[0] for n in (2, 3)
    )
    pair = max(attention, call_s) + max(3 * experts, 2 * call_s) + max(2 * attention, call_s)
    assert three - two == pytest.approx(8 * pair, rel=1e-6)


@pytest.mark.parametrize(
    "parallel", [{}, {"virtual_stages": 2}, {"schedule": "dualpipe_v"}, {"schedule": "zero_bubble"}]
)
def test_overlap_hides_most_of_the_calls_and_changes_no_work(ideal, parallel):
    model, layout = {"experts": 2, "top_k": 2}, {"ep": 2, "pp": 2} | parallel
    scenario = ideal(4, "1 GB/s", model=model, parallel=layout, micro_batches=32)
    plain, paired = (sim.run(scenario, {"jobs.0.dispatch.overlap": x}) for x in (False, True))
    before, after = (x.breakdown.set_index("category").chip_s for x in (plain, paired))
    assert after.compute == pytest.approx(before.compute)
    assert carried(paired, "scale_up") == pytest.approx(carried(plain, "scale_up"))
    assert after.exposed_ep < before.exposed_ep / 6


def test_a_learned_router_loads_the_busiest_rank_as_the_largest_of_normal_draws(ideal):
    job = {"model": {"experts": 8, "top_k": 2}, "parallel": {"ep": 8}}

    def step_s(**more):
        return sim.run(ideal(8, "10 GB/s", **job, **more)).jobs.step_time_s[0]

    software = {"router_spread": 0.1}
    assert step_s(software=software) == step_s()
    by_hand = step_s(routing_imbalance=1 + 0.1 * sqrt(2 * log(8)))
    assert step_s(software=software, routing="learned") == pytest.approx(by_hand)
    assert by_hand > 1.1 * step_s()
    assert "changes nothing" in str(sim.run(ideal(8, **job, routing="learned")).notes)
    with pytest.raises(sim.ScenarioError, match="`routing` needs a mixture of experts"):
        sim.run(ideal(routing="learned"))


def test_the_host_s_floor_is_higher_in_a_layer_of_experts(ideal):
    model = {"experts": 4, "top_k": 1, "dense_layers": 3}
    software = {"host_time_per_layer": "1 s", "host_time_per_routed_layer": "2 s"}
    step_s = sim.run(ideal(model=model, software=software)).jobs.step_time_s[0]
    assert step_s == pytest.approx(3 * 1 + 5 * (1 + 2))
