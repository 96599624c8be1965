name: gpt-oss-120b
description: gpt-oss-120b, a mixture of experts with a sliding window in every other layer
layers: 36
hidden: 2880
heads: 64
kv_heads: 8
head_dim: 64
ffn: 2880
vocab: 201088
biases: [qkv, output, mlp]
window: 128
full_attention_every: 2
experts: 128
top_k: 4
extra_parameters: 6912
sources:
  layers:
    basis: documented
    source: "Every figure: the defaults of GptOssConfig in transformers"
  extra_parameters:
    basis: derived
    source: An attention sink for each head and a router's bias for each expert, in every layer.
