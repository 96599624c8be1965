name: mi355x
description: AMD Instinct MI355X
generation: cdna4
flops:
  bf16: 2516 TFLOPS
  fp16: 2516 TFLOPS
  fp8: 5033 TFLOPS
  mxfp8: 5033 TFLOPS
  mxfp4: 10066 TFLOPS
  fp32: 157 TFLOPS
sustained: {bf16: 62.2%}
memory: 288 GB
memory_bandwidth: 8 TB/s
sources:
  flops:
    basis: reported
    source: >-
      stas00/ml-engineering@744d01e, compute/accelerator/README.md, seen second-hand
  memory:
    basis: reported
    source: >-
      stas00/ml-engineering@744d01e, compute/accelerator/README.md, seen second-hand
  memory_bandwidth:
    basis: reported
    source: >-
      stas00/ml-engineering@744d01e, compute/accelerator/README.md, seen second-hand
  sustained:
    basis: reported
    source: >-
      stas00/ml-engineering@744d01e, compute/accelerator/README.md, seen second-hand: the best BF16
      product reaches 1,565 TFLOPS
