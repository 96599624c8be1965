name: qwen3-30b-a3b
description: Qwen3 30B-A3B, a mixture of experts
layers: 48
hidden: 2048
heads: 32
kv_heads: 4
head_dim: 128
ffn: 768
vocab: 151936
qk_norm: true
experts: 128
top_k: 8
sources:
  layers:
    basis: documented
    source: "Every figure: the model's config.json"
