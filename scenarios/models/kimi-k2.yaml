name: kimi-k2
description: Kimi K2, DeepSeek-V3's design with 384 experts and half of the heads
layers: 61
hidden: 7168
heads: 64
head_dim: 192
latent: {kv_rank: 512, q_rank: 1536, rope_dim: 64, value_dim: 128}
ffn: 2048
vocab: 163840
experts: 384
top_k: 8
shared_experts: 1
dense_layers: 1
dense_ffn: 18432
sources:
  layers:
    basis: reported
    source: "Every figure: the model's config.json, seen second-hand"
