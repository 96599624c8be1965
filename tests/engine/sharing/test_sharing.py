"""Max-min sharing, against equations solved by hand and against SimGrid."""

import json
from pathlib import Path

import numpy as np
import pytest
from engine.trials import lone_chips, one_domain, transfer

import sim
from sim.engine.clock import TICKS, TickEnvironment, fixed, seconds, ticks
from sim.engine.sharing.arbiter import Arbiter
from sim.engine.sharing.loads import LinkLoad
from sim.engine.sharing.maxmin import max_min_rates

SIMGRID = json.loads((Path(__file__).parent / "data" / "simgrid_sharing.json").read_text())


def test_what_one_link_holds_back_goes_to_the_others():
    # a + b <= 10, b <= 2
    assert max_min_rates(paths=[[0], [0, 1]], capacity=[10, 2]) == [8, 2]


def test_weights_scale_what_a_flow_takes():
    # 3a + b <= 8, with a = b
    assert max_min_rates([[0], [0]], [8], weights=[[3], [1]]) == [2, 2]


@pytest.mark.parametrize("seed", range(20))
def test_every_flow_has_a_full_link_on_which_it_is_the_fastest(seed):
    rng = np.random.default_rng(seed)
    weight = rng.integers(0, 3, (12, 8)) * (rng.random((12, 8)) < 0.4)
    weight[np.arange(12), rng.integers(8, size=12)] = 1
    capacity = rng.integers(1, 5, 8)
    rates = np.array(
        max_min_rates([np.flatnonzero(x) for x in weight], capacity, [x[x > 0] for x in weight])
    )
    assert np.all(rates @ weight <= capacity * (1 + 1e-12))
    full, fastest = (
        np.isclose(rates @ weight, capacity),
        (rates[:, None] * (weight > 0)).max(axis=0),
    )
    assert ((weight > 0) & full & np.isclose(rates[:, None], fastest)).any(axis=1).all()


@pytest.mark.parametrize("case", [SIMGRID["hand_case"], *SIMGRID["cases"]], ids=lambda x: x["name"])
def test_flows_end_when_simgrid_ends_them(case):
    env, names = TickEnvironment(), list(case["links"])
    arbiter = Arbiter(env, len(names))
    arbiter.rates.set_capacity(np.arange(len(names)), np.array(list(case["links"].values()), float))

    def send(flow):
        links = np.unique([names.index(name) for name in flow["links"]])
        load = LinkLoad(0, links, np.ones(len(links)), np.arange(len(links)), np.ones(len(links)))
        yield env.timeout(ticks(flow["start_s"]))
        yield arbiter.start(load, fixed(flow["bytes"]) * TICKS).done
        return seconds(env.now)

    sends = [env.process(send(flow)) for flow in case["flows"]]
    env.run()
    assert [x.value for x in sends] == pytest.approx(
        [x["finish_s"] for x in case["flows"]], rel=1e-9
    )


def test_two_transfers_share_a_link_until_one_ends():
    jobs = [transfer("a", 0, 1), transfer("b", 0, 1, "2 GB")]
    result = sim.run({"cluster": one_domain(2), "jobs": jobs})
    assert result.jobs.end_s.tolist() == pytest.approx([0.020, 0.030])
    assert result.jobs.slowdown.tolist() == pytest.approx([2, 1.5])
    busiest = result.links.iloc[0]
    assert (busiest["count"], busiest.carried_bytes, busiest.utilisation) == pytest.approx(
        (2, 3e9, 1)
    )


@pytest.mark.parametrize(("start", "peak"), [("5 ms", 1.0), ("10 ms", 0.5)])
def test_the_peak_on_a_trunk_that_cannot_bind_is_still_measured(start, peak):
    cluster = lone_chips(4, tiers=[{"name": "pod", "nodes": 2}])
    jobs = [transfer("a", 0, 2), transfer("b", 1, 3, start=start)]
    trunk = sim.run({"cluster": cluster, "jobs": jobs}).links.query("name == 'pod'").iloc[0]
    assert (trunk.carried_bytes, trunk.peak_utilisation) == pytest.approx((2e9, peak))


def test_a_transfer_that_asks_for_chips_is_told_that_it_holds_none():
    result = sim.run({"cluster": one_domain(2), "jobs": [transfer("a", 0, 1, chips=2)]})
    assert (result.jobs.chips[0], result.summary["allocation"]) == (0, 0)
    assert "holds no chips" in result.notes[0]
