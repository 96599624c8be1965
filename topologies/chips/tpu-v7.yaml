name: tpu-v7
description: Google TPU7x, or Ironwood
generation: tpu-v7
flops:
  bf16: 2307 TFLOPS
  fp8: 4614 TFLOPS
memory: 192 GiB
memory_bandwidth: 7.38 TB/s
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
