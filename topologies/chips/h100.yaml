name: h100
description: NVIDIA H100 SXM
generation: hopper
flops:
  bf16: 989 TFLOPS
  fp16: 989 TFLOPS
  fp8: 1979 TFLOPS
  tf32: 494.5 TFLOPS
  fp32: 67 TFLOPS
sustained: {bf16: 80.4%}
memory: 80 GiB
memory_bandwidth: 3.35 TB/s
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
    source: "stas00/ml-engineering@744d01e, compute/accelerator/README.md: the best BF16 product reaches 795 TFLOPS"
