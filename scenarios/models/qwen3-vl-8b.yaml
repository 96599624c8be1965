name: qwen3-vl-8b
description: Qwen3-VL 8B, a vision tower before a language model
layers: 36
hidden: 4096
heads: 32
kv_heads: 8
ffn: 12288
vocab: 151936
qk_norm: true
vision: {layers: 27, hidden: 1152, heads: 16, ffn: 4304, patch_values: 1536, merge: 4, projectors: 4}
sources:
  layers:
    basis: documented
    source: "Every figure: the model's config.json"
