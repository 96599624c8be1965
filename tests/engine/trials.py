"""Small clusters and jobs for the engine's tests, fixed or drawn from a seed, and checks."""

import numpy as np
import pandas as pd
import pytest

CHIP = {"flops": {"bf16": "100 TFLOPS"}, "memory": "1 TB", "memory_bandwidth": "2 TB/s"}
MODEL = {"layers": 4, "hidden": 1024, "heads": 8, "ffn": 4096, "vocab": 8192}


def dimension(name, wiring, size, bandwidth="100 GB/s", latency=0):
    return {
        "name": name,
        "wiring": wiring,
        "size": size,
        "bandwidth": bandwidth,
        "latency": latency,
    }


def one_domain(chips, wiring="switch", latency=0):
    return {
        "chips": chips,
        "chip": CHIP,
        "scale_up": [dimension("x", wiring, chips, latency=latency)],
    }


def lone_chips(chips, per_node=1, **keys):
    """Chips that talk only through NICs of 100 GB/s, one each."""
    nic = {"count": per_node, "bandwidth": "100 GB/s"}
    return {"chips": chips, "chip": CHIP, "chips_per_node": per_node, "nic": nic, **keys}


def ring(size="1 GB", name="ring", **keys):
    return {
        "name": name,
        "kind": "collective",
        "op": "all_reduce",
        "algorithm": "ring",
        "size": size,
        **keys,
    }


def transfer(name, source, target, size="1 GB", **keys):
    return {
        "name": name,
        "kind": "transfer",
        "source": source,
        "target": target,
        "size": size,
        **keys,
    }


def training(name="train", micro_batches=4, **keys):
    return {"name": name, "model": MODEL, "seq_len": 1024, "micro_batches": micro_batches, **keys}


def random_scenario(seed, faults=0):
    """One or two training jobs and maybe a transfer, with idle chips and thin trunks."""
    rng = np.random.default_rng(seed)

    def any_of(*choices):
        return choices[rng.integers(len(choices))]

    ranks, jobs, chips = any_of(1, 1, 2), [], 0
    for name in ("a", "b")[: any_of(1, 1, 2)]:
        tp, cp, pp, dp = any_of(2, 4), any_of(1, 1, 2), any_of(1, 2, 4), any_of(1, 2, 3, 5)
        while tp * cp * pp * dp > 48:
            cp, pp = 1, pp // 2
        parallel = {"tp": tp, "cp": cp, "pp": pp, "zero": any_of(0, 1, 1, 2, 3)}
        parallel["schedule"] = any_of("1f1b", "gpipe")
        if parallel["schedule"] == "1f1b" and pp == 2:
            parallel["virtual_stages"] = any_of(1, 2)
        job = training(
            name, parallel=parallel, chips=tp * cp * pp * dp // ranks, steps=any_of(1, 2)
        )
        job |= {"placement": any_of("packed", "packed", "spread", "random"), "bucket_size": "8 MB"}
        job["software"] = {
            "base": "ideal",
            "interference": any_of(0, 0.1),
            "tp_overlap": any_of(0, 0.5),
        }
        jobs.append(job | {"overlap_gradients": True, "start": any_of(0, 0, "1 ms")})
        chips += job["chips"]
    chips = max(chips + any_of(0, 3, 8), 16)
    if any_of(False, True):
        jobs.append(transfer("noise", 0, chips - 1, "100 MB"))
    x, y = (
        any_of(("ring", 4), ("switch", 4), ("full_mesh", 4)),
        any_of(("ring", 1), ("ring", 2), ("ring", 3)),
    )
    cluster = {
        "chips": chips,
        "ranks_per_chip": ranks,
        "chip": CHIP | {"on_chip": {"bandwidth": "300 GB/s"}},
        "chips_per_node": 4,
        "scale_up": [dimension("x", *x, latency="1 us"), dimension("y", *y, "50 GB/s", "2 us")],
        "nic": {"count": any_of(1, 2, 3, 4), "bandwidth": "20 GB/s", "latency": "10 us"},
        "tiers": [
            {"name": "pod", "nodes": 2, "oversubscription": any_of(1, 1, 3)},
            {"name": "hall", "nodes": 4, "oversubscription": any_of(1, 8), "latency": "5 us"},
        ],
    }

    def fault():
        chip = int(rng.integers(chips - 1))
        link = [chip // 4 * 4, chip // 4 * 4 + 1]
        node = chip // 4
        target = any_of(
            {"chip": chip},
            {"node": node},
            {"nic": node * cluster["nic"]["count"]},
            {"link": link},
            {"uplink": ["pod", node // 2]},
            {"group": ["pod", node // 2]},
        )
        factor = any_of(0, 0.3, 0.8)
        lasts = (
            {"duration": f"{rng.uniform(0.1, 3)} ms"} if not factor or any_of(False, True) else {}
        )
        return target | lasts | {"factor": factor, "start": any_of(0, f"{rng.uniform(0, 5)} ms")}

    return {
        "seed": seed,
        "cluster": cluster,
        "jobs": jobs,
        "faults": [fault() for _ in range(faults)],
    }


def random_sites(seed):
    """A job on three uneven sites, with faults. An odd seed has islands, maybe on unlike sites."""
    rng = np.random.default_rng([seed, 19])

    def any_of(*choices):
        return choices[rng.integers(len(choices))]

    pod = {"name": "pod", "nodes": 2, "oversubscription": any_of(1, 4), "latency": "2 us"}
    hall = {"name": "hall", "nodes": 4, "oversubscription": 2}
    sites = [
        {"name": name, "chips": any_of(4, 8, 8, 12), "tiers": any_of([], [pod], [pod, hall])}
        for name in "abc"
    ]
    links = [
        {"between": list(pair), "bandwidth": any_of("5 GB/s", "30 GB/s"), "distance": f"{km} km"}
        for pair, km in zip(("ab", "bc", "ac"), rng.integers(1, 40, 3), strict=True)
    ]
    cluster = {"chip": CHIP, "chips_per_node": any_of(2, 4), "sites": sites, "site_links": links}
    cluster["scale_up"] = [dimension("x", any_of("ring", "switch"), any_of(2, 4), latency="1 us")]
    cluster["nic"] = {"count": any_of(1, 2), "bandwidth": "20 GB/s", "latency": "10 us"}
    parallel = {"tp": any_of(2, 2, 1), "pp": any_of(1, 2), "zero": any_of(0, 1, 3)}
    parallel["order"] = any_of(["tp", "dp", "pp"], ["tp", "pp", "dp"])
    job = training(parallel=parallel, micro_batches=2, bucket_size="32 MB")
    jobs = [job, *any_of([], [transfer("noise", 0, sites[0]["chips"], "20 MB")])]
    if seed % 2:
        job["islands"] = {"sync_every": 3, "fragments": any_of(1, 2), "overlap_steps": any_of(0, 2)}
        other = {"chips_per_node": 3, "scale_up": [dimension("y", "full_mesh", 3)]}
        sites[2] |= any_of({}, other | {"chip": {"flops": {"bf16": "70 TFLOPS"}}})
    else:
        job["placement"] = any_of("packed", "packed", "random")
    faults = [
        any_of(
            {"site_link": list(any_of("ab", "bc", "ac"))}, {"site": "b"}, {"nic": 1}, {"chip": 9}
        )
        | {"factor": any_of(0, 0, 0.5), "start": f"{rng.uniform(0, 20)} ms", "duration": "15 ms"}
        for _ in range(any_of(0, 1, 3))
    ]
    return {"seed": seed, "cluster": cluster, "jobs": jobs, "faults": faults}


def assert_same(one, other):
    span = one.summary["simulated_s"]
    for table, keys in {"jobs": "name", "chips": "chip", "steps": ["job", "step"]}.items():
        left, right = (x.tables[table].set_index(keys) for x in (one, other))
        pd.testing.assert_frame_equal(left, right, rtol=1e-9, atol=1e-9 * span)
    left, right = (
        x.tables["breakdown"].set_index(["job", "category"]).chip_s for x in (one, other)
    )
    assert left.sub(right, fill_value=0).abs().max() <= 1e-9 * left.sum()
    left, right = (
        (links.carried_bytes * links["count"]).groupby(links.name).sum()
        for links in (one.tables["links"], other.tables["links"])
    )
    pd.testing.assert_series_equal(left, right, rtol=1e-8)


def assert_lawful(outcome, chips):
    span, tables = outcome.summary["simulated_s"], outcome.tables
    assert tables["breakdown"].chip_s.sum() == pytest.approx(chips * span, rel=1e-9)
    assert (tables["breakdown"].chip_s >= 0).all()
    links = tables["links"]
    assert (links.carried_bytes <= links.capacity_bytes_per_s * span * (1 + 1e-9)).all()
    assert (links.utilisation <= links.peak_utilisation * (1 + 1e-9)).all()
    computed = tables["breakdown"].query("category == 'compute'").chip_s.sum()
    assert tables["chips"].compute_s.sum() == pytest.approx(computed)
    jobs = tables["jobs"].dropna(subset="all_reduce_time_s")
    assert np.all(jobs.all_reduce_exposed_s <= jobs.all_reduce_time_s * (1 + 1e-9))
