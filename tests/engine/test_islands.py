"""Islands in a replay: rounds on paper, and DiLoCo's published bandwidths."""

import pytest
from engine.trials import CHIP, assert_same, random_sites
from scipy.optimize import brentq

import sim
from sim.engine.folding import budget

MODEL = {"layers": 2, "hidden": 1024, "heads": 8, "ffn": 4096, "vocab": 0}


def scenario(chips=(1, 1), bandwidth="1 GB/s", **islands):
    """Sites in a row, whose NICs hold nothing back."""
    sites = [{"name": f"s{index}", "chips": count} for index, count in enumerate(chips)]
    links = [
        {"between": [f"s{index}", f"s{index + 1}"], "bandwidth": bandwidth, "latency": "1 ms"}
        for index in range(len(chips) - 1)
    ]
    cluster = {"chip": CHIP, "chips_per_node": 1, "nic": {"bandwidth": "1e9 EB/s"}}
    job = {"name": "j", "model": MODEL, "seq_len": 8192, "micro_batches": 2}
    job["islands"] = {"sync_every": 10} | islands
    return {"cluster": cluster | {"sites": sites, "site_links": links}, "jobs": [job]}


def job_of(written, overrides=None):
    return sim.run(written, overrides).jobs.iloc[0]


@pytest.fixture(scope="module")
def alone():
    """One island's step, and the bytes of its weights."""
    job = job_of(scenario((1,)), {"jobs.0.islands": None})
    return job.step_time_s, 2 * job.parameters


@pytest.mark.parametrize(
    ("fragments", "overlap", "bits"), [(1, 0, 16), (1, 2, 16), (1, 10, 16), (5, 1, 16), (5, 0, 4)]
)
def test_a_round_is_its_steps_and_what_they_do_not_hide_of_each_exchange(
    alone, fragments, overlap, bits
):
    step_s, size = alone
    exchange_s = size * bits / 16 / fragments / 1e9 + 2e-3
    round_s = 10 * step_s + fragments * max(exchange_s - overlap * step_s, 0)
    result = sim.run(scenario(fragments=fragments, overlap_steps=overlap, bits=bits))
    job = result.jobs.iloc[0]
    assert job.step_time_s == pytest.approx(round_s / 10, rel=1e-9)
    assert job.utilisation == pytest.approx(10 * step_s / round_s, rel=1e-9)
    assert job.tokens_per_s == pytest.approx(2 * 2 * 8192 * 10 / round_s)
    links = result.links.query("kind == 'site_link'")
    assert links.carried_bytes.tolist() == pytest.approx([size * bits / 16])
    assert len(result.steps) == 10
    assert "Convergence is not modelled" in str(result)


@pytest.mark.parametrize("steps", [1, 40])
def test_exchanges_that_queue_set_the_pace_from_the_first_round(alone, steps):
    written = scenario(bandwidth="0.05 GB/s", fragments=5, overlap_steps=6)
    exchange_s = alone[1] / 5 / 0.05e9 + 2e-3
    assert exchange_s > 2 * alone[0]
    step_s = job_of(written, {"jobs.0.steps": steps}).step_time_s
    assert step_s == pytest.approx(exchange_s / 2, rel=1e-9)


def test_the_slowest_hardware_sets_the_pace_and_each_island_has_its_share_of_the_batch(alone):
    changes = {"cluster.sites.s0.chip": {"flops": {"bf16": "400 TFLOPS"}}}
    changes |= {"jobs.0.micro_batches": None, "jobs.0.global_batch": 8}
    result = sim.run(scenario((3, 1)), changes)
    job, (step_s, size) = result.jobs.iloc[0], alone
    assert job.step_time_s == pytest.approx(step_s + (size / 1e9 + 2e-3) / 10, rel=1e-9)
    assert job.tokens_per_s == pytest.approx(8 * 8192 / job.step_time_s)
    assert job.mfu == pytest.approx(job.flops_per_step / job.step_time_s / 1300e12)
    assert result.sites.utilisation[0] < result.sites.utilisation[1] / 2
    assert result.breakdown.chip_s.sum() == pytest.approx(4 * job.end_s)


@pytest.mark.parametrize(("algorithm", "latency_s"), [("mesh", 4e-3), ("ring", 4 * 4e-3 / 3)])
def test_three_islands_in_a_row_load_each_link_with_four_thirds(alone, algorithm, latency_s):
    job = job_of(scenario((1, 1, 1)), {"jobs.0.algorithms.dp": {"site": algorithm}})
    exchange_s = 4 / 3 * alone[1] / 1e9 + latency_s
    assert job.step_time_s == pytest.approx(alone[0] + exchange_s / 10, rel=1e-9)


def test_a_count_cuts_one_site_into_islands_that_meet_over_their_nics(alone):
    job = job_of(scenario((4,), count=2), {"cluster.nic.bandwidth": "1 GB/s"})
    pair = {"jobs.0.islands": None, "cluster.nic.bandwidth": "1 GB/s"}
    step_s = job_of(scenario((2,)), pair).step_time_s
    assert job.step_time_s == pytest.approx(step_s + alone[1] / 2e9 / 10, rel=1e-9)


def test_the_outer_state_is_two_thirds_of_adam_s_and_is_sharded_with_it():
    for zero in (0, 1):
        memory = sim.run(scenario((2, 2)), {"jobs.0.parallel.zero": zero}).memory
        sizes = memory.set_index("part").size_bytes
        assert sizes["outer_state"] == pytest.approx(sizes["optimiser"] * 2 / 3)


def test_a_dead_chip_fails_all_islands_and_a_slow_link_is_blamed():
    assert "chip 1" in job_of(scenario(), {"faults": [{"chip": 1}]}).reason
    result = sim.run(scenario(), {"faults": [{"site_link": ["s0", "s1"], "factor": 0.5}]})
    assert result.blame[["component", "share"]].values.tolist() == [
        ["site_link s0-s1", pytest.approx(1)]
    ]


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"jobs.0.islands.fragments": 11}, "11 fragments.*at most 10"),
        ({"jobs.0.islands.overlap_steps": 11}, "at most 10"),
        ({"jobs.0.islands.count": 3}, "4 chips.*3 equal islands.*2 or 4"),
        ({"jobs.0.parallel.dp": 2}, "4 replicas in all"),
        ({"jobs.0.parallel.tp": 2, "jobs.0.chips": 3}, "whole replicas, of 2 chips.*Use 2 chips"),
        ({"jobs.0.algorithms.dp": {"site": "tree"}}, "ring or mesh"),
    ],
)
def test_bad_islands_are_refused(changes, says):
    with pytest.raises(sim.ScenarioError, match=says):
        sim.run(scenario((2, 2)), changes)


def test_chips_beyond_whole_replicas_are_left_out_with_a_note():
    result = sim.run(scenario((3, 2)), {"jobs.0.parallel.tp": 2})
    assert result.jobs.chips[0] == 4
    assert "has 4 of 5 chips" in str(result.notes)


@pytest.mark.parametrize("seed", range(1, 12, 2))
def test_repeating_steps_changes_nothing_unless_it_says_so(seed, monkeypatch):
    written = sim.load(random_sites(seed), {"jobs.0.islands.sync_every": 8})
    played = sim.run(written, {"method": "folded"})
    monkeypatch.setattr(budget, "too_long_to_play", lambda _, readily: True)
    repeated = sim.run(written)
    if repeated.summary["exact"]:
        assert_same(played, repeated)
    assert repeated.jobs.step_time_s[0] == pytest.approx(played.jobs.step_time_s[0], rel=0.05)


def test_the_bandwidths_of_streaming_diloco_s_table_4():
    """Gb/s at which 10 B parameters, a step of 0.8 s and H = 100 compute 80% of the time."""
    model = {"layers": 48, "hidden": 4096, "heads": 32, "ffn": 11500, "vocab": 0}
    fast = {"jobs.0.model": model, "jobs.0.check_memory": False, "jobs.0.micro_batches": 1}
    fast |= {"cluster.chip.memory_bandwidth": "1e9 EB/s", "cluster.site_links.0.latency": 0}
    one = job_of(scenario((1,)), {k: x for k, x in fast.items() if "link" not in k})
    assert one.parameters == pytest.approx(10e9, rel=0.01)
    fast["cluster.chip.flops.bf16"] = f"{100 * one.step_time_s / 0.8} TFLOPS"

    def needed(**islands):
        loaded = sim.load(scenario(sync_every=100, **islands), fast)

        def short(gbps):
            link = {"cluster.site_links.0.bandwidth": f"{1 / gbps} Gbps"}
            return 0.8 / 0.8 - job_of(loaded, link).step_time_s

        return 1 / brentq(short, 0.1, 1, rtol=0.01)

    plain, overlapped = needed(), needed(fragments=16, overlap_steps=1)
    assert plain == pytest.approx(7.5, rel=0.1)
    assert plain > overlapped > needed(fragments=16, overlap_steps=1, bits=4)
