"""The shortcuts against the plain run, on seeded random scenarios, and what every run must obey."""

import pytest
from engine.trials import assert_lawful, assert_same, random_scenario

import sim
from sim.engine.replay import replay

CASES = [(seed, seed % 5) for seed in (101, 102, 103, 104, 105, 106, 107, 108, 113, 115, 116, 125)]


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
