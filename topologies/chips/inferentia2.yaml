name: inferentia2
description: AWS Inferentia2, two NeuronCore-v2
generation: neuroncore-v2
flops:
  bf16: 190 TFLOPS
  fp16: 190 TFLOPS
  fp8: 190 TFLOPS
  tf32: 190 TFLOPS
  fp32: 47.5 TFLOPS
  int8: 380 TFLOPS
sustained: {bf16: 94.7%}
memory: 32 GiB
memory_bandwidth: 820 GiB/s
cores: 2
on_chip: {bandwidth: 272 GB/s}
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
  sustained:
    basis: derived
    source: "The two tensor engines give 180 of the 190 TFLOPS; the rest is the vector and scalar engines'."
  on_chip:
    basis: derived
    source: "The DMA engines of one of Neuron's default ranks: 16 × 17 GB/s (Neuron SDK, nki/deep-dives/nki-dma-bandwidth-guide.rst)"
