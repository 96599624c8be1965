name: llama-3.1-405b
description: Meta Llama 3.1 405B
aliases: [llama-3-405b]
layers: 126
hidden: 16384
heads: 128
kv_heads: 8
ffn: 53248
vocab: 128256
sources:
  layers:
    basis: documented
    source: "Every figure: the model's config.json"
