name: gpt-3-1.3b
description: OpenAI GPT-3 1.3B
layers: 24
hidden: 2048
heads: 16
ffn: 8192
vocab: 50257
positions: 2048
gated: false
tied_embeddings: true
biases: [qkv, output, mlp, norm]
sources:
  layers:
    basis: documented
    source: "Every figure: Brown et al. 2020 (arXiv 2005.14165), table 2.1, with heads of 128"
