name: llama-3.1-70b
description: Meta Llama 3.1 70B
aliases: [llama-3-70b]
layers: 80
hidden: 8192
heads: 64
kv_heads: 8
ffn: 28672
vocab: 128256
sources:
  layers:
    basis: documented
    source: "Every figure: the model's config.json"
