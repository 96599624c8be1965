"""An estimator that has followed many moves, against one that is told only where they ended."""

import numpy as np
import pytest

import sim
from sim.campaign.step_cost.estimator import StepEstimator

TIERS = [
    {"name": "rack", "nodes": 2, "oversubscription": 2},
    {"name": "pod", "nodes": 8, "oversubscription": 8, "latency": "20 us"},
]


@pytest.mark.parametrize(
    ("system", "model", "parallel", "recovery"),
    [
        ("trn2", "llama-3.1-8b", {"tp": 4, "pp": 2, "zero": 1}, "elastic"),
        ("trn1", "llama-3.1-8b", {"tp": 8, "pp": 2, "zero": 2}, "restart"),
        ("p5", "mixtral-8x7b", {"tp": 2, "pp": 2, "ep": 8}, "elastic"),
    ],
)
def test_a_step_does_not_depend_on_how_the_chips_got_there(
    monkeypatch, system, model, parallel, recovery
):
    move, solo, chips_of, steps = StepEstimator.move, StepEstimator.solo, {}, []

    def noted_move(self, bundles, chips):
        chips_of.setdefault(self, {}).update(zip(bundles.tolist(), chips.tolist(), strict=True))
        move(self, bundles, chips)

    def checked_solo(self, *state, **options):
        bundles, chips = map(np.array, zip(*chips_of[self].items(), strict=True))
        fresh = StepEstimator(self.steps, chips.shape[1], None)
        move(fresh, bundles, chips)
        found, expected = solo(self, *state, **options), solo(fresh, *state, **options)
        assert found.step_s == expected.step_s
        assert np.array_equal(found.trunk_s, expected.trunk_s)
        steps.append(found.step_s)
        return found

    monkeypatch.setattr(StepEstimator, "move", noted_move)
    monkeypatch.setattr(StepEstimator, "solo", checked_solo)
    job = {"name": "a", "model": model, "seq_len": 2048, "micro_batches": 2, "parallel": parallel}
    job |= {"chips": 192, "spares": 64 * (recovery == "restart"), "check_memory": False}
    job |= {"recovery": {"policy": recovery}, "checkpoint": {"interval": "1 h", "save": "1 s"}}
    failures = [
        {"component": "chip", "mtbf": "300 h", "repair": "3 h"},
        {"component": "chip", "mtbf": "2000 h", "repair": "2 h", "factor": 0.8},
        {"component": "nic", "mtbf": "2000 h", "repair": "2 h", "factor": 0.2},
    ]
    cluster = {"system": system, "chips": 192 + job["spares"], "tiers": TIERS}
    campaign = {"duration": "2 d", "failures": failures}
    sim.run({"cluster": cluster, "jobs": [job], "campaign": campaign})
    assert len(set(steps)) > 3
