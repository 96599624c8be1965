"""Quantiles, chances and shares that can be worked out by hand."""

import math
from statistics import NormalDist

import numpy as np
import paper
import pytest

import sim

HOUR = 3600
Z90 = NormalDist().inv_cdf(0.9)


def forecast(uncertain, draws=64, **keys):
    return sim.forecast(paper.fixed(uncertain=uncertain, **keys), draws=draws, workers=1)


def levels(found, column):
    return found.quantiles.set_index("column").loc[column, ["p10", "p50", "p90"]].tolist()


def causes(found, column):
    return found.sensitivity[found.sensitivity["column"] == column].set_index("path")


@pytest.fixture(scope="module")
def product():
    """The cost is the hours times the price: log-normal, with the two variances of logs added."""
    uncertain = {
        "jobs.a.runtime": {"p10": "5 h", "p90": "20 h"},
        "cluster.price_per_node_hour": {"p10": 10, "p90": 20},
    }
    expect = {"jobs.a.end_s": {"max": "10 h", "chance": "40%"}, "jobs.0.cost_usd": {"max": 250}}
    return forecast(uncertain, 128, expect=expect)


def test_an_input_that_passes_straight_through_keeps_its_quantiles_and_explains_all(product):
    assert levels(product, "end_s") == pytest.approx([5 * HOUR, 10 * HOUR, 20 * HOUR], rel=0.03)
    found = causes(product, "end_s")
    assert found["share"].tolist() == pytest.approx([1, 0, 0], abs=1e-6)
    assert found.loc["jobs.a.runtime", ["low", "high"]].tolist() == pytest.approx([18_000, 72_000])
    assert product.draws["jobs.a.runtime"].tolist() == pytest.approx(
        product.draws["end_s"].tolist()
    )


def test_a_product_of_two_log_normals(product):
    median, width = 10 * math.sqrt(200), math.hypot(math.log(2), math.log(2) / 2)
    wanted = [median * math.exp(x * width) for x in (-1, 0, 1)]
    assert levels(product, "cost_usd") == pytest.approx(wanted, rel=0.05)
    found = causes(product, "cost_usd")
    assert list(found.index) == ["jobs.a.runtime", "cluster.price_per_node_hour", "seed"]
    assert found["share"].tolist() == pytest.approx([0.8, 0.2, 0], abs=0.01)
    assert found["low"][:2].tolist() == pytest.approx([median / 2, 100], rel=0.01)
    assert found["high"][:2].tolist() == pytest.approx([median * 2, 200], rel=0.01)
    within_budget = NormalDist().cdf(math.log(250 / median) / width * Z90)
    assert product.chances["chance"].tolist() == pytest.approx([0.5, within_budget], abs=0.025)
    assert product.chances["passed"].all()


def test_how_sure_a_quantile_and_a_chance_are(product):
    """Of 128 draws, the 53rd and the 76th hold the median 95 times in 100; 64 of 128 is ±9.0%."""
    ordered = np.sort(product.draws["end_s"])
    row = product.quantiles.set_index("column").loc["end_s"]
    assert [row["p50.low"], row["p50.high"]] == [ordered[52], ordered[75]]
    assert row["p10.low"] < 5 * HOUR < row["p10.high"]
    sure = product.chances.loc[0, ["chance.low", "chance.high"]].tolist()
    assert sure == pytest.approx([0.410, 0.590], abs=1e-3)


def test_a_sum_of_a_uniform_and_a_list():
    """The variance of a uniform is its width squared over 12: here 3, and the list's is 1."""
    found = forecast({"jobs.a.runtime": {"min": "1 h", "max": "7 h"}, "jobs.a.start": ["2 h", 0]})
    assert levels(found, "end_s") == pytest.approx([2.2 * HOUR, 5 * HOUR, 7.8 * HOUR], rel=0.04)
    assert found.draws["jobs.a.start"].value_counts().tolist() == [32, 32]
    shares = causes(found, "end_s")
    assert shares["share"].tolist() == pytest.approx([0.75, 0.25, 0], abs=0.01)
    assert shares["low"][:2].tolist() == pytest.approx([2.6 * HOUR, 4 * HOUR], rel=0.02)
    assert shares["high"][:2].tolist() == pytest.approx([7.4 * HOUR, 6 * HOUR], rel=0.02)


def test_failures_are_chance_and_what_moves_nothing_has_no_share():
    campaign = {"failures": [{"component": "software", "mtbf": "10 h"}]}
    found = forecast({"cluster.price_per_node_hour": [1, 2]}, 32, campaign=campaign)
    assert causes(found, "end_s")["share"].to_dict() == {
        "seed": 1,
        "cluster.price_per_node_hour": 0,
    }
    assert found.draws["seed"].is_unique


def test_a_draw_that_never_ends_is_later_than_all_that_do():
    """A quarter of the runs are longer than the campaign."""
    expect = {"jobs.a.end_s": {"max": "100 d", "chance": "90%"}}
    uncertain = {"jobs.a.runtime": {"min": "0 h", "max": "40 h"}}
    found = forecast(uncertain, 32, campaign={"duration": "30 h"}, expect=expect)
    assert levels(found, "end_s") == pytest.approx([4 * HOUR, 20 * HOUR, math.inf], rel=0.2)
    assert levels(found, "cost_usd")[2] == math.inf
    assert found.chances.loc[0, ["chance", "passed"]].tolist() == [0.75, False]
    assert causes(found, "end_s").loc["jobs.a.runtime", "high"] == math.inf
    assert "never ends in 8 of 32 draws" in str(found)


def test_a_job_that_fails_early_has_not_met_its_deadline():
    scenario = paper.ring(
        uncertain={"faults": [[], [{"chip": 0}]]}, expect={"jobs.sum.end_s": {"max": "1 s"}}
    )
    found = sim.forecast(scenario, draws=8, workers=1)
    assert levels(found, "end_s") == [pytest.approx(0.0175), math.inf, math.inf]
    assert found.chances["chance"].tolist() == [0.5]


def test_a_refused_draw_counts_as_the_worst_and_is_shown():
    scenario = paper.training(uncertain={"jobs.train.parallel.tp": [1, 2, 4, 3]})
    found = sim.forecast(
        scenario | {"expect": {"summary.chips": {"value": 8}}}, draws=16, workers=1
    )
    assert (found.draws["error"] != "").sum() == 4
    assert levels(found, "step_time_s")[2] == math.inf
    assert levels(found, "tokens_per_s")[0] == 0
    assert found.chances["chance"].tolist() == [0.75]
    assert "4 of 16 draws could not run" in str(found)


@pytest.mark.parametrize("seed", range(20))
def test_quantiles_are_numpy_s_and_stay_in_order_with_draws_that_never_end(seed):
    from sim.studies.forecast.quantiles import quantile

    rng = np.random.default_rng(seed)
    values, shares = rng.normal(size=rng.integers(1, 30)), [0.1, 0.5, 0.9]
    assert [quantile(values, x) for x in shares] == pytest.approx(np.quantile(values, shares))
    later = np.where(rng.random(len(values)) < 0.3, math.inf, values)
    found = [quantile(later, x) for x in shares]
    assert found == sorted(found)
    assert all(found >= np.quantile(values, shares) - 1e-12)


@pytest.mark.parametrize("draws", [3, 4, 8])
def test_a_few_draws_do_not_blame_what_moves_nothing(draws):
    """Failures alone move the end. With few draws, some unknown would fit them by luck."""
    paths = ["cluster.price_per_node_hour", "cluster.pue", "jobs.a.priority"]
    uncertain = {path: {"min": 1, "max": 100} for path in paths}
    campaign = {"failures": [{"component": "software", "mtbf": "2 h"}]}
    found = forecast(uncertain, draws, campaign=campaign)
    assert causes(found, "end_s").loc["seed", "share"] == 1
    assert "For 3 unknowns, take at least 12" in found.notes[0]
