"""Several sites in a replay: routes on paper, numbering, and shortcuts against the plain run."""

import numpy as np
import pytest
from engine.trials import CHIP, assert_lawful, assert_same, dimension, random_sites, ring, transfer

import sim
from sim.engine.replay import replay
from sim.fabric.routing.all_pairs import route_all_pairs
from sim.fabric.routing.sends import route
from sim.fabric.topology import Fabric

NIC = {"bandwidth": "100 GB/s", "latency": "10 us"}
FASTER = {"flops": {"bf16": "200 TFLOPS"}}


def link(one, other, bandwidth, distance):
    return {"between": [one, other], "bandwidth": bandwidth, "distance": distance}


def triangle(*jobs, **keys):
    """Two chips at each site. From a, the way to c through b is shorter than the direct one."""
    links = [
        link("a", "b", "10 GB/s", "100 km"),
        link("b", "c", "5 GB/s", "200 km"),
        link("a", "c", "2 GB/s", "1000 km"),
    ]
    sites = [{"name": name, "chips": 2} for name in "abc"]
    cluster = {"chip": CHIP, "chips_per_node": 1, "nic": NIC, "sites": sites, "site_links": links}
    return {"cluster": cluster, "jobs": list(jobs)} | keys


def ends(scenario, overrides=None):
    return sim.run(scenario, overrides).jobs.end_s.tolist()


def test_a_send_takes_the_path_of_least_latency_by_way_of_a_third_site():
    result = sim.run(triangle(transfer("t", 0, 4)))
    assert result.jobs.end_s[0] == pytest.approx(10e-6 + 300 * 4.9e-6 + 1 / 5, rel=1e-12)
    links = result.links.query("kind == 'site_link'")
    carried = (links.carried_bytes * links["count"]).groupby(links.name).sum()
    assert carried.to_dict() == pytest.approx({"a-b": 1e9, "b-c": 1e9, "a-c": 0})
    assert links["count"].sum() == 6


def test_it_goes_round_a_dead_link_and_back_when_that_is_repaired():
    dead = {"site_link": ["c", "b"]}
    scenario = triangle(transfer("t", 0, 4), faults=[dead])
    assert ends(scenario) == pytest.approx([10e-6 + 1000 * 4.9e-6 + 1 / 2], rel=1e-12)
    cut = dead | {"start": "100 ms", "duration": "50 ms"}
    # For 50 ms it moves 2 GB/s in place of 5.
    expected = 10e-6 + 300 * 4.9e-6 + 1 / 5 + 0.05 * (1 - 2 / 5)
    assert ends(scenario, {"faults": [cut]}) == pytest.approx([expected], rel=1e-12)


def test_a_site_that_is_cut_off_fails_the_job_and_is_named():
    faults = [{"site_link": ["b", "c"]}, {"site_link": ["a", "c"]}]
    job = sim.run(triangle(transfer("t", 0, 4), faults=faults)).jobs.iloc[0]
    assert job["status"] == "failed"
    assert "site_link b-c" in job["reason"]


def test_sends_share_a_site_link_one_way_only():
    instant = {f"cluster.site_links.{index}.latency": 0 for index in (0, 1)}
    jobs = transfer("far", 0, 4), transfer("near", 2, 5), transfer("back", 4, 3)
    expected = [10e-6 + 2 / 5, 10e-6 + 2 / 5, 10e-6 + 1 / 5]
    assert ends(triangle(*jobs), instant) == pytest.approx(expected, rel=1e-12)


def test_traffic_leaves_and_enters_through_each_site_s_own_tiers():
    pod = {"name": "pod", "nodes": 2, "uplink": "4 GB/s", "latency": "40 us"}
    hall = {"name": "hall", "nodes": 1, "uplink": "1 GB/s", "latency": "20 us"}
    tiers = {"cluster.sites.a.tiers": [pod], "cluster.sites.b.tiers": [hall]}
    result = sim.run(triangle(transfer("t", 0, 2)), tiers)
    assert result.jobs.end_s[0] == pytest.approx(10e-6 + 30e-6 + 100 * 4.9e-6 + 1, rel=1e-12)
    trunks = result.links.query("kind == 'trunk'").groupby("name")["count"].sum()
    assert trunks.to_dict() == {"pod": 2, "hall": 4}


def test_a_site_s_fault_stops_its_nodes_but_not_what_passes_through():
    down = [{"site": "b", "duration": "1 s"}]
    through, into = ends(triangle(transfer("x", 0, 4), transfer("y", 1, 2), faults=down))
    assert through < 0.21
    assert into == pytest.approx(1 + 10e-6 + 100 * 4.9e-6 + 1 / 10)


def test_an_all_reduce_sums_within_each_site_first():
    """Each site's sum crosses once each way. A flat ring of four would send 1.5 times as much."""
    result = sim.run(triangle(ring(algorithm="auto", sites=["a", "b"])))
    inside, between = 2 * (10e-6 + 0.5 / 100), 2 * (10e-6 + 100 * 4.9e-6) + 1 / 10
    assert result.jobs.time_s[0] <= inside + between + 1e-12
    assert result.jobs.time_s[0] > inside + 1 / 10
    assert result.collectives.site_link_bytes[0] == pytest.approx(2e9)
    assert result.collectives.binding_link[0] == "site"
    assert result.jobs.sites[0] == "a, b"


def mixed():
    """Site a has five chips in nodes of two, and b six faster ones in nodes of three."""
    scenario = triangle({"name": "w", "kind": "fixed", "runtime": "1 s", "sites": ["b"]})
    a = {"name": "a", "chips": 5, "chips_per_node": 2, "price_per_node_hour": 3600}
    b = {"name": "b", "chips": 6, "chips_per_node": 3, "price_per_node_hour": 7200, "chip": FASTER}
    scenario["cluster"] |= {"sites": [a, b], "site_links": [link("a", "b", "1 GB/s", "1 km")]}
    return scenario


@pytest.mark.parametrize(("fault", "slow"), [({"chip": 5}, [5]), ({"node": 4}, [8, 9, 10])])
def test_chips_and_nodes_are_numbered_on_from_site_to_site(fault, slow):
    result = sim.run(mixed(), {"faults": [fault | {"factor": 0.5}]})
    chips = result.chips
    assert chips.chip.tolist() == list(range(11))
    assert chips.chip[chips.job == "w"].tolist() == list(range(5, 11))
    assert chips.chip[chips.compute_s > 1.5].tolist() == slow
    assert set(result.blame.component) == {f"chip {chip}" for chip in slow}
    assert result.breakdown.chip_s.sum() == pytest.approx(11 * 2)


def test_each_site_is_paid_for_at_its_own_price():
    result = sim.run(mixed())
    assert result.sites.cost_usd.tolist() == pytest.approx([3, 4])
    assert result.sites.utilisation.tolist() == pytest.approx([0, 1])
    assert (result.summary["cost_usd"], result.jobs.cost_usd[0]) == pytest.approx((7, 4))


def test_a_site_with_another_system_takes_only_the_keys_written_for_all(tmp_path):
    sites = [{"name": "old", "chips": 64}, {"name": "new", "system": "p5", "chips": 16}]
    cluster = {"system": "trn2-ultraserver", "pue": 1.5, "sites": sites}
    cluster["site_links"] = [link("old", "new", "1 Tbps", "1 km")]
    result = sim.run({"cluster": cluster, "jobs": [ring(sites=["new"])]})
    alone = sim.run({"cluster": {"system": "p5", "chips": 16}, "jobs": [ring()]})
    assert result.jobs.time_s[0] == alone.jobs.time_s[0]
    old, new = result.scenario.cluster.sites
    assert (old.pue, new.pue, new.price_per_node_hour) == (1.5, 1.5, 41.528)
    assert sim.load_result(result.save(tmp_path / "a")).scenario == result.scenario
    assert sim.load(tmp_path / "a", {"cluster.pue": 2}).cluster.sites[0].pue == 2


def test_a_site_has_the_whole_domains_that_its_power_feeds():
    site = {"name": "a", "max_power": "1 MW"}
    cluster = {"system": "trn2-ultraserver", "power_per_node": "10 kW", "pue": 1.2, "sites": [site]}
    assert sim.load({"cluster": cluster, "jobs": [ring()]}).cluster.chips == 20 * 64


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"cluster.site_links": []}, 'no site link leads from "a" to "b".*1 of the 3.*Add one'),
        ({"cluster.site_links.0.between": ["a", "bb"]}, 'no site "bb".*"b"'),
        ({"cluster.site_links.0.between": ["c", "a"]}, "joined already"),
        ({"cluster.chips": 8}, "6 chips in all, but `chips` is 8"),
        ({"cluster.sites.a.chips": None}, "`chips`, or a `max_power`"),
        ({"cluster.sites.a.max_power": "1 kW"}, "Give it a `power_per_node`"),
        (
            {"cluster.sites.a.max_power": "1.5 MW", "cluster.power_per_node": "1 MW"},
            "1.5 MW, but its 2 chips draw 2 MW.*at most 1 chips",
        ),
        ({"cluster.tiers": [{"name": "site", "nodes": 1}]}, 'level called "site"'),
        ({"cluster.sites.c.chip": FASTER}, "4 at a and b; 2 at c. Only `islands`.*at most 4"),
        ({"jobs.0.sites": ["d"]}, 'no site "d"'),
        ({"jobs.0.sites": ["a"], "jobs.0.chips": 3}, "its `sites` have 2"),
        ({"jobs.0.sites": ["a"], "jobs.0.placement": [1, 2]}, '"b", which its `sites` lack'),
        ({"faults": [{"site": "d"}]}, 'no site "d"'),
        ({"faults": [{"site_link": ["a", "a"]}]}, 'no site link joins.*"b", "c"'),
    ],
)
def test_bad_sites_are_refused(changes, says):
    with pytest.raises(sim.ScenarioError, match=says):
        sim.run(triangle(ring()), changes)


def test_one_site_gives_the_same_answer_as_none():
    plain = sim.run("llama-70b", {"variation": "1%", "method": "banded", "bands": 2})
    site = {"name": "only", "chips": plain.summary["chips"]}
    assert_same(plain, sim.run(plain.scenario, {"cluster.sites": [site]}))


def test_all_pairs_are_routed_as_their_list_is():
    pod = {"name": "pod", "nodes": 2, "oversubscription": 2, "latency": "3 us"}
    changes = {"cluster.scale_up": [dimension("x", "ring", 2)], "cluster.sites.b.tiers": [pod]}
    changes |= {"cluster.sites.a.chips": 5, "cluster.sites.b.chips": 6}
    fabric = Fabric(sim.load(triangle(ring()), changes).cluster)
    groups = np.array([[0, 1, 4, 7, 8], [2, 6, 10, 11, 13]])
    one, other = np.nonzero(~np.eye(5, dtype=bool))
    for down in (frozenset(), frozenset(fabric.site_graph.between(("a", "b")).tolist())):
        counted = route_all_pairs(fabric, groups, down=down)
        listed = route(fabric, groups[:, one].ravel(), groups[:, other].ravel(), down=down)
        assert counted.links.tolist() == listed.links.tolist()
        assert counted.load == pytest.approx(listed.load)
        assert counted.mean_latency_s == pytest.approx(listed.mean_latency_s)
        assert counted.longest_latency_s == pytest.approx(listed.longest_latency_s)


@pytest.mark.parametrize("seed", range(10))
def test_folded_and_fused_equal_the_plain_run_across_sites(seed):
    scenario = random_sites(seed)
    folded, unfolded, banded = (
        sim.load(scenario, {"method": x}) for x in ("folded", "unfolded", "banded")
    )
    plain = replay(unfolded, fuse=False)
    assert_lawful(plain, folded.cluster.chips)
    assert_same(plain, replay(folded))
    assert_lawful(replay(banded), folded.cluster.chips)
