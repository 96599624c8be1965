# Written by `ultrasim calibrate`.
description: The neuron profile, fitted to measured kernels
sources:
  bucket_size: {basis: assumed, source: Large enough for a ring's latency not to matter.}
  shares_dma: {basis: documented, source: 'Kernels and collectives share the DMA engines, where a collective''s
      packets are 16 times as large (aws-neuron/aws-neuron-sdk@81ce03a, neuron-runtime/explore/compute-comm-overlap.rst).'}
  attention_backward: {basis: derived, source: Five products against the forward pass's two.}
  narrow_efficiency:
    basis: assumed
    source: No run in an 8-bit format; a typical cost of casting and scaling. The range, half to twice
      what is lost, is assumed.
    range: {p10: 0.7, p90: 0.93}
  elementwise_passes:
    basis: assumed
    source: One kernel for each operation. The range, 1.4 times either way, is assumed.
    range: {p10: 0.71, p90: 1.4}
  jitter:
    basis: assumed
    source: Typical of synchronous training. The range, half to twice that, is assumed.
    range: {p10: 0.0025, p90: 0.01}
  tp_overlap:
    basis: assumed
    source: No run shows that products go on beside tensor-parallel collectives, so none do. The range
      allows for a compiler that hides up to 30% of them.
    range: {p10: 0.0, p90: 0.3}
  interference:
    basis: assumed
    source: As on GPUs. A DMA engine that waits for a link is lost for longer than its bytes need. The
      range, half to twice that, is assumed.
    range: {p10: 0.075, p90: 0.3}
  serving.memory_efficiency: {basis: fitted, source: 'To Llama batches on Inf2, Trn1 and Trn2 (aws-neuron/aws-neuron-sdk,
      benchmarks)'}
  serving.layer_overhead: {basis: fitted, source: 'To Llama batches on Inf2, Trn1 and Trn2 (aws-neuron/aws-neuron-sdk,
      benchmarks)'}
  serving.iteration_overhead: {basis: fitted, source: 'To Llama batches on Inf2, Trn1 and Trn2 (aws-neuron/aws-neuron-sdk,
      benchmarks)'}
  serving.generations.neuroncore-v2.matmul_efficiency: {basis: fitted, source: 'To Llama batches on Inf2,
      Trn1 and Trn2 (aws-neuron/aws-neuron-sdk, benchmarks)'}
  serving.generations.neuroncore-v2.attention_efficiency: {basis: fitted, source: 'To Llama batches on
      Inf2, Trn1 and Trn2 (aws-neuron/aws-neuron-sdk, benchmarks)'}
  serving.pads_cache: {basis: derived, source: 'In those batches the time per token follows prompt plus
      output, however they are split.'}
  serving.max_batch_tokens: {basis: derived, source: Those batches are prefilled whole before any first
      token. This is twice the largest.}
  serving.elementwise_efficiency:
    basis: assumed
    source: The serving library's kernels fuse their norms and activations. The range allows for some
      that are not fused.
    range: {p10: 0.7, p90: 1.0}
  router_spread:
    basis: assumed
    source: As fitted for nemo, with its range. A router is the model's, not the stack's.
    range: {p10: 0.03, p90: 0.25}
  matmul_efficiency: {basis: fitted, source: 'ultrasim calibrate, to the kernels of kernels'}
  attention_efficiency:
    basis: fitted
    source: To five forward passes on one rank of Trainium2 (whn09/xpu-perf), which span the range.
    range: {p10: 0.16, p90: 0.34}
  half_rate_side:
    basis: assumed
    source: Half the side of a tile. Those products cannot tell it from `kernel_launch`. The range, half
      to twice that, is assumed.
    range: {p10: 32.0, p90: 128.0}
  kernel_launch: {basis: fitted, source: 'ultrasim calibrate, to the kernels of kernels'}
  memory_efficiency: {basis: fitted, source: 'To copies on one rank of Trainium2 (tonyhuangai2026/trn2-bench,
      whn09/xpu-perf).'}
  elementwise_efficiency:
    basis: fitted
    source: To three unfused kernels and a softmax from the same sources, which span the range.
    range: {p10: 0.15, p90: 0.77}
name: neuron-calibrated
measured_on: {trainium1: 512}
errors:
  trainium1: {low: 0.863, high: 1.159, runs: 7}
  trainium2: {low: 0.909, high: 2.09, runs: 3}
gradient_precision: fp32
bucket_size: 1073741824.0
real_kernels: true
always_fuses_attention: true
recomputes_output: false
fuses_accumulation: false
shares_dma: true
matmul_efficiency: 0.628
narrow_efficiency: 0.85
attention_efficiency: 0.264
attention_backward: 2.5
half_rate_side: 64.0
memory_efficiency: 0.897
elementwise_efficiency: 0.242
elementwise_passes: 1.0
kernel_launch: 34.1 us
router_spread: 0.05
interference: 0.15
jitter: 0.005
serving:
  measured_on: [inferentia2, trainium1]
  max_batch_tokens: 65536
  pads_cache: true
  generations:
    neuroncore-v2: {matmul_efficiency: 0.294, attention_efficiency: 0.0384}
  memory_efficiency: 0.672
  elementwise_efficiency: 1.0
  half_rate_side: 0.0
  kernel_launch: 0.0 s
  layer_overhead: 0.0000781 s
  iteration_overhead: 0.00206 s
