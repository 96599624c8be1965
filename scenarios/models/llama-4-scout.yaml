name: llama-4-scout
description: The language model of Meta Llama 4 Scout, a mixture of experts
layers: 48
hidden: 5120
heads: 40
kv_heads: 8
ffn: 8192
vocab: 202048
window: 8192
full_attention_every: 4
experts: 16
top_k: 1
shared_experts: 1
sources:
  layers:
    basis: documented
    source: "Every figure: the model's config.json"
