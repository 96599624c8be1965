name: gaudi2
description: Intel Gaudi 2
generation: gaudi2
flops:
  bf16: 432 TFLOPS
  fp8: 865 TFLOPS
sustained: {bf16: 97.0%}
memory: 96 GB
memory_bandwidth: 2.46 TB/s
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
    source: "stas00/ml-engineering@744d01e, compute/accelerator/README.md: the best BF16 product reaches 419 TFLOPS"
