"""Plans against exhaustive search, and against sizes worked out on paper."""

import itertools
import json
import math

import numpy as np
import paper
import pytest

import sim
from sim.studies.plan.bounds import Bounds
from sim.studies.plan.space import KEYS, ON_REQUEST, Space

DAY = 86400
MODEL = {"layers": 4, "hidden": 1024, "heads": 8, "ffn": 4096, "vocab": 8000}
JOB = {"name": "train", "model": MODEL, "seq_len": 1024, "global_batch": 8}
TWO_NODES = paper.cluster(
    scale_up=[{"name": "bus", "wiring": "switch", "size": 4, "bandwidth": "100 GB/s"}],
    nic={"count": 2, "bandwidth": "100 Gbps", "latency": "10 us"},
)


def scenario(cluster=TWO_NODES, top=None, **job):
    return {"cluster": cluster, "jobs": [JOB | job]} | (top or {})


def settings(row):
    keys = (*KEYS, *ON_REQUEST)
    inside = {key: "" if key in ("micro_batch", "recompute") else "parallel." for key in keys}
    return {f"jobs.train.{inside[key]}{key}": row[key] for key in keys if key in row}


def exhaustive(source, **values):
    """The step time of each combination that `sim.run` accepts, fastest first."""
    times = []
    for combination in itertools.product(*values.values()):
        try:
            result = sim.run(source, settings(dict(zip(values, combination, strict=True))))
        except sim.ScenarioError:
            continue
        times.append(result.jobs["step_time_s"][0])
    return sorted(times)


POWERS = (1, 2, 4, 8)
ORDERS = [["cp", *axes] for axes in itertools.permutations(("tp", "dp", "pp"))]
SCHEDULES = ("1f1b", "gpipe", "zero_bubble", "dualpipe_v")
EXPERTS = MODEL | {"experts": 4, "top_k": 2}
SENDING = {
    "model": EXPERTS,
    "parallel": {"pp": 2, "order": ["pp", "dp"]},
    "dispatch": {"deduplicate": True, "overlap": True},
    "recompute": ["experts"],
}
TIGHT = TWO_NODES | {"chip": paper.CHIP | {"memory": "460 MB"}}


@pytest.mark.parametrize(
    ("source", "values"),
    [
        (scenario(), {"tp": POWERS, "pp": POWERS, "micro_batch": POWERS}),
        (
            scenario(TIGHT, parallel={"tp": 2}),
            {"zero": range(4), "recompute": ("none", "selective", "full")},
        ),
        (
            scenario({"system": "p5", "chips": 8}, parallel={"pp": 2}),
            {"cp": POWERS, "virtual_stages": (1, 2)},
        ),
        (scenario(model=EXPERTS), {"tp": POWERS, "ep": POWERS}),
        (scenario(top={"variation": "10%"}), {"tp": POWERS, "pp": POWERS}),
        (scenario(top={"faults": [{"nic": 1, "factor": 0.1}]}), {"tp": POWERS, "pp": POWERS}),
        (scenario(parallel={"tp": 2, "pp": 2}), {"order": ORDERS}),
        (scenario(global_batch=16, **SENDING), {"schedule": SCHEDULES, "ep": (2, 4)}),
        (scenario(model=EXPERTS, parallel={"tp": 4}), {"expert_tp": POWERS, "ep": (1, 2, 4)}),
        (scenario(parallel={"zero": 3}), {"shard": POWERS, "zero": range(4)}),
    ],
    ids=lambda value: " ".join(key for key in value if key not in ("cluster", "jobs")),
)
def test_it_finds_what_exhaustive_search_finds(source, values):
    table = sim.plan(source, search=list(values), top=3)
    assert list(table["step_time_s"]) == pytest.approx(exhaustive(source, **values)[:3])
    assert table.attrs["complete"]
    assert (table["memory_bytes"] <= sim.load(source).cluster.chip.memory).all()


@pytest.mark.parametrize("seed", range(6))
def test_no_bound_exceeds_the_simulated_step(seed):
    rng = np.random.default_rng(seed)
    system = ("trn2", "p5", "dgx-a100", "trn1")[seed % 4]
    loaded = sim.load(
        scenario(
            {"system": system, "chips": 32},
            {"variation": "5%" if seed % 3 == 2 else 0, "seed": seed},
            model=MODEL | {"layers": 7} | ({"experts": 4, "top_k": 2} if seed % 2 else {}),
            global_batch=16,
            parallel={"schedule": ("1f1b", "gpipe", "zero_bubble")[seed % 3]},
        )
    )
    job = loaded.jobs[0]
    space, bounds = Space(job, None), Bounds(loaded, 0, job)
    families = list(space.families(lambda _: 32))
    for family in (families[i] for i in rng.integers(len(families), size=3)):
        chunks = int(rng.choice(space.interleavings(family)))
        layout = family._replace(zero=int(rng.choice(space.zeros(family))), virtual_stages=chunks)
        step_s = sim.run(loaded, settings(layout.settings())).jobs["step_time_s"][0]
        step = bounds.step(layout)
        least = (
            bounds.computing(family, {}),
            bounds.exchanging(family),
            bounds.relaxed(step, layout, any_zero=True),
            bounds.sharding(layout),
            bounds.relaxed(step, layout),
            bounds.whole(step),
        )
        assert 0 < max(least) <= step_s * (1 + 1e-9), layout


def test_a_row_is_what_running_that_layout_gives():
    source = scenario(TWO_NODES | {"price_per_node_hour": 36, "power_per_node": "1 kW"}, steps=3)
    table = sim.plan(source, search=["tp", "pp"], top=1)
    ran = sim.run(source, settings(table.iloc[0])).jobs
    assert list(table)[: len(KEYS) + ran.shape[1]] == [*KEYS, *ran]
    for column in ("step_time_s", "mfu", "memory_bytes", "end_s", "cost_usd", "energy_j"):
        assert table[column][0] == pytest.approx(ran[column][0])


def test_what_search_leaves_out_stays():
    source = scenario(parallel={"pp": 2, "zero": 1}, recompute="full")
    table = sim.plan(source, search=["tp"], top=None)
    assert sorted(table["tp"]) == [1, 2, 4]
    assert set(zip(table["pp"], table["zero"], table["recompute"], strict=True)) == {(2, 1, "full")}
    assert (table["tp"] * table["dp"] == 4).all()
    fixed = sim.plan(scenario(parallel={"dp": 2, "tp": 4}), search="tp, pp", top=None)
    assert sorted(zip(fixed["tp"], fixed["pp"], strict=True)) == [(1, 4), (2, 2), (4, 1)]


def test_four_keys_are_searched_and_shown_only_when_named():
    assert Space(sim.load(scenario()).jobs[0], None).searched == KEYS
    source = scenario(parallel={"pp": 2, "tp": 2}, recompute=["mlp"])
    table = sim.plan(source, ["shard", "order", "schedule", "recompute"], top=2)
    assert list(table)[len(KEYS) : len(KEYS) + 4] == ["order", "schedule", "shard", "name"]
    ran = sim.run(source, settings(table.iloc[1])).jobs
    assert table["step_time_s"][1] == pytest.approx(ran["step_time_s"][0])


def test_search_may_list_the_values():
    table = sim.plan(scenario(), {"TP": [2, 3, 4], "recompute": "Full"}, top=None)
    assert (sorted(table["tp"]), set(table["recompute"])) == ([2, 4], {"full"})


def test_layouts_with_different_batches_are_ranked_by_throughput():
    table = sim.plan(scenario(global_batch=None, micro_batches=4), ["tp", "pp"], top=None)
    assert table["tokens_per_s"].is_monotonic_decreasing
    assert not table["step_time_s"].is_monotonic_increasing


def test_one_of_several_jobs_is_planned_on_its_own_chips():
    source = {"cluster": TWO_NODES, "jobs": [JOB | {"name": x, "chips": 4} for x in "ab"]}
    table = sim.plan(source, ["tp"], job="b")
    assert (set(table["name"]), set(table["tp"] * table["dp"])) == ({"b"}, {4})
    with pytest.raises(sim.ScenarioError, match="2 training jobs"):
        sim.plan(source)


def test_out_of_time_it_still_answers_and_says_so():
    table = sim.plan(scenario(), time_limit="1 ns")
    assert len(table) == 1
    assert not table.attrs["complete"]
    assert "time limit" in table.attrs["notes"][0]


THREE_SITES = TWO_NODES | {
    "chips": 24,
    "tiers": [{"name": "site", "nodes": [3, 2, 1], "uplink": "10 Gbps", "latency": "7.5 ms"}],
}


def test_out_of_time_it_is_no_slower_than_the_scenarios_own_layout():
    model = MODEL | {"layers": 6, "experts": 4, "top_k": 2}
    own = {"tp": 2, "pp": 6, "ep": 4, "expert_tp": 1, "zero": 1}
    source = scenario(THREE_SITES, model=model, global_batch=24, parallel=own)
    best = sim.plan(source, time_limit="1 ns").iloc[0]
    assert best["step_time_s"] == sim.run(source).jobs["step_time_s"][0]
    assert (best["tp"], best["pp"], best["ep"]) == (2, 6, 4)


def test_a_layout_whose_replay_fails_is_reported(monkeypatch):
    def run(scenario, **arguments):
        if scenario.jobs[0].parallel.tp == 2:
            raise sim.ScenarioError("it would take too long.")
        return sim.run(scenario, **arguments)

    monkeypatch.setattr("sim.studies.plan.search.run", run)
    table = sim.plan(scenario(), ["tp"])
    assert sorted(table["tp"]) == [1, 4, 8]
    assert "(tp 2, pp 1, dp 4," in table.attrs["notes"][1]
    assert "could not be replayed: it would take too long." in table.attrs["notes"][1]


# On a network this fast, speed is in proportion to the chips. A node costs $1 a second.
FREE = paper.cluster(
    scale_up=[{"name": "bus", "wiring": "switch", "size": 4, "bandwidth": "1000 EB/s"}],
    nic={"count": 4, "bandwidth": "1000 EB/s"},
    chip=paper.CHIP | {"memory_bandwidth": "1000 EB/s"},
    price_per_node_hour=3600,
    power_per_node="1 kW",
)
# Forward, a token takes two FLOPs for each weight in a product, and 4 × seq_len × hidden a layer.
TOKEN_FLOPS = 3 * (2 * (4 * (4 + 3 * 4) * 1024**2 + 8000 * 1024) + 4 * 4 * 1024**2)
TOKENS = round(1000 * DAY * 100e12 / TOKEN_FLOPS)
"""A thousand chip-days."""


def long_job(top=None, **job):
    return scenario(FREE, top, **{"global_batch": None, "micro_batches": 8, "tokens": TOKENS} | job)


def test_a_deadline_takes_the_fewest_whole_nodes():
    best = sim.plan(long_job(), [], deadline="30 d").iloc[0]
    assert (best["chips"], best["spares"], best["dp"]) == (36, 0, 36)  # 1,000 / 30 is 33.3
    assert best["end_s"] == pytest.approx(1000 / 36 * DAY)
    assert best["cluster_cost_usd"] == pytest.approx(1000 * DAY / 4)


@pytest.mark.parametrize("campaign", [{}, {"campaign": {}}])
def test_the_chips_that_the_job_sets_do_not_bind_the_search(campaign):
    source = long_job(campaign, chips=128, **({"spares": 8} if campaign else {}))
    source["cluster"] = FREE | {"chips": 136}
    table = sim.plan(source, ["dp"], deadline="30 d")
    assert (table["chips"][0], table["dp"][0]) == (36, 36)


def test_sizes_that_cannot_run_are_reported_beside_those_that_can():
    """The deadline needs 36 chips, but the sharded state fits only from 44."""
    source = long_job(parallel={"zero": 3})
    needs = [sim.run(source, {"cluster.chips": x, "jobs.train.tokens": 1}) for x in (40, 44)]
    memory = sum(x.jobs["memory_bytes"][0] for x in needs) / 2
    table = sim.plan(source, [], deadline="30 d", overrides={"cluster.chip.memory": f"{memory} B"})
    assert table["chips"][0] == 44
    (note,) = (x for x in table.attrs["notes"] if "does not fit in memory" in x)
    assert note.startswith("On 40 chips")
    assert note.endswith("The same holds on 36.")


def test_an_error_from_a_sizes_campaign_is_reported(monkeypatch):
    def run(scenario):
        if scenario.jobs[0].chips == 36:
            raise sim.ScenarioError("it would take too long.")
        return sim.run(scenario)

    monkeypatch.setattr("sim.studies.plan.rows.run", run)
    table = sim.plan(long_job({"campaign": {}}), [], deadline="30 d")
    assert table["chips"][0] == 40
    assert "On 36 chips, a run was left out: it would take too long." in table.attrs["notes"]


def test_a_fixed_batch_allows_only_its_divisors():
    source = long_job(global_batch=120, micro_batches=None)
    assert sim.plan(source, [], deadline="30 d")["chips"][0] == 40


def test_power_alone_takes_the_most_chips_that_it_feeds():
    best = sim.plan(long_job(), [], max_power="10.5 kW").iloc[0]
    assert (best["chips"], best["cluster_power_w"]) == (40, 10_000)


def test_a_budget_takes_the_fastest_size_that_it_pays_for():
    # Each step also takes a fixed time, which is paid for on every chip.
    source = long_job(global_batch=64, micro_batches=None, software={"step_overhead": "10 ms"})
    steps = math.ceil(TOKENS / (64 * 1024))
    cost_of_16 = (1000 * DAY + 16 * 0.01 * steps) / 4
    best = sim.plan(source, [], budget=f"${cost_of_16 * 1.01:,.0f}").iloc[0]
    assert best["chips"] == 16
    assert best["cluster_cost_usd"] == pytest.approx(cost_of_16)


def test_limits_that_nothing_meets_give_no_rows_and_the_reason():
    table = sim.plan(long_job(), [], deadline="30 d", max_power="2 kW")
    assert table.empty
    assert table["chips"].dtype == np.int64
    assert "On 8 chips, the job ends after 125 d" in table.attrs["notes"][0]


FAILING = long_job(
    {
        "campaign": {
            "failures": [{"component": "node", "mtbf": "20 d", "repair": "2 d"}],
            "start_date": "2027-03-01",
        }
    },
    checkpoint={"interval": "2 h", "save": "10 min"},
    recovery={"restart": "30 min"},
)


def test_failures_take_more_chips_and_spares_and_the_row_holds_on_each_seed():
    best = sim.plan(FAILING, [], deadline="2027-03-31", seeds=2).iloc[0]
    assert best["chips"] > 36  # checkpoints alone take 1/13 of the time
    assert best["spares"] > 0
    sized = {
        "cluster.chips": best["chips"] + best["spares"],
        "jobs.train.chips": best["chips"],
        "jobs.train.spares": best["spares"],
    }
    ends = [sim.run(FAILING, sized | {"seed": seed}).jobs["end_s"][0] for seed in (0, 1)]
    assert best["end_s"] == pytest.approx(max(ends))
    assert max(ends) <= 30 * DAY


def test_without_a_limit_a_campaign_fills_its_columns():
    table = sim.plan(FAILING, {"tp": [1, 2]})
    assert ((table["goodput"] > 0) & (table["goodput"] < 12 / 13)).all()


@pytest.mark.parametrize(
    ("source", "arguments", "message"),
    [
        (scenario(), {"search": ["tp", "microbatches"]}, 'Did you mean "micro_batch"'),
        (scenario(), {"search": 3}, "lists keys"),
        (scenario(), {"search": {"tp": [0]}}, "at least 1"),
        (scenario(), {"search": {"tp": itertools.count(1)}}, "1,000 values"),
        (scenario(), {"search": {"tp": [3]}}, "no layout"),
        (scenario(), {"top": 0}, "top: must be more than 0"),
        (scenario(), {"seeds": 3}, "`campaign`"),
        (scenario(), {"job": "trian"}, 'Did you mean "train"'),
        (scenario(), {"deadline": "30 d"}, "`tokens`"),
        (scenario(tokens=1e9), {"budget": 1e6}, "price_per_node_hour"),
        (scenario(), {"max_power": "1 MW"}, "power_per_node"),
        (long_job(), {"deadline": 30}, "needs a unit"),
        (long_job(), {"deadline": "2027-01-01"}, "start_date"),
        (FAILING, {"deadline": "2027-02-30"}, "no day"),
        (FAILING, {"deadline": "2027-02-03"}, "not after"),
        (long_job(), {"budget": "plenty"}, "US dollars"),
        (long_job(), {"budget": math.nan}, "US dollars"),
        (long_job(tokens=None, steps=5), {"deadline": "1 d"}, "no fixed amount"),
        (long_job(placement=[0, 1]), {"deadline": "1 d"}, "`placement`"),
        (paper.ring(), {}, "`training` job"),
        (
            scenario(TWO_NODES | {"chip": paper.CHIP | {"memory": "1 MB"}}),
            {"search": ["tp"]},
            "fit",
        ),
        (scenario(precision="fp8"), {"search": ["tp"]}, "fp8"),
    ],
)
def test_bad_input_is_refused(source, arguments, message):
    with pytest.raises(sim.ScenarioError, match=message):
        sim.plan(source, **arguments)


def test_the_command(cli, tmp_path):
    path = paper.write(tmp_path / "job.yaml", long_job())
    status, out, _ = cli("plan", path, "--search", "tp=1,2", "--search", "zero", "--top", "2")
    assert (status, len(out.split("\n\n")[0].splitlines())) == (0, 3)
    status, out, _ = cli("plan", path, "--search", "dp", "--deadline", "30 d", "--json")
    assert (status, json.loads(out)["layouts"][0]["chips"]) == (0, 36)
    status, out, _ = cli("plan", path, "--search", "dp", "--max-power", "3 kW", "--budget", "22M")
    assert (status, out.splitlines()[1].split()[0]) == (0, "12")
    status, out, err = cli("plan", path, "--search", "dp", "--deadline", "1 d", "--budget", "5")
    assert (status, out) == (1, "")
    assert "Nothing was found within 24 h and $5.00" in err
    assert cli("plan", path, "--deadline", "30").status == 2
