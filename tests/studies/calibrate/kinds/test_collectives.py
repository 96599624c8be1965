"""Fitting a library's constants, and the shipped ones against published runs."""

from dataclasses import replace

import pytest
import yaml
from collectives.benches import nodes

import sim
from sim.inputs.measurements.collective_runs import CollectiveRun, read_collective_runs
from sim.studies.calibrate.kinds import collectives as study


@pytest.fixture(scope="module")
def runs():
    return study.shipped_runs()


def test_a_fit_finds_known_constants_and_writes_a_system_that_has_them(tmp_path):
    system = tmp_path / "mine.yaml"
    system.write_text(yaml.safe_dump(nodes(1, library={"rules": [{"use": ["ring"]}]})))

    def true_time(n, size):  # a launch of 20 µs, 3 µs a step beyond the wire's 1, and 60% of it
        return 20e-6 + 2 * (n - 1) * (4e-6 + size / n / 60e9)

    measured = [
        CollectiveRun(str(n), "us", str(system), "all_reduce", n, 1, None, size, true_time(n, size))
        for n in (2, 4)
        for size in (4.0**k for k in range(5, 16))
    ]
    fit = study.calibrate(str(system), measured)
    assert fit.before["error"].abs().min() > 0.39
    assert fit.after["error"].abs().max() < 0.03
    assert set(fit.constants) == {
        "launch",
        "protocols.fitted.step.scale_up",
        "protocols.fitted.efficiency.scale_up",
    }
    written = tmp_path / "fitted.yaml"
    written.write_text(yaml.safe_dump(fit.keys))
    table = sim.collective("all_reduce", written, 3, sizes=[1e3, 1e9])
    assert list(table["time_s"]) == pytest.approx([true_time(3, 1e3), true_time(3, 1e9)], rel=0.03)


def test_too_little_data_leaves_constants_alone(runs):
    one_node = [replace(x, time_s=2 * x.time_s) for x in runs if x.series == "p5-1n"]
    fit = study.calibrate("p5.48xlarge", one_node)
    assert fit.constants
    assert not any("nic" in path or "gap" in path for path in fit.constants)
    assert "protocols.simple.efficiency.nic" in fit.notes[0]
    nothing = study.calibrate("p5", one_node[:2])
    assert nothing.constants == {}
    assert "Too little data" in nothing.notes[0]


def test_the_fits_prediction_is_the_simulators(runs):
    for row in study.predict(runs[::23]).itertuples():
        run = runs[::23][row.Index]
        table = sim.collective(
            row.op,
            row.system,
            row.chips,
            sizes=row.size_bytes,
            ranks_per_chip=run.ranks_per_chip,
            algorithm=run.algorithm,
        )
        assert table["time_s"][0] == pytest.approx(row.predicted_s, rel=1e-9)


def test_the_shipped_systems_match_every_source(runs):
    errors = study.error_table(study.predict([run for run in runs if run.fittable]))
    assert errors["median_error"].max() < 0.25
    assert errors["large_error"].max() < 0.15


def test_held_out_series_are_predicted(runs):
    polaris = [run for run in runs if run.system == "polaris"]
    held_out = study.predict(polaris, cross_validated=True)
    assert not held_out["predicted_s"].equals(study.predict(polaris)["predicted_s"])
    errors = study.error_table(held_out, by="series")
    assert errors["median_error"].max() < 0.25
    assert errors["large_error"].max() < 0.15


def test_two_nodes_predict_eight(runs):
    frame = study.extrapolated(runs, "polaris", chips=8)
    (errors,) = study.error_table(frame).itertuples()
    assert set(frame["chips"]) == {32}
    assert errors.median_error < 0.25
    assert errors.large_error < 0.15


def test_a_network_far_slower_than_the_systems_is_fitted(runs):
    slow = [replace(run, time_s=8 * run.time_s) for run in runs if run.series == "p4de-2n"]
    (errors,) = study.error_table(study.calibrate("p4de", slow).after).itertuples()
    assert errors.median_error < 0.25
    assert errors.large_error < 0.15


def test_runs_of_grade_c_are_reported_and_never_fitted(tmp_path):
    table = tmp_path / "runs.csv"
    rows = [f"all_reduce,8,{2**k},1,c" for k in range(20, 30)]
    table.write_text("\n".join(["op,chips,size_bytes,time_s,grade", *rows, "all_reduce,8,1,1,D"]))
    measured, notes = read_collective_runs(table, system="p5")
    fit = study.calibrate("p5", measured)
    assert "A, B or C" in notes[0]
    assert (fit.constants, len(fit.after)) == ({}, 10)
    assert "10 runs of grade C" in fit.notes[0]


def test_a_run_is_predicted_with_the_algorithm_that_it_names(tmp_path):
    system, table = tmp_path / "mine.yaml", tmp_path / "runs.csv"
    system.write_text(yaml.safe_dump(nodes(1)))
    table.write_text(
        "op,chips,size_bytes,time_s,algorithm\nall_reduce,4,0,1,ring\nall_reduce,4,0,1,"
    )
    frame = study.predict(read_collective_runs(table, system=str(system))[0])
    assert list(frame["predicted_s"]) == pytest.approx([6e-6, 2e-6])  # a ring's steps; a mesh's


def test_trn2_is_predicted_held_out_inside_a_chip_too(runs):
    trn2 = [run for run in runs if run.system == "trn2" and run.fittable]
    frame = study.predict(trn2, cross_validated=True)
    assert frame["error"].abs().median() < 0.15
    assert frame["error"][frame["chips"] == 1].abs().median() < 0.25
