import math

import paper
import pytest

import sim

FIGURES = {"price_per_node_hour": 40, "power_per_node": "10 kW", "pue": 1.2}
NIC = {"count": 1, "bandwidth": "100 GB/s"}


def two_nodes(chips=16, **keys):
    job = {"name": "a", "kind": "fixed", "runtime": "30 min", "chips": 4, "start": "30 min"}
    return {"cluster": paper.cluster(chips=chips, nic=NIC, **FIGURES), "jobs": [job]} | keys


@pytest.mark.parametrize("keys", [{}, {"campaign": {}}, {"chips": 9}])
def test_the_cluster_pays_for_whole_nodes_and_a_job_for_what_it_held(keys):
    result = sim.run(two_nodes(**keys))
    assert result.summary["cost_usd"] == pytest.approx(2 * 40)
    assert result.summary["peak_power_w"] == pytest.approx(2 * 12e3)
    assert result.summary["energy_j"] == pytest.approx(2 * 12e3 * 3600)
    # Half a node for half an hour.
    assert result.jobs["cost_usd"][0] == pytest.approx(10)
    assert result.jobs["energy_j"][0] == pytest.approx(6e3 * 1800)


def test_a_dead_node_is_paid_for_and_draws_nothing():
    result = sim.run(two_nodes(campaign={}, faults=[{"node": 1}]))
    assert result.summary["cost_usd"] == pytest.approx(80)
    assert result.summary["energy_j"] == pytest.approx(12e3 * 3600)


@pytest.mark.parametrize("keys", [{}, {"campaign": {}}])
def test_dollars_per_million_tokens(keys):
    job = sim.run(paper.training(**keys), {"cluster": FIGURES, "jobs.0.steps": 4}).jobs.iloc[0]
    tokens = 4 * 16 * 128
    assert job["cost_per_million_tokens_usd"] == pytest.approx(job["cost_usd"] / tokens * 1e6)


def test_without_a_price_or_a_power_they_are_missing():
    result = sim.run(paper.ring())
    assert [result.summary[key] for key in ("cost_usd", "energy_j", "peak_power_w")] == [None] * 3
    assert math.isnan(result.jobs["cost_usd"][0])


EXPECTATIONS = [
    ("jobs.sum.time_s", {"min": "17 ms", "max": 0.018}, True),
    ("jobs.sum.time_s", {"min": "18 ms"}, False),
    ("jobs.sum.time_s", {"value": "17.5 ms"}, True),
    ("jobs.sum.time_s", {"value": "17 ms", "within": "3%"}, True),
    ("jobs.sum.time_s", {"value": "17 ms", "within": "2%"}, False),
    ("jobs.0.bus_bandwidth_bytes_per_s", {"value": "800 Gbps"}, True),
    ("jobs.sum.status", {"value": "finished"}, True),
    ("jobs.sum.status", {"value": "failed"}, False),
    ("jobs.sum.status", {"min": 0}, False),
    ("summary.exact", {"value": True}, True),
    ("summary.allocation", {"min": "99%"}, True),
    ("summary.cost_usd", {"min": 0}, False),
    ("jobs.sum.mfu", {"max": 1}, False),
    ("jobs.sum.tim_s", {"max": 1}, False),
    ("jobs.other.time_s", {"max": 1}, False),
]


@pytest.mark.parametrize(("path", "bound", "passed"), EXPECTATIONS)
def test_expectations(path, bound, passed):
    assert sim.run(paper.ring(expect={path: bound})).checks["passed"].tolist() == [passed]


def test_a_misspelt_column_is_offered_the_right_one():
    checks = sim.run(paper.ring(expect={"jobs.sum.tim_s": {"max": 1}})).checks
    assert 'Did you mean "time_s"' in checks["message"][0]


@pytest.mark.parametrize(("deadline", "passed"), [("2027-03-02", True), ("2027-02-28", False)])
def test_a_deadline(deadline, passed):
    expect = {"jobs.a.end_date": {"max": deadline}}
    result = sim.run(two_nodes(campaign={"start_date": "2027-03-01"}, expect=expect))
    assert result.checks["passed"].tolist() == [passed]
