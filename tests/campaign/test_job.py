"""A job's process, where several things reach it within one instant."""

import pytest
from campaign.toys import cluster, fault, fixed, play, recovery, row, times


def test_a_job_that_is_started_and_preempted_at_once_restarts_only_once():
    def dither(queue):
        for ticket in queue.waiting:
            for _ in range(2):
                queue.start(ticket)
                queue.preempt(ticket)
            queue.start(ticket)

    result = play(cluster(2), [fixed("a", 2, 100, **recovery(restart=7))], policy=dither)
    kinds = ["start", "preempt", "start", "preempt", "start", "resume", "finish"]
    assert result.events["kind"].tolist() == kinds
    assert row(result)["end_s"] == 107


def test_a_job_that_fails_as_it_starts_has_no_software_failures_afterwards():
    result = play(
        cluster(1),
        [fixed("a", 1, 100, start=5)],
        [fault(0, chip=0)],
        takes_out="nothing",
        failures=[{"component": "software", "mtbf": "10 s"}],
        duration="1000 s",
    )
    assert times(result, "start") == times(result, "fail") == [5]
    assert result.summary["failures"] == 0


def test_a_policy_may_preempt_the_only_job_while_it_waits_for_replacements():
    def start_then_drop(queue):
        if queue.now == 0:
            queue.start(queue.waiting[0])
        elif queue.now == 20:
            queue.preempt(*queue.running)

    jobs = [fixed("a", 1, 100), fixed("b", 1, 100, start=20)]
    result = play(cluster(1), jobs, [fault(10, 50, chip=0)], policy=start_then_drop)
    assert times(result, "preempt") == [20]
    assert times(result, "fail") == [60, 60]


def test_a_policys_own_exception_reaches_the_caller_unchanged():
    error = LookupError("no such user")

    def broken(queue):
        raise error

    with pytest.raises(LookupError) as caught:
        play(cluster(1), [fixed("a", 1, 1)], policy=broken)
    assert caught.value is error
