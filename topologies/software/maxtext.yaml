name: maxtext
description: Google MaxText

recomputes_output: false
real_kernels: true

# Fitted: `ultrasim calibrate --catalog` writes these.
measured_on: {tpu-v5p: 512}
errors:
  tpu-v5p: {low: 0.894, high: 1.118, runs: 5}
matmul_efficiency: 0.862
attention_efficiency: 0.172

attention_backward: 2.5
narrow_efficiency: 0.85
half_rate_side: 128
memory_efficiency: 0.8
router_spread: 0.05
elementwise_passes: 1
kernel_launch: 5 us
jitter: 0.005
tp_overlap: 1
interference: 0.15

sources:
  matmul_efficiency: &fitted
    basis: fitted
    source: "To AI-Hypercomputer/maxtext, configs/tpu/v5p"
  attention_efficiency: *fitted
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
      The side of the matrix unit. The range, half to twice that, is assumed.
    range: {p10: 64, p90: 256}
  memory_efficiency:
    basis: assumed
    source: >-
      Typical of streaming kernels. The range reaches up to the 90% that copies reach on Trainium2,
      and as far down.
    range: {p10: 0.7, p90: 0.9}
  elementwise_passes:
    basis: assumed
    source: >-
      One kernel for each operation. The range, 1.4 times either way, is assumed.
    range: {p10: 0.71, p90: 1.4}
  kernel_launch:
    basis: assumed
    source: >-
      Typical of a queued kernel. The range, half to twice that, is assumed.
    range: {p10: 2.5 us, p90: 10 us}
  jitter:
    basis: assumed
    source: >-
      Typical of synchronous training. The range, half to twice that, is assumed.
    range: {p10: 0.0025, p90: 0.01}
  tp_overlap:
    basis: assumed
    source: >-
      XLA can run a collective beside the product that it feeds. The range allows for hiding only
      half of it.
    range: {p10: 0.5, p90: 1}
  interference:
    basis: assumed
    source: >-
      As on GPUs. The range, half to twice that, is assumed.
    range: {p10: 0.075, p90: 0.3}
  router_spread:
    basis: assumed
    source: As fitted for nemo, with its range. A router is the model's, not the stack's.
    range: {p10: 0.03, p90: 0.25}
