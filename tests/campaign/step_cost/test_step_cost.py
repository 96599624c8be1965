"""The cost of a step in a campaign, against replays and against replaying every change."""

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
THIN = cluster(16, node=2, domain=2, tiers=[{"name": "pod", "nodes": 4, "oversubscription": 64}])
ASTRIDE = [
    training("a", 8, placement=[0, 1, 2, 3, 8, 9, 10, 11]),
    training("b", 8, placement=[4, 5, 6, 7, 12, 13, 14, 15]),
]


def test_a_healthy_campaign_has_the_replays_step_and_ledger():
    machines, job = cluster(8, node=4, domain=4), training("a", 8, parallel={"tp": 2, "pp": 2})
    replay, result = (
        sim.run({"cluster": machines, "jobs": [job]}),
        play(machines, [job | {"steps": 50}]),
    )
    for column in ("step_time_s", "mfu", "tokens_per_s", "utilisation", "memory_bytes"):
        assert row(result)[column] == approx(row(replay)[column])
    assert ledger(result) == approx({line: 50 * x for line, x in ledger(replay).items() if x})
    assert row(result)["goodput"] == approx(1)


@pytest.mark.parametrize(
    "part",
    [
        {"chip": 5, "factor": 0.6},
        {"node": 2, "factor": 0.5},
        {"nic": 4, "factor": 0.3},
        {"link": [4, 5], "factor": 0.1},
        {"uplink": ["pod", 1], "factor": 0.4},
    ],
    ids=lambda part: next(iter(part)),
)
def test_a_slow_part_costs_what_it_does_in_a_replay(part):
    tiers = [{"name": "pod", "nodes": 4, "oversubscription": 4}]
    machines, job = cluster(16, node=2, domain=2, tiers=tiers), training("a", 16)
    found = row(play(machines, [job | {"steps": 10}], [part]))
    assert found["step_time_s"] == approx(step_s(machines, job, faults=[part]), rel=0.02)
    assert found["slowdown"] == approx(found["step_time_s"] / step_s(machines, job))
    assert found["slowdown"] > 1.05


def test_variation_costs_what_it_does_in_a_replay():
    machines, job = cluster(16, node=4, domain=4), training("a", 16, parallel={"tp": 2, "pp": 2})
    scenario = {"cluster": machines, "jobs": [job | {"steps": 3}], "variation": "10%"}
    expected = row(sim.run(scenario))["step_time_s"]
    assert row(sim.run(scenario | {"campaign": {}}))["step_time_s"] == approx(expected, rel=0.03)


def test_jobs_on_one_thin_trunk_slow_each_other_while_they_overlap():
    alone, together = step_s(THIN, ASTRIDE[0]), step_s(THIN, *ASTRIDE)
    assert together > 1.5 * alone
    result = play(THIN, [ASTRIDE[0] | {"steps": 300}, ASTRIDE[1] | {"steps": 100}])
    expected = [100 * together + 200 * alone, 100 * together]
    assert result.jobs["end_s"].tolist() == approx(expected, rel=0.03)


def test_unlike_jobs_on_one_thin_trunk_collide_as_often_as_in_a_long_replay():
    jobs = [ASTRIDE[0] | {"steps": 40}, ASTRIDE[1] | {"steps": 40, "global_batch": 64}]
    expected = sim.run({"cluster": THIN, "jobs": jobs}).jobs["end_s"]
    assert play(THIN, jobs).jobs["end_s"].tolist() == pytest.approx(expected.tolist(), rel=0.03)
    assert expected[0] > 1.1 * 40 * step_s(THIN, ASTRIDE[0])


def test_a_dead_trunk_stalls_only_the_jobs_that_cross_it():
    jobs = [ASTRIDE[0] | {"steps": 10}, training("b", 4, steps=10, placement=[4, 5, 6, 7])]
    result = play(THIN, jobs, [fault(0, 100, uplink=["pod", 0])])
    assert row(result, "a")["end_s"] == approx(100 + 10 * step_s(THIN, ASTRIDE[0]))
    assert row(result, "b")["slowdown"] == approx(1)
    assert "uplink pod 0" in row(play(THIN, jobs, [{"uplink": ["pod", 0]}]), "a")["reason"]


def test_a_step_follows_from_where_the_job_landed():
    def step(placement, *others):
        job = training("a", 8, steps=1, placement=placement)
        return row(play(THIN, [*others, job]), "a")["step_time_s"]

    assert step("packed") == approx(step_s(THIN, training("a", 8)))
    assert step("packed", fixed("x", 2, 9)) == approx(step("packed"))
    assert step("packed", fixed("x", 2, 9, placement=[0, 8])) > 2 * step("packed")
    assert step("spread") > 2 * step("packed") < step("random")


@pytest.mark.parametrize("parallel", [{"zero": 1}, {"tp": 2, "pp": 2}])
def test_cached_is_within_one_percent_of_always(parallel):
    slow = {"mtbf": "3000 s", "repair": "150 s"}
    failures = [
        slow | {"component": "chip", "factor": 0.6},
        slow | {"component": "nic", "factor": 0.2},
        slow | {"component": "chip"},
    ]
    job = training("a", 16, parallel=parallel, **checkpoint(60, 1), **recovery(policy="elastic"))
    cached, always = (
        play(cluster(16, node=4, domain=4), [job], failures=failures, duration="900 s", reprice=how)
        for how in ("cached", "always")
    )
    assert times(always, "grow")
    assert row(cached)["goodput"] == approx(row(always)["goodput"], rel=0.01)
    assert (cached.summary["exact"], always.summary["exact"]) == (False, True)


def test_an_elastic_job_shares_the_batch_among_the_replicas_that_are_left():
    job = training("a", 40, global_batch=2000, steps=10, **recovery(policy="elastic"))
    result = play(cluster(40), [job], [fault(1e-9, chip=3), fault(1e-9, chip=9)])
    expected = step_s(cluster(40), training("a", 38, global_batch=38 * 53))
    assert row(result)["end_s"] == approx(10 * expected, rel=0.005)


@pytest.mark.parametrize("placement", ["spread", "random"])
def test_a_job_lands_where_a_replay_puts_it(placement):
    job = training("a", 6, steps=1, placement=placement)
    replay, result = sim.run({"cluster": THIN, "jobs": [job]}), play(THIN, [job])
    assert result.chips["job"].tolist() == replay.chips["job"].tolist()
    assert row(result)["step_time_s"] == approx(row(replay)["step_time_s"])


def test_without_nics_a_job_waits_for_one_domain():
    jobs = [fixed("x", 2, 9, placement=[0, 4]), training("a", 4, steps=1)]
    assert row(play(cluster(8, node=4, domain=4, nic=None), jobs), "a")["start_s"] == 9


def shortcuts(result):
    return result.tables["approximations"][["name", "job"]].fillna("").to_numpy().tolist()


def test_a_shortcut_is_listed_only_if_it_was_taken():
    machines, jobs = cluster(8), [training("a", 4, steps=10**5), training("b", 4, steps=10**5)]
    slow = fault(1, 1, chip=0, factor=0.5)
    assert shortcuts(play(machines, jobs)) == []
    assert shortcuts(play(machines, jobs, [slow])) == [["critical_path", "a"]]
    assert shortcuts(play(machines, jobs, [slow], reprice="always")) == []


def test_the_shortcuts_of_a_jobs_replay_are_the_campaigns_too():
    job = training("a", 4, steps=1, bucket_size="1 kB", overlap_gradients=True)
    assert shortcuts(play(cluster(4), [job])) == [["bucket_limit", "a"]]


def test_neighbours_with_unlike_steps_are_listed_as_a_shortcut():
    jobs = [ASTRIDE[0] | {"steps": 1}, ASTRIDE[1] | {"steps": 1, "global_batch": 64}]
    assert shortcuts(play(THIN, jobs, reprice="always")) == [["neighbour_drift", ""]]


def test_a_pace_does_not_depend_on_other_jobs_or_on_what_came_before():
    machines = cluster(
        64, node=4, domain=4, tiers=[{"name": "pod", "nodes": 4, "uplink": "5 GB/s"}]
    )
    job = training("a", 32, steps=10**7, spares=8, parallel={"tp": 2, "pp": 2, "zero": 1})
    lasting = [fault(100, node=1), fault(100, chip=9, factor=0.6), fault(100, nic=20, factor=0.2)]
    passing = [fault(10 * n, 5, chip=n, factor=0.5) for n in range(1, 6)]
    passing += [fault(70, 5, nic=21, factor=0.3), fault(80, 5, uplink=["pod", 0], factor=0.5)]
    later = [training(f"late{n}", 2, steps=1, start="1 d") for n in range(40)]

    def last_pace(jobs, faults):
        steps = play(machines, jobs, faults, duration="200 s").steps.query("job == 'a'").iloc[-1]
        return (steps.end_s - steps.start_s) / steps.steps

    plain = last_pace([job], lasting)
    assert plain > 1.2 * step_s(machines, job | {"steps": 1})
    assert last_pace([job, *later], lasting) == pytest.approx(plain, rel=1e-12)
    assert last_pace([job], passing + lasting) == pytest.approx(plain, rel=1e-12)


@pytest.mark.parametrize(
    ("ranks_per_chip", "parallel"),
    [
        (2, {"pp": 2, "order": ["pp", "tp", "cp", "dp"]}),
        (2, {"tp": 2, "pp": 2, "order": ["dp", "pp", "cp", "tp"]}),
        (4, {"tp": 2, "pp": 2, "cp": 2, "zero": 3}),
        (4, {"tp": 1, "pp": 2, "zero": 2}),
        (1, {"tp": 2, "pp": 2, "schedule": "zero_bubble"}),
    ],
)
def test_any_layout_that_a_replay_runs_is_priced_alike(ranks_per_chip, parallel):
    machines = cluster(12, node=4, domain=4, ranks_per_chip=ranks_per_chip)
    job = training("a", 12, steps=1, global_batch=None, micro_batches=4, parallel=parallel)
    faults = [{"chip": 3, "factor": 0.5}, {"nic": 6, "factor": 0.5}]
    scenario = {"cluster": machines, "jobs": [job], "faults": faults, "variation": "3%"}
    expected = row(sim.run(scenario))["step_time_s"]
    assert row(sim.run(scenario | {"campaign": {}}))["step_time_s"] == approx(expected, rel=0.12)
