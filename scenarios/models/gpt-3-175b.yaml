name: gpt-3-175b
description: OpenAI GPT-3 175B
aliases: [gpt-3]
layers: 96
hidden: 12288
heads: 96
ffn: 49152
vocab: 50257
positions: 2048
gated: false
tied_embeddings: true
biases: [qkv, output, mlp, norm]
sources:
  layers:
    basis: documented
    source: "Every figure: Brown et al. 2020 (arXiv 2005.14165), table 2.1, with heads of 128"
