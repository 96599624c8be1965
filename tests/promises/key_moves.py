"""For every key of a scenario, a change to it that must change the result.

Each group is a scenario and some changes. A change is a path and a value; `given` adds what the
key needs in order to matter. Files that the scenarios name are in `FILES`.
"""

from typing import Any, NamedTuple

import paper


class Move(NamedTuple):
    scenario: dict[str, Any]
    given: dict[str, Any]
    path: str
    value: Any


MOVES: list[Move] = []


def moves(scenario, prefix="", given=None, /, **changes):
    """`a__b=1` changes `PREFIX.a.b` to 1."""
    for key, value in changes.items():
        path = ".".join(filter(None, [prefix, *key.split("__")]))
        MOVES.append(Move(scenario, given or {}, path, value))


def field(number, value):
    """One field of a protobuf message; all here are short, so every length takes one byte."""
    if isinstance(value, int):
        return bytes([number << 3, value])
    return bytes([number << 3 | 2, len(value)]) + value


def chakra(microseconds):
    """One rank's trace: a compute, then an all-reduce of 100 bytes."""
    compute = field(1, 1) + field(2, b"work") + field(3, 4) + field(7, microseconds)
    reduce = field(1, 2) + field(2, b"sum") + field(3, 7) + field(5, b"\x01")
    for name, value in ((b"comm_type", 0), (b"comm_size", 100)):
        reduce += field(10, field(1, name) + field(9, value))
    return b"".join(bytes([len(part)]) + part for part in (field(1, b"0.0.4"), compute, reduce))


FILES = {
    **{f"trace/t.{rank}.et": chakra(50) for rank in range(4)},
    **{f"slower/t.{rank}.et": chakra(100) for rank in range(4)},
    "single/t.0.et": chakra(50),
    "jobs.csv": "name,submit,runtime,chips,gpus\na,0,36000,2,4\nb,60,7200,4,2\n",
    "other.csv": "name,submit,runtime,chips\nc,0,100,1\n",
    "faults.csv": "node,start,end\n0,3600,7200\n1,9000,9900\n",
    "worse.csv": "node,start,end\n0,600,9000\n",
}

# Hardware: four nodes of four chips, two nodes to a domain and to a pod.

CLUSTER = {
    "chips": 16,
    "chip": paper.CHIP | {"flops": {"bf16": "1 TFLOPS", "fp8": "2 TFLOPS"}},
    "chips_per_node": 4,
    "scale_up": [{"name": "x", "wiring": "ring", "size": 8, "bandwidth": "10 GB/s"}],
    "nic": {"count": 2, "bandwidth": "1 GB/s"},
    "tiers": [{"name": "pod", "nodes": 2}],
}
RING = paper.ring(cluster=CLUSTER)
AUTO = {"jobs.0.algorithm": "auto"}
STAR = {"wiring": "graph", "edges": [[0, chip] for chip in range(1, 8)]}

moves(RING, name="other", timeline_ranks=[3], expect={"summary.chips": {"min": 1}})
moves(RING, "cluster", chips=8, ranks_per_chip=2, chips_per_node=8, system="trn2", caveat="New.")
moves(RING, "cluster", price_per_node_hour=1, power_per_node="1 kW")
moves(RING, "cluster", {"cluster.power_per_node": "1 kW"}, pue=2)
moves(RING, "cluster", {"cluster.chips": 4}, sliced=True)
moves(RING, "cluster.scale_up.0", name="y", wiring="switch", size=4, bandwidth="5 GB/s")
moves(RING, "cluster.scale_up.0", latency="1 ms")
moves(RING, "cluster.scale_up.0", {"cluster.scale_up.0": STAR}, edges=[*STAR["edges"], [1, 2]])
moves(
    RING,
    "cluster.scale_up.0",
    AUTO | {"cluster.scale_up.0.wiring": "switch", "cluster.chips": 8},
    reduces=True,
)
moves(RING, "cluster.nic", count=1, bandwidth="2 GB/s", latency="1 ms")
moves(
    RING, "cluster.tiers.0", name="row", nodes=4, oversubscription=8, uplink="1 MB/s", latency="1 s"
)
TWO_CORES = {"cluster.ranks_per_chip": 2, "cluster.chip.on_chip": {"bandwidth": "1 GB/s"}}
moves(RING, "cluster.chip.on_chip", TWO_CORES, bandwidth="1 MB/s", latency="1 ms", ranks=1)
moves(RING, "cluster.library", TWO_CORES, channel_share=0.01, ring_share=0.01)
moves(RING, "cluster.chip", TWO_CORES, name="other", cores=3)
SOURCED = {"cluster.sources.nic": {"basis": "assumed", "source": "A guess."}}
moves(RING, "cluster.sources.nic", SOURCED, basis="documented")

moves(
    RING,
    "cluster.library",
    launch="1 ms",
    startup={"ring": "1 ms"},
    efficiency={"ring": {"nic": 0.5}},
)
moves(RING, "cluster.library", {"jobs.0.algorithm": "hierarchical"}, pipelined=True)
moves(RING, "cluster.library", floor={"ring": "1 min"})
moves(RING, "cluster.library", {"cluster.nic.latency": "1 ms"}, overlap=1)
moves(RING, "cluster.library", {"jobs.0.algorithm": "halving_doubling"}, streamed=True)
moves(RING, "cluster.library.protocols.a", step={"nic": "1 ms"}, gap="1 s", efficiency={"nic": 0.5})
moves(RING, "cluster.library", max_egress="1 MB/s")
moves(RING, "cluster.library.protocols.a", {"jobs.0.algorithm": "tree"}, tree_step="1 ms")
RULED = AUTO | {"cluster.library.rules": [{"use": ["ring"]}]}
moves(RING, "cluster.library.rules.0", RULED, ops=["broadcast"], spans=["chip"], use=["tree"])
moves(RING, "cluster.library.rules.0", RULED, max_size=1, max_ranks=2)

# Jobs of every kind, faults and expectations.

moves(
    RING,
    "jobs.0",
    name="b",
    start="1 s",
    chips=4,
    op="all_gather",
    size=1,
    algorithm="tree",
    repeat=2,
)
moves(RING, "jobs.0", {"jobs.0.chips": 4}, placement="spread")
TRANSFER = RING | {
    "jobs": [{"name": "t", "kind": "transfer", "source": 0, "target": 1, "size": 1e9}]
}
moves(TRANSFER, "jobs.0", source=9, target=9, size=1)
for component in (
    {"chip": 0},
    {"node": 0},
    {"nic": 3},
    {"link": [0, 1]},
    {"uplink": ["pod", 0]},
    {"group": ["pod", 0]},
):
    ((key, value),) = component.items()
    other = [value[0], 1] if key in ("uplink", "group") else [1, 2] if key == "link" else value + 1
    moves(RING, "faults.0", {"faults": [component | {"duration": "1 s"}]}, **{key: other})
moves(
    RING,
    "faults.0",
    {"faults": [{"nic": 3, "factor": 0.5}]},
    factor=0.1,
    start="1 s",
    duration="1 s",
)
BOUND = {"expect": {"summary.chips": {"value": 15, "within": "10%"}}}
moves(RING, "expect.summary.chips", BOUND, min=16.1, max=15, value=10, within="1%")

TRAIN = paper.training(cluster=CLUSTER)
TRAIN["jobs"][0] |= {"global_batch": 32, "parallel": {"tp": 2, "pp": 2}}
VARIED = {"variation": "5%"}
moves(TRAIN, variation="5%", method="unfolded")
moves(TRAIN, "", VARIED, seed=1)
moves(TRAIN, "", VARIED | {"method": "banded"}, bands=1)
moves(TRAIN, "cluster.chip", flops={"bf16": "2 TFLOPS"}, memory="1 MB", memory_bandwidth="1 GB/s")
SPARSE = {"cluster.chip.sparse_flops": {"4-of-16": "4 TFLOPS"}}
moves(TRAIN, "jobs.0", SPARSE, sparsity="4-of-16")
moves(
    TRAIN,
    "cluster.chip",
    SPARSE | {"jobs.0.sparsity": "4-of-16"},
    sparse_flops={"4-of-16": "2 TFLOPS"},
)
moves(
    TRAIN,
    "jobs.0",
    seq_len=256,
    global_batch=64,
    micro_batch=2,
    steps=2,
    tokens=1e4,
    precision="fp8",
)
moves(TRAIN, "jobs.0", gradient_precision="fp32", bucket_size=1e5)
BUCKETED = {"cluster.software.bucket_size": 1e5}
moves(TRAIN, "jobs.0", BUCKETED, overlap_gradients=False)
moves(TRAIN, "jobs.0", stochastic_rounding=True, recompute="full", flash_attention=False)
moves(TRAIN, "jobs.0", software="nemo", algorithms={"dp": "tree"})
moves(TRAIN, "jobs.0", {"jobs.0.global_batch": None, "jobs.0.micro_batches": 2}, micro_batches=4)
moves(TRAIN, "jobs.0", {"jobs.0.parallel.zero": 3}, prefetch=False)
moves(TRAIN, "jobs.0", {"cluster.chip.memory": 1, "jobs.0.check_memory": False}, check_memory=True)
moves(
    TRAIN,
    "jobs.0.parallel",
    tp=4,
    pp=4,
    cp=2,
    dp=3,
    zero=1,
    sequence_parallel=False,
    schedule="gpipe",
)
moves(TRAIN, "jobs.0.parallel", virtual_stages=2, split=[1, 3], order=["dp", "tp", "cp", "pp"])

# Models.

moves(
    TRAIN,
    "jobs.0.model",
    name="other",
    layers=6,
    hidden=512,
    heads=8,
    kv_heads=2,
    head_dim=32,
    ffn=512,
)
moves(
    TRAIN,
    "jobs.0.model",
    vocab=2000,
    gated=False,
    tied_embeddings=True,
    positions=128,
    biases=["mlp"],
)
moves(TRAIN, "jobs.0.model", qk_norm=True, embedding_dim=64, extra_parameters=1000)
REAL = {"cluster.software.real_kernels": True}
moves(TRAIN, "jobs.0.model", REAL, window=16)
moves(TRAIN, "jobs.0.model", REAL | {"jobs.0.model.window": 16}, full_attention_every=2)
moves(
    TRAIN,
    "jobs.0.model.latent",
    {"jobs.0.model.latent.kv_rank": 32},
    kv_rank=64,
    q_rank=32,
    rope_dim=16,
    value_dim=32,
)
ROUTED = {"jobs.0.model": {"experts": 4, "top_k": 1}}
moves(
    TRAIN,
    "jobs.0.model",
    ROUTED,
    experts=8,
    top_k=2,
    shared_experts=1,
    dense_layers=1,
    experts_every=2,
)
moves(TRAIN, "jobs.0.model", ROUTED | {"jobs.0.model.dense_layers": 1}, dense_ffn=512)
moves(TRAIN, "jobs.0", ROUTED, parallel__ep=2, parallel__expert_tp=1)
moves(TRAIN, "jobs.0", ROUTED | {"jobs.0.parallel.ep": 2}, routing_imbalance=2)
LEARNED = ROUTED | {"jobs.0.parallel.ep": 2, "jobs.0.routing": "learned"}
moves(TRAIN, "jobs.0", LEARNED | {"jobs.0.software.router_spread": 0.5}, routing="balanced")
SENDING = ROUTED | {
    "jobs.0.model.top_k": 2,
    "jobs.0.parallel": {"pp": 1, "ep": 4, "tp": 4, "expert_tp": 4},
}
moves(TRAIN, "jobs.0.dispatch", SENDING, deduplicate=True, precision="fp8", overlap=True)
moves(TRAIN, "jobs.0.dispatch", SENDING | {"jobs.0.dispatch.deduplicate": True}, max_domains=1)
moves(TRAIN, "jobs.0", optimiser="muon", model__mtp_layers=1)
moves(TRAIN, "jobs.0.parallel", {"jobs.0.parallel.zero": 1}, shard=2)
SEEING = {"jobs.0.model.vision": {"layers": 2, "hidden": 64, "heads": 4, "ffn": 128, "patches": 16}}
moves(
    TRAIN, "jobs.0.model.vision", SEEING, layers=3, hidden=128, ffn=256, gated=True, patch_values=12
)
moves(TRAIN, "jobs.0.model.vision", SEEING, merge=4, projectors=2, patches=32, images=2)
moves(TRAIN, "jobs.0.model.vision", SEEING, projector_widths=[64])
moves(TRAIN, "jobs.0.model.vision", SEEING | {"jobs.0.flash_attention": False}, heads=8)
DIFFUSING = {"jobs.0.model": {"vocab": 0, "diffusion": {"channels": 16}}}
moves(
    TRAIN,
    "jobs.0.model.diffusion",
    DIFFUSING,
    channels=32,
    text_dim=64,
    joint_layers=1,
    parallel_blocks=True,
    conditions=[8, 8],
)
JOINT = DIFFUSING | {"jobs.0.model.diffusion.joint_layers": 1}
moves(TRAIN, "jobs.0.model.diffusion", JOINT, text_output=False)

# Software.

SOFT = "cluster.software"
moves(
    TRAIN,
    SOFT,
    gradient_precision="fp32",
    bucket_size=1e5,
)
moves(
    TRAIN,
    SOFT,
    matmul_efficiency=0.5,
    attention_efficiency=0.5,
    attention_backward=3,
    half_rate_side=64,
)
moves(
    TRAIN,
    SOFT,
    memory_efficiency=0.5,
    elementwise_passes=1,
    kernel_launch="1 ms",
    step_overhead="1 s",
)
moves(
    TRAIN,
    SOFT,
    host_time_per_layer="1 s",
    tp_overlap=0.5,
    memory_overhead=0.5,
    jitter=0.1,
)
moves(TRAIN, SOFT, LEARNED, router_spread=0.5, host_time_per_routed_layer="1 s")
moves(TRAIN, SOFT, fuses_accumulation=False)
moves(TRAIN, SOFT, {"jobs.0.parallel.zero": 1}, prefetch=True)
moves(TRAIN, SOFT, {"jobs.0.model.vocab": 10_000}, split="balanced")
moves(TRAIN, SOFT, {"jobs.0.flash_attention": False}, always_fuses_attention=True)
moves(TRAIN, SOFT, {"jobs.0.recompute": "full"}, recomputes_output=False)
moves(TRAIN, SOFT, {"jobs.0.precision": "fp8"}, narrow_efficiency=0.5)
moves(TRAIN, SOFT, {"jobs.0.parallel.tp": 4}, host_time_per_peer="1 s")
moves(TRAIN, SOFT, {"cluster.chip.memory": "10 MB", "jobs.0.check_memory": False}, thrashing=1)
moves(TRAIN, SOFT, {f"{SOFT}.measured_on.old": 16}, name="other", measured_on={"chip": 16})
moves(TRAIN, SOFT, BUCKETED, overlap_gradients=False, interference=0.5)
moves(TRAIN, SOFT, {"cluster.chip.sustained.bf16": 0.5}, real_kernels=True)
moves(TRAIN, "cluster.chip", REAL, sustained={"bf16": 0.5})
NEWER = {"cluster.chip.generation": "new", f"{SOFT}.generations.new.matmul_efficiency": 0.9}
moves(TRAIN, "cluster.chip", NEWER, generation="old")
moves(TRAIN, f"{SOFT}.generations.new", NEWER, matmul_efficiency=0.5, attention_efficiency=0.5)

moves(TRAIN, f"{SOFT}.generations.new", NEWER, half_rate_side=64, kernel_launch="1 ms")
moves(TRAIN, f"{SOFT}.generations.new", NEWER, memory_efficiency=0.5, elementwise_efficiency=0.5)
moves(TRAIN, SOFT, BUCKETED, elementwise_efficiency=0.5, shares_dma=True)
ERRORS = {SOFT: {"name": "mine", "errors": {"chip": {"low": 0.9, "high": 1.1, "runs": 9}}}}
moves(TRAIN, f"{SOFT}.errors.chip", ERRORS, low=0.8, high=1.2, runs=2)
EXPERT_ERRORS = ROUTED | {SOFT: {"name": "mine", "expert_errors": ERRORS[SOFT]["errors"]}}
moves(TRAIN, f"{SOFT}.expert_errors.chip", EXPERT_ERRORS, low=0.8, high=1.2, runs=2)
RANGED = {"basis": "assumed", "source": "A guess.", "range": {"p10": 0.4, "p90": 0.9}}
GUESSED = {
    SOFT: {"name": "mine", "matmul_efficiency": 0.1, "sources": {"matmul_efficiency": RANGED}}
}
moves(TRAIN, f"{SOFT}.sources.matmul_efficiency.range", GUESSED, p90=1)
moves(TRAIN, SOFT, BUCKETED, bucket_size_per_rank="1 GB")

# Sites, islands, money and power.

TWO = [{"name": "a", "chips": 8}, {"name": "b", "chips": 8}]
FIBRE = {"between": ["a", "b"], "bandwidth": "1 GB/s", "distance": "1 km"}
SITES = {"cluster.sites": TWO, "cluster.site_links": [FIBRE]}
THREE = SITES | {"cluster.chips": None, "cluster.sites": [*TWO, {"name": "c", "chips": 8}]}
THREE["cluster.site_links"] = [FIBRE, FIBRE | {"between": ["b", "c"], "bandwidth": "2 GB/s"}]
moves(TRAIN, "cluster.site_links.0", SITES, bandwidth="2 GB/s", distance="9 km", latency=0, price=1)
moves(TRAIN, "cluster.site_links.1", THREE | {"jobs.0.chips": 16}, between=["a", "c"])
moves(TRAIN, "jobs.0", THREE | {"jobs.0.chips": 16}, sites=["b", "c"])
moves(TRAIN, "cluster.sites.0", {"cluster.sites": [{"name": "a", "chips": 16}]}, name="z")
POWERED = {"cluster.power_per_node": "1 kW"}
FED = POWERED | {"cluster.chips": None, "cluster.sites": [{"name": "a", "max_power": "4 kW"}]}
moves(TRAIN, "cluster.sites.0", FED | {"jobs.0.chips": 16}, max_power="8 kW")
moves(TRAIN, "faults.0", SITES | {"faults": [{"site": "a", "factor": 0.5}]}, site="b")
SLOW_FIBRE = {"faults": [{"site_link": ["a", "b"], "factor": 0.5}], "jobs.0.chips": 16}
moves(TRAIN, "faults.0", THREE | SLOW_FIBRE, site_link=["b", "c"])
ISLANDS = SITES | {"jobs.0.islands": {"sync_every": 2}, "jobs.0.parallel": {"tp": 2}}
moves(TRAIN, "jobs.0.islands", ISLANDS, count=4, sync_every=3, bits=8, fragments=2, overlap_steps=1)
moves(TRAIN, "cluster", POWERED, idle_power_per_node="100 W")
SWITCHED = POWERED | {"cluster.switching": {"radix": 4}}
moves(
    TRAIN, "cluster.switching", SWITCHED, radix=8, port_price=1, optic_price=1, first_hop="copper"
)
moves(TRAIN, "cluster.switching", SWITCHED, port_power="1 W", optic_power="1 W")
OWNED = POWERED | {"cluster.ownership": {"node_price": 1e5, "facility_price_per_mw": 1e7}}
moves(TRAIN, "cluster.ownership", OWNED, node_price=1, life="1 yr", facility_price_per_mw=1)
moves(TRAIN, "cluster.ownership", OWNED, facility_life="1 yr", interest="5%")
moves(TRAIN, "cluster.ownership", OWNED, electricity_per_kwh=1, upkeep_per_year=1e6)

# Inference and traces.

REQUESTS = {"count": 4, "prompt_tokens": 64, "output_tokens": 8}
SERVER = {"name": "s", "kind": "inference", "model": paper.MODEL, "chips": 4, "requests": REQUESTS}
SERVE = {"cluster": CLUSTER, "jobs": [SERVER | {"parallel": {"tp": 4}, "max_batch": 4}]}
moves(
    SERVE,
    "jobs.0",
    model__layers=2,
    parallel__tp=2,
    weight_precision="fp8",
    cache_precision="fp8",
    max_batch=2,
)
moves(
    SERVE,
    "jobs.0",
    max_batch_tokens=32,
    cache_size="100 kB",
    software="nemo",
    algorithms={"tp": "tree"},
)
moves(SERVE, "jobs.0", {"cluster.chip.memory": 1, "jobs.0.check_memory": False}, check_memory=True)
moves(SERVE, "jobs.0.requests", count=2, prompt_tokens=32, output_tokens=4, rate="1/s")
moves(SERVE, "jobs.0.requests", {"jobs.0.requests.rate": "1/s"}, arrivals="even")
SPREAD = {"jobs.0.requests.prompt_tokens": {"mean": 64, "deviation": 8}}
moves(SERVE, "jobs.0.requests.prompt_tokens", SPREAD, mean=32, deviation=16, max=16)
SERVING = f"{SOFT}.serving"
moves(
    SERVE,
    SERVING,
    max_batch_tokens=32,
    pads_cache=True,
    matmul_efficiency=0.5,
    attention_efficiency=0.5,
)
moves(SERVE, SERVING, memory_efficiency=0.01, half_rate_side=64, kernel_launch="1 ms")
moves(SERVE, SERVING, {f"{SOFT}.elementwise_passes": 1}, elementwise_efficiency=0.01)
moves(SERVE, SERVING, layer_overhead="1 ms", iteration_overhead="1 ms")
moves(SERVE, SERVING, REAL, measured_on=["chip"])
moves(SERVE, SERVING, {"cluster.chip.generation": "new"}, generations__new__matmul_efficiency=0.5)

TRACE = {"cluster": CLUSTER, "jobs": [{"name": "t", "kind": "trace", "path": "trace", "chips": 4}]}
moves(TRACE, "jobs.0", path="slower", steps=2, speedup=2, algorithm="tree")
moves(TRACE, "jobs.0", {"jobs.0.path": "single", "jobs.0.replicate": True}, replicate=False)

# Campaigns.


def fixed(name, **keys):
    return {"name": name, "kind": "fixed", "runtime": "10 h", "chips": 8} | keys


WEEKS = {
    "cluster": CLUSTER | {"storage": {"write_bandwidth": "1 GB/s"}},
    "jobs": [fixed("a", checkpoint={"interval": "1 h", "save": "1 min", "size": "100 GB"})],
    "campaign": {"failures": [{"component": "chip", "mtbf": "20 h", "repair": "1 h"}]},
}
moves(WEEKS, "campaign", duration="1 h", start_date="2027-03-01", takes_out="domain")
moves(WEEKS, "jobs.0", runtime="5 h", user="b", spares=4)
moves(WEEKS, "jobs.0.checkpoint", interval="2 h", save="2 min", background=True)
moves(WEEKS, "jobs.0.checkpoint", {"jobs.0.checkpoint.background": True}, stall="10 s")
STORED = {"jobs.0.checkpoint.save": "auto", "jobs.0.recovery.restart": "auto"}
moves(WEEKS, "jobs.0.checkpoint", STORED, size="1 GB")
moves(WEEKS, "cluster.storage", STORED, write_bandwidth="2 GB/s", read_bandwidth="2 GB/s")
moves(WEEKS, "jobs.0.recovery", detect="1 min", restart="1 min")
moves(WEEKS, "campaign", failure_scale=2)
moves(WEEKS, "jobs.0.checkpoint", survives="node", restart="1 min")
GROUPS = {"jobs.0.recovery": {"policy": "replica", "groups": 2, "restart": "1 min"}}
moves(WEEKS, "jobs.0.recovery", GROUPS, groups=4, reconfigure="1 min")
SHORT = {"faults": [{"chip": 0, "duration": "1 h"}], "jobs.0.chips": 16}
moves(WEEKS, "jobs.0", GROUPS | SHORT, min_chips=1)
SLOW = {"campaign.failures.0.factor": 0.5}
moves(WEEKS, "jobs.0.recovery", SLOW, evict_below=0.9)
moves(
    WEEKS,
    "campaign.failures.0",
    name="hbm",
    component="node",
    mtbf="30 h",
    repair="2 h",
    factor=0.5,
)
moves(WEEKS, "campaign.failures.0", repair_spread=1, takes_out="domain", weibull_shape=0.5, flaps=2)
moves(WEEKS, "campaign.failures.0", found_after="1 h", source="A guess.")
LONG = {"campaign": {"duration": "1 min"}, "faults": [{"chip": 0, "start": "1 s"}]}
moves(TRAIN, "", LONG, jobs__0__recovery__policy="elastic")
SLOWED = LONG | {"faults": [{"chip": 0, "start": "1 s", "factor": 0.5}]}
moves(TRAIN, "", SLOWED, campaign__reprice="always")

LOGGED = WEEKS | {"campaign": {"failures": {"log": "faults.csv"}}}
moves(LOGGED, "campaign.failures", log="worse.csv", nodes=2, takes_out="domain")
LOG = WEEKS | {"jobs": []}
READ = {"campaign.job_log": "jobs.csv"}
moves(LOG, "campaign.job_log", READ, path="other.csv", size_from="gpus", chips_per_unit=2)
moves(LOG, "campaign.job_log", READ, checkpoint={"interval": "1 h"}, recovery={"detect": "1 min"})
moves(LOG, "campaign.job_log", READ, columns={"chips": "gpus"})
ARRIVING = {"campaign.arrivals": {"rate": "1/h", "mix": {"a": 1, "b": 1}, "count": 6}}
PAIR = {"cluster": CLUSTER, "jobs": [fixed("a"), fixed("b", runtime="1 h")], "campaign": {}}
moves(PAIR, "campaign.arrivals", ARRIVING, rate="2/h", mix={"a": 100}, count=3, length_spread=1)

QUEUE = PAIR | {"jobs": [fixed("a"), fixed("b", chips=16), fixed("c", runtime="1 h")]}
moves(QUEUE, "campaign.scheduler", policy="backfill")
moves(QUEUE, "jobs.c", {"campaign.scheduler.policy": "backfill"}, limit="20 h")
moves(QUEUE, "jobs.c", {"campaign.scheduler.policy": "priority"}, priority=1)
moves(QUEUE, "jobs.c", {"campaign.scheduler.policy": "backfill"}, after=["b"])
moves(QUEUE, "campaign.scheduler", {"jobs.a.user": "x"}, quotas={"x": 4})
moves(QUEUE, "campaign.scheduler", {"jobs.a.limit": "1 h"}, enforce_limit=True)
WINDOW = {"campaign.maintenance": [{"chip": 0, "duration": "1 h"}]}
moves(WEEKS, "campaign.maintenance.0", WINDOW, start="1 h", duration="2 h", every="3 h")
DEMAND = [{"at": 0, "chips": 1}, {"at": "1 h", "chips": 2}]
FLEET = PAIR | {"jobs": [fixed("a"), {"name": "b", "kind": "service", "demand": DEMAND}]}
moves(FLEET, "jobs.b", period="2 h", demand__1__at="2 h", demand__1__chips=3)
FAIR = PAIR | {
    "jobs": [
        fixed("a", user="x", chips=16),
        fixed("b", user="y", chips=16, runtime="2 h", start="1 h"),
        fixed("c", user="x", chips=16, start="11 h"),
        fixed("d", user="y", chips=16, start="11 h"),
    ],
    "campaign": {"scheduler": {"policy": "fair_share"}},
}
moves(FAIR, "campaign.scheduler", shares={"x": 100}, half_life="10 min")
LATE = {"cluster.deliveries": [{"chips": 1, "at": "1 h"}]}
moves(WEEKS, "cluster.deliveries.0", LATE, chips=2, at="2 h")
moves(WEEKS, "cluster.deliveries.0", {"cluster.deliveries": [{"share": 1, "at": "1 h"}]}, share=0.5)
