name: flux.1-dev
description: Black Forest Labs FLUX.1-dev, a diffusion transformer
aliases: [flux]
layers: 57
hidden: 3072
heads: 24
ffn: 12288
vocab: 0
gated: false
biases: [qkv, output, mlp]
qk_norm: true
diffusion:
  channels: 64
  text_dim: 4096
  joint_layers: 19
  parallel_blocks: true
  conditions: [256, 256, 768]
sources:
  layers:
    basis: documented
    source: "Every figure: the model's config.json"
