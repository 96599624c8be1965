"""Services, on paper."""

import pytest
from campaign.toys import (
    checkpoint,
    cluster,
    fault,
    fixed,
    in_order,
    ledger,
    play,
    recovery,
    row,
    service,
    times,
    training,
)

import sim

approx = pytest.approx
DAILY = service("chat", 100, (0, 1), (40, 3), (70, 1), priority=5)


def test_a_service_follows_its_demand_as_far_as_it_can():
    result = play(cluster(4), [service("a", 100, (20, 2), (60, 6))], duration="250 s")
    assert result.steps["chips"].tolist() == [4, 2, 4, 2, 4, 2]
    assert result.steps["end_s"].tolist() == [20, 60, 120, 160, 220, 250]
    assert row(result)[["status", "chips"]].tolist() == ["running", 6]
    assert row(result)["served"] == approx((140 * 4 + 110 * 2) / (140 * 6 + 110 * 2))
    assert result.summary["goodput"] is None


@pytest.mark.parametrize("policy", [None, in_order])
def test_it_takes_chips_from_lower_jobs_and_gives_them_back(policy):
    # a saves at 25, is preempted at 40, and has 25 s to go from 70.
    jobs = [DAILY, fixed("a", 2, 50, **checkpoint(25, 0)), fixed("b", 1, 80, priority=5)]
    result = play(cluster(4), jobs, policy=policy)
    assert result.jobs["preemptions"].tolist() == [0, 1, 0]
    assert result.summary["simulated_s"] == row(result, "a")["end_s"] == 95
    assert row(result)["served"] == 1


def test_it_waits_for_chips_that_equals_hold_and_then_goes_ahead_of_the_queue():
    jobs = [DAILY | {"priority": 0}, fixed("a", 3, 50), fixed("b", 3, 10)]
    result = play(cluster(4), jobs, duration="100 s")
    assert row(result)["served"] == approx(140 / 160)
    assert row(result, "b")["start_s"] == 70


def test_a_new_service_takes_its_turn():
    result = play(cluster(2), [fixed("a", 2, 30), service("s", 100, (0, 1))], duration="100 s")
    assert row(result, "s")[["start_s", "served"]].tolist() == approx([30, 0.7])


@pytest.mark.parametrize(
    ("policy", "end"),
    [
        (recovery(restart=3, policy="elastic"), 60 + 3 + 27 / 2),
        (recovery(restart=3, policy="replica", groups=2, reconfigure="2 s"), 60 + 2 + 31 / 2),
    ],
    ids=["elastic", "replica"],
)
def test_a_flexible_job_shrinks_for_it_rather_than_being_preempted(policy, end):
    jobs = [DAILY, fixed("a", 4, 60, **checkpoint(1000, 1), **policy), fixed("b", 1, 90)]
    result = play(cluster(6), jobs)
    assert result.jobs[["preemptions", "interruptions"]].sum().tolist() == [0, 0]
    assert row(result, "a")["end_s"] == approx(end)
    assert "lost_work" not in ledger(result)


def test_a_job_that_cannot_shrink_enough_is_preempted():
    jobs = [DAILY, fixed("a", 3, 60, min_chips=2, **recovery(policy="elastic"))]
    assert times(play(cluster(4), jobs, duration="100 s"), "preempt") == [40]


def test_training_shrinks_by_whole_replicas():
    job = training("a", 6, parallel={"tp": 2}, **recovery(policy="elastic"))
    jobs = [service("s", 10, (0, 2), (4, 3), (7, 2), priority=1), job]
    result = play(cluster(8, domain=2), jobs, duration="10 s")
    assert result.steps.query("job == 'a'")["chips"].tolist() == [6, 4, 6]
    assert ledger(result)["spare"] == 3


def test_a_service_lets_dead_chips_go_and_takes_others():
    result = play(
        cluster(3),
        [service("a", 9, (0, 2))],
        [fault(2, 6, chip=0), fault(4, 1, chip=1)],
        duration="10 s",
    )
    assert row(result)[["served", "interruptions"]].tolist() == approx([19 / 20, 0])


def test_higher_jobs_and_services_take_only_what_they_need_from_it():
    jobs = [
        service("low", 100, (0, 4)),
        service("high", 100, (0, 0), (50, 1), priority=1),
        fixed("a", 2, 10, start=10, priority=1),
    ]
    result = play(cluster(4), jobs, duration="100 s", scheduler={"policy": "priority"})
    assert result.jobs["served"][:2].tolist() == approx([(400 - 20 - 50) / 400, 1])


def test_a_service_keeps_to_its_quota():
    keys = {"duration": "100 s", "scheduler": {"quotas": {"x": 2}}}
    assert row(play(cluster(4), [DAILY | {"user": "x"}], **keys))["served"] == approx(130 / 160)


def test_backfill_knows_when_demand_falls():
    # a can start at 70. b would end at 75, and c at 65.
    jobs = [
        DAILY,
        fixed("a", 3, 9, start=45),
        fixed("b", 1, 30, start=45),
        fixed("c", 1, 20, start=45),
    ]
    result = play(cluster(4), jobs, scheduler={"policy": "backfill"})
    assert result.jobs["start_s"].tolist() == [0, 70, 79, 45]


def test_a_campaign_ends_though_a_service_never_leaves_a_job_room(monkeypatch):
    monkeypatch.setattr("sim.campaign.limits.MAX_SETBACKS", 20)
    assert "services never" in row(play(cluster(4), [DAILY, fixed("a", 4, 1)]), "a")["reason"]
    assert "preemption stops" in row(play(cluster(4), [DAILY, fixed("a", 2, 80)]), "a")["reason"]


@pytest.mark.parametrize(
    ("job", "campaign", "words"),
    [
        (
            service("a", 7200, (3600, 1), (0, 2)),
            {},
            "demand.1.at: the demand at 0 h follows that at 1 h",
        ),
        (service("a", 3600, (0, 1), (3600, 2)), {}, "demand.1.at: .* within the `period` of 1 h"),
        (service("a", 9, (0, 1), chips=2), {}, "takes no `chips`"),
        (service("a", 9, (0, 1)), {}, "Give the campaign a `duration`"),
        (service("a", 1e-3, (0, 1)), {"duration": "1 d"}, "86,400,000 changes of demand"),
        (service("a", 9, (0, 1)), None, "needs a campaign"),
    ],
)
def test_refusals(job, campaign, words):
    with pytest.raises(sim.ScenarioError, match=words):
        sim.run({"cluster": cluster(2), "jobs": [job], "campaign": campaign})
