name: h200
description: NVIDIA H200 SXM
generation: hopper
flops:
  bf16: 989 TFLOPS
  fp16: 989 TFLOPS
  fp8: 1979 TFLOPS
  tf32: 494.5 TFLOPS
  fp32: 67 TFLOPS
sustained: {bf16: 80.4%}
memory: 140.4 GiB
memory_bandwidth: 4.8 TB/s
sources:
  flops:
    basis: reported
    source: "stas00/ml-engineering@744d01e, compute/accelerator/README.md"
  memory:
    basis: reported
    source: "As nvidia-smi shows it (stas00/ml-engineering@744d01e, compute/accelerator/README.md)"
  memory_bandwidth:
    basis: reported
    source: "stas00/ml-engineering@744d01e, compute/accelerator/README.md"
  sustained:
    basis: reported
    source: "stas00/ml-engineering@744d01e, compute/accelerator/README.md: the best BF16 product reaches 795 TFLOPS"
