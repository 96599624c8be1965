name: neuron
description: AWS NeuronX Distributed
real_kernels: true
memory_efficiency: 0.8
elementwise_passes: 1
gradient_precision: fp32
bucket_size: 1 GiB
always_fuses_attention: true
matmul_efficiency: 0.55
attention_efficiency: 0.25
