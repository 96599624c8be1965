import os
import signal
import socket
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import paper
import pytest

import sim
from sim.studies.sweep import runner, workers

SIZES = {"jobs.sum.size": ["1 GB", "2 GB", "heavy"], "cluster.chips": [4, 8]}
# A ring sends 2(n - 1)/n of the buffer through a port of 100 GB/s.
TIMES = [0.015, 0.0175, 0.030, 0.035]


def same(one, other):
    pd.testing.assert_frame_equal(*(t.drop(columns="summary.wall_s") for t in (one, other)))


@pytest.fixture(scope="module")
def table():
    return sim.sweep(paper.ring(), SIZES, workers=1)


def test_one_row_for_each_point_in_order_and_a_refused_point_is_a_row(table):
    assert list(table.columns[:3]) == ["jobs.sum.size", "cluster.chips", "name"]
    assert table["time_s"][:4].tolist() == pytest.approx(TIMES)
    assert table["summary.chips"][:4].tolist() == [4, 8, 4, 8]
    assert table["error"][:4].tolist() == [""] * 4
    assert table["error"][4:].str.contains("is not a size").all()


def forecast(**where):
    """Its tables, but for the time that each draw took."""
    scenario = paper.training(
        variation="2%", uncertain={"cluster.pue": [1, 2], "jobs.0.steps": {"min": 1, "max": 3}}
    )
    found = sim.forecast(scenario, {"cluster.software": "nemo"}, draws=4, **where)
    tables = found.draws.drop(columns="summary.wall_s"), found.quantiles, found.sensitivity
    return [table.to_csv() for table in tables], found.notes


def test_the_table_is_the_same_wherever_it_runs(table):
    assert forecast(workers=2) == forecast(workers=1)
    with ThreadPoolExecutor(2) as executor:
        same(sim.sweep(paper.ring(), SIZES, executor=executor), table)


def test_dask_workers_need_no_file_and_one_may_die(table, tmp_path):
    distributed = pytest.importorskip("distributed")
    system = paper.write(tmp_path / "system.yaml", paper.cluster())
    scenario = sim.load(paper.ring(cluster={"system": system}))
    system.unlink()
    local = {"host": "127.0.0.1", "processes": True, "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        same(sim.sweep(scenario, SIZES, scheduler=cluster.scheduler_address), table)
        assert forecast(executor=client) == forecast(workers=1)
        victims = list(client.run(os.getpid).values())[:1]

        def kill_one(what, share):
            while victims:
                os.kill(victims.pop(), signal.SIGKILL)

        same(sim.sweep(scenario, SIZES, executor=client, progress=kill_one), table)


def test_an_unreachable_scheduler(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("sim.studies.sweep.workers.CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(sim.ScenarioError, match=f"cannot reach a Dask scheduler at {address}"):
            sim.sweep(paper.ring(), SIZES, scheduler=address)


def test_cases_are_crossed_with_the_grid_and_bring_their_expectations():
    cases = [
        {"name": "small", "set": {"cluster.chips": 4}},
        {"name": "full", "expect": {"jobs.sum.time_s": {"max": "20 ms"}}},
    ]
    expect = {"jobs.sum.time_s": {"min": "16 ms"}}
    scenario = paper.ring(cases=cases, expect=expect, sweep={"jobs.sum.size": ["1 GB", "2 GB"]})
    table = sim.sweep(scenario, workers=1)
    assert table["case"].tolist() == ["small", "small", "full", "full"]
    assert table["time_s"].tolist() == pytest.approx([0.015, 0.030, 0.0175, 0.035])
    assert (table["missed"] != "").tolist() == [True, False, False, True]
    assert len(sim.sweep(scenario, {"jobs.sum.size": ["1 MB"]}, workers=1)) == 2


@pytest.mark.parametrize(
    ("vary", "keys", "said"),
    [
        ({"cluster.chps": [4, 8]}, {}, 'Did you mean "chips"'),
        ({"seed": 3}, {}, "list of values"),
        ({"seed": "01"}, {}, "list of values"),
        ({"seed": []}, {}, "empty"),
        ({"name": ["a"]}, {}, "cannot be varied"),
        ({}, {"workers": 0}, "from 1 to"),
        ({}, {"workers": 2, "scheduler": "x"}, "only one"),
    ],
)
def test_bad_sweeps(vary, keys, said):
    with pytest.raises(sim.ScenarioError, match=said):
        sim.sweep(paper.ring(), vary, **keys)


def test_a_dead_worker_loses_only_a_task_that_kills_it_every_time(tmp_path):
    def square(n):
        if n == 3 or (n == 1 and not (tmp_path / "died").exists()):
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return n * n

    results = sorted(workers.in_processes(square, range(6), 2))
    assert results == [(0, 0), (1, 1), (2, 4), (3, None), (4, 16), (5, 25)]


def test_a_point_that_kills_its_worker_is_a_row(monkeypatch):
    def second_dies(function, tasks, count):
        return ((task, None if task.number == 1 else function(task)) for task in tasks)

    monkeypatch.setattr(workers, "in_processes", second_dies)
    table = sim.sweep(paper.ring(), {"seed": range(3)}, workers=2)
    assert table["error"].str.contains("worker died").tolist() == [False, True, False]
    assert table["time_s"].dropna().tolist() == pytest.approx([0.0175] * 2)


UNGUARDED = """
import sim
def twice(op, group):
    ranks = list(range(group.size))
    return [sim.Phase(ranks, ranks[1:] + ranks[:1], 2.0)]
sim.add_algorithm("twice", twice)
print(*sim.sweep("ring.yaml", {"jobs.sum.algorithm": ["ring", "twice"]}, workers=2)["time_s"])
"""


def test_a_script_needs_no_main_guard_and_its_algorithms_reach_the_workers(tmp_path):
    paper.write(tmp_path / "ring.yaml", paper.ring())
    (script := tmp_path / "script.py").write_text(UNGUARDED)
    ran = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, timeout=120)
    assert ran.stderr == b""
    assert list(map(float, ran.stdout.split())) == pytest.approx([0.0175, 2 * 1e9 / 100e9])


KILLED = """
import os, signal, sim
def progress(what, share):
    if share >= 0.5:
        os.kill(os.getpid(), signal.{})
sim.sweep("ring.yaml", {{"seed": range(6)}}, workers=2, out="out", progress=progress)
"""


@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT"])
def test_a_killed_sweep_resumes_and_leaves_no_worker(monkeypatch, tmp_path, how):
    monkeypatch.chdir(tmp_path)
    paper.write(tmp_path / "ring.yaml", paper.ring())
    # The pipes close only once every worker that inherited them has ended.
    killed = subprocess.run(
        [sys.executable, "-c", KILLED.format(how)], capture_output=True, timeout=120
    )
    assert killed.returncode == -getattr(signal, how)

    ran = []
    monkeypatch.setattr(runner, "run_loaded", lambda given, _: ran.append(1) or sim.run(given))
    table = sim.sweep("ring.yaml", {"seed": range(6)}, workers=1, out="out")
    assert len(ran) == 3
    assert table["time_s"].tolist() == pytest.approx([0.0175] * 6)
    pd.testing.assert_frame_equal(sim.sweep("ring.yaml", {"seed": range(6)}, out="out"), table)

    paper.write(tmp_path / "ring.yaml", paper.ring(cluster=paper.cluster(chips=4)))
    with pytest.warns(UserWarning, match="other rows"):
        changed = sim.sweep("ring.yaml", {"seed": [0]}, out="out")
    assert changed["time_s"].tolist() == pytest.approx([0.015])


def test_two_sweeps_into_one_folder_keep_each_other_s_rows_and_say_so(tmp_path):
    def sweep(*sizes, **keys):
        return sim.sweep(paper.ring(), {"jobs.sum.size": sizes}, workers=1, out=tmp_path, **keys)

    def kept():
        tables = map(pd.read_parquet, (tmp_path / "tables").iterdir())
        return sorted(table["jobs.sum.size"].tolist() for table in tables)

    with pytest.warns(
        UserWarning, match=r"other rows, which are kept in .*tables.sweep-\w+.parquet"
    ):
        sweep("1 GB", progress=lambda *_: sweep("2 GB"))  # one ends while the other is under way
    assert kept() == [["1 GB"], ["2 GB"]]
    with warnings.catch_warnings(action="error"):
        sweep("1 GB", "2 GB", "3 GB")
    assert kept() == [["1 GB", "2 GB", "3 GB"]]


def test_a_campaign_s_printed_table_has_the_end_date_and_the_cost(cli, tmp_path):
    campaign = {"start_date": "2027-03-01", "duration": "3 d"}
    file = paper.write(tmp_path / "a.yaml", paper.fixed(campaign=campaign))
    vary = ["--vary", "jobs.a.runtime=50 h,4 d", "--workers", 1]
    rows = cli("sweep", file, *vary, "--out", tmp_path / "out").out.splitlines()
    assert rows[1].split()[:6] == ["50", "h", "2.08", "d", "2027-03-03", "$500"]
    assert rows[2].split()[:6] == ["4", "d", "never", "ends", "-", "-"]


def test_intervals_are_students():
    table = pd.DataFrame(
        {
            "seed": [0, 1, 2, 3, 4, 0, 1],
            "tiers": [[1]] * 5 + [[2]] * 2,
            "name": "a",
            "goodput": [1.0, 2, 3, 4, 5, 7, None],
            "error": [""] * 6 + ["refused"],
        }
    )
    means = sim.intervals(table)
    assert means["seeds"].tolist() == [5, 1]
    assert means["goodput"].tolist() == [3, 7]
    # With 4 degrees of freedom, t is 2.776 at 95% and 2.132 at 90%; the standard error is √0.5.
    assert means["goodput.high"][0] == pytest.approx(3 + 2.776 * 0.5**0.5, abs=1e-3)
    low = sim.intervals(table, "goodput", confidence=0.9)["goodput.low"]
    assert low[0] == pytest.approx(3 - 2.132 * 0.5**0.5, abs=1e-3)
    assert pd.isna(low[1])


def test_rounding_makes_no_interval():
    table = pd.DataFrame({"seed": [0, 1], "name": "a", "end_s": [0.3, 0.1 + 0.2], "error": ""})
    means = sim.intervals(table)
    assert means["end_s.low"][0] == means["end_s.high"][0]


def test_the_command(cli, tmp_path):
    ring, out = paper.write(tmp_path / "ring.yaml", paper.ring()), tmp_path / "out"
    sweep = ["sweep", ring, "--workers", 1, "--out", out]
    ended = cli(*sweep, "--vary", "jobs.sum.size=1 GB,4096,=x", "--vary", "seed=0..2")
    assert ended.status == 0
    assert "17.5 ms ± 0 s" in ended.out
    assert "3 points refused" in ended.err
    assert len(pd.read_parquet(out / "sweep.parquet")) == 9
    assert pd.read_csv(out / "sweep.csv")["jobs.sum.size"].iloc[-1] == "'=x"
    assert pd.read_csv(out / "intervals.csv")["seeds"].tolist() == [3, 3]

    ended = cli(*sweep, "--set", "expect.summary.chips.max=4")
    assert ended.status == 1
    assert "had other rows" in ended.err
    assert not (out / "intervals.csv").exists()
    assert cli(*sweep, "--vary", "seed=a,b").status == 2
    assert "left alone" in cli("sweep", ring, "--out", tmp_path).err
