name: b200
description: NVIDIA B200
generation: blackwell
flops:
  bf16: 2250 TFLOPS
  fp16: 2250 TFLOPS
  fp8: 4500 TFLOPS
  mxfp8: 4500 TFLOPS
  mxfp4: 9000 TFLOPS
  tf32: 1125 TFLOPS
  fp32: 80 TFLOPS
sustained: {bf16: 77.6%, fp8: 76.3%}
memory: 180 GB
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
      stas00/ml-engineering@744d01e, compute/accelerator/README.md, seen second-hand: the best
      products reach 1,745 TFLOPS in BF16 and 3,433 in FP8
  sustained.mxfp4:
    basis: assumed
    source: >-
      BF16's share of the peak, for want of a measured product.
