"""One rank's speeds, on rooflines worked out on paper."""

import pytest

import sim
from sim.workloads.models.kernels import device
from sim.workloads.models.shapes import Matrix, Scores

LAYER_FLOPS = 1024**3
SCORES = Scores(heads=8, key_dim=128, value_dim=128, kv_values=2048, cached_values=2048)


@pytest.fixture
def rank(ideal):
    def made(ranks=1, **software):
        chip = {"flops": {"bf16": "500 TFLOPS"}, "memory_bandwidth": "2 TB/s"}
        cluster = ideal(
            cluster={"chip": chip, "ranks_per_chip": ranks, "software": software}
        ).cluster
        return device(cluster, cluster.software, "bf16")

    return made


def test_a_product_takes_the_longer_of_its_flops_and_its_bytes(rank):
    # 1e10 B of weights at 2 TB/s take 5 ms. 100 rows are 1e12 FLOP, or 2 ms; 1,000 take 20 ms.
    weights = Matrix(100_000, 50_000)
    assert rank().product(weights, 100) == pytest.approx(5e-3 + 100 * 150_000 * 2 / 2e12)
    assert rank().product(weights, 1000) == pytest.approx(20e-3)
    assert rank(ranks=4).product(weights, 1000) == pytest.approx(80e-3)


def test_a_side_of_the_half_rate_length_halves_the_rate(rank):
    huge = Matrix(10**9, 10**9)
    assert rank(half_rate_side=512).product(huge, 512) == pytest.approx(
        2 * rank().product(huge, 512), rel=1e-5
    )


@pytest.mark.parametrize(
    ("change", "share"),
    [
        ({}, 1 / 2),
        ({"causal": False}, 1),
        ({"window": 2**18}, 1 / 4 - 1 / 32),
        ({"window": 2**18, "windowed": 0.5}, (1 / 4 - 1 / 32 + 1 / 2) / 2),
    ],
)
def test_a_real_kernel_skips_masked_scores(rank, change, share):
    seconds = rank(real_kernels=True).attention(SCORES._replace(**change), 2**20, 2**20, flash=True)
    assert seconds == pytest.approx(share * 4 * 2**40 * 1024 / 500e12, rel=1e-3)


@pytest.mark.parametrize(
    ("job", "linear"),
    [
        ({"precision": "fp8"}, 3 / 2),
        ({"precision": "mxfp4"}, 3 / 4),
        ({"sparsity": "4-of-16"}, 1.5),
    ],
)
def test_narrow_formats_and_sparsity_speed_up_only_linear_layers(ideal, job, linear):
    # Sparsity leaves the weights' gradient dense: 1/4 + 1/4 + 1 products.
    chip = {
        "flops": {"fp8": "2 TFLOPS", "mxfp4": "4 TFLOPS"},
        "sparse_flops": {"4-of-16": "4 TFLOPS"},
    }
    step_s = sim.run(ideal(cluster={"chip": chip}, **job)).jobs.step_time_s[0]
    assert step_s == pytest.approx(8 * (linear * 24 + 3 * 4) * LAYER_FLOPS / 1e12)


def test_collectives_count_towards_the_hosts_floor(ideal):
    software = {"host_time_per_layer": "1 s"}
    scenario = ideal(2, "1 GB/s", software=software, micro_batches=3, parallel={"tp": 2})
    assert sim.run(scenario).jobs.step_time_s[0] == pytest.approx(3 * 8)
