"""Tables of step and serving times with rows that cannot be used."""

import pytest

from sim import ScenarioError
from sim.inputs.measurements.serving_runs import read_inference_runs
from sim.inputs.measurements.step_runs import read_step_runs

STEPS = "model,chips,seq_len,global_batch,step_time\n"
SERVING = "model,chips,batch,prompt_tokens,output_tokens,ttft\n"


@pytest.mark.parametrize(
    ("read", "header", "good", "odd", "said"),
    [
        (read_step_runs, STEPS, "llama-3.1-8b,64,8192,64,2", "llama-3.1-8b,8,8,8,OOM", '"OOM"'),
        (read_step_runs, STEPS, "llama-3.1-8b,64,8192,64,2", "Total,64,8192,64,2", '"Total"'),
        (read_inference_runs, SERVING, "llama-3.1-8b,16,1,8,8,2", "llama-3.1-8b,16,1,8,8,", "ttft"),
    ],
)
def test_an_odd_row_is_named_and_refused_only_alone(tmp_path, read, header, good, odd, said):
    path = tmp_path / "runs.csv"
    path.write_text(f"{header}{odd}\n{good}\n")
    (run,), (note,) = read(path, system="trn2")
    assert run.where == f"{path}:3"
    assert note.startswith(f"Left out 1 row: {path}:2: ")
    assert said in note
    path.write_text(f"{header}{odd}\n")
    with pytest.raises(ScenarioError, match=f"runs.csv:2: .*{said}"):
        read(path, system="trn2")


def test_a_mixture_s_columns_are_read_in_the_words_of_those_who_publish_them(tmp_path):
    path, run = tmp_path / "runs.csv", "qwen3-30b-a3b,64,4096,64,2,16"
    path.write_text(
        f"{STEPS[:-1]},ep,dispatcher,a2a_overlap,dispatch_precision,routing\n"
        f'{run},DeepEP,1,fp8,"dropless, real router"\n{run},alltoall,0,,forced balance\n'
        f"{run},pigeon,,,\n"
    )
    (deep, plain), (note,) = read_step_runs(path, system="p5")
    assert (deep.job.dispatch.deduplicate, deep.job.dispatch.overlap) == (True, True)
    assert (deep.job.dispatch.precision, deep.job.routing) == ("fp8", "learned")
    assert (plain.job.dispatch.deduplicate, plain.job.routing) == (False, "balanced")
    assert "alltoall or deepep" in note


def test_a_table_may_have_only_memory(tmp_path):
    path = tmp_path / "runs.csv"
    path.write_text("model,chips,seq_len,global_batch,peak_memory_gb\nllama-3.1-8b,64,8192,64,50\n")
    (run,), _ = read_step_runs(path, system="trn2")
    assert run.memory_bytes == 50e9
