name: nemo
description: NVIDIA NeMo with Transformer Engine

prefetch: true
bucket_size_per_rank: 2 MB
fuses_accumulation: false
real_kernels: true

# Fitted: `ultrasim calibrate --catalog` writes these.
measured_on: {h100: 16384, h800: 2048}
errors:
  h100: {low: 0.947, high: 1.056, runs: 43}
expert_errors:
  h100: {low: 0.877, high: 1.141, runs: 40}
matmul_efficiency: 0.815
attention_efficiency: 0.654
narrow_efficiency: 0.821
elementwise_passes: 0.703
tp_overlap: 0.263
jitter: 0.00626
host_time_per_routed_layer: 8.14 ms
router_spread: 0.0503

attention_backward: 2.5
half_rate_side: 64
memory_efficiency: 0.8
kernel_launch: 5 us
interference: 0.15

sources:
  matmul_efficiency: &fitted
    basis: fitted
    source: "To NVIDIA/dgxc-benchmarking v25.01"
  attention_efficiency: *fitted
  narrow_efficiency: *fitted
  elementwise_passes: *fitted
  tp_overlap: *fitted
  jitter: *fitted
  host_time_per_routed_layer:
    basis: fitted
    source: >-
      To mixtures of experts. Only Qwen3-235B in yanring/Megatron-MoE-ModelZoo is bound by it.
  router_spread:
    basis: fitted
    source: >-
      To Mixtral 8x22B in yanring/Megatron-MoE-ModelZoo, and DeepSeek-V3. The range is from pairs
      of runs there, in which a real router costs 4.5% to 24% more than a balanced one.
    range: {p10: 0.03, p90: 0.25}
  attention_backward:
    basis: derived
    source: Five products against the forward pass's two.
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
  bucket_size_per_rank:
    basis: reported
    source: A million parameters, as in Megatron Core.
