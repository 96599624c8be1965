name: llama-2-70b
description: Meta Llama 2 70B
layers: 80
hidden: 8192
heads: 64
kv_heads: 8
ffn: 28672
vocab: 32000
sources:
  layers:
    basis: documented
    source: "Every figure: the model's config.json"
