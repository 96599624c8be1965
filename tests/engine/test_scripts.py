"""Scripts that change health during a replay, against the same changes written as faults."""

import pytest
from engine.trials import lone_chips, one_domain, ring, training

import sim
from sim.engine import scripting


def run(process, components, **keys):
    scenario = {"cluster": one_domain(8, "ring"), "jobs": [ring()], **keys}
    return sim.run(scenario, script=sim.Script(process, components))


@pytest.mark.parametrize("factor", [0, 0.5])
@pytest.mark.parametrize("target", [{"chip": 1}, {"nic": 2}, {"node": 1}, {"uplink": ["pod", 0]}])
def test_a_script_does_what_a_fault_does(target, factor):
    def process(handle):
        yield handle.sleep(0.001)
        handle.set_health(factor, **target)
        yield handle.sleep(0.003)
        handle.set_health(1, **target)

    cluster = lone_chips(8, 2, tiers=[{"name": "pod", "nodes": 2, "oversubscription": 4}])
    scenario = {"cluster": cluster, "jobs": [training(parallel={"tp": 4})]}
    fault = target | {"factor": factor, "start": "1 ms", "duration": "3 ms"}
    scripted = sim.run(scenario, script=sim.Script(process, [target]))
    faulted = sim.run(scenario | {"faults": [fault]})
    assert scripted.jobs.end_s[0] == pytest.approx(faulted.jobs.end_s[0], rel=1e-9)
    assert scripted.events.kind.tolist() == faulted.events.kind.tolist()


def test_a_script_reads_the_clock_and_health_and_ends_with_the_jobs():
    seen = []

    def process(handle):
        handle.set_health(0.5, chip=0)
        while True:
            seen.append((handle.now, handle.health(chip=0)))
            yield handle.sleep(0.01)

    run(process, [{"chip": 0}], faults=[{"chip": 0, "factor": 0.5, "start": "5 ms"}])
    assert seen == [(0, 0.5), (pytest.approx(0.01), 0.25)]


def test_what_a_script_leaves_down_fails_the_job():
    def process(handle):
        yield handle.sleep(0.001)
        handle.set_health(0, chip=2)

    assert "chip 2" in run(process, [{"chip": 2}]).jobs.reason[0]


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda handle: handle.set_health(0.5, chip=1), "chip 1, which it did not declare"),
        (lambda handle: handle.set_health(2, chip=0), "from 0 .down. to 1"),
        (lambda handle: handle.health(rack=0), "not a component"),
        (lambda handle: handle.sleep(-1), "cannot sleep"),
        (lambda handle: 3, "yielded 3"),
        (lambda handle: handle.sleep(0), "woke 100 times"),
    ],
)
def test_a_faulty_script_is_told_why(act, message, monkeypatch):
    def process(handle):
        while True:
            yield act(handle)

    monkeypatch.setattr(scripting, "MAX_WAKES", 100)
    with pytest.raises(sim.ScenarioError, match=message):
        run(process, [{"chip": 0}])
