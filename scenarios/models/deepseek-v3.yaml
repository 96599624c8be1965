name: deepseek-v3
description: DeepSeek-V3 without its multi-token head, a mixture of experts with latent attention
layers: 61
hidden: 7168
heads: 128
head_dim: 192
latent: {kv_rank: 512, q_rank: 1536, rope_dim: 64, value_dim: 128}
ffn: 2048
vocab: 129280
experts: 256
top_k: 8
shared_experts: 1
dense_layers: 3
dense_ffn: 18432
sources:
  layers:
    basis: documented
    source: "Every figure: the model's config.json"
