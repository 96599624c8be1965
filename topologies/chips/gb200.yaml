name: gb200
description: One GPU of an NVIDIA GB200
generation: blackwell
flops:
  bf16: 2500 TFLOPS
  fp16: 2500 TFLOPS
  fp8: 5000 TFLOPS
  mxfp8: 5000 TFLOPS
  mxfp4: 10000 TFLOPS
  tf32: 1250 TFLOPS
  fp32: 80 TFLOPS
sustained: {bf16: 72.9%, fp8: 72.3%}
memory: 185 GiB
memory_bandwidth: 8 TB/s
sources:
  flops:
    basis: reported
    source: >-
      ai-dynamo/aiconfigurator@095f58a, systems; stas00/ml-engineering@744d01e,
      compute/accelerator/README.md, seen second-hand
  memory:
    basis: reported
    source: >-
      As nvidia-smi shows it (stas00/ml-engineering@744d01e, compute/accelerator/README.md, seen
      second-hand)
  memory_bandwidth:
    basis: reported
    source: >-
      ai-dynamo/aiconfigurator@095f58a, systems; stas00/ml-engineering@744d01e,
      compute/accelerator/README.md, seen second-hand
  sustained:
    basis: reported
    source: >-
      stas00/ml-engineering@744d01e, compute/accelerator/README.md, seen second-hand: the best
      products reach 1,822 TFLOPS in BF16 and 3,616 in FP8
  sustained.mxfp4:
    basis: assumed
    source: >-
      BF16's share of the peak, for want of a measured product.
