name: gpt-oss-20b
description: gpt-oss-20b, a mixture of experts with a sliding window in every other layer
layers: 24
hidden: 2880
heads: 64
kv_heads: 8
head_dim: 64
ffn: 2880
vocab: 201088
biases: [qkv, output, mlp]
window: 128
full_attention_every: 2
experts: 32
top_k: 4
extra_parameters: 2304
sources:
  layers:
    basis: documented
    source: "Every figure: the model's config.json"
  extra_parameters:
    basis: derived
    source: An attention sink for each head and a router's bias for each expert, in every layer.
