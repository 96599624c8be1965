"""Programs written by hand, on two chips whose all-reduce of 1 GB takes 10 ms."""

from collections import Counter

import numpy as np
import pytest
import simpy
from engine.trials import one_domain, training, transfer

import sim
from sim.engine.clock import TickEnvironment
from sim.engine.replay import replay
from sim.workloads import build
from sim.workloads.program import (
    Block,
    Collective,
    Communicate,
    Compute,
    Findings,
    Launch,
    ProcessGroups,
    Program,
    Receive,
    Repeat,
    Send,
    Sleep,
    Wait,
    Workload,
)

BOTH = ProcessGroups(np.array([[0, 1]]), "dp", "dp")
REDUCE = Collective(BOTH, "all_reduce", 1e9, "gradients", algorithm="ring")
SEND = Collective(ProcessGroups(np.array([[0, 1]]), "pp", "pp_forward"), "send", 1e9, "activations")


def ms(length):
    return Compute(length / 1000, "work")


@pytest.fixture(params=[True, False], ids=["fused", "unfused"])
def play(request, monkeypatch):
    def play(*ops, interference=0.0, others=(), **keys):
        programs = tuple(Program.repeating(x, 1) for x in ops)
        role, unit = np.arange(2) % len(ops), np.zeros(2, int)
        workload = Workload(programs, role, unit, lambda _: Findings(), interference=interference)
        monkeypatch.setitem(build.BUILDERS, "fixed", lambda *_: workload)
        job = {"name": "job", "kind": "fixed", "runtime": 0}
        scenario = sim.load({"cluster": one_domain(2), "jobs": [job, *others], **keys})
        return replay(scenario, fuse=request.param).tables

    return play


def ledger(tables):
    return (tables["breakdown"].set_index("category").chip_s * 1000).to_dict()


def test_a_launched_call_is_exposed_only_while_the_chip_waits_for_it(play):
    tables = play([Launch(REDUCE, "a"), Launch(REDUCE, "a"), ms(14), Wait("a")])
    assert ledger(tables) == pytest.approx({"compute": 28, "exposed_dp": 12})
    job, call = tables["jobs"].iloc[0], tables["collectives"].iloc[0]
    assert (job.all_reduce_time_s, job.all_reduce_exposed_s) == pytest.approx((0.020, 0.006))
    assert (call["count"], call.time_s, call.queued_s) == pytest.approx((2, 0.010, 0.005))


def test_a_call_starts_when_its_last_rank_arrives(play):
    tables = play([Communicate(REDUCE)], [ms(4), Communicate(REDUCE)])
    assert ledger(tables) == pytest.approx({"compute": 4, "peer_wait": 4, "exposed_dp": 20})
    assert tables["collectives"].peer_wait_s[0] == pytest.approx(0.002)
    assert tables["timeline"].query("stream == 'dp'").start_s.tolist() == pytest.approx([0.004] * 2)


@pytest.mark.parametrize(
    "ops", [[Communicate(REDUCE, ms(20))], [Launch(REDUCE, 0), ms(20), Wait(0)]]
)
def test_a_call_in_flight_takes_its_share_of_the_compute(play, ops):
    # 10 ms at 80% leaves 12 ms of the work.
    assert play(ops, interference=0.2)["jobs"].end_s[0] == pytest.approx(0.022)


def test_a_send_does_not_wait_for_its_receive_unless_asked(play):
    send = Send(SEND)
    assert play([send, ms(3)], [ms(12), Receive(SEND)])["jobs"].end_s[0] == pytest.approx(0.012)
    tables = play([ms(1), send, Wait(send), ms(3)], [Receive(SEND), Sleep(0.013)])
    assert ledger(tables) == pytest.approx({"compute": 4, "exposed_pp": 20, "bubble": 2, "idle": 2})


def test_other_traffic_opens_a_fused_block_in_mid_call(play):
    block = Block((Communicate(REDUCE), ms(5), Communicate(REDUCE)))
    noise = transfer("noise", 0, 1, "100 MB", start="42 ms")
    tables = play([Repeat(block, 3)], others=[noise])
    assert tables["jobs"].end_s.tolist() == pytest.approx([0.076, 0.044])
    assert tables["collectives"]["count"][0] == 6


def test_a_rank_that_never_joins_is_named(play):
    with pytest.raises(
        sim.ScenarioError, match=r"deadlock: rank 0 waits in all_reduce .* for rank 1"
    ):
        play([Communicate(REDUCE)], [ms(1)])


def test_a_receive_without_a_send_is_named(play):
    with pytest.raises(sim.ScenarioError, match=r"rank 1 waits for a send .* from rank 0"):
        play([ms(1)], [Receive(SEND)])


def test_ranks_that_make_different_calls_are_named(play):
    other = Collective(BOTH, "all_gather", 1e9, "weights")
    with pytest.raises(sim.ScenarioError, match=r"calls all_\w+ .* where rank . calls all_"):
        play([Communicate(REDUCE)], [Communicate(other)])


@pytest.mark.parametrize(
    ("jobs", "keys", "message"),
    [
        ([training(steps=10_000_000)], {}, r"10,000,000 steps .* ops one by one.* `campaign`"),
        (
            [training(steps=100_000, parallel={"pp": 2})],
            {"method": "unfolded"},
            "Use `method: auto`",
        ),
        ([training("a"), training("b")], {}, "needs all 64 chips, as it gives no `chips`"),
        ([training(placement=[0, 64])], {}, "no chip 64"),
        ([training(placement=[1, 1])], {}, "lists chip 1 twice"),
        (
            [training("a", placement=[0, 1]), training("b", placement=[1, 2])],
            {},
            "both placed on chip 1",
        ),
        ([transfer("a", 0, 64)], {}, "no chip 64"),
        ([training()], {"timeline_ranks": [64]}, "no job has a rank 64"),
    ],
)
def test_what_cannot_be_replayed_is_refused(jobs, keys, message):
    with pytest.raises(sim.ScenarioError, match=message):
        sim.run({"cluster": one_domain(64), "jobs": jobs, **keys})


def test_each_agent_does_its_own_work(play, monkeypatch):
    """The chip times the computes, the engine the call, and the link wakes to count its bytes."""
    slept, last = Counter(), {}
    step = TickEnvironment.step

    def watched(env):
        step(env)
        for name, process in processes:
            if process.target is not last.get(process):
                last[process] = process.target
                slept[name, isinstance(process.target, simpy.Timeout)] += 1

    def started(env, generator):
        processes.append((generator.__qualname__, simpy.Process(env, generator)))
        return processes[-1][1]

    processes = []
    monkeypatch.setattr(TickEnvironment, "step", watched)
    monkeypatch.setattr(TickEnvironment, "process", started)
    tables = play([ms(1), Communicate(REDUCE), ms(2), Communicate(REDUCE), ms(3)])
    assert slept["ChipAgent.run", True] == 3
    assert slept["CollectiveEngine.run", True] + slept["CollectiveEngine.run", False] >= 4
    assert slept["LinkAgent.run", False] == 3  # at its start, and after each call
    assert tables["links"].carried_bytes[0] == pytest.approx(2e9)
