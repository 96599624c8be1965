"""`collective` and `explain`, from Python and from the command line."""

import json

import pytest
import yaml
from collectives.benches import nodes, run, switch

import sim


@pytest.fixture
def system(tmp_path):
    path = tmp_path / "eight.yaml"
    path.write_text(yaml.safe_dump(switch(8)))
    return path


def test_the_bandwidths_are_those_of_nccl_tests():
    row = sim.collective("all_reduce", switch(8, latency=0), sizes="1 GB").iloc[0]
    assert row["time_s"] == pytest.approx(17.5e-3)
    assert row["algorithm_bandwidth_bytes_per_s"] == pytest.approx(1e9 / 17.5e-3)
    assert row["bus_bandwidth_bytes_per_s"] == pytest.approx(100e9)


@pytest.mark.parametrize("name", ["trn2-ultraserver", "p5", "polaris"])
def test_the_table_agrees_with_the_engine(name):
    for row in sim.collective("all_reduce", name, 128, sizes=[1e4, 1e7, 1e9]).itertuples():
        result = run({"system": name, "chips": 128}, "all_reduce", row.size_bytes)
        assert result.jobs["time_s"][0] == pytest.approx(row.time_s, rel=1e-9)


def test_the_command_lays_a_sweep_out_like_nccom_test(cli, system):
    flags = ("-b", "1 MB", "-e", "1 GB", "-f", "10", "--algorithm", "[ring]")
    status, out, _ = cli("collective", "allr", "--system", system, *flags)
    lines = [line.split() for line in out.splitlines()]
    assert status == 0
    assert lines[1][:5] == ["size(B)", "time(us)", "algbw(GB/s)", "busbw(GB/s)", "algorithm"]
    assert [line[0] for line in lines[2:-1]] == ["1000000", "10000000", "100000000", "1000000000"]
    assert lines[-2][1:] == ["17514.00", "57.10", "99.92", "ring", "s"]


def test_the_commands_other_flags(cli, system):
    flags = ("--chips", 2, "--ranks-per-chip", 2, "--set", "cluster.scale_up.s.bandwidth=1 GB/s")
    _, out, _ = cli(
        "collective", "send_recv", "--system", system, "--size", "1 GB", "--json", *flags
    )
    (row,) = json.loads(out)
    assert (row["ranks"], row["time_s"]) == (4, pytest.approx(1 + 1e-6))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("-f", "1"), "--factor above 1"),
        (("-f", "1.00001"), "more than 10,000 sizes"),
        (("--size", "big"), '"big"'),
        (("--set", "seed=1"), "only paths under `cluster`"),
        (("--algorithm", "in_switch"), "These can:"),
    ],
)
def test_bad_flags(cli, system, flags, message):
    status, out, err = cli("collective", "all_reduce", "--system", system, *flags)
    assert (status, out) == (2, "")
    assert message in err


def test_explain_gives_a_calls_terms():
    text = " ".join(sim.explain(run(nodes(2), "all_reduce", 1e9, ["ring", "mesh"])).split())
    assert "all_reduce of 1 GB on 8 ranks algorithm hierarchical (s: ring, nic: mesh)" in text
    # 15 ms in the node and 25 ms between nodes; a buffer must cross four NICs of 10 GB/s.
    assert "40 ms: latency 26 µs, transfer 40 ms, bound by the NICs" in text
    assert "the wires allow 25 ms" in text
    assert "held up" not in text


def test_explain_shows_a_step_its_memory_its_stragglers_and_its_assumptions(cli, tmp_path):
    job = {"name": "train", "model": "llama-3.1-8b", "seq_len": 2048, "micro_batches": 2}
    scenario = {
        "cluster": {"system": "rainier", "chips": 16},
        "jobs": [job | {"parallel": {"tp": 4, "pp": 2, "zero": 1}}],
        "faults": [{"chip": 3, "factor": 0.5}],
    }
    result = sim.run(scenario)
    status, out, _ = cli("explain", result.save(tmp_path / "saved"), "--job", "train")
    assert (status, out.strip()) == (0, sim.explain(result))
    for part in (
        "bubble",
        "(tp, activations",
        "(dp, gradients",
        "optimiser",
        "chip 3",
        "- tiers: ",
    ):
        assert part in out


def test_explain_names_the_neighbours_trunk(cli):
    status, out, _ = cli("explain", "noisy-neighbour", "--job", "gradients")
    assert status == 0
    assert "held up" in out
    assert "uplink pod 0" in out
    assert "all_to_all" not in out.partition("Assumed figures")[0]
    assert cli("explain", "noisy-neighbour", "--job", "gradient").status == 2
