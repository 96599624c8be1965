"""The planning scripts in scenarios/, each at a small size."""

import runpy
import sys
from pathlib import Path

import matplotlib
import paper
import pytest
from matplotlib import pyplot

SCENARIOS = Path(__file__).parents[2] / "scenarios"
MODEL = {"layers": 4, "hidden": 1024, "heads": 8, "ffn": 4096, "vocab": 8000}
CLUSTER = paper.cluster(
    chips=16,
    scale_up=[{"name": "bus", "wiring": "switch", "size": 4, "bandwidth": "100 GB/s"}],
    nic={"count": 4, "bandwidth": "200 Gbps"},
    price_per_node_hour=10,
    power_per_node="4 kW",
)


@pytest.fixture
def script(tmp_path, monkeypatch, capsys):
    """Runs a script beside job.yaml. Gives the rows of numbers that it prints, and all its text."""
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    job = {"name": "train", "model": MODEL, "seq_len": 1024, "global_batch": 16}
    job |= {"parallel": {"tp": 2, "pp": 2}}
    paper.write(tmp_path / "job.yaml", {"cluster": CLUSTER, "jobs": [job]})

    def run(command):
        name, *arguments = command.split()
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(SCENARIOS / f"{name}.py"), run_name="__main__")
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        text = capsys.readouterr().out
        return [line.split() for line in text.splitlines()], text

    yield run
    pyplot.close("all")


def test_scaling_loses_efficiency_and_skips_a_size_with_no_layout(script):
    rows, text = script("scaling job.yaml --chips 4 16 17 64 --search tp,pp --least 99")
    header = next(row for row in rows if row[:1] == ["chips"])
    efficiency = [float(row[header.index("efficiency")]) for row in rows if row[-1:] == ["True"]]
    assert 1 == efficiency[0] > efficiency[1] > efficiency[2]
    assert "Left out 17 chips" in text
    assert "up to 4 chips" in text


def test_oversubscription_is_free_until_the_trunk_binds(script):
    command = "oversubscription job.yaml --pod-nodes 1 --ratios 1.01 64 --seeds 1 --workers 1"
    rows, text = script(command)
    *_, lockstep, varied, rented, owned = next(row for row in rows if row[:1] == ["64.00"])
    *_, rented_at_one, owned_at_one = next(row for row in rows if row[:1] == ["1.00"])
    assert float(rented) / float(rented_at_one) == pytest.approx(1 + float(lockstep) / 100, 1e-3)
    assert float(owned) > 1.5 * float(owned_at_one)
    assert "Owned: a token is cheapest at 1:1" in text
    assert min(float(lockstep), float(varied)) > 50
    assert text.count("within 5% up to 1.01:1") == 2


def test_sites_cost_less_as_the_uplink_grows(script):
    rows, text = script("sites job.yaml --sites 2 --uplinks 0.01 10 --latency 1us")
    slowdown = {
        (row[1], float(row[2])): float(row[4]) for row in rows if len(row) == 6 and row[0] == "2"
    }
    assert slowdown["stages", 10] == pytest.approx(1, abs=0.01)
    assert all(slowdown[cut, 0.01] > 2 * slowdown[cut, 10] for cut in ("stages", "replicas"))
    assert slowdown["islands", 0.01] < slowdown["replicas", 0.01] / 2
    assert "over 10 Tb/s" in text


def test_spares_pay_where_repairs_are_slow(script, tmp_path):
    failure = "failures: [{component: node, mtbf: 200 h, repair: 50 h}]"
    (tmp_path / "often.yaml").write_text(failure)
    _, text = script(
        "spares job.yaml --spares 0 8 64 --minutes 2 80 3000 --failures often.yaml --seeds 1 "
        "--duration 30d --workers 1"
    )
    # Young's interval for a 60 s save and a failure every 50 h is 77 minutes.
    assert "Keep 8 spares and checkpoint every 80 minutes" in text


def test_price_performance_follows_from_speed_and_price(script):
    command = (
        "price_performance --model gpt-2 --seq-len 512 --global-batch 64 --chips 16 --search tp"
    )
    rows, text = script(command + " --node-price trn2=100000")
    assert "and trn2 $" in text
    mfu = {row[0]: float(row[6]) for row in rows[1:6]}
    # A node's dense BF16 peak in TFLOPS, and its price in a Capacity Block.
    trn2, p5e = 35.7608 / (16 * 667 * mfu["trn2"]), 47.76 / (8 * 989 * mfu["p5e"])
    printed = next(row for row in rows if row[:4] == ["trn2", "against", "p5e", "Capacity"])
    assert float(printed[7]) == pytest.approx(1 - trn2 / p5e, abs=0.02)


@pytest.mark.parametrize("name", ["scaling", "oversubscription", "sites", "spares"])
def test_a_script_refuses_bad_input_without_a_traceback(script, name, capsys):
    with pytest.raises(SystemExit, match="2"):
        script(f"{name} missing.yaml")
    assert "missing.yaml" in capsys.readouterr().err
