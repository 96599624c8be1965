name: megatron-2021
description: Megatron-LM of 2021 and 2022
real_kernels: true
memory_efficiency: 0.8
elementwise_passes: 1
matmul_efficiency: 0.85
attention_efficiency: 0.5
