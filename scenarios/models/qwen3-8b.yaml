name: qwen3-8b
description: Qwen3 8B
layers: 36
hidden: 4096
heads: 32
kv_heads: 8
ffn: 12288
vocab: 151936
qk_norm: true
sources:
  layers:
    basis: documented
    source: "Every figure: the model's config.json"
