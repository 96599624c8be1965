"""Policies, against schedules worked out on paper and against queueing theory."""

import math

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
    training,
)

import sim

approx = pytest.approx


def starts(policy, chips, jobs, faults=(), **keys):
    result = play(cluster(chips), jobs, faults, scheduler={"policy": policy} | keys)
    return dict(zip(result.jobs["name"], result.jobs["start_s"], strict=True))


# The head, b, is promised 100, when 2 chips will be left over.
PAPER = [
    fixed("a", 6, 100),
    fixed("b", 8, 50, start=1),
    fixed("too long", 3, 200, start=2),
    fixed("left over", 2, 500, start=3),
    fixed("none left", 1, 500, start=4),
    fixed("just in time", 2, 95, start=5),
]


def test_fifo_lets_nobody_pass():
    assert list(starts("fifo", 10, PAPER).values()) == [0, 100, 150, 150, 150, 150]


def test_backfill_uses_time_and_chips_that_the_head_does_not_need():
    assert list(starts("backfill", 10, PAPER).values()) == [0, 100, 150, 3, 150, 5]


def test_backfill_plans_with_limits_and_with_saves():
    head = [fixed("a", 1, 100), fixed("head", 2, 10)]
    assert starts("backfill", 2, [*head, fixed("c", 1, 10, limit="101 s")])["c"] == 110
    assert starts("backfill", 2, [*head, fixed("c", 1, 90, **checkpoint(30, 5))])["c"] == 0
    assert starts("backfill", 2, [*head, fixed("c", 1, 90, **checkpoint(30, 6))])["c"] == 110


def easy_by_the_book(chips, jobs):
    """EASY, one second at a time. Returns each job's start, and each head's first promise."""
    started, promised = {}, {}
    for now in range(10_000):
        waiting = [i for i, (submit, _, _) in enumerate(jobs) if submit <= now and i not in started]

        def free_at(time):
            return chips - sum(jobs[i][1] for i, at in started.items() if at + jobs[i][2] > time)

        while waiting and jobs[waiting[0]][1] <= free_at(now):
            started[waiting.pop(0)] = now
        if waiting:
            need = jobs[waiting[0]][1]
            shadow = next(time for time in range(now, 10_000) if free_at(time) >= need)
            promised.setdefault(waiting[0], shadow)
            for i in waiting[1:]:
                _, size, runtime = jobs[i]
                harmless = now + runtime <= shadow or size <= free_at(shadow) - need
                if size <= free_at(now) and harmless:
                    started[i] = now
        if len(started) == len(jobs):
            return [started[i] for i in range(len(jobs))], promised
    raise AssertionError


@pytest.mark.parametrize("seed", range(8))
def test_backfill_is_easy_and_never_delays_the_head(seed):
    rng = np.random.default_rng(seed)
    jobs = sorted(rng.integers([0, 1, 1], [60, 13, 20], (30, 3)).tolist())
    expected, promised = easy_by_the_book(12, jobs)
    listed = [
        fixed(str(i), size, runtime, submit) for i, (submit, size, runtime) in enumerate(jobs)
    ]
    found = list(starts("backfill", 12, listed).values())
    assert found == expected
    assert all(found[head] <= time for head, time in promised.items())


def test_backfill_keeps_a_whole_domain_for_a_head_that_needs_one():
    # By count, c could take chips 2 and 3 and leave the head enough. They would be in two domains.
    jobs = [
        fixed("a", 4, 100, placement=[0, 1, 4, 5]),
        fixed("b", 2, 900, placement=[6, 7]),
        training("head", 4, steps=1, parallel={"tp": 4}),
        fixed("c", 2, 900),
    ]
    result = play(cluster(8, node=4, domain=4), jobs, scheduler={"policy": "backfill"})
    assert row(result, "head")["start_s"] == 100


def test_a_higher_priority_preempts_back_to_the_last_checkpoint():
    low = fixed("low", 4, 300, **checkpoint(100, 10), **recovery(99, 5))
    jobs = [low, fixed("high", 2, 50, start=150, priority=1)]
    result = play(cluster(4), jobs, scheduler={"policy": "priority"})
    assert result.jobs["end_s"].tolist() == [200 + 5 + 210, 200]
    assert row(result)[["preemptions", "interruptions", "start_s"]].tolist() == [1, 0, 0]
    assert ledger(result)["lost_work"] == approx(4 * 40)


def test_a_crash_does_not_make_a_job_the_latest_to_start():
    jobs = [
        fixed("early", 1, 100, placement=[0]),
        fixed("late", 1, 100, start=1),
        fixed("high", 1, 10, start=20, priority=1),
    ]
    result = play(cluster(2), jobs, [fault(5, 1, chip=0)], scheduler={"policy": "priority"})
    assert result.jobs["interruptions"].tolist() == [1, 0, 0]
    assert result.jobs["preemptions"].tolist() == [0, 1, 0]


def test_no_job_is_preempted_in_vain():
    jobs = [
        fixed("least", 1, 100, priority=-1),
        fixed("low", 3, 100),
        fixed("peer", 2, 100, priority=5),
        fixed("fits", 3, 10, start=10, priority=5),
        fixed("cannot", 5, 10, start=30, priority=4),
    ]
    result = play(cluster(6), jobs, scheduler={"policy": "priority"})
    assert result.jobs["preemptions"].tolist() == [0, 2, 0, 0, 0]
    assert result.jobs["start_s"].tolist() == [0, 0, 0, 10, 100]


def test_fair_share_serves_whoever_has_had_least():
    jobs = [fixed(f"{user}{i}", 1, 10, user=user) for user in "ab" for i in range(3)]

    def order(**keys):
        found = starts("fair_share", 1, jobs, **keys)
        return "".join(name[0] for name in sorted(found, key=found.get))

    assert order() == "ababab"
    assert order(shares={"b": 2.5}) == "abbbaa"


def test_fair_share_forgets_old_use():
    jobs = [
        fixed("old", 1, 100, user="a"),
        fixed("recent", 1, 10, start=1000, user="b"),
        fixed("b", 1, 10, start=1001, user="b"),
        fixed("a", 1, 10, start=1002, user="a"),
    ]
    assert starts("fair_share", 1, jobs)["b"] == 1010
    assert starts("fair_share", 1, jobs, half_life="100 s")["a"] == 1010


def test_a_policy_of_ones_own():
    def shortest_first(queue):
        for ticket in sorted(queue.waiting, key=lambda ticket: ticket.limit_s):
            for other, end_s in queue.running.items():
                if not queue.free_chips and end_s - queue.now > 10 * ticket.limit_s:
                    queue.preempt(other)
            queue.start(ticket)

    jobs = [fixed("a", 1, 300), fixed("b", 1, 200), fixed("c", 1, 5, start=20)]
    result = play(cluster(1), jobs, policy=shortest_first)
    assert result.jobs["end_s"].tolist() == [525, 225, 25]


def test_a_policy_is_not_called_again_for_what_it_did_itself():
    def take_turns(queue):
        waiting = queue.waiting
        for ticket in queue.running:
            queue.preempt(ticket)
        queue.start(waiting[0])

    result = play(cluster(1), [fixed("a", 1, 10), fixed("b", 1, 5, start=2)], policy=take_turns)
    assert result.jobs["end_s"].tolist() == [17, 7]


def test_a_policy_that_misbehaves_is_told():
    idle = play(cluster(1), [fixed("a", 1, 1)], policy=lambda queue: None)
    assert "policy left it waiting" in row(idle)["reason"]
    with pytest.raises(sim.ScenarioError, match="not running"):
        play(cluster(1), [fixed("a", 1, 1)], policy=lambda queue: queue.preempt(queue.waiting[0]))


def test_waits_agree_with_erlang_c():
    servers, load, mean_s = 3, 1.8, 100
    arrivals = {"rate": f"{load / mean_s}/s", "count": 15_000, "mix": {"a": 1}, "length_spread": 1}
    waits = play(cluster(servers), [fixed("a", 1, mean_s)], arrivals=arrivals).jobs["wait_s"]
    queued = load**servers / math.factorial(servers) / (1 - load / servers)
    chance = queued / (queued + sum(load**k / math.factorial(k) for k in range(servers)))
    assert (waits > 0).mean() == approx(chance, rel=0.04)
    assert waits.mean() == approx(chance * mean_s / (servers - load), rel=0.08)


def test_arrivals_follow_their_mix_until_the_campaign_ends():
    arrivals = {"rate": "10 per min", "mix": {"a": 3, "b": 1}}
    jobs = [fixed("a", 1, 1), fixed("b", 2, 1), fixed("listed", 3, 1)]
    found = play(cluster(4), jobs, arrivals=arrivals, duration="100 min").jobs
    assert found["name"][0] == "listed"
    assert found["chips"].value_counts().to_dict() == approx({1: 750, 2: 250, 3: 1}, rel=0.12)


@pytest.mark.parametrize("policy", ["fifo", "backfill", "priority", "fair_share"])
def test_a_job_that_can_never_fit_blocks_nobody(policy):
    jobs = [
        fixed("huge", 5, 10),
        training("wide", 64, steps=1),
        fixed("spared", 4, 10, spares=1),
        fixed("ok", 4, 10),
    ]
    result = play(cluster(4), jobs, scheduler={"policy": policy})
    assert result.jobs["status"].tolist() == ["rejected"] * 3 + ["finished"]
    assert row(result)["reason"] == "it needs 5 chips, but the cluster has 4"
    assert (result.summary["rejected_jobs"], result.summary["simulated_s"]) == (3, 10)


def test_with_nothing_to_run_the_tables_keep_their_columns_and_types():
    empty, full = (play(cluster(4), [fixed("a", chips, 10)]) for chips in (5, 4))
    assert empty.summary["simulated_s"] == 0
    for name, table in full.tables.items():
        assert empty.tables[name].dtypes.to_dict() == table.dtypes.to_dict()


def test_jobs_of_no_length_come_and_go():
    result = play(cluster(1), [fixed("a", 1, 0), fixed("b", 1, 5), fixed("c", 1, 0)])
    assert result.jobs["end_s"].tolist() == [0, 5, 5]


def test_a_stopped_job_gets_chips_before_the_queue_and_none_starts_on_a_dead_chip():
    jobs = [fixed("a", 1, 100), fixed("b", 1, 20), fixed("c", 1, 10)]
    assert starts("fifo", 2, jobs, [fault(10, 50, chip=0)])["c"] == 60


def test_waits_slowdowns_and_occupancy():
    jobs = [fixed("a", 3, 100), fixed("b", 8, 50, start=10), fixed("late", 1, 1, start=999)]
    result = play(cluster(8, domain=4), jobs, [fault(160, 5, chip=0)], duration="200 s")
    assert result.jobs["status"].tolist() == ["finished", "finished", "queued"]
    assert row(result, "b")[["wait_s", "bounded_slowdown", "domains"]].tolist() == [90, 2.8, 2]
    assert result.summary["wait_p95_s"] == approx(85.5)
    assert result.summary["allocation"] == approx(700 / 1600)
    assert result.occupancy.drop(columns="undelivered_chips").to_numpy() == approx(
        np.array(
            [
                [0, 3, 5, 0, 1, 0, 1 / 5],
                [10, 3, 5, 0, 1, 1, 1 / 5],
                [100, 8, 0, 0, 1, 0, 0],
                [150, 0, 8, 0, 0, 0, 0],
                [160, 0, 7, 1, 0, 0, 3 / 7],
                [165, 0, 8, 0, 0, 0, 0],
                [200, 0, 8, 0, 0, 0, 0],
            ]
        )
    )
