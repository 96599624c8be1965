name: a100-80gb
description: NVIDIA A100 SXM with 80 GiB
aliases: [a100]
generation: ampere
flops:
  bf16: 312 TFLOPS
  fp16: 312 TFLOPS
  tf32: 156 TFLOPS
  fp32: 19.5 TFLOPS
sustained: {bf16: 86.9%}
memory: 80 GiB
memory_bandwidth: 2.0 TB/s
sources:
  flops:
    basis: reported
    source: "stas00/ml-engineering@744d01e, compute/accelerator/README.md"
  memory:
    basis: reported
    source: "stas00/ml-engineering@744d01e, compute/accelerator/README.md"
  memory_bandwidth:
    basis: reported
    source: "stas00/ml-engineering@744d01e, compute/accelerator/README.md"
  sustained:
    basis: reported
    source: "stas00/ml-engineering@744d01e, compute/accelerator/README.md: the best BF16 product reaches 271 TFLOPS"
