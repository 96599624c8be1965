name: gb300
description: One GPU of an NVIDIA GB300
generation: blackwell
flops:
  bf16: 2500 TFLOPS
  fp16: 2500 TFLOPS
  fp8: 5000 TFLOPS
  mxfp8: 5000 TFLOPS
  mxfp4: 15000 TFLOPS
  tf32: 1250 TFLOPS
  fp32: 80 TFLOPS
sustained: {bf16: 72.9%, fp8: 72.3%}
memory: 277.5 GiB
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
      What can be used of 288 GB (ai-dynamo/aiconfigurator@095f58a, systems)
  memory_bandwidth:
    basis: reported
    source: >-
      ai-dynamo/aiconfigurator@095f58a, systems; stas00/ml-engineering@744d01e,
      compute/accelerator/README.md, seen second-hand
  sustained:
    basis: assumed
    source: >-
      GB200's, whose peak it shares.
  sustained.mxfp4:
    basis: assumed
    source: >-
      BF16's share of the peak, for want of a measured product.
  sustained.bf16:
    basis: assumed
    source: >-
      GB200's, whose peak it shares. The range, 10% either way, is assumed.
    range: {p10: 66%, p90: 80%}
  sustained.fp8:
    basis: assumed
    source: >-
      GB200's, whose peak it shares. The range, 10% either way, is assumed.
    range: {p10: 65%, p90: 80%}
