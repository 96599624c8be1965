"""Small ideal clusters and jobs, and the checks that every campaign must pass."""

from itertools import combinations

import numpy as np
import pytest

import sim

CHIP = {"flops": {"bf16": "100 TFLOPS"}, "memory": "64 GiB", "memory_bandwidth": "2 TB/s"}
MODEL = {"layers": 2, "hidden": 1024, "heads": 8, "ffn": 4096, "vocab": 1024}


def cluster(chips, node=1, domain=1, **keys):
    links = [{"name": "x", "wiring": "switch", "size": domain, "bandwidth": "100 GB/s"}]
    return {
        "chip": CHIP,
        "chips": chips,
        "chips_per_node": node,
        "scale_up": links if domain > 1 else [],
        "nic": {"count": node, "bandwidth": "25 GB/s"},
    } | keys


def fixed(name, chips, runtime, start=0, **keys):
    times = {"runtime": f"{runtime} s", "start": f"{start} s"}
    return {"name": name, "kind": "fixed", "chips": chips} | times | keys


def training(name, chips, **keys):
    shape = {"model": MODEL, "seq_len": 1024, "global_batch": 2 * chips}
    return {"name": name, "chips": chips} | shape | keys


def service(name, period, *demand, **keys):
    """`demand` is pairs of a time and chips."""
    changes = [{"at": f"{at} s", "chips": chips} for at, chips in demand]
    return {"name": name, "kind": "service", "period": f"{period} s", "demand": changes} | keys


def window(start, duration, every=None, **part):
    return fault(start, duration, **part) | ({"every": f"{every} s"} if every else {})


def in_order(queue):
    """A user's own policy: `fifo` again."""
    for ticket in queue.waiting:
        if not queue.start(ticket):
            return


def fault(start, duration=None, **part):
    return part | {"start": f"{start} s"} | ({"duration": f"{duration} s"} if duration else {})


def checkpoint(interval, save, **keys):
    return {"checkpoint": {"interval": f"{interval} s", "save": f"{save} s"} | keys}


def recovery(detect=0, restart=0, **keys):
    return {"recovery": {"detect": f"{detect} s", "restart": f"{restart} s"} | keys}


def play(machines, jobs, faults=(), *, seed=0, policy=None, top=None, **campaign):
    scenario = {"cluster": machines, "jobs": list(jobs), "faults": list(faults), "seed": seed}
    return checked(sim.run(scenario | {"campaign": campaign} | (top or {}), policy=policy))


def step_s(machines, *jobs, faults=()):
    """What a replay gives for the first job's step."""
    replay = sim.run({"cluster": machines, "jobs": list(jobs), "faults": list(faults)})
    return replay.jobs["step_time_s"][0]


def row(result, name=None):
    jobs = result.jobs
    return jobs.iloc[0] if name is None else jobs.set_index("name").loc[name]


def ledger(result):
    return result.breakdown.groupby("category")["chip_s"].sum().to_dict()


def times(result, kind):
    return result.events["time_s"][result.events["kind"] == kind].tolist()


def checked(result):
    """The invariants of any campaign."""
    summary, jobs, occupancy = result.summary, result.jobs, result.occupancy
    whole = summary["chips"] * summary["simulated_s"]
    assert result.breakdown["chip_s"].sum() == pytest.approx(whole, rel=1e-9)
    assert (result.breakdown["chip_s"] > 0).all()
    assert result.chips["compute_s"].sum() == pytest.approx(
        ledger(result).get("compute", 0), rel=1e-7, abs=1e-9 * whole
    )
    assert not (jobs["start_s"] < jobs["submit_s"]).any()
    assert not (jobs["served"] > 1).any()
    assert not (jobs["end_s"] < jobs["start_s"]).any()
    assert jobs["goodput"].dropna().between(0, 1).all()
    assert jobs["reason"][jobs["status"].isin(["failed", "rejected"])].notna().all()
    assert (occupancy[["busy_chips", "idle_chips", "down_chips"]] >= 0).all(axis=None)
    assert (np.diff(result.events["time_s"]) >= 0).all()
    sites = result.sites
    computed = (sites["utilisation"] * sites["chips"]).sum() * summary["simulated_s"]
    assert computed == pytest.approx(ledger(result).get("compute", 0), rel=1e-7, abs=1e-9 * whole)
    if summary["energy_j"]:
        power = result.power
        joules = (
            (power["power_w"] * (power["end_s"] - power["start_s"])).groupby(power["site"]).sum()
        )
        assert joules[sites["site"]].tolist() == pytest.approx(
            sites["energy_j"].tolist(), 1e-6, 1e-3
        )
    return result


FAST_CHIP = CHIP | {"flops": {"bf16": "200 TFLOPS"}}


def fleet(*sites, node=1, domain=1, link="10 GB/s", **keys):
    """Sites called a, b and so on, all joined. Each is its chips, or its keys."""
    sites = [x if isinstance(x, dict) else {"chips": x} for x in sites]
    links = [{"between": x, "bandwidth": link} for x in combinations("abcd"[: len(sites)], 2)]
    named = [{"name": name} | site for name, site in zip("abcd", sites, strict=False)]
    return cluster(None, node, domain, sites=named, site_links=links) | keys


def delivery(chips, at):
    return {"chips": chips, "at": f"{at} s"}


def by_site(result, column):
    return result.sites[column].tolist()
