name: gpt-2
description: OpenAI GPT-2, 124M
layers: 12
hidden: 768
heads: 12
ffn: 3072
vocab: 50257
positions: 1024
gated: false
tied_embeddings: true
biases: [qkv, output, mlp, norm]
sources:
  layers:
    basis: documented
    source: "Every figure: the model's config.json"
