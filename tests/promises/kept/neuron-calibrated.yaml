# Written by `ultrasim calibrate`.
description: The neuron profile, fitted to measured step times
sources:
  matmul_efficiency: {basis: fitted, source: 'ultrasim calibrate, to the runs of steps'}
  half_rate_side: {basis: fitted, source: 'To Trn1 runs (aws-neuron/aws-neuron-sdk, benchmarks/trn1)'}
  kernel_launch: {basis: fitted, source: 'To Trn1 runs (aws-neuron/aws-neuron-sdk, benchmarks/trn1)'}
  attention_efficiency: {basis: assumed, source: Typical of fused kernels; too few runs to fit it.}
  attention_backward: {basis: derived, source: Five products against the forward pass's two.}
  narrow_efficiency: {basis: assumed, source: No run in an 8-bit format; a typical cost of casting and
      scaling.}
  memory_efficiency: {basis: assumed, source: Typical of streaming kernels.}
  elementwise_passes: {basis: assumed, source: One kernel for each operation.}
  jitter: {basis: assumed, source: Typical of synchronous training.}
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
name: neuron-calibrated
measured_on: {trainium2: 16}
gradient_precision: fp32
bucket_size: 1073741824.0
real_kernels: true
always_fuses_attention: true
recomputes_output: false
fuses_accumulation: false
matmul_efficiency: 0.552
narrow_efficiency: 0.85
attention_efficiency: 0.45
attention_backward: 2.5
half_rate_side: 393.0
memory_efficiency: 0.8
elementwise_passes: 1.0
kernel_launch: 0.0000552 s
jitter: 0.005
serving:
  measured_on: [inferentia2, trainium1]
  max_batch_tokens: 65536
  pads_cache: true
  generations:
    neuroncore-v2: {matmul_efficiency: 0.294, attention_efficiency: 0.038}
  memory_efficiency: 0.668
  half_rate_side: 0.0
  kernel_launch: 0.0 s
  layer_overhead: 0.0000765 s
  iteration_overhead: 0.00209 s
