import pytest

import sim
from sim.inputs.scenarios import catalog

JOB = {"name": "j", "model": "gpt-2", "seq_len": 512, "micro_batches": 1}
BY_HAND = {"chip": "h100", "chips": 1}


@pytest.mark.parametrize(
    ("cluster", "job", "noted"),
    [
        (BY_HAND, JOB, True),
        (BY_HAND | {"software": "ideal"}, JOB, False),
        (BY_HAND, JOB | {"software": "nemo"}, False),
        ({"system": "p5", "chips": 1}, JOB, False),
    ],
)
def test_ideal_software_is_noted_unless_it_was_asked_for(cluster, job, noted):
    notes = sim.run({"cluster": cluster, "jobs": [job]}).notes
    assert any("so it is ideal" in note for note in notes) == noted


@pytest.mark.parametrize("system", catalog.entries("system"))
def test_each_figure_of_a_shipped_system_has_a_source(system):
    cluster = sim.load({"cluster": {"system": system}, "jobs": [JOB]}).cluster
    figures = ["chips_per_node", "scale_up", "nic", "price_per_node_hour", "power_per_node"]
    assert [x for x in figures if getattr(cluster, x) and x not in cluster.sources] == []
    figures = ["flops", "memory", "memory_bandwidth", "sustained"]
    assert [x for x in figures if getattr(cluster.chip, x) and x not in cluster.chip.sources] == []


@pytest.mark.parametrize("name", sorted(catalog.entries("software").keys() - {"ideal"}))
def test_each_constant_of_a_shipped_profile_has_a_source(name):
    software = sim.load({"cluster": BY_HAND | {"software": name}, "jobs": [JOB]}).cluster.software
    for profile in map(software.on, [None, *software.generations]):
        constants = {
            key for key in profile.model_fields_set if isinstance(getattr(profile, key), float)
        }
        assert constants - profile.sources.keys() == set()


def test_explain_gives_the_assumptions_of_the_chip_s_own_generation_with_their_ranges():
    def assumed(system):
        text = sim.explain(sim.run({"cluster": {"system": system, "chips": 1}, "jobs": [JOB]}))
        return " ".join(text.partition("Assumed figures")[2].split())

    assert "this is Trainium2's, with its range. (from 0.16 to 0.34)" in assumed("trn3")
    assert "attention_efficiency" not in assumed("trn2")
    assert "software.tp_overlap" in assumed("trn2")
