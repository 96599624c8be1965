"""The walk of a server's programs, against a replay on links so fast that calls take no time."""

import paper
import pytest

import sim
from sim.studies.serving_walker import ServingWalker


@pytest.mark.parametrize("parallel", [{}, {"tp": 2}, {"pp": 2}, {"tp": 2, "pp": 4}])
@pytest.mark.parametrize("budget", [64, 4096])
def test_it_gives_the_token_times_of_a_replay(parallel, budget):
    bus = {"name": "bus", "wiring": "switch", "size": 8, "bandwidth": "1000 EB/s"}
    requests = {"count": 40, "prompt_tokens": 100, "output_tokens": 20}
    job = {"name": "chat", "kind": "inference", "model": paper.MODEL, "requests": requests}
    job |= {"parallel": parallel, "max_batch": 5, "max_batch_tokens": budget}
    source = {"cluster": paper.cluster(scale_up=[bus]), "jobs": [job]}
    slower = {"jobs.chat.software": {"base": "ideal", "serving": {"layer_overhead": "5 us"}}}
    scenario, changed = sim.load(source), sim.load(source, slower)
    found = ServingWalker(scenario.jobs[0], scenario.cluster).token_times(changed.jobs[0].software)
    replayed = sim.run(changed).jobs.iloc[0]
    assert found == pytest.approx((replayed.ttft_s, replayed.tpot_s), rel=1e-6)
