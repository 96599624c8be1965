"""Tables are built when they are first read, which a user cannot tell."""

import gc
import pickle
import weakref

import pandas as pd
import paper

import sim
from sim.engine.clock import TickEnvironment
from sim.tables.columns import COLUMNS


def test_a_table_is_the_same_object_however_it_is_reached():
    result = sim.run(paper.training())
    chips = result.chips
    assert type(result.tables) is dict
    assert list(result.tables) == list(COLUMNS)
    assert result.chips is chips is result.tables["chips"]
    result.tables["chips"] = chips.head(1)
    assert len(result.chips) == 1


def test_a_result_pickles_before_any_table_is_read():
    result = sim.run(paper.training())
    copy = pickle.loads(pickle.dumps(result))
    for name in COLUMNS:
        pd.testing.assert_frame_equal(getattr(copy, name), getattr(result, name))


def test_unread_tables_do_not_keep_the_agents_alive(monkeypatch):
    clocks, step = weakref.WeakSet(), TickEnvironment.step
    monkeypatch.setattr(TickEnvironment, "step", lambda env: (clocks.add(env), step(env)))
    result = sim.run(paper.training())
    gc.collect()
    gc.collect()  # closing the agents' generators takes one pass, and freeing them another
    assert not clocks
    assert len(result.timeline) > 0
