name: megatron-2021
description: Megatron-LM of 2021 and 2022

overlap_gradients: false
real_kernels: true

# Fitted: `ultrasim calibrate --catalog` writes these.
measured_on: {a100-80gb: 12288}
errors:
  a100-80gb: {low: 0.944, high: 1.059, runs: 14}
matmul_efficiency: 0.908
elementwise_passes: 0.592
jitter: 0.00859

attention_efficiency: 0.45
attention_backward: 2.5
narrow_efficiency: 0.85
half_rate_side: 64
memory_efficiency: 0.8
router_spread: 0.05
kernel_launch: 5 us
interference: 0.15

sources:
  matmul_efficiency: &fitted
    basis: fitted
    source: "To the Megatron-LM README of April 2021, and arXiv 2205.05198, table 5"
  elementwise_passes: *fitted
  jitter: *fitted
  attention_efficiency:
    basis: assumed
    source: >-
      Typical of fused kernels; too few runs to fit it. The range, about 1.5 times either way, is
      assumed.
    range: {p10: 0.3, p90: 0.65}
  attention_backward:
    basis: derived
    source: Five products against the forward pass's two.
  narrow_efficiency:
    basis: assumed
    source: >-
      No run in an 8-bit format; a typical cost of casting and scaling. The range, half to twice
      what is lost, is assumed.
    range: {p10: 0.7, p90: 0.93}
  half_rate_side:
    basis: assumed
    source: >-
      Half the side of a typical tile. The range, half to twice that, is assumed.
    range: {p10: 32, p90: 128}
  memory_efficiency:
    basis: assumed
    source: >-
      Typical of streaming kernels. The range reaches up to the 90% that copies reach on Trainium2,
      and as far down.
    range: {p10: 0.7, p90: 0.9}
  kernel_launch:
    basis: assumed
    source: >-
      Typical of a queued kernel. The range, half to twice that, is assumed.
    range: {p10: 2.5 us, p90: 10 us}
  interference:
    basis: assumed
    source: >-
      A collective's kernels take about this share of a GPU's multiprocessors. The range, half to
      twice that, is assumed.
    range: {p10: 0.075, p90: 0.3}
  router_spread:
    basis: assumed
    source: As fitted for nemo, with its range. A router is the model's, not the stack's.
    range: {p10: 0.03, p90: 0.25}
