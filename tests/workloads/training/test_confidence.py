"""The range round a step's time."""

import math

import pytest

import sim

ENDS = ["step_time_low_s", "step_time_high_s"]
MEASURED = {
    "name": "mine",
    "measured_on": {"chip": 2},
    "errors": {"chip": {"low": 0.9, "high": 1.2, "runs": 20}},
}


def factors(scenario, overrides=None):
    job = sim.run(scenario, overrides).jobs.iloc[0]
    return tuple(job[ENDS] / job["step_time_s"])


def test_ideal_software_has_no_range(ideal):
    assert sim.run(ideal()).jobs[ENDS].isna().all(axis=None)


def test_the_range_is_the_profile_s_errors_on_that_chip(ideal):
    result = sim.run(ideal(software=MEASURED))
    assert factors(result.scenario) == pytest.approx((0.9, 1.2))
    assert "likely range" in str(result)


def test_it_follows_the_step_of_a_campaign(ideal, tmp_path):
    changes = {"campaign": {"duration": "1 h"}, "faults": [{"chip": 0, "factor": 0.5}]}
    result = sim.run(ideal(software=MEASURED), changes)
    assert result.jobs["slowdown"][0] == pytest.approx(2, rel=0.01)
    assert factors(result.scenario) == pytest.approx((0.9, 1.2))
    assert "would likely take" in result.save_report(tmp_path / "a.html").read_text("utf-8")


def test_each_extrapolation_widens_it(ideal):
    def high(*doubts):
        return math.exp(math.hypot(*map(math.log, (1.2, *doubts))))

    other = {"cluster.chip.name": "other"}
    assert factors(ideal(16, software=MEASURED))[1] == pytest.approx(1.2)
    assert factors(ideal(32, software=MEASURED))[1] == pytest.approx(high(1.1))
    assert factors(ideal(32, software=MEASURED), other)[1] == pytest.approx(high(1.1, 1.25))


def test_a_mixture_of_experts_has_errors_of_its_own_if_any_were_measured(ideal):
    model, own = {"experts": 4, "top_k": 1}, {"chip": {"low": 0.7, "high": 1.3, "runs": 9}}
    assert factors(ideal(model=model, software=MEASURED))[1] == pytest.approx(
        math.exp(math.hypot(math.log(1.2), math.log(1.4)))
    )
    software = MEASURED | {"expert_errors": own}
    assert factors(ideal(model=model, software=software)) == pytest.approx((0.7, 1.3))
    assert factors(ideal(software=software)) == pytest.approx((0.9, 1.2))


def test_without_enough_runs_it_reaches_down_to_the_fastest_kernels(ideal):
    source = {"basis": "assumed", "source": "", "range": {"p10": 0.2, "p90": "100%"}}
    slow = {"matmul_efficiency": 0.5, "attention_efficiency": 0.5}
    scenario = ideal(software=MEASURED | slow | {"sources": dict.fromkeys(slow, source)})
    assert factors(scenario)[0] == pytest.approx(0.9)
    assert factors(scenario, {"jobs.0.software.errors.chip.runs": 3})[0] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("ends", "says"), [((2, 1), "Swap them"), (("1 s", "2 GB"), "two quantities of one kind")]
)
def test_a_bad_range_is_refused(ideal, ends, says):
    source = {
        "basis": "assumed",
        "source": "",
        "range": dict(zip(("p10", "p90"), ends, strict=True)),
    }
    with pytest.raises(sim.ScenarioError, match=says):
        ideal(software={"sources": {"jitter": source}})
