"""Servers whose chips run ahead of the clock, against the run that plays every op by itself."""

import numpy as np
import pandas as pd
import pytest
from paper import MODEL, cluster

import sim
from sim.engine.hardware.lone_chip import LoneChip
from sim.engine.replay import replay

MOE = MODEL | {"experts": 8, "top_k": 2}
TRN2 = {"system": "trn2", "chips": 64}
SLOW_SWITCH = {"name": "bus", "wiring": "switch", "size": 8, "bandwidth": "1 GB/s"}
THIN_TRUNKS = TRN2 | {"tiers": [{"name": "pod", "nodes": 2, "oversubscription": 200}]}
TRANSFER = {"name": "copy", "kind": "transfer", "source": 0, "target": 16, "size": "1 GB"}


@pytest.fixture
def lone_chips(monkeypatch):
    started, run = [], LoneChip.run
    monkeypatch.setattr(LoneChip, "run", lambda *x: started.append(x) or run(*x))
    return started


def served(system, seed, neighbours=(), faults=(), **keys):
    random = np.random.default_rng(seed)
    requests = {
        "count": 16,
        "prompt_tokens": {"mean": 50, "deviation": 30, "max": 150},
        "output_tokens": {"mean": 4, "deviation": 4, "max": 12},
        "rate": [None, 1e2, 3e3][seed % 3],
    }
    job = {"name": "chat", "kind": "inference", "model": MODEL, "requests": requests}
    job |= {"max_batch": int(random.integers(2, 9)), "start": f"{seed} ms"}
    job |= {"max_batch_tokens": int(random.choice([16, 64, 4096]))}
    jobs = [job | keys, *neighbours]
    return sim.load({"cluster": system, "jobs": jobs, "seed": seed, "faults": list(faults)})


def assert_as_the_plain_run(scenario):
    found, plain = replay(scenario).tables, replay(scenario, fuse=False).tables
    for name in ("jobs", "requests", "breakdown", "collectives", "links", "chips", "memory"):
        pd.testing.assert_frame_equal(found[name], plain[name], rtol=1e-9, atol=1e-15)
    order = ["job", "rank", "stream", "start_s"]
    timelines = (x["timeline"].sort_values(order, ignore_index=True) for x in (found, plain))
    pd.testing.assert_frame_equal(*timelines, rtol=1e-9, atol=1e-15)
    moved = (
        (x.bytes_per_s * (x.end_s - x.start_s)).groupby(x.link).sum()
        for x in (found["link_load"], plain["link_load"])
    )
    pd.testing.assert_series_equal(*moved, rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("system", "keys"),
    [
        (TRN2, {"parallel": {"tp": 16, "pp": 2}}),
        (TRN2, {"parallel": {"tp": 16, "pp": 4}}),
        (cluster(), {"parallel": {"tp": 2, "ep": 4}, "model": MOE}),
        (cluster(), {"parallel": {"tp": 4}}),
        # Sends take longer than computes here, so they queue.
        (cluster(scale_up=[SLOW_SWITCH], chips=3), {"parallel": {"pp": 3, "split": [1, 2, 1]}}),
    ],
)
def test_running_ahead_equals_the_plain_run(system, keys, seed, lone_chips):
    assert_as_the_plain_run(served(system, seed, **keys))
    assert lone_chips


@pytest.mark.parametrize(
    ("system", "keys"),
    [
        (cluster(), {"parallel": {"tp": 2, "pp": 2}}),  # sends and sums share a port
        (THIN_TRUNKS, {"parallel": {"tp": 16, "pp": 2, "order": ["tp", "dp", "pp"]}}),
        (TRN2, {"parallel": {"tp": 16, "pp": 2}, "faults": [{"nic": 0, "factor": 0.1}]}),
        (TRN2, {"parallel": {"tp": 16, "pp": 2}, "neighbours": [TRANSFER]}),
    ],
)
def test_a_server_that_may_be_disturbed_keeps_to_the_clock(system, keys, lone_chips):
    scenario = served(system, 0, **keys)
    replay(scenario, progress=lambda what, _: what.endswith("alone") and lone_chips.append(None))
    assert lone_chips[0] is None
