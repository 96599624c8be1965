"""Failures, checkpoints and recovery, in cases worked out on paper."""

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


def test_no_checkpoint_follows_the_end():
    result = play(cluster(2), [fixed("a", 2, 300, **checkpoint(100, 10))])
    assert times(result, "checkpoint") == [110, 220]
    assert row(result)["end_s"] == 320
    assert row(result)["goodput"] == approx(300 / 320)
    assert ledger(result) == {"compute": 600, "checkpoint": 40}


def test_a_failure_costs_lost_work_detection_the_repair_and_a_restart():
    # Saved at 110. Dies at 150, noticed at 155, mended at 200, runs from 220 with 200 s to go.
    job = fixed("a", 2, 300, **checkpoint(100, 10), **recovery(5, 20))
    result = play(cluster(2), [job], [fault(150, 50, chip=1)])
    assert row(result)[["end_s", "interruptions", "repair_wait_s"]].tolist() == [430, 1, 45]
    assert ledger(result) == approx(
        {
            "compute": 600,
            "checkpoint": 40,
            "lost_work": 80,
            "detection": 5,
            "waiting": 45,
            "down": 50,
            "restart": 40,
        }
    )
    assert any("each failure waits for a repair" in note for note in result.notes)


@pytest.mark.parametrize("spares", [0, 2])
def test_a_dead_node_is_replaced_from_spares_or_free_chips(spares):
    job = fixed("a", 4, 300, spares=spares, **checkpoint(100, 10), **recovery(5, 20))
    result = play(cluster(6, node=2), [job], [fault(150, chip=1)])
    assert row(result)["end_s"] == 150 + 25 + 210
    assert ledger(result)["spare" if spares else "idle"] == 2 * 155
    assert ledger(result)["down"] == 2 * 235
    assert not result.notes


def test_spares_are_for_one_job_alone_and_come_back_from_repair():
    jobs = [fixed("a", 1, 100, spares=1), fixed("b", 1, 10)]
    result = play(cluster(2), jobs, [fault(10, 5, chip=0), fault(20, chip=1)])
    assert row(result, "a")["end_s"] == 120
    assert row(result, "b")["start_s"] == 120


def test_a_job_starts_short_of_spares_that_are_down():
    assert row(play(cluster(3), [fixed("a", 2, 10, spares=1)], [fault(0, chip=0)]))["end_s"] == 10


@pytest.mark.parametrize(
    ("second", "end", "interruptions"),
    [(107, 105 + 5 + 20 + 320, 1), (120, 120 + 5 + 20 + 320, 2)],
    ids=["while detecting", "while restarting"],
)
def test_failures_strike_during_a_save_and_during_recovery(second, end, interruptions):
    job = fixed("a", 2, 300, **checkpoint(100, 10), **recovery(5, 20))
    result = play(cluster(4), [job], [fault(105, chip=0), fault(second, chip=1)])
    assert row(result)[["end_s", "interruptions"]].tolist() == [end, interruptions]


def test_what_ends_as_a_failure_strikes_is_kept():
    job = fixed("a", 1, 200, **checkpoint(100, 10))
    assert row(play(cluster(2), [job], [fault(110, chip=0)]))["end_s"] == 210
    assert row(play(cluster(2), [job], [fault(210, chip=0)]))["interruptions"] == 0


def test_overlapping_faults_keep_a_node_out_until_the_last_ends():
    faults = [fault(10, 30, chip=0), fault(20, 50, chip=1), fault(25, 5, node=0)]
    result = play(cluster(2, node=2), [fixed("a", 2, 100)], faults)
    assert row(result)["end_s"] == 170
    assert ledger(result)["down"] == 2 * 60


@pytest.mark.parametrize(("takes_out", "chips"), [("chip", 1), ("node", 2), ("domain", 4)])
def test_what_a_dead_chip_takes_out(takes_out, chips):
    machines, jobs = cluster(8, node=2, domain=4), [fixed("a", 1, 100)]
    result = play(machines, jobs, [fault(0, 10, chip=5)], takes_out=takes_out)
    assert ledger(result)["down"] == 10 * chips


def test_a_fault_that_takes_nothing_out_only_stalls_the_job():
    result = play(cluster(2), [fixed("a", 2, 100)], [fault(10, 7, chip=0)], takes_out="nothing")
    assert row(result)[["end_s", "interruptions"]].tolist() == [107, 0]


@pytest.mark.parametrize("part", [{"nic": 1}, {"link": [0, 1]}, {"group": ["pod", 0]}])
def test_any_dead_part_stops_its_job(part):
    machines = cluster(8, node=2, domain=2, tiers=[{"name": "pod", "nodes": 2}])
    assert row(play(machines, [fixed("a", 2, 100)], [fault(30, **part)]))["end_s"] == 130


def test_slow_chips_set_the_pace_and_their_faults_multiply():
    # 20 s at full speed, 20 at 1/2, 20 at 1/4 and 20 at 1/2 make 45 s of work.
    faults = [fault(20, 40, chip=0, factor=0.5), fault(40, 40, chip=0, factor=0.5)]
    result = play(cluster(3), [fixed("a", 2, 100)], [*faults, fault(0, chip=2, factor=0.1)])
    assert row(result)["end_s"] == approx(135)
    assert ledger(result) == approx({"compute": 200, "slowdown": 70, "idle": 135})


def test_a_killed_job_is_booked_up_to_its_death():
    result = play(cluster(2, node=2), [fixed("a", 2, 4)], [fault(3, chip=0)])
    assert ledger(result) == {"lost_work": 6}
    assert row(result)[["status", "goodput"]].tolist() == ["failed", 0]
    assert "down for ever" in row(result)["reason"]


def test_goodput_counts_work_since_the_last_checkpoint():
    job = fixed("a", 1, 1000, start=50, **checkpoint(100, 10))
    result = play(cluster(1), [job], duration="200 s")
    assert row(result)[["status", "goodput"]].tolist() == ["running", approx(140 / 150)]
    assert row(result)[["end_s"]].isna().all()


@pytest.mark.parametrize(("dies", "end"), [(125, 125 + 304), (140, 140 + 202)])
def test_a_background_checkpoint_counts_once_it_is_written(dies, end):
    job = fixed("a", 1, 300, **checkpoint(100, 30, background=True, stall="2 s"))
    assert row(play(cluster(2), [job], [fault(dies, chip=0)]))["end_s"] == end


def test_a_background_save_waits_for_the_one_before():
    result = play(cluster(1), [fixed("a", 1, 100, **checkpoint(10, 25, background=True))])
    assert times(result, "checkpoint") == [35, 60, 85]
    assert row(result)["end_s"] == 100


def test_saves_and_loads_share_the_storage():
    # Both save from 100 at 1 GB/s each; a is done at 110, and b's other 20 GB take 10 s.
    machines = cluster(3, storage={"write_bandwidth": "2 GB/s", "read_bandwidth": "5 GB/s"})
    jobs = [
        fixed(name, 1, 200, checkpoint={"interval": "100 s", "save": "auto", "size": size})
        | {"recovery": {"restart": "auto"}}
        for name, size in (("a", "10 GB"), ("b", "30 GB"))
    ]
    result = play(machines, jobs, [fault(150, chip=1)])
    assert times(result, "checkpoint") == approx([110, 120])
    assert result.jobs["end_s"].tolist() == approx([210, 150 + 6 + 100])


def test_a_model_saves_fourteen_bytes_a_parameter():
    machines = cluster(2, storage={"write_bandwidth": "1 GB/s"})
    job = training("a", 2, steps=5, checkpoint={"interval": "1 h", "save": "auto"})
    found = row(play(machines, [job]))
    assert found["checkpoint_save_s"] == approx(found["parameters"] * 14 / 1e9)


def test_an_elastic_job_shrinks_and_grows_back_at_a_checkpoint():
    # 50 s of work by 50. From 60 at 3/4 speed: the checkpoint is due at 110, with 87.5 s done.
    job = fixed("a", 4, 150, **checkpoint(100, 10), **recovery(4, 6, policy="elastic"))
    result = play(cluster(4), [job], [fault(50, 20, chip=0)])
    assert times(result, "grow") == [120]
    assert row(result)["end_s"] == approx(120 + 62.5)
    assert "lost_work" not in ledger(result)
    assert ledger(result)["spare"] == 50


def test_an_elastic_job_uses_its_spares_first():
    job = fixed("a", 2, 100, spares=1, **recovery(policy="elastic"))
    result = play(cluster(3), [job], [fault(10, chip=0), fault(50, chip=1)])
    assert row(result)["end_s"] == approx(150)


def test_a_training_job_checkpoints_between_steps():
    machines, job = cluster(2), training("a", 2)
    step = step_s(machines, job)
    result = play(machines, [job | {"steps": 9} | checkpoint(2.5 * step, 1)])
    assert times(result, "checkpoint") == approx([3 * step + 1, 6 * step + 2])
    assert row(result)[["end_s", "steps_done"]].tolist() == approx([9 * step + 2, 9])
    assert row(result)["step_time_s"] == approx(step)
    assert result.steps["steps"].tolist() == [3, 3, 3]


def test_tokens_are_rounded_up_to_steps():
    assert row(play(cluster(2), [training("a", 2, tokens=4096 * 7 + 1)]))["steps_done"] == 8


def test_elastic_training_loses_one_step_and_the_fullest_replica_sets_the_pace():
    machines, job = cluster(4), training("a", 4)
    step = step_s(machines, job)
    shrunk = step_s(machines, training("a", 3, global_batch=9))  # 8 sequences on 3 replicas
    job |= {"steps": 10} | recovery(1, 2, policy="elastic")
    result = play(machines, [job], [fault(4.5 * step, chip=2)])
    # A step that is not replayed has its calls' times rounded to 0.2% of it.
    assert row(result)["end_s"] - 4.5 * step - 3 == pytest.approx(6 * shrunk, rel=2e-3)
    assert ledger(result)["lost_work"] == approx(4 * step / 2)


def test_a_tensor_parallel_group_is_replaced_inside_one_domain():
    # The free nodes are in two domains, so the job waits although there are enough chips.
    machines = cluster(12, node=2, domain=4)
    jobs = [
        training("a", 4, parallel={"tp": 4}),
        fixed("b", 4, 1000, placement=[4, 5, 8, 9]),
    ]
    result = play(machines, jobs, [fault(10, 90, chip=0)], duration="200 s")
    assert times(result, "resume") == [100]
    jobs[1] = fixed("b", 4, 1000, placement=[4, 5, 6, 7])
    assert times(play(machines, jobs, [fault(10, 90, chip=0)], duration="200 s"), "resume") == [10]


def test_an_elastic_job_does_not_shrink_past_its_memory():
    job = training("a", 4, parallel={"zero": 3}, **recovery(policy="elastic"))
    needs = sim.run({"cluster": cluster(4), "jobs": [job]}).jobs["memory_bytes"][0]
    machines = cluster(4, chip=cluster(4)["chip"] | {"memory": needs * 1.01})
    result = play(machines, [job], [fault(1, 5, chip=0)], duration="10 s")
    assert times(result, "resume") == [6]


@pytest.mark.parametrize(("threshold", "end"), [(0.4, 10 + 2 * 90), (0.8, 10 + 4 + 3 + 5 + 88)])
def test_a_straggler_is_evicted_past_a_threshold(threshold, end):
    job = fixed("a", 2, 100, **checkpoint(1000, 3), **recovery(4, 5, evict_below=threshold))
    result = play(cluster(3), [job], [fault(10, chip=0, factor=0.5)])
    assert row(result)["end_s"] == approx(end)


def test_a_straggler_stays_if_nothing_can_replace_it():
    job = fixed("a", 2, 100, **recovery(evict_below=0.8))
    assert row(play(cluster(2), [job], [fault(10, chip=0, factor=0.5)]))["end_s"] == approx(190)


def test_the_end_date_counts_from_the_start_date():
    result = play(cluster(1), [fixed("a", 1, 86400 * 31.5)], start_date="2027-03-01")
    assert str(row(result)["end_date"]) == "2027-04-01 12:00:00"


def test_jobs_that_wait_for_each_others_chips_take_turns():
    jobs = [fixed(name, 4, 1000, **checkpoint(150, 0), **recovery(restart=10)) for name in "ab"]
    result = play(cluster(8), jobs, [fault(200, chip=0), fault(200, chip=4)])
    assert result.jobs["status"].tolist() == ["finished", "finished"]
    assert result.jobs["end_s"].tolist() == [200 + 860, 200 + 2 * 860]


def test_a_job_that_names_no_size_gets_all_but_its_spares():
    job = {"name": "a", "kind": "fixed", "runtime": "100 s", "spares": 2}
    assert row(play(cluster(8), [job]))[["status", "chips"]].tolist() == ["finished", 6]
