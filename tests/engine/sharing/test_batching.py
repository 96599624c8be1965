"""Sharing that is solved in batches, on paper."""

import numpy as np
import pytest
from engine.trials import lone_chips, ring

import sim
from sim.engine.clock import TICKS, TickEnvironment, fixed, seconds, ticks
from sim.engine.folding import budget
from sim.engine.sharing.arbiter import Arbiter
from sim.engine.sharing.loads import LinkLoad


@pytest.mark.parametrize(("batched", "end_s"), [(False, 1 + 0.25 / 64), (True, 1)])
def test_between_batches_flows_keep_their_rates_and_a_new_one_gets_an_equal_share(batched, end_s):
    # 64 flows of 1 byte fill a link of 64 B/s. A 65th comes at 0.5 s, with a quarter of a byte.
    env, link, one = TickEnvironment(), np.arange(1), np.ones(1)
    arbiter = Arbiter(env, 1, batched)
    arbiter.rates.set_capacity(link, 64 * one)

    def send(start_s, size):
        yield env.timeout(ticks(start_s))
        yield arbiter.start(LinkLoad(0, link, one, link, one), fixed(size) * TICKS).done
        return seconds(env.now)

    sends = [env.process(send(*x)) for x in [(0, 1.0)] * 64 + [(0.5, 0.25)]]
    env.run()
    assert [x.value for x in sends] == pytest.approx([end_s] * 64 + [0.5 + 0.25 * 65 / 64])
    assert arbiter.has_batched == batched


def test_a_replay_that_batches_says_so_and_keeps_the_trunk_nearly_full(monkeypatch):
    # Each of 40 rings of two chips puts its size on a trunk of 100 GB/s: 4.78 GB in all.
    cluster = lone_chips(80, tiers=[{"name": "pod", "nodes": 40, "oversubscription": 40}])
    jobs = [ring(f"{100 + x} MB", f"job {x}", placement=[x, x + 40]) for x in range(40)]
    monkeypatch.setattr(budget, "LIMIT", 10)
    result = sim.run({"cluster": cluster, "jobs": jobs})
    assert "batched_sharing" in set(result.approximations.name)
    assert result.jobs.end_s.max() == pytest.approx(0.0478, rel=0.02)
