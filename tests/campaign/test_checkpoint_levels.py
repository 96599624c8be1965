"""Levels of checkpoints, in cases worked out on paper."""

import math

import pytest
from campaign.toys import cluster, fault, fixed, ledger, play, recovery, row, times

import sim

approx = pytest.approx
PODS = cluster(16, node=2, domain=4, tiers=[{"name": "pod", "nodes": 4}])


def level(interval, save, **keys):
    return {"interval": f"{interval} s", "save": f"{save} s"} | keys


def two_levels(survives="node", **keys):
    """Memory is saved at 31, 62, 93 and 134, and storage at 113, with 100 s of work."""
    levels = [level(30, 1, survives=survives, restart="2 s"), level(100, 10)]
    return fixed("a", 8, 150, checkpoint=levels, **recovery(5, 20)) | keys


def test_each_level_has_its_own_timetable():
    result = play(PODS, [two_levels()])
    assert times(result, "checkpoint") == [31, 62, 93, 113, 134]
    assert row(result)[["end_s", "checkpoint_interval_s"]].tolist() == [164, 30]
    assert result.checkpoints["saves"].tolist() == [4, 1]


def test_levels_that_are_due_together_save_in_turn():
    job = fixed("a", 1, 100, checkpoint=[level(30, 1, survives="node"), level(60, 10)])
    assert times(play(PODS, [job]), "checkpoint") == [31, 62, 72, 103]


@pytest.mark.parametrize(
    ("survives", "part", "takes_out", "from_memory"),
    [
        ("node", {"chip": 0}, "node", True),
        ("node", {"chip": 0}, "domain", False),
        ("node", {"link": [0, 2]}, "node", False),
        ("domain", {"chip": 0}, "domain", True),
        ("domain", {"group": ["pod", 0]}, "node", False),
        ("pod", {"group": ["pod", 0]}, "node", True),
        ("site", {"group": ["pod", 0]}, "node", True),
    ],
)
def test_a_job_resumes_from_the_newest_that_survived(survives, part, takes_out, from_memory):
    result = play(PODS, [two_levels(survives)], [fault(140, **part)], takes_out=takes_out)
    # From storage it has 50 s to go, and saves in memory after 30 of them.
    assert row(result)["end_s"] == (145 + 2 + 30 if from_memory else 145 + 20 + 51)
    assert ledger(result)["lost_work"] == approx(8 * (6 if from_memory else 26))
    assert result.checkpoints["resumes"].tolist() == [from_memory, not from_memory]


def test_storage_keeps_its_timetable_through_a_failure_during_its_save():
    # Back to 90 s of work at 115. Storage is due 10 s later, as it was.
    result = play(PODS, [two_levels()], [fault(108, chip=0)])
    assert times(result, "checkpoint") == [31, 62, 93, 135, 156]


@pytest.mark.parametrize(("second", "resume"), [(142, 145 + 20), (146, 151 + 20)])
def test_memory_is_lost_during_detection_or_a_restart(second, resume):
    machines = PODS | {"chips": 24}
    result = play(machines, [two_levels()], [fault(140, chip=0), fault(second, link=[4, 6])])
    assert times(result, "resume") == [resume]
    assert row(result)["end_s"] == resume + 51


def test_preemption_loses_what_is_in_memory():
    jobs = [two_levels(), fixed("b", 16, 10, start=140, priority=1)]
    result = play(PODS, jobs, scheduler={"policy": "priority"})
    assert row(result, "a")["end_s"] == 150 + 20 + 51


def test_with_only_memory_a_wide_failure_goes_back_to_the_start():
    job = fixed("a", 8, 100, checkpoint=level(30, 0, survives="node"))
    assert row(play(PODS, [job], [fault(70, group=["pod", 0])]))["end_s"] == 170


def test_a_background_save_runs_beside_the_other_level():
    levels = [level(30, 1, survives="node"), level(50, 25, background=True)]
    result = play(PODS, [fixed("a", 2, 100, checkpoint=levels)])
    assert times(result, "checkpoint") == [31, 62, 76, 93]


def test_memory_does_not_outlast_silent_corruption():
    job = fixed("a", 1, 1000, checkpoint=[level(10, 0, survives="node"), level(100, 0)])
    failure = {"component": "software", "mtbf": "700 s", "found_after": "50 s"}
    result = play(cluster(1), [job], failures=[failure], seed=1)
    began = times(result, "corruption")[0]
    assert result.steps["useful_s"][0] == approx(began // 100 * 100)


def daly(cost, mtbf):
    ratio = cost / (2 * mtbf)
    return math.sqrt(2 * cost * mtbf) * (1 + math.sqrt(ratio) / 3 + ratio / 9) - cost


FAILURES = [{"component": "chip", "mtbf": "16e6 s"}, {"component": "pod", "mtbf": "1e8 s"}]
AUTO = [{"save": "1 s", "survives": "domain"}, {"save": "60 s"}]


def test_auto_sets_each_level_from_the_failures_that_need_it():
    result = play(PODS, [fixed("a", 16, 1, checkpoint=AUTO)], failures=FAILURES)
    assert result.checkpoints["interval_s"].tolist() == approx([daly(1, 1e6), daly(60, 5e7)])
    result = play(PODS, [fixed("a", 16, 1, checkpoint=AUTO)], failures=FAILURES[:1])
    assert result.checkpoints["interval_s"].isna().tolist() == [False, True]
    assert any("at one level" in note for note in result.notes)


def test_a_replica_job_needs_checkpoints_only_for_what_hits_all_of_it():
    job = fixed("a", 8, 1, checkpoint=AUTO, recovery={"policy": "replica", "groups": 2})
    intervals = play(PODS, [job], failures=FAILURES).checkpoints["interval_s"]
    assert intervals.tolist() == approx([math.nan, daly(60, 1e8)], nan_ok=True)


def test_failure_scale_multiplies_every_rate():
    job, kinds = fixed("a", 16, 1e4, checkpoint={"save": "1 s"}), ("chip", "software")
    rare, often = ([{"component": x, "mtbf": f"{n} s"} for x in kinds] for n in (8000, 2000))
    scaled = play(PODS, [job], failures=rare, failure_scale=4)
    assert times(scaled, "failure") == approx(times(play(PODS, [job], failures=often), "failure"))
    assert play(PODS, [job], failures=often, failure_scale=0).summary["failures"] == 0


def test_saves_and_loads_go_no_faster_than_the_nics():
    # Each chip has 25 GB/s. Of the storage's 100, a can use 25, which leaves b 75 until a is done.
    machines = cluster(6, storage={"write_bandwidth": "100 GB/s"})
    jobs = [
        fixed(name, chips, 200, checkpoint={"interval": "100 s", "save": "auto", "size": size})
        | {"recovery": {"restart": "auto"}}
        for name, chips, size in (("a", 1, "100 GB"), ("b", 4, "500 GB"))
    ]
    result = play(machines, jobs, [fault(150, chip=0)])
    assert times(result, "checkpoint") == approx([104, 106])
    assert times(result, "resume") == approx([154])
    assert result.jobs["checkpoint_save_s"].tolist() == approx([4, 5])


def test_a_level_in_memory_needs_no_storage():
    memory = {"interval": "100 s", "save": "auto", "size": "100 GB", "survives": "node"}
    job = fixed("a", 2, 200, checkpoint=memory, recovery={"restart": "auto"})
    assert row(play(cluster(3), [job], [fault(150, chip=0)]))["end_s"] == 150 + 2 + 100


def test_an_unknown_tier_is_refused_with_the_choices():
    with pytest.raises(
        sim.ScenarioError, match=r"checkpoint.0.survives: .*node, domain, pod, site"
    ):
        play(PODS, [two_levels("rack")])


def test_corruption_that_was_never_found_is_marked():
    job = fixed("a", 2, 100, checkpoint=level(10, 0))
    failure = {"component": "chip", "mtbf": "20 s", "found_after": "120 s"}
    result = play(cluster(2), [job], failures=[failure])
    assert row(result)[["end_s", "corrupted"]].tolist() == [100, True]
    assert any("silent corruption" in note for note in result.notes)
    assert not row(play(cluster(2), [job]))["corrupted"]
