name: nanotron
description: Hugging Face Nanotron
real_kernels: true
memory_efficiency: 0.8
elementwise_passes: 1
matmul_efficiency: 0.85
attention_efficiency: 0.5
