"""Seeded random campaigns that mix all features, at sizes that can be replayed unfolded."""

import math
import random
from itertools import combinations

SIZES = {
    "trn2-ultraserver": (16, 32, 64, 80),
    "trn2": (16, 32, 48),
    "gb200-nvl72": (16, 36, 72, 80),
    "trn3-ultraserver-gen2": (16, 32, 48),
    "hgx-h800": (8, 16, 32, 40),
}
DENSE = {"layers": 8, "hidden": 4096, "heads": 8, "ffn": 8192, "vocab": 8192}
EXPERTS = DENSE | {"ffn": 2048, "experts": 16, "top_k": 2}
HOUR = 3600


class Dice(random.Random):
    def one(self, *choices):
        return self.choice(choices)

    def maybe(self, chance, **keys):
        return keys if self.random() < chance else {}

    def seconds(self, most):
        """Often round, so that things happen at the same instant."""
        return f"{self.one(most / 4, most / 2, round(self.uniform(1, most), 3))} s"


def mixed_scenario(seed):
    """Its first job trains. Most are valid, and the rest ask for what is not supported."""
    dice = Dice(seed)
    cluster = _cluster(dice)
    sites = cluster.get("sites", [cluster])
    jobs = [_training(dice, "pretrain", cluster)]
    jobs += [_training(dice, "tune", cluster, small=True)] * (dice.random() < 0.25)
    jobs += [_fixed(dice, f"fixed-{n}", jobs[-1]["name"]) for n in range(dice.one(0, 1, 3))]
    jobs += [_service(dice)] * (dice.random() < 0.4)
    names = [site["name"] for site in cluster.get("sites", ())]
    for job in jobs:
        job |= {"user": dice.one("research", "product"), "priority": dice.one(0, 1, 2)}
        if names and "model" not in job:
            job |= dice.maybe(0.3, sites=dice.sample(names, dice.randint(1, len(names))))
    chips = sum(site["chips"] for site in sites)
    parts = [{"chip": dice.randrange(chips)}, {"chip": 1}, {"node": 0}, {"nic": 2}]
    parts += [{"group": ["pod", 0]}, {"uplink": ["pod", 0]}] * ("tiers" in cluster)
    parts += [{"link": [0, 1]}] + [{"site": name} for name in names[-1:]]
    links = [{"site_link": link["between"]} for link in cluster.get("site_links", ())]
    ends = all("steps" in job or "tokens" in job for job in jobs if "model" in job)
    return {
        "name": f"mixed-{seed}",
        "seed": seed,
        "cluster": cluster,
        "jobs": jobs,
        "faults": [
            dice.choice(parts + links)
            | {"factor": dice.one(0, 0.5), "start": dice.seconds(HOUR)}
            | dice.maybe(0.85, duration=dice.seconds(900))
            for _ in range(dice.one(0, 1, 3))
        ],
        "campaign": _campaign(dice, cluster, parts + links, chips, ends),
        "uncertain": {"campaign.failure_scale": {"p10": 0.5, "p90": 2}},
    } | dice.maybe(0.1, variation="3%")


def _cluster(dice):
    system = dice.choice(list(SIZES))
    cluster = {"system": system, "storage": {"write_bandwidth": "5 GB/s"}}
    cluster |= dice.maybe(0.5, tiers=[{"name": "pod", "nodes": 2, "oversubscription": 4}])
    cluster |= dice.maybe(0.7, power_per_node="12 kW", idle_power_per_node="3 kW", pue=1.2)
    cluster |= dice.maybe(0.3, switching={"radix": 64, "port_price": 900, "port_power": "7 W"})
    owned = {"node_price": 1e5, "facility_price_per_mw": 1e7, "electricity_per_kwh": 0.07}
    cluster |= dice.maybe(0.4, ownership=owned | {"interest": "6%", "upkeep_per_year": 1e4})
    cluster |= dice.maybe(0.15, ranks_per_chip=2)
    names = ["east", "west", "north", "south"][: dice.one(0, 1, 2, 2, 3, 3, 4)]
    if not names:
        return cluster | _chips(dice, system)
    systems = [system, *(dice.one(system, dice.choice(list(SIZES))) for _ in names[1:])]
    pairs = list(combinations(names, 2))[: len(names) - dice.one(0, 1)]
    return cluster | {
        "sites": [
            {"name": name, "system": own} | _chips(dice, own) | _own_keys(dice)
            for name, own in zip(names, systems, strict=True)
        ],
        "site_links": [
            {"between": list(pair), "bandwidth": dice.one("100 Gbps", "10 Tbps"), "price": 1e6}
            | {"distance": dice.one("50 km", "2000 km")}
            for pair in pairs
        ],
    }


def _chips(dice, system):
    sizes = dice.one([{"chips": 4}, {"chips": 4}], [{"chips": 8}], [{"share": 1}], [{"share": 0.5}])
    deliveries = [size | {"at": dice.seconds(HOUR)} for size in sizes]
    return {"chips": dice.choice(SIZES[system])} | dice.maybe(0.4, deliveries=deliveries)


def _own_keys(dice):
    keys = dice.maybe(0.15, tiers=[{"name": "pod", "nodes": 1, "oversubscription": 8}])
    keys |= dice.maybe(0.15, storage={"write_bandwidth": "1 GB/s"})
    return keys | dice.maybe(0.15, ownership=None, price_per_node_hour=20)


def _training(dice, name, cluster, small=False):
    job = {"name": name, "model": DENSE, "seq_len": 4096, "micro_batches": 4}
    parallel = {"tp": dice.one(1, 2), "pp": dice.one(1, 2), "zero": dice.one(0, 1, 1, 2, 3)}
    parallel |= dice.maybe(0.15, cp=2) | dice.maybe(0.5, order=["tp", "cp", "pp", "dp"])
    if parallel["pp"] > 1:
        parallel["zero"] %= 2
        parallel["schedule"] = dice.one("1f1b", "zero_bubble", "dualpipe_v")
    if parallel["zero"]:
        parallel |= dice.maybe(0.4, shard=2)
    if dice.random() < 0.5:
        parallel["ep"] = dice.one(2, 4)
        dispatch = {"deduplicate": dice.one(False, True)} | dice.maybe(0.4, precision="fp8")
        dispatch |= dice.maybe(0.4, overlap=True) | dice.maybe(0.3, max_domains=2)
        job |= {"model": EXPERTS | dice.maybe(0.3, mtp_layers=1), "dispatch": dispatch}
    job |= {"parallel": parallel} | dice.maybe(0.2, optimiser="muon")
    job |= dice.maybe(0.2, recompute=["attention", "experts"])
    job |= dice.maybe(0.2, placement=dice.one("spread", "random"))
    job |= dice.one({}, {"steps": dice.randint(1, 10_000)}, {"tokens": "1B"})
    job |= _recovery(dice, cluster) | dice.maybe(0.2, start=dice.seconds(900))
    sites = cluster.get("sites", [cluster])
    if len(sites) > 1 and dice.random() < 0.3:
        sites = dice.sample(sites, len(sites) - 1)
        job["sites"] = [site["name"] for site in sites]
    unlike = len({site["system"] for site in sites}) > 1
    if dice.random() < (0.8 if unlike else 0.4):
        job["islands"] = {"sync_every": dice.one(2, 4), "fragments": dice.one(1, 2)}
        job["islands"] |= {"overlap_steps": dice.one(0, 1)} | dice.maybe(0.25, count=2)
    if len(sites) > 1 and "count" not in job.get("islands", ["count"]) and dice.random() < 0.6:
        return job
    unit = math.lcm(
        math.prod(parallel.get(x, 1) for x in ("tp", "cp", "shard")), parallel.get("ep", 1)
    )
    unit *= parallel["pp"] * job.get("islands", {}).get("count", 1)
    room = (max if unlike else sum)(site["chips"] for site in sites) - job["spares"]
    most = max(1, min(room, 16 if small else 64) // unit)
    return job | {"chips": unit * dice.randint((most + 1) // 2, most)}


def _recovery(dice, cluster):
    policy = dice.one("restart", "elastic", "replica")
    recovery = {"policy": policy, "detect": "10 s", "restart": dice.one("30 s", "auto")}
    recovery |= dice.maybe(0.2, evict_below=0.7)
    if policy == "replica":
        recovery |= dice.maybe(0.5, reconfigure="3 s") | dice.maybe(0.15, groups=2)
    survives = dice.one("node", "domain", "site", "pod" if "tiers" in cluster else "node")
    memory = {"interval": "3 min", "save": dice.one("1 s", "auto"), "survives": survives}
    stored = {"interval": dice.one("10 min", "auto"), "save": dice.one("10 s", "auto")}
    stored |= dice.maybe(0.3, background=True)
    keys = {"recovery": recovery, "spares": dice.one(0, 0, 4, 8)}
    keys |= dice.maybe(0.8, checkpoint=dice.one(stored, memory, [memory, stored]))
    return keys | dice.maybe(0.6 * (policy != "restart"), min_chips=dice.one(1, 8))


def _fixed(dice, name, other):
    job = {"name": name, "kind": "fixed", "chips": dice.one(2, 8, 16), "runtime": dice.seconds(900)}
    recovery = dice.one({}, {"policy": "elastic"}, {"policy": "replica", "groups": 2})
    job |= {"start": dice.seconds(HOUR), "recovery": recovery} | dice.maybe(0.3, limit="10 min")
    return job | dice.maybe(0.3, after=[other])


def _service(dice):
    demand = [{"at": at, "chips": dice.one(0, 4, 8, 24)} for at in ("0 s", "10 min")]
    return {"name": "chat", "kind": "service", "period": "30 min", "demand": demand}


def _campaign(dice, cluster, parts, chips, ends):
    def each(count):
        """The mean time between failures that gives so many an hour, if each chip has the part."""
        return f"{HOUR * chips / count} s"

    kinds = [
        {"component": "chip", "mtbf": each(4), "repair": "5 min", "repair_spread": 1},
        {"component": "chip", "mtbf": each(2), "repair": "10 min", "factor": 0.5},
        {"component": "chip", "mtbf": each(1), "repair": "1 min", "found_after": "4 min"},
        {"component": "nic", "mtbf": each(2), "repair": "20 s", "flaps": 2},
        {"component": "node", "mtbf": each(8), "repair": "3 min", "takes_out": "domain"},
        {"component": "software", "mtbf": "1 h"},
    ]
    if cluster.get("site_links"):
        kinds += [{"component": x, "mtbf": "3 h", "repair": "4 min"} for x in ("site", "site_link")]
    scheduler = {"policy": dice.one("fifo", "backfill", "priority", "fair_share")}
    scheduler |= dice.maybe(0.3, quotas={"research": dice.one(chips // 2, chips)})
    window = {"start": dice.seconds(HOUR), "duration": "5 min"} | dice.maybe(0.5, every="40 min")
    return {
        "duration": dice.one("2 h", "2 h", None) if ends else "2 h",
        "failures": [kind for kind in kinds if dice.random() < 0.35],
        "takes_out": dice.one("node", "node", "chip", "domain", "nothing"),
        "scheduler": scheduler | dice.maybe(0.3, enforce_limit=True),
        "maintenance": [dice.choice(parts) | window] * dice.one(0, 1),
        "failure_scale": dice.one(1, 1, 4),
    } | dice.maybe(0.3, start_date="2027-03-01")
