name: llama-2-7b
description: Meta Llama 2 7B
layers: 32
hidden: 4096
heads: 32
kv_heads: 32
ffn: 11008
vocab: 32000
sources:
  layers:
    basis: documented
    source: "Every figure: the model's config.json"
