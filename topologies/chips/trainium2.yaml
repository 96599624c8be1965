name: trainium2
description: AWS Trainium2, eight NeuronCore-v3
generation: neuroncore-v3
flops:
  bf16: 667 TFLOPS
  fp16: 667 TFLOPS
  fp8: 1299 TFLOPS
  tf32: 667 TFLOPS
  fp32: 181 TFLOPS
sparse_flops: {4-of-16: 2563 TFLOPS}
sustained: {bf16: 94.8%}
memory: 96 GiB
memory_bandwidth: 2.9 TB/s
cores: 8
on_chip: {bandwidth: 736 GB/s, ranks: 4}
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
    basis: derived
    source: "The eight tensor engines give 632 of the 667 TFLOPS; the rest is the vector and scalar engines'."
  on_chip:
    basis: derived
    source: "The DMA engines of one of Neuron's four default ranks: 32 × 23 GB/s (Neuron SDK, nki/deep-dives/nki-dma-bandwidth-guide.rst)"
