name: gpt-3-13b
description: OpenAI GPT-3 13B
layers: 40
hidden: 5120
heads: 40
ffn: 20480
vocab: 50257
positions: 2048
gated: false
tied_embeddings: true
biases: [qkv, output, mlp, norm]
sources:
  layers:
    basis: documented
    source: "Every figure: Brown et al. 2020 (arXiv 2005.14165), table 2.1, with heads of 128"
