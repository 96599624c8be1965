"""The fitter and the hold-out, on times that follow a formula."""

import numpy as np
import pandas as pd
import pytest

from sim.studies.calibrate.error_tables import summarise_errors
from sim.studies.calibrate.fitter import Constant, FitProblem, fit, one_at_a_time
from sim.studies.calibrate.predictor import Predictor, compare_all

SIZES = np.geomspace(0.01, 100, 20)
VAGUE = Constant(prior=1.0, low=0.01, high=100.0, spread=2.0)


def line(measured, names=("latency", "per_byte"), constant=VAGUE, **options):
    """time = latency + launch + size × per_byte"""

    def predict(trial):
        x = {"latency": 1.0, "launch": 0.0, "per_byte": 1.0} | trial
        return x["latency"] + x["launch"] + SIZES[: len(measured)] * x["per_byte"]

    constants = dict.fromkeys(names, constant)
    return fit(FitProblem(constants, one_at_a_time(predict), measured, 0.01, **options))


def test_it_finds_the_constants_that_made_the_times():
    assert line(3 + 0.5 * SIZES) == {"latency": 3.0, "per_byte": 0.5}


def test_an_outlier_hardly_moves_it():
    measured = (3 + 0.5 * SIZES) * np.where(np.arange(20) == 3, 10, 1)
    assert line(measured) == pytest.approx({"latency": 3, "per_byte": 0.5}, rel=0.01)


def test_a_constant_stays_within_its_bounds():
    assert line(3 + 0.5 * SIZES, constant=VAGUE._replace(high=2.0))["latency"] == 2.0


def test_constants_that_the_data_cannot_settle_are_left_out():
    names = ("latency", "launch", "per_byte")
    assert list(line(3 + 0.5 * SIZES, (*names, "unused"), fewest_dependents=3)) == list(names)
    assert list(line(3 + 0.5 * SIZES[:3], names, independent_only=True)) == ["latency"]
    assert line(SIZES[:0]) == {}


def test_the_search_leaves_a_plateau_that_stops_a_descent():
    def predict(trials):  # of two protocols the faster is used, and one is fixed at 0.5
        return np.minimum(trials["other"], 0.5)[:, None] * SIZES

    problem = ({"other": VAGUE}, predict, 0.2 * SIZES, 0.01)
    assert fit(FitProblem(*problem)) == {"other": 1.0}
    assert fit(FitProblem(*problem, many_minima=True)) == {"other": 0.2}


class OneTime(Predictor):
    """Predicts the same time for every run."""

    groups = ("a", "b", "a", "b")
    measured = np.array([2.0, 4.0, 2.0, 4.0])

    def typical(self, used):
        return {"time": 1.0}

    def fit(self, start, used):
        predict = one_at_a_time(lambda trial: np.full(used.sum(), trial["time"]))
        return fit(FitProblem({"time": VAGUE}, predict, self.measured[used], 0.01))

    def compare(self, constants, wanted):
        time = constants.get("time", 3.0)
        frame = pd.DataFrame({"group": self.groups, "predicted_s": time})
        return frame.assign(error=time / self.measured - 1)[wanted]


def test_each_group_is_predicted_from_the_others():
    frame = compare_all([OneTime()], cross_validated=True)
    assert list(frame["held_out_s"]) == [4, 2, 4, 2]
    assert summarise_errors(frame, "group", "worst").to_dict("list") == {
        "group": ["a", "b"],
        "runs": [2, 2],
        "worst_error": [0.5, 0.25],
        "worst_held_out_error": [1.0, 0.5],
    }
