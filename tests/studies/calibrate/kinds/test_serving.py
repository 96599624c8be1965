"""Fitting and validating serving times."""

import pandas as pd
import pytest

import sim
from sim.inputs.files.documents import read_document
from sim.inputs.measurements.serving_runs import read_inference_runs
from sim.studies.calibrate.kinds import serving as study

HEADER = "model,chips,batch,prompt_tokens,output_tokens,ttft (ms),tpot_s\n"


def test_published_batches_are_predicted_for_models_that_the_fit_has_not_seen():
    frame = study.predict(study.shipped_runs(), cross_validated=True)
    errors = study.error_table(frame).set_index("model").loc["all"]
    assert errors.median_held_out_tpot_error <= 0.20
    assert errors.median_held_out_ttft_error <= 0.35
    assert errors.median_tpot_error <= 0.06  # so the shipped constants are up to date


def test_calibrate_finds_the_constants_that_made_the_times(cli, tmp_path):
    true = {"memory_efficiency": 0.45, "layer_overhead": "200 us", "iteration_overhead": "4 ms"}
    true |= {"matmul_efficiency": 0.5, "attention_efficiency": 0.2}
    rows = []
    for model, chips in (("gpt-2", 1), ("llama-2-7b", 1), ("llama-2-70b", 4)):
        for batch, prompt in ((1, 128), (16, 512), (1, 16000)):
            requests = {"count": batch, "prompt_tokens": prompt, "output_tokens": 20}
            job = {"name": "j", "kind": "inference", "model": model, "requests": requests}
            job |= {"parallel": {"tp": chips}, "software": {"base": "neuron", "serving": true}}
            row = sim.run({"cluster": {"system": "trn2", "chips": chips}, "jobs": [job]}).jobs.iloc[
                0
            ]
            rows.append(f"{model},{chips},{batch},{prompt},20,{row.ttft_s * 1000},{row.tpot_s}\n")
    (table := tmp_path / "mine.csv").write_text(HEADER + "".join(rows))
    profile = tmp_path / "mine.yaml"
    assert cli("calibrate", table, "--system", "trn2", "--out", profile).status == 0
    serving = read_document(profile)["serving"]
    assert serving["memory_efficiency"] == pytest.approx(0.45, rel=0.15)
    assert serving["measured_on"] == ["trainium2"]
    cli("validate", table, "--system", "trn2", "--software", profile, "--out", tmp_path)
    errors = pd.read_csv(tmp_path / "inference-errors.csv").filter(like="error")
    assert errors.abs().max().max() < 0.1


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("gpt-2,1,1,8,8,,", "needs a ttft or a tpot"),
        ("gpt-2,1,0,8,8,5,", "batch"),
        ("gpt-2,1,1,8,1,5,0.1", "one output token"),
        ("gpt-9,1,1,8,8,5,", "no model or file"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, words):
    (path := tmp_path / "t.csv").write_text(HEADER + row)
    with pytest.raises(sim.ScenarioError, match=rf"t\.csv:2.*{words}"):
        read_inference_runs(path, system="trn2")
