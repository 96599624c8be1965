"""What is drawn, and what is refused before any run."""

import math

import numpy as np
import paper
import pytest

import sim
from sim.studies.forecast.draws import sample

PROFILE = {"name": "toy", "errors": {"chip": {"low": 0.8, "high": 2, "runs": 10}}}
PRICED = {"price_per_node_hour": {"basis": "assumed", "source": "A guess."}}


def drawn(scenario, overrides=None, draws=64, catalog=True):
    found = sample(sim.load(scenario, overrides), draws, catalog)
    return {path: [point.labels[path] for point in found.points] for path in found.unknowns}


def test_run_and_sweep_ignore_uncertain():
    scenario = paper.ring(uncertain={"jobs.sum.size": ["2 GB"], "no.such.path": [1]})
    assert sim.run(scenario).jobs["time_s"][0] == pytest.approx(0.0175)
    assert sim.sweep(scenario, workers=1)["time_s"][0] == pytest.approx(0.0175)
    loaded = sim.load(scenario, {"uncertain.cluster.pue": {"min": 1, "max": 2}})
    assert sim.load(loaded.model_dump(mode="json")) == loaded


@pytest.mark.parametrize(
    ("path", "ends", "read", "wanted"),
    [
        ("variation", ("1%", "3%"), lambda x: x.variation, (0.01, 0.03)),
        ("jobs[0].tokens", ("1T", "3T"), lambda x: x.jobs[0].tokens, (1e12, 3e12)),
        ("jobs.train.bucket_size", ("1 MB", 3e6), lambda x: x.jobs[0].bucket_size, (1e6, 3e6)),
        (
            "cluster.chip.flops.bf16",
            ("1 TFLOPS", "3 TFLOPS"),
            lambda x: x.cluster.chip.flops["bf16"],
            (1e12, 3e12),
        ),
        (
            "cluster.scale_up.bus.bandwidth",
            ("8 Gbps", "3 GB/s"),
            lambda x: x.cluster.scale_up[0].bandwidth,
            (1e9, 3e9),
        ),
        (
            "jobs.train.recovery.restart",
            ("1 min", "3 min"),
            lambda x: x.jobs[0].recovery.restart,
            (60, 180),
        ),
    ],
)
def test_each_draw_sets_its_key_to_the_number_that_it_shows(path, ends, read, wanted):
    scenario = sim.load(
        paper.training(uncertain={path: dict(zip(("min", "max"), ends, strict=True))})
    )
    points = sample(scenario, 8, False).points
    shown = [point.labels[path] for point in points]
    assert [read(point.load(scenario)) for point in points] == pytest.approx(shown, rel=1e-12)
    # Eight quasi-random draws have one in each eighth.
    assert sorted(int(8 * (x - wanted[0]) / (wanted[1] - wanted[0])) for x in shown) == [*range(8)]


def test_whole_numbers_are_equally_likely_and_tails_stop_at_a_key_s_limits():
    uncertain = {
        "jobs.train.steps": {"min": 1, "max": 4},
        "cluster.software.matmul_efficiency": {"p10": 0.5, "p90": "100%"},
        "cluster.pue": {"p10": 1, "p90": 2},
    }
    steps, efficiency, pue = drawn(paper.training(uncertain=uncertain)).values()
    assert np.bincount(steps).tolist() == [0, 16, 16, 16, 16]
    assert (max(efficiency), min(pue)) == (1, 1)
    assert efficiency.count(1) in (6, 7)


def test_more_draws_and_more_unknowns_leave_the_first_alone_and_the_seed_changes_them():
    one = {"jobs.a.runtime": {"min": "1 h", "max": "2 h"}}
    few = drawn(paper.fixed(uncertain=one), draws=5)["jobs.a.runtime"]
    more = paper.fixed(uncertain=one | {"cluster.pue": [1, 2]})
    assert drawn(more, draws=9)["jobs.a.runtime"][:5] == few
    assert not set(drawn(more, {"seed": 1}, 9)["jobs.a.runtime"]) & set(few)


@pytest.mark.parametrize(
    ("path", "given", "said"),
    [
        ("jobs.a.runtme", {"min": "1 h", "max": "2 h"}, 'Did you mean "runtime"'),
        ("jobs.b.runtime", ["1 h"], 'no item "b"'),
        ("jobs.a.runtime", {"p10": "2 h", "p90": "90 min"}, "p10 is 2 h, which is above p90"),
        ("jobs.a.runtime", {"min": "2 h", "max": "1 h"}, "min is 2 h, which is above max"),
        ("jobs.a.runtime", {"p10": 0, "p90": "1 h"}, "always above 0"),
        ("jobs.a.runtime", {"p10": 1, "p90": 2}, "needs a unit"),
        ("jobs.a.runtime", {"p10": "1 h", "max": "2 h"}, "this gives `p10` and `max`"),
        ("jobs.a.runtime", "1 h", "is one value"),
        ("jobs.a.runtime", [], "at least 1 item"),
        ("cluster.pue", {"min": 0.9, "max": 1.5}, "must be at least 1"),
        ("cluster.software.matmul_efficiency", {"p10": 0.5, "p90": 1.2}, "must be at most 1"),
        ("cluster.software.matmul_efficiency", [0.5, 1.2], "must be at most 1"),
        ("method", {"min": "auto", "max": "folded"}, "List its values"),
        ("seed", [1, 2], "its own already"),
    ],
)
def test_bad_input_is_refused_with_its_line_before_any_run(tmp_path, path, given, said):
    file = paper.write(tmp_path / "job.yaml", paper.fixed(uncertain={path: given}))
    with pytest.raises(sim.ScenarioError, match=rf"job.yaml:\d+: .*{said}"):
        sim.forecast(file, out=tmp_path / "out", progress=pytest.fail)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("draws", [0, -1, 2.5, "many", True, 10**6])
def test_a_bad_number_of_draws(draws):
    with pytest.raises(sim.ScenarioError, match="draws must be from 1"):
        sim.forecast(paper.fixed(), draws=draws)


def test_a_catalog_range_is_drawn_unless_the_scenario_sets_the_figure(tmp_path):
    ranged = {path: source | {"range": {"p10": 5, "p90": 20}} for path, source in PRICED.items()}
    tiers = [{"name": "pod", "nodes": 1}, {"name": "hall", "nodes": 1, "oversubscription": 4}]
    ranged["tiers.hall.oversubscription"] = ranged["price_per_node_hour"]
    keys = {"price_per_node_hour": 10, "nic": {"bandwidth": "1 GB/s"}, "tiers": tiers}
    system = paper.write(tmp_path / "system.yaml", paper.cluster(sources=ranged, **keys))
    scenario = paper.fixed(cluster={"system": system})
    both = ["cluster.price_per_node_hour", "cluster.tiers.hall.oversubscription"]
    prices = drawn(scenario)[both[0]]
    assert np.quantile(prices, [0.1, 0.5, 0.9]) == pytest.approx([5, 10, 20], rel=0.06)
    assert drawn(scenario, catalog=False) == {}
    assert list(drawn(scenario, {both[0]: 10})) == both[1:]
    assert list(drawn(scenario, {both[1]: 4})) == both[:1]
    assert list(drawn(scenario, {"cluster.tiers.pod.oversubscription": 2})) == both
    assert list(drawn(scenario, {"cluster.tiers": tiers})) == both[:1]
    assert set(drawn(scenario, {"uncertain": {both[0]: [7]}})[both[0]]) == {7}


@pytest.mark.parametrize(
    ("path", "ends", "said"),
    [("pue", (0.5, 2), "leaves the key's limits"), ("scale_up", (1, 2), "not a number")],
)
def test_a_bad_range_in_a_system_of_one_s_own(path, ends, said):
    source = PRICED["price_per_node_hour"] | {"range": {"p10": ends[0], "p90": ends[1]}}
    with pytest.raises(sim.ScenarioError, match=said):
        drawn(paper.fixed(cluster=paper.cluster(sources={path: source})))


def test_a_drawn_system_brings_its_own_figures():
    scenario = paper.training(cluster="trn2", uncertain={"cluster.system": ["trn2", "p5"]})
    found = drawn(scenario, draws=8)
    on_trn2 = [system == "trn2" for system in found["cluster.system"]]
    assert [x is not None for x in found["cluster.software.elementwise_efficiency"]] == on_trn2
    assert None not in found["jobs.train.step_error"]


@pytest.mark.parametrize("campaign", [None, {}])
def test_the_profile_s_error_gives_a_run_s_own_range_and_all_else_follows_it(campaign):
    keys = {"software": PROFILE, "price_per_node_hour": 10, "power_per_node": "1 kW"}
    scenario = sim.load(
        paper.training(cluster=paper.cluster(**keys), campaign=campaign), {"jobs.0.steps": 3}
    )
    run, found = sim.run(scenario), sim.forecast(scenario, draws=32, workers=1)
    ends = found.quantiles.set_index("column").loc["step_time_s", ["p10", "p90"]].tolist()
    assert ends == pytest.approx(
        run.jobs.loc[0, ["step_time_low_s", "step_time_high_s"]].tolist(), rel=0.08
    )
    error = found.draws["jobs.train.step_error"].to_numpy()
    powers = dict.fromkeys(["step_time_s", "end_s", "cost_usd", "cost_per_million_tokens_usd"], 1)
    for column, power in (powers | {"mfu": -1, "tokens_per_s": -1, "utilisation": 0}).items():
        assert found.draws[column].tolist() == pytest.approx(run.jobs[column][0] * error**power)
    for key in ("simulated_s", "cost_usd", "energy_j"):
        assert found.draws[f"summary.{key}"].tolist() == pytest.approx(run.summary[key] * error)
    assert math.sqrt(0.8 * 2) == pytest.approx(np.median(error), rel=0.03)
    assert any("1.26 times as long" in note for note in found.notes)


def test_jobs_on_one_profile_are_slow_together():
    job = paper.training()["jobs"][0] | {"chips": 4}
    scenario = paper.training(
        cluster=paper.cluster(software=PROFILE), jobs=[job, job | {"name": "b"}]
    )
    found = sim.forecast(scenario, draws=8, workers=1)
    assert found.draws["jobs.train.step_error"].equals(found.draws["jobs.b.step_error"])
    first = found.sensitivity[found.sensitivity["column"] == "step_time_s"].drop_duplicates("job")
    assert first["path"].tolist() == ["jobs.train.step_error", "jobs.b.step_error"]


def test_an_override_of_an_uncertain_path_is_not_passed_over_in_silence():
    scenario = paper.fixed(uncertain={"jobs.a.runtime": ["1 h"]})
    found = sim.forecast(scenario, {"jobs.a.runtime": "2 h"}, draws=1)
    assert "set `uncertain.jobs.a.runtime` to null" in " ".join(found.notes)
    held = sim.forecast(
        scenario, {"jobs.a.runtime": "2 h", "uncertain.jobs.a.runtime": None}, draws=1
    )
    assert held.draws["end_s"].tolist() == [7200]
