name: tpu-v5p
description: Google TPU v5p
generation: tpu-v5
flops:
  bf16: 459 TFLOPS
  int8: 918 TFLOPS
memory: 95 GB
memory_bandwidth: 2.76 TB/s
sources:
  flops:
    basis: reported
    source: "jax-ml/scaling-book, tpus.md"
  memory:
    basis: reported
    source: "jax-ml/scaling-book, tpus.md"
  memory_bandwidth:
    basis: reported
    source: "jax-ml/scaling-book, tpus.md"
