name: qwen3-235b-a22b
description: Qwen3 235B-A22B, a mixture of experts
layers: 94
hidden: 4096
heads: 64
kv_heads: 4
head_dim: 128
ffn: 1536
vocab: 151936
qk_norm: true
experts: 128
top_k: 8
sources:
  layers:
    basis: reported
    source: "Every figure: NVIDIA-NeMo/Megatron-Bridge, performance summary"
