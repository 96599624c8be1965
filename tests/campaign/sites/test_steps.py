"""Steps across sites and on islands, against the replay and on paper."""

import pytest
from campaign.toys import (
    FAST_CHIP,
    by_site,
    delivery,
    fault,
    fleet,
    play,
    recovery,
    row,
    step_s,
    training,
)

import sim

approx = pytest.approx

FAST = {"chips": 4, "chip": FAST_CHIP}
ISLANDS = {"islands": {"sync_every": 4}}


def paces(result):
    steps = result.steps
    return ((steps["end_s"] - steps["start_s"]) / steps["steps"]).tolist()


@pytest.mark.parametrize(
    "keys", [{}, ISLANDS, {"islands": {"sync_every": 4, "fragments": 2, "overlap_steps": 1}}]
)
@pytest.mark.parametrize("reprice", ["cached", "always"])
def test_slow_and_dead_site_links_cost_what_they_do_in_a_replay(keys, reprice):
    machines, job = fleet(4, 4, 4, link="2 GB/s"), training("x", 12, **keys)
    slow, dead = {"site_link": ["a", "b"], "factor": 0.25}, {"site_link": ["b", "c"]}
    faults = [fault(10, 10, **slow), fault(30, 10, **dead)]
    healthy, slowed, detoured = (step_s(machines, job, faults=x) for x in ([], [slow], [dead]))
    result = play(machines, [job], faults, duration="50 s", reprice=reprice)
    assert paces(result) == approx([healthy, slowed, healthy, detoured, healthy])
    assert row(result)["interruptions"] == 0


@pytest.mark.parametrize("keys", [{}, ISLANDS])
def test_a_job_that_is_cut_in_two_stalls_and_one_at_a_single_site_does_not(keys):
    machines, cut = fleet(8, 4), [fault(10, 20, site_link=["a", "b"])]
    jobs = [training("one", 4, sites=["a"]), training("both", 8, **keys)]
    assert play(machines, jobs, cut, duration="100 s").jobs["goodput"].tolist() == approx([1, 0.8])
    ended = play(
        machines,
        [jobs[1] | {"chips": 12, "global_batch": 12, "steps": 10**6}],
        [fault(1, site_link=["a", "b"])],
    )
    assert row(ended)["reason"] == "it waits for site_link a-b, which is down for ever"


@pytest.mark.parametrize("islands", [{}, {"count": 2}, {"count": 4, "overlap_steps": 2}])
@pytest.mark.parametrize("part", [{"chip": 1}, {"chip": 6}, {"nic": 2}, {"site": "b"}])
def test_the_slowest_island_sets_the_pace(islands, part):
    machines = fleet(4, FAST)
    job = training("x", 8, islands={"sync_every": 4} | islands, parallel={"pp": 2})
    faults = [part | {"factor": 0.4}]
    found = row(play(machines, [job], faults, duration="10 s"))["step_time_s"]
    assert found == approx(step_s(machines, job, faults=faults), rel=0.05)


def test_a_dead_trunk_stalls_islands_that_only_meet_through_it():
    machines = fleet(4, 4, tiers=[{"name": "pod", "nodes": 4}])
    cut = [fault(10, 20, uplink=["pod", 1])]
    result = play(machines, [training("x", 8, **ISLANDS)], cut, duration="100 s")
    assert row(result)["goodput"] == approx(0.8)


def test_an_island_on_faster_hardware_computes_less():
    machines, job = fleet(4, FAST), training("x", 8, **ISLANDS)
    replay = sim.run({"cluster": machines, "jobs": [job]})
    result = play(machines, [job | {"steps": 400}])
    assert by_site(result, "utilisation") == approx(by_site(replay, "utilisation"))
    assert any("Convergence is not modelled" in note for note in result.notes)


@pytest.mark.parametrize("groups", [None, 3])
def test_under_replica_one_island_s_failure_stops_no_other(groups):
    """A third of the replicas is away for the 20 s of the fault, and the 5 s of a restart."""
    machines = fleet(4, FAST, 4, link="1 EB/s", nic={"count": 1, "bandwidth": "1 EB/s"})
    job = training("x", 12, **ISLANDS, **recovery(2, 5, policy="replica", groups=groups))
    dark = [fault(10, 20, site="b"), *(fault(10, 20, site_link=["b", x]) for x in "ac")]
    result = play(machines, [job], dark, duration="100 s")
    assert row(result)["goodput"] == approx(1 - 25 / 3 / 100, rel=1e-4)
    assert result.steps["chips"].tolist() == [12, 8, 12]


def test_an_island_takes_replacements_only_at_its_own_site():
    job = training("x", 8, steps=10**7, placement=list(range(8)), **ISLANDS)
    result = play(
        fleet(4, 8), [job], [fault(10, 20, chip=0), fault(50, 20, chip=4)], duration="90 s"
    )
    assert row(result)["repair_wait_s"] == 20


@pytest.mark.parametrize("policy", ["elastic", "replica"])
def test_islands_join_as_their_sites_are_delivered(policy):
    """Alone, the first exchanges nothing. Elastic, it does the whole batch; else its own half."""
    machines = fleet(4, FAST | {"deliveries": [delivery(4, 10)]})
    job = training("x", 8, min_chips=1, **ISLANDS, **recovery(policy=policy))
    batch = {"global_batch": 16 if policy == "elastic" else 8}
    alone_s = step_s(machines, training("x", 4, sites=["a"]) | batch) * 16 / batch["global_batch"]
    assert paces(play(machines, [job], duration="20 s")) == approx(
        [alone_s, step_s(machines, job)], rel=0.01
    )


def test_a_synchronous_job_pays_for_the_site_link_once_it_grows_across_it():
    machines = fleet(4, {"chips": 4, "deliveries": [delivery(4, 10)]}, link="1 GB/s")
    job = training("x", 8, min_chips=1, **recovery(policy="elastic"))
    alone_s = step_s(machines, training("x", 4, global_batch=16))
    assert paces(play(machines, [job], duration="20 s")) == approx(
        [alone_s, step_s(machines, job)], rel=0.03
    )


def test_two_jobs_with_islands_take_the_sites_that_are_free():
    jobs = [training(name, 8, steps=100, **ISLANDS) for name in "xy"]
    result = play(fleet(4, 4, 4, 4), jobs)
    assert result.jobs[["sites", "start_s"]].to_numpy().tolist() == [["a, b", 0], ["c, d", 0]]


def test_groups_that_would_straddle_islands_are_refused():
    job = training("x", 12, steps=1, **ISLANDS, **recovery(policy="replica", groups=2))
    with pytest.raises(sim.ScenarioError, match=r"have 8, 4 replicas. The choices are 3, 6, 12"):
        play(fleet(8, 4), [job])


def test_a_site_link_is_down_during_its_maintenance():
    """Two windows of 10 s cut the job in two, in a campaign of 100 s."""
    window = {"site_link": ["a", "b"], "start": "20 s", "duration": "10 s", "every": "50 s"}
    job = training("x", 8, checkpoint={"interval": "30 s", "survives": "node"})
    result = play(fleet(4, 4), [job], duration="100 s", maintenance=[window])
    assert (row(result)["goodput"], row(result)["interruptions"]) == approx((0.8, 0))
    assert result.events.query("kind == 'maintenance'")["time_s"].tolist() == [20, 70]
