"""`objective`, `vary` and `global_batch` against trying everything."""

import itertools
import json
import math
from contextlib import suppress

import paper
import pytest

import sim

MODEL = {"layers": 4, "hidden": 1024, "heads": 8, "ffn": 4096, "vocab": 8000}
JOB = {"name": "train", "model": MODEL, "seq_len": 1024, "global_batch": 8}
NODES = paper.cluster(
    scale_up=[{"name": "bus", "wiring": "switch", "size": 4, "bandwidth": "100 GB/s"}],
    nic={"count": 2, "bandwidth": "100 Gbps", "latency": "10 us"},
    price_per_node_hour=10,
    power_per_node="1 kW",
)
COST = "cost_per_million_tokens_usd"
TP, PP = "jobs.0.parallel.tp", "jobs.0.parallel.pp"


def scenario(cluster=None, **job):
    return {"cluster": NODES | (cluster or {}), "jobs": [JOB | job]}


def everything(source, grid):
    """The row of each combination that runs."""
    rows = []
    for values in itertools.product(*grid.values()):
        with suppress(sim.ScenarioError):
            changes = dict(zip(grid, values, strict=True))
            rows.append(sim.run(source, changes).jobs.iloc[0].to_dict() | changes)
    return rows


def test_variants_are_ranked_as_trying_everything_ranks_them_and_each_has_its_best_row():
    vary = {"cluster.chips": [4, 8], "cluster.price_per_node_hour": [10, 12]}
    rows = everything(scenario(), vary | {TP: [1, 2, 4, 8]})
    table = sim.plan(scenario(), "tp", objective="cost", vary=vary, top=3)
    assert list(table)[:3] == [*vary, "tp"]
    assert list(table[COST][:3]) == pytest.approx(sorted(row[COST] for row in rows)[:3])
    for (chips, price), found in table.groupby(list(vary))[COST].min().items():
        own = [row[COST] for row in rows if [row[x] for x in vary] == [chips, price]]
        assert found == pytest.approx(min(own))
    assert len(table.drop_duplicates(list(vary))) == 4
    fastest = sim.plan(scenario(), "tp", vary=vary, top=1)["tokens_per_s"][0]
    assert fastest == pytest.approx(max(row["tokens_per_s"] for row in rows))


def test_where_electricity_is_dear_the_cheapest_layout_need_not_be_the_fastest():
    """On slow links, recomputing is faster than sharding the weights, but takes more energy."""
    owned = {"node_price": 1, "life": "5 yr", "electricity_per_kwh": 1}
    chip = paper.CHIP | {"memory": "1.35 GB"}
    source = scenario({"ownership": owned, "idle_power_per_node": 0, "chip": chip})
    rows = everything(source, {TP: [1, 2, 4, 8], "jobs.0.recompute": ["none", "full"]})
    cheapest, fastest = (min(rows, key=lambda row: row[x]) for x in (COST, "step_time_s"))
    assert fastest[COST] > cheapest[COST] * 1.01
    found = sim.plan(source, {"tp": None, "recompute": ["none", "full"]}, objective="cost", top=1)
    assert found[COST].tolist() == [pytest.approx(cheapest[COST])]
    assert found["cluster_cost_usd"][0] == pytest.approx(cheapest["cost_usd"])


def test_the_cheapest_size_that_meets_a_deadline():
    source = scenario(steps=1000)
    rows = everything(
        source, {"cluster.chips": [1, 2, 4, 8, 16, 32, 64], TP: [1, 2, 4, 8], "jobs.0.steps": [1]}
    )
    deadline_s = 1001 * sorted(row["step_time_s"] for row in rows)[3]
    wanted = min(row[COST] for row in rows if 1000 * row["step_time_s"] <= deadline_s)
    table = sim.plan(source, "tp", objective="cost", deadline=f"{deadline_s} s")
    assert table[COST][0] == pytest.approx(wanted)
    assert wanted > min(row[COST] for row in rows)


def test_a_searched_batch_stays_within_a_tenth_and_keeps_the_work():
    """Twelve chips cannot share 100 sequences. Of 96 and 108, the larger has less overhead."""
    source = scenario({"chips": 12}, global_batch=100, steps=108)
    rows = everything(
        source, {PP: [1, 2], "jobs.0.global_batch": range(90, 111, 6), "jobs.0.steps": [1]}
    )
    best = sim.plan(source, {"pp": [1, 2], "global_batch": None}, top=1).iloc[0]
    assert best["global_batch"] == 108
    assert best["tokens_per_s"] == pytest.approx(max(row["tokens_per_s"] for row in rows))
    assert best["end_s"] == pytest.approx(100 * best["step_time_s"])


@pytest.mark.parametrize("objective", ["time", "cost"])
def test_fleets_at_one_power_come_within_a_twentieth_of_it(objective):
    source, vary = scenario(global_batch=256), {"cluster.power_per_node": ["1 kW", "1.7 kW"]}
    keys = {"max_power": "23 kW", "vary": vary, "objective": objective}
    table = sim.plan(source, "dp,global_batch", **keys)
    assert sorted(table["cluster.power_per_node"]) == ["1 kW", "1.7 kW"]
    assert table["cluster_power_w"].between(0.95 * 23_000, 23_000).all()
    assert table["global_batch"].between(231, 281).all()
    assert "uses only 69.6% of the power" in " ".join(sim.plan(source, "dp", **keys).attrs["notes"])


def test_a_missing_price_is_never_the_cheapest_and_a_variant_that_cannot_run_is_named(
    cli, tmp_path
):
    changes = [
        {"price_per_node_hour": None},
        {"ownership": {"life": "5 yr"}},
        {"chips": 7},
        {"pue": 2},
    ]
    table = sim.plan(scenario(), "zero", objective="cost", vary={"cluster": changes}, top=1)
    assert table["cluster"].tolist() == [changes[3], *changes[:2]]
    assert math.isnan(table[COST][1])
    notes = " ".join(table.attrs["notes"])
    assert 'With cluster={"chips": 7}: it is left out' in notes
    assert "no price to rank it by" in notes

    file = paper.write(tmp_path / "job.yaml", scenario())
    command = ["plan", file, "--search", "zero", "--top", 1, "--objective", "cost"]
    ended = cli(*command, "--vary", "cluster.price_per_node_hour=9,3", "--json")
    assert [x["cluster.price_per_node_hour"] for x in json.loads(ended.out)["layouts"]] == [3, 9]
    assert cli(*command, "--vary", "cluster.chips=4,8").out.startswith("cluster.chips  tp")


SITES = {
    "chips": None,
    "sites": [
        {"name": "east", "chips": 8},
        {"name": "west", "chips": 4, "chip": paper.CHIP | {"memory": "40 GB"}},
    ],
    "site_links": [{"between": ["east", "west"], "bandwidth": "1 Gbps", "distance": "1000 km"}],
}


@pytest.mark.parametrize("job", [{"islands": {"sync_every": 5}}, {"sites": ["west"]}])
def test_layouts_on_sites_are_those_that_trying_everything_finds(job):
    source = scenario(SITES, global_batch=12, **job)
    rows = everything(source, {TP: [1, 2, 4], PP: [1, 2, 4]})
    rows = [row for row in rows if row["chips"] == rows[0]["chips"]]
    table = sim.plan(source, "tp,pp", top=2)
    assert list(table["step_time_s"]) == pytest.approx(sorted(x["step_time_s"] for x in rows)[:2])


@pytest.mark.parametrize(
    ("source", "keys", "said"),
    [
        (scenario(), {"objective": "cheap"}, "time, cost"),
        (scenario({"price_per_node_hour": None}), {"objective": "cost"}, "price_per_node_hour"),
        (scenario(), {"vary": {"cluster.chps": [4, 8]}}, 'Did you mean "chips"'),
        (scenario(), {"vary": {"cluster.chips": 4}}, "list of values"),
        (scenario(), {"vary": ["cluster.chips"]}, "maps dotted paths"),
        (scenario(global_batch=None, micro_batches=2), {"search": "global_batch"}, "in its place"),
        (scenario(SITES), {"max_power": "1 MW"}, "`sites` have theirs"),
    ],
)
def test_bad_plans(source, keys, said):
    with pytest.raises(sim.ScenarioError, match=said):
        sim.plan(source, **keys)


@pytest.mark.parametrize(
    ("key", "vary"),
    [
        ("tp", {TP: [2, 4]}),
        ("tp", {"jobs.train.parallel": [{"tp": 2}, {"tp": 4}]}),
        ("zero", {"jobs.train.parallel.zero": [2, 3]}),
    ],
)
def test_a_varied_key_of_the_layout_is_not_searched(key, vary):
    table = sim.plan(scenario({"chips": 8}), "tp,pp,zero", vary=vary, top=1)
    given = [x[key] if isinstance(x, dict) else x for x in table[next(iter(vary))]]
    assert list(table[key]) == given
    assert len(set(given)) == 2


def test_islands_take_the_whole_replicas_that_each_layout_leaves_room_for():
    sites = [{"name": "a", "chips": 48}, {"name": "b", "chips": 80}]
    links = [{"between": ["a", "b"], "bandwidth": "1 Tbps"}]
    job = {"name": "x", "model": "llama-3.1-8b", "seq_len": 1024, "micro_batches": 4}
    job |= {"parallel": {"tp": 16, "pp": 2}, "islands": {"sync_every": 2}}
    scenario = {"cluster": {"system": "trn2", "sites": sites, "site_links": links}, "jobs": [job]}
    found = sim.plan(scenario, search={"pp": [1, 2, 4]}, top=None)
    assert dict(zip(found["pp"], found["chips"], strict=True)) == {1: 128, 2: 96}
