name: torchtitan-neuron
description: TorchTitan on Trainium, in eager mode
base: neuron

kernel_launch: 55 us

# Fitted: `ultrasim calibrate --catalog` writes these.
measured_on: {trainium2: 16}
errors:
  trainium2: {low: 0.672, high: 1.171, runs: 3}
elementwise_passes: 6.04

sources:
  kernel_launch:
    basis: reported
    source: One eager dispatch on Trainium2 (whn09/xpu-perf).
  elementwise_passes:
    basis: fitted
    source: >-
      To the one sample log line in AWS's guide (aws-neuron/aws-neuron-sdk@10832bb,
      training/torchtitan). In eager mode a norm or a rotation is several kernels.
