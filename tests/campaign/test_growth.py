"""What a running job does with chips that come free: it grows, evicts and refills its spares."""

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
ELASTIC = recovery(policy="elastic")


def test_an_elastic_job_with_no_checkpoints_grows_back_at_once():
    result = play(cluster(2), [fixed("a", 2, 100, **ELASTIC)], [fault(10, 6, chip=0)])
    assert times(result, "grow") == [16]
    assert row(result)["end_s"] == 103


def test_it_grows_on_chips_that_came_while_it_restarted():
    job = fixed("a", 2, 100, **recovery(restart=10, policy="elastic"))
    assert times(play(cluster(2), [job], [fault(10, 6, chip=0)]), "grow") == [20]


@pytest.mark.parametrize(
    ("policy", "joins"),
    [(ELASTIC, 0), (recovery(restart=8, policy="replica", groups=4), 8)],
    ids=["elastic", "replica"],
)
def test_a_job_starts_with_min_chips_and_grows_as_they_come(policy, joins):
    jobs = [fixed("a", 1, 10), fixed("b", 1, 30), fixed("c", 4, 100, min_chips=3, **policy)]
    jobs[2] |= checkpoint(1000, 1)
    result = play(cluster(4), jobs)
    assert row(result, "c")[["start_s", "repair_wait_s", "interruptions"]].tolist() == [10, 0, 0]
    assert times(result, "grow") == [30 + joins]
    assert row(result, "c")["end_s"] == approx(110 + (20 + joins) / 4)


def test_min_chips_is_also_read_beside_the_policy():
    job = fixed("b", 2, 10, **recovery(policy="elastic", min_chips=1))
    assert row(play(cluster(2), [fixed("a", 1, 100), job]), "b")["end_s"] == 20


def test_a_training_job_starts_on_whole_replicas():
    machines = cluster(8, domain=2)
    job = training("b", 8, parallel={"tp": 2}, min_chips=3, **ELASTIC)
    result = play(machines, [fixed("a", 3, 5), job], duration="10 s")
    half = step_s(machines, training("b", 4, parallel={"tp": 2}, global_batch=16))
    stretches = result.steps.query("job == 'b'")
    assert stretches["chips"].tolist() == [4, 8]
    assert stretches["steps"].iloc[0] == approx(5 / half, rel=0.01)


def test_an_elastic_job_does_not_shrink_below_min_chips():
    job = fixed("a", 4, 100, min_chips=3, **ELASTIC)
    result = play(cluster(4), [job], [fault(10, 50, chip=0), fault(20, 10, chip=1)])
    assert times(result, "resume") == [10, 30]


def test_a_job_grows_ahead_of_later_jobs_but_not_of_earlier_ones():
    grower = fixed("c", 4, 10, min_chips=1, **ELASTIC)
    result = play(cluster(4), [fixed("a", 3, 8), grower, fixed("d", 3, 10)])
    assert result.jobs["start_s"].tolist() == [0, 0, 16]
    jobs = [fixed("a", 2, 50), fixed("b", 1, 8), fixed("d", 4, 10), grower]
    result = play(cluster(4), jobs, scheduler={"policy": "backfill"})
    assert result.jobs["end_s"].tolist() == [50, 8, 60, 40]


def test_a_straggler_is_evicted_once_a_replacement_comes_free():
    job = fixed("a", 2, 100, **recovery(detect=1, evict_below=0.8))
    result = play(cluster(3), [job], [fault(0, 30, chip=2), fault(1, chip=0, factor=0.5)])
    assert times(result, "evict") == [30]
    assert row(result)["end_s"] == 130


def test_spares_are_refilled_from_chips_that_come_free():
    # Once b has ended, a takes its chip as a spare. So c waits, and the second fault costs no wait.
    jobs = [fixed("a", 1, 100, spares=1), fixed("b", 1, 20), fixed("c", 1, 50, start=25)]
    result = play(cluster(3), jobs, [fault(10, 500, chip=0), fault(30, 500, chip=1)])
    assert result.jobs["end_s"].tolist() == [130, 20, 180]
    assert ledger(result)["spare"] == 10 + 10


def test_spares_that_were_down_at_the_start_come_later():
    result = play(cluster(3), [fixed("a", 2, 100, spares=1)], [fault(0, 40, chip=2)])
    assert ledger(result)["spare"] == 60


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"min_chips": 3}, "only 2 chips"),
        ({"min_chips": 1, "placement": [0, 1]}, "lists its chips"),
    ],
)
def test_bad_min_chips(keys, words):
    with pytest.raises(sim.ScenarioError, match=f"min_chips: .*{words}"):
        play(cluster(4), [fixed("a", 2, 1, **keys, **ELASTIC)])


def test_keys_that_the_policy_does_not_read_are_noted():
    notes = play(cluster(2), [fixed("a", 2, 1, min_chips=1, **recovery(groups=2))]).notes
    assert [("`groups`" in x, "`min_chips`" in x) for x in notes] == [(True, False), (False, True)]
