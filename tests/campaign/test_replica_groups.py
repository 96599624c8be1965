"""The `replica` policy: on paper, against the renewal formula, and against Google's table."""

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
    step_s,
    times,
    training,
)

import sim

approx = pytest.approx


def replica(groups, detect=0, restart=0, reconfigure=0, **keys):
    keys |= {"policy": "replica", "reconfigure": f"{reconfigure} s"}
    return recovery(detect, restart, **keys | ({"groups": groups} if groups else {}))


def test_only_the_group_that_is_hit_stops():
    # The others stall from 10 to 13, and then do 3/4 of the work until the group is back at 60.
    job = fixed("a", 8, 100, **replica(4, detect=5, restart=20, reconfigure=3))
    result = play(cluster(8), [job], [fault(10, 30, chip=2)])
    assert times(result, "resume") == [60]
    assert row(result)[["end_s", "interruptions"]].tolist() == approx([60 + 90 - 47 * 0.75, 1])
    assert row(result)["repair_wait_s"] == 25 / 4
    assert ledger(result) == approx(
        {"compute": 800, "detection": 5, "waiting": 25, "down": 30, "restart": 2 * 20 + 6 * 3}
    )
    assert result.chips["compute_s"].tolist() == approx([111.75] * 2 + [64.75] * 2 + [111.75] * 4)


@pytest.mark.parametrize(
    ("second", "back", "interruptions"),
    [(12, 35, 1), (20, 45, 2)],
    ids=["while detecting", "while rejoining"],
)
def test_a_stopped_group_is_hit_again(second, back, interruptions):
    job = fixed("a", 4, 100, **replica(2, detect=5, restart=20, reconfigure=1))
    result = play(cluster(6), [job], [fault(10, chip=0), fault(second, chip=1)])
    assert times(result, "resume") == [back]
    assert row(result)["interruptions"] == interruptions
    assert row(result)["end_s"] == approx(100 + 1 + (back - 11) / 2)


def test_a_stall_begins_again_when_another_group_leaves():
    job = fixed("a", 4, 100, **replica(4, restart=30, reconfigure=6))
    result = play(cluster(6), [job], [fault(10, chip=0), fault(14, chip=1)])
    assert row(result)["end_s"] == approx(100 + 10 + 20 / 2 + 4 / 4)


def test_a_save_goes_on_while_any_group_does():
    job = fixed("a", 4, 150, **checkpoint(100, 10), **replica(2, restart=20))
    assert times(play(cluster(6), [job], [fault(105, chip=0)]), "checkpoint") == [110]
    result = play(cluster(6), [job], [fault(105, chip=0), fault(107, chip=2)])
    assert times(result, "checkpoint") == []
    assert row(result)["end_s"] == approx(127 + 49)


def test_two_waiting_groups_make_one_whole():
    job = fixed("a", 4, 100, **replica(2))
    result = play(cluster(4), [job], [fault(10, 50, chip=0), fault(20, 60, chip=2)])
    assert times(result, "resume") == [20, 80]
    assert row(result)["end_s"] == approx(100 + 70 / 2)


@pytest.mark.parametrize("policy", [replica(2, 5, 20), recovery(5, 20, policy="elastic")])
def test_a_job_that_loses_every_chip_goes_back_to_its_checkpoint(policy):
    machines = cluster(4, tiers=[{"name": "site", "nodes": 4}])
    job = fixed("a", 4, 150, **checkpoint(100, 10), **policy)
    result = play(machines, [job], [fault(140, 30, group=["site", 0])])
    assert row(result)["end_s"] == 170 + 20 + 50
    assert ledger(result)["lost_work"] == approx(4 * 30)


@pytest.mark.parametrize("policy", ["replica", "elastic"])
@pytest.mark.parametrize(("second", "lost"), [(2.5, True), (3.5, False)])
def test_state_is_lost_when_every_replica_lacks_a_chip_at_once(policy, second, lost):
    # Each replica has two chips. The first is hit at 2, and has the state again at 3.
    job = training("a", 4, parallel={"tp": 2}, **recovery(restart=1, policy=policy))
    faults = [fault(2, chip=0), fault(second, chip=3)]
    result = play(cluster(8, domain=2), [job], faults, duration="10 s")
    assert (result.steps["useful_s"][0] == 0) == lost


@pytest.mark.parametrize("reprice", ["cached", "always"])
def test_training_groups_keep_their_share_of_the_batch(reprice):
    machines, job = cluster(4), training("a", 4)
    step = step_s(machines, job)
    # A replay has the all-reduce of the three replicas that are left.
    short = step if reprice == "cached" else step_s(machines, training("a", 3))
    job |= replica(None, restart=1)
    result = play(machines, [job], [fault(2, 3, chip=1)], duration="10 s", reprice=reprice)
    assert result.steps["chips"].tolist() == [4, 3, 4]
    assert result.steps["steps"].tolist() == approx([2 / step, 4 * 0.75 / short, 4 / step])


def test_a_slow_group_is_evicted_and_holds_nobody_up():
    job = fixed("a", 4, 100, **replica(2, detect=4, restart=6, evict_below=0.8))
    result = play(cluster(4), [job], [fault(10, 30, chip=0, factor=0.25)])
    assert times(result, "evict") == [14]
    assert row(result)["end_s"] == approx(100 + 4 * 0.75 + 32 / 2)


def test_a_group_loads_its_peers_state_through_its_own_nics():
    saves = {"checkpoint": {"interval": "1 h", "survives": "node", "size": "100 GB"}}
    job = fixed("a", 4, 100, recovery={"policy": "replica", "groups": 2, "restart": "auto"}) | saves
    assert times(play(cluster(5), [job], [fault(10, chip=0)]), "resume") == [10 + 100 / (2 * 25)]


def test_software_stops_one_group():
    job = fixed("a", 4, 1000, **replica(4, restart=1))
    result = play(cluster(4), [job], failures=[{"component": "software", "mtbf": "100 s"}])
    assert ledger(result)["restart"] == approx(row(result)["interruptions"], rel=0.05)


def test_corruption_sends_every_group_back():
    job = fixed("a", 4, 1000, **checkpoint(100, 0), **replica(4))
    failure = {"component": "software", "mtbf": "700 s", "found_after": "150 s"}
    result = play(cluster(4), [job], failures=[failure], seed=1)
    began = times(result, "corruption")[0]
    assert result.steps["useful_s"][0] == approx(began // 100 * 100)


@pytest.mark.parametrize(
    ("parallel", "noted"),
    [({"zero": 0}, False), ({"zero": 1}, True), ({"zero": 3, "shard": 2}, False)],
)
def test_a_result_that_rests_on_sharded_state_says_so(parallel, noted):
    job = training("a", 4, parallel=parallel, **replica(2))
    result = play(cluster(4), [job], [fault(1, 1, chip=0)], duration="3 s")
    assert any("sharded" in note for note in result.notes) == noted
    assert not any("elastic" in note for note in result.notes)


def test_goodput_is_the_renewal_formulas():
    # A group works for its MTBF, and is then away for `detect` and a restart that failures repeat.
    mtbf, detect, restart = 200, 10, 30
    job = fixed("a", 64, 1e9, **replica(4, detect, restart))
    failures = [{"component": "chip", "mtbf": f"{16 * mtbf} s"}]
    result = play(cluster(64), [job], failures=failures, duration="200000 s")
    cycle = (mtbf + detect) * 2.718281828 ** (restart / mtbf)
    assert row(result)["goodput"] == approx(mtbf / cycle, rel=0.01)


GOOGLE = {
    ("restart", None): (72, [72, 57, 38, 27, 18]),
    ("elastic", None): (23, [88, 80, 69, 58, 40]),
    ("replica", 2): (24, [94, 88, 80, 70, 54]),
    ("replica", 4): (24, [96, 93, 89, 82, 73]),
    ("replica", 8): (24, [98, 96, 94, 88, 80]),
    ("replica", 16): (24, [99, 98, 96, 93, 86]),
}
"""Decoupled DiLoCo, table 1: goodput in per cent on 150,000 to 2.4 million chips that each fail
once a year. The seconds are fitted. A failure during them costs nothing more, as in `detect`."""


@pytest.mark.parametrize(("policy", "groups"), GOOGLE)
def test_googles_table_of_goodput(policy, groups):
    detect, published = GOOGLE[policy, groups]
    job = fixed("a", 480, 1e9, **recovery(detect, policy=policy, groups=groups))
    for doublings, percent in enumerate(published):
        # Only the rate of failures matters, so 480 chips stand for all.
        scale = 150_000 * 2**doublings / 480
        mtbf_s = 365 * 86400 / (480 * scale)
        result = play(
            cluster(480),
            [job | (checkpoint(mtbf_s / 10, 0) if policy == "restart" else {})],
            failures=[{"component": "chip", "mtbf": "365 d"}],
            failure_scale=scale,
            duration=f"{600 * mtbf_s} s",
        )
        assert 100 * row(result)["goodput"] == approx(percent, abs=5)


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (fixed("a", 6, 1, **replica(4)), "4 groups do not divide the job's 6 chips.* 1, 2, 3, 6"),
        (fixed("a", 6, 1, **replica(None)), "needs `groups`.* 1, 2, 3, 6"),
        (training("a", 8, steps=1, parallel={"tp": 2}, **replica(8)), "4 replicas.* 1, 2, 4\\."),
    ],
)
def test_groups_must_divide_the_replicas(job, words):
    with pytest.raises(sim.ScenarioError, match=f"recovery.groups: .*{words}"):
        play(cluster(8, domain=2), [job])
