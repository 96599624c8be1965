"""The shipped libraries: where their constants come from, and that a refit makes them again."""

from dataclasses import replace

import pytest
import yaml

from sim.inputs.measurements.collective_runs import cluster_of
from sim.inputs.scenarios import catalog
from sim.studies.calibrate.kinds import collective_fits
from sim.studies.calibrate.kinds.collective_predictor import constant
from sim.studies.calibrate.kinds.collective_times import TUNABLE_KEYS
from sim.studies.calibrate.kinds.collectives import predict

SYSTEMS = catalog.entries("system")


def basis(system, path):
    """That of the most specific source above a library's key."""
    sources = cluster_of(system).sources
    above = (".".join(("library", *path[:depth])) for depth in range(len(path), -1, -1))
    return next(sources[name].basis for name in above if name in sources)


def leaves(tree, path=()):
    for key, value in tree.items():
        yield from (
            leaves(value, (*path, key)) if isinstance(value, dict) else [((*path, key), value)]
        )


def test_the_shipped_constants_are_the_fits(tmp_path):
    runs, texts = collective_fits.shipped_runs(), collective_fits.refit_catalog()
    assert {run.system for run in runs} - {path.stem for path in texts} == {"trn3-ultraserver"}
    for path, text in texts.items():
        shipped, remade = (yaml.safe_load(x)["library"] for x in (path.read_text("utf-8"), text))
        assert dict(leaves(remade)).keys() == dict(leaves(shipped)).keys()
        some = [run for run in runs if run.system == path.stem] or [
            replace(run, system=path.stem) for run in runs if run.series == "gb200-nvl72-2racks"
        ]
        copy = tmp_path / path.name
        copy.write_text(text, "utf-8")
        again = predict([replace(run, system=str(copy)) for run in some])
        assert list(again["predicted_s"]) == pytest.approx(
            list(predict(some)["predicted_s"]), rel=0.05
        )
    assert texts[SYSTEMS["trn1"]] == SYSTEMS["trn1"].read_text("utf-8")


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_constant_is_called_fitted_only_if_it_was(system):
    text = SYSTEMS[system].read_text("utf-8").replace("  # not fitted", " unfitted")
    for path, value in leaves(yaml.safe_load(text).get("library", {})):
        by_a_fit = "`ultrasim calibrate` writes" in text and path[0] in TUNABLE_KEYS
        if by_a_fit:
            assert basis(system, path) == ("assumed" if "unfitted" in value else "fitted"), path
        else:
            assert basis(system, path) != "fitted", path


def test_no_fitted_constant_sits_at_its_bound():
    starts = {}
    for shipped in collective_fits.shipped_fits():
        starts |= shipped.start
    fitted = [
        (system, path, value)
        for system in SYSTEMS
        for path, value in collective_fits.shipped_constants(system).items()
        if basis(system, path) == "fitted"
    ]
    assert {system for system, _, _ in fitted} >= {"trn2", "p5", "gb200-nvl72", "rainier"}
    for system, path, value in fitted:
        bounds = constant(path, starts[path])
        assert 2 * bounds.low < value < 0.97 * bounds.high, (system, path)
