name: h800
description: NVIDIA H800 SXM, an H100 with slower NVLink
generation: hopper
flops:
  bf16: 989 TFLOPS
  fp16: 989 TFLOPS
  fp8: 1979 TFLOPS
  tf32: 494.5 TFLOPS
  fp32: 67 TFLOPS
sustained: {bf16: 80.4%, fp8: 76.8%}
memory: 80 GiB
memory_bandwidth: 3.35 TB/s
sources:
  flops:
    basis: assumed
    source: >-
      H100's. The BF16 peak is also reported, second-hand.
  memory:
    basis: reported
    source: >-
      DeepSeek, arXiv 2505.09343
  memory_bandwidth:
    basis: assumed
    source: >-
      H100's. The range, 5% either way, is assumed.
    range: {p10: 3.19 TB/s, p90: 3.52 TB/s}
  sustained:
    basis: assumed
    source: >-
      H100's.
  sustained.fp8:
    basis: reported
    source: >-
      deepseek-ai/DeepGEMM: the best FP8 product reaches 1,520 TFLOPS
  sustained.bf16:
    basis: assumed
    source: >-
      H100's. The range, 10% either way, is assumed.
    range: {p10: 72%, p90: 88%}
