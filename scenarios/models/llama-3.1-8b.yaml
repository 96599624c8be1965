name: llama-3.1-8b
description: Meta Llama 3.1 8B
aliases: [llama-3-8b]
layers: 32
hidden: 4096
heads: 32
kv_heads: 8
ffn: 14336
vocab: 128256
sources:
  layers:
    basis: documented
    source: "Every figure: the model's config.json"
