"""Seeded campaigns that mix everything, with the pool audited at the end of each instant."""

import numpy as np
import pytest
from campaign.toys import (
    FAST_CHIP,
    checkpoint,
    cluster,
    delivery,
    fault,
    fixed,
    fleet,
    in_order,
    play,
    recovery,
    service,
    training,
    window,
)

from sim.campaign.parts import touched
from sim.campaign.simulation import CampaignSimulation


def audit(simulation):
    pool, machines = simulation.pool, simulation.pool.fleet
    holders = np.zeros(machines.size, int)
    for job in simulation.queue.running:
        asked, allocation = job.submission, job.allocation
        held, at_work = allocation.chips_held(), allocation.chips_at_work()
        np.add.at(holders, held, 1)
        assert asked.submit_s <= simulation.clock.now
        assert job.process.is_alive
        assert (pool.owner[held] == asked.index).all()
        assert (pool.owner == asked.index).sum() <= asked.chips + asked.job.spares
        assert len(at_work) == allocation.at_work
        assert (pool.owner == asked.index).sum() == allocation.owned
        running = allocation.chips_running()
        assert len(running) == allocation.running
        if (groups := job.groups) and not job.is_down:
            assert len(running) == asked.set_chips * (groups.full_sets - len(groups.stopped))
            assert len(at_work) == len(running) + sum(groups.stopped_chips.values())
            assert bool(groups.waiting) <= (job in simulation.queue.replacing)
        elif job.at_work or job.activity == "restart":
            assert len(at_work) == asked.chips * allocation.replica_sets // allocation.full_sets > 0
        for fabric, some in machines.by_fabric(at_work) if len(at_work) else ():
            assert not np.ptp(fabric.domain_of(some).reshape(-1, allocation.bundle), axis=1).any()
        assert allocation.running_at == machines.count_by_site(running).tolist()
        assert machines.mask(asked.job.sites)[held].all()
        first = 0
        for area, chips in asked.siting.shares:
            own = at_work[(pool.position[at_work] - first).astype(np.uint32) < chips]
            assert set(machines.site_of(own)) <= set(area.sites)
            first += chips
        felt = {x for x in pool.slowdowns if np.isin(touched(machines, x.part), running).any()}
        assert {x for x in allocation.slowdowns if not x.part.site_link} == felt
    for served in simulation.services.all:
        np.add.at(holders, served.chips, 1)
        assert len(served.chips) <= served.asked
        assert not (served.short and served.free_chips) or simulation._changes.needs_scheduling
    audit_rules(simulation, holders)
    # Each chip is exactly one of: held by one job, free, or down.
    assert (holders + pool.free.mask[: len(holders)] + (pool.outages > 0) == machines.mask()).all()
    assert pool.free.count == pool.free.mask.sum()


def audit_rules(simulation, holders):
    campaign, jobs, now = simulation._campaign, simulation.jobs, simulation.clock.now
    for user, quota in campaign.scheduler.quotas.items():
        theirs = [job.submission.index for job in jobs if job.submission.user == user]
        assert np.isin(simulation.pool.owner, theirs).sum() <= quota
    finished = {job.name for job in jobs if job.status == "finished"}
    for job in jobs:
        assert np.isnan(job.start_s) or finished.issuperset(job.submission.job.after)
    for entry in campaign.maintenance:
        if (
            now >= entry.start
            and (now - entry.start) % (entry.every or 1e9) < entry.duration - 1e-9
        ):
            assert not holders[touched(simulation.pool.fleet, entry)].any()


def shared_rules(one, rng, seconds, jobs, parts):
    """Adds services and dependencies to the jobs, and returns the campaign's keys."""
    for index, job in enumerate(jobs):
        job |= one({}, {}, {"limit": f"{10 + seconds(200)} s"})
        job |= one({}, {}, {"after": [f"j{rng.integers(index)}"]}) if index else {}
    for index in range(rng.integers(3)):
        demand = [(at, int(rng.integers(10))) for at in (one(0, 10), 40, 45.5)]
        keys = {"priority": one(0, 1, 3), "user": one("x", "z"), "start": f"{seconds(100)} s"}
        jobs.append(service(f"s{index}", one(60, 500), *demand, **keys))
    return {
        "maintenance": [
            window(seconds(200), 1 + seconds(40), one(None, 100, 330), **one(*parts))
            for _ in range(rng.integers(3))
        ],
        "scheduler": {
            "policy": one("fifo", "backfill", "priority", "fair_share"),
            "quotas": one({}, {"x": int(rng.integers(4, 14))}),
            "enforce_limit": one(False, True),
        },
        "policy": one(None, None, None, in_order),
    }


def split_into_sites(one, machines, jobs, parts, seconds):
    """Returns as many chips at three sites, and gives the jobs sites and islands."""
    sizes = one((4, 4), (4, 6), (8, 2), (5, 3))
    sites = [{"chips": x} for x in (*sizes, machines["chips"] - sum(sizes))]
    sites[1] |= one({}, {}, {"chip": FAST_CHIP}, {"chip": FAST_CHIP, "chips_per_node": 1})
    for site in sites:
        site |= one({}, {}, {"deliveries": [delivery(one(1, 2), seconds(200))]})
    for job in jobs:
        job |= one({}, {}, {"sites": one(["a"], ["b"], ["a", "c"], ["c", "b"])})
        if "model" in job and (one(False, True) or ("chip" in sites[1] and job["chips"] > 4)):
            job["islands"] = {
                "sync_every": 4,
                "count": one(None, None, job["chips"] // 4),
                "overlap_steps": one(0, 1),
            }
            job["recovery"].pop("groups", None)
        if not isinstance(job.get("placement", ""), str):
            job["placement"] = "packed"
    parts += [{"site": "b"}, {"site_link": ["a", "b"]}, {"site_link": ["a", "c"]}] * 2
    shared = {"power_per_node": "10 W", "idle_power_per_node": "3 W"}
    return machines | {x: fleet(*sites)[x] for x in ("chips", "sites", "site_links")} | shared


def random_campaign(seed, *, trains, sites=False):
    rng = np.random.default_rng(seed)

    def one(*choices):
        return choices[rng.integers(len(choices))]

    def seconds(most):
        """Often round or 0, so that things happen at the same instant."""
        return one(0, 10 * int(rng.integers(most // 10 + 1)), rng.uniform(0, most))

    chips, node, domain = one((16, 2, 4), (14, 2, 4), (12, 1, 1), (16, 4, 2), (16, 4, 8))
    machines = cluster(
        chips,
        node,
        domain,
        tiers=one([], [{"name": "pod", "nodes": 2, "oversubscription": 8}]),
        storage={"write_bandwidth": "1 GB/s"},
    )
    jobs = []
    for index in range(rng.integers(1, 4 if trains else 9)):
        name, size = f"j{index}", int(rng.integers(1, chips + 2))
        job = fixed(name, size, seconds(200), seconds(200))
        if trains and rng.random() < 0.8:
            size = one(4, 8)
            parallel = {"tp": one(1, 2), "pp": one(1, 2), "zero": one(0, 1)}
            job = training(name, size, steps=int(rng.integers(1, 40_000)), parallel=parallel)
        named = rng.permutation(chips)[:size].tolist() if size <= chips else "packed"
        saves = checkpoint(1 + seconds(50), seconds(20), background=one(False, True))
        shared = {"checkpoint": {"interval": one("auto", "20 s"), "save": "auto", "size": "3 GB"}}
        memory = checkpoint(1 + seconds(10), seconds(2), survives=one("node", "domain"))
        levels = [memory["checkpoint"] | {"restart": "1 s"}, one(saves, shared)["checkpoint"]]
        policy, evict = one("restart", "elastic", "replica"), one(0, 0, 0.7)
        flexible = {"policy": policy, "evict_below": evict}
        if policy == "replica":
            groups = one(*(x for x in range(1, size + 1) if size % x == 0))
            flexible |= {"groups": groups if "runtime" in job else one(None, None, 1)}
            flexible |= {"reconfigure": f"{seconds(10)} s"}
        placement = one("packed", "packed", "packed", "spread", "random", named)
        if policy != "restart" and placement is not named:
            job |= one({}, {"min_chips": int(rng.integers(1, size + 1))})
        jobs.append(
            job
            | one({}, saves, saves, shared, memory, {"checkpoint": levels})
            | recovery(seconds(20), seconds(20), **flexible)
            | {"spares": one(0, 0, 1, 4), "priority": one(0, 1, 2), "user": one("x", "y")}
            | {"placement": placement}
        )
    parts = [{"chip": 5}, {"chip": 1}, {"node": 0}, {"node": 2}, {"nic": 3}]
    parts += [{"link": [0, 1]}] * (domain > 1)
    parts += [{"uplink": ["pod", 0]}, {"group": ["pod", 1]}] * bool(machines["tiers"])
    if sites:
        machines = split_into_sites(one, machines, jobs, parts, seconds)
    faults = [
        fault(seconds(300), one(seconds(100) + 10, seconds(100) + 10, None), **one(*parts))
        | {"factor": one(0, 0, 0.5, 1)}
        for _ in range(rng.integers(6))
    ]
    kinds = [
        {"component": "chip", "mtbf": "3000 s", "repair": "40 s", "repair_spread": 1},
        {"component": "node", "mtbf": "3000 s", "repair": "30 s", "takes_out": "domain"},
        {"component": "node", "mtbf": "3000 s"},
        {"component": "chip", "mtbf": "5000 s", "repair": "20 s", "found_after": "30 s"},
        {"component": "chip", "mtbf": "2000 s", "repair": "80 s", "factor": 0.5},
        {"component": "nic", "mtbf": "5000 s", "repair": "3 s", "flaps": 3},
        {"component": "software", "mtbf": "400 s", "found_after": one(0, "25 s")},
    ]
    keys = {"scheduler": {"policy": one("fifo", "backfill", "priority", "fair_share")}}
    if seed % 3:
        keys = shared_rules(one, rng, seconds, jobs, [x for x in parts if "site_link" not in x])
    for job in jobs if sites else ():
        job |= one({}, {"sites": ["b", "c"]}) if job.get("kind") == "service" else {}
    return play(
        machines,
        jobs,
        faults,
        seed=seed,
        top={"variation": one(0, 0, "5%")},
        failures=[kind for kind in kinds if rng.random() < 0.35],
        duration=one(None, "500 s"),
        takes_out=one("node", "node", "chip", "nothing"),
        **keys,
    ), jobs


@pytest.fixture
def audited(monkeypatch):
    record = CampaignSimulation._record_occupancy

    def record_and_audit(simulation, **keys):
        record(simulation, **keys)
        if not keys:
            audit(simulation)

    monkeypatch.setattr(CampaignSimulation, "_record_occupancy", record_and_audit)
    monkeypatch.setattr("sim.campaign.limits.MAX_SETBACKS", 40)


@pytest.mark.usefixtures("audited")
@pytest.mark.parametrize(
    ("seed", "trains", "sites"),
    [(seed, seed % (10 if seed < 60 else 2) == 0, seed >= 60) for seed in range(100)],
)
def test_every_chip_and_every_job_is_accounted_for(seed, trains, sites):
    result, jobs = random_campaign(seed, trains=trains, sites=sites)
    found = result.jobs
    assert found["name"].tolist() == [job["name"] for job in jobs]
    if result.scenario.campaign.duration is None:
        ended = found["status"].isin(["finished", "failed", "rejected", "timeout"])
        assert (ended | (found["kind"] == "service")).all()
    compute = result.breakdown.query("category == 'compute'").set_index("job")["chip_s"]
    for job, status in zip(result.scenario.jobs, found["status"], strict=True):
        if job.kind == "fixed" and status == "finished" and not result.scenario.variation:
            assert compute.get(job.name, 0) == pytest.approx(job.chips * job.runtime)
