import csv
import errno
import json
import os
from pathlib import Path

import pandas as pd
import paper
import pytest

import sim

PRICED = {"cluster.price_per_node_hour": 36, "expect": {"summary.chips": {"value": 8}}}


@pytest.fixture(scope="module")
def result():
    return sim.run(paper.training(), PRICED)


@pytest.mark.parametrize("changes", [{}, {"campaign": {"start_date": "2027-03-01"}}])
def test_a_result_reads_back_the_same(tmp_path, changes):
    result = sim.run(paper.training(), PRICED | {"jobs.0.steps": 2} | changes)
    read = sim.load_result(result.save(tmp_path / "new" / "out"))
    assert (read.scenario, read.summary, read.notes) == (
        result.scenario,
        result.summary,
        result.notes,
    )
    assert str(read) == str(result)
    for name, table in result.tables.items():
        pd.testing.assert_frame_equal(read.tables[name], table)
    again = sim.run(tmp_path / "new" / "out")
    pd.testing.assert_frame_equal(again.jobs, result.jobs)


def test_saving_again_replaces_the_result_and_keeps_other_files(result, tmp_path):
    result.save(tmp_path, csv=True)
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "report.html").write_text("stale")
    sim.run(paper.ring(name="second")).save(tmp_path)
    assert sim.load_result(tmp_path).summary["name"] == "second"
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert not [*tmp_path.glob("*.csv"), *tmp_path.glob("*.html")]


@pytest.mark.parametrize("name", ["thesis.txt", "result.json", ".git"])
def test_a_folder_that_is_not_a_result_is_left_alone(result, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(sim.ScenarioError, match="left alone"):
        result.save(tmp_path)
    with pytest.raises(sim.ScenarioError, match="not a saved result"):
        sim.load_result(tmp_path)
    assert os.listdir(tmp_path) == [name]


@pytest.mark.parametrize("step", ["write_text", "rename"])
def test_an_interrupted_save_leaves_the_earlier_result(result, tmp_path, monkeypatch, step):
    result.save(tmp_path / "out")
    real = getattr(Path, step)

    def interrupted(path, *arguments, **keys):
        if "new" in (path.name, path.parent.name):
            raise KeyboardInterrupt
        return real(path, *arguments, **keys)

    monkeypatch.setattr(Path, step, interrupted)
    with pytest.raises(KeyboardInterrupt):
        sim.run(paper.ring(name="second")).save(tmp_path / "out")
    assert sim.load_result(tmp_path / "out").summary == result.summary
    assert os.listdir(tmp_path) == ["out"]


def test_a_newer_format_is_neither_read_nor_replaced(result, tmp_path):
    manifest = result.save(tmp_path) / "result.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 2}))
    for action in (sim.load_result, result.save):
        with pytest.raises(sim.ScenarioError, match=r"format version 2.*newer ultrasim"):
            action(tmp_path)


@pytest.mark.parametrize("name", ["jobs.parquet", "scenario.json"])
def test_a_damaged_file_is_named(result, tmp_path, name):
    path = result.save(tmp_path) / name
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(sim.ScenarioError, match=f"{name} is .*damaged"):
        sim.load_result(tmp_path)


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\tx"])
def test_a_spreadsheet_would_run_no_cell(tmp_path, name):
    sim.run(paper.ring(), {"jobs.0.name": name}).save(tmp_path, csv=True)
    with open(tmp_path / "jobs.csv", newline="") as file:
        assert next(csv.DictReader(file))["name"] == f"'{name}"
    assert sim.load_result(tmp_path).jobs["name"][0] == name


@pytest.mark.parametrize(
    "command", ["run ring.yaml --out new", "sweep ring.yaml --workers 1 --out new", "report old"]
)
def test_a_full_disk_is_reported_with_the_folder(result, cli, tmp_path, monkeypatch, command):
    def full(*arguments, **keys):
        raise OSError(errno.ENOSPC, "a write that fails names no file")

    monkeypatch.chdir(tmp_path)
    paper.write(tmp_path / "ring.yaml", paper.ring())
    result.save("old")
    monkeypatch.setattr(Path, "write_text", full)
    status, _, err = cli(*command.split())
    assert status == 2
    assert err.splitlines()[-1].startswith(f"cannot write {command.split()[-1]}")
    assert "No space left on device. Free some space" in err
    assert not list(tmp_path.rglob(".*"))
