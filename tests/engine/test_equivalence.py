"""The shortcuts against the plain run, on seeded random scenarios, and what every run must obey."""

import numpy as np
import pandas as pd
import pytest
from engine.trials import random_scenario

import sim
from sim.engine.replay import replay

CASES = [(seed, seed % 5) for seed in (101, 102, 103, 104, 105, 106, 107, 108, 113, 115, 116, 125)]


def assert_same(one, other):
    span = one.summary["simulated_s"]
    for table, keys in {"jobs": "name", "chips": "chip", "steps": ["job", "step"]}.items():
        left, right = (x.tables[table].set_index(keys) for x in (one, other))
        pd.testing.assert_frame_equal(left, right, rtol=1e-9, atol=1e-9 * span)
    left, right = (
        x.tables["breakdown"].set_index(["job", "category"]).chip_s for x in (one, other)
    )
    assert left.sub(right, fill_value=0).abs().max() <= 1e-9 * left.sum()
    left, right = (
        (links.carried_bytes * links["count"]).groupby(links.name).sum()
        for links in (one.tables["links"], other.tables["links"])
    )
    pd.testing.assert_series_equal(left, right, rtol=1e-8)


def assert_lawful(outcome, chips):
    span, tables = outcome.summary["simulated_s"], outcome.tables
    assert tables["breakdown"].chip_s.sum() == pytest.approx(chips * span, rel=1e-9)
    assert (tables["breakdown"].chip_s >= 0).all()
    links = tables["links"]
    assert (links.carried_bytes <= links.capacity_bytes_per_s * span * (1 + 1e-9)).all()
    assert (links.utilisation <= links.peak_utilisation * (1 + 1e-9)).all()
    computed = tables["breakdown"].query("category == 'compute'").chip_s.sum()
    assert tables["chips"].compute_s.sum() == pytest.approx(computed)
    jobs = tables["jobs"].dropna(subset="all_reduce_time_s")
    assert np.all(jobs.all_reduce_exposed_s <= jobs.all_reduce_time_s * (1 + 1e-9))


@pytest.mark.parametrize(("seed", "faults"), CASES)
def test_folded_and_fused_equal_the_plain_run(seed, faults):
    scenario = random_scenario(seed, faults)
    folded, unfolded, banded = (
        sim.load(scenario, {"method": x}) for x in ("folded", "unfolded", "banded")
    )
    plain = replay(unfolded, fuse=False)
    assert_lawful(plain, folded.cluster.chips)
    fused = replay(unfolded)
    assert_same(plain, fused)
    one, other = (x.tables["timeline"].groupby(["job", "rank", "stream"]) for x in (plain, fused))
    assert one.name.agg(list).to_dict() == other.name.agg(list).to_dict()
    assert one.end_s.sum().tolist() == pytest.approx(other.end_s.sum().tolist())
    assert_same(plain, replay(folded))
    assert_lawful(replay(banded), folded.cluster.chips)
