"""Kernels wait while a collective beside them has the DMA engines."""

import pytest

import sim

LAYER_BYTES = 2 * (12 * 1024**2 + 2 * 1024)
"""Four attention matrices, an MLP four times as wide, and two norms, in 16 bits."""
HBM = 1e12


def cost_s(ideal, **job):
    """What sharing adds to a step on four chips whose links are all but free."""
    scenario = ideal(4, cluster={"chip": {"memory_bandwidth": f"{HBM} B/s"}}, **job)
    apart, shared = (
        sim.run(scenario, {"cluster.software.shares_dma": x}).jobs["step_time_s"][0]
        for x in (False, True)
    )
    return shared - apart


def test_zero_3_stalls_kernels_for_each_layer_that_travels_beside_them(ideal):
    # A layer is gathered twice (1.5 passes) and scattered once (2), for 3 peers in 4. In each pass
    # one of the 8 travels alone.
    expected = 7 * (2 * 1.5 + 2) * 0.75 * LAYER_BYTES / HBM
    assert cost_s(ideal, parallel={"zero": 3}) == pytest.approx(expected, rel=0.01)


def test_gradient_buckets_stall_the_backward_pass(ideal):
    expected = 7 * 3.5 * 0.75 * LAYER_BYTES / HBM  # the last bucket has no kernel left beside it
    assert cost_s(ideal, bucket_size=LAYER_BYTES + 256) == pytest.approx(expected, rel=0.01)


def test_a_collective_that_nothing_overlaps_costs_no_more(ideal):
    assert cost_s(ideal, overlap_gradients=False, parallel={"tp": 2}) == 0
