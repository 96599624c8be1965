"""Mixtures of experts and shard groups in a campaign: where they lie, and what their steps cost."""

import pytest
from campaign.toys import MODEL, cluster, fault, play, recovery, row, step_s, training

import sim

EXPERTS = MODEL | {"layers": 4, "experts": 16, "top_k": 4}
RACKS = cluster(30, node=2, domain=10)
"""Like racks of 72 for groups of 64: a domain has room for one group of 8, and two more chips."""
SERVER = {"name": "a", "kind": "inference", "model": EXPERTS, "chips": 24, "parallel": {"ep": 8}}
SERVER["requests"] = {"count": 24, "prompt_tokens": 64, "output_tokens": 2}
DISPATCH = {"deduplicate": True, "max_domains": 1, "precision": "fp8", "overlap": True}


def in_groups_of_eight(chips=24, **keys):
    return training("a", chips, model=EXPERTS, parallel={"ep": 8, "pp": chips // 8}, **keys)


def binding_links(result):
    return set(result.collectives.query("axis == 'ep'").binding_link)


@pytest.mark.parametrize("job", [in_groups_of_eight(), SERVER], ids=["training", "inference"])
def test_packed_keeps_each_expert_group_in_a_domain(job):
    result = sim.run({"cluster": RACKS, "jobs": [job]})
    assert list(result.chips.query("compute_s > 0").chip) == [x for x in range(30) if x % 10 < 8]
    assert binding_links(result) == {"x"}


def test_a_job_that_needs_the_chips_between_the_groups_still_runs():
    machines, job = cluster(24, node=2, domain=10), in_groups_of_eight(steps=1)
    replay = sim.run({"cluster": machines, "jobs": [job]})
    assert binding_links(replay) == {"x", "nic"}
    assert row(play(machines, [job]))["step_time_s"] == pytest.approx(row(replay)["step_time_s"])


@pytest.mark.parametrize("nodes", [[1], [1, 2]], ids=["from its rack", "in another rack"])
def test_a_broken_expert_group_is_replaced_inside_one_domain(nodes):
    job = in_groups_of_eight(16)
    healthy = step_s(RACKS, job)
    result = play(RACKS, [job | {"steps": 100}], [fault(1e-6, node=x) for x in nodes])
    assert row(result)["end_s"] == pytest.approx(100 * healthy, rel=0.005)


@pytest.mark.parametrize("start", [0, 1], ids=["running", "queued"])
def test_it_splits_its_groups_if_too_few_domains_survive(start):
    job = in_groups_of_eight(steps=100, start=f"{start} s")
    faults = [fault(1e-6, node=x) for x in (1, 2)]
    cached, always = (row(play(RACKS, [job], faults, reprice=x)) for x in ("cached", "always"))
    assert cached["status"] == "finished"
    assert cached["end_s"] == pytest.approx(always["end_s"], rel=0.03)


def test_spares_that_cannot_make_a_whole_group_replace_single_chips():
    machines, job = cluster(18, node=2, domain=8), in_groups_of_eight(16, steps=10, spares=2)
    assert row(play(machines, [job], [fault(1e-6, node=1)]))["status"] == "finished"


@pytest.mark.parametrize("part", [{"chip": 5, "factor": 0.6}, {"nic": 4, "factor": 0.3}])
@pytest.mark.parametrize(
    "keys",
    [
        {"parallel": {"ep": 8, "pp": 2, "schedule": "dualpipe_v"}, "dispatch": DISPATCH},
        {"parallel": {"ep": 2, "zero": 3, "shard": 4}, "optimiser": "muon"},
    ],
    ids=["dispatch", "shard"],
)
def test_a_slow_part_costs_what_it_does_in_a_replay(keys, part):
    machines, job = cluster(16, node=4, domain=4), training("a", 16, model=EXPERTS, **keys)
    found = row(play(machines, [job | {"steps": 10}], [part]))
    assert found["step_time_s"] == pytest.approx(step_s(machines, job, faults=[part]), rel=0.03)
    assert found["slowdown"] > 1.05


def test_an_elastic_job_drops_a_whole_shard_group():
    machines, parallel = cluster(12, node=4, domain=4), {"zero": 2, "shard": 4}
    job = training("a", 12, parallel=parallel, steps=100, **recovery(policy="elastic"))
    smaller = training("a", 8, parallel=parallel, global_batch=24)
    result = play(machines, [job], [fault(1e-6, chip=5)], takes_out="chip")
    assert row(result)["end_s"] == pytest.approx(100 * step_s(machines, smaller), rel=0.01)
