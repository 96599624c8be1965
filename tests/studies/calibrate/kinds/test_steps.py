"""Calibration recovers constants that it was not told, and the shipped ones stay accurate."""

import numpy as np
import pandas as pd
import pytest

import sim
from sim.inputs.measurements.step_runs import read_step_runs
from sim.inputs.scenarios import catalog
from sim.inputs.scenarios.loading import load_entry
from sim.spec.software import Software
from sim.studies.calibrate.kinds import published_dispatches, published_steps, steps
from sim.studies.calibrate.kinds.step_predictor import constant_at, fitted_paths, get_constant

SYSTEM = """\
chip: {name: toy, flops: {bf16: 1 TFLOPS}, memory: 1 TB, memory_bandwidth: 1 EB/s}
scale_up: [{name: x, wiring: switch, size: 8, bandwidth: 1 EB/s}]
"""
HEADER = "layers,hidden,heads,ffn,vocab,gated,chips,seq_len,micro_batches,step_time_s\n"


def row(layers, seq_len, matmul=0.5, attention=0.25):
    """A run whose time follows from its FLOPs and two efficiencies."""
    flops = 24 * seq_len * 1024**2 / matmul + 4 * seq_len**2 * 1024 / attention
    return f"{layers},1024,8,4096,0,0,1,{seq_len},1,{3 * layers * flops / 1e12}\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "toy.yaml").write_text(SYSTEM)
    rows = [row(layers, seq_len) for layers in (2, 3, 5) for seq_len in (128, 2048, 65536)]
    (tmp_path / "runs.csv").write_text(HEADER + "".join(rows))
    return tmp_path


def test_calibrate_finds_the_efficiencies_and_writes_a_profile_that_runs(folder, cli):
    status, out, _ = cli("calibrate", "runs.csv", "--system", "toy.yaml")
    assert status == 0
    assert "mean error before" in out
    profile = load_entry("software", "ideal-calibrated.yaml")
    assert profile["matmul_efficiency"] == pytest.approx(0.5, rel=0.01)
    assert profile["attention_efficiency"] == pytest.approx(0.25, rel=0.01)

    flags = ["--system", "toy.yaml", "--software", "ideal-calibrated.yaml", "--cross-validate"]
    assert cli("validate", "runs.csv", *flags, "--out", "errors").status == 0
    errors = pd.read_csv("errors/steps-errors.csv")
    assert len(errors) == 9
    assert errors[["error", "held_out_error"]].abs().max().max() < 0.01


def test_a_held_out_model_has_no_say_in_its_own_prediction(folder):
    with (folder / "runs.csv").open("a") as file:
        file.writelines(row(7, seq_len, 0.25, 0.125) for seq_len in (128, 512, 2048, 65536) * 5)
    runs, _ = read_step_runs("runs.csv", system="toy.yaml")
    errors = steps.predict(runs, cross_validated=True)["held_out_error"][9:]
    assert list(errors) == pytest.approx([-0.5] * 20, abs=0.01)


def test_one_run_fits_one_constant_and_says_so(folder, cli):
    (folder / "runs.csv").write_text(HEADER + row(2, 128))
    out = cli("calibrate", "runs.csv", "--system", "toy.yaml", "--out", "mine.yaml").out
    assert "attention_efficiency is left at 1.0" in out
    assert "attention_efficiency" not in load_entry("software", "mine.yaml")


def test_collectives_and_steps_together_give_one_system(folder, cli):
    sizes = [2**power for power in range(20, 32)]
    rows = [f"all_reduce,8,{size},{1e-5 + size * 1.75 / 100e9}\n" for size in sizes]
    (folder / "calls.csv").write_text("op,chips,size_bytes,time_s\n" + "".join(rows))
    (folder / "toy.yaml").write_text(SYSTEM.replace("1 EB/s}]", "200 GB/s}]") + "chips: 8\n")
    assert cli("calibrate", "calls.csv", "runs.csv", "--system", "toy.yaml").status == 0
    job = {"name": "sum", "kind": "collective", "op": "all_reduce", "size": "1 GB"}
    result = sim.run({"cluster": {"system": "toy-calibrated.yaml"}, "jobs": [job]})
    assert result.jobs.time_s[0] == pytest.approx(0.0175, rel=0.03)
    assert result.scenario.cluster.software.matmul_efficiency == pytest.approx(0.5, rel=0.01)


def test_a_table_is_read_as_a_spreadsheet_saves_it(folder):
    text = "My runs\r\n\r\nModel;GPUs;Seq Len;Global batch;Flash attention;Step time (ms);"
    text += "Peak Memory Gb;Who\r\n"
    text += "Llama-2-7B;8;4096;64;FALSE;1234,5;40;me\r\n"
    (folder / "runs.csv").write_text(text, encoding="utf-16")
    (run,), notes = read_step_runs("runs.csv", system="P5")
    assert (run.step_time_s, run.job.flash_attention, run.job.model.layers) == (1.2345, False, 32)
    assert run.memory_bytes == 40e9
    assert notes == ['runs.csv: these columns were ignored: "Who".']


@pytest.mark.parametrize(
    ("rows", "flags", "says"),
    [
        ("", "--system toy.yaml", "has 0 runs"),
        (row(2, 128), "", "runs.csv:2: the run has no system"),
        ("2,1024,8,4096,0,0,1,128,1,0\n", "--system toy.yaml", "must be a time above 0"),
        ("2,1024,8,4096,0,maybe,1,128,1,1\n", "--system toy.yaml", 'runs.csv:2: gated is "maybe"'),
        ("2,1024,7,4096,0,0,1,128,1,1\n", "--system toy.yaml", "runs.csv:2: "),
        ("2,1024,8,4096,0,0,16,128,1,1\n", "--system toy.yaml", "runs.csv:2: "),
        (row(2, 128), "--system toy.yaml --out toy.yaml", "not an earlier calibration"),
        (row(2, 128), "--system toy.yaml --out no/such.yaml", "there is no folder"),
        (row(2, 128), "--system toy.yaml --ranks 8", "for collective times"),
        (row(2, 128), "--catalog", "takes nothing else"),
    ],
)
def test_bad_input_is_named(folder, cli, rows, flags, says):
    (folder / "runs.csv").write_text(HEADER + rows)
    status, _, err = cli("calibrate", "runs.csv", *flags.split())
    assert status == 2
    assert says in err
    assert (folder / "toy.yaml").read_text() == SYSTEM


@pytest.mark.parametrize("name", sorted(catalog.entries("software").keys() - {"ideal"}))
def test_a_shipped_profile_has_few_fitted_constants_and_none_at_a_bound(name):
    software = Software(**load_entry("software", name))
    paths = fitted_paths(software)
    assert len({path.rpartition(".")[2] for path in paths}) <= 8  # one may differ by generation
    for path in paths:
        assert constant_at(path).low < get_constant(software, path) < constant_at(path).high


@pytest.fixture(scope="module")
def published():
    return published_steps.shipped_runs(["training"])


def test_the_shipped_profiles_match_published_runs(published):
    smallest = {}  # one run of each model and format keeps this quick
    for run in sorted(published, key=lambda run: -run.scenario.cluster.chips):
        smallest[run.source, run.model, run.job.precision, run.job.recompute] = run
    frame = steps.predict(list(smallest.values()))
    errors = steps.error_table(frame)
    assert errors["mean_error"].mean() < 0.05
    assert errors["worst_error"].max() < 0.25
    assert set(frame["run"][~frame["fits"]]) == {"maxtext-001", "maxtext-003"}


def test_a_refit_gives_the_shipped_text():
    for path, text in published_steps.refit_profiles(["maxtext", "axlearn"]).items():
        assert text == path.read_text("utf-8")


def test_trainium2_s_public_runs_are_matched_and_lie_in_the_range():
    errors = {}
    for run in published_steps.shipped_runs(["training_trainium"]):
        own = sim.run(run.scenario).jobs.iloc[0]
        assert own["step_time_s"] == pytest.approx(run.step_time_s, rel=0.15)
        stock = sim.run(run.scenario, {"jobs.0.software": "neuron"}).jobs.iloc[0]
        assert stock["step_time_low_s"] < run.step_time_s < stock["step_time_high_s"]
        errors[run.name] = abs(stock["step_time_s"] / run.step_time_s - 1)
    assert (errors["axlearn-001"] + errors["axlearn-002"]) / 2 < 0.3


def test_a_range_from_nine_runs_holds_eight_of_them(published):
    ratios = np.array([1, 1.01, 0.98, 1.03, 0.96, 1.05, 1.06, 0.8, 2])
    assert steps.error_keys(published[:1] * 9, ratios) == {
        "errors": {"a100-80gb": {"low": 0.8, "high": 1.25, "runs": 9}},
        "expert_errors": {},
    }


def test_dispatch_kernels_are_predicted_within_a_quarter_at_the_median():
    runs = published_dispatches.validate(None).runs
    assert len(runs) == 20
    assert runs["error"].abs().median() < 0.25


def test_calibrate_writes_the_errors_of_runs_that_it_held_out(folder, cli):
    rows = [row(2, 128), row(2, 4096), row(3, 128, 0.4, 0.2), row(3, 4096, 0.4, 0.2)]
    (folder / "runs.csv").write_text(HEADER + "".join(rows))
    assert cli("calibrate", "runs.csv", "--system", "toy.yaml").status == 0
    error = load_entry("software", "ideal-calibrated.yaml")["errors"]["toy"]
    assert (error["runs"], error["high"] > 1.2) == (4, True)  # the models are 1.25 times apart


def test_a_run_of_grade_c_is_reported_and_never_fitted(folder, cli):
    rows = ["A," + row(2, 128), *["C," + row(3, 128, 0.1)] * 5]
    (folder / "runs.csv").write_text("grade," + HEADER + "".join(rows))
    assert "runs, grade C" in cli("calibrate", "runs.csv", "--system", "toy.yaml").out
    found = load_entry("software", "ideal-calibrated.yaml")["matmul_efficiency"]
    assert found == pytest.approx(0.5, rel=0.08)


def test_the_order_of_layouts_is_judged_by_rank_and_by_the_pick():
    same = dict.fromkeys(["source", "system", "model", "chips", "seq_len", "global_batch"], 1)
    times = {"step_time_s": range(10, 18), "predicted_s": [2, 1, 3, 4, 5, 6, 7, 8]}
    frame = pd.DataFrame(same | times | {"memory_bytes": 10.0, "predicted_memory_bytes": 8.0})
    (found,) = steps.ranking_table(frame).itertuples()
    assert found.rank_correlation == pytest.approx(1 - 6 * 2 / (8 * 63))  # Spearman's formula
    assert (found.pick_error, found.median_memory_error) == pytest.approx((0.1, 0.2))


@pytest.mark.parametrize(
    ("cluster", "job", "says"),
    [
        ({"system": "trn2"}, {}, "trainium2 are an extrapolation"),
        ({"system": "trn1", "chips": 8192}, {}, "had 512 chips"),
        ({"system": "trn1"}, {"parallel": {"schedule": "zero_bubble"}}, "the zero-bubble schedule"),
        ({"system": "trn1"}, {}, None),
        ({"system": "trn2"}, {"software": "ideal"}, None),
    ],
)
def test_a_result_says_what_no_measurement_validates(cluster, job, says):
    job = {"name": "job", "model": "gpt-2", "seq_len": 128, "micro_batches": 1} | job
    notes = sim.run({"cluster": cluster, "jobs": [job]}).notes
    found = [note for note in notes if "step times" in note.lower() or "fitted to no" in note]
    assert [says in note for note in found] == ([True] if says else [])
