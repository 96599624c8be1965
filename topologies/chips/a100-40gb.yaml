name: a100-40gb
description: NVIDIA A100 SXM with 40 GiB
generation: ampere
flops:
  bf16: 312 TFLOPS
  fp16: 312 TFLOPS
  tf32: 156 TFLOPS
  fp32: 19.5 TFLOPS
sustained: {bf16: 86.9%}
memory: 40 GiB
memory_bandwidth: 1.555 TB/s
sources:
  flops:
    basis: reported
    source: "stas00/ml-engineering@744d01e, compute/accelerator/README.md"
  memory:
    basis: reported
    source: "stas00/ml-engineering@744d01e, compute/accelerator/README.md"
  memory_bandwidth:
    basis: assumed
    source: >-
      The figure commonly quoted for this part; not checked against a data sheet. The range, 5%
      either way, is assumed.
    range: {p10: 1.48 TB/s, p90: 1.63 TB/s}
  sustained:
    basis: reported
    source: "stas00/ml-engineering@744d01e, compute/accelerator/README.md: the best BF16 product reaches 271 TFLOPS"
