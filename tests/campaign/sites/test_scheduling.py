"""Jobs, spares and replacements on several sites, on paper."""

import pytest
from campaign.toys import (
    FAST_CHIP,
    by_site,
    checkpoint,
    cluster,
    fault,
    fixed,
    fleet,
    ledger,
    play,
    recovery,
    row,
    service,
    step_s,
    training,
)

import sim

approx = pytest.approx

FAST = {"chips": 4, "chip": FAST_CHIP}


def worked_for(result, name):
    return result.chips["chip"][result.chips["job"] == name].tolist()


def test_the_scheduler_fills_a_mixed_fleet_and_prices_each_job_on_its_hardware():
    machines = fleet(4, FAST | {"price_per_node_hour": 7200}, price_per_node_hour=3600)
    slow_s, fast_s = (step_s(machines, training("x", 4, sites=[x])) for x in "ab")
    result = play(machines, [training(name, 4, steps=100) for name in "xyz"])
    assert fast_s < slow_s
    assert result.jobs["sites"].tolist() == ["a", "b", "b"]
    assert result.jobs["end_s"].tolist() == approx([100 * slow_s, 100 * fast_s, 200 * fast_s])
    assert result.jobs["cost_usd"].tolist() == approx([400 * slow_s, 800 * fast_s, 800 * fast_s])


def test_a_job_waits_for_its_own_sites_and_others_backfill_elsewhere():
    jobs = [fixed("x", 4, 100, sites=["a"]), fixed("y", 4, 10, sites=["a"]), fixed("z", 4, 500)]
    result = play(fleet(4, 4), jobs, scheduler={"policy": "backfill"})
    assert result.jobs["start_s"].tolist() == [0, 100, 0]


def test_priority_preempts_only_at_the_sites_that_a_job_may_use():
    jobs = [fixed(x, 4, 100, sites=[x]) for x in "ab"]
    jobs.append(fixed("top", 4, 10, 5, sites=["a"], priority=1))
    result = play(fleet(4, 4), jobs, scheduler={"policy": "priority"})
    assert result.jobs["preemptions"].tolist() == [1, 0, 0]


def test_a_service_takes_chips_only_at_its_sites():
    jobs = [fixed(x, 4, 100, sites=[x], **recovery(policy="elastic")) for x in "ab"]
    jobs.append(service("s", 1000, (0, 0), (50, 2), sites=["a"], priority=1))
    result = play(fleet(4, FAST), jobs)
    assert result.jobs["end_s"].tolist()[:2] == approx([150, 100])
    assert set(worked_for(result, "s")) < {0, 1, 2, 3}


def test_a_replacement_comes_from_the_same_site_first_and_then_from_another():
    """Chips 0 to 5 are at a, and 6 to 8 at b."""
    job = fixed("x", 2, 100, placement=[6, 7])
    result = play(fleet(6, 3), [job], [fault(10, chip=6)])
    assert worked_for(result, "x") == [6, 7, 8]
    result = play(fleet(6, 3), [job], [fault(10, chip=6), fault(20, chip=7)])
    assert (row(result)["sites"], row(result)["end_s"]) == ("a, b", 120)
    confined = play(
        fleet(6, 3), [job | {"sites": ["b"]}], [fault(10, chip=6), fault(20, 30, chip=7)]
    )
    assert (row(confined)["sites"], row(confined)["end_s"]) == ("b", 150)


def test_no_replacement_comes_from_unlike_hardware():
    result = play(fleet(4, FAST), [fixed("x", 4, 100)], [fault(10, 40, chip=0)])
    assert row(result)["end_s"] == 150


def test_a_job_that_spans_sites_keeps_spares_at_each():
    machines = fleet(5, 5, price_per_node_hour=3600)
    result = play(machines, [fixed("x", 8, 100, spares=2)])
    assert by_site(result, "utilisation") == approx([0.8, 0.8])
    assert ledger(result) == approx({"compute": 800, "spare": 200})


def test_a_borrowed_chip_is_changed_back_at_the_next_restart():
    job = training("x", 4, placement=[0, 1, 2, 3], spares=1, **recovery())
    machines = fleet(4, 1, link="1 GB/s")
    result = play(machines, [job], [fault(10, 5, chip=0), fault(50, 5, chip=4)], duration="100 s")
    steps = result.steps
    first, borrowed, back = (steps["end_s"] - steps["start_s"]) / steps["steps"]
    assert back == approx(first)
    assert borrowed == approx(step_s(machines, job | {"placement": [4, 1, 2, 3]}), rel=0.03)
    assert any("1 replacements from another site" in note for note in result.notes)


@pytest.mark.parametrize("policy", ["elastic", "replica"])
def test_a_flexible_job_splits_a_replica_between_sites_only_to_be_whole(policy):
    """Each site has two replicas of two chips, and loses one chip. Then b gets a free one."""
    job = training("x", 8, parallel={"pp": 2, "order": ["pp", "dp"]}, **recovery(policy=policy))
    faults = [fault(10, chip=0), fault(10, chip=4), fault(0, 20, chip=8), fault(0, 30, chip=9)]
    result = play(fleet(4, 6), [job], faults, duration="40 s")
    assert result.steps["chips"].tolist() == [8, 4, 6, 8]


def test_each_site_s_storage_takes_its_share_of_a_checkpoint():
    """3 of the 4 GB go to a at 1 GB/s, while 1 GB goes to b at 0.5 GB/s."""
    slow = {"chips": 2, "storage": {"write_bandwidth": "0.5 GB/s"}}
    machines = fleet(6, slow, storage={"write_bandwidth": "1 GB/s"})
    saves = {"checkpoint": {"interval": "60 s", "save": "auto", "size": "4 GB"}}
    result = play(machines, [fixed("x", 8, 100, **saves)])
    assert (row(result)["end_s"], row(result)["checkpoint_save_s"]) == approx((103, 3))


@pytest.mark.parametrize(("survives", "end_s"), [("site", 115), ("node", 145)])
def test_a_level_may_survive_a_site(survives, end_s):
    job = fixed("x", 4, 100, **checkpoint(30, 0, survives=survives))
    assert row(play(fleet(2, 2), [job], [fault(35, 10, site="b")]))["end_s"] == end_s


def test_failures_strike_each_site_s_own_parts_at_their_rate():
    machines = fleet(6, {"chips": 24, "chips_per_node": 8}, node=2)
    kinds = [{"component": x, "mtbf": "100 s"} for x in ("node", "site", "site_link")]
    found = play(machines, [], failures=kinds, duration="20000 s").events
    counts = found["component"][found["kind"] == "failure"].value_counts()
    nodes = [f"node {x}" for x in range(6)]
    assert counts.to_dict() == approx(
        dict.fromkeys([*nodes, "site a", "site b", "site_link a-b"], 200), abs=50
    )


def test_one_site_is_the_same_as_none():
    job = training("x", 8, steps=10**5, spares=2, **checkpoint(20, 1))
    keys = {"failures": [{"component": "node", "mtbf": "500 s", "repair": "30 s"}]}
    plain, listed = (play(x, [job], **keys) for x in (cluster(12, 2), fleet(12, node=2)))
    assert plain.jobs.equals(listed.jobs)
    assert row(plain)["interruptions"] > 0


def test_hardware_that_a_job_does_not_fit_is_passed_over_with_a_note():
    small = {"chips": 4, "chip": FAST_CHIP | {"memory": "1 MiB"}}
    result = play(fleet(small, 4), [training("x", 4, steps=1)])
    assert row(result)["sites"] == "b"
    assert any(note.startswith('Job "x" cannot run at a: ') for note in result.notes)


def test_only_islands_span_unlike_sites():
    with pytest.raises(sim.ScenarioError, match=r"unlike hardware: 4 at a; 4 at b. Only `islands`"):
        play(fleet(4, FAST), [training("x", 8, steps=1)])
    result = play(fleet(4, FAST), [fixed("x", 8, 1), fixed("y", 5, 1, sites=["b"])])
    assert result.jobs["reason"].tolist() == [
        "it needs 8 chips, but the sites that it can run on together have 4",
        "it needs 5 chips, but its `sites` have 4",
    ]


def test_power_follows_the_work_and_the_chips_that_are_down():
    """Two nodes draw 10 W for 50 s. One is then down for 30 s while the other idles at 4 W."""
    machines = cluster(2, power_per_node="10 W", idle_power_per_node="4 W")
    result = play(machines, [fixed("x", 2, 100)], [fault(50, 30, chip=0)])
    assert result.power["power_w"].tolist() == approx([20, 4, 20])
    assert result.summary["energy_j"] == approx(150 * 20 + 30 * 4)


def test_a_campaign_swings_as_its_job_s_step_does():
    machines = cluster(4, power_per_node="10 W", idle_power_per_node="4 W")
    result = play(machines, [training("x", 4, steps=1000)])
    replay = sim.run({"cluster": machines, "jobs": [training("x", 4)]})
    assert result.summary["power_swing_w"] == replay.summary["power_swing_w"] == approx(24)
    assert result.summary["energy_j"] == approx(1000 * replay.summary["energy_j"])
