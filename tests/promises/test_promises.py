"""What users rely on. A change that fails here breaks their scripts or their files.

Add names and columns freely. Never edit or remake `kept/`: it is what releases wrote and read.
"""

import inspect
from pathlib import Path

import pandas as pd
import pytest

import sim
from sim.cli.main import application
from sim.inputs.scenarios import catalog
from sim.tables.columns import COLUMNS

KEPT = Path(__file__).parent / "kept"
SITES = KEPT / "sites"
DOCS = Path(__file__).parents[2] / "docs"

PARAMETERS = {
    "run": "source overrides progress script policy",
    "load": "source overrides",
    "load_result": "folder",
    "sweep": "source vary workers scheduler executor out progress",
    "compare": "cases overrides workers scheduler executor out progress",
    "forecast": "source overrides draws catalog workers scheduler executor out progress",
    "load_forecast": "folder",
    "intervals": "table columns confidence",
    "plan": "source search deadline max_power budget objective vary",
    "explain": "",
    "collective": "op system chips",
    "add_algorithm": "",
    "domain_from_graph": "",
    "domain_graph": "",
}
CLASSES = "Forecast Phase Queue Result Scenario ScenarioError Script ScriptHandle Ticket"
COMMANDS = "run explain collective list show schema sweep plan report calibrate validate import"
COMMANDS += " compare forecast"
SYSTEMS = (
    "trn1 trn1n trn2 trn2-ultraserver trn3 trn3-ultraserver rainier inf1 inf2 p4d p4de p5 p5e p5en "
    "dgx-a100 dgx-a100-40gb dgx-h100 polaris tpu-v5p mi300x gaudi2 gaudi3"
)
SOFTWARE = "ideal neuron megatron-2021 nemo composer nanotron maxtext"
SUMMARY = (
    "name version chips simulated_s wall_s method exact agents utilisation allocation cost_usd "
    "energy_j peak_power_w"
)
TABLES = {
    "jobs": "name kind user chips status reason submit_s start_s end_s wait_s step_time_s "
    "tokens_per_s parameters flops_per_step mfu utilisation all_reduce_time_s all_reduce_exposed_s "
    "memory_bytes time_s bus_bandwidth_bytes_per_s slowdown bounded_slowdown goodput interruptions "
    "cost_usd energy_j cost_per_million_tokens_usd ttft_s tpot_s end_date",
    "steps": "job step start_s end_s",
    "chips": "chip job compute_s utilisation",
    "collectives": "job op axis purpose stage algorithm ranks size_bytes bus_bandwidth_bytes_per_s "
    "time_s queued_s peer_wait_s count exposed_s",
    "links": "kind name count capacity_bytes_per_s carried_bytes utilisation peak_utilisation",
    "breakdown": "job category chip_s",
    "memory": "job stage part size_bytes",
    "events": "time_s kind job component",
    "timeline": "job rank stream name start_s end_s",
    "blame": "job component",
    "occupancy": "time_s",
    "requests": "job",
    "checks": "path where value min max passed message",
}


def test_the_public_names_are_these_and_are_documented():
    assert sorted(sim.__all__) == sorted([*PARAMETERS, *CLASSES.split()])
    page = (DOCS / "python.md").read_text(encoding="utf-8")
    for name in sim.__all__:
        assert getattr(sim, name).__doc__
        assert f"`{name}" in page
    assert issubclass(sim.ScenarioError, ValueError)


@pytest.mark.parametrize("name", PARAMETERS)
def test_functions_keep_their_parameters(name):
    assert set(PARAMETERS[name].split()) <= set(inspect.signature(getattr(sim, name)).parameters)


def test_commands_catalog_names_and_columns_stay():
    assert set(COMMANDS.split()) <= {command.name for command in application().registered_commands}
    assert set(SYSTEMS.split()) <= set(catalog.entries("system"))
    assert set(SOFTWARE.split()) <= set(catalog.entries("software"))
    for table, columns in TABLES.items():
        assert set(columns.split()) <= set(COLUMNS[table])


def check_the_paper_answers(result):
    """`kept/scenario.yaml` works these out."""
    jobs = result.jobs.set_index("name")
    assert set(SUMMARY.split()) <= set(result.summary)
    assert jobs["time_s"]["sum"] == pytest.approx(0.030)
    assert jobs["parameters"]["train"] == 124_439_808
    assert result.summary["cost_usd"] == pytest.approx(4 * 10)
    assert result.checks["passed"].all()


def test_a_kept_scenario_runs():
    check_the_paper_answers(sim.run(KEPT / "scenario.yaml"))


def test_a_kept_result_loads_shows_and_runs_again(tmp_path):
    result = sim.load_result(KEPT / "result")
    check_the_paper_answers(result)
    assert "30 ms" in str(result)
    assert all(list(result.tables[name].columns) == list(COLUMNS[name]) for name in COLUMNS)
    check_the_paper_answers(sim.load_result(result.save(tmp_path)))
    check_the_paper_answers(sim.run(result.scenario))


def test_a_kept_calibration_still_sets_its_constants():
    """`ultrasim calibrate` wrote it from one made-up, slow run."""
    kept = {"cluster.software": KEPT / "neuron-calibrated.yaml"}
    fitted = sim.run("llama-8b", kept)
    stock = sim.run(fitted.scenario, {"cluster.software.matmul_efficiency": 0.796})
    assert fitted.scenario.cluster.software.matmul_efficiency == 0.552
    assert fitted.jobs["step_time_s"][0] > stock.jobs["step_time_s"][0]


def check_the_paper_answers_of_sites(result):
    """`kept/sites/scenario.yaml` works these out."""
    jobs, ledger = result.jobs.set_index("name"), result.breakdown.set_index("category")["chip_s"]
    assert result.sites["cost_usd"].tolist() == pytest.approx([200, 160, 10])
    assert ledger["undelivered"] == pytest.approx(4 * 4 * 3600)
    assert ledger.sum() == pytest.approx(20 * 10 * 3600)
    assert jobs["end_s"]["evaluate"] == pytest.approx(3 * 3600)
    assert (jobs["sites"]["train"], jobs["served"]["chat"]) == ("east, west", 1)
    assert result.checks["passed"].tolist() == [True, True]


def check_nothing_is_lost(folder, tables):
    for file in folder.glob("*.parquet"):
        saved = pd.read_parquet(file)
        assert tables[file.stem][list(saved)].count().to_dict() == saved.count().to_dict()


def test_a_kept_scenario_with_sites_runs():
    check_the_paper_answers_of_sites(sim.run(SITES / "scenario.yaml"))


def test_a_kept_campaign_loads_whole_shows_and_runs_again():
    result = sim.load_result(SITES / "result")
    check_the_paper_answers_of_sites(result)
    check_nothing_is_lost(SITES / "result", result.tables)
    assert "$370" in str(result)
    assert any("Convergence is not modelled" in note for note in result.notes)
    check_the_paper_answers_of_sites(sim.run(result.scenario))


def test_a_kept_forecast_loads_whole_and_shows():
    """No unknown moves the cost, and a job of 1 to 3 h follows one of an hour."""
    forecast = sim.load_forecast(SITES / "forecast")
    names = ("draws", "quantiles", "sensitivity", "chances", "unknowns")
    check_nothing_is_lost(SITES / "forecast", {name: getattr(forecast, name) for name in names})
    draws = forecast.draws.query("name == 'evaluate'")
    assert draws["summary.cost_usd"].tolist() == pytest.approx([370] * 4)
    assert draws["end_s"].between(2 * 3600, 4 * 3600).all()
    assert forecast.chances["chance"].tolist() == [1, 1]
    assert len(forecast.scenario.uncertain) == 3
    assert "$370" in str(forecast)


def test_a_kept_calibration_to_kernels_still_sets_its_constants():
    """`ultrasim calibrate` wrote it from four made-up products."""
    fitted = sim.load("llama-8b", {"cluster.software": SITES / "neuron-calibrated.yaml"})
    software = fitted.cluster.software
    assert (software.matmul_efficiency, software.kernel_launch) == pytest.approx((0.628, 34.1e-6))
