name: gpt-3-6.7b
description: OpenAI GPT-3 6.7B
layers: 32
hidden: 4096
heads: 32
ffn: 16384
vocab: 50257
positions: 2048
gated: false
tied_embeddings: true
biases: [qkv, output, mlp, norm]
sources:
  layers:
    basis: documented
    source: "Every figure: Brown et al. 2020 (arXiv 2005.14165), table 2.1, with heads of 128"
