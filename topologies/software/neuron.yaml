name: neuron
description: AWS NeuronX Distributed, whose training library reached its end of support in Neuron 2.32

gradient_precision: fp32
bucket_size: 1 GiB
always_fuses_attention: true
recomputes_output: false
fuses_accumulation: false
real_kernels: true

# Fitted: `ultrasim calibrate --catalog` writes these.
measured_on: {trainium1: 512}
matmul_efficiency: 0.796
half_rate_side: 393.0
kernel_launch: 55.2 us

attention_efficiency: 0.45
attention_backward: 2.5
narrow_efficiency: 0.85
memory_efficiency: 0.8
elementwise_passes: 1
jitter: 0.005
tp_overlap: 0
interference: 0

serving:
  max_batch_tokens: 65536
  pads_cache: true
  half_rate_side: 0
  kernel_launch: 0
  # Fitted: `ultrasim calibrate --catalog` writes these.
  measured_on: [inferentia2, trainium1]
  memory_efficiency: 66.8%
  layer_overhead: 76.5 us
  iteration_overhead: 2090 us
  generations:
    neuroncore-v2:
      matmul_efficiency: 29.4%
      attention_efficiency: 3.8%

sources:
  matmul_efficiency: &fitted
    basis: fitted
    source: "To Trn1 runs (aws-neuron/aws-neuron-sdk, benchmarks/trn1)"
  half_rate_side: *fitted
  kernel_launch: *fitted
  attention_efficiency:
    basis: assumed
    source: Typical of fused kernels; too few runs to fit it.
  attention_backward:
    basis: derived
    source: Five products against the forward pass's two.
  narrow_efficiency:
    basis: assumed
    source: No run in an 8-bit format; a typical cost of casting and scaling.
  memory_efficiency:
    basis: assumed
    source: Typical of streaming kernels.
  elementwise_passes:
    basis: assumed
    source: One kernel for each operation.
  jitter:
    basis: assumed
    source: Typical of synchronous training.
  tp_overlap:
    basis: assumed
    source: No run shows that products go on beside tensor-parallel collectives, so none do.
  interference:
    basis: assumed
    source: Collectives have cores of their own, though they share the DMA engines with kernels.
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
