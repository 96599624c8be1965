name: gaudi3
description: Intel Gaudi 3
generation: gaudi3
flops:
  bf16: 1677 TFLOPS
  fp8: 1677 TFLOPS
  tf32: 459 TFLOPS
  fp32: 229 TFLOPS
sustained: {bf16: 74.1%}
memory: 128 GB
memory_bandwidth: 3.7 TB/s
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
    source: "stas00/ml-engineering@744d01e, compute/accelerator/README.md: the best BF16 product reaches 1,243 TFLOPS"
