"""Each row of `blame` is what its part would cost alone, worked out on paper."""

import pytest
from engine.trials import CHIP, MODEL, dimension, lone_chips, one_domain, ring, training

import sim


def delays(cluster, job, faults):
    result = sim.run({"cluster": cluster, "jobs": [job], "faults": faults})
    return dict(zip(result.blame.component, result.blame.delay_s, strict=True))


def test_under_1f1b_the_first_stage_hides_part_of_its_delay_in_the_bubble():
    # Four stages and four microbatches, with passes of 1 and 2: the step is 7 * 3 = 21.
    # With stage 0 at half speed, the first microbatch is back at 2 + 3 + 6, and four backward
    # passes of 4 end at 27. With stage 3 at half speed, the step is 3 + 4 * 6 + 6 = 33.
    chip = CHIP | {"memory_bandwidth": "1e9 EB/s"}
    cluster = {"chips": 4, "chip": chip, "scale_up": [dimension("x", "switch", 4, "1e21 B/s")]}
    job = training(parallel={"pp": 4}, model=MODEL | {"vocab": 0}, flash_attention=False)
    step = sim.run({"cluster": cluster, "jobs": [job]}).jobs.step_time_s[0]
    found = delays(cluster, job, [{"chip": x, "factor": 0.5} for x in (0, 3)])
    assert found == pytest.approx({"chip 0": step * 6 / 21, "chip 3": step * 12 / 21})


def test_two_slow_links_of_a_ring_each_cost_what_they_would_alone():
    # Healthy, each link carries 1.75 GB in 17.5 ms.
    faults = [{"link": [2, 3], "factor": 0.25}, {"link": [5, 6], "factor": 0.5}]
    found = delays(one_domain(8, "ring"), ring(), faults)
    assert found == pytest.approx({"link 2-3": 3 * 0.0175, "link 5-6": 0.0175})


def test_sends_that_are_hidden_behind_computes_cost_only_the_first_and_the_last():
    # A microbatch's 2 MiB take 21 us each way. At half speed they are still far shorter than a
    # pass, so only one forward and one backward send of the 16 are on the critical path.
    job = training(parallel={"pp": 2, "schedule": "gpipe"}, micro_batches=8)
    faults = [{"nic": 0, "factor": 0.5}, {"chip": 1, "factor": 0.5}]
    assert delays(lone_chips(2), job, faults)["nic 0"] == pytest.approx(2 * 2**21 / 100e9)


def test_a_server_blames_a_slow_chip_in_any_stage():
    requests = {"count": 4, "prompt_tokens": 64, "output_tokens": 4}
    job = {"name": "chat", "kind": "inference", "model": MODEL, "parallel": {"pp": 2}}
    faults = [{"chip": 0, "factor": 0.95}]
    assert list(delays(one_domain(2), job | {"requests": requests}, faults)) == ["chip 0"]
