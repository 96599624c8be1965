"""Random scenarios that mix all features keep the promises that each makes alone.

`MIXED_SEEDS=300 pytest tests/promises/test_features_together.py` tries more of them.
"""

import json
import os

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from promises.mixed_scenarios import DENSE, mixed_scenario

import sim
from sim.views.plots import PLOTS

MORE = range(int(os.environ.get("MIXED_SEEDS", "0")))

ERRORS = {"critical_path": 0.32, "poor_fit": 1.0}
"""How far off a step may be. The first is the worst that docs/approximations.md gives."""


def run(scenario):
    """Only the extra seeds may be refused, and then with the place of the cause."""
    try:
        return sim.run(scenario)
    except sim.ScenarioError as error:
        if not (MORE and str(error).startswith(("jobs", "cluster", "campaign", "faults"))):
            raise
        pytest.skip(f"refused: {error}")


def replay_of(scenario):
    """The training job alone for a round, with the faults moved into its first second."""
    job = scenario["jobs"][0] | {"steps": None, "tokens": None, "spares": 0}
    faults = [x | {"start": "50 ms", "duration": "0.3 s"} for x in scenario["faults"]]
    return scenario | {"jobs": [job], "faults": faults, "campaign": None, "uncertain": {}}


def check_sums(result):
    summary, sites = result.summary, result.sites
    chip_s = summary["chips"] * summary["simulated_s"]
    assert result.breakdown["chip_s"].sum() == pytest.approx(chip_s, rel=1e-9)
    assert (result.breakdown["chip_s"] >= -1e-9 * chip_s).all()
    computing = result.breakdown.query("category == 'compute'")["chip_s"].sum()
    assert summary["utilisation"] * chip_s == pytest.approx(computing, abs=1e-9 * chip_s)
    assert (sites["utilisation"] * sites["chips"]).sum() == pytest.approx(
        summary["utilisation"] * summary["chips"]
    )
    for column in ("energy_j", "cost_usd"):
        if summary[column] is not None:
            assert sites[column].sum() == pytest.approx(summary[column])
            assert result.jobs[column].sum() <= summary[column] * (1 + 1e-9)
    if summary["energy_j"] is not None:
        power = result.power
        drawn = (power["power_w"] * (power["end_s"] - power["start_s"])).groupby(power["site"])
        expected = dict(zip(sites["site"], sites["energy_j"], strict=True))
        assert dict.fromkeys(expected, 0) | drawn.sum().to_dict() == pytest.approx(expected)
        rated = power["site"].map(sites.set_index("site")["peak_power_w"])
        assert power["power_w"].between(-1e-6, rated * (1 + 1e-9)).all()


@pytest.mark.parametrize("seed", MORE or [12, 58, 67, 70, 95, 100, 501])
def test_a_campaign_accounts_for_time_energy_and_money(seed):
    result = run(mixed_scenario(seed))
    check_sums(result)
    jobs = result.jobs
    assert jobs[jobs["status"].isin(["failed", "rejected"])]["reason"].notna().all()
    held = result.breakdown.dropna(subset="job")["chip_s"].sum()
    assert result.users["chip_s"].sum() == pytest.approx(held)
    states = result.occupancy[["busy_chips", "idle_chips", "down_chips", "undelivered_chips"]]
    assert (states.sum(axis=1) == result.summary["chips"]).all()
    assert (states >= 0).all(axis=None)


@pytest.mark.parametrize("seed", MORE or [12, 100])
def test_folded_equals_unfolded(seed):
    replay = replay_of(mixed_scenario(seed))
    folded, unfolded = (run(replay | {"method": x}) for x in ("folded", "unfolded"))
    check_sums(folded)
    for column in ("step_time_s", "all_reduce_exposed_s", "utilisation", "energy_j"):
        expected = pytest.approx(unfolded.jobs[column][0], rel=1e-9, nan_ok=True)
        assert folded.jobs[column][0] == expected
    assert folded.chips["compute_s"].tolist() == pytest.approx(unfolded.chips["compute_s"].tolist())


@pytest.mark.parametrize("seed", MORE or [11, 12])
def test_a_campaign_has_the_step_of_the_replay(seed):
    scenario = replay_of(mixed_scenario(seed))
    scenario["jobs"][0]["recovery"].pop("evict_below", None)
    lasting = {"factor": 0.5, "start": 0, "duration": None}
    scenario["faults"] = [fault | lasting for fault in scenario["faults"]]
    for site in scenario["cluster"].get("sites", [scenario["cluster"]]):
        site.pop("deliveries", None)
    replayed = run(scenario).jobs
    for reprice in ("cached", "always"):
        campaign = run(scenario | {"campaign": {"duration": "1 h", "reprice": reprice}})
        taken = campaign.approximations["name"]
        error = max((ERRORS.get(name, 1e-2) for name in taken), default=1e-6)
        for column in ("chips", "step_time_s", "tokens_per_s", "mfu", "memory_bytes"):
            assert campaign.jobs[column][0] == pytest.approx(replayed[column][0], rel=error)


@pytest.mark.parametrize("seed", MORE or [67])
@pytest.mark.parametrize("kind", [dict, replay_of])
def test_a_result_is_saved_whole_and_every_view_shows_it(kind, seed, tmp_path):
    result = run(kind(mixed_scenario(seed)))
    loaded = sim.load_result(result.save(tmp_path / "result"))
    assert (loaded.scenario, loaded.notes) == (result.scenario, result.notes)
    assert str(loaded) == str(result)
    for name, table in result.tables.items():
        pd.testing.assert_frame_equal(loaded.tables[name], table)
    assert "pretrain" in str(sim.explain(loaded))
    for name in PLOTS:
        plt.close(loaded.plot(name).figure)
    assert "pretrain" in loaded.save_report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert "traceEvents" in json.loads(loaded.save_trace(tmp_path / "trace.json").read_bytes())


@pytest.mark.parametrize("seed", MORE or [67])
def test_studies_give_the_answers_of_runs(seed):
    scenario = mixed_scenario(seed)
    result = run(scenario)
    swept = sim.sweep(scenario, {"seed": [seed]}, workers=1)
    compared = sim.compare({"ran": result, "again": result.scenario}, workers=1)
    for table in (swept, compared):
        assert not table["error"].any()
        assert table["summary.utilisation"].tolist() == [result.summary["utilisation"]] * len(table)
    forecast = sim.forecast(scenario, draws=2, workers=1)
    assert not forecast.draws["error"].any()
    assert str(forecast)


@pytest.mark.parametrize("campaign", [None, {"duration": "1 h"}])
def test_equal_islands_that_unlike_sites_cannot_hold_are_refused(campaign):
    sites = [{"name": "a", "chips": 48}, {"name": "b", "system": "trn3", "chips": 16}]
    link = {"between": ["a", "b"], "bandwidth": "1 Tbps"}
    job = {"name": "x", "model": DENSE, "seq_len": 4096, "micro_batches": 1, "chips": 64}
    scenario = {
        "cluster": {"system": "trn2", "sites": sites, "site_links": [link]},
        "jobs": [job | {"islands": {"count": 2, "sync_every": 2}}],
        "campaign": campaign,
    }
    with pytest.raises(sim.ScenarioError, match=r"2 islands of 32 .* room for 1.*48 at a; 16 at b"):
        sim.run(scenario)


def test_an_estimate_that_misses_the_healthy_replay_says_so():
    """Each node has a thin trunk of its own, and the job lies scattered over two racks."""
    tiers = [{"name": "pod", "nodes": 1, "oversubscription": 8}]
    job = {"name": "x", "model": DENSE, "seq_len": 4096, "micro_batches": 1, "chips": 32}
    scenario = {
        "cluster": {"system": "gb200-nvl72", "chips": 144, "tiers": tiers},
        "jobs": [job | {"placement": "random", "parallel": {"tp": 2}}],
        "variation": "1%",
        "campaign": {"duration": "1 h"},
    }
    assert "poor_fit" in set(sim.run(scenario).approximations["name"])
