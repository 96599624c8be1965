name: inferentia
description: AWS Inferentia, four NeuronCore-v1
aliases: [inferentia1]
generation: neuroncore-v1
flops:
  bf16: 64 TFLOPS
  fp16: 64 TFLOPS
  int8: 128 TFLOPS
memory: 8 GiB
memory_bandwidth: 50 GiB/s
cores: 4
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
