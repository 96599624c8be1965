"""The walks of a step, against the pipeline's textbook time and a collective's closed form."""

import numpy as np
import paper
import pytest

import sim
from sim.collectives.planner import Planner
from sim.collectives.solo import SoloTimer
from sim.fabric.topology import Fabric
from sim.studies.step_walker import FirstGroups, StepWalker
from sim.workloads.training.step import settle

MODEL = {"layers": 8, "hidden": 1024, "heads": 8, "ffn": 4096, "vocab": 1}
# Forward, a token takes two FLOPs for each weight in a product, and 4 × seq_len × hidden a layer.
MICROBATCH_S = 3 * 8 * 1024 * (2 * 16 + 4) * 1024**2 / 100e12


def walker(bandwidth, **parallel):
    bus = {"name": "bus", "wiring": "switch", "size": 4, "bandwidth": bandwidth}
    chip = paper.CHIP | {"memory_bandwidth": "1000 EB/s"}
    job = {"name": "job", "model": MODEL, "seq_len": 1024, "micro_batches": 8}
    job |= {"parallel": parallel, "algorithms": {"dp": "ring"}, "overlap_gradients": False}
    scenario = sim.load(
        {"cluster": paper.cluster(scale_up=[bus], chip=chip, chips=4), "jobs": [job]}
    )
    step = settle(scenario.jobs[0], scenario.cluster, 4)
    timer = SoloTimer(Planner(Fabric(scenario.cluster)))
    return StepWalker(step, FirstGroups(step.layout, timer, np.arange(4)))


@pytest.mark.parametrize("chunks", [1, 2])
def test_a_pipeline_has_the_textbook_bubble(chunks):
    walk = walker("1000 EB/s", pp=4, virtual_stages=chunks)
    step_s = pytest.approx((8 + 3 / chunks) * MICROBATCH_S / 4, rel=1e-4)
    assert (walk.relaxed_s(walk.step), walk.whole_s()) == (step_s, step_s)
    assert walk.microbatch_s() == pytest.approx(MICROBATCH_S, rel=1e-4)


def test_the_closing_is_a_ring_all_reduce_of_the_gradients():
    walk = walker("1 GB/s", zero=0)
    size = 8 * 16 * 1024**2 * walk.step.gradient_bytes
    closing_s = walk.relaxed_s(walk.step) - walk.relaxed_s(walk.step, closing=False)
    assert closing_s == pytest.approx(2 * 3 / 4 * size / 1e9, rel=1e-3)
