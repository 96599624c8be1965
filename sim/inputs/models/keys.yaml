# The keys of a config.json, whatever its family.

# Our name for a size, and the keys that give it. The first key is the one that messages name.
spellings:
  layers: [num_hidden_layers, n_layer, n_layers, num_layers, depth, vt_num_hidden_layers]
  hidden: [hidden_size, n_embd, d_model, n_embed, vt_hidden_size]
  heads: [num_attention_heads, n_head, n_heads, num_heads, vt_num_attention_heads]
  kv_heads: [num_kv_heads, num_key_value_heads, n_kv_heads, attn_config.kv_n_heads]
  ffn: [intermediate_size, n_inner, ffn_dim, ffn_hidden_size, vt_intermediate_size]
  vocab: [vocab_size, padded_vocab_size]
  positions: [n_positions, max_position_embeddings, n_ctx, max_seq_len]
  tied: [tie_word_embeddings]
  experts: [num_local_experts, n_routed_experts, num_experts, num_routed_experts, moe_num_experts]
  top_k: [num_experts_per_tok, experts_per_token, moe_k, moe_topk]
  expert_ffn: [moe_intermediate_size]
  shared_experts: [n_shared_experts, num_shared_experts, moe_num_shared_experts]
  shared_ffn: [shared_expert_intermediate_size, shared_intermediate_size]
  dense_layers: [first_k_dense_replace]
  window: [sliding_window]
  window_pattern: [sliding_window_pattern]
  mtp: [num_nextn_predict_layers, num_mtp_layers, num_mtp_modules, mtp_num_hidden_layers]
  pos_emb_height: [pos_emb_height, init_pos_emb_height]
  pos_emb_width: [pos_emb_width, init_pos_emb_width]
  channels: [in_channels, in_chans, num_channels]

# Keys that change neither the weights' shapes nor the work of a step. `*` is any text.
harmless: >-
  _name_or_path name_or_path _commit_hash architectures auto_map model_type *_version _attn_implementation*
  attn_implementation _use_default_values dtype torch_dtype use_bfloat16 torchscript use_cache
  cache_implementation return_dict* output_attentions output_hidden_states output_scores
  output_router_logits id2label label2id num_labels problem_type finetuning_task task_specific_params
  tokenizer_class tokenizer_name prefix is_decoder tie_encoder_decoder tf_legacy_loss verbose unsloth_*
  chunk_size_feed_forward *_token_id *_token_ids *_token_index ignore_index summary_*
  max_length min_length do_sample early_stopping num_beams num_beam_groups diversity_penalty temperature
  top_k top_p typical_p repetition_penalty length_penalty *no_repeat_ngram_size bad_words_ids
  num_return_sequences remove_invalid_values exponential_decay_length_penalty *suppress_tokens
  *dropout *dropout_prob *pdrop drop_path_rate initializer_* init_std init_device init_config *_eps *_epsilon
  hidden_act hidden_activation activation activation_fn activation_function projector_hidden_act swiglu_*
  max_position_embeddings original_max_position_embeddings n_positions n_ctx max_seq_len seq_length
  max_sequence_length model_max_length initial_context_length rope_* rotary_* partial_rotary_factor
  axes_dims_rope no_rope_layers no_rope_layer_interval alibi use_mrope position_embedding_type
  *logit_softcapping logit_scale logits_scaling embedding_multiplier residual_multiplier attention_multiplier
  query_pre_attn_scalar clip_qkv scale_attn_* attn_scale attn_temperature_tuning floor_scale
  reorder_and_upcast_attn *softmax_in_fp32 upcast_attention embedding_fraction norm_type slow_but_exact
  apply_residual_connection_post_layernorm use_parallel_residual bias_dropout_fusion masked_softmax_fusion
  skip_bias_add* offset_alibi pretraining_tp ep_size gradient_checkpointing sequence_parallel_enabled
  selective_checkpoint_enabled max_window_layers use_sliding_window sliding_window *sliding_window_pattern
  router_aux_loss_coef aux_loss_alpha seq_aux *jitter_noise norm_topk_prob routed_scaling_factor scoring_func
  topk_method n_group topk_group use_routing_bias indexer_rope_interleave qk_head_dim
  alibi_bias_max attn_impl attn_uses_sequence_id softmax_scale num_key_value_heads expert_parallel_size
  vision_feature_layer vision_feature_select_strategy image_seq_length tokens_per_second spatial_patch_size
  out_hidden_size projection_dim sample_size pos_embed_max_size caption_projection_dim norm_num_groups

# Keys that, when set, describe layers that cannot be simulated.
refused:
  an encoder and a decoder: is_encoder_decoder
  cross-attention: add_cross_attention cross_attention_layers
  state-space layers: state_size mamba_* ssm_* hybrid_override_pattern layers_block_type
  linear attention: linear_num_* linear_attn_config
  convolutions or recurrences: conv_L_cache block_types
  layers of different sizes: block_configs
  a second attention in a layer: dual_attention_layers

# A key of this form that is not read would make the model wrong by a large factor.
experts: "n*_experts n*_expert *expert*_num *expert*_count moe_top* *experts_per_* *expert*_size moe_*_size"

# Keys that, when set, describe a part that the simulated model lacks.
left_out:
  mtp: the multi-token prediction layers (unless the model sets `mtp_layers`)
  index_topk: the sparse attention (its indexer's weights count, but attention is timed as dense)
  quantization_config: the quantization (weights have the job's precision)
  use_bidirectional_attention: the bidirectional attention (it is timed as causal)
  fullatt_block_indexes: the vision tower's attention windows (its attention is timed as full)
  audio_config: the audio tower
