name: neuron
description: AWS NeuronX Distributed, whose training library reached its end of support in Neuron 2.32

gradient_precision: fp32
bucket_size: 1 GiB
always_fuses_attention: true
recomputes_output: false
fuses_accumulation: false
real_kernels: true
shares_dma: true

# Fitted: `ultrasim calibrate --catalog` writes these.
measured_on: {trainium1: 512}
errors:
  trainium1: {low: 0.863, high: 1.159, runs: 7}
  trainium2: {low: 0.909, high: 2.09, runs: 3}
matmul_efficiency: 0.814
half_rate_side: 401.0
kernel_launch: 58.2 us
generations:
  neuroncore-v3:
    matmul_efficiency: 0.732
    kernel_launch: 32.1 us
    half_rate_side: 64
    attention_efficiency: 0.264
    memory_efficiency: 0.897
    elementwise_efficiency: 0.242
  # Not fitted.
  neuroncore-v4:
    matmul_efficiency: 0.84
    memory_efficiency: 0.96
    kernel_launch: 32.1 us
    half_rate_side: 64
    attention_efficiency: 0.264
    elementwise_efficiency: 0.242

attention_efficiency: 0.45
attention_backward: 2.5
narrow_efficiency: 0.85
memory_efficiency: 0.8
router_spread: 0.05
elementwise_passes: 1
jitter: 0.005
tp_overlap: 0
interference: 0.15

serving:
  max_batch_tokens: 65536
  pads_cache: true
  half_rate_side: 0
  kernel_launch: 0
  elementwise_efficiency: 1
  # Fitted: `ultrasim calibrate --catalog` writes these.
  measured_on: [inferentia2, trainium1]
  memory_efficiency: 67.2%
  layer_overhead: 78.1 us
  iteration_overhead: 2060 us
  generations:
    neuroncore-v2:
      matmul_efficiency: 29.4%
      attention_efficiency: 3.84%

sources:
  matmul_efficiency: &fitted
    basis: fitted
    source: "To Trn1 runs (aws-neuron/aws-neuron-sdk, benchmarks/trn1)"
  half_rate_side: *fitted
  kernel_launch: *fitted
  generations.neuroncore-v3.matmul_efficiency:
    basis: fitted
    source: >-
      To products on Trainium2 with every rank busy (tonyhuangai2026/trn2-bench,
      yahavb/trn2-matmul-bench). The range runs from the slowest large one to a lone rank's fastest.
    range: {p10: 0.6, p90: 0.94}
  generations.neuroncore-v3.kernel_launch:
    basis: fitted
    source: To the same products.
  generations.neuroncore-v3.half_rate_side:
    basis: assumed
    source: >-
      Half the side of a tile. Those products cannot tell it from `kernel_launch`. The range, half
      to twice that, is assumed.
    range: {p10: 32, p90: 128}
  generations.neuroncore-v3.attention_efficiency:
    basis: fitted
    source: To five forward passes on one rank of Trainium2 (whn09/xpu-perf), which span the range.
    range: {p10: 0.16, p90: 0.34}
  generations.neuroncore-v3.memory_efficiency:
    basis: fitted
    source: To copies on one rank of Trainium2 (tonyhuangai2026/trn2-bench, whn09/xpu-perf).
  generations.neuroncore-v3.elementwise_efficiency:
    basis: fitted
    source: To three unfused kernels and a softmax from the same sources, which span the range.
    range: {p10: 0.15, p90: 0.77}
  generations.neuroncore-v4.matmul_efficiency:
    basis: derived
    source: >-
      The one product published for a rank of Trainium3 reaches 84% of its peak
      (yahavb/trn2-matmul-bench). The chip's `sustained` has the fall when every rank is busy. The
      range runs from Trainium2's figure to `sustained` itself.
    range: {p10: 0.7, p90: 1}
  generations.neuroncore-v4.memory_efficiency:
    basis: reported
    source: 4.71 of Trainium3's 4.9 TB/s (SemiAnalysisAI/InferenceX).
  generations.neuroncore-v4.kernel_launch:
    basis: assumed
    source: >-
      No such kernel is published for Trainium3, so this is Trainium2's. The range, half to twice
      that, is assumed.
    range: {p10: 16 us, p90: 64 us}
  generations.neuroncore-v4.half_rate_side:
    basis: assumed
    source: >-
      No such kernel is published for Trainium3, so this is Trainium2's. The range, half to twice
      that, is assumed.
    range: {p10: 32, p90: 128}
  generations.neuroncore-v4.attention_efficiency:
    basis: assumed
    source: >-
      No such kernel is published for Trainium3, so this is Trainium2's, with its range.
    range: {p10: 0.16, p90: 0.34}
  generations.neuroncore-v4.elementwise_efficiency:
    basis: assumed
    source: >-
      No such kernel is published for Trainium3, so this is Trainium2's, with its range.
    range: {p10: 0.15, p90: 0.77}
  bucket_size:
    basis: assumed
    source: Large enough for a ring's latency not to matter.
  shares_dma:
    basis: documented
    source: >-
      Kernels and collectives share the DMA engines, where a collective's packets are 16 times as
      large (aws-neuron/aws-neuron-sdk@81ce03a, neuron-runtime/explore/compute-comm-overlap.rst).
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
  jitter:
    basis: assumed
    source: >-
      Typical of synchronous training. The range, half to twice that, is assumed.
    range: {p10: 0.0025, p90: 0.01}
  tp_overlap:
    basis: assumed
    source: >-
      No run shows that products go on beside tensor-parallel collectives, so none do. The range
      allows for a compiler that hides up to 30% of them.
    range: {p10: 0, p90: 0.3}
  interference:
    basis: assumed
    source: >-
      As on GPUs. A DMA engine that waits for a link is lost for longer than its bytes need. The
      range, half to twice that, is assumed.
    range: {p10: 0.075, p90: 0.3}
  serving.memory_efficiency: &served
    basis: fitted
    source: "To Llama batches on Inf2, Trn1 and Trn2 (aws-neuron/aws-neuron-sdk, benchmarks)"
  serving.layer_overhead: *served
  serving.iteration_overhead: *served
  serving.generations.neuroncore-v2.matmul_efficiency: *served
  serving.generations.neuroncore-v2.attention_efficiency: *served
  serving.pads_cache:
    basis: derived
    source: In those batches the time per token follows prompt plus output, however they are split.
  serving.max_batch_tokens:
    basis: derived
    source: Those batches are prefilled whole before any first token. This is twice the largest.
  serving.elementwise_efficiency:
    basis: assumed
    source: >-
      The serving library's kernels fuse their norms and activations. The range allows for some that
      are not fused.
    range: {p10: 0.7, p90: 1}
  router_spread:
    basis: assumed
    source: As fitted for nemo, with its range. A router is the model's, not the stack's.
    range: {p10: 0.03, p90: 0.25}
