"""Switch counts, ownership and power: published figures, and cases on paper."""

import paper
import pytest
from engine.trials import random_scenario, random_sites

import sim

YEAR_S = 365.25 * 86400
SWITCHING = {"radix": 64, "port_price": 1090, "port_power": "7.3 W"}
SWITCHING |= {"optic_price": 659, "optic_power": "7.5 W"}
WORK = {"name": "w", "kind": "fixed", "runtime": "1 h"}


def run(nodes, jobs=(WORK,), **keys):
    """Nodes of one chip and one NIC."""
    cluster = {"chips": nodes, "chip": paper.CHIP, "nic": {"bandwidth": "400 Gbps"}}
    return sim.run({"cluster": cluster | keys, "jobs": list(jobs)})


def pods(nodes, ratio):
    return [{"name": "pod", "nodes": nodes, "oversubscription": ratio}]


@pytest.mark.parametrize(
    ("nics", "tiers", "switches", "links"),
    [
        (2048, [], 96, 2048),  # DeepSeek's table 3, in arXiv 2505.09343
        (65536, [], 5120, 131072),
        (65536, pods(1024, 1), 5120, 131072),
        (65536, pods(1024, 4), 2048 + 1280 + 256, 65536 + 16384),
        (65536, [{"name": "pod", "nodes": 1024, "uplink": "102.4 Tbps"}], 3584, 65536 + 16384),
        (64, [], 1, 0),
    ],
)
def test_the_switches_and_the_links_between_them(nics, tiers, switches, links):
    counts = run(nics, tiers=tiers, switching=SWITCHING).bill.set_index("item")["count"]
    assert (counts["switches"], counts["optics"]) == (switches, 2 * (nics + links))
    copper = run(nics, tiers=tiers, switching=SWITCHING | {"first_hop": "copper"}).bill
    assert copper.set_index("item")["count"]["optics"] == 2 * links


def test_two_tiers_cost_three_ports_and_four_optics_for_each_nic():
    result = run(2048, switching=SWITCHING, power_per_node="1 kW", pue=1.5, price_per_node_hour=2)
    assert result.summary["capex_usd"] == pytest.approx(2048 * 5906)
    assert result.summary["peak_power_w"] == pytest.approx(2048 * (1000 + 3 * 7.3 + 4 * 7.5) * 1.5)
    assert result.summary["cost_usd"] == pytest.approx(2048 * 2)
    assert "rented" in str(result.notes)


@pytest.mark.parametrize(("years", "billions"), [(3, 12), (5, 8.5), (7, 7)])
def test_epoch_s_yearly_cost_of_a_gigawatt(years, billions):
    """$26 bn of servers, $12 bn of facility, $0.6 bn a year of energy and $0.3 bn of upkeep."""
    owned = {"node_price": 26e6, "life": f"{years} yr", "facility_price_per_mw": 12e6}
    owned |= {"interest": "6.5%", "electricity_per_kwh": 0.068, "upkeep_per_year": 0.3e9}
    result = run(1000, power_per_node="1 MW", ownership=owned)
    assert result.summary["cost_usd"] / 3600 * YEAR_S == pytest.approx(billions * 1e9, rel=0.03)
    assert result.jobs.cost_usd[0] == pytest.approx(result.summary["cost_usd"])
    assert result.summary["capex_usd"] == pytest.approx(38e9)


def test_without_interest_a_purchase_is_spread_evenly_and_a_missing_price_is_named():
    result = run(2, ownership={"node_price": 1000, "life": "10 h"}, price_per_node_hour=1)
    assert result.summary["cost_usd"] == pytest.approx(2 * 100)
    assert "Set `ownership.node_price`" in str(run(2, ownership={"life": "1 yr"}).notes)


def test_a_node_draws_its_idle_power_and_the_rest_for_the_chips_that_compute():
    jobs = [WORK | {"chips": 2, "runtime": "10 s"}, WORK | {"name": "v", "chips": 1}]
    power = {"power_per_node": "1000 W", "idle_power_per_node": "200 W", "pue": 2}
    result = run(4, jobs, chips_per_node=4, **power)
    assert result.power[["start_s", "end_s", "power_w"]].values.tolist() == [
        pytest.approx([0, 10, 2 * (200 + 3 * 200)]),
        pytest.approx([10, 3600, 2 * (200 + 200)]),
    ]
    assert result.summary["energy_j"] == pytest.approx(1600 * 10 + 800 * 3590)
    assert result.summary["peak_power_w"] == 2000
    assert result.jobs.energy_j[0] == pytest.approx(2 * 10 * 500)


def test_the_swing_is_the_fall_while_all_chips_wait_for_their_all_reduce():
    changes = {"cluster.power_per_node": "10 kW", "jobs.0.overlap_gradients": False}
    assert sim.run(paper.training(), changes).summary["power_swing_w"] == 0
    result = sim.run(paper.training(), changes | {"cluster.idle_power_per_node": "4 kW"})
    assert result.summary["power_swing_w"] == pytest.approx(6000)
    assert sorted(set(result.power.power_w.round())) == [4000, 10000]


@pytest.mark.parametrize("seed", range(8))
def test_power_sums_to_the_energy_and_the_bill_to_the_capex(seed):
    scenario = random_sites(seed // 2) if seed % 2 else random_scenario(seed, faults=seed)
    owned = {"node_price": 1e5, "facility_price_per_mw": 1e7, "electricity_per_kwh": 0.1}
    scenario["cluster"] |= {"power_per_node": "5 kW", "idle_power_per_node": "1 kW", "pue": 1.3}
    scenario["cluster"] |= {"switching": SWITCHING | {"radix": 4}, "ownership": owned}
    result = sim.run(scenario, {"method": "banded" if seed % 3 else "auto", "variation": "2%"})
    power, totals = result.power, result.summary
    joules = (power.power_w * (power.end_s - power.start_s)).groupby(power.site, sort=False).sum()
    assert joules.tolist() == pytest.approx(result.sites.energy_j.tolist(), rel=1e-9)
    assert joules.sum() == pytest.approx(totals["energy_j"], rel=1e-9)
    peaks = power.groupby("site", sort=False).power_w.max().to_numpy()
    assert (peaks <= result.sites.peak_power_w * (1 + 1e-9)).all()
    assert result.bill.price_usd.sum() == pytest.approx(totals["capex_usd"])
    assert result.bill.power_w.sum() == pytest.approx(totals["peak_power_w"])
    assert result.jobs.cost_usd.sum() <= totals["cost_usd"] * (1 + 1e-9)


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"switching": {"radix": 63}}, "even.*62 or 64"),
        ({"ownership": {"life": 0}}, "life.*more than 0"),
        ({"power_per_node": "1 kW", "idle_power_per_node": "2 kW"}, "2,000 W.*above.*1,000 W"),
        ({"idle_power_per_node": "2 kW"}, "Give `power_per_node`"),
    ],
)
def test_bad_money_and_power_are_refused(keys, says):
    with pytest.raises(sim.ScenarioError, match=says):
        run(2, **keys)
