name: llama-2-13b
description: Meta Llama 2 13B
layers: 40
hidden: 5120
heads: 40
kv_heads: 40
ffn: 13824
vocab: 32000
sources:
  layers:
    basis: documented
    source: "Every figure: the model's config.json"
