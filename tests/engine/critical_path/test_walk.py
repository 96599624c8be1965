"""The walk, against pipelines worked out on paper and against replays."""

import numpy as np
import pytest
from engine.trials import one_domain, random_scenario, training

import sim
from sim.collectives.planner import Planner
from sim.engine.critical_path.walk import CriticalPath
from sim.engine.placement import place
from sim.fabric.fleet import Fleet
from sim.fabric.health import chip_speeds
from sim.fabric.topology import Fabric
from sim.workloads.build import workload
from sim.workloads.program import (
    Collective,
    Communicate,
    Compute,
    Findings,
    Launch,
    ProcessGroups,
    Program,
    Receive,
    Send,
    Wait,
    Workload,
)

REDUCE = Collective(ProcessGroups(np.array([[0, 1]]), "dp", "dp"), "all_reduce", 1e9, "gradients")
SEND = Collective(ProcessGroups(np.array([[0, 1]]), "pp", "pp_forward"), "send", 1e9, "values")


def path(*programs, interference=0.0):
    """Two ranks: two stages of one replica, or two replicas of one stage."""
    role, replica = (np.arange(2), np.zeros(2, int))[:: 1 if len(programs) > 1 else -1]
    programs = tuple(Program.repeating(ops, 1) for ops in programs)
    built = Workload(programs, role, replica, lambda _: Findings(), interference=interference)
    return CriticalPath(built)


def work(seconds):
    return Compute(seconds, "work")


def test_a_pipeline_goes_at_the_pace_of_its_slowest_part():
    walk = path([work(2), Send(SEND)] * 4, [Receive(SEND), work(3)] * 4)
    assert walk.step_s({SEND: 1}) == 2 + 1 + 4 * 3
    assert walk.step_s({SEND: 5}) == 2 + 4 * 5 + 3  # sends queue behind each other
    assert walk.step_s({SEND: 1}, [[0.5], [1]]) == 4 * 4 + 1 + 3


def test_replicas_wait_for_each_other_only_when_they_run_together():
    walk = path([work(1), Communicate(REDUCE), work(2)])
    assert walk.walk({REDUCE: 3}, [[1, 0.5]]).tolist() == [6, 9]
    assert walk.walk({REDUCE: 3}, [[1, 0.5]], together=True).tolist() == [7, 9]


def test_the_timeline_has_each_run_of_ops():
    timeline = path([work(2), Send(SEND)] * 2, [Receive(SEND), work(3)] * 2).timeline({SEND: 1})
    runs = sorted(x for x in zip(timeline.start_s, timeline.end_s, strict=True) if x[0] < x[1])
    assert runs == [(0, 2), (2, 3), (2, 4), (3, 6), (4, 5), (6, 9)]


def test_a_collective_across_roles_waits_for_the_last():
    walk = path([work(1), Communicate(REDUCE), work(5)], [work(4), Communicate(REDUCE)])
    assert walk.step_s({REDUCE: 3}) == 4 + 3 + 5


@pytest.mark.parametrize(
    "ops", [[Communicate(REDUCE, work(20))], [Launch(REDUCE, 0), work(20), Wait(0)]]
)
def test_a_call_in_flight_takes_its_share_of_the_compute(ops):
    walk = path(ops, interference=0.2)
    assert walk.step_s({REDUCE: 10}) == pytest.approx(22)  # 10 s at 80% leave 12 s of the work
    assert walk.step_s({REDUCE: 30}) == pytest.approx(30)


def test_what_is_down_takes_for_ever():
    walk = path([Launch(REDUCE, 0), work(20), Wait(0)], interference=0.2)
    assert walk.step_s({REDUCE: np.inf}) == walk.step_s({REDUCE: 1}, [[1, 0]]) == np.inf


def test_a_deadlock_is_refused():
    with pytest.raises(sim.ScenarioError, match="wait for each other"):
        path([Receive(SEND), Communicate(REDUCE)], [Communicate(REDUCE), Send(SEND)])


def walked(scenario):
    """The first job's step, with each call at the time of its first group alone."""
    scenario = sim.load(scenario)
    fabric = Fabric(scenario.cluster)
    planner, chips = (
        Planner(fabric),
        place(Fleet(scenario.cluster), scenario.jobs, scenario.seed)[0],
    )
    built, endpoints = (
        workload(scenario.jobs[0], scenario.cluster, len(chips)),
        fabric.endpoints(chips),
    )
    times = {}
    for call in (call for program in built.programs for call in program.step.calls):
        group = endpoints[call.groups.ranks[0]]
        choice = planner.choose(call.op, call.size_bytes, call.algorithm, group)
        times[call] = planner.terms(planner.flows(choice, group), call.size_bytes).time_s
    own = chip_speeds(fabric.chips, scenario.variation, scenario.seed)[fabric.chip_of(endpoints)]
    speeds = np.full((len(built.programs), built.replica_set.max() + 1), np.inf)
    np.minimum.at(speeds, (built.role, built.replica_set), own)
    return CriticalPath(built, interference=False).step_s(times, speeds)


@pytest.mark.parametrize(
    "parallel",
    [
        {"tp": 2, "zero": 3},
        {"tp": 2, "pp": 4},
        {"tp": 2, "pp": 2, "virtual_stages": 2},
        {"pp": 4, "schedule": "zero_bubble"},
    ],
)
def test_with_links_to_spare_it_equals_the_unfolded_replay_under_variation(parallel):
    cluster = one_domain(16, "full_mesh", "1 us")
    job = training(parallel=parallel, algorithms=dict.fromkeys(("tp", "dp"), "ring"))
    scenario = {"cluster": cluster, "jobs": [job], "variation": "5%", "method": "unfolded"}
    assert walked(scenario) == pytest.approx(sim.run(scenario).jobs.step_time_s[0], rel=1e-3)


@pytest.mark.parametrize("seed", [101, 103, 104, 107, 113, 116])
def test_no_replay_is_faster(seed):
    scenario = random_scenario(seed)
    assert walked(scenario) <= sim.run(scenario).jobs.step_time_s[0] * (1 + 1e-9)
