"""Random failures, against Daly's expectation and published counts."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest
from campaign.toys import (
    checkpoint,
    cluster,
    fault,
    fixed,
    ledger,
    play,
    recovery,
    row,
    times,
    training,
)

import sim

approx = pytest.approx


def failing(component, mtbf, repair=0, **keys):
    return [{"component": component, "mtbf": f"{mtbf} s", "repair": f"{repair} s"} | keys]


def daly_goodput(mtbf, interval, save, restart, detect=0):
    """Daly (2006), equation 20, with a time after each failure in which none can strike."""
    cycle = (mtbf + detect) * math.exp(restart / mtbf) * math.expm1((interval + save) / mtbf)
    return interval / cycle


@pytest.mark.parametrize(
    ("interval", "save", "restart", "detect", "mtbfs"),
    [(140, 10, 20, 0, 1_500), (300, 200, 300, 100, 25_000)],
    ids=["seldom in saves", "often in saves and restarts"],
)
def test_goodput_is_dalys_expectation(interval, save, restart, detect, mtbfs):
    job = fixed("a", 4, 1e12, **checkpoint(interval, save), **recovery(detect, restart))
    result = play(cluster(4), [job], failures=failing("chip", 4000), duration=f"{mtbfs * 1000} s")
    expected = daly_goodput(1000, interval, save, restart, detect)
    assert row(result)["goodput"] == approx(expected, rel=0.01)


def test_the_automatic_interval_is_the_best_one():
    job = fixed("a", 4, 10, checkpoint={"save": "50 s"})
    found = row(play(cluster(8), [job], failures=failing("chip", 4000)))["checkpoint_interval_s"]
    best = max(np.arange(1.0, 1000), key=lambda interval: daly_goodput(1000, interval, 50, 0))
    assert found == approx(best, abs=1)


def test_without_failures_the_automatic_interval_never_saves():
    result = play(cluster(1), [fixed("a", 1, 1e6, checkpoint={"save": "50 s"})])
    assert row(result)["end_s"] == 1e6
    assert "no checkpoints" in result.notes[0]


@pytest.mark.parametrize(
    ("component", "count"),
    [("chip", 32), ("node", 8), ("NIC", 16), ("link", 32), ("pod", 2), ("software", 1)],
)
def test_the_mtbf_is_that_of_one_component(component, count):
    ring = [{"name": "x", "wiring": "ring", "size": 8, "bandwidth": "1 GB/s"}]
    nic, tiers = {"count": 2, "bandwidth": "1 GB/s"}, [{"name": "pod", "nodes": 4}]
    machines = cluster(32, node=4, scale_up=ring, nic=nic, tiers=tiers)
    failures = failing(component, count)
    result = play(machines, [fixed("a", 32, 1e9)], failures=failures, duration="1000 s")
    assert row(result)["interruptions"] == result.summary["failures"] == approx(1000, rel=0.1)


def test_weibull_gaps_keep_their_mean_and_come_in_bursts():
    failures = failing("node", 10, weibull_shape=0.5)
    gaps = np.diff(
        times(
            play(cluster(10), [fixed("a", 1, 1)], failures=failures, duration="5000 s"), "failure"
        )
    )
    assert gaps.mean() == approx(1, rel=0.1)
    assert np.median(gaps) == approx(math.log(2) ** 2 / 2, rel=0.1)


def test_repair_times_are_lognormal_about_their_mean():
    failures = failing("node", 10, repair=2, repair_spread=1)
    result = play(cluster(1), [fixed("a", 1, 1)], failures=failures, duration="30000 s")
    lasted = np.array(times(result, "repair")[:2000]) - times(result, "failure")[:2000]
    assert lasted.mean() == approx(2, rel=0.06)
    assert np.median(lasted) == approx(2 / math.sqrt(2), rel=0.06)


def test_a_flap_stalls_a_job_again_and_again_but_never_stops_it():
    failures = failing("node", 1000, repair=2, flaps=3)
    result = play(cluster(1), [fixed("a", 1, 5000)], failures=failures)
    first = times(result, "failure")[0]
    assert times(result, "failure")[:3] == approx([first, first + 4, first + 8])
    assert row(result)["interruptions"] == 0
    assert row(result)["end_s"] == approx(5000 + 2 * result.summary["failures"])


@pytest.mark.parametrize("component", ["chip", "software"])
@pytest.mark.parametrize("policy", ["restart", "elastic"])
def test_silent_corruption_rolls_back_to_before_it_began(component, policy):
    job = fixed("a", 1, 1e6, **checkpoint(10, 0), **recovery(policy=policy))
    keys = {"failures": failing(component, 1000, found_after="95 s")}
    began = times(play(cluster(1), [job], duration="9000 s", **keys), "corruption")[0]
    result = play(cluster(1), [job], duration=f"{began + 95.001} s", **keys)
    assert times(result, "interruption") == approx([began + 95])
    assert ledger(result)["lost_work"] == approx(95 + began % 10)


def test_a_software_crash_may_take_time_to_mend_but_costs_no_chips():
    job = fixed("a", 1, 1e6, **recovery(detect=2))
    result = play(cluster(1), [job], failures=failing("software", 1000, 30), duration="9000 s")
    assert times(result, "resume")[0] == approx(times(result, "failure")[0] + 32)
    assert "down" not in ledger(result)


def test_a_software_failure_that_is_found_late_still_takes_its_time_to_mend():
    job = fixed("a", 1, 1e6, **recovery(detect=2))
    failures = failing("software", 1000, 30, found_after="5 s")
    result = play(cluster(1), [job], failures=failures, duration="9000 s")
    assert times(result, "resume")[0] == approx(times(result, "corruption")[0] + 5 + 2 + 30)


def test_corruption_crashes_a_job_but_takes_out_nothing_if_the_campaign_says_so():
    # The free chip is no help: the job keeps its own, and stalls until that is repaired.
    job = fixed("a", 1, 1e6, placement=[0])
    keys = {"failures": failing("node", 1000, 30, found_after="5 s"), "takes_out": "nothing"}
    machines = cluster(2, node=2)
    began = times(play(machines, [job], duration="9000 s", **keys), "corruption")[0]
    result = play(machines, [job], duration=f"{began + 5 + 30 + 1} s", **keys)
    assert times(result, "interruption") == times(result, "resume") == approx([began + 5])
    assert "down" not in ledger(result)
    assert ledger(result)["lost_work"] == approx(began + 5)
    assert ledger(result)["slowdown"] == approx(30)


def test_the_automatic_interval_counts_corruption_that_takes_out_nothing():
    job = fixed("a", 1, 1, checkpoint={"save": "2 s"})
    failures = failing("chip", 1e4, 30, found_after="5 s")
    result = play(cluster(1), [job], failures=failures, takes_out="nothing")
    assert row(result)["checkpoint_interval_s"] == approx((2 * 2 * 1e4) ** 0.5, rel=0.01)
    assert not any("spares" in note for note in result.notes)


def test_adding_stragglers_does_not_move_the_failures():
    crashes, slow = failing("chip", 400), failing("chip", 100, 5, factor=0.5, name="slow")
    found = [
        play(cluster(4), [fixed("a", 4, 1e6)], failures=failures, duration="2000 s").events
        for failures in (crashes, slow + crashes)
    ]
    first, second = (x["time_s"][x["cause"] == "chip"].tolist() for x in found)
    assert first == second != []


@pytest.mark.parametrize("preset", ["meta-rsc-1", "meta-rsc-2", "opt-175b", "bloom", "infinitehbd"])
def test_a_preset_gives_its_published_rate_and_says_where_it_was_measured(preset):
    published = {
        "meta-rsc-1": 6.5,
        "meta-rsc-2": 2.34,
        "opt-175b": 15.6,
        "bloom": 3,
        "infinitehbd": 4.2,
    }
    days = 1500 / published[preset]
    result = play(cluster(1000), [fixed("a", 1, 1)], failures=preset, duration=f"{days} d")
    assert result.summary["failures"] == approx(1500, rel=0.12)
    assert any("GPU" in note for note in result.notes)


def test_llama_3_has_its_interruptions_and_their_causes():
    job = fixed("a", 16384, 1e9, spares=256, **checkpoint(900, 10), **recovery(120, 300))
    results = [
        play(cluster(16640, node=8), [job], failures="llama-3", duration="54 d", seed=seed)
        for seed in range(4)
    ]
    assert np.mean([row(x)["interruptions"] for x in results]) == approx(419, rel=0.06)
    causes = np.concatenate(
        [x.events["cause"][x.events["kind"] == "interruption"] for x in results]
    )
    for cause, count in {"faulty_gpu": 148, "hbm": 72, "software_bug": 54, "network": 35}.items():
        assert (causes == cause).mean() == approx(count / 419, abs=0.03)


def test_the_same_seed_gives_the_same_tables_in_another_process():
    scenario = {
        "cluster": cluster(16, node=2, domain=4),
        "jobs": [
            fixed("a", 3, 50, user="x", placement="random"),
            fixed("b", 5, 80, user="y", spares=2),
        ],
        "campaign": {
            "arrivals": {"rate": "2/min", "count": 60, "mix": {"a": 2, "b": 1}},
            "failures": failing("chip", 4000, 60, repair_spread=1),
            "scheduler": {"policy": "fair_share"},
        },
    }
    code = "''.join(x.to_csv() for x in sim.run(scenario).tables.values())"
    program = f"import sim; scenario = {scenario!r}; print({code}, end='')"
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    there = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert there == "".join(x.to_csv() for x in sim.run(scenario).tables.values())
    assert there != "".join(x.to_csv() for x in sim.run(scenario, {"seed": 1}).tables.values())


@pytest.mark.parametrize("duration", [None, "2 h"])
def test_a_job_that_can_make_no_progress_ends_with_the_reason(duration, monkeypatch):
    monkeypatch.setattr("sim.campaign.limits.MAX_SETBACKS", 300)
    job = fixed("a", 1, 1e4, **recovery(restart=1e4))
    found = row(play(cluster(1), [job], failures=failing("chip", 100), duration=duration))
    assert found[["status", "goodput"]].tolist() == ["running" if duration else "failed", 0]
    assert "no progress" in found["reason"]


def test_a_job_that_would_take_for_ever_to_finish_fails(monkeypatch):
    monkeypatch.setattr("sim.campaign.limits.MAX_SETBACKS", 1000)
    job = fixed("a", 1, 1e6, **checkpoint(4, 0))  # 250,000 checkpoints, each after 55 tries
    found = row(play(cluster(1), [job], failures=failing("chip", 1)))
    assert found[["status", "interruptions"]].tolist() == ["failed", 1000]


def test_a_job_that_never_finds_all_of_its_chips_working_fails(monkeypatch):
    monkeypatch.setattr("sim.campaign.limits.MAX_SETBACKS", 300)
    jobs = [fixed("a", 64, 10, start=1000), fixed("b", 1, 1, start=1001)]
    result = play(cluster(64), jobs, failures=failing("chip", 100, 100))
    assert result.jobs["status"].tolist() == ["failed", "finished"]
    assert "never enough working chips" in row(result)["reason"]


def test_of_two_jobs_that_wait_for_each_other_one_gives_way():
    jobs = [fixed("a", 3, 100), fixed("b", 3, 100)]
    result = play(cluster(6), jobs, [fault(10, chip=0), fault(10, chip=3)])
    assert result.jobs[["status", "end_s"]].to_numpy().tolist() == [
        ["finished", 110],
        ["finished", 210],
    ]


@pytest.mark.parametrize("keys", [{}, recovery(evict_below=0.5)])
def test_a_job_that_is_stalled_for_ever_fails(keys):
    result = play(cluster(2), [fixed("a", 2, 100, **keys)], [fault(5, chip=1)], takes_out="nothing")
    assert row(result)["reason"] == "it waits for chip 1, which is down for ever"


def test_the_reason_for_a_stall_names_each_dead_part_once():
    faults = [fault(5, chip=chip) for chip in (0, 1, 2, 1)]
    result = play(cluster(3), [fixed("a", 3, 100)], faults, takes_out="nothing")
    assert (
        row(result)["reason"] == "it waits for chip 0, chip 1 and chip 2, which are down for ever"
    )


COLLECTIVE = {"name": "a", "kind": "collective", "op": "all_reduce", "size": "1 MB"}
LONG = fixed("a", 2, 1e7)


@pytest.mark.parametrize(
    ("job", "campaign", "message"),
    [
        (training("a", 2), {}, "would never end"),
        (LONG, {"arrivals": {"rate": "1/h", "mix": {"a": 1}}}, "arrive for ever"),
        (LONG, {"arrivals": {"rate": "1/h", "mix": {"b": 1}, "count": 1}}, 'no job is called "b"'),
        (LONG, {"arrivals": {"rate": 5, "mix": {"a": 1}, "count": 1}}, "6/h"),
        (LONG, {"arrivals": {"rate": "100/s", "mix": {"a": 1}}, "duration": "9 d"}, "would arrive"),
        (LONG, {"failures": failing("chip", 1)}, "20,000,000 of these failures"),
        (LONG, {"failures": failing("chip", 1e3, 1e15)}, "of these failures"),
        (LONG, {"failures": failing("rack", 1e9)}, 'unknown component "rack"'),
        (LONG, {"failures": failing("link", 1e9)}, 'unknown component "link"'),
        (LONG, {"failures": failing("chip", 1e9, factor=0.5)}, "needs `repair`"),
        (LONG, {"failures": failing("software", 1e9, 1, factor=0.5)}, "harms no hardware"),
        (LONG | checkpoint(0.1, 0), {}, "100,000,000 checkpoints"),
        (LONG | checkpoint(0, 1), {}, "more than 0"),
        (LONG | {"checkpoint": {}}, {}, "Give `save`"),
        (LONG | {"checkpoint": {"save": "auto"}}, {}, "checkpoint.size"),
        (training("a", 2, steps=1, checkpoint={"save": "auto"}), {}, "storage"),
        (training("a", 2, steps=1, parallel={"tp": 4}), {}, "tp 4"),
        (LONG | {"placement": [1, 1]}, {}, "once"),
        (COLLECTIVE, {}, "`training` and `fixed`"),
    ],
)
def test_refusals(job, campaign, message):
    with pytest.raises(sim.ScenarioError, match=message):
        play(cluster(2), [job], **campaign)


def logged(tmp_path, *parts):
    """A campaign on two nodes of four chips, with a log in which each part is down for 1 s."""
    path = tmp_path / "faults.csv"
    rows = (f"{part},{10 * index},1\n" for index, part in enumerate(parts, 1))
    path.write_text("component,start,duration\n" + "".join(rows))
    return play(cluster(8, node=4), [fixed("a", 1, 100)], failures={"log": str(path)})


def test_a_log_that_is_too_large_counts_only_the_kind_of_part_that_has_no_room(tmp_path):
    with pytest.raises(sim.ScenarioError, match="needs 3 nodes, but the cluster has 2"):
        logged(tmp_path, "chip 7", "node 2")


@pytest.mark.parametrize("prefix", ["host-", "170000000"])
def test_ten_digit_ids_in_a_log_are_names(tmp_path, prefix):
    few = logged(tmp_path, f"node {prefix}1", f"node {prefix}2")
    assert any(f'names such as "{prefix}1"' in note for note in few.notes)
    many = logged(tmp_path, *(f"node {prefix}{index}" for index in range(4)))
    assert any("2 of the log's 4 nodes" in note for note in many.notes)


def test_a_fault_on_something_that_does_not_exist_is_refused():
    with pytest.raises(sim.ScenarioError, match="no chip 2"):
        play(cluster(2), [LONG], [fault(0, chip=2)])


def test_a_campaign_that_goes_on_and_on_is_stopped(monkeypatch):
    monkeypatch.setattr("sim.campaign.limits.EventBudget.most", 100)
    with pytest.raises(sim.ScenarioError, match="was stopped after"):
        play(cluster(1), [fixed("a", 1, 1000)], failures=failing("chip", 10))


def test_a_replay_says_which_keys_it_does_not_read():
    result = sim.run({"cluster": cluster(2), "jobs": [fixed("a", 1, 1, spares=1)]})
    assert "spares" in result.notes[-1]
