"""A forecast's folder, its command, and its use as a test."""

import json

import pandas as pd
import paper
import pytest

import sim
from sim.studies.sweep import runner

UNCERTAIN = {"jobs.a.runtime": {"min": "1 h", "max": "9 h"}, "campaign.takes_out": ["chip", "node"]}
TABLES = ("quantiles", "sensitivity", "chances", "unknowns")


def test_it_resumes_goes_on_to_more_draws_and_loads_as_it_was(tmp_path, monkeypatch):
    scenario = paper.fixed(uncertain=UNCERTAIN, expect={"jobs.a.end_s": {"max": "5 h"}})

    def stop(what, share):
        if what == "3 of 4 draws":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sim.forecast(scenario, draws=4, workers=1, out=tmp_path, progress=stop)
    with pytest.raises(sim.ScenarioError, match="was stopped"):
        sim.load_forecast(tmp_path)
    ran, run = [], runner.run_loaded
    monkeypatch.setattr(runner, "run_loaded", lambda *given: ran.append(1) or run(*given))
    sim.forecast(scenario, draws=4, workers=1, out=tmp_path)
    found = sim.forecast(scenario, draws=8, workers=1, out=tmp_path)
    assert len(ran) == 5
    assert list(found.draws)[:5] == ["draw", *UNCERTAIN, "seed", "name"]

    again = sim.load_forecast(tmp_path)
    for name in TABLES:
        pd.testing.assert_frame_equal(getattr(again, name), getattr(found, name))
    assert (str(again), again.scenario) == (str(found), found.scenario)
    assert "p90" in found._repr_html_()

    manifest = json.loads((tmp_path / "forecast.json").read_text())
    (tmp_path / "forecast.json").write_text(json.dumps(manifest | {"format_version": 2}))
    with pytest.raises(sim.ScenarioError, match="format version 2"):
        sim.load_forecast(tmp_path)
    with pytest.raises(sim.ScenarioError, match="other than a sweep"):
        sim.sweep(scenario, out=tmp_path)


def test_the_command_holds_only_an_expectation_with_a_chance(cli, tmp_path):
    scenario = paper.fixed(uncertain=UNCERTAIN, expect={"jobs.a.end_s": {"max": "5 h"}})
    command = ["forecast", paper.write(tmp_path / "a.yaml", scenario), "--draws", 4, "--workers", 1]
    ended = cli(*command, "--no-catalog")
    assert (ended.status, ended.err) == (0, "")
    assert "leaves out the software profile's own error" in ended.out
    assert cli(*command, "--set", "expect.jobs.a.end_s.chance=50%").status == 0
    ended = cli(*command, "--set", "expect.jobs.a.end_s.chance=0.6")
    assert ended.status == 1
    assert "at most 5 h in 2 of 4 draws (50%); expected in 60%" in ended.err
    assert cli(*command, "--set", "expect.jobs.a.end_s.chance=90").status == 2


def test_a_misspelt_expectation_says_so_and_a_forecast_with_no_run_is_refused():
    found = sim.forecast(paper.fixed(expect={"jobs.a.end": {"max": 1, "chance": 0.5}}), draws=1)
    assert 'Did you mean "end_s"' in found.chances["message"][0]
    with pytest.raises(sim.ScenarioError, match="every draw was refused"):
        sim.forecast(paper.training(), {"jobs.0.parallel.tp": 3}, draws=2, workers=1)


def test_of_a_queue_the_answer_is_the_cluster_s():
    arrivals = {"rate": "1/h", "count": 5, "mix": {"a": 1}}
    found = sim.forecast(paper.fixed(campaign={"arrivals": arrivals}), draws=4, workers=1)
    assert found.quantiles["job"].isna().all()
    assert found.quantiles.set_index("column").loc["summary.chips", "p50"] == 8
    assert "wait, 95th percentile" in str(found)
