"""Every number that the catalog assumes has a range, and a forecast can draw it."""

import paper
import pytest

import sim
from sim.inputs.scenarios import catalog
from sim.inputs.scenarios.numbers import number_at
from sim.studies.forecast.draws import sample
from sim.views.caveats import catalog_entries

NO_RANGE = ("chips_per_node", "bucket_size", "ll128.tree_step")
"""A count, a setting of the stack's, and a time whose only use is to rule a protocol out."""
CHANGES = [
    *({"cluster.system": name} for name in catalog.entries("system")),
    *({"cluster.software": name} for name in catalog.entries("software")),
    *({"campaign.failures": name} for name in catalog.entries("failures")),
]


@pytest.mark.parametrize("change", CHANGES, ids=lambda change: str(*change.values()))
def test_each_assumed_number_lies_in_a_range_that_can_be_drawn(change):
    scenario = sim.load(paper.training(cluster={"system": "trn1"}), change)
    for entry in catalog_entries(scenario):
        for path, source in entry.figures.sources.items():
            items = range(len(entry.figures.failures)) if "*" in path else [0]
            keys = [number_at(entry.figures, path.replace("*", str(item))) for item in items]
            key = max(keys, key=lambda key: key.value if key else 0)
            if key and source.range:
                assert source.range.ends[0] <= key.value <= source.range.ends[1], path
            elif key and source.basis == "assumed":
                assert path.endswith(NO_RANGE)
    (point,) = sample(scenario, 1, True).points
    assert point.load(scenario).cluster != scenario.cluster


def test_a_preset_s_rate_and_repair_are_drawn_once_for_all_of_its_kinds():
    scenario = sim.load(paper.fixed(campaign={"failures": "llama-3"}))
    (point,) = sample(scenario, 1, True).points
    campaign, repair_s = point.load(scenario).campaign, point.labels["campaign.failures.*.repair"]
    assert campaign.failure_scale == point.labels["campaign.failure_scale"] != 1
    assert {kind.repair for kind in campaign.failures} == {0, repair_s}
    held = sample(sim.load(scenario, {"campaign.failure_scale": 1}), 1, True)
    assert "campaign.failure_scale" not in held.unknowns
