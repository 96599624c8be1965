"""Call times on paper. A ring of 2 ranks puts a call's whole size on each of its links."""

import numpy as np
import pytest
from engine.trials import lone_chips, training

import sim
from sim.engine.critical_path.call_times import CallTimer
from sim.engine.routed_jobs import route_jobs
from sim.engine.routing.link_table import LinkTable
from sim.engine.routing.router import routers_of
from sim.fabric.fleet import Fleet
from sim.fabric.health import Health


def test_a_slow_nic_slows_the_calls_of_its_own_replica_set():
    job = training(parallel={"tp": 2, "sequence_parallel": False}, algorithms={"tp": "ring"})
    scenario = sim.load(
        {"cluster": lone_chips(6), "jobs": [job], "faults": [{"nic": 2, "factor": 0.25}]}
    )
    fleet = Fleet(scenario.cluster)
    health = Health(fleet, scenario.faults)
    (placed,) = route_jobs(routers_of(fleet), health, [(scenario.jobs[0], np.arange(6))], "auto")
    table = LinkTable(health, [placed])
    timer, factors = CallTimer(placed, table, table.label > 0), np.where(table.label, 0.25, 1.0)
    times = timer.by_replica_set(factors)
    call = next(x for x in times if (x.groups.axis, x.op) == ("tp", "all_reduce"))
    healthy = call.size_bytes / 100e9
    assert timer.healthy()[call] == pytest.approx(healthy)
    assert times[call] == pytest.approx([healthy, 4 * healthy, healthy])
    assert {x.max() for call, x in times.items() if call.groups.axis == "dp"} == {0}
    links, seconds = next(x[1:] for x in timer.by_slow_link(factors) if x[0] is call)
    assert [fleet.describe(link)[0] for link in table.ids[links]] == ["nic 2", "nic 2"]
    assert seconds == pytest.approx([4 * healthy] * 2)
