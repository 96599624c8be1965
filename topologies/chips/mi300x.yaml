name: mi300x
description: AMD Instinct MI300X
generation: cdna3
flops:
  bf16: 1307 TFLOPS
  fp16: 1307 TFLOPS
  fp8: 2610 TFLOPS
  tf32: 654 TFLOPS
  fp32: 163 TFLOPS
sustained: {bf16: 51.1%}
memory: 192 GiB
memory_bandwidth: 5.3 TB/s
sources:
  flops:
    basis: reported
    source: "stas00/ml-engineering@744d01e, compute/accelerator/README.md"
  memory:
    basis: reported
    source: "As rocm-smi shows it (stas00/ml-engineering@744d01e, compute/accelerator/README.md)"
  memory_bandwidth:
    basis: reported
    source: "stas00/ml-engineering@744d01e, compute/accelerator/README.md"
  sustained:
    basis: reported
    source: "stas00/ml-engineering@744d01e, compute/accelerator/README.md: the best BF16 product reaches 668 TFLOPS"
