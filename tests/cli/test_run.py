import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import paper
import pytest

import sim
from sim.inputs.files.documents import parse_document
from sim.inputs.files.tree import Place

COMMAND = [sys.executable, "-m", "sim"]


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_ring(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paper.write(tmp_path / "ring.yaml", paper.ring())


def test_the_summary_gives_the_answer(cli):
    status, out, err = cli("run", "ring.yaml")
    assert (status, err) == (0, "")
    assert "17.5 ms" in out
    assert "100 GB/s" in out


def test_json_is_all_that_is_printed_and_has_null_for_what_is_missing(cli):
    changes = ["--set", "cluster.scale_up.bus.bandwidth=50 GB/s", "--set", "name=slow"]
    ended = cli("run", "ring.yaml", "--json", "--out", "out", *changes)
    answer = json.loads(ended.out, parse_constant=pytest.fail)
    assert list(answer) == ["summary", "jobs", "notes"]
    assert answer["jobs"][0]["time_s"] == pytest.approx(0.035)
    assert answer["jobs"][0]["mfu"] is None
    assert (answer["summary"]["name"], answer["summary"]["cost_usd"]) == ("slow", None)
    assert sim.load_result("out").summary == answer["summary"]


def test_a_miss_is_status_1_with_the_value_the_bound_and_the_line(cli, tmp_path):
    (tmp_path / "tight.yaml").write_text(
        "extends: ring.yaml\nexpect:\n  summary.chips: {value: 8}\n  jobs.sum.time_s: {max: 10 ms}"
    )
    status, _, err = cli("run", "tight.yaml")
    assert status == 1
    assert err == "tight.yaml:4: jobs.sum.time_s is 0.0175 (17.5 ms); expected at most 10 ms\n"


def test_a_failed_job_is_status_1(cli):
    status, _, err = cli("run", "ring.yaml", "--set", "faults=[{chip: 3}]")
    assert status == 1
    assert 'job "sum" failed' in err


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", "ranier"], 'Did you mean "rainier"'),
        (["run", "gone.yaml"], "no file gone.yaml"),
        (["run", "."], "is a folder"),
        (["run", "ring.yaml", "--set", "seed"], "write it like"),
        (["run", "ring.yaml", "--set", "name=run #2"], "Quote the value"),
        (["run", "ring.yaml", "--set", "sed=1"], '--set sed: unknown key "sed"'),
        (["run", "ring.yaml", "--set", "seed=[1"], "--set seed: not valid YAML"),
        (["run", "ring.yaml", "--csv"], "--out"),
        (["run", "ring.yaml", "--out", "ring.yaml"], "is a file"),
        (["run", "ring.yaml", "--out", "ring.yaml/out"], "cannot write"),
        (["run", "ring.yaml", "--bogus"], "--bogus"),
        (["show", "trainum2"], 'Did you mean "trainium2"'),
        (["list", "sytems"], 'Did you mean "systems"'),
    ],
)
def test_bad_input_is_status_2_and_a_message(cli, arguments, said):
    status, _, err = cli(*arguments)
    assert status == 2
    assert said in err


def test_an_error_found_while_simulating_has_its_line(cli, tmp_path):
    (tmp_path / "job.yaml").write_text(
        "cluster: {system: trn2, chips: 16}\njobs:\n- name: a\n  model: gpt-2\n  seq_len: 8\n"
        "  global_batch: 48\n  parallel: {tp: 2, dp: 3}\n"
    )
    status, out, err = cli("run", "job.yaml")
    assert (status, out) == (2, "")
    assert err.startswith("job.yaml:7: ")


def test_names_stay_text_in_the_terminal(cli):
    out = cli("run", "ring.yaml", "--set", r'jobs.0.name="[red]a\e[2J"').out
    assert r"[red]a\x1b[2J" in out


def test_list_and_show(cli):
    listed = cli("list").out
    assert all(name in listed for name in ("rainier", "trn2-ultraserver", "llama-3.1-405b"))
    assert "llama" not in cli("list", "systems").out

    shown = parse_document(cli("show", "Trn2-UltraServer").out, Place("shown"))
    assert "basis" in shown["sources"]["scale_up"]
    copied = sim.load(paper.ring(cluster=shown)).cluster
    named = sim.load(paper.ring(cluster={"system": "trn2-ultraserver"})).cluster
    assert copied == named.model_copy(update={"system": None})

    assert cli("show", "rainier").out.count("\n---\n") == 1
    assert "jobs" not in cli("show", "rainier", "--kind", "system").out.split()


def test_schema_and_version(cli):
    assert "extends" in json.loads(cli("schema").out)["properties"]
    assert cli("--version").out == f"ultrasim {sim.__version__}\n"


def test_help_and_the_plugin_import_nothing_heavy():
    code = "import sys, sim.pytest_plugin; print(*sys.modules, end='|');"
    code += "import sim.cli.main as m; m.application(); print(*sys.modules)"
    out = subprocess.check_output([sys.executable, "-c", code], text=True)
    plugin, command = (set(part.split()) for part in out.split("|"))
    assert {name for name in plugin if name.startswith("sim.")} == {
        "sim.pytest_plugin",
        "sim.version",
    }
    assert not command & {"pandas", "numpy", "matplotlib", "scipy", "networkx"}


def test_a_closed_pipe_is_quiet_and_the_result_is_saved():
    reader, writer = os.pipe()
    os.close(reader)
    ran = subprocess.run(
        [*COMMAND, "run", "ring.yaml", "--out", "out"], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (ran.returncode, ran.stderr) == (0, b"")
    assert len(sim.load_result("out").jobs) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of files as Linux does")
def test_a_full_disk_leaves_the_earlier_result_whole(tmp_path):
    import resource

    sim.run("ring.yaml").save("out")
    ran = subprocess.run(
        [*COMMAND, "run", "ring.yaml", "--out", "out", "--set", "name=second"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert ran.returncode == 2
    assert ran.stderr.startswith("cannot write")
    assert "17.5 ms" in ran.stdout
    assert sim.load_result("out").summary["name"] == "ring"
    assert sorted(os.listdir(tmp_path)) == ["out", "ring.yaml"]


def test_ctrl_c_is_quiet(cli, monkeypatch):
    monkeypatch.setattr("sim.api.run", lambda *_, **__: signal.raise_signal(signal.SIGINT))
    status, out, err = cli("run", "ring.yaml", "--out", "out")
    assert (status, out, err.strip()) == (130, "", "")
    assert not os.path.exists("out")


@pytest.mark.parametrize("on_terminal", [True, False])
def test_long_work_shows_its_progress_on_stderr(cli, monkeypatch, on_terminal):
    monkeypatch.setattr("sim.cli.terminal._QUIET_S", 0)
    monkeypatch.setattr("sim.cli.terminal._LOG_EVERY_S", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: on_terminal)
    status, out, err = cli("sweep", "ring.yaml", "--vary", "seed=0,1", "--workers=1", "--out=out")
    assert status == 0
    assert "of 2 points" in err
    assert "of 2 points" not in out


@pytest.mark.parametrize(
    ("command", "length", "warnings"),
    [
        (["run"], "steps: 101", 1),
        (["run"], "tokens: 1616", 1),  # two replicas of one sequence of 8 tokens
        (["run"], "tokens: 1600", 0),
        (["run", "--set", "campaign={}"], "steps: 101", 0),
        (["sweep", "--vary", "seed=0,1", "--workers", "1", "--out", "out"], "steps: 101", 1),
    ],
)
def test_a_replay_of_many_steps_runs_but_points_to_a_campaign(cli, command, length, warnings):
    model = "{layers: 1, hidden: 64, heads: 1, ffn: 64, vocab: 64}"
    job = f"{{name: long, model: {model}, seq_len: 8, micro_batches: 1, {length}}}"
    Path("long.yaml").write_text(f"cluster: {{system: trn2, chips: 2}}\njobs: [{job}]")
    status, _, err = cli(*command, "long.yaml")
    assert status == 0
    assert err.count("about 101 steps") == err.count("`campaign: {}`") == warnings
