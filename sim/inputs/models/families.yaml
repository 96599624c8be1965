# What a config.json leaves to its class in transformers or diffusers. analysis/model_families.py
# checks these tables against the models that those libraries build.
#
# `defaults` are the values of keys that the file lacks, by their names in keys.yaml where they have one.
# `like` takes every entry that is not given here from another family.
# The other entries are formulas: sums of products of numbers, keys and sizes. A switch counts as 1 or 0,
# and `!` negates it. `extra` is the parameters that a model mapping's other keys miss; those keys count
# two norms in a layer and one before the head.
# `usual` gives the values at which a key that is not read is harmless.

language:
  llama:
    defaults: {layers: 32, hidden: 4096, heads: 32, ffn: 11008, vocab: 32000}
    gated: 1
    qkv_bias: attention_bias
    output_bias: attention_bias
    mlp_bias: mlp_bias
  granite: {like: llama}
  granitemoe:
    like: llama
    defaults: {layers: 32, hidden: 4096, heads: 32, ffn: 11008, vocab: 32000, experts: 8, top_k: 2}
  mistral:
    like: llama
    defaults: {layers: 32, hidden: 4096, heads: 32, kv_heads: 8, ffn: 14336, vocab: 32000, window: 4096}
  ministral: {like: mistral}
  ministral3:
    like: llama
    defaults: {layers: 34, hidden: 4096, heads: 32, kv_heads: 8, head_dim: 128, ffn: 14336, vocab: 131072}
  mixtral:
    like: llama
    defaults: {layers: 32, hidden: 4096, heads: 32, kv_heads: 8, ffn: 14336, vocab: 32000, experts: 8,
      top_k: 2}
  smollm3:
    like: llama
    defaults: {layers: 36, hidden: 2048, heads: 16, kv_heads: 4, ffn: 11008, vocab: 128256, tied: true,
      use_sliding_window: false}
  seed_oss:
    like: llama
    defaults: {layers: 64, hidden: 4096, heads: 80, kv_heads: 8, head_dim: 128, ffn: 27648, vocab: 155136,
      attention_bias: true}
    output_bias: attention_out_bias
  llama4_text:
    like: llama
    defaults: {layers: 48, hidden: 5120, heads: 40, kv_heads: 8, head_dim: 128, ffn: 8192, vocab: 202048,
      intermediate_size_mlp: 16384, experts: 16, top_k: 1, shared_experts: 1, attention_chunk_size: 8192}
    qk_norm: 0 * use_qk_norm  # its norm has no weights
  phi3:
    like: llama
    defaults: {layers: 32, hidden: 3072, heads: 32, ffn: 8192, vocab: 32064}
  phimoe:
    like: llama
    defaults: {layers: 32, hidden: 4096, heads: 32, kv_heads: 8, ffn: 6400, vocab: 32064, experts: 16,
      top_k: 2}
    norm_bias: 1
    extra: lm_head_bias * vocab
  exaone4:
    like: llama
    defaults: {layers: 32, hidden: 4096, heads: 32, kv_heads: 32, ffn: 16384, vocab: 102400, window: 4096,
      window_pattern: 4}
    qk_norm: 1
  stablelm:
    defaults: {layers: 32, hidden: 2560, heads: 32, kv_heads: 32, ffn: 6912, vocab: 50304}
    gated: 1
    qkv_bias: use_qkv_bias
    norm_bias: 1
    extra: qk_layernorm * layers * query_and_key - 2 * use_parallel_residual * layers * hidden
  cohere:
    like: llama
    defaults: {layers: 40, hidden: 8192, heads: 64, ffn: 22528, vocab: 256000, tied: true}
    extra: use_qk_norm * layers * query_and_key - layers * hidden
  cohere2:
    like: cohere
    defaults: {layers: 40, hidden: 8192, heads: 64, ffn: 22528, vocab: 256000, tied: true, window: 4096,
      window_pattern: 4}
  gpt_oss:
    like: llama
    defaults: {layers: 36, hidden: 2880, heads: 64, kv_heads: 8, head_dim: 64, ffn: 2880, vocab: 201088,
      experts: 128, top_k: 4, window: 128, window_pattern: 2, attention_bias: true}
    mlp_bias: 1
    extra: layers * heads + layers * experts  # attention sinks and the routers' biases
  minimax_m2:
    like: llama
    defaults: {layers: 62, hidden: 3072, heads: 48, kv_heads: 8, head_dim: 128, ffn: 1536, vocab: 200064,
      experts: 256, top_k: 8, use_qk_norm: true}
    extra: use_qk_norm * layers * query_and_key

  olmo:
    like: llama
    defaults: {layers: 32, hidden: 4096, heads: 32, ffn: 11008, vocab: 50304}
    extra: -2 * layers * hidden - hidden  # its norms have no weights
  olmo2:
    like: olmo
    qk_norm: 1
    extra: layers * query_and_key - 2 * layers * head_dim  # one norm spans all heads
  olmo3:
    like: olmo2
    defaults: {layers: 32, hidden: 4096, heads: 32, ffn: 11008, vocab: 50304, window: 4096,
      window_pattern: 4}
  olmoe:
    like: olmo2
    defaults: {layers: 16, hidden: 2048, heads: 16, ffn: 2048, vocab: 50304, experts: 64, top_k: 8}

  gemma:
    like: llama
    defaults: {layers: 28, hidden: 3072, heads: 16, kv_heads: 16, head_dim: 256, ffn: 24576, vocab: 256000,
      tied: true}
  gemma2:
    like: llama
    defaults: {layers: 26, hidden: 2304, heads: 8, kv_heads: 4, head_dim: 256, ffn: 9216, vocab: 256000,
      tied: true, window: 4096, window_pattern: 2}
    extra: 2 * layers * hidden
  gemma3_text:
    like: gemma2
    defaults: {layers: 26, hidden: 2304, heads: 8, kv_heads: 4, head_dim: 256, ffn: 9216, vocab: 262208,
      tied: true, window: 4096, window_pattern: 6}
    qk_norm: 1

  qwen2:
    defaults: {layers: 32, hidden: 4096, heads: 32, kv_heads: 32, ffn: 22016, vocab: 151936, window: 4096,
      use_sliding_window: false, max_window_layers: 28}
    gated: 1
    qkv_bias: 1
    first_full_layers: max_window_layers
  qwen2_vl_text:
    like: qwen2
    defaults: {layers: 80, hidden: 8192, heads: 64, kv_heads: 8, ffn: 29568, vocab: 152064, window: 4096,
      use_sliding_window: false, max_window_layers: 80}
  qwen2_5_vl_text: {like: qwen2_vl_text}
  qwen2_moe:
    defaults: {layers: 24, hidden: 2048, heads: 16, kv_heads: 16, ffn: 5632, vocab: 151936, experts: 60,
      top_k: 4, expert_ffn: 1408, shared_ffn: 5632, window: 4096, window_pattern: 2,
      use_sliding_window: false, max_window_layers: 28, qkv_bias: true}
    gated: 1
    qkv_bias: qkv_bias
    last_full_layers: layers - max_window_layers
    extra: routed_layers * hidden  # the shared expert's gate
  qwen3:
    like: llama
    defaults: {layers: 32, hidden: 4096, heads: 32, kv_heads: 32, head_dim: 128, ffn: 22016, vocab: 151936,
      window: 4096, use_sliding_window: false, max_window_layers: 28}
    qk_norm: 1
    first_full_layers: max_window_layers
  qwen3_vl_text: {like: qwen3}
  qwen3_moe:
    like: llama
    defaults: {layers: 24, hidden: 2048, heads: 32, kv_heads: 4, ffn: 6144, vocab: 151936, experts: 128,
      top_k: 8, expert_ffn: 768, window: 4096, use_sliding_window: false}
    qk_norm: 1
  qwen3_vl_moe_text:
    like: qwen3_moe
    defaults: {layers: 24, hidden: 2048, heads: 16, kv_heads: 16, ffn: 5632, vocab: 151936, experts: 60,
      top_k: 4, expert_ffn: 1408}

  deepseek: {like: llama, defaults: {}}  # its class is not in transformers
  deepseek_v2:
    gated: 1
    output_bias: attention_bias
    extra: attention_bias * layers * latents
    defaults: {layers: 32, hidden: 4096, heads: 32, ffn: 11008, vocab: 102400, experts: 64, expert_ffn: 1407,
      shared_experts: 2, kv_lora_rank: 512, q_lora_rank: 1536, qk_nope_head_dim: 128, qk_rope_head_dim: 64,
      v_head_dim: 128}
  deepseek_v3:
    like: deepseek_v2
    defaults: &deepseek {layers: 61, hidden: 7168, heads: 128, ffn: 18432, vocab: 129280, experts: 256,
      top_k: 8, expert_ffn: 2048, shared_experts: 1, dense_layers: 3, kv_lora_rank: 512, q_lora_rank: 1536,
      qk_nope_head_dim: 128, qk_rope_head_dim: 64, v_head_dim: 128}
  kimi_k2: {like: deepseek_v3}
  deepseek_v32:
    like: deepseek_v2
    defaults: {<<: *deepseek, index_topk: 2048, index_n_heads: 64, index_head_dim: 128}
    extra: indexers * q_lora_rank * index_n_heads * index_head_dim + indexers * hidden * index_head_dim
      + indexers * hidden * index_n_heads + 2 * indexers * index_head_dim + attention_bias * layers * latents

  glm:
    defaults: {layers: 40, hidden: 4096, heads: 32, kv_heads: 2, head_dim: 128, ffn: 13696, vocab: 151552,
      attention_bias: true}
    gated: 1
    qkv_bias: attention_bias
  glm4: {like: glm, extra: 2 * layers * hidden}
  glm4_moe:
    like: glm
    defaults: {layers: 46, hidden: 4096, heads: 96, kv_heads: 8, ffn: 10944, vocab: 151552, experts: 128,
      top_k: 8, expert_ffn: 1408, shared_experts: 1, dense_layers: 1}
    qk_norm: use_qk_norm
  glm4_moe_lite:
    like: deepseek_v2
    defaults: &glm {layers: 47, hidden: 2048, heads: 20, ffn: 10240, vocab: 154880, experts: 64, top_k: 4,
      expert_ffn: 1536, shared_experts: 1, dense_layers: 1, kv_lora_rank: 512, q_lora_rank: 768,
      qk_nope_head_dim: 192, qk_rope_head_dim: 64, v_head_dim: 256}
  glm_moe_dsa:
    like: deepseek_v32
    defaults: {<<: *glm, layers: 78, hidden: 6144, heads: 64, ffn: 12288, experts: 256, top_k: 8,
      expert_ffn: 2048, dense_layers: 3, q_lora_rank: 2048, index_topk: 2048, index_n_heads: 32,
      index_head_dim: 128}

  gpt2:
    defaults: {layers: 12, hidden: 768, heads: 12, vocab: 50257, positions: 1024, tied: true}
    ffn: 4 * hidden
    positions: positions
    qkv_bias: 1
    output_bias: 1
    mlp_bias: 1
    norm_bias: 1
  gpt_bigcode:
    like: gpt2
    defaults: {layers: 12, hidden: 768, heads: 12, vocab: 50257, positions: 1024, tied: true,
      multi_query: true}
    multi_query: multi_query
  bloom:
    like: gpt2
    defaults: {layers: 2, hidden: 64, heads: 8, vocab: 250880, tied: true}
    positions: 0
    extra: 2 * hidden  # a norm after the embedding
  opt:
    defaults: {layers: 12, hidden: 768, heads: 12, ffn: 3072, vocab: 50272, positions: 2048, tied: true,
      enable_bias: true, do_layer_norm_before: true}
    positions: positions + 2
    embedding_dim: word_embed_proj_dim
    qkv_bias: enable_bias
    output_bias: enable_bias
    mlp_bias: enable_bias
    norm_bias: 1
    extra: 2 * hidden * do_layer_norm_before * !_remove_final_layer_norm - 2 * hidden
    usual: {layer_norm_elementwise_affine: true, layerdrop: 0}
  gpt_neox:
    defaults: {layers: 44, hidden: 6144, heads: 64, ffn: 24576, vocab: 50432, attention_bias: true}
    qkv_bias: attention_bias
    output_bias: attention_bias
    mlp_bias: 1
    norm_bias: 1
  gptj:
    defaults: {layers: 28, hidden: 4096, heads: 16, vocab: 50400}
    ffn: 4 * hidden
    mlp_bias: 1
    norm_bias: 1
    extra: vocab - 2 * layers * hidden  # the head's bias, and only one norm in a layer
  phi:
    like: gptj
    defaults: {layers: 24, hidden: 2048, heads: 32, ffn: 8192, vocab: 51200}
    qkv_bias: 1
    output_bias: 1
    extra: vocab - 2 * layers * hidden + 4 * qk_layernorm * layers * head_dim
  starcoder2:
    defaults: {layers: 30, hidden: 3072, heads: 24, kv_heads: 2, ffn: 12288, vocab: 49152, tied: true,
      use_bias: true}
    qkv_bias: use_bias
    output_bias: use_bias
    mlp_bias: use_bias
    norm_bias: 1
    usual: {mlp_type: default}
  falcon:
    defaults: {layers: 32, hidden: 4544, heads: 71, vocab: 65024, tied: true, multi_query: true,
      parallel_attn: true, num_ln_in_parallel_attn: 2}
    ffn: 4 * hidden
    multi_query: multi_query * !new_decoder_architecture
    qkv_bias: bias
    output_bias: bias
    mlp_bias: bias
    norm_bias: 1
    extra: 2 * layers * hidden * parallel_attn * new_decoder_architecture * num_ln_in_parallel_attn
      + 2 * layers * hidden * parallel_attn * !new_decoder_architecture - 4 * layers * hidden * parallel_attn
  mpt:
    defaults: {layers: 24, hidden: 2048, heads: 16, vocab: 50368, tied: true, expansion_ratio: 4}
    ffn: expansion_ratio * hidden
    usual: {no_bias: true, learned_pos_emb: true, attn_config.attn_type: multihead_attention,
      attn_config.prefix_lm: false, attn_config.qk_ln: false}

# A language model behind a vision tower. `text` and `vision` are the families of sections that name none.
# `projector` lists the input width of each of its matrices. In formulas, `hidden` is the tower's width
# and `text_hidden` the language model's. With `tied_by_text`, either section can tie the embeddings.
multimodal:
  gemma3:
    defaults: {tied: true, mm_tokens_per_image: 256}
    text: gemma3_text
    vision: siglip_vision_model
    projector: [hidden]
    extra: hidden
  mistral3:
    defaults: {tied: true, spatial_merge_size: 2}
    text: mistral
    vision: pixtral
    projector: [hidden * merge, hidden, text_hidden]
    extra: hidden + 2 * multimodal_projector_bias * text_hidden
  llava:
    defaults: {multimodal_projector_bias: true}
    tied_by_text: 1
    text: llama
    vision: clip_vision_model
    projector: [hidden, text_hidden]
    extra: 2 * multimodal_projector_bias * text_hidden
  llama4:
    text: llama4_text
    vision: llama4_vision_model
    projector: [ffn, projector_input_dim, vision_output_dim]
    extra: projector_input_dim * projector_output_dim - projector_input_dim * vision_output_dim
  qwen2_vl:
    tied_by_text: 1
    text: qwen2_vl_text
    vision: qwen2_vl_vision
    extra: 2 * hidden + hidden * merge + text_hidden
  qwen2_5_vl:
    tied_by_text: 1
    text: qwen2_5_vl_text
    vision: qwen2_5_vl_vision
    extra: hidden + hidden * merge + text_hidden
  qwen3_vl: {text: qwen3_vl_text, vision: qwen3_vl_vision}
  qwen3_vl_moe: {text: qwen3_vl_moe_text, vision: qwen3_vl_vision}
  kimi_k25:
    defaults: {tied: true}
    text: deepseek_v3
    vision: kimi_k25_vision
    extra: 2 * hidden + hidden * merge + text_hidden
    usual: {projection_hidden_size: 1152}

# A model mapping's tower has every bias, and no position embeddings or final norm.
vision:
  siglip_vision_model:
    defaults: {layers: 12, hidden: 768, heads: 12, ffn: 3072, patch_size: 16, image_size: 224,
      vision_use_head: true}
    extra: patches * hidden + 3 * hidden + 4 * vision_use_head * hidden * hidden
      + 2 * vision_use_head * hidden * ffn + 8 * vision_use_head * hidden + vision_use_head * ffn
  clip_vision_model:
    defaults: {layers: 12, hidden: 768, heads: 12, ffn: 3072, patch_size: 32, image_size: 224}
    extra: patches * hidden + 6 * hidden
  pixtral:
    defaults: {layers: 24, hidden: 1024, heads: 16, ffn: 4096, patch_size: 16, image_size: 1024}
    gated: 1
    extra: hidden - 7 * layers * hidden - 2 * layers * ffn
  llama4_vision_model:
    defaults: {layers: 34, hidden: 768, heads: 16, ffn: 5632, patch_size: 14, image_size: 448,
      pixel_shuffle_ratio: 0.5, projector_input_dim: 4096, projector_output_dim: 4096,
      vision_output_dim: 7680}
    extra: patches * hidden + 6 * hidden
    usual: {multi_modal_projector_bias: false}
  qwen2_vl_vision:
    defaults: {layers: 32, embed_dim: 1280, heads: 16, mlp_ratio: 4, patch_size: 14, temporal_patch_size: 2,
      spatial_merge_size: 2}
  qwen2_5_vl_vision:
    defaults: {layers: 32, hidden: 3584, heads: 16, ffn: 3420, patch_size: 14, temporal_patch_size: 2,
      spatial_merge_size: 2, fullatt_block_indexes: [7, 15, 23, 31]}
    gated: 1
    extra: -2 * layers * hidden
    usual: {window_size: 112}
  qwen3_vl_vision:  # as the catalog's qwen3-vl-8b, without its position embeddings
    defaults: {layers: 27, hidden: 1152, heads: 16, ffn: 4304, patch_size: 16, temporal_patch_size: 2,
      spatial_merge_size: 2, deepstack_visual_indexes: [8, 16, 24]}
    usual: {num_position_embeddings: 2304}
  kimi_k25_vision:
    defaults: {layers: 27, hidden: 1152, heads: 16, ffn: 4304, patch_size: 14, merge_kernel_size: [2, 2],
      pos_emb_height: 64, pos_emb_width: 64}
    extra: pos_emb_height * pos_emb_width * hidden + 3 * hidden
    usual: {pos_emb_time: 4}

# `conditions` are the widths of the vectors that modulate the layers. A time step's is 256.
diffusion:
  FluxTransformer2DModel:  # as the catalog's flux.1-dev, without the biases of its modulation
    defaults: {layers: 19, num_single_layers: 38, heads: 24, attention_head_dim: 128, channels: 64,
      patch_size: 1, joint_attention_dim: 4096, pooled_projection_dim: 768}
    joint_layers: layers
    single_layers: num_single_layers
    parallel_blocks: 1
    qk_norm: 1
    conditions: [256, 256 * guidance_embeds, pooled_projection_dim]
  SD3Transformer2DModel:
    defaults: {layers: 18, heads: 18, attention_head_dim: 64, channels: 16, out_channels: 16, patch_size: 2,
      joint_attention_dim: 4096, pooled_projection_dim: 2048}
    joint_layers: layers
    drops_text: 1
    conditions: [256, pooled_projection_dim]
    extra: 12 * layers * hidden + 4 * hidden + outputs
  DiTTransformer2DModel:
    defaults: {layers: 28, heads: 16, attention_head_dim: 72, channels: 4, patch_size: 2}
    single_layers: layers
    conditions: [256]
    left_out: the embedding of class labels, and the copy of the time step's that diffusers has in each layer
    usual: {attention_bias: true, norm_elementwise_affine: false, num_embeds_ada_norm: 1000}
