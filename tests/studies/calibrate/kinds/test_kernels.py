"""Kernel times give back the constants that they were made from."""

import pandas as pd
import pytest

import sim
from sim.inputs.measurements.kernel_runs import read_kernel_runs
from sim.inputs.scenarios.loading import load_entry
from sim.studies.calibrate.kinds import kernels

SYSTEM = """\
chip: {name: toy, flops: {bf16: 400 TFLOPS}, memory: 1 TB, memory_bandwidth: 4 TB/s}
library: {cores_as_ranks: 4}
"""
HEADER = "op,m,k,n,heads,seq_len,size,busy_ranks,time_s\n"
LAUNCH_S = 20e-6


def product(side, efficiency=0.6, busy=4):
    """A rank has 100 TFLOPS."""
    return f"gemm,{side},{side},{side},,,,{busy},{LAUNCH_S + 2 * side**3 / 1e14 / efficiency}\n"


ROWS = [product(side) for side in (1024, 1536, 2048, 4096, 8192)]
ROWS += [
    # Two products of seq_len² × 128 a head, at 30% of 100 TFLOPS.
    f"attention,,,,16,8192,,4,{LAUNCH_S + 4 * 16 * 8192**2 * 128 / 30e12}\n",
    # A rank has 1 TB/s. Copies reach 80% of it, and sums a quarter of that.
    f"copy,,,,,,1 GB,4,{LAUNCH_S + 1e9 / 0.8e12}\n",
    f"Add BF16,,,,,,1 GB,4,{LAUNCH_S + 1e9 / 0.2e12}\n",
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "toy.yaml").write_text(SYSTEM)
    (tmp_path / "kernels.csv").write_text(HEADER + "".join(ROWS))
    return tmp_path


def test_calibrate_finds_each_constant_from_the_kernels_with_every_rank_busy(folder, cli):
    with (folder / "kernels.csv").open("a") as file:
        file.writelines(product(side, 0.9, busy=1) for side in (2048, 4096, 8192) * 3)
    assert cli("calibrate", "kernels.csv", "--system", "toy.yaml").status == 0
    found = sim.load(
        {
            "cluster": {"system": "toy.yaml", "chips": 1, "software": "ideal-calibrated.yaml"},
            "jobs": [{"name": "j", "model": "gpt-2", "seq_len": 8, "micro_batches": 1}],
        }
    ).cluster.software
    expected = {"matmul_efficiency": 0.6, "attention_efficiency": 0.3, "memory_efficiency": 0.8}
    expected |= {"elementwise_efficiency": 0.25, "kernel_launch": LAUNCH_S}
    assert {name: getattr(found, name) for name in expected} == pytest.approx(expected, rel=0.04)

    flags = ["--system", "toy.yaml", "--software", "ideal-calibrated.yaml", "--out", "errors"]
    assert cli("validate", "kernels.csv", *flags).status == 0
    assert pd.read_csv("errors/kernels-errors.csv")["error"][: len(ROWS)].abs().max() < 0.03


def test_a_user_s_kernels_replace_the_shipped_ones_on_trainium2(folder, cli):
    rows = [f"trainium2,matmul,{n},{n},{n},{2 * n**3 / 50e12}\n" for n in (8192, 16384)]
    rows.append("trainium3,matmul,8192,8192,8192,1\n")
    (folder / "kernels.csv").write_text("chip,op,m,k,n,time_s\n" + "".join(rows))
    assert "one is fitted at a time" in cli("calibrate", "kernels.csv").err
    assert (
        "1 of the rows are of another chip"
        in cli("calibrate", "kernels.csv", "--system", "trn2").err
    )
    profile = load_entry("software", "neuron-calibrated.yaml")
    assert profile["matmul_efficiency"] == pytest.approx(50 / 158, rel=0.03)  # 2 × 79 TFLOPS a rank
    assert "generations" not in profile


def test_steps_are_fitted_on_top_of_kernels(folder, cli):
    header = "layers,hidden,heads,ffn,vocab,chips,seq_len,micro_batches,step_time_s\n"
    (folder / "steps.csv").write_text(header + "2,4096,32,8192,0,1,4096,1,0.1\n")
    assert cli("calibrate", "steps.csv", "kernels.csv", "--system", "toy.yaml").status == 0
    assert load_entry("software", "ideal-calibrated.yaml")["memory_efficiency"] == pytest.approx(
        0.8, rel=0.03
    )
    cli(
        "validate",
        "steps.csv",
        "--system",
        "toy.yaml",
        "--software",
        "ideal-calibrated.yaml",
        "--out",
        "e",
    )
    assert abs(pd.read_csv("e/steps-errors.csv")["error"][0]) < 0.03


@pytest.mark.parametrize(
    ("row", "says"),
    [
        ("fft,,,,,,1 GB,4,1\n", 'kernels.csv:10: unknown operation "fft". Use one of gemm'),
        ("gemm,8,8,8,,,,4,3 furlongs\n", "kernels.csv:10: time_s: "),
        ("copy,,,,,,1 GHz,4,1\n", "kernels.csv:10: size: "),
        ("copy,,,,,,,4,1\n", "kernels.csv:10: copy needs the `size`"),
        ("gemm,8,,8,,,,4,1\n", 'kernels.csv:10: k is "", but must be a whole number above 0'),
        ("gemm fp8,8,8,8,,,,4,1\n", "kernels.csv:10: toy has no fp8"),
    ],
)
@pytest.mark.parametrize("command", ["calibrate", "validate"])
def test_a_bad_row_is_refused_by_its_line(folder, cli, command, row, says):
    (folder / "kernels.csv").write_text(HEADER + "".join(ROWS) + row)
    status, _, err = cli(command, "kernels.csv", "--system", "toy.yaml")
    assert status == 2
    assert says in " ".join(err.split())


def test_a_table_is_read_as_a_spreadsheet_saves_it(folder):
    text = (
        "Kernels\r\n\r\nOperation;M;K;N;Dtype;Time (us)\r\nMatMul;4096;1024;512;bfloat16;12,5\r\n"
    )
    (folder / "kernels.csv").write_text(text, encoding="utf-16")
    (run,), notes = read_kernel_runs("kernels.csv", system="trn2")
    assert (run.shape, run.precision, run.time_s, notes) == ((4096, 1024, 512), "bf16", 12.5e-6, [])


def test_the_shipped_constants_are_those_of_the_published_kernels():
    for path, text in kernels.refit_catalog().items():
        assert text == path.read_text("utf-8")
    runs = kernels.validate(kernels.shipped_runs(), held_out=False).runs
    assert runs["error"][runs["busy"] == "every rank"].abs().median() < 0.12
