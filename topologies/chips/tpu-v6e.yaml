name: tpu-v6e
description: Google TPU v6e, or Trillium
generation: tpu-v6
flops:
  bf16: 918 TFLOPS
  fp8: 918 TFLOPS
  int8: 1836 TFLOPS
memory: 32 GB
memory_bandwidth: 1.638 TB/s
sources:
  flops:
    basis: documented
    source: >-
      Google's table of TPU specifications
  memory:
    basis: documented
    source: >-
      Google's table of TPU specifications
  memory_bandwidth:
    basis: documented
    source: >-
      Google's table of TPU specifications
