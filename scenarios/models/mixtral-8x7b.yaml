name: mixtral-8x7b
description: Mistral AI Mixtral 8x7B, a mixture of experts
layers: 32
hidden: 4096
heads: 32
kv_heads: 8
ffn: 14336
vocab: 32000
experts: 8
top_k: 2
sources:
  layers:
    basis: documented
    source: "Every figure: the model's config.json"
