"""Dependencies, quotas, limits and replacements under `priority`, on paper."""

import math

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
POLICIES = ["fifo", "backfill", "priority", "fair_share", in_order]


def under(policy, machines, jobs, faults=(), **keys):
    if callable(policy):
        return play(machines, jobs, faults, policy=policy, scheduler=keys)
    return play(machines, jobs, faults, scheduler={"policy": policy} | keys)


@pytest.mark.parametrize("policy", POLICIES)
def test_a_job_joins_the_queue_when_those_that_it_follows_have_finished(policy):
    jobs = [
        fixed("c", 2, 5, after=["a", "b"]),
        fixed("a", 1, 10),
        fixed("b", 1, 30),
        fixed("d", 2, 7, start=20),
        fixed("e", 1, 1, start=100, after="a"),
    ]
    found = under(policy, cluster(2), jobs).jobs
    assert found["submit_s"].tolist() == [30, 0, 0, 20, 100]
    assert found["start_s"].tolist() == [37, 0, 0, 30, 100]


@pytest.mark.parametrize(
    ("first", "words"),
    [
        (fixed("a", 9, 10), "was rejected"),
        (fixed("a", 2, 10), "failed"),
        (fixed("a", 1, 10, limit="2 s"), "reached its `limit`"),
        (service("a", 10, (0, 1)), "has no end"),
    ],
)
def test_a_job_that_follows_one_that_never_finishes_is_rejected(first, words):
    jobs = [first, fixed("b", 1, 1, after=["a"]), fixed("c", 1, 1, after=["b"])]
    result = under("fifo", cluster(2), jobs, [fault(5, chip=1)], enforce_limit=True)
    assert result.jobs["status"][1:].tolist() == ["rejected", "rejected"]
    assert f'follows job "a", which {words}' in row(result, "b")["reason"]


def test_a_long_chain_is_rejected_without_recursion():
    jobs = [fixed("0", 2, 1), *(fixed(str(n + 1), 1, 1, after=[n]) for n in range(1100))]
    assert play(cluster(1), jobs).summary["rejected_jobs"] == 1101


def test_a_follower_that_is_cut_off_says_whom_it_waits_for():
    result = play(cluster(2), [fixed("a", 1, 99), fixed("b", 1, 1, after=["a"])], duration="9 s")
    assert row(result, "b")["reason"] == 'it follows job "a", which has not finished'


@pytest.mark.parametrize(
    ("after", "words"),
    [
        ({"a": "b", "b": "c", "c": "a"}, 'cycle.*"a" after "b" after "c" after "a"'),
        ({"b": "b"}, 'jobs.b.after: .*"b" after "b"'),
        ({"a": "bb"}, 'jobs.a.after: no job is called "bb". Did you mean "b"'),
    ],
)
def test_bad_dependencies(after, words):
    with pytest.raises(sim.ScenarioError, match=words):
        play(cluster(1), [fixed(name, 1, 1, after=after.get(name, [])) for name in "abc"])


def test_an_swf_job_follows_its_preceding_job_after_its_think_time(tmp_path):
    rows = [(1, 0, 50, -1, -1), (2, 5, 10, 1, 7), (3, 6, 0, -1, -1), (4, 8, 10, 3, 0)]
    lines = [
        f"{n} {at} 0 {runs} 1{' -1' * 11} {after} {think}" for n, at, runs, after, think in rows
    ]
    (log := tmp_path / "jobs.swf").write_text("\n".join(lines))
    result = play(cluster(4), [fixed("own", 1, 1)], job_log=str(log))
    assert result.jobs["start_s"].tolist() == [0, 0, 57, 8]


@pytest.mark.parametrize("policy", POLICIES)
def test_a_job_that_waits_for_its_quota_blocks_nobody(policy):
    jobs = [
        fixed("a", 2, 10, user="x", spares=1),
        fixed("b", 2, 10, user="x"),
        fixed("c", 1, 4, user="x"),
        fixed("d", 4, 10, user="y"),
        fixed("e", 5, 10, user="x"),
    ]
    result = under(policy, cluster(16), jobs, quotas={"x": 4})
    assert result.jobs["start_s"].tolist() == approx([0, 10, 0, 0, math.nan], nan_ok=True)
    assert row(result, "e")["reason"] == 'it needs 5 chips, but the quota of user "x" is 4'


def test_backfill_leaves_the_head_its_quota():
    # c would fit beside b's reservation, but then b would wait for the quota until 100.
    jobs = [fixed("a", 3, 10), fixed("b", 3, 10, user="x"), fixed("c", 1, 100, user="x")]
    assert under("backfill", cluster(4), jobs, quotas={"x": 3}).jobs["start_s"][1] == 10


def test_a_job_grows_only_as_far_as_its_quota():
    grower = fixed("b", 8, 30, user="x", min_chips=1, **recovery(policy="elastic"))
    result = under("fifo", cluster(8), [fixed("a", 2, 40, user="x"), grower], quotas={"x": 4})
    assert row(result, "b")["end_s"] == approx(40 + 20 * 2)


def test_a_quota_for_nobody_is_noted():
    notes = under("fifo", cluster(1), [fixed("a", 1, 1, user="vision")], quotas={"vison": 1}).notes
    assert 'Did you mean "vision"' in notes[0]


@pytest.mark.parametrize("policy", POLICIES)
def test_a_job_ends_at_its_limit_with_what_it_has_saved(policy):
    jobs = [fixed("a", 1, 100, limit="50 s", **checkpoint(20, 1)), fixed("b", 1, 5, limit="5 s")]
    result = under(policy, cluster(1), jobs, enforce_limit=True)
    assert result.jobs[["status", "end_s"]].values.tolist() == [["timeout", 50], ["finished", 55]]
    assert ledger(result) == approx({"compute": 45, "checkpoint": 2, "lost_work": 8})


def test_a_limit_counts_from_each_start_and_forgives_rounding():
    jobs = [
        fixed("a", 1, 1.3, limit="1.3 s", **checkpoint(0.1, 0)),
        fixed("b", 1, 7, start=0.05, priority=1),
    ]
    result = under("priority", cluster(1), jobs, enforce_limit=True)
    assert row(result)[["status", "end_s"]].tolist() == ["finished", approx(8.35)]


def test_a_limit_ends_a_job_that_has_no_other_end():
    result = under("fifo", cluster(2), [training("a", 2, limit="9 s")], enforce_limit=True)
    assert row(result)[["status", "end_s"]].tolist() == ["timeout", 9]


@pytest.mark.parametrize("own", [None, in_order])
def test_replacements_outrank_lower_jobs(own):
    jobs = [
        fixed("top", 4, 100, priority=9, **checkpoint(10, 0), **recovery(detect=2)),
        fixed("peer", 1, 200, priority=9),
        fixed("low", 1, 200, priority=1),
        fixed("lowest", 1, 200),
    ]
    faults = [fault(15, 50, chip=0)]
    result = play(cluster(7), jobs, faults, policy=own, scheduler={"policy": "priority"})
    assert result.jobs["preemptions"].tolist() == [0, 0, 0, 1]
    assert result.jobs["end_s"].tolist() == [107, 200, 200, 265]


def test_nobody_is_preempted_for_replacements_that_would_not_suffice():
    jobs = [fixed("top", 4, 100, priority=1), fixed("low", 1, 200)]
    result = under("priority", cluster(5, node=2), jobs, [fault(15, 50, node=0)])
    assert result.jobs["preemptions"].tolist() == [0, 0]


@pytest.mark.parametrize("keys", [{"policy": "elastic"}, {"policy": "replica", "groups": 2}])
def test_a_flexible_job_preempts_for_what_it_can_get(keys):
    jobs = [fixed("top", 2, 100, priority=1, **recovery(**keys)), fixed("low", 1, 200)]
    result = under("priority", cluster(3), jobs, [fault(15, 50, chip=0)])
    assert (row(result)["end_s"], times(result, "preempt")) == (100, [15])


def test_a_tensor_parallel_group_preempts_inside_one_domain():
    # b's chip completes the broken group. Those of c and d are in two domains.
    jobs = [
        training("top", 2, parallel={"tp": 2}, priority=1),
        fixed("b", 2, 99, placement=[2, 3]),
        fixed("c", 1, 99, placement=[7], start=1),
        fixed("d", 1, 99, placement=[8], start=1),
        fixed("peer", 3, 99, placement=[4, 5, 6], priority=1),
    ]
    keys = {"scheduler": {"policy": "priority"}, "duration": "9 s"}
    result = play(cluster(9, domain=4), jobs, [fault(5, chip=0)], **keys)
    assert result.jobs["preemptions"].tolist() == [0, 1, 0, 0, 0]
    assert times(result, "resume") == [5]


def test_the_users_table():
    jobs = [fixed("a", 1, 10, user="x"), fixed("b", 2, 30, user="y"), fixed("c", 2, 5, user="x")]
    machines = cluster(2, price_per_node_hour=3600)
    users = play(machines, [*jobs, fixed("d", 1, 1)]).users
    assert users.values.tolist() == [
        ["y", 1, 60, 10, 60],
        ["x", 2, 20, 0.95 * 40, 20],
        [None, 1, 1, 45, 1],
    ]
