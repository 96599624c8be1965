"""Faults worked out on paper. A one-way ring all-reduce of 1 GB over 8 ranks at 100 GB/s moves
1.75 GB on each link, in 17.5 ms."""

import numpy as np
import pytest
from engine.trials import dimension, lone_chips, one_domain, ring, training, transfer

import sim
from sim.fabric.health import FaultHistories, FaultInterval

RING_S = 0.0175


def run(cluster, *jobs, **keys):
    return sim.run({"cluster": cluster, "jobs": list(jobs), **keys})


def end(cluster, *jobs, **keys):
    return run(cluster, *jobs, **keys).jobs.end_s[0]


def work(**keys):
    return {"name": "work", "kind": "fixed", "runtime": "10 s", **keys}


@pytest.mark.parametrize("method", ["auto", "unfolded", "banded"])
def test_a_half_speed_chip_doubles_a_compute_bound_step(method):
    cluster = one_domain(16) | {"scale_up": [dimension("x", "switch", 16, "1e21 B/s")]}
    job = training(parallel={"tp": 2})
    slow = run(cluster, job, faults=[{"chip": 5, "factor": 0.5}], method=method)
    assert slow.jobs.step_time_s[0] == pytest.approx(2 * end(cluster, job))
    assert slow.jobs.slowdown[0] == pytest.approx(2)
    assert slow.chips.compute_s[5] == pytest.approx(2 * slow.chips.compute_s[4])
    blamed = slow.blame.iloc[0]
    assert (len(slow.blame), blamed.component, blamed.cause) == (1, "chip 5", "fault")
    assert blamed.delay_s == pytest.approx(slow.jobs.step_time_s[0] / 2)


def test_a_slow_idle_chip_costs_nothing():
    job = training(chips=8, parallel={"tp": 2})
    slow = run(one_domain(16), job, faults=[{"chip": 12, "factor": 0.1}])
    assert slow.jobs.end_s[0] == end(one_domain(16), job)
    assert slow.blame.empty


def test_work_changes_speed_at_the_instant_and_faults_multiply():
    faults = [
        {"chip": 0, "factor": 0.5, "start": "2 s", "duration": "4 s"},
        {"node": 0, "factor": 0.5, "start": "4 s", "duration": "4 s"},
    ]
    # By 8 s it has done 2 + 1 + 0.5 + 1 of its 10 s.
    assert end(lone_chips(2), work(), faults=faults) == pytest.approx(13.5)


@pytest.mark.parametrize("start", ["0 s", "5 us", "9 ms"])
@pytest.mark.parametrize(
    "target",
    [{"chip": 3}, {"node": 3}, {"nic": 3}, {"uplink": ["pod", 1]}, {"group": ["pod", 0]}],
)
def test_an_outage_of_two_seconds_delays_a_ring_by_two_seconds(target, start):
    cluster = lone_chips(8, tiers=[{"name": "pod", "nodes": 4}])
    cluster["nic"]["latency"] = "1 us"
    result = run(cluster, ring(), faults=[target | {"start": start, "duration": "2 s"}])
    assert result.jobs.time_s[0] == pytest.approx(2 + 14e-6 + RING_S, rel=1e-12)
    assert result.events.kind.tolist() == ["start", "fault", "repair", "finish"]
    assert result.blame.delay_s[0] == pytest.approx(2, rel=0.01)


def test_a_slow_link_sets_the_pace_of_a_ring_and_is_blamed():
    result = run(one_domain(8, "ring"), ring(), faults=[{"link": [3, 2], "factor": 0.25}])
    assert result.jobs.time_s[0] == pytest.approx(4 * RING_S)
    blamed = result.blame.iloc[0]
    assert (blamed.component, blamed.kind, blamed.factor) == ("link 2-3", "scale_up", 0.25)
    assert blamed.delay_s == pytest.approx(3 * RING_S)


def test_a_slow_chip_does_not_slow_its_transfers():
    assert end(one_domain(8), ring(), faults=[{"chip": 0, "factor": 0.1}]) == pytest.approx(RING_S)


def test_traffic_goes_round_a_dead_link_from_the_instant_that_it_dies():
    faults = [{"link": [0, 1], "start": "4 ms"}]
    result = run(one_domain(4, "ring"), transfer("a", 0, 1), faults=faults)
    assert result.jobs.end_s[0] == pytest.approx(0.010)
    carried = dict(zip(result.links.carried_bytes.round(), result.links["count"], strict=True))
    assert carried == {0.6e9: 3, 0.4e9: 1, 0: 4}


def test_a_detour_shares_the_links_that_it_borrows():
    jobs = transfer("a", 0, 1), transfer("b", 3, 2)
    result = run(one_domain(4, "ring"), *jobs, faults=[{"link": [0, 1]}])
    assert result.jobs.end_s.tolist() == pytest.approx([0.020, 0.020])


def test_traffic_goes_round_a_dead_chip():
    assert end(one_domain(4, "ring"), transfer("a", 0, 2)) == pytest.approx(0.005)
    assert end(one_domain(4, "ring"), transfer("a", 0, 2), faults=[{"chip": 1}]) == pytest.approx(
        0.010
    )


def test_traffic_moves_to_the_nodes_other_nics_and_back():
    jobs = transfer("a", 0, 2), transfer("b", 1, 3)
    result = run(lone_chips(4, 2), *jobs, faults=[{"nic": 0, "duration": "8 ms"}])
    # Each has moved 0.4 GB after 8 ms on one NIC, and takes 6 ms more on its own.
    assert result.jobs.end_s.tolist() == pytest.approx([0.014, 0.014])


@pytest.mark.parametrize("method", ["auto", "banded"])
@pytest.mark.parametrize("target", [{"chip": 9}, {"nic": 9}, {"node": 9}])
def test_a_job_that_can_never_finish_fails_while_others_go_on(target, method):
    jobs = training(chips=24, parallel={"pp": 2}), work(chips=2)
    result = run(lone_chips(26), *jobs, faults=[target | {"start": "1 ms"}], method=method)
    assert result.jobs.status.tolist() == ["failed", "finished"]
    assert f"{next(iter(target))} 9" in result.jobs.reason[0]
    assert result.summary["simulated_s"] == 10
    assert result.breakdown.chip_s.sum() == pytest.approx(260)


def test_the_ledger_counts_the_time_that_chips_are_down():
    faults = [{"chip": 0, "start": "1 s", "duration": "2 s"}, {"chip": 2, "start": "7 s"}]
    ledger = run(lone_chips(3), work(chips=2), faults=faults).breakdown.fillna("")
    assert ledger.set_index(["job", "category"]).chip_s.to_dict() == pytest.approx(
        {("work", "compute"): 20, ("work", "down"): 2, ("work", "peer_wait"): 2}
        | {("", "idle"): 7, ("", "down"): 5}
    )


def test_variation_has_its_deviation_and_the_slowest_chip_sets_the_pace():
    result = run(lone_chips(2000), work(), variation="5%", seed=3)
    speeds = 10 / result.chips.compute_s
    assert (speeds.mean(), speeds.std()) == pytest.approx((1, 0.05), abs=0.004)
    assert result.jobs.end_s[0] == pytest.approx(10 / speeds.min())
    assert result.blame.component[0] == f"chip {speeds.idxmin()}"


def test_a_neighbour_on_a_shared_trunk_is_blamed():
    cluster = lone_chips(4, tiers=[{"name": "pod", "nodes": 2, "oversubscription": 2}])
    result = run(cluster, transfer("a", 0, 2), transfer("b", 1, 3))
    assert result.jobs.slowdown.tolist() == pytest.approx([2, 2])
    assert set(result.blame.component) == {"uplink pod 0", "uplink pod 1"}
    assert set(result.blame.cause) == {"contention"}


def test_a_fault_on_nothing_is_refused():
    with pytest.raises(sim.ScenarioError, match=r"faults.*no chip 8: they are numbered 0 to 7"):
        run(one_domain(8), ring(), faults=[{"chip": 8}])


def test_a_long_list_of_flaps_makes_one_history_and_each_flap_counts():
    flaps = [{"chip": 1, "start": f"{k / 100} s", "duration": "5 ms"} for k in range(1000)][::-1]
    assert end(one_domain(4), work(), faults=flaps) == pytest.approx(15)
    spells = [(np.array([1]), FaultInterval(k, k + 0.5, 0.0)) for k in range(1000)]
    assert [len(x) for x in FaultHistories(spells).histories] == [0, 1000]


@pytest.mark.parametrize("method", ["auto", "unfolded", "banded"])
def test_a_fixed_job_keeps_the_pace_of_whichever_chip_is_slowest(method):
    faults = [{"chip": x, "factor": 0.5, "start": f"{2 * x} s", "duration": "2 s"} for x in (0, 1)]
    result = run(lone_chips(3), work(), faults=faults, method=method)
    assert result.jobs.end_s[0] == pytest.approx(12)
    assert result.chips.compute_s.tolist() == pytest.approx([11, 11, 10])


def test_a_job_of_four_seconds_killed_at_three_has_used_six_chip_seconds():
    result = run(lone_chips(2), work(runtime="4 s"), faults=[{"chip": 1, "start": "3 s"}])
    assert result.jobs.status[0] == "failed"
    assert result.breakdown.groupby("category").chip_s.sum().to_dict() == {"compute": 6}


@pytest.mark.parametrize("method", ["auto", "unfolded", "banded"])
@pytest.mark.parametrize("job", [ring(), work(), training(parallel={"tp": 2, "pp": 2})])
def test_a_job_fails_when_it_gets_stuck_whatever_dies_later(job, method):
    first, later = {"chip": 1, "start": "1 ms"}, {"chip": 6, "start": "1 h"}
    stuck = end(one_domain(8), job, faults=[first], method=method)
    assert 0.001 <= stuck < 0.1
    assert end(one_domain(8), job, faults=[first, later], method=method) == stuck


@pytest.mark.parametrize("kind", ["chip", "nic"])
def test_a_job_that_waits_out_an_outage_fails_only_when_a_lasting_fault_comes(kind):
    faults = [{kind: 0, "start": "1 ms", "duration": "2 s"}, {kind: 1, "start": "1 s"}]
    result = run(lone_chips(2), ring(), faults=faults)
    assert (result.jobs.status[0], result.jobs.end_s[0]) == ("failed", 1)
    assert f"{kind} 1" in result.events.component.tolist()
