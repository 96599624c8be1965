name: neuron
description: AWS NeuronX Distributed

gradient_precision: fp32
bucket_size: 1 GiB
always_fuses_attention: true
recomputes_output: false
fuses_accumulation: false
real_kernels: true

# Fitted: `ultrasim calibrate --catalog` writes these.
measured_on: {trainium1: 512}
matmul_efficiency: 0.775
half_rate_side: 343.0
kernel_launch: 73.4 us

attention_efficiency: 0.45
attention_backward: 2.5
narrow_efficiency: 0.85
memory_efficiency: 0.8
elementwise_passes: 1
jitter: 0.005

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
