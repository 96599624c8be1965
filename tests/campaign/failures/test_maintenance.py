"""Planned maintenance, on paper."""

import numpy as np
import pytest
from campaign.toys import (
    checkpoint,
    cluster,
    fixed,
    in_order,
    ledger,
    play,
    recovery,
    row,
    step_s,
    times,
    training,
    window,
)

import sim
from sim.campaign.scheduler.backfill import Backfill

approx = pytest.approx
BACKFILL = {"policy": "backfill"}
SAVES = checkpoint(1000, 4) | recovery(detect=30, restart=6)


@pytest.mark.parametrize("policy", [None, in_order])
def test_a_job_saves_just_in_time_and_is_not_interrupted(policy):
    windows = [window(50, 20, chip=0)]
    result = play(cluster(2), [fixed("a", 2, 100, **SAVES)], maintenance=windows, policy=policy)
    assert row(result)[["end_s", "interruptions"]].tolist() == [100 + 4 + 20 + 6, 0]
    assert times(result, "checkpoint") == times(result, "drain") == [50]
    assert ledger(result) == {
        "compute": 200,
        "checkpoint": 8,
        "waiting": 20,
        "down": 20,
        "restart": 12,
    }
    assert result.summary["failures"] == 0


def test_it_recurs_and_a_job_that_has_moved_away_is_left_alone():
    result = play(
        cluster(2), [fixed("a", 1, 200, **SAVES)], maintenance=[window(50, 20, 60, chip=0)]
    )
    assert times(result, "maintenance") == [50, 110, 170]
    assert row(result)["end_s"] == 210


def test_a_job_with_no_checkpoints_starts_again():
    job = fixed("a", 1, 100, **recovery(detect=30, restart=6))
    result = play(cluster(2), [job], maintenance=[window(50, 20, chip=0)])
    assert row(result)[["end_s", "interruptions"]].tolist() == [156, 0]


@pytest.mark.parametrize(("runtime", "saves"), [(48, []), (50, []), (51, [50])])
def test_a_job_that_ends_in_time_does_not_save(runtime, saves):
    job = fixed("a", 1, runtime, **checkpoint(47, 4))
    assert (
        times(play(cluster(2), [job], maintenance=[window(50, 9, chip=0)]), "checkpoint") == saves
    )


def test_it_saves_at_the_quickest_level_that_outlasts_the_window():
    machines = cluster(4, tiers=[{"name": "pod", "nodes": 2}])
    levels = [checkpoint(999, 1, survives="node")["checkpoint"], checkpoint(999, 10)["checkpoint"]]
    for part, end in (({"chip": 0}, 101), ({"group": ["pod", 0]}, 110)):
        job, windows = fixed("a", 2, 100, checkpoint=levels), [window(50, 20, **part)]
        assert row(play(machines, [job], maintenance=windows))["end_s"] == end


def test_training_saves_after_its_last_whole_step():
    machines, job = cluster(3), training("a", 2, steps=10)
    step = step_s(machines, job | {"steps": 1})
    windows = [window(5.5 * step, 9, chip=0)]
    result = play(machines, [job | checkpoint(99, step)], maintenance=windows)
    assert result.steps["steps"].tolist() == [4, 6]
    assert "lost_work" not in ledger(result)


@pytest.mark.parametrize(
    ("keys", "end"),
    [({"policy": "elastic"}, 100 + 6 + 14 / 2), ({"policy": "replica", "groups": 2}, 100 + 26 / 2)],
)
def test_a_flexible_job_goes_on_without_the_part(keys, end):
    job = fixed("a", 2, 100, **recovery(detect=30, restart=6, **keys))
    result = play(cluster(2), [job], maintenance=[window(50, 20, chip=0)])
    assert row(result)[["end_s", "interruptions"]].tolist() == approx([end, 0])


@pytest.mark.parametrize(("saves", "end"), [({}, 170), (checkpoint(999, 4), 124)])
def test_a_flexible_job_that_is_drained_whole_needs_its_checkpoint(saves, end):
    job = fixed("a", 2, 100, **recovery(policy="elastic"), **saves)
    result = play(cluster(2, node=2), [job], maintenance=[window(50, 20, node=0)])
    assert row(result)["end_s"] == end


def test_backfill_holds_back_a_job_that_would_be_lost_and_fills_the_gap():
    jobs = [fixed("a", 2, 80), fixed("b", 1, 60), fixed("c", 1, 50), fixed("d", 1, 20)]
    result = play(
        cluster(2, node=2), jobs, scheduler=BACKFILL, maintenance=[window(50, 20, node=0)]
    )
    assert result.jobs["start_s"].tolist() == [70, 150, 0, 0]


def test_backfill_puts_a_long_job_on_other_chips():
    jobs = [fixed("a", 1, 80), fixed("b", 1, 40)]
    result = play(cluster(2), jobs, scheduler=BACKFILL, maintenance=[window(50, 20, chip=0)])
    assert result.jobs["end_s"].tolist() == [80, 40]


def test_the_heads_reservation_moves_past_a_window():
    # b cannot run from 40, when a ends, but only from 70. So c has time.
    jobs = [fixed("a", 1, 40), fixed("b", 2, 30), fixed("c", 1, 65)]
    result = play(cluster(2), jobs, scheduler=BACKFILL, maintenance=[window(50, 20, chip=0)])
    assert result.jobs["start_s"].tolist() == [0, 70, 0]


def test_a_job_starts_anyway_if_it_loses_nothing_or_no_gap_is_long_enough(monkeypatch):
    monkeypatch.setattr("sim.campaign.limits.MAX_SETBACKS", 20)
    keys = {"scheduler": BACKFILL, "maintenance": [window(50, 20, 100, chip=0)]}
    assert row(play(cluster(1), [fixed("a", 1, 70, **checkpoint(999, 0))], **keys))["end_s"] == 90
    doomed = row(play(cluster(1), [fixed("a", 1, 90)], **keys))
    assert (doomed["start_s"], doomed["status"]) == (0, "failed")
    assert "maintenance stops it" in doomed["reason"]


@pytest.mark.parametrize("seed", range(8))
def test_backfill_never_delays_the_head_of_the_queue(seed, monkeypatch):
    """It starts when it would have, had no job jumped ahead from the time that it became head."""
    rng = np.random.default_rng(seed)
    sizes, runtimes, starts = rng.integers(1, [9, 40, 100], (12, 3)).T.tolist()
    jobs = list(map(fixed, map(str, range(12)), sizes, runtimes, sorted(starts)))
    windows = [
        window(int(rng.integers(90)), 15, 100, node=node)
        for node in rng.integers(4, size=2).tolist()
    ]
    keys = {"scheduler": BACKFILL, "maintenance": windows, "duration": "900 s"}
    real = play(cluster(8, node=2), jobs, **keys).jobs.set_index("name")["start_s"]
    fill_behind = Backfill._fill_behind
    for name in real.index[2::3]:
        monkeypatch.setattr(
            Backfill,
            "_fill_behind",
            lambda x, head, name=name: head.name == name or fill_behind(x, head),
        )
        assert not real[name] > row(play(cluster(8, node=2), jobs, **keys), name)["start_s"]


def test_a_window_may_start_on_a_date():
    windows = [{"chip": 0, "start": "2027-03-02", "duration": "1 h"}]
    result = play(cluster(1), [], maintenance=windows, start_date="2027-03-01", duration="2 d")
    assert times(result, "maintenance") == [86400]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (window(0, 7200, 3600, chip=0), "every: it would never end: `every` is 1 h"),
        (window(0, 1, group=["pod", 0]), 'maintenance.0.group: the cluster has no tier "pod"'),
        (window(0, 1e-3, 2e-3, chip=0), "43,200,000 windows"),
        ({"chip": 0}, "`duration` is missing"),
    ],
)
def test_refusals(entry, words):
    with pytest.raises(sim.ScenarioError, match=words):
        play(cluster(1), [], maintenance=[entry], duration="1 d")
