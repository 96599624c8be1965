"""Input past a limit of docs/limits.md is refused, with the place and the limit."""

import pytest

import sim

WINDOW = {"node": 0, "duration": "1 s"}
SERVICE = {"kind": "service", "period": "2 s", "demand": [{"at": 0, "chips": 1}]}
CAMPAIGN = {"campaign.duration": "30 d"}


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"cluster.deliveries": [{"chips": 1, "at": "1 d"}] * 1001}, "deliveries.*1,000"),
        ({"cluster.site_links": [{"between": [*"ab"], "bandwidth": "1 GB/s"}] * 2049}, "2,048"),
        ({"jobs.0.islands.sync_every": 10**6}, "sync_every.*100,000"),
        ({"jobs.0.recovery.groups": 1 << 21}, "groups.*1,048,576"),
        ({"campaign.scheduler.quotas": dict.fromkeys(map(str, range(10_001)), 1)}, "10,000"),
        ({"campaign.maintenance": [WINDOW] * 10_001}, "maintenance.*10,000"),
        ({"uncertain": {f"jobs.{n}.chips": [1] for n in range(201)}}, "uncertain.*200"),
        ({"uncertain": {"cluster.chips": list(range(1001))}}, "uncertain.*1,000"),
        # Each of three recurs 1,296,000 times in 30 days.
        (CAMPAIGN | {"campaign.maintenance": [WINDOW | {"every": "2 s"}] * 3}, "3,888,000 windows"),
        (CAMPAIGN | {"jobs": [SERVICE | {"name": x} for x in "abc"]}, "3,888,000 changes"),
    ],
)
def test_a_scenario_past_a_limit_is_refused(changes, says):
    with pytest.raises(sim.ScenarioError, match=says):
        sim.run("llama-8b", changes)


def test_a_plan_of_too_many_variants_is_refused():
    with pytest.raises(sim.ScenarioError, match=r"1,001 combinations.*limit is 1,000"):
        sim.plan("llama-8b", vary={"seed": range(1001)})
