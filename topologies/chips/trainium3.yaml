name: trainium3
description: AWS Trainium3, eight NeuronCore-v4
generation: neuroncore-v4
flops:
  bf16: 671 TFLOPS
  fp16: 671 TFLOPS
  fp8: 2517 TFLOPS
  mxfp8: 2517 TFLOPS
  mxfp4: 2517 TFLOPS
  tf32: 671 TFLOPS
  fp32: 183 TFLOPS
sparse_flops: {4-of-16: 2517 TFLOPS}
sustained: {bf16: 91.5%, fp8: 44.8%, mxfp8: 68.7%, mxfp4: 68.7%}
memory: 144 GiB
memory_bandwidth: 4.9 TB/s
cores: 8
on_chip: {bandwidth: 1056 GB/s, ranks: 4}
sources:
  flops:
    basis: documented
    source: "AWS Neuron SDK (aws-neuron/aws-neuron-sdk@81ce03a), about-neuron/arch/neuron-hardware"
  memory:
    basis: documented
    source: "AWS Neuron SDK (aws-neuron/aws-neuron-sdk@81ce03a), about-neuron/arch/neuron-hardware"
  memory_bandwidth:
    basis: documented
    source: "AWS Neuron SDK (aws-neuron/aws-neuron-sdk@81ce03a), about-neuron/arch/neuron-hardware"
  cores:
    basis: documented
    source: "AWS Neuron SDK (aws-neuron/aws-neuron-sdk@81ce03a), about-neuron/arch/neuron-hardware"
  sparse_flops:
    basis: documented
    source: "AWS Neuron SDK (aws-neuron/aws-neuron-sdk@81ce03a), about-neuron/arch/neuron-hardware"
  sustained:
    basis: reported
    source: "SemiAnalysisAI/InferenceX, ubenchX/full_chip_matmul: 614 TFLOPS in BF16, 1,128 in plain FP8 and 1,728 in MXFP8"
  sustained.mxfp4:
    basis: assumed
    source: >-
      As MXFP8, whose peak it shares. The range, 10% either way, is assumed.
    range: {p10: 62%, p90: 76%}
  on_chip:
    basis: derived
    source: "The DMA engines of one of Neuron's four default ranks: 32 × 33 GB/s (Neuron SDK, nki/deep-dives/nki-dma-bandwidth-guide.rst)"
