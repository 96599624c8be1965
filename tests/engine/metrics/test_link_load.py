"""The load on links over time: on paper, and against the `links` table."""

import numpy as np
import pytest
from engine.trials import lone_chips, one_domain, random_scenario, ring, training, transfer

import sim
from sim.engine import byte_counter


def load_on(result, name):
    link = result.links[result.links.name == name].index[0]
    rows = result.link_load[result.link_load.link == link]
    return rows[["start_s", "end_s", "bytes_per_s"]].to_numpy()


def assert_consistent(result):
    links, load = result.links, result.link_load
    carried = ((load.end_s - load.start_s) * load.bytes_per_s).groupby(load.link).sum()
    assert carried.reindex(links.index, fill_value=0).tolist() == pytest.approx(
        links.carried_bytes.tolist(), rel=1e-9
    )
    assert (load.bytes_per_s <= links.capacity_bytes_per_s[load.link].to_numpy() * (1 + 1e-9)).all()
    assert (load.start_s < load.end_s).all()
    assert load.end_s.max() <= result.summary["simulated_s"] * (1 + 1e-12)
    assert not (load.groupby("link").end_s.shift() > load.start_s).any()


def test_a_trunk_is_full_only_while_two_transfers_share_it():
    # Each has a NIC of 100 GB/s, and the trunk has 150 GB/s. a sends 0.4 GB alone, then both
    # run at 75 GB/s for 8 ms, and b sends its last 0.4 GB alone.
    cluster = lone_chips(4, tiers=[{"name": "pod", "nodes": 2, "uplink": "150 GB/s"}])
    jobs = [transfer("a", 0, 2), transfer("b", 1, 3, start="4 ms")]
    result = sim.run({"cluster": cluster, "jobs": jobs})
    expected = [[0, 0.004, 100e9], [0.004, 0.012, 150e9], [0.012, 0.016, 100e9]]
    assert load_on(result, "pod") == pytest.approx(np.array(expected))
    assert_consistent(result)


def test_a_link_carries_nothing_while_it_is_down_and_half_while_it_is_slow():
    faults = [
        {"nic": 0, "start": "2 ms", "duration": "3 ms"},
        {"nic": 0, "start": "9 ms", "factor": 0.5},
    ]
    result = sim.run({"cluster": lone_chips(2), "jobs": [transfer("a", 0, 1)], "faults": faults})
    expected = [[0, 0.002, 100e9], [0.005, 0.009, 100e9], [0.009, 0.017, 50e9]]
    assert load_on(result, "nic") == pytest.approx(np.array(expected))


def test_latency_shows_as_a_gap_between_repeats():
    # Two ring steps of 1 ms each, then 2 × 1/2 × 1 GB at 100 GB/s.
    result = sim.run({"cluster": one_domain(2, latency="1 ms"), "jobs": [ring(repeat=2)]})
    expected = [[0.002, 0.012, 100e9], [0.014, 0.024, 100e9]]
    assert load_on(result, "x") == pytest.approx(np.array(expected))


def test_a_fused_segment_has_its_mean():
    job = training(parallel={"tp": 4}, micro_batches=1)
    result = sim.run({"cluster": one_domain(4), "jobs": [job]})
    assert len(load_on(result, "x")) <= 2  # the forward and the backward pass
    assert result.link_load.bytes_per_s.max() < 0.99 * 100e9
    assert result.links.peak_utilisation[0] == pytest.approx(1)
    assert_consistent(result)


@pytest.mark.parametrize("most_bursts", [100_000, 50])
def test_a_long_run_is_merged_into_few_intervals_with_the_same_bytes(monkeypatch, most_bursts):
    monkeypatch.setattr(byte_counter, "_MAX_BURSTS", most_bursts)
    monkeypatch.setattr(byte_counter, "MAX_INTERVALS", 20)
    monkeypatch.setattr("sim.engine.metrics.links.MAX_INTERVALS", 20)
    result = sim.run({"cluster": one_domain(2, latency="1 ms"), "jobs": [ring(repeat=300)]})
    rates = load_on(result, "x")[:, 2]
    assert len(rates) <= 20
    assert rates == pytest.approx(100e9 * 10 / 12, rel=0.05)
    assert result.links.carried_bytes[0] == pytest.approx(300e9)
    assert_consistent(result)


@pytest.mark.parametrize("seed", [101, 103, 104, 107, 113, 116])
def test_it_sums_to_what_was_carried_and_stays_within_capacity(seed):
    assert_consistent(sim.run(random_scenario(seed, seed % 5) | {"method": "folded"}))
