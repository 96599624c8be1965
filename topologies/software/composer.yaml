name: composer
description: MosaicML Composer with PyTorch FSDP

prefetch: true
recomputes_output: false
fuses_accumulation: false
real_kernels: true

# Fitted: `ultrasim calibrate --catalog` writes these.
measured_on: {a100-40gb: 128, a100-80gb: 8, h100: 512}
errors:
  a100-40gb: {low: 0.974, high: 1.027, runs: 26}
  a100-80gb: {low: 0.975, high: 1.025, runs: 20}
  h100: {low: 0.959, high: 1.043, runs: 19}
matmul_efficiency: 0.771
attention_efficiency: 0.285
attention_backward: 3.52
elementwise_passes: 0.848
interference: 0.464
step_overhead: 28.3 ms
generations:
  ampere:
    matmul_efficiency: 0.871
    attention_efficiency: 0.464

narrow_efficiency: 0.85
half_rate_side: 64
memory_efficiency: 0.8
router_spread: 0.05
kernel_launch: 5 us
jitter: 0.005

sources:
  matmul_efficiency: &fitted
    basis: fitted
    source: "To mosaicml/llm-foundry, scripts/train/benchmarking"
  attention_efficiency: *fitted
  attention_backward: *fitted
  elementwise_passes: *fitted
  interference: *fitted
  step_overhead: *fitted
  generations.ampere.matmul_efficiency: *fitted
  generations.ampere.attention_efficiency: *fitted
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
  jitter:
    basis: assumed
    source: >-
      Typical of synchronous training. The range, half to twice that, is assumed.
    range: {p10: 0.0025, p90: 0.01}
  router_spread:
    basis: assumed
    source: As fitted for nemo, with its range. A router is the model's, not the stack's.
    range: {p10: 0.03, p90: 0.25}
